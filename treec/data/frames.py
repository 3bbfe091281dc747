"""Zero-copy, low-latency access to the columns of a pandas, Polars or Arrow table."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from treec.data.schema import (
    ARROW_NUMERIC_TYPES,
    ARROW_STRING_TYPES,
    Container,
    InputSchema,
    get_column_type,
)
from treec.errors import InvalidDataError


class Frame(NamedTuple):
    """A table whose columns are numpy arrays, pandas extension arrays or Arrow arrays."""

    labels: tuple[Any, ...]
    get_column: Callable[[int], Any]
    row_count: int
    container: Container

    @staticmethod
    def from_data(data: Any) -> "Frame | None":
        if isinstance(data, pd.DataFrame):
            # The public accessors build a Series, which takes longer than scoring a row.
            return Frame(tuple(data.columns.tolist()), data._get_column_array, len(data), "pandas")
        if isinstance(data, pa.Table | pa.RecordBatch):
            return Frame(tuple(data.schema.names), data.column, data.num_rows, "arrow")
        if type(data).__module__.startswith("polars.") and hasattr(data, "to_series"):
            get_column = partial(_get_polars_column, data)
            return Frame(tuple(data.columns), get_column, data.height, "polars")
        if hasattr(data, "columns") and hasattr(data, "__arrow_c_stream__"):
            return Frame.from_data(pa.table(data))
        if hasattr(type(data), "columns"):
            raise InvalidDataError(
                f"treec cannot read a {type(data).__name__}. Collect its rows in a pandas, "
                "Polars or Arrow table first."
            )
        return None

    def get_schema(self) -> InputSchema:
        columns = map(self.get_column, range(len(self.labels)))
        return InputSchema(self.container, tuple(map(get_column_type, columns)))

    def to_pandas(self, start: int = 0, stop: int | None = None) -> pd.DataFrame:
        columns = {}
        for index in range(len(self.labels)):
            values = self.get_column(index)[start:stop]
            values = to_pandas_array(values) if is_arrow(values) else values
            columns[index] = pd.Series(values, dtype=values.dtype)
        selected_rows = range(self.row_count)[start:stop]
        frame = pd.DataFrame(columns, index=range(len(selected_rows)))
        return frame.set_axis(self.labels, axis=1)


def _get_polars_column(data: Any, index: int) -> pa.Array:
    series = data.to_series(index)
    if str(series.dtype) in ("Int128", "UInt128"):  # Arrow has no 128-bit integers
        series = series.cast(float)
    return series.to_arrow()


def is_arrow(column: Any) -> bool:
    return isinstance(column, pa.Array | pa.ChunkedArray)


def get_arrow_strings(column: Any) -> pa.Array | pa.ChunkedArray | None:
    """Return the Arrow string array that backs `column`, if there is one."""
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        column = column.__arrow_array__()
    return column if is_arrow(column) and column.type in ARROW_STRING_TYPES else None


def to_pandas_array(column: pa.Array | pa.ChunkedArray) -> Any:
    """Convert an Arrow column to the array that pandas would store."""
    if column.type in ARROW_NUMERIC_TYPES:
        return column.to_numpy(zero_copy_only=False)
    if pa.types.is_dictionary(column.type):  # older pyarrow rejects Polars' unsigned indices
        column = column.cast(pa.dictionary(pa.int32(), column.type.value_type, column.type.ordered))
    series = column.to_pandas()
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
