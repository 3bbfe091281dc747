"""Read CSV and TSV files. DuckDB detects the delimiter, and Arrow parses the file."""

import csv
import io
import itertools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from treec.data.header import HEADER_SEARCH_RECORDS, check_totals_row, find_header, is_blank
from treec.data.tables import MIN_BATCH_ROWS, Table, make_read_error
from treec.errors import InvalidDataError
from treec.options import TableOptions

_BLOCK_BYTES = 1 << 20  # Arrow's `block_size`; small, since Arrow reads dozens of blocks ahead
_MIN_BLOCKS_PER_BATCH = 3
_MAX_BLOCKS_PER_BATCH = 32  # for a wide table
_OFFSET_BYTES = 4  # Arrow's overhead per string
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_DECIMAL_COMMA = re.compile(r"(?<=[;\t|])[ +-]*\d+,\d+ *(?=[;\t|]|$)|^[ +-]*\d+,\d+ *(?=[;\t|])")
_QUOTED_FIELD = re.compile(r"""(?<![^,;\t|\r\n])"[^"]*(""[^"]*)*("|\Z)""")
_SNIFF_QUERY = """
    SELECT Delimiter, Columns FROM sniff_csv(?, all_varchar = true, quote = '', escape = '',
        comment = '', strict_mode = false, null_padding = true)
"""


