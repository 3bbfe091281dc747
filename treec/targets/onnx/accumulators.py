"""Sums the trees, in the source model's order and precision wherever a label could depend on them.

A multithreaded session splits an ensemble's sum among its threads, which can change a tie. So
unless the order is irrelevant, each tree gets a separate target, and CumSum adds them;
`near_ties.py` does that for only the rows that need it. An ONNX leaf holds one value, which before
ml opset 5 is a float32. Where that is insufficient, the leaf holds a row index into a table.
"""

from dataclasses import replace
from enum import Enum, auto
from math import ceil

import numpy as np

from treec.errors import UnsupportedModelError
from treec.ir import Forest, Model
from treec.ir.conditions import group_indices
from treec.ir.expressions import sort_topologically
from treec.ir.floats import FLOAT32, FLOAT64, cast
from treec.ir.forest import LEAF
from treec.passes.deduplication import deduplicate_rows
from treec.passes.precision import find_min_precision
from treec.targets.onnx.ensembles import EnsembleBuilder
from treec.targets.onnx.graph import GraphBuilder
from treec.targets.onnx.input_checks import append_input_checks
from treec.targets.onnx.inputs import GraphInputs
from treec.targets.onnx.near_ties import NearTieCheck
from treec.targets.onnx.splits import SplitLowering
from treec.utils.option_names import format_option

_MAX_TREES_PER_NODE = 128
_MAX_VALUES_PER_ROW = 512  # in one node's output, to bound the memory use of a large batch
_MAX_FLOAT32_INTEGER = 2**24


class _Summation(Enum):
    UNORDERED = auto()  # the ensemble node adds the trees
    SEQUENTIAL = auto()  # CumSum adds each tree's output
    LEAF_TABLE = auto()  # CumSum adds the table rows that the trees select


def add_accumulators(
    graph: GraphBuilder, inputs: GraphInputs, model: Model, is_raw: bool
) -> tuple[str, np.ndarray]:
    """Return the float64 accumulator matrix, and a mask of its NaN columns for an invalid row."""
    summation, dtype = _choose_summation(model, graph)
    conditions, forest = append_input_checks(model)
    forest = _fold_base_score(forest.renumber_nodes())
    splits = SplitLowering(graph, inputs, model, conditions, forest, dtype).lower_splits()
    ensembles = EnsembleBuilder(graph, splits, forest)
    if summation is _Summation.UNORDERED:
        accumulators = _add_unordered_sums(ensembles, dtype)
    elif summation is _Summation.LEAF_TABLE:
        accumulators = _add_leaf_table_sums(ensembles)
    else:
        tie_check = None if is_raw else NearTieCheck.from_model(model)
        if tie_check is None:
            accumulators = _add_sequential_sums(ensembles, dtype)
        else:
            accumulators = tie_check.add_accumulators(ensembles)
    nan_mask = np.zeros(len(forest.base_score), bool)
    if model.checked_columns:
        nan_mask[: forest.width if summation is _Summation.LEAF_TABLE else 1] = True
    return accumulators, nan_mask


def _choose_summation(model: Model, graph: GraphBuilder) -> tuple[_Summation, np.dtype]:
    """Return the summation method, and the dtype of the features, thresholds and leaf weights."""
    forest, min_dtype = model.forest, find_min_precision(model)
    if graph.opsets.ml < 3 and min_dtype == FLOAT64:
        raise UnsupportedModelError(
            f"The model needs float64 thresholds, but ai.onnx.ml opset {graph.opsets.ml} has only "
            f"float32. Use {format_option('opset', 3)}, or "
            f"{format_option('input_dtype', 'float32')}."
        )
    if graph.opsets.ml < 5:
        return _Summation.LEAF_TABLE, min_dtype
    dtype = min_dtype if forest.accumulate_float32.all() else FLOAT64
    leaf_values = forest.value[forest.condition_index == LEAF]
    has_scalar_leaves = forest.width == 1 or (
        not forest.base_score.any() and np.count_nonzero(leaf_values, axis=1).max() <= 1
    )
    if has_scalar_leaves:
        if _is_vote_count(forest, leaf_values):
            return _Summation.UNORDERED, min_dtype
        keeps_precision = dtype == FLOAT32 or not forest.accumulate_float32.any()
        if keeps_precision and (_is_continuous(model) or _is_sum_exact(forest, leaf_values, dtype)):
            return _Summation.UNORDERED, dtype
    if forest.width == 1:
        return _Summation.SEQUENTIAL, dtype
    return _Summation.LEAF_TABLE, min_dtype


def _is_continuous(model: Model) -> bool:
    """Return whether an accumulator's rounding error can change only an output's last bits."""
    nodes = sort_topologically(model.outputs.values())
    return not model.classes and all(node.operation.is_continuous for node in nodes)


