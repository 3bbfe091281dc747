"""Find a table's header among the titles, blank rows and blank columns of a spreadsheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from treec.data.tables import make_no_rows_error
from treec.errors import InvalidDataError

HEADER_SEARCH_RECORDS = 200  # the header must be among this many leading records
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
_AMOUNT = re.compile(r"[-+\d.,\s]+([eE][+-]?\d+)?")
_TOTAL = re.compile(r"(?i)((grand |sub)?total(s|e|es|t)?|sum(me|ma)?|gesamt(summe)?|average):?")


@dataclass(frozen=True)
class Header:
    record_index: int  # among the non-blank records
    field_count: int  # of each record below the header
    names: dict[int, str]  # by field index, for the columns that are not blank


def is_blank(record: Sequence[str]) -> bool:
    return not "".join(record).strip()


def find_header(records: Sequence[Sequence[str]], path: Path) -> Header:
    """Return the header among `records`, the first non-blank records of the file at `path`."""
    if len(records) < 2:
        raise make_no_rows_error(path)
    # For each record, the indices of its non-blank fields.
    filled_fields = [{i for i, field in enumerate(record) if field.strip()} for record in records]
    body_start = len(records) // 2
    field_count = Counter(map(len, records[body_start:])).most_common(1)[0][0]
    used_fields = {i for fields in filled_fields[body_start:] for i in fields if i < field_count}

    candidates = (i for i, row in enumerate(filled_fields[:-1]) if _can_be_header(row, used_fields))
    index = next(candidates, 0)
    if (
        index > 0
        and len(filled_fields[index - 1]) > 1
        and _has_number(records[index])
        and not _has_number(records[index - 1])
    ):
        index -= 1  # the candidate is data, below a header that lacks some names
    # Names stay as written, so that a trained Pipeline finds them in pd.read_csv's frame.
    names = [field if field.strip() else "" for field in records[index]]
    stripped_names = [name.strip() for name in names if name]
    is_default_labels = stripped_names == list(map(str, range(len(stripped_names))))
    if all(map(_NUMBER.fullmatch, stripped_names)) and not is_default_labels:
        raise InvalidDataError(f"{path} starts with numbers, not column names. Add a header row.")
    if field_count <= max(filled_fields[index]) or max(used_fields, default=0) >= len(names):
        field_count = len(names)  # the rows do not fit the header, which the reader will report
    used_fields = used_fields.union(*filled_fields[index:])
    used_names = {i: name for i, name in enumerate(names[:field_count]) if i in used_fields}
    return Header(index, field_count, used_names)


def _can_be_header(filled_fields: set[int], used_fields: set[int]) -> bool:
    # An index column may lack a name, and so may a few columns of a wide table.
    lacks_only_index = len(used_fields) > 1 and used_fields - filled_fields == {0}
    has_most_names = len(filled_fields) > max(2, 0.7 * len(used_fields))
    return filled_fields >= used_fields or lacks_only_index or has_most_names


def check_totals_row(last_record: Sequence[str], path: Path) -> None:
    """Reject a last row that looks like totals. Skipping it instead might drop real data."""
    title, *amounts = [field.strip() for field in last_record if field.strip()] or [""]
    if _TOTAL.fullmatch(title) and amounts and all(map(_AMOUNT.fullmatch, amounts)):
        raise InvalidDataError(
            f"The last row of {path} starts with {title!r} and seems to hold totals. "
            "Remove it, or move it up if it is data."
        )


def _has_number(record: Sequence[str]) -> bool:
    return any(_NUMBER.fullmatch(field.strip()) for field in record)
