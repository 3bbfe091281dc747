"""The input schema: a container and its column types, and what a source model computes from them.

Each library converts a container by rules of its own. A Polars Float32 column is scaled in float64,
for instance, and a pandas one in float32. These functions do not restate the rules: they build a
two-row sample with the same types, and give it to the function that the library calls.
"""

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from treec.errors import InvalidDataError, import_optional
from treec.ir.floats import FLOAT32, FLOAT64
from treec.ir.model import Layout, NullMarker

OBJECT = np.dtype(object)
Container = Literal["pandas", "polars", "arrow", "numpy", "list", "csr", "csc"]
DEFAULT_CONTAINERS: dict[Layout, Container] = {"frame": "pandas", "array": "numpy", "sparse": "csr"}

ARROW_STRING_TYPES = frozenset({pa.string(), pa.large_string(), pa.string_view()})
ARROW_NUMERIC_TYPES = {
    pa.from_numpy_dtype(dtype): dtype for dtype in map(np.dtype, "bBhHiIqQefd?")
}  # fmt: skip
NULL_VALUES: dict[NullMarker, Any] = {"NaN": np.nan, "None": None, "pd.NA": pd.NA}


class ExtensionType(NamedTuple):
    """The type of a column that is not a plain numpy array."""

    dtype: Any  # a pandas dtype or an Arrow type; for a categorical column, that of its categories
    has_nulls: bool = False  # tracked only for the types whose conversion depends on it
    is_categorical: bool = False
    uses_na: bool = False  # its nulls are pd.NA


ColumnType: TypeAlias = np.dtype | ExtensionType
# Strings of any storage convert alike. These constants are quick to hash when one row is scored.
_STRINGS, _NA_STRINGS = ExtensionType(OBJECT), ExtensionType(OBJECT, uses_na=True)
_STRING_CATEGORIES = ExtensionType(OBJECT, is_categorical=True)
_ARROW_ARRAYS = (pa.Array, pa.ChunkedArray)


class InputSchema(NamedTuple):
    container: Container
    column_types: tuple[ColumnType, ...]

    def select(self, indices: Sequence[int]) -> "InputSchema":
        return InputSchema(self.container, tuple([self.column_types[i] for i in indices]))


def get_column_type(column: Any) -> ColumnType:
    """Return the type of a numpy array, a pandas array or an Arrow array."""
    if type(column) is np.ndarray:
        return column.dtype
    if isinstance(column, _ARROW_ARRAYS):
        is_categorical = pa.types.is_dictionary(column.type)
        dtype = column.type.value_type if is_categorical else column.type
        tracks_nulls = column.null_count > 0 and (
            is_categorical or _get_storage_dtype(dtype).kind in "iub"
        )
        return ExtensionType(dtype, tracks_nulls, is_categorical)
    dtype = column.dtype
    if type(dtype) is pd.StringDtype:
        return _NA_STRINGS if dtype.na_value is pd.NA else _STRINGS
    if type(dtype) is pd.CategoricalDtype:
        dtype = dtype.categories.dtype
        if dtype.kind == "O":
            return _STRING_CATEGORIES
        return ExtensionType(dtype, dtype.kind in "iub" and -1 in column.codes, True)
    if isinstance(dtype, np.dtype):  # timestamps, for instance
        return dtype
    has_nulls = dtype.kind in "iub" and bool(column.isna().any())
    return ExtensionType(dtype, has_nulls, uses_na=dtype.na_value is pd.NA)


def _get_storage_dtype(dtype: Any) -> np.dtype:
    if isinstance(dtype, pd.ArrowDtype):
        dtype = dtype.pyarrow_dtype
    if isinstance(dtype, pa.DataType):
        return FLOAT64 if pa.types.is_decimal(dtype) else ARROW_NUMERIC_TYPES.get(dtype, OBJECT)
    dtype = getattr(dtype, "numpy_dtype", dtype)
    if not isinstance(dtype, np.dtype):
        return OBJECT if isinstance(dtype, pd.StringDtype) else FLOAT64
    return dtype.newbyteorder("=") if dtype.kind in "fiubO" and dtype.itemsize <= 8 else FLOAT64


def get_storage_dtype(column_type: ColumnType) -> np.dtype:
    """Return the numpy dtype that holds every non-null value of a column."""
    is_extension = isinstance(column_type, ExtensionType)
    return _get_storage_dtype(column_type.dtype if is_extension else column_type)


