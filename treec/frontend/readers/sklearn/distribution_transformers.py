"""Readers for QuantileTransformer and PowerTransformer."""

from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import ColumnFunction, SymbolicMatrix, to_float64
from treec.frontend.readers.sklearn.scalers import make_column_function, read_scaler
from treec.frontend.registry import STEPS, register_reader
from treec.ir.floats import FLOAT32


@register_reader(STEPS, "sklearn", "QuantileTransformer")
def read_quantile_transformer(
    transformer: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    builder = context.builder
    dtype = matrix.float_dtype
    is_sparse = matrix.layout == "sparse"
    builder.require_finite(matrix.transforms, allow_nan=True)
    builder.mark_dtype_sensitive(matrix.transforms, transformer.quantiles_.dtype == FLOAT32)
    if is_sparse and not transformer.ignore_implicit_zeros:
        builder.input_checks += [
            transform.compose(_is_negative, (0,)) for transform in matrix.transforms
        ]
    transforms = []
    for transform, quantiles in zip(matrix.transforms, transformer.quantiles_.T, strict=True):
        function = make_column_function(transformer, dtype, quantiles_=quantiles[:, None])
        if is_sparse and function(np.zeros(1))[0] != 0:
            raise UnsupportedModelError(
                f"With output_distribution={transformer.output_distribution!r}, a stored zero and "
                "an implicit zero in sparse input give different results. "
                "Refit with output_distribution='uniform', or on dense input."
            )
        # Interpolation is monotone between two quantiles, but rounding can reverse it at one.
        breakpoints = [-np.inf, *np.unique(quantiles).tolist(), np.inf]
        if transformer.output_distribution == "normal":
            transforms.append(transform.compose_inexact(function, breakpoints, dtype))
        else:
            transforms.append(transform.compose(function, breakpoints))
    builder.mark_sparsity_preserving(matrix, transforms)
    return SymbolicMatrix.with_dtype(transforms, dtype, "sparse" if is_sparse else "array")


@register_reader(STEPS, "sklearn", "PowerTransformer")
def read_power_transformer(
    transformer: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    builder = context.builder
    dtype = matrix.float_dtype
    requires_positive = transformer.method == "box-cox"
    builder.require_finite(matrix.transforms, allow_nan=True)
    builder.mark_dtype_sensitive(matrix.transforms, transformer.lambdas_.dtype == FLOAT32)
    if requires_positive:
        builder.input_checks += [
            transform.compose(_is_nonpositive, (0,)) for transform in matrix.transforms
        ]

    def make_power_function(column: int) -> ColumnFunction:
        lambdas = transformer.lambdas_[[column]]
        function = make_column_function(transformer, dtype, lambdas_=lambdas, standardize=False)
        if not requires_positive:
            return function
        return lambda values: function(np.where(_is_nonpositive(values), 1, values))

    transforms = [
        transform.compose_inexact(make_power_function(column), (-np.inf, 0, np.inf), dtype)
        for column, transform in enumerate(matrix.transforms)
    ]
    matrix = SymbolicMatrix.with_dtype(transforms, dtype)
    return read_scaler(transformer._scaler, matrix, context) if transformer.standardize else matrix


def _is_negative(values: np.ndarray) -> np.ndarray:
    return to_float64(values) < 0


def _is_nonpositive(values: np.ndarray) -> np.ndarray:
    return to_float64(values) <= 0
