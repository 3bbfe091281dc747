"""Write a table in batches, as CSV, TSV or Parquet."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treec.data.parsing import has_any_byte, to_arrow
from treec.errors import InvalidOptionError, OutputError
from treec.utils.option_names import format_option

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": ","}
# A spreadsheet evaluates a value that starts like this, unless it is a number or a lone sign.
_FORMULA_PATTERN = r"^\s*([=@]|[+-][\s\S])"
_SIGNED_NUMBER_PATTERN = r"^\s*[+-][\d.,]+([eE][+-]?\d+)?\s*$"


def get_delimiter(path: Path) -> str | None:
    """Return the delimiter for the suffix of `path`, or None for Parquet."""
    suffix = path.suffix.lower()
    if suffix not in (*_DELIMITERS, ".parquet", ".pq"):
        raise InvalidOptionError(
            f"treec cannot write {path.name}. End it in .csv, .tsv or .parquet."
        )
    return _DELIMITERS.get(suffix)


class TableWriter:
    """A table writer. `encode_batch` may run in any thread; `write_batch` must go in order."""

    def __init__(
        self, file: BinaryIO, names: Sequence[str], delimiter: str | None, verbatim: bool = False
    ) -> None:
        self._file, self._names = file, list(names)
        self._delimiter, self._verbatim = delimiter, verbatim
        self._parquet_writer: Any = None
        self._has_escaped_formula = False
        # The header is written with the first batch, so that an early error prints nothing.
        self._header = (
            [self.encode_batch([pa.array([name]) for name in names])] if delimiter else []
        )

    def __enter__(self) -> "TableWriter":
        return self

    def __exit__(self, *_: object) -> None:
        if self._parquet_writer:
            self._parquet_writer.close()

    @property
    def notes(self) -> list[str]:
        if not self._has_escaped_formula:
            return []
        note = (
            "Put ' before text that a spreadsheet would run as a formula. "
            f"{format_option('verbatim', True)} and Parquet leave it as it is."
        )
        return [note]

    def encode_batch(self, columns: Sequence[pa.Array]) -> Any:
        if not self._delimiter:
            return pa.table(list(map(decode_dictionary, columns)), self._names)
        fields = [
            self._format_column(name, column)
            for name, column in zip(self._names, columns, strict=True)
        ]
        if len(fields) == 1:  # readers skip an empty line
            fields[0] = pc.fill_null(fields[0], '""')
        lines = pc.binary_join_element_wise(*fields, self._delimiter, null_handling="replace")
        line_list = pa.ListArray.from_arrays([0, len(lines)], lines)
        return pc.binary_join(line_list, "\n")[0].as_buffer()

    def write_batch(self, encoded: Any) -> None:
        if self._delimiter:
            for lines in (*self._header, encoded):
                self._file.write(lines)
                self._file.write(b"\n")
            self._header = []
            return
        if self._parquet_writer is None:
            import pyarrow.parquet

            self._parquet_writer = pyarrow.parquet.ParquetWriter(self._file, encoded.schema)
        self._parquet_writer.write_table(encoded)

    def _format_column(self, name: str, column: pa.Array) -> pa.Array:
        if isinstance(column, pa.DictionaryArray):  # format each unique value once
            return self._format_column(name, column.dictionary).take(column.indices)
        if pa.types.is_boolean(column.type):
            return pc.if_else(column, "True", "False")
        try:
            strings = column.cast(pa.string())
        except pa.ArrowException:
            raise OutputError(
                f"Column {name!r} holds {column.type}, which is not text. Write Parquet."
            ) from None
        if pa.types.is_primitive(column.type) or not has_any_byte(strings, b'=@+-",;\t\r\n'):
            return strings
        if not self._verbatim:
            is_number = pc.match_substring_regex(strings, _SIGNED_NUMBER_PATTERN)
            is_formula = pc.and_not(pc.match_substring_regex(strings, _FORMULA_PATTERN), is_number)
            if pc.any(is_formula).as_py():
                self._has_escaped_formula = True
                strings = pc.if_else(
                    is_formula, pc.binary_join_element_wise("'", strings, ""), strings
                )
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(strings, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(strings, '[",;\t\r\n]'), quoted, strings)


def serialize_frame(frame: pd.DataFrame, path: Path) -> bytes:
    """Return a small `frame` in the file format that the suffix of `path` names."""
    content = io.BytesIO()
    with TableWriter(content, list(frame.columns), get_delimiter(path)) as writer:
        writer.write_batch(writer.encode_batch([to_arrow(column) for _, column in frame.items()]))
    return content.getvalue()


def decode_dictionary(column: pa.Array) -> pa.Array:
    """Return `column` without dictionary encoding."""
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column
