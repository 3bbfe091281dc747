"""Format tables and numbers for plain-text reports."""

from collections.abc import Sequence
from math import isnan
from typing import Any

from rich.cells import cell_len


def escape_unprintable(text: str) -> str:
    """Return `text` on one line, with every control character escaped."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_table(rows: Sequence[Sequence[Any]], left_aligned_count: int = 1) -> list[str]:
    """Return indented lines. Columns after the first `left_aligned_count` are right-aligned."""
    text_rows = [[escape_unprintable(str(value)) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*text_rows, strict=True)]

    def pad_value(column_index: int, value: str) -> str:
        padding = " " * (widths[column_index] - cell_len(value))
        return value + padding if column_index < left_aligned_count else padding + value

    return [("  " + "  ".join(map(pad_value, range(len(row)), row))).rstrip() for row in text_rows]


def format_number(value: float | None, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits, but keep every digit before the point."""
    if value is None or isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0:.{digits}g}"  # adding 0 turns -0.0 into 0.0


def format_signed_number(value: float) -> str:
    return f"+{format_number(value)}" if value >= 0 else format_number(value)


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage. Only all and none give 100% and 0%."""
    if 0 < fraction < 0.005 or 0.995 <= fraction < 1 - 1e-12:
        return "<1%" if fraction < 0.5 else ">99%"
    return f"{fraction:.0%}"


def format_count(number: float, noun: str, plural: str = "") -> str:
    """Return `number` and `noun`, in the plural unless `number` is 1."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{format_number(number)} {noun}"


def format_list(items: Sequence[str], max_items: int = 12) -> str:
    """Join the first `max_items` items with commas, and count the rest."""
    text = ", ".join(items[:max_items])
    return f"{text} and {len(items) - max_items:,} more" if len(items) > max_items else text
