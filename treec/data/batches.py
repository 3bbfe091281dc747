"""Stream input rows in batches, encode each batch, and collect notes about the data."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from treec.data import parsing
from treec.data.checks import check_rows
from treec.data.encoding import decode_column, encode_rows
from treec.data.rows import Rows
from treec.data.table_files import open_table
from treec.data.tables import Table, compute_batch_size
from treec.errors import InvalidDataError, TreecError
from treec.ir import Column, Model
from treec.ir.floats import FLOAT64, cast
from treec.options import Options, TableOptions

_PREFETCH_BYTES = 32 << 20
_MAX_PREFETCHED_BATCHES = 16
_ALL_ROWS = slice(None)


@dataclass(frozen=True)
class Batch:
    row_indices: range  # the indices of the batch's rows in the whole input
    rows: Rows | dict[int, pa.Array]  # for a text file: unparsed strings by model column index
    kept_columns: list[pa.Array]  # the `keep` columns, which are copied to the output
    fraction_read: float | None  # the fraction of the input read so far, if known

    def get_input_value(
        self, row: int, column_index: int, model: Model, encoded_value: float
    ) -> Any:
        """Return the input value behind `encoded_value`: a number, a string, or None if missing."""
        column = model.columns[column_index]
        if np.isnan(encoded_value):
            return None
        if not column.is_string or (encoded_value < len(column.codes) and not column.unnamed_count):
            return decode_column(np.array([encoded_value]), column).tolist()[0]
        if isinstance(self.rows, dict):
            return self.rows[column_index][row].as_py()
        single_row = self.rows[row : row + 1].select_model_columns(model)
        return np.asarray(single_row.data, dtype=object)[0, column_index]


class BatchStream:
    """The rows of a file, read incrementally, or of any other input that `Rows` accepts."""

    def __init__(self, data: Any, table_options: TableOptions) -> None:
        is_path = isinstance(data, str | os.PathLike)
        self._table = open_table(data, table_options) if is_path else None
        # By column name: the number of unknown categories, and a description of the first.
        self._unknown_categories: dict[str, tuple[int, str]] = {}
        self._executor = ThreadPoolExecutor(1)
        if self._table is None:
            self.head = Rows.from_data(data)
            if not len(self.head):
                raise InvalidDataError("The data has no rows. Pass at least one.")
        elif self._table.is_untyped:
            self.head = Rows.from_table(self._table, pd.DataFrame(columns=self._table.names))
            self._start_prefetching(self._table)
        else:
            self.head = Rows.from_table(self._table, self._table.read_first_batch())

    def _start_prefetching(self, table: Table) -> None:
        """Start to read a text file while the model loads: every field must be parsed anyway."""
        self._chunks = ((chunk, table.fraction_read) for chunk in table.iter_batches())
        prefetch_count = min(_PREFETCH_BYTES // table.batch_bytes, _MAX_PREFETCHED_BATCHES)
        self._prefetched: deque[Future[Any]] = deque(
            self._executor.submit(next, self._chunks, None) for _ in range(prefetch_count)
        )

    def __enter__(self) -> "BatchStream":
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown(cancel_futures=True)

    def add_example(self, options: Options) -> Options:
        """Return `options` with the first rows as the example of names, dtypes and categories."""
        if self._table is None or not self._table.is_untyped:
            return replace(options, example=self.head)
        if options.example is not None:
            return options
        # The header is not enough, since a model may store only the hashes of its categories.
        first_chunk, _ = self._prefetched[0].result()
        example = Rows.from_table(self._table, self._table.to_frame(first_chunk))
        return replace(options, example=example)

    def match_columns(self, model: Model) -> Sequence[int | None]:
        """Check that the input fits `model`, and return the input index of each model column."""
        try:
            indices = self.head.match_columns(model)
            check_rows(self.head, model)
            return indices
        except TreecError as error:  # the wrong sheet or header may be the cause
            raise type(error)(" ".join([str(error), *self.notes])) from None

    def iter_batches(
        self, model: Model, keep: Sequence[str] = (), output_count: int = 1
    ) -> Iterator[Batch]:
        """Yield the rows in batches, sized for `output_count` output values per row."""
        input_indices = self.match_columns(model)
        kept_indices = [self.head.find_named_column(name, "to keep") for name in keep]
        batch_size = compute_batch_size(max(len(model.columns), output_count))
        if self._table is None:
            yield from self._iter_memory_batches(kept_indices, batch_size)
        else:
            yield from self._iter_file_batches(model, input_indices, kept_indices, batch_size)

    def _iter_memory_batches(self, kept_indices: list[int], batch_size: int) -> Iterator[Batch]:
        for start in range(0, len(self.head), batch_size):
            rows = self.head[start : start + batch_size]
            kept_columns = [_convert_kept_column(rows.data.iloc[:, i]) for i in kept_indices]
            yield Batch(range(start, start + len(rows)), rows, kept_columns, start / len(self.head))

    def _iter_file_batches(
        self,
        model: Model,
        input_indices: Sequence[int | None],
        kept_indices: list[int],
        batch_size: int,
    ) -> Iterator[Batch]:
        table = self._table
        assert table is not None
        file_indices = {i: index for i, index in enumerate(input_indices) if index is not None}
        indices_to_read = sorted({*file_indices.values(), *kept_indices}) or [0]
        # A chunk has only the columns in `indices_to_read`, so their indices differ there.
        chunk_indices = {file_index: i for i, file_index in enumerate(indices_to_read)}
        feature_indices = {i: chunk_indices[index] for i, index in file_indices.items()}
        row_indices = range(0)
        for chunk, fraction_read in self._iter_chunks(table, indices_to_read):
            for records in chunk.to_batches(batch_size):
                row_indices = range(row_indices.stop, row_indices.stop + len(records))
                kept_columns = [records.column(chunk_indices[index]) for index in kept_indices]
                if table.is_untyped:
                    strings = {i: records.column(feature_indices[i]) for i in model.used_columns}
                    yield Batch(row_indices, strings, kept_columns, fraction_read)
                else:
                    features = pa.table(records.select(list(feature_indices.values()) or [0]))
                    rows = Rows.from_table(table, table.to_frame(features, row_indices.start))
                    yield Batch(row_indices, rows, kept_columns, fraction_read)

    def _iter_chunks(
        self, table: Table, column_indices: list[int]
    ) -> Iterator[tuple[pa.Table, float | None]]:
        """Yield each chunk of the file, and the fraction of the file read so far."""
        if not table.is_untyped:
            for chunk in table.iter_batches(column_indices):
                yield chunk, table.fraction_read
            return
        while prefetched := self._prefetched.popleft().result():
            self._prefetched.append(self._executor.submit(next, self._chunks, None))
            chunk, fraction_read = prefetched
            yield chunk.select(column_indices), fraction_read

    def encode_batch(
        self, batch: Batch, model: Model, dtype: np.dtype = FLOAT64, row_slice: slice = _ALL_ROWS
    ) -> np.ndarray:
        """Return the feature matrix of `row_slice` in `batch`, and count unknown categories."""
        first_row = batch.row_indices[row_slice].start
        if isinstance(batch.rows, dict):
            X = self._parse_strings(batch.rows, batch.row_indices, model, dtype, row_slice)
        else:
            X = encode_rows(batch.rows[row_slice], model, dtype, first_row)
        for index in model.used_columns:
            column = model.columns[index]
            if not column.is_string:
                continue
            unknown_code = len(column.codes)
            is_unknown = X[:, index] == unknown_code
            if not is_unknown.any():
                continue
            if column.name not in self._unknown_categories:
                row = first_row - batch.row_indices.start + int(is_unknown.argmax())
                value = batch.get_input_value(row, index, model, unknown_code)
                self._unknown_categories[column.name] = 0, _describe_unknown_category(value, column)
            count, example = self._unknown_categories[column.name]
            self._unknown_categories[column.name] = count + int(is_unknown.sum()), example
        return X

    def check_first_row(self, batch: Batch, model: Model) -> None:
        """Reject a row of units below the header, which would shift every row index."""
        if batch.row_indices.start == 0 and isinstance(batch.rows, dict):
            self._parse_strings(batch.rows, batch.row_indices, model, FLOAT64, slice(1))

    def _parse_strings(
        self,
        strings_by_column: dict[int, pa.Array],
        row_indices: range,
        model: Model,
        dtype: np.dtype,
        row_slice: slice,
    ) -> np.ndarray:
        assert self._table is not None
        X = np.zeros((len(row_indices[row_slice]), len(model.columns)), dtype, order="F")
        numeric_columns = {
            index: parsing.StringColumn(model.columns[index].name, strings, row_indices)
            for index, strings in strings_by_column.items()
            if not model.columns[index].is_string
        }
        parsed = parsing.parse_numbers(list(numeric_columns.values()), self._table, row_slice)
        for index, values in zip(numeric_columns, parsed, strict=True):
            X[:, index] = cast(values, model.columns[index].precision)
        for index in strings_by_column.keys() - numeric_columns.keys():
            column, strings = model.columns[index], strings_by_column[index][row_slice]
            category_indices, categories = parsing.parse_categories(strings, column, self._table)
            codes = [np.nan if value is None else column.get_code(value) for value in categories]
            np.take(np.array(codes, dtype), category_indices, out=X[:, index], mode="clip")
        return X

    def describe_row(self, row: int) -> str:
        """Return how a message refers to `row`."""
        return self._table.describe_row(row) if self._table else f"Row {row}"

    @property
    def notes(self) -> list[str]:
        table_notes = self._table.notes if self._table else []
        return table_notes + [
            f"Column {name!r} has {count:,} value(s) that the model does not know, "
            f"such as {example}."
            for name, (count, example) in self._unknown_categories.items()
        ]


def _describe_unknown_category(value: Any, column: Column) -> str:
    """Quote `value`, and any known category that differs from it only in case or padding."""
    key = parsing.get_similarity_key(str(value))
    for category in column.categories or ():
        if parsing.get_similarity_key(category) == key:
            return f"{value!r}, though it knows {category!r}"
    return repr(value)


def _convert_kept_column(series: pd.Series) -> pa.Array:
    try:
        return parsing.to_arrow(series)
    except pa.ArrowException:
        raise InvalidDataError(f"Column {series.name!r} mixes types. Convert it to text.") from None
