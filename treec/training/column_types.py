"""Infer whether each column of a training table is numeric, categorical, or an identifier."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treec.data import parsing
from treec.data.rows import Rows
from treec.errors import AmbiguousInputError, InvalidDataError, InvalidOptionError
from treec.utils.option_names import format_option

_MIN_IDENTIFIER_ROWS = 20  # in fewer rows, unique values do not suggest an identifier
_MIN_MEASUREMENTS = 20  # "36 months" and "60 months" are valid categories
_ID_WORDS = {"id", "uuid", "guid", "key", "index", "no", "nr", "number", "num", "row", "unnamed"}
_NUMERIC_KINDS = ("integer", "integer-na", "floating", "mixed-integer-float", "boolean", "decimal")

# Regular expressions.
_SIGN = "[-+\N{MINUS SIGN}]?"
_DIGITS = rf"(?:\d+|\d{{1,3}}(?:[.,{parsing.THOUSANDS_SEPARATORS}]\d{{3}})+)"
_NUMBER = rf"(?i)^({_SIGN}(({_DIGITS}([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity)|true|false)$"
_FORMATTED_NUMBER = rf"^[-+(']?[$€£¥]? ?-?{_DIGITS}([.,]\d+)? ?[-%$€£¥)]?$"  # $12, 5%, (3)
_MEASUREMENT = rf"^{_SIGN}{_DIGITS}(?:[.,]\d+)? ?(?P<unit>[\pL°][\pL/²³]*)$"
_DATE = (
    r"(\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./]\d\d?[-./](\d\d|\d{4})"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4}|[A-Z][a-z]{2,8} \d\d?, \d{4})([ T]\d.*)?"
)
_ZERO_PADDED_CODE = r"0\d+"


def convert_columns(
    rows: Rows, columns: dict[str, pd.Series], text_names: set[str], label: str
) -> dict[str, pd.Series]:
    """Convert each column to floats, or to string objects with NaN for missing values.

    The columns in `text_names` are never numeric. A column of any other dtype is omitted.
    """
    if not rows.is_untyped:
        results = {
            name: _convert_typed_column(series, name in text_names)
            for name, series in columns.items()
        }
        return {name: series for name, series in results.items() if series is not None}
    assert rows.table is not None
    na_values = parsing.get_na_values(rows.table)
    converted, numeric_names = {}, []
    for name, series in columns.items():
        if name not in text_names and _is_numeric_column(rows, name, series, na_values):
            numeric_names.append(name)
            continue
        # The default NA strings that are categories in this column, unless `na` lists them.
        literal_values: set[str] = set()
        if name in text_names:
            literal_values = set(parsing.DEFAULT_NA_VALUES) - {""}
        elif name == label:
            literal_values = {"None"}  # a plausible class, whose rows would otherwise be dropped
        is_missing = series.isin(na_values - (literal_values - set(rows.table.options.na)))
        # Categories stay as written, since pd.read_csv gives them to the Pipeline unchanged.
        values = np.where(is_missing, np.nan, series.to_numpy(dtype=object))
        converted[name] = pd.Series(values, series.index, object, name)
    numbers = parsing.parse_numeric_series([columns[name] for name in numeric_names], rows.table)
    for name, values in zip(numeric_names, numbers, strict=True):
        converted[name] = pd.Series(values, rows.data.index, name=name)
    return converted


def _convert_typed_column(series: pd.Series, is_declared_text: bool) -> pd.Series | None:
    values = np.where(series.isna(), np.nan, series.to_numpy(dtype=object))
    kind = pd.api.types.infer_dtype(values)
    if kind == "string" and all(value is None for value in series[series.isna()]):
        # Keep None: an encoder that is fitted on NaN treats None as an unknown category.
        values = series.to_numpy(dtype=object)
    if kind in _NUMERIC_KINDS:
        if is_declared_text:
            raise InvalidOptionError(
                f"Column {series.name!r} is stored as numbers, so the model would get numbers. "
                f"Convert it to text in the data, or leave it out of {format_option('text')}."
            )
        values = values.astype(float)
    elif kind == "mixed-integer" or (kind == "mixed" and str in set(map(type, values))):
        raise InvalidDataError(
            f"Column {series.name!r} mixes text and numbers. Convert it to one type."
        )
    elif kind not in ("string", "empty"):
        return None
    return pd.Series(values, series.index, values.dtype, series.name)


def _is_numeric_column(rows: Rows, name: str, series: pd.Series, na_values: frozenset[str]) -> bool:
    """Return whether all strings are numbers. Raise if nearly all are, which suggests typos."""
    strings = pc.utf8_trim_whitespace(parsing.to_arrow(series))
    non_missing = strings.filter(pc.invert(pc.is_in(strings, pa.array(na_values))))
    uniques = non_missing.unique()
    if pc.any(pc.match_substring_regex(uniques, f"^({_ZERO_PADDED_CODE}|{_DATE})$")).as_py():
        return False
    non_numbers = uniques.filter(pc.invert(pc.match_substring_regex(uniques, _NUMBER)))
    if not len(non_numbers):
        return True
    numeric_fraction = 1 - pc.is_in(non_missing, non_numbers).true_count / len(non_missing)
    unique_number_count = len(uniques) - len(non_numbers)
    is_mostly_numeric = numeric_fraction >= 0.9 or (
        len(non_numbers) <= 3 and (numeric_fraction > 0.5 or unique_number_count > 10)
    )
    if (
        is_mostly_numeric
        or _has_common_unit(non_numbers)
        or pc.all(pc.match_substring_regex(non_numbers, _FORMATTED_NUMBER)).as_py()
    ):
        row = pc.index(strings, non_numbers[0]).as_py()
        raise AmbiguousInputError(
            f"{rows.describe_row(row)} has {non_numbers[0].as_py()[:60]!r} in "
            f"column {name!r}, which seems to hold numbers. Write it like 1234.5, declare it "
            f"missing with {format_option('na')}, or name the column in {format_option('text')} "
            f"or {format_option('drop')}."
        )
    return False


def _has_common_unit(strings: pa.Array) -> bool:
    if len(strings) < _MIN_MEASUREMENTS:
        return False
    matches = pc.extract_regex(strings, _MEASUREMENT)
    return not matches.null_count and len(matches.field("unit").unique()) == 1


def describe_identifier_or_date(name: str, series: pd.Series) -> str | None:
    """Return why the column looks like an identifier or a date, or None if it does not."""
    values = series.dropna()
    unique_count, is_string = values.nunique(), series.dtype == object
    if is_string and all(re.fullmatch(_DATE, text.strip()) for text in values.unique()):
        return "it holds dates, which new rows will not repeat"
    if len(values) < _MIN_IDENTIFIER_ROWS:
        return None
    if is_string:
        if unique_count >= _MIN_IDENTIFIER_ROWS and unique_count > len(values) / 2:
            return (
                f"like an identifier, with {unique_count:,} unique strings in {len(values):,} rows"
            )
        return None
    if unique_count < 0.95 * len(values) or (values % 1 != 0).any():
        return None
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    if words and (words[0].lower() == "id" or words[-1].lower() in _ID_WORDS):
        return "like an identifier, by its name and its unique integers"
    return "like an identifier, as it counts the rows" if (np.diff(values) == 1).all() else None
