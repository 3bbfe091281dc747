"""The interface for reading CSV, TSV, xlsx and Parquet files in batches.

The values of a text file or a sheet stay strings until a model says which columns are numeric, so
`007` can be a category. Rows are counted from 0, below the header and without blank lines.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from treec.data.schema import InputSchema
from treec.errors import InvalidDataError, summarize_error
from treec.options import TableOptions
from treec.utils.option_names import format_option

_VALUES_PER_BATCH = 1 << 20
MIN_BATCH_ROWS = 1024  # a batch has a fixed overhead per column


def compute_batch_size(column_count: int) -> int:
    """Return the number of rows per batch."""
    return max(_VALUES_PER_BATCH // max(column_count, 1), MIN_BATCH_ROWS)


class Table(ABC):
    names: list[str]
    index_names: frozenset[str] = frozenset()  # columns that hold a saved pandas index
    is_untyped = True  # every value is a string
    delimiter = ""
    batch_bytes = 1 << 23  # the approximate memory size of a batch

    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path, self.options = path, options
        self.decimal = options.decimal  # the decimal mark, once given or inferred
        self.groups_thousands = bool(options.decimal)  # with the other of "." and ","
        self.notes: list[str] = []  # what the reader skipped or assumed
        self.fraction_read: float | None = None

    @abstractmethod
    def _read_batches(self, column_indices: Sequence[int]) -> Iterator[pa.Table]: ...

    def locate_row(self, row: int) -> str | None:
        """Return the line or sheet row at which an editor shows `row`."""
        return None

    def describe_row(self, row: int) -> str:
        """Return how a message refers to `row`."""
        location = self.locate_row(row)
        return f"Row {row} ({location})" if location else f"Row {row}"

    def _report_empty_rows(self, row_count: int) -> None:
        """Add a note, since `,,` is a blank spreadsheet row but also a row of missing values."""
        if not row_count:
            return
        if self.options.strip:
            self.notes.append(f"Skipped {row_count:,} empty row(s).")
        else:
            self.notes.append(
                f"Read {row_count:,} empty row(s) as missing values. "
                f"{format_option('strip', True)} skips them."
            )

    def iter_batches(self, column_indices: Sequence[int] | None = None) -> Iterator[pa.Table]:
        """Yield the rows in order, with the columns at `column_indices` (default: all)."""
        if column_indices is None:
            column_indices = range(len(self.names))
        is_empty = True
        try:
            for batch in self._read_batches(column_indices):
                if len(batch):
                    is_empty = False
                    yield batch
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise make_read_error(self.path, error, self.options.encoding) from None
        if is_empty:
            raise make_no_rows_error(self.path)

    def to_frame(self, batch: pa.Table, first_row: int = 0) -> pd.DataFrame:
        """Convert `batch` to a DataFrame. Its index starts at `first_row`, for error messages."""
        columns = [
            pd.Series(pd.arrays.ArrowExtensionArray(column))
            if self.is_untyped
            else column.to_pandas()
            for column in batch.columns
        ]
        frame = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(len(batch)), copy=False)
        frame.columns = batch.column_names
        frame.index = pd.RangeIndex(first_row, first_row + len(batch))
        return frame

    def get_schema(self, names: Iterable[str]) -> InputSchema | None:
        """Return the schema of these columns in the frame that the file was saved from."""
        return None

    def read_frame(self) -> pd.DataFrame:
        return self.to_frame(pa.concat_tables(self.iter_batches()))

    def read_first_batch(self) -> pd.DataFrame:
        return self.to_frame(next(self.iter_batches()))


def make_read_error(path: Path, error: Exception, encoding: str | None = None) -> InvalidDataError:
    if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
        return InvalidDataError(
            f"{path} is not text in {encoding or 'UTF-8'}. Name its encoding, as in "
            f"{format_option('encoding', 'cp1252')} or {format_option('encoding', 'utf-16')}."
        )
    cause = summarize_error(error)
    return InvalidDataError(f"Cannot read {path} as a table ({cause}). Save or export it again.")


def make_no_rows_error(path: Path) -> InvalidDataError:
    return InvalidDataError(f"{path} has no rows below a header. Save it again with its data.")
