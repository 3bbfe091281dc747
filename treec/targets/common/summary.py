"""Descriptions of a model and its input checks, for file headers and error messages."""

import textwrap
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from treec.errors import UnsupportedModelError
from treec.ir import Column, Model, evaluate
from treec.ir.floats import FLOAT32
from treec.targets.common.intervals import is_bounded_interval
from treec.utils.formatting import escape_unprintable

_MIN_OVERFLOW_LIMIT = 1e30  # a valid range beyond this only excludes values that overflow


class RejectionKind(Enum):
    MISSING = auto()
    UNKNOWN_CATEGORY = auto()
    OVERFLOW = auto()
    OUT_OF_RANGE = auto()


class Rejection(NamedTuple):
    """A class of values that a column rejects."""

    kind: RejectionKind
    description: str


def format_header_lines(model: Model) -> list[str]:
    """Return plain text that lists the columns, their invalid values, and the assumptions."""
    used_columns = set(model.used_columns)
    names = [escape_unprintable(name) for name in model.names]
    name_width = min(max(map(len, names)), 32)
    index_width = len(str(len(names) - 1))
    lines = ["Columns, in training order:"]
    for index, (name, column) in enumerate(zip(names, model.columns, strict=True)):
        description = _describe_column(column) if index in used_columns else "not used"
        lines.append(f"  {index:>{index_width}}  {name:<{name_width}}  {description}")
    for assumption in model.assumptions:
        lines += ["", *textwrap.wrap(assumption, 90, break_on_hyphens=False)]
    return lines


def _describe_column(column: Column) -> str:
    if column.is_code:
        type_name = "category code"
    elif column.hash_function:
        type_name = "text, or a whole number as text"
    elif column.is_string:
        type_name = "text"
    else:
        type_name = "float32" if column.dtype == FLOAT32 else "number"
    rejected = describe_rejections(column)
    return f"{type_name}; refuses {', '.join(rejected)}" if rejected else type_name


def list_rejections(column: Column) -> list[Rejection]:
    valid_range, thresholds = column.valid_range, column.valid_range.thresholds
    rejections = []
    if not valid_range.has_missing:
        rejections.append(Rejection(RejectionKind.MISSING, "a missing value"))
    if not thresholds:
        return rejections
    if column.is_string:
        rejections.append(Rejection(RejectionKind.UNKNOWN_CATEGORY, "unseen text"))
    elif is_bounded_interval(valid_range) and min(map(abs, thresholds)) > _MIN_OVERFLOW_LIMIT:
        limit = thresholds[1]
        description = "infinity" if limit > 1e308 else f"sizes above about {limit:.2g}"
        rejections.append(Rejection(RejectionKind.OVERFLOW, description))
    else:
        description = "values outside those it was fitted for"
        rejections.append(Rejection(RejectionKind.OUT_OF_RANGE, description))
    return rejections


def describe_rejections(column: Column) -> list[str]:
    return [rejection.description for rejection in list_rejections(column)]


def describe_invalid_value(
    location: str, model: Model, feature_row: np.ndarray, get_input_value: Callable[[int], Any]
) -> str:
    """Return an error message. `get_input_value` maps a column index to the user's own value."""
    index = int(evaluate.find_invalid_values(model, feature_row[None])[0].argmax())
    value, column = get_input_value(index), model.columns[index]
    return (
        f"{location} has {'no value' if value is None else repr(value)} in column {column.name!r}, "
        f"where the model refuses {' and '.join(describe_rejections(column))}."
    )


def get_builtin_labels(model: Model) -> list[list[Any]]:
    """Return each output's classes as bool, int, float or str."""
    for labels in model.classes:
        if labels.dtype.kind not in "biufUO":
            raise UnsupportedModelError(
                f"This target cannot represent labels of type {labels.dtype}. "
                "Use the C target, or refit with the labels as text."
            )
    return [[np.asarray(label).item() for label in labels] for labels in model.classes]