def _is_vote_count(forest: Forest, leaf_values: np.ndarray) -> bool:
    """Return whether the trees add only 0 and 1. That is exact in the smaller float32 nodes."""
    is_binary = ((leaf_values == 0) | (leaf_values == 1)).all()
    return bool(
        is_binary and not forest.base_score.any() and len(forest.roots) < _MAX_FLOAT32_INTEGER
    )


def _is_sum_exact(forest: Forest, leaf_values: np.ndarray, dtype: np.dtype) -> bool:
    """Return whether no addition in `dtype` rounds, whatever the order."""
    max_tree_count = np.bincount(forest.output_offset).max()
    terms = np.append(leaf_values.sum(axis=1), forest.base_score)
    ulp = np.spacing(cast(np.abs(terms).max() * (max_tree_count + 1), dtype))
    return bool(max_tree_count == 1 or not np.fmod(terms, ulp).any())


def _fold_base_score(forest: Forest) -> Forest:
    """Add each accumulator's base score to the leaves of its first tree."""
    if not forest.base_score.any():
        return forest
    value = forest.value.copy()
    tree_ends = np.append(forest.roots[1:], len(forest.condition_index))
    for offset, trees in group_indices(forest.output_offset):
        first_tree_nodes = slice(forest.roots[trees[0]], tree_ends[trees[0]])
        value[first_tree_nodes] += forest.base_score[offset : offset + forest.width]
    return replace(forest, value=value)


def _add_unordered_sums(ensembles: EnsembleBuilder, dtype: np.dtype) -> str:
    forest = ensembles.forest
    nonzero_index = (forest.value != 0).argmax(axis=1)
    weights = forest.value[np.arange(len(nonzero_index)), nonzero_index]
    targets = forest.output_offset[forest.tree_index] + nonzero_index
    sums = ensembles.add_summed_trees(weights, targets)
    return sums if dtype == FLOAT64 else ensembles.graph.add_cast(sums, FLOAT64)


def _add_sequential_sums(ensembles: EnsembleBuilder, dtype: np.dtype) -> str:
    graph, forest = ensembles.graph, ensembles.forest
    accumulators = []
    for offset, trees in group_indices(forest.output_offset):
        is_float32 = forest.accumulate_float32[offset]
        total = ""
        for batch in _split_into_batches(trees, _MAX_TREES_PER_NODE):
            terms = ensembles.add_separate_trees(batch, forest.value[:, 0])
            if is_float32 and dtype == FLOAT64:
                terms = graph.add_cast(terms, FLOAT32)
            total = _accumulate_terms(graph, total, terms, axis=1)
        accumulators.append(graph.add_cast(total, FLOAT64) if is_float32 else total)
    return graph.add_concat(accumulators)


def _add_leaf_table_sums(ensembles: EnsembleBuilder) -> str:
    graph, forest = ensembles.graph, ensembles.forest
    is_leaf = forest.condition_index == LEAF
    table_rows = np.zeros(len(forest.condition_index))
    leaf_table, table_rows[is_leaf] = deduplicate_rows(forest.value[is_leaf])
    if len(leaf_table) > _MAX_FLOAT32_INTEGER:
        raise UnsupportedModelError(
            f"The model has {len(leaf_table):,} distinct leaves, and the ONNX target allows "
            f"{_MAX_FLOAT32_INTEGER:,}. Use the C target."
        )
    batch_size = int(np.clip(_MAX_VALUES_PER_ROW // forest.width, 4, _MAX_TREES_PER_NODE))
    tables: dict[np.dtype, str] = {}
    accumulators = []
    for offset, trees in group_indices(forest.output_offset):
        dtype = FLOAT32 if forest.accumulate_float32[offset] else FLOAT64
        if dtype not in tables:
            tables[dtype] = graph.add_constant(cast(leaf_table, dtype))
        total = ""
        for batch in _split_into_batches(trees, batch_size):
            rows = graph.add_cast(ensembles.add_separate_trees(batch, table_rows), np.int32)
            rows = graph.add_node("Transpose", rows)
            terms = graph.add_node("Gather", tables[dtype], rows, axis=0)
            total = terms if len(trees) == 1 else _accumulate_terms(graph, total, terms, axis=0)
        total = graph.add_node("Squeeze", total, [0])
        accumulators.append(graph.add_cast(total, FLOAT64) if dtype == FLOAT32 else total)
    return graph.add_concat(accumulators)


def _split_into_batches(trees: np.ndarray, max_size: int) -> list[np.ndarray]:
    return np.array_split(trees, ceil(len(trees) / max_size))


def _accumulate_terms(graph: GraphBuilder, total: str, terms: str, axis: int) -> str:
    """Add `terms` in order along `axis` to the tensor `total`, which is "" for the first batch."""
    operands = graph.add_concat([total, terms] if total else [terms], axis)
    return graph.add_node("Gather", graph.add_node("CumSum", operands, axis), [-1], axis=axis)
