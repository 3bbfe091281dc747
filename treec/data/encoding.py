"""Encode rows as a float feature matrix: strings become category codes, missing values NaN."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from treec.data.frames import get_arrow_strings, is_arrow, to_pandas_array
from treec.data.rows import Rows
from treec.data.schema import OBJECT, find_null_masks
from treec.errors import InvalidDataError
from treec.ir import Column, Model
from treec.ir.floats import FLOAT32, FLOAT64, cast

# Up to this many rows, looking up each string is faster than finding the unique ones first.
_MAX_DIRECT_LOOKUP_ROWS = 100
_MAX_EXACT_INTEGER = 2**53
_NUMERIC_KINDS = ("floating", "integer", "mixed-integer-float", "boolean", "decimal")


def encode_rows(
    rows: Rows, model: Model, dtype: np.dtype = FLOAT64, first_row: int = 0
) -> np.ndarray:
    """Return the feature matrix of `rows`. Error messages count rows from `first_row`."""
    indices = rows.find_required_columns(model)
    data = rows.data.toarray() if rows.layout == "sparse" else rows.data
    if rows.layout == "frame":
        columns = [data._get_column_array(indices[index]) for index in model.used_columns]
    elif is_exact_in_float64(data.dtype) and not any(
        model.columns[i].is_string for i in model.used_columns
    ):
        return cast(data, dtype)
    else:
        columns = [data[:, index] for index in model.used_columns]
    with np.errstate(over="ignore"):
        return encode_columns(columns, len(rows), model, dtype, first_row, rows.keeps_null_markers)


def is_exact_in_float64(dtype: np.dtype) -> bool:
    """Return whether values of `dtype` can be cast to float64 without a precision check."""
    return dtype.itemsize <= 8 if dtype.kind == "f" else dtype.kind in "iub" and dtype.itemsize < 8


def encode_columns(
    columns: Sequence[Any],
    row_count: int,
    model: Model,
    dtype: np.dtype,
    first_row: int,
    keeps_null_markers: bool = True,
) -> np.ndarray:
    """Return the feature matrix, given one array in `columns` for each of `model.used_columns`."""
    features = np.zeros((len(model.columns), row_count), dtype)
    wide_columns = []
    for index, original in zip(model.used_columns, columns, strict=True):
        column, values = model.columns[index], original
        if column.is_string:
            features[index] = _encode_strings(values, column, first_row)
        else:
            if type(values) is not np.ndarray or values.dtype.kind not in "fiub":
                values = _convert_to_numbers(values, column, first_row)
            features[index] = values
            if not is_exact_in_float64(values.dtype):
                wide_columns.append((values, column))
        if column.other_nulls and keeps_null_markers and type(original) is np.ndarray:
            _encode_other_nulls(original, column, features[index], first_row)
    for index in model.metadata.order_sensitive:
        if index in model.used_columns:
            _check_category_order(columns[model.used_columns.index(index)], index, model)
    for values, column in wide_columns:
        if values.dtype.kind == "f":
            _check_long_doubles(values, column, first_row)
        elif row_count > 1 or (row_count and abs(values.item()) > _MAX_EXACT_INTEGER):
            _check_integers(values, column, first_row)
    return features.T


def _encode_other_nulls(
    values: np.ndarray, column: Column, encoded: np.ndarray, first_row: int
) -> None:
    """Correct `encoded` where `values` holds a null that is not missing to the source model."""
    null_rows = np.flatnonzero(np.isnan(encoded))
    if not null_rows.size or values.dtype != OBJECT:
        return
    masks = find_null_masks(values[null_rows])
    for marker, value in column.other_nulls:
        rows = null_rows[masks[marker]]
        if value is not None:
            encoded[rows] = value
        elif rows.size:
            raise InvalidDataError(
                f"Row {first_row + rows[0]} has {marker} in column {column.name!r}, which the "
                f"model does not treat like {column.null_marker}. Use one marker for missing "
                f"values, such as {column.null_marker}."
            )


def decode_column(encoded: np.ndarray, column: Column) -> np.ndarray:
    """Convert a string column's codes back to strings, with None for a missing value."""
    if column.categories is None:
        return encoded
    strings = np.array([*column.categories, column.unknown_category, None], dtype=object)
    return strings[np.nan_to_num(encoded, nan=-1).astype(int)]


