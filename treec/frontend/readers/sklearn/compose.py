"""Readers for Pipeline, ColumnTransformer, FeatureUnion, searches and FrozenEstimator."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from treec.data.schema import (
    InputSchema,
    get_column_types,
    get_container,
    get_stacked_dtype,
    get_storage_dtypes,
    has_float32_extension_type,
    is_list,
)
from treec.errors import UnsupportedModelError
from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import OBJECT, ColumnFunction, SymbolicMatrix, to_float64
from treec.frontend.private_imports import get_output_container
from treec.frontend.registry import MODELS, PICKLE_ALLOWLIST, STEPS, get_class_key, register_reader
from treec.ir.floats import FLOAT32, FLOAT64, cast

PIPELINE_CLASS_KEYS = ("sklearn.Pipeline", "imblearn.Pipeline")
_HALVING_SEARCHES = ("HalvingGridSearchCV", "HalvingRandomSearchCV")
# A class that delegates every call → the attribute that contains its delegate.
_DELEGATE_ATTRIBUTES = {
    **dict.fromkeys(("GridSearchCV", "RandomizedSearchCV", *_HALVING_SEARCHES), "best_estimator_"),
    "FrozenEstimator": "estimator",
}
PICKLE_ALLOWLIST["imblearn.pipeline"] = "Pipeline"
PICKLE_ALLOWLIST["sklearn.model_selection._search_successive_halving"] = " ".join(_HALVING_SEARCHES)


class _Branch(NamedTuple):
    """One transformer of a ColumnTransformer or FeatureUnion, with its input."""

    name: str
    step: Any
    matrix: SymbolicMatrix
    may_be_view: bool  # the input may share memory with the parent's


def get_active_steps(pipeline: Any) -> list[tuple[str, Any]]:
    """Return the steps of `pipeline`, with None for each one that `predict` skips."""
    skips_samplers = get_class_key(pipeline) == "imblearn.Pipeline"

    def is_skipped(step: Any) -> bool:
        is_sampler = skips_samplers and hasattr(step, "fit_resample")
        return is_sampler or (isinstance(step, str) and step == "passthrough")

    return [(name, None if is_skipped(step) else step) for name, step in pipeline.steps]


def unwrap_estimator(estimator: Any) -> Any:
    """Return the estimator inside a search or FrozenEstimator, or else `estimator` itself."""
    while get_class_key(estimator).removeprefix("sklearn.") in _DELEGATE_ATTRIBUTES:
        attribute = _DELEGATE_ATTRIBUTES[type(estimator).__name__]
        if attribute not in vars(estimator):
            break
        estimator = vars(estimator)[attribute]
    return estimator


@register_reader(MODELS, "imblearn", "Pipeline")
@register_reader(MODELS, "sklearn", "Pipeline")
def read_pipeline(
    pipeline: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    *steps, (name, estimator) = get_active_steps(pipeline)
    if estimator is None:
        raise UnsupportedModelError(
            f"The last step, {name!r}, is not a model. End the Pipeline with a tree model, "
            "and refit."
        )
    outputs = context.read_model(estimator, _read_steps(steps, matrix, context), name)
    return prepend_steps([step for _, step in steps], outputs)


def prepend_steps(steps: Sequence[Any], outputs: EstimatorOutputs) -> EstimatorOutputs:
    """Return `outputs` with a `predict_raw` that first transforms its input by `steps`."""
    predict_raw = outputs.predict_raw
    if not (steps and predict_raw):
        return outputs

    def transform_and_predict_raw(X: Any) -> Any:
        for step in steps:
            X = X if step is None else step.transform(X)
        return predict_raw(X)

    return replace(outputs, predict_raw=transform_and_predict_raw)


@register_reader(STEPS, "imblearn", "Pipeline")
@register_reader(STEPS, "sklearn", "Pipeline")
def read_pipeline_step(
    pipeline: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    return _read_steps(get_active_steps(pipeline), matrix, context)


def _read_steps(
    steps: list[tuple[str, Any]], matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    for name, step in steps:
        matrix = context.read_step(step, matrix, name)
    return matrix


@register_reader(MODELS, "sklearn", *_DELEGATE_ATTRIBUTES)
def read_wrapper(wrapper: Any, matrix: SymbolicMatrix, context: ReaderContext) -> EstimatorOutputs:
    name = _get_delegate_attribute(wrapper)
    return context.read_model(getattr(wrapper, name), matrix, name)


@register_reader(STEPS, "sklearn", *_DELEGATE_ATTRIBUTES)
def read_wrapper_step(
    wrapper: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    name = _get_delegate_attribute(wrapper)
    return context.read_step(getattr(wrapper, name), matrix, name)


def _get_delegate_attribute(wrapper: Any) -> str:
    name = _DELEGATE_ATTRIBUTES[type(wrapper).__name__]
    if name not in vars(wrapper):
        raise UnsupportedModelError(
            f"The attribute {name} is missing. Fit the search with refit=True."
        )
    return name


@register_reader(STEPS, "sklearn", "ColumnTransformer")
def read_column_transformer(
    transformer: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    if matrix.query(is_list):
        matrix = SymbolicMatrix.with_dtype(matrix.transforms, OBJECT)
    branches = []
    for name, step, columns in transformer.transformers_:
        indices = transformer._transformer_to_input_indices[name]
        if len(indices):
            may_be_view = matrix.layout == "frame" or isinstance(columns, slice)
            branches.append(_Branch(name, step, matrix.take(indices), may_be_view))
    branch_outputs = _read_branches(transformer, branches, context)
    return _stack_outputs(transformer, branch_outputs, transformer.sparse_output_)


@register_reader(STEPS, "sklearn", "FeatureUnion")
def read_feature_union(
    union: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    branches = [
        _Branch(name, step, matrix, may_be_view=True) for name, step in union.transformer_list
    ]
    branch_outputs = _read_branches(union, branches, context)
    context.builder.reads_by_position |= all(
        output.has_unchecked_labels for output in branch_outputs
    )
    return _stack_outputs(
        union, branch_outputs, any(output.layout == "sparse" for output in branch_outputs)
    )


def _read_branches(
    transformer: Any, branches: list[_Branch], context: ReaderContext
) -> list[SymbolicMatrix]:
    """Return the weighted output of each branch that is not "drop"."""
    branches = [
        branch
        for branch in branches
        if not (isinstance(branch.step, str) and branch.step == "drop")
    ]
    use_counts = Counter(transform for branch in branches for transform in branch.matrix.transforms)
    shared = context.shared_transforms | {
        transform for transform, count in use_counts.items() if count > 1
    }
    weights = transformer.transformer_weights or {}
    branch_outputs = []
    for branch in branches:
        branch_context = replace(
            context, shared_transforms=shared if branch.may_be_view else frozenset()
        )
        output = branch_context.read_step(branch.step, branch.matrix, branch.name)
        if output.layout != "sparse":  # a later conversion to sparse stores none of its zeros
            transforms = [
                transform.compose(np.asarray)
                if transform in context.builder.sparsity_preserving
                else transform
                for transform in output.transforms
            ]
            output = replace(output, transforms=transforms)
        if weights.get(branch.name) is not None:
            output = _apply_weight(output, weights[branch.name], context)
        branch_outputs.append(output)
    return branch_outputs


def _stack_outputs(
    transformer: Any, branch_outputs: list[SymbolicMatrix], is_sparse: bool
) -> SymbolicMatrix:
    """Stack the outputs of branches as scikit-learn does, which sets the dtype of later steps."""
    transforms = [transform for output in branch_outputs for transform in output.transforms]
    if is_sparse:
        dtypes = {FLOAT64 if output.dtype == OBJECT else output.dtype for output in branch_outputs}
        return SymbolicMatrix.with_dtype(transforms, np.result_type(*dtypes or [FLOAT64]), "sparse")
    container: Any = get_output_container(transformer)
    if container != "default" and all(
        output.query(get_container) == container for output in branch_outputs
    ):
        column_types = tuple(
            column_type
            for output in branch_outputs
            for column_type in output.query(get_column_types)
        )
        value_dtypes = [dtype for output in branch_outputs for dtype in output.dtypes]
        return SymbolicMatrix(
            transforms, value_dtypes, "frame", source_schema=InputSchema(container, column_types)
        )
    dtypes = {output.query(get_stacked_dtype) for output in branch_outputs}
    return SymbolicMatrix.with_dtype(transforms, np.result_type(*dtypes or [FLOAT64]))


def require_plain_float32(matrix: SymbolicMatrix, operation: str) -> None:
    """Reject float32 extension arrays, whose arithmetic and promotion treec does not model."""
    if matrix.query(has_float32_extension_type):
        raise UnsupportedModelError(
            f"treec cannot fold {operation} over float32 columns of a Polars, Arrow or nullable "
            "pandas type. Convert them to float64, or pass numpy float32 columns in pandas."
        )


def _apply_weight(matrix: SymbolicMatrix, weight: float, context: ReaderContext) -> SymbolicMatrix:
    require_plain_float32(matrix, "transformer_weights")
    dtypes = [(np.zeros(1, dtype) * weight).dtype for dtype in matrix.query(get_storage_dtypes)]
    if any(dtype.kind in "iuf" and dtype.itemsize < 8 and dtype != FLOAT32 for dtype in dtypes):
        raise UnsupportedModelError(
            f"The weight {weight!r} in transformer_weights would multiply in a dtype below 64 "
            "bits, which can overflow. Make the branch return float64, and refit."
        )
    context.builder.mark_dtype_sensitive(matrix.transforms, fitted_on_float32=None)
    if isinstance(weight, Integral):
        context.builder.mark_integer_sensitive(matrix.transforms)

    def make_multiplier(dtype: np.dtype) -> ColumnFunction:
        def multiply(values: np.ndarray) -> np.ndarray:
            numbers = cast(to_float64(values), FLOAT32 if dtype == FLOAT32 else FLOAT64)
            with np.errstate(all="ignore"):
                return (numbers * weight).astype(FLOAT64)

        return multiply

    # The infinities are breakpoints, because a weight of 0 maps them to NaN.
    transforms = [
        transform.compose(make_multiplier(dtype), (-np.inf, np.inf))
        for transform, dtype in zip(matrix.transforms, dtypes, strict=True)
    ]
    context.builder.mark_sparsity_preserving(matrix, transforms)
    return matrix.with_columns(transforms, dtypes)