def get_value_dtype(column_type: ColumnType) -> np.dtype:
    """Return the numpy dtype that holds every value of a column, nulls included."""
    dtype = get_storage_dtype(column_type)
    if not isinstance(column_type, ExtensionType) or dtype == OBJECT:
        return dtype
    is_nullable = not (column_type.is_categorical or isinstance(column_type.dtype, pa.DataType))
    is_integer_category = column_type.is_categorical and dtype.kind != "f"
    return FLOAT64 if column_type.has_nulls or is_nullable or is_integer_category else dtype


def get_null_marker(column_type: ColumnType, container: Container) -> NullMarker | None:
    """Return what a null becomes in an object array, or None if the column can hold any marker."""
    if container in ("polars", "arrow"):
        is_object = is_decimal_type(column_type) or get_storage_dtype(column_type).kind in "bO"
        return "None" if is_object else "NaN"
    if not isinstance(column_type, ExtensionType):
        return None if column_type == OBJECT else "NaN"
    return "pd.NA" if column_type.uses_na else "NaN"


def find_null_masks(values: np.ndarray) -> dict[NullMarker, np.ndarray]:
    """Return where an object array holds each null marker."""
    is_null = pd.isna(values)
    is_none, is_na = np.zeros((2, len(values)), dtype=bool)
    is_none[is_null] = [value is None for value in values[is_null]]
    is_na[is_null] = [value is pd.NA for value in values[is_null]]
    return {"NaN": is_null & ~is_none & ~is_na, "None": is_none, "pd.NA": is_na}


def is_decimal_type(column_type: ColumnType) -> bool:
    dtype = getattr(column_type, "dtype", None)
    return isinstance(dtype, pa.DataType) and pa.types.is_decimal(dtype)


def is_categorical(column_type: ColumnType) -> bool:
    return isinstance(column_type, ExtensionType) and column_type.is_categorical


def build_container(schema: InputSchema, columns: Sequence[np.ndarray], names: Any = None) -> Any:
    """Return a container with this schema. In `columns`, NaN or any other null marker is a null."""
    container = schema.container
    if container in ("numpy", "list", "csr", "csc"):
        columns = list(map(_cast_column, columns, schema.column_types))
        is_mixed = len({values.dtype.kind for values in columns}) > 1
        matrix = np.stack(columns, axis=1, dtype=OBJECT if is_mixed else None)
        if container in ("csr", "csc"):
            return (sparse.csr_matrix if container == "csr" else sparse.csc_matrix)(matrix)
        return list(matrix) if container == "list" else matrix
    names = [f"x{index}" for index in range(len(columns))] if names is None else names
    if container == "pandas":
        series = map(_build_series, columns, schema.column_types)
        return pd.DataFrame(dict(enumerate(series))).set_axis(names, axis=1)
    table = pa.table(list(map(_build_arrow_array, columns, schema.column_types)), names)
    return table if container == "arrow" else import_optional("polars", "polars").from_arrow(table)


def _cast_column(values: np.ndarray, column_type: ColumnType) -> np.ndarray:
    with np.errstate(all="ignore"):
        return values.astype(get_storage_dtype(column_type))


def _build_series(values: np.ndarray, column_type: ColumnType) -> pd.Series:
    if not isinstance(column_type, ExtensionType):
        values = _cast_column(values, column_type)
        return pd.Series(values, dtype=values.dtype)
    is_null = pd.isna(values)
    series = pd.Series(_cast_column(np.where(is_null, 0, values), column_type))
    if series.dtype.kind == "O":
        series = pd.Series(values, dtype=OBJECT)
    elif not column_type.is_categorical and hasattr(column_type.dtype, "numpy_dtype"):
        series = series.astype(column_type.dtype) if column_type.dtype.kind != "O" else series
    if column_type.is_categorical:
        series = series.astype("category")
    return series if series.dtype == OBJECT else series.mask(is_null)


def _build_arrow_array(values: np.ndarray, column_type: ColumnType) -> pa.Array:
    is_null = pd.isna(values)
    if get_storage_dtype(column_type) != OBJECT:
        array = pa.array(_cast_column(np.where(is_null, 0, values), column_type), mask=is_null)
        # A decimal type holds the sample's values, but not those of arbitrary probe rows.
        is_decimal = is_decimal_type(column_type) and (values == 1).all()
        return array.cast(pa.decimal128(10, 2)) if is_decimal else array
    strings = [None if null else str(value) for value, null in zip(values, is_null, strict=True)]
    return pa.array(strings, pa.string())


