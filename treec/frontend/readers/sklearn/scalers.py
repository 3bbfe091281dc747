"""Readers for the scalers. Each column's transform calls a one-column copy of the fitted scaler."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import ColumnFunction, SymbolicMatrix, to_float64
from treec.frontend.registry import STEPS, register_reader
from treec.ir.floats import FLOAT32, FLOAT64, cast, next_down, next_up

_PER_COLUMN_ATTRIBUTES = ("mean_", "center_", "scale_", "min_")
_CHANCE_ZERO_BITS = 3  # well above the mean for float64, so that many columns add no evidence
_MIN_EVIDENCE_BITS = 9


@register_reader(STEPS, "sklearn", "StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler")
def read_scaler(scaler: Any, matrix: SymbolicMatrix, context: ReaderContext) -> SymbolicMatrix:
    dtype, is_sparse = matrix.float_dtype, matrix.layout == "sparse"
    statistics = {
        name: getattr(scaler, name)
        for name in _PER_COLUMN_ATTRIBUTES
        if isinstance(getattr(scaler, name, None), np.ndarray)
    }
    context.builder.require_finite(matrix.transforms, allow_nan=True)
    fitted_on_float32: bool | None = any(values.dtype == FLOAT32 for values in statistics.values())
    if type(scaler).__name__ == "StandardScaler":  # its statistics are always float64
        fitted_on_float32 = None
        columns = {matrix.transforms[index].column for index in _find_float32_sums(scaler)}
        context.builder.likely_float32_columns |= columns - context.builder.recorded_dtype_columns
    context.builder.mark_dtype_sensitive(matrix.transforms, fitted_on_float32)

    def make_scale_function(column: int) -> ColumnFunction:
        column_attributes = {name: values[[column]] for name, values in statistics.items()}
        return make_column_function(scaler, dtype, is_sparse=is_sparse, **column_attributes)

    # An entirely missing column has NaN statistics, so each infinity needs its own interval.
    transforms = [
        transform.compose(make_scale_function(column), (-np.inf, np.inf))
        for column, transform in enumerate(matrix.transforms)
    ]
    context.builder.mark_sparsity_preserving(matrix, transforms)
    context.builder.float_transforms.update(transforms)
    return SymbolicMatrix.with_dtype(transforms, dtype, "sparse" if is_sparse else "array")


def _find_float32_sums(scaler: Any) -> list[int]:
    """Return the columns whose mean shows that a StandardScaler was fitted on float32 values.

    The scaler sums in float64, so a sum of float32 values ends in zero bits. A sum of float64
    values ends in k zero bits with a probability of 2**-k.
    """
    if getattr(scaler, "mean_", None) is None:
        return []
    mean, row_count = scaler.mean_.astype(FLOAT64), np.asarray(scaler.n_samples_seen_, FLOAT64)
    deviation = 0.0 if scaler.var_ is None else np.sqrt(scaler.var_)
    with np.errstate(all="ignore"):
        product = mean * row_count
        sums = np.stack([next_down(product), product, next_up(product)])  # the division rounded
        mantissa, exponent = np.frexp(np.where(sums / row_count == mean, sums, product))
        significand = np.ldexp(np.nan_to_num(mantissa, posinf=0, neginf=0), 53).astype(np.int64)
        lowest_bit = np.ldexp((significand & -significand).astype(FLOAT64), exponent - 53).max(
            axis=0
        )
        # Cancellation leaves zero bits too, so count them from the size of the partial sums.
        rounding_unit = np.spacing(np.abs(product) + deviation * np.sqrt(row_count))
        zero_bits = np.log2(lowest_bit / rounding_unit)
    # Integers, halves and the like have short sums in either dtype.
    is_informative = (lowest_bit > 0) & (lowest_bit < 2.0**-8) & np.isfinite(zero_bits)
    is_informative &= lowest_bit < np.hypot(mean, deviation) * 2.0**-10
    evidence = np.where(is_informative, zero_bits - _CHANCE_ZERO_BITS, 0)
    if evidence.sum() < _MIN_EVIDENCE_BITS:
        return []
    return np.flatnonzero(evidence > 0).tolist()


def make_column_function(
    transformer: Any, dtype: np.dtype, /, *, is_sparse: bool = False, **column_attributes: Any
) -> ColumnFunction:
    """Return a function that transforms one column of `dtype` with a copy of `transformer`.

    `column_attributes` replace attributes of the copy, to restrict it to that column.
    """
    column_transformer = copy.copy(transformer)
    vars(column_transformer).update(column_attributes, n_features_in_=1)
    vars(column_transformer).pop("feature_names_in_", None)
    column_transformer._sklearn_output_config = {"transform": "default"}

    def transform_column(values: np.ndarray) -> np.ndarray:
        column = cast(to_float64(values), dtype)[:, None].copy()
        # The input checks handle the values that the transformer would reject.
        with (
            config_context(assume_finite=True, skip_parameter_validation=True),
            np.errstate(all="ignore"),
        ):
            result = column_transformer.transform(sparse.csr_array(column) if is_sparse else column)
        return (result.toarray() if is_sparse else result)[:, 0].astype(FLOAT64)

    return transform_column
