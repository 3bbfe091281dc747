"""Readers for Binarizer and KBinsDiscretizer."""

from functools import partial
from typing import Any

import numpy as np

from treec.data.schema import get_float_dtype
from treec.frontend.builder import MAX_FLOAT32, MAX_FLOAT64
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import OBJECT, SymbolicMatrix
from treec.frontend.readers.sklearn.scalers import make_column_function
from treec.frontend.registry import STEPS, register_reader
from treec.ir.floats import FLOAT32, FLOAT64


@register_reader(STEPS, "sklearn", "Binarizer")
def read_binarizer(
    binarizer: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    is_sparse = matrix.layout == "sparse"
    context.builder.require_finite(matrix.transforms, allow_nan=False)
    context.builder.mark_dtype_sensitive(matrix.transforms, fitted_on_float32=None)
    dtype = FLOAT64 if matrix.dtype == OBJECT else matrix.dtype
    float_dtype = SymbolicMatrix.with_dtype(matrix.transforms, dtype).float_dtype
    binarize = make_column_function(binarizer, float_dtype, is_sparse=is_sparse)
    transforms = [transform.compose(binarize, (-np.inf, np.inf)) for transform in matrix.transforms]
    return SymbolicMatrix.with_dtype(transforms, dtype, "sparse" if is_sparse else "array")


@register_reader(STEPS, "sklearn", "KBinsDiscretizer")
def read_discretizer(
    discretizer: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    input_dtype = FLOAT32 if matrix.query(get_float_dtype) == FLOAT32 else FLOAT64
    dtype = input_dtype if discretizer.dtype is None else np.dtype(discretizer.dtype)
    max_value = MAX_FLOAT32 if dtype == FLOAT32 else MAX_FLOAT64
    context.builder.require_finite(matrix.transforms, allow_nan=False, largest=max_value)
    bin_transforms = [
        transform.compose(
            make_column_function(discretizer, dtype, bin_edges_=[edges], encode="ordinal")
        )
        for transform, edges in zip(matrix.transforms, discretizer.bin_edges_, strict=True)
    ]
    if discretizer.encode == "ordinal":
        return SymbolicMatrix.with_dtype(bin_transforms, dtype)
    indicators = []
    for transform, bin_count in zip(bin_transforms, discretizer.n_bins_, strict=True):
        with_breakpoints = transform.compose(np.asarray, range(bin_count))
        indicators += [
            with_breakpoints.compose(partial(_indicate_bin, index)) for index in range(bin_count)
        ]
    is_sparse = discretizer.encode == "onehot"
    return SymbolicMatrix.with_dtype(indicators, dtype, "sparse" if is_sparse else "array")


def _indicate_bin(bin_index: int, bin_indices: np.ndarray) -> np.ndarray:
    return np.asarray(bin_indices == bin_index, FLOAT64)
