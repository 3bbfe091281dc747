"""Readers for SimpleImputer and MissingIndicator."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from treec.errors import UnsupportedModelError
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import (
    OBJECT,
    ColumnFunction,
    FeatureTransform,
    SymbolicMatrix,
    is_nan,
)
from treec.frontend.registry import STEPS, register_reader
from treec.ir.floats import FLOAT32, FLOAT64, cast


class _MissingMask:
    """Computes the mask of values that equal `missing_values`.

    The constructor also records the input checks of the step.
    """

    def __init__(
        self, marker: Any, matrix: SymbolicMatrix, dtype: np.dtype, context: ReaderContext
    ) -> None:
        if marker is None and dtype != OBJECT:
            raise UnsupportedModelError(
                f"missing_values=None cannot match input of dtype {dtype}. "
                "Refit with missing_values=np.nan."
            )
        self._is_nan = marker is pd.NA or (marker is not None and marker != marker)
        add_finite_checks(matrix.transforms, dtype, context, allow_nan=self._is_nan)
        if dtype == FLOAT32 and not self._is_nan and type(marker) in (int, float):
            marker = float(cast(marker, FLOAT32))
        self._marker = marker
        self._is_object = dtype == OBJECT
        if self._is_object:
            context.builder.null_sensitive_columns.update(
                transform.column for transform in matrix.transforms
            )
        self.breakpoints = () if self._is_nan else (marker,)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self._is_nan:
            # A conversion to numbers turns every null marker into NaN.
            matches_any_null = self._marker is pd.NA or not self._is_object
            return np.asarray(pd.isna(values)) if matches_any_null else is_nan(values)
        return np.asarray(values == self._marker, dtype=bool)

    def build_indicators(
        self, matrix: SymbolicMatrix, indices: Sequence[int]
    ) -> list[FeatureTransform]:
        return [
            transform.compose(lambda values: self(values).astype(FLOAT64), self.breakpoints)
            for transform in matrix.take(indices).transforms
        ]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and value == value


def add_finite_checks(
    transforms: Sequence[FeatureTransform],
    dtype: np.dtype,
    context: ReaderContext,
    *,
    allow_nan: bool,
) -> None:
    """Add the checks of a step that keeps its input `dtype`. For objects, it checks only NaN."""
    if dtype != OBJECT:
        context.builder.require_finite(transforms, allow_nan=allow_nan)
    elif not allow_nan:
        context.builder.input_checks += [transform.compose(is_nan) for transform in transforms]


@register_reader(STEPS, "sklearn", "MissingIndicator")
def read_missing_indicator(
    indicator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    marker = indicator.missing_values
    if marker is pd.NA:
        raise UnsupportedModelError(
            "With missing_values=pd.NA the indicator rejects NaN, and generated code has one "
            "missing value. Refit with missing_values=np.nan."
        )
    # Only an object array can contain these markers, whatever the dtype of the example.
    dtype = OBJECT if marker is None or isinstance(marker, str) else matrix.dtype
    if isinstance(marker, str) and matrix.layout != "frame":
        context.builder.string_columns |= {transform.column for transform in matrix.transforms}
    context.builder.string_columns |= {
        transform.column for transform in matrix.transforms if transform.has_strings
    }
    missing_mask = _MissingMask(marker, matrix, dtype, context)
    if missing_mask.breakpoints and dtype != OBJECT:
        context.builder.mark_dtype_sensitive(matrix.transforms, fitted_on_float32=None)
    if indicator.error_on_new:
        columns_without_missing = np.setdiff1d(range(len(matrix)), indicator.features_).tolist()
        context.builder.input_checks += [
            transform.compose(missing_mask, missing_mask.breakpoints)
            for transform in matrix.take(columns_without_missing).transforms
        ]
    is_sparse = matrix.layout == "sparse" if indicator.sparse == "auto" else indicator.sparse
    transforms = missing_mask.build_indicators(matrix, indicator.features_)
    return SymbolicMatrix.with_dtype(transforms, bool, "sparse" if is_sparse else "array")


@register_reader(STEPS, "sklearn", "SimpleImputer")
def read_simple_imputer(
    imputer: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    if imputer._fit_dtype == OBJECT:
        dtype = OBJECT
        # The fitted statistic shows a column's type better than the example, which may be dirty.
        context.builder.string_columns |= {
            transform.column
            for transform, fill_value in zip(matrix.transforms, imputer.statistics_, strict=True)
            if transform.has_strings
            and (imputer.strategy == "constant" or not _is_number(fill_value))
        }
    elif imputer.strategy in ("most_frequent", "constant"):
        dtype = matrix.dtype
    else:
        dtype = matrix.float_dtype
    if imputer._fit_dtype != OBJECT:
        context.builder.mark_dtype_sensitive(matrix.transforms, imputer._fit_dtype == FLOAT32)
    missing_mask = _MissingMask(imputer.missing_values, matrix, dtype, context)
    if (
        missing_mask.breakpoints
    ):  # an integer column can contain the marker, and then truncates the fill value
        context.builder.mark_integer_sensitive(matrix.transforms)
    casts_fill_value = dtype.kind == "f" or (dtype != OBJECT and missing_mask.breakpoints)
    fill_dtype = dtype if casts_fill_value else FLOAT64

    def make_fill_function(fill_value: Any) -> ColumnFunction:
        if isinstance(fill_value, str):
            return lambda values: np.where(missing_mask(values), fill_value, values.astype(OBJECT))
        number = float(cast(fill_value, fill_dtype))
        return lambda values: np.where(missing_mask(values), number, values)

    # A column without a statistic was entirely missing in training, and is dropped.
    kept_columns = np.flatnonzero(imputer.keep_empty_features | ~is_nan(imputer.statistics_))
    fill_values = imputer.statistics_[kept_columns].astype(imputer._fill_dtype)
    transforms: list[FeatureTransform] = [
        matrix.transforms[index].compose(make_fill_function(fill_value), missing_mask.breakpoints)
        for index, fill_value in zip(kept_columns.tolist(), fill_values, strict=True)
    ]
    context.builder.mark_sparsity_preserving(matrix, transforms)
    if imputer.strategy in ("mean", "median") and dtype != OBJECT:
        context.builder.float_transforms.update(transforms)
    if imputer.add_indicator:
        transforms += missing_mask.build_indicators(matrix, imputer.indicator_.features_)
    return SymbolicMatrix.with_dtype(
        transforms, dtype, "sparse" if matrix.layout == "sparse" else "array"
    )