def _encode_strings(values: Any, column: Column, first_row: int) -> Any:
    strings = get_arrow_strings(values)
    if strings is not None:
        if len(strings) <= _MAX_DIRECT_LOOKUP_ROWS:
            return _look_up_codes(strings.to_pylist(), column)
        encoded = strings.dictionary_encode(null_encoding="encode")
        encoded = encoded if isinstance(encoded, pa.Array) else encoded.combine_chunks()
        codes = np.array(_look_up_codes(encoded.dictionary.to_pylist(), column), FLOAT64)
        return codes.take(encoded.indices.to_numpy())
    values = to_pandas_array(values) if is_arrow(values) else values
    if len(values) <= _MAX_DIRECT_LOOKUP_ROWS and values.dtype.kind == "O":
        objects = np.asarray(values, dtype=object).tolist()
        if all(type(value) is str for value in objects):
            return _look_up_codes(objects, column)
    unique_indices, uniques = pd.factorize(values)
    if column.hash_function:
        for index, value in enumerate(uniques.tolist()):
            if not isinstance(value, str | bytes | int | np.integer):
                row, expected = int(np.argmax(unique_indices == index)), "strings or integers"
                raise _make_value_error(
                    column, first_row + row, value, expected, "Convert the column."
                )
    elif len(uniques) and (values.dtype.kind != "O" or infer_dtype(uniques) in _NUMERIC_KINDS):
        row = int(np.argmax(unique_indices == 0))
        raise _make_value_error(
            column, first_row + row, uniques[0], "text", "Read the column as text."
        )
    return np.array(_look_up_codes([*uniques.tolist(), None], column))[unique_indices]


def _look_up_codes(strings: list[Any], column: Column) -> list[float]:
    codes: list[Any] = list(map(column.codes.get, strings))
    if None in codes:
        return [np.nan if text is None else column.get_code(text) for text in strings]
    return codes


def _convert_to_numbers(values: Any, column: Column, first_row: int) -> np.ndarray:
    values = to_pandas_array(values) if is_arrow(values) else values
    if isinstance(values.dtype, pd.SparseDtype):
        raise InvalidDataError(
            f"Column {column.name!r} is sparse, and the model may read it differently from "
            "a dense one. Convert it with .sparse.to_dense(), or pass a SciPy matrix."
        )
    if column.is_code and isinstance(values.dtype, pd.CategoricalDtype):
        raise InvalidDataError(
            f"The model knows the categories of {column.name!r} only by their codes. "
            "Pass the codes that they had in training, such as column.cat.codes, with NaN for -1."
        )
    if values.dtype.kind not in "fiub":
        objects = np.asarray(values, dtype=object)
        is_missing = pd.isna(objects)
        if infer_dtype(objects[~is_missing]) not in _NUMERIC_KINDS:
            for row in np.flatnonzero(~is_missing).tolist():
                if not hasattr(objects[row], "__float__") or isinstance(objects[row], str):
                    hint = "Correct the value, or convert the column."
                    raise _make_value_error(column, first_row + row, objects[row], "numbers", hint)
        return np.where(is_missing, np.nan, objects).astype(FLOAT64)
    if not isinstance(values.dtype, np.dtype):
        return np.asarray(values.to_numpy(dtype=FLOAT64, na_value=np.nan))
    return np.asarray(values)


def _check_integers(values: np.ndarray, column: Column, first_row: int) -> None:
    """Reject integers that round differently to float32 directly than by way of float64."""
    if max(-int(values.min()), values.max()) > _MAX_EXACT_INTEGER:
        is_ambiguous = values.astype(FLOAT32) != values.astype(FLOAT64).astype(FLOAT32)
        for row in np.flatnonzero(is_ambiguous).tolist():
            hint = "Convert the column to float64."
            raise _make_value_error(
                column, first_row + row, values[row], "values that float64 can represent", hint
            )


def _check_category_order(values: Any, index: int, model: Model) -> None:
    if is_arrow(values) and pa.types.is_dictionary(values.type):
        values = to_pandas_array(values)
    expected = list(model.metadata.categories[index])
    if isinstance(values, pd.Categorical) and values.categories.tolist() != expected:
        raise InvalidDataError(
            f"Column {model.names[index]!r} has other categories than in training, or in another "
            "order, and the model takes one category code for missing. Use the training dtype."
        )


def _check_long_doubles(values: np.ndarray, column: Column, first_row: int) -> None:
    for row in np.flatnonzero((cast(values, FLOAT64) != values) & ~np.isnan(values)).tolist():
        hint = "Convert the column to float64."
        raise _make_value_error(
            column, first_row + row, values[row], "values that float64 can represent", hint
        )


def _make_value_error(
    column: Column, row: int, value: Any, expected: str, hint: str
) -> InvalidDataError:
    python_value = value.item() if isinstance(value, np.generic) else value
    return InvalidDataError(
        f"Row {row} has {python_value!r} in column {column.name!r}, which takes {expected}. {hint}"
    )
