"""Helpers for the readers of meta-estimators, which combine the outputs of member estimators."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.builder import EstimatorOutputs, ModelBuilder
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.tree_arrays import TreeArrays
from treec.ir import Expr, expressions
from treec.ir.floats import FLOAT32, FLOAT64
from treec.ir.model import Layout

# numpy adds this many terms or more in an order that depends on the batch.
MIN_PAIRWISE_SUM_TERMS = 8


def convert_to_array(matrix: SymbolicMatrix) -> SymbolicMatrix:
    """Return `matrix` as a meta-estimator passes it to its members, after input validation."""
    layout: Layout = "sparse" if matrix.layout == "sparse" else "array"
    array = SymbolicMatrix.with_dtype(matrix.transforms, matrix.dtype, layout)
    return replace(array, is_csc=matrix.is_csc)


def sum_member_terms(builder: ModelBuilder, terms: Sequence[Expr]) -> Expr:
    """Return the sum of `terms`, which has one term for each of the most recently read members.

    If each member is a single tree, its term is constant in each leaf. The terms then become the
    leaf values, and the trees share their accumulators as in a forest.
    """
    members = builder.ensembles[-len(terms) :]
    first_output = int(members[0].output_offset[0]) if members else 0
    if (
        len(members) < len(terms)
        or any(builder.accumulate_float32[first_output:])
        or not all(map(_is_function_of_leaf, terms, members))
    ):
        return expressions.add_terms(terms)
    first_member = len(builder.ensembles) - len(terms)
    for index, (trees, term) in enumerate(zip(members, terms, strict=True), first_member):
        offset = trees.output_offset[0]
        base_score = builder.base_score[offset : offset + trees.value.shape[1]]
        leaf_values = expressions.evaluate_expr(term, base_score + trees.value)
        builder.ensembles[index] = replace(
            trees, output_offset=np.array([first_output]), value=leaf_values
        )
    width = terms[0].width
    builder.base_score[first_output:] = [0.0] * width
    builder.accumulate_float32[first_output:] = [False] * width
    return expressions.read_accumulators(width, first_output)


def _is_function_of_leaf(term: Expr, trees: TreeArrays) -> bool:
    """Return whether `trees` is a single tree, and `term` is exact and reads only its output."""
    reads = {node for node in expressions.sort_topologically([term]) if node.op == "accumulators"}
    offsets = [read.start for read in reads]
    return len(trees.node_counts) <= 1 and term.is_exact and offsets == [trees.output_offset[0]]


def build_votes(
    member: EstimatorOutputs, classes: np.ndarray, weight: float, otherwise: float = 0.0
) -> Expr:
    """Return, for each of `classes`, `weight` if `member` predicts it, and else `otherwise`."""
    index_by_label = {label: index for index, label in enumerate(member.classes[0].tolist())}
    indices = build_constant_vector([index_by_label.get(label, -1) for label in classes.tolist()])
    is_predicted = expressions.apply("equal", member.prediction, indices)
    return expressions.where(is_predicted, weight, otherwise)


def build_constant_vector(values: Any) -> Expr:
    return expressions.concat([expressions.constant(value) for value in np.ravel(values).tolist()])


def get_response(
    estimator: Any, outputs: EstimatorOutputs, methods: Sequence[str]
) -> tuple[str, Expr]:
    """Return the first of `methods` that `estimator` has, and the expression for its result."""
    offset = outputs.metadata.offset
    responses = {
        "predict_proba": outputs.proba,
        "decision_function": outputs.raw - offset if offset else outputs.raw,
        "predict": outputs.prediction,
    }
    if len(outputs.classes) == 1:
        labels = outputs.classes[0]
        is_numeric = labels.dtype.kind in "biuf"
        responses["predict"] = (
            expressions.gather(outputs.prediction, labels) if is_numeric else None
        )
    for method in methods:
        response = responses[method] if hasattr(estimator, method) else None
        if response is not None:
            return method, response
    raise UnsupportedModelError(
        f"The member {type(estimator).__name__} has no {' or '.join(methods)} that treec can "
        "compile. Refit with another estimator."
    )


def get_common_dtype(members: Sequence[EstimatorOutputs]) -> np.dtype:
    return FLOAT32 if all(member.metadata.dtype == FLOAT32 for member in members) else FLOAT64


def round_to_dtype(value: Expr, dtype: np.dtype) -> Expr:
    return expressions.apply("float32", value) if dtype == FLOAT32 else value


def build_average(values: list[Expr], weights: Any, dtype: np.dtype) -> Expr:
    """Return the average of `values`, weighted unless `weights` is None, computed in `dtype`."""
    if weights is not None:
        values = [value * weight for value, weight in zip(values, weights, strict=True)]
    total = values[0]
    for value in values[1:]:
        total = round_to_dtype(total + value, dtype)
    divisor = len(values) if weights is None else np.sum(weights, dtype=FLOAT64)
    return round_to_dtype(total / divisor, dtype).with_name("mean")


def normalize_proba(proba: Expr, if_all_zero: float, dtype: np.dtype = FLOAT64) -> Expr:
    """Divide `proba` by its sum. If the sum is 0, each class gets `if_all_zero`."""
    total = proba.reduce("sum")
    if proba.width >= MIN_PAIRWISE_SUM_TERMS or dtype == FLOAT32:
        total = total.mark_order_dependent()
    is_zero = expressions.apply("equal", total, 0)
    return expressions.where(is_zero, if_all_zero, proba / expressions.where(is_zero, 1, total))