class DelimitedTable(Table):
    def __init__(self, path: Path, options: TableOptions) -> None:
        super().__init__(path, options)
        self._compression = _COMPRESSIONS.get(path.suffix.lower())
        self.delimiter = self._detect_delimiter()
        head = list(itertools.islice(self._iter_records(), HEADER_SEARCH_RECORDS))
        records = [record for _, record in head]
        self._header = find_header(records, path)
        self._header_line = head[self._header.record_index][0]
        self.names = list(self._header.names.values())
        record_sizes = [
            len("".join(record).encode()) + _OFFSET_BYTES * len(record) for record in records
        ]
        self._block_bytes = max(_BLOCK_BYTES, 2 * max(record_sizes))
        min_bytes = _MIN_BLOCKS_PER_BATCH * _BLOCK_BYTES
        max_bytes = _MAX_BLOCKS_PER_BATCH * _BLOCK_BYTES
        preferred_bytes = MIN_BATCH_ROWS * np.median(record_sizes)
        self.batch_bytes = int(np.clip(preferred_bytes, min_bytes, max_bytes))
        if self._header.record_index:
            self.notes.append(f"Took line {self._header_line} of {path.name} as the header.")

    def _open_utf8(self) -> pa.NativeFile:
        """Return the file's content, decompressed and transcoded to UTF-8."""
        stream = pa.input_stream(pa.OSFile(os.fsencode(self.path)), self._compression)
        return pa.transcoding_input_stream(stream, self.options.encoding or "utf-8", "utf-8")

    def _open_text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._open_utf8(), "utf-8-sig", newline="")

    def _detect_delimiter(self) -> str:
        with self._open_text() as file:
            head = "".join(itertools.islice(file, HEADER_SEARCH_RECORDS))
        # Remove the commas within fields: in "1,5;2,5" they outnumber the delimiters.
        lines = [
            line.replace(",", "") if "\t" in line.strip() else _DECIMAL_COMMA.sub("0", line)
            for line in _QUOTED_FIELD.sub("x", head).splitlines()
            if line.strip()
        ] or [""]
        body = lines[len(lines) // 2 :]
        candidates = [
            delimiter
            for delimiter in ",;\t|"
            if delimiter in lines[0] or sum(delimiter in line for line in body) > 0.8 * len(body)
        ] or [","]
        if len(candidates) == 1:  # avoids the time to import DuckDB
            return candidates[0]
        return _sniff_delimiter(lines)

    def _iter_records(self, empty_row_width: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """Yield each record's last line number and its fields.

        A blank record is skipped unless it has `empty_row_width` fields.
        """
        with self._open_text() as file:
            reader = csv.reader(file, delimiter=self.delimiter)
            try:
                for record in reader:
                    # In a table of one column, "" is how a missing value is written.
                    if not is_blank(record) or record == [""] or 1 < len(record) == empty_row_width:
                        yield reader.line_num, record
            except csv.Error as error:
                raise make_read_error(self.path, error) from None

    def locate_row(self, row: int) -> str | None:
        records = self._iter_records(None if self.options.strip else self._header.field_count)
        line_numbers = (number for number, _ in records if number > self._header_line)
        line_number = next(itertools.islice(line_numbers, row, None), None)
        return None if line_number is None else f"line {line_number} of {self.path.name}"

    def _open_reader(self, file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        """Return an Arrow reader for the rows below the header, with every field as a string."""
        column_names = list(map(str, range(self._header.field_count)))
        reader: Iterator[pa.RecordBatch] = pa.csv.open_csv(
            file,
            pa.csv.ReadOptions(
                use_threads=False,
                block_size=self._block_bytes,
                skip_rows=self._header_line,
                column_names=column_names,
            ),
            pa.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                invalid_row_handler=self._handle_invalid_row,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(column_names, pa.string())),
        )
        return reader

    def _read_batches(self, column_indices: Sequence[int]) -> Iterator[pa.Table]:
        field_indices = list(self._header.names)
        empty_row_count, last_row = 0, [""]
        with self._open_utf8() as file:
            try:
                for unfiltered in self._merge_blocks(self._open_reader(file)):
                    batch = _drop_blank_rows(unfiltered)
                    if len(batch):
                        last_row = [column[-1].as_py() for column in batch.columns]
                    if unfiltered.num_columns > 1:
                        empty_row_count += len(unfiltered) - len(batch)
                        batch = batch if self.options.strip else unfiltered
                    columns = [batch.column(field_indices[index]) for index in column_indices]
                    if self.options.strip:
                        columns = list(map(pc.utf8_trim_whitespace, columns))
                    yield pa.table(columns, [self.names[index] for index in column_indices])
            except pa.ArrowInvalid:
                self._check_field_counts()
                raise
        if last_row[-1].endswith(("\n", "\r")):
            raise InvalidDataError(
                f"{self.path} has a quote that is never closed, before "
                f"{last_row[-1].splitlines()[0][:40]!r}. Close or remove it."
            )
        check_totals_row(last_row, self.path)
        self._report_empty_rows(empty_row_count)

    def _merge_blocks(self, blocks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Concatenate `blocks` into large batches, since each Arrow call must reacquire the GIL."""
        file_bytes = self.path.stat().st_size
        pending_blocks, pending_bytes = [], 0
        for block_count, block in enumerate(blocks, 1):
            if not self._compression:
                self.fraction_read = min(1.0, block_count * self._block_bytes / file_bytes)
            pending_blocks.append(block)
            pending_bytes += block.get_total_buffer_size()
            if pending_bytes >= self.batch_bytes:
                yield pa.concat_batches(pending_blocks)
                pending_blocks, pending_bytes = [], 0
        if pending_blocks:
            yield pa.concat_batches(pending_blocks)

    def _handle_invalid_row(self, row: Any) -> str:
        """Tell Arrow to skip a row with the wrong number of fields only if it is blank."""
        return "error" if row.text.replace(self.delimiter, "").strip() else "skip"

    def _check_field_counts(self) -> None:
        expected_count = self._header.field_count
        records = itertools.islice(self._iter_records(), self._header.record_index + 1, None)
        for line_number, record in records:
            if len(record) != expected_count:
                raise InvalidDataError(
                    f"Line {line_number} of {self.path} has {len(record)} field(s) where the table "
                    f"has {expected_count}: {self.delimiter.join(record)[:60]!r}. Correct or "
                    f"remove the line; a field that contains {self.delimiter!r} needs quotes."
                ) from None


def _sniff_delimiter(lines: list[str]) -> str:
    import duckdb

    with tempfile.TemporaryDirectory() as directory, duckdb.connect() as connection:
        path = Path(directory, "sample.csv")
        path.write_bytes("\n".join(lines).encode())
        try:
            ((delimiter, columns),) = connection.execute(_SNIFF_QUERY, [str(path)]).fetchall()
        except duckdb.Error:
            return ","  # the parser then reports the error and its line
    return str(delimiter) if len(columns) > 1 else ","


def _drop_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if batch.num_columns == 1:
        return batch.filter(pc.invert(pc.utf8_is_space(batch.column(0))))
    blank_mask = np.ones(len(batch), dtype=bool)
    for column in batch.columns:
        blank_mask &= pc.binary_length(pc.utf8_ltrim_whitespace(column)).to_numpy() == 0
        if not blank_mask.any():
            return batch
    return batch.filter(pa.array(~blank_mask))
