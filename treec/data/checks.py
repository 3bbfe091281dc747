"""Reject input that the source model would interpret differently from its apparent values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from treec.data.rows import Rows
from treec.data.schema import ColumnType, ExtensionType
from treec.errors import AmbiguousInputError, InvalidDataError
from treec.ir import Model
from treec.ir.conditions import expand_ranges
from treec.ir.floats import FLOAT32, invert_float32_cast, round_down
from treec.utils.option_names import format_option


def check_rows(rows: Rows, model: Model) -> None:
    if rows.layout == "sparse":
        _check_sparse_matrix(rows.data if rows.original is None else rows.original, model)
    elif rows.is_untyped:
        _check_text_precision(model)
    elif rows.layout == "frame" and rows.table is None:
        check_column_types(rows.get_column_types(model.names, model.naming), model)


def check_column_types(column_types: Mapping[int, ColumnType], model: Model) -> None:
    """Reject a column in which a booster would confuse a category's code with its value."""
    for index in model.metadata.dtype_dependent_columns:
        column_type, column = column_types.get(index), model.columns[index]
        if not isinstance(column_type, ExtensionType) or column.is_string:
            continue
        was_category = index in model.metadata.categories
        if isinstance(column_type.dtype, pa.DataType):
            if was_category and not column_type.is_categorical:
                raise AmbiguousInputError(
                    f"Column {column.name!r} was a pandas category in training, and its numbers "
                    "could be categories or their codes. Pass a DataFrame with that dtype, or a "
                    "matrix of codes."
                )
        elif column_type.is_categorical and not (was_category or column.is_code):
            raise InvalidDataError(
                f"Column {column.name!r} held plain numbers in training. Convert it to numbers."
            )


def _check_text_precision(model: Model) -> None:
    """Reject a text file if it may hold float32 values, and those would take other branches.

    Some libraries compare in float64, with thresholds halfway between two training values. After a
    float32 fit, these have about 25 significant bits, and after a float64 fit either few or 53.
    """
    conditions = model.conditions
    columns = np.repeat(conditions.column, conditions.threshold_count)
    thresholds = conditions.thresholds[
        expand_ranges(conditions.threshold_offset, conditions.threshold_count)
    ]
    is_relevant = np.isin(columns, list(model.metadata.assumed_float64))
    is_relevant &= (np.abs(thresholds) > 1e-30) & (np.abs(thresholds) < 1e30)
    columns, thresholds = columns[is_relevant], thresholds[is_relevant]
    # A model that rounds its input to float32 has its thresholds where the rounding changes.
    is_rounded = thresholds == invert_float32_cast(round_down(thresholds, FLOAT32))
    mantissas = np.frexp(thresholds)[0]

    def fits_in_bits(bit_count: int) -> np.ndarray:
        scaled = np.ldexp(mantissas, bit_count)  # LightGBM moves a threshold up by one ulp
        return np.asarray(np.abs(scaled - np.round(scaled)) <= 2.0 ** (bit_count - 52))

    is_short = fits_in_bits(12) | (np.abs(thresholds * 256 - np.round(thresholds * 256)) < 1e-9)
    is_float32_midpoint = fits_in_bits(32) & ~is_short & ~is_rounded
    float32_columns = np.setdiff1d(columns[is_float32_midpoint], columns[~fits_in_bits(40)])
    if float32_columns.size:
        name = model.names[float32_columns[0]]
        raise AmbiguousInputError(
            f"The model was fitted on float32 values in column {name!r}, and a text "
            f"file does not record its dtypes. Give {format_option('input_dtype', 'float32')} if "
            f"it was saved from float32 columns, or else {format_option('input_dtype', 'float64')}."
        )


def _check_sparse_matrix(matrix: Any, model: Model) -> None:
    if model.metadata.requires_csr_matrix and not isinstance(matrix, sparse.csr_matrix):
        raise InvalidDataError(
            f"The model rounds its sums differently for a {type(matrix).__name__}. "
            "Pass scipy.sparse.csr_matrix(X)."
        )
    if model.metadata.implicit_zero_is_missing and not matrix.tocsr().data.all():
        raise InvalidDataError(
            "The matrix stores zeros, which this model distinguishes from implicit "
            "zeros. Call eliminate_zeros(), or pass a dense array with NaN for missing values."
        )