@functools.lru_cache(maxsize=256)
def _convert_sample(schema: InputSchema, convert: Callable[[Any], Any]) -> np.dtype:
    if schema.container == "arrow":
        _check_dictionary_nulls(schema)
    columns = []
    for column_type in schema.column_types:
        has_nulls = isinstance(column_type, ExtensionType) and column_type.has_nulls
        if get_storage_dtype(column_type) == OBJECT:
            columns.append(np.array(["1", "1"], OBJECT))
        else:
            columns.append(np.array([1.0, np.nan if has_nulls else 1.0]))
    try:
        with warnings.catch_warnings(action="ignore"):
            dtype = convert(build_container(schema, columns)).dtype
    except (TypeError, ValueError):  # pd.NA beside objects, which fails only for rows with a null
        return FLOAT64 if convert is _convert_to_float else OBJECT
    return dtype if dtype.kind in "fiub" else OBJECT


def _check_dictionary_nulls(schema: InputSchema) -> None:
    """Reject a dictionary column with nulls, if numpy would get a category instead of each null."""
    if any(
        isinstance(column_type, ExtensionType)
        and column_type.is_categorical
        and column_type.has_nulls
        for column_type in schema.column_types
    ):
        sample = pa.table({"x": pa.array(["a", None]).dictionary_encode()})
        if not pd.isna(np.asarray(sample)).any():
            raise InvalidDataError(
                "An Arrow dictionary column has nulls, which scikit-learn reads as a category. "
                "Cast the column to its value type, or convert the table with to_pandas()."
            )


def _get_converted_dtype(schema: InputSchema, convert: Callable[[Any], Any]) -> np.dtype:
    # One column of a type can convert unlike several, but any number above one converts alike.
    counts = Counter(schema.column_types)
    types = tuple(dtype for dtype, count in counts.items() for _ in range(min(count, 2)))
    return _convert_sample(InputSchema(schema.container, types), convert) if types else FLOAT64


def _validate_sample(sample: Any, dtype: Any = None) -> Any:
    from sklearn.utils import check_array  # slow to import, and unused by most predictions

    return check_array(sample, accept_sparse=True, dtype=dtype, ensure_all_finite=False)


def _convert_to_float(sample: Any) -> Any:
    return _validate_sample(sample, (np.float64, np.float32, np.float16))


def _stack_sample(sample: Any) -> Any:
    return sample if sparse.issparse(sample) else np.hstack([sample])


# Schema queries. A reader calls them through `SymbolicMatrix.query`, which logs each one.


def get_float_dtype(schema: InputSchema) -> np.dtype:
    """Return the dtype in which a scaler computes."""
    return _get_converted_dtype(schema, _convert_to_float)


def get_common_dtype(schema: InputSchema) -> np.dtype:
    """Return the dtype after scikit-learn's validation, for a step that requests no dtype."""
    return _get_converted_dtype(schema, _validate_sample)


def get_stacked_dtype(schema: InputSchema) -> np.dtype:
    """Return the dtype after numpy's own conversion, as when branches are concatenated."""
    return _get_converted_dtype(schema, _stack_sample)


def get_encoder_dtypes(schema: InputSchema) -> tuple[np.dtype, ...]:
    """Return each column's dtype in an encoder, which converts only pandas column by column."""
    if schema.container != "pandas":
        return (get_common_dtype(schema),) * len(schema.column_types)
    dtypes = {
        column_type: get_common_dtype(InputSchema("pandas", (column_type,)))
        for column_type in set(schema.column_types)
    }
    return tuple(dtypes[column_type] for column_type in schema.column_types)


def get_storage_dtypes(schema: InputSchema) -> tuple[np.dtype, ...]:
    return tuple(map(get_storage_dtype, schema.column_types))


def get_matrix_dtype(schema: InputSchema) -> np.dtype:
    """Return the dtype of a matrix, or float64 for a data frame."""
    return FLOAT64 if is_frame(schema) else get_stacked_dtype(schema)


def get_column_types(schema: InputSchema) -> tuple[ColumnType, ...]:
    return schema.column_types


def get_container(schema: InputSchema) -> Container:
    return schema.container


def get_sparse_format(schema: InputSchema) -> Container | None:
    return schema.container if schema.container in ("csr", "csc") else None


def is_pandas(schema: InputSchema) -> bool:
    return schema.container == "pandas"


def is_frame(schema: InputSchema) -> bool:
    return schema.container in ("pandas", "polars", "arrow")


def is_arrow_frame(schema: InputSchema) -> bool:
    return schema.container in ("polars", "arrow")


def is_list(schema: InputSchema) -> bool:
    return schema.container == "list"


def has_float32_extension_type(schema: InputSchema) -> bool:
    """Return whether a float32 column is in Polars or Arrow, or has a nullable pandas dtype."""
    return any(
        get_storage_dtype(column_type) == FLOAT32
        for column_type in schema.column_types
        if is_arrow_frame(schema) or isinstance(column_type, ExtensionType)
    )
