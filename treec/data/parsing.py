"""Parse a text file's strings as numbers or categories. An unparsable number is an error."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treec.data.tables import Table
from treec.errors import AmbiguousInputError, InvalidDataError, TreecError
from treec.ir import Column
from treec.utils.option_names import format_option

# pandas' default `na_values`, since pandas most likely read the training data.
DEFAULT_NA_VALUES = frozenset(
    {"", "#N/A N/A", *"NA N/A n/a #N/A #NA <NA> NaN nan -NaN -nan NULL null None".split()}
    | {"1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
# The characters that can only group thousands, unlike "." and ",".
THOUSANDS_SEPARATORS = (
    " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
)
_NUMBER_PATTERN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_BOOLEANS = pa.array(["false", "true"])
_THOUSANDS_MARKS = {".": ",", ",": "."}  # by decimal mark
_SAMPLE_SIZE = 256  # the number of strings that are tried before a whole column


class StringColumn(NamedTuple):
    """Unparsed values of one column."""

    name: str
    strings: pa.Array
    row_indices: Sequence[int]  # for error messages

    def select_rows(self, row_slice: slice) -> "StringColumn":
        return StringColumn(self.name, self.strings[row_slice], self.row_indices[row_slice])


def get_na_values(table: Table) -> frozenset[str]:
    """Return the strings that mean a missing value in `table`."""
    return DEFAULT_NA_VALUES | set(table.options.na)


def normalize_string(text: str) -> str:
    """Strip `text`, normalize it to NFC, and replace no-break spaces."""
    return unicodedata.normalize("NFC", text.strip()).replace("\N{NO-BREAK SPACE}", " ")


def get_similarity_key(text: str) -> str:
    """Return a key that ignores case, Unicode form, and surrounding spaces and periods."""
    return unicodedata.normalize("NFKC", text).casefold().strip(" .")


def parse_categorical(series: pd.Series, column: Column, table: Table) -> pd.Categorical:
    indices, values = parse_categories(to_arrow(series), column, table)
    codes, categories = pd.factorize(np.array(values, dtype=object))
    return pd.Categorical.from_codes(
        codes[indices], pd.Index(categories, dtype=object), validate=False
    )


def parse_categories(
    strings: pa.Array, column: Column, table: Table
) -> tuple[np.ndarray, list[str | None]]:
    """Return each string's index in a list of categories, and that list. None is a missing value.

    A string stays as written, as the source model would get it. A known category is never missing.
    """
    na_values = get_na_values(table)
    # If the header pads the model's column name, the padding is the file's layout and not data.
    is_padded = column.name not in table.names and column.name in map(str.strip, table.names)
    is_stripped = column.is_stripped or is_padded or table.options.strip

    def parse_category(text: str) -> str | None:
        if text not in column and text not in na_values:
            variants = (
                text.strip(),
                normalize_string(text),
                unicodedata.normalize("NFD", text.strip()),
            )
            match = next((form for form in variants if form in column or form in na_values), text)
            if is_stripped:
                text = match
            elif match != text and table.options.strip is None:
                raise AmbiguousInputError(
                    f"Column {column.name!r} of {table.path.name} has {text!a}, which the model "
                    f"would not read as {match!a}. Give {format_option('strip', True)} to read it "
                    f"so, or {format_option('strip', False)} to keep it as an unknown category."
                )
        return None if text in na_values and text not in column else text

    encoded = pc.dictionary_encode(strings)
    return encoded.indices.to_numpy(), list(map(parse_category, encoded.dictionary.to_pylist()))


def parse_numeric_series(columns: Sequence[pd.Series], table: Table) -> list[np.ndarray]:
    """Parse each Series of strings as float64."""
    string_columns = [
        StringColumn(series.name, to_arrow(series), series.index) for series in columns
    ]
    return parse_numbers(string_columns, table)


def parse_numbers(
    columns: Sequence[StringColumn], table: Table, row_slice: slice = slice(None)
) -> list[np.ndarray]:
    """Parse the rows in `row_slice` as float64. The number format is inferred from all rows."""
    all_strings = [column.strings for column in columns]
    table.decimal = table.decimal or _infer_decimal_mark(all_strings, table)
    return [
        _parse_numeric_column(column.select_rows(row_slice), all_strings, table)
        for column in columns
    ]


def has_non_numeric_strings(series: pd.Series) -> bool:
    """Return whether some string is not missing, a boolean or a number with either decimal mark."""
    strings = to_arrow(series)
    if _try_cast_to_float(strings) is not None:
        return False
    strings = pc.utf8_trim_whitespace(strings.unique())
    strings = strings.filter(pc.invert(pc.is_in(strings, pa.array(DEFAULT_NA_VALUES))))
    is_number = pc.match_substring_regex(pc.replace_substring(strings, ",", "."), _NUMBER_PATTERN)
    return pc.or_(is_number, pc.is_in(pc.utf8_lower(strings), _BOOLEANS)).false_count > 0


def to_arrow(series: pd.Series) -> pa.Array:
    array = pa.array(series)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def has_any_byte(strings: pa.Array, characters: bytes) -> bool:
    """Return whether `strings` contains any of `characters`, by a scan of its data buffer."""
    _, offset_buffer, data_buffer = strings.buffers()
    if not data_buffer:
        return False
    offset_dtype = np.int64 if pa.types.is_large_string(strings.type) else np.int32
    offsets = np.frombuffer(offset_buffer, offset_dtype)
    start, stop = offsets[strings.offset], offsets[strings.offset + len(strings)]
    content = data_buffer[start:stop].to_pybytes()
    return any(character in content for character in characters)


def _build_grouped_pattern(separators: str, quantifier: str = "+") -> str:
    """Return a regex for an integer whose thousands are grouped by one of `separators`."""
    return rf"[+-]?[1-9]\d{{0,2}}([{separators}]\d{{3}}){quantifier}"


def _is_unambiguously_grouped(strings: pa.Array, decimal_mark: str) -> pa.Array:
    """Match numbers such as 1,234.5 and 1,234,567, which only one decimal mark can parse."""
    thousands_mark = _THOUSANDS_MARKS[decimal_mark]
    with_fraction = rf"{_build_grouped_pattern(thousands_mark)}[{decimal_mark}]\d+"
    with_several_groups = _build_grouped_pattern(thousands_mark, "{2,}")
    return _match_pattern(strings, f"{with_fraction}|{with_several_groups}")


def _match_pattern(strings: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(strings, rf"^\s*({pattern})\s*$")


def _infer_decimal_mark(columns: Sequence[pa.Array], table: Table) -> str | None:
    """Return the decimal mark of the first unambiguous number. 1,234 is ambiguous."""
    marked_columns = [strings for strings in columns if has_any_byte(strings, b".,")]
    samples = [strings[:_SAMPLE_SIZE] for strings in marked_columns]
    for strings in samples + marked_columns:
        for mark in ".,":
            pattern = rf"[+-]?[\d{THOUSANDS_SEPARATORS}]*[{mark}]\d+([eE][+-]?\d+)?"
            may_be_grouped = _match_pattern(strings, _build_grouped_pattern(mark))
            is_decimal = pc.and_not(_match_pattern(strings, pattern), may_be_grouped)
            if pc.any(pc.or_(is_decimal, _is_unambiguously_grouped(strings, mark))).as_py():
                return mark
    # Files with semicolons come from locales in which 1.234 may mean 1234.
    return "." if marked_columns and table.delimiter != ";" else None


def _parse_numeric_column(
    column: StringColumn, all_strings: Sequence[pa.Array], table: Table
) -> np.ndarray:
    """Parse `column` by the fastest of three methods that accepts all of its strings."""
    strings, decimal_mark = column.strings, table.decimal
    null = pa.scalar(None, strings.type)
    lengths = np.asarray(pc.binary_length(strings))
    if not lengths.all():
        strings = pc.if_else(lengths > 0, strings, null)
    if not table.options.na and (decimal_mark == "." or not has_any_byte(strings, b".")):
        numbers = _try_cast_to_float(strings)
        if numbers is not None:
            return numbers

    strings = pc.utf8_trim_whitespace(strings)
    strings = pc.if_else(pc.is_in(strings, pa.array(get_na_values(table))), null, strings)
    numbers = _try_cast_to_float(_normalize_decimal_mark(strings, decimal_mark))
    if numbers is not None:
        return numbers

    strings = pc.replace_substring(strings, "\N{MINUS SIGN}", "-")
    strings = _remove_thousands_separators(strings, all_strings, table)
    booleans = pc.index_in(pc.utf8_lower(strings), _BOOLEANS).cast(strings.type)
    strings = pc.coalesce(booleans, _normalize_decimal_mark(strings, decimal_mark))
    invalid_index = pc.index(pc.match_substring_regex(strings, _NUMBER_PATTERN), False).as_py()
    if invalid_index >= 0:
        raise _make_number_error(column, invalid_index, table)
    return np.asarray(strings.cast(pa.float64()))


def _remove_thousands_separators(
    strings: pa.Array, all_strings: Sequence[pa.Array], table: Table
) -> pa.Array:
    decimal_mark, separators = table.decimal, THOUSANDS_SEPARATORS
    if decimal_mark:
        thousands_mark = _THOUSANDS_MARKS[decimal_mark]
        # Require an unambiguous example, or one typing error like 1,5 would turn 1.234 into 1234.
        if not table.groups_thousands and has_any_byte(strings, thousands_mark.encode()):
            masks = (_is_unambiguously_grouped(other, decimal_mark) for other in all_strings)
            table.groups_thousands = any(pc.any(mask).as_py() for mask in masks)
        if table.groups_thousands:
            separators += thousands_mark
    pattern = rf"{_build_grouped_pattern(separators)}([{decimal_mark or '.'}]\d*)?"
    ungrouped = pc.replace_substring_regex(strings, f"[{separators}]", "")
    return pc.if_else(_match_pattern(strings, pattern), ungrouped, strings)


def _normalize_decimal_mark(strings: pa.Array, decimal_mark: str | None) -> pa.Array:
    """Replace `decimal_mark` with a point, and make a string with any other point unparsable."""
    if decimal_mark != "." and has_any_byte(strings, b"."):
        strings = pc.replace_substring(strings, ".", "?")
    return pc.replace_substring(strings, ",", ".") if decimal_mark == "," else strings


def _try_cast_to_float(strings: pa.Array) -> np.ndarray | None:
    try:
        strings[:_SAMPLE_SIZE].cast(pa.float64())  # failing on a whole column is slow
        return np.asarray(strings.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _make_number_error(column: StringColumn, index: int, table: Table) -> TreecError:
    text = column.strings[index].as_py()
    cause = (
        f"{table.describe_row(column.row_indices[index])} has {text[:60]!r} in column "
        f"{column.name!r}, which takes numbers."
    )
    if not text.strip().lstrip("+-").replace(",", "").replace(".", "").isdecimal():
        return InvalidDataError(
            f"{cause} Write it like 1234.5 or leave it empty, or declare it missing with "
            f"{format_option('na')}."
        )
    if table.options.decimal:
        return InvalidDataError(f"{cause} Write it like 1234{table.decimal}5.")
    return AmbiguousInputError(
        f"{cause} The separator may mark decimals or thousands: give "
        f"{format_option('decimal', '.')} or {format_option('decimal', ',')}"
    )
