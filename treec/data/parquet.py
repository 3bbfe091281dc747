"""Read Parquet files, with the container and column types of the frame that was saved."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pyarrow as pa

from treec.data.frames import to_pandas_array
from treec.data.schema import ColumnType, Container, ExtensionType, InputSchema, get_column_type
from treec.data.tables import Table, compute_batch_size
from treec.options import TableOptions


class ParquetTable(Table):
    is_untyped = False

    def __init__(self, path: Path, options: TableOptions) -> None:
        from pyarrow import parquet

        super().__init__(path, options)
        self._file = parquet.ParquetFile(
            pa.OSFile(os.fsencode(path)), pre_buffer=False, buffer_size=1 << 16
        )
        self._arrow_schema = schema = self._file.schema_arrow
        # pandas stores an index without a name as a column, which is not a feature.
        self.names = [name for name in schema.names if not name.startswith("__index_level_")]
        metadata = schema.pandas_metadata or {}
        index_columns = metadata.get("index_columns", ())
        self.index_names = frozenset(name for name in index_columns if isinstance(name, str))
        columns = metadata.get("columns", ())
        self._pandas_metadata = {column.get("field_name"): column for column in columns}

    def _read_batches(self, column_indices: Sequence[int]) -> Iterator[pa.Table]:
        names = [self.names[index] for index in column_indices]
        row_count = 0
        for batch in self._file.iter_batches(compute_batch_size(len(names)), columns=names):
            row_count += len(batch)
            self.fraction_read = row_count / max(self._file.metadata.num_rows, 1)
            yield pa.Table.from_batches([batch]).select(names)

    def to_frame(self, batch: pa.Table, first_row: int = 0) -> pd.DataFrame:
        frame = super().to_frame(batch, first_row)
        for index, name in enumerate(batch.column_names):
            # A dictionary of numbers comes back from the file as plain numbers.
            if self._pandas_metadata.get(name, {}).get("pandas_type") == "categorical":
                frame.isetitem(index, frame.iloc[:, index].astype("category"))
            elif (dtype := self._get_nullable_dtype(name)) is not None:
                frame.isetitem(index, dtype.__from_arrow__(batch.column(index)))
        return frame

    def get_schema(self, names: Iterable[str]) -> InputSchema:
        return InputSchema(self._container, tuple(self._column_types[name] for name in names))

    def _get_nullable_dtype(self, name: str) -> pd.api.extensions.ExtensionDtype | None:
        """Return the column's pandas dtype, if that marks a null with pd.NA."""
        with suppress(TypeError, NotImplementedError):  # pandas cannot parse every dtype's name
            dtype = pd.api.types.pandas_dtype(self._pandas_metadata.get(name, {}).get("numpy_type"))
            if getattr(dtype, "na_value", None) is pd.NA and hasattr(dtype, "__from_arrow__"):
                return dtype
        return None

    @cached_property
    def _container(self) -> Container:
        writer = self._file.metadata.created_by or ""
        if self._pandas_metadata or not writer.startswith(("Polars", "parquet-cpp-arrow")):
            return "pandas"  # as for a database's or Spark's file, which people open in pandas
        # Polars converts like Arrow except for these types, so only they need Polars installed.
        nullable_types = (self._arrow_schema.field(name).type for name in self._names_with_nulls)
        has_narrow_nulls = any(dtype.bit_width <= 16 for dtype in nullable_types)
        has_decimals = any(map(pa.types.is_decimal, self._arrow_schema.types))
        uses_polars = has_narrow_nulls or has_decimals or find_spec("polars") is not None
        return "polars" if writer.startswith("Polars") and uses_polars else "arrow"

    @cached_property
    def _names_with_nulls(self) -> set[str]:
        """The integer and boolean columns with a null, which changes the whole column's dtype."""
        types = {field.name: field.type for field in self._arrow_schema}
        indices = [
            index
            for index, name in enumerate(self.names)
            if pa.types.is_integer(types[name]) or pa.types.is_boolean(types[name])
        ]
        null_counts: Counter[str] = Counter()
        for batch in self.iter_batches(indices) if indices else ():
            null_counts.update({name: batch[name].null_count for name in batch.column_names})
        return {name for name, null_count in null_counts.items() if null_count}

    @cached_property
    def _column_types(self) -> dict[str, ColumnType]:
        empty_table = self._arrow_schema.empty_table()
        frame = self.to_frame(empty_table)
        column_types = {}
        for index, name in enumerate(empty_table.column_names):
            is_pandas = self._container == "pandas"
            column = frame._get_column_array(index) if is_pandas else empty_table.column(index)
            column_type = get_column_type(column)
            if name in self._names_with_nulls and isinstance(column_type, ExtensionType):
                column_type = column_type._replace(has_nulls=True)
            elif name in self._names_with_nulls:
                column_type = to_pandas_array(pa.nulls(1, empty_table.column(index).type)).dtype
            column_types[name] = column_type
        return column_types
