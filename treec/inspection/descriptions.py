"""Format one branch of a split as a rule: `Sex is female`, `Age <= 6.5 or missing`."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from math import inf, isfinite, nextafter
from typing import Any, NamedTuple

import numpy as np

from treec.ir import Column, IntervalSet, Model
from treec.ir.conditions import ALL_VALUES
from treec.utils.formatting import escape_unprintable

_FLOAT32_RTOL = 3e-7  # how far rounding moves a threshold from the intended midpoint
_MAX_ROUNDING_ERROR = 0.005  # so that a rule about integers or cents is never wrong
_ZERO_ATOL = 1e-34  # libraries store a threshold at zero as a tiny number
_NEAR_INFINITY = 1e300
_RULE_KEYWORDS = {"or", "not", "missing", "other"}

# By column index: the values that can reach a node, given the splits above it.
PathConstraints = Mapping[int, IntervalSet]


class Rule(NamedTuple):
    column: str
    condition: str  # such as "<= 6.5"
    suffix: str = ""  # the other values that take this branch, such as "or missing"

    def __str__(self) -> str:
        return " ".join(filter(None, self))


class _Threshold(NamedTuple):
    exact: float
    displayed: float


def get_branch(model: Model, condition_index: int, is_left: bool) -> tuple[int, IntervalSet]:
    """Return a split's column index, and the values that take its left or right branch."""
    left_values = model.conditions.get_interval_set(condition_index)
    return int(model.conditions.column[condition_index]), left_values if is_left else ~left_values


def add_constraint(
    constraints: PathConstraints, column_index: int, values: IntervalSet
) -> PathConstraints:
    """Return a copy of `constraints` in which the column is also restricted to `values`."""
    previous = constraints.get(column_index, ALL_VALUES)
    return {**constraints, column_index: _intersect_sets(previous, values)}


def _intersect_sets(first: IntervalSet, second: IntervalSet) -> IntervalSet:
    # Each threshold is the last value of the interval below it.
    upper_bounds = np.unique([*first.thresholds, *second.thresholds, inf])
    is_included = first.contains(upper_bounds) & second.contains(upper_bounds)
    thresholds = tuple(upper_bounds[:-1][np.diff(is_included)].tolist())
    return IntervalSet(thresholds, bool(is_included[0]), first.has_missing and second.has_missing)


def build_rule(
    model: Model,
    column_index: int,
    branch: IntervalSet,
    constraints: PathConstraints,
    exact: bool = False,
) -> Rule:
    """Return the rule for the values in `branch`, omitting those that `constraints` exclude."""
    column = model.columns[column_index]
    reachable = _intersect_sets(column.valid_range, constraints.get(column_index, ALL_VALUES))
    if column.is_string:
        condition, suffix = _format_categorical_condition(column, branch, reachable)
    else:
        branch = _drop_unreachable_thresholds(branch, reachable)
        condition, suffix = _format_numeric_condition(branch, reachable.has_missing, exact)
    return Rule(escape_unprintable(column.name), condition, suffix)


def format_category(category: str) -> str:
    """Return `category`, quoted if it could be mistaken for a part of the rule."""
    words = set(category.split())
    needs_quotes = (
        not words
        or category != category.strip()
        or "," in category
        or not category.isprintable()
        or not words.isdisjoint(_RULE_KEYWORDS)
    )
    return repr(category) if needs_quotes else category


@lru_cache(maxsize=64)
def list_category_names(column: Column) -> list[str]:
    """Return the categories. One that the model knows only by its hash is named like #1a2b3c4d."""

    def get_name(category: str) -> str:
        if column.unnamed_count and column.hash_function:
            hash_value = column.hash_function.hash_category(category)
            if column.hash_function.find_preimage(hash_value) == category:
                return f"#{hash_value:08x}"
        return category

    return list(map(get_name, column.categories or ()))


def format_number(value: float) -> str:
    return repr(float(value) + 0).removesuffix(".0")  # adding 0 turns -0.0 into 0.0


def format_value(value: Any) -> str:
    """Format a feature value: a category, a number, or None if it is missing."""
    if value is None:
        return "missing"
    return format_category(value) if isinstance(value, str) else format_number(value)


def round_threshold(threshold: float) -> float:
    """Return the number with the fewest digits that is within rounding error of `threshold`."""
    if not isfinite(threshold):
        return threshold
    if abs(threshold) < _ZERO_ATOL:
        return 0.0
    max_error = min(abs(threshold) * _FLOAT32_RTOL, _MAX_ROUNDING_ERROR)
    candidates = (float(f"{threshold:.{digits}g}") for digits in range(1, 18))
    return next(rounded for rounded in candidates if abs(rounded - threshold) <= max_error)


def is_sensitive_to_rounding(branch: IntervalSet, value: float) -> bool:
    """Return whether `value` lies between a threshold and the rounded number displayed for it."""
    return any(
        displayed < value <= exact or exact < value < displayed
        for exact, displayed in _list_thresholds(branch, exact=False)
    )


def _list_thresholds(branch: IntervalSet, exact: bool) -> list[_Threshold]:
    return [
        _Threshold(threshold, threshold if exact else round_threshold(threshold))
        for threshold in branch.thresholds
    ]


def _format_categorical_condition(
    column: Column, branch: IntervalSet, reachable: IntervalSet
) -> tuple[str, str]:
    """Return a Rule's `condition` and `suffix`."""
    names = list_category_names(column)
    codes = np.arange(len(names) + 1, dtype=float)  # the last code is any unknown category
    is_reachable, is_in_branch = reachable.contains(codes), branch.contains(codes)
    included = np.flatnonzero((is_reachable & is_in_branch)[:-1])
    excluded = np.flatnonzero((is_reachable & ~is_in_branch)[:-1])

    def format_codes(selected_codes: np.ndarray) -> str:
        return _join_alternatives([format_category(names[code]) for code in selected_codes])

    includes_unknown = is_reachable[-1] and is_in_branch[-1]
    excludes_unknown = is_reachable[-1] and not is_in_branch[-1]
    includes_missing = reachable.has_missing and branch.has_missing
    excludes_missing = reachable.has_missing and not branch.has_missing
    if excludes_missing and not excludes_unknown and not excluded.size:
        return "is not missing", ""
    # "is not" and "other" cover missing values too, unless the other branch names them.
    if includes_unknown and excluded.size and (len(included) > len(excluded) or not included.size):
        return f"is not {format_codes(excluded)}", ""
    if not included.size:
        if includes_unknown:
            return "is other", ""
        return ("is missing" if includes_missing else "is nothing"), ""
    condition = f"is {format_codes(included)}"
    if includes_unknown:
        return condition, "(or other)"
    return condition, "or missing" if includes_missing else ""


def _drop_unreachable_thresholds(branch: IntervalSet, reachable: IntervalSet) -> IntervalSet:
    """Return `branch` without the thresholds that separate no `reachable` values."""
    if len(branch.thresholds) < 2:
        return branch
    upper_bounds = np.unique([*branch.thresholds, *reachable.thresholds, inf])
    upper_bounds = upper_bounds[reachable.contains(upper_bounds)]
    is_included = branch.contains(upper_bounds)
    indices = np.searchsorted(branch.thresholds, upper_bounds[:-1][np.diff(is_included)])
    thresholds = tuple(branch.thresholds[index] for index in indices)
    if not thresholds:
        return branch
    return IntervalSet(thresholds, bool(is_included[0]), branch.has_missing)


def _format_numeric_condition(
    branch: IntervalSet, can_be_missing: bool, exact: bool
) -> tuple[str, str]:
    """Return a Rule's `condition` and `suffix`."""
    thresholds = _list_thresholds(branch, exact)
    if not exact:
        # A threshold just below infinity only separates the missing values.
        thresholds = [threshold for threshold in thresholds if threshold.exact < _NEAR_INFINITY]
    if not thresholds:
        if branch.has_lowest:
            return ("is anything" if branch.has_missing else "is not missing"), ""
        return ("is missing" if branch.has_missing else "is nothing"), ""
    includes_missing = can_be_missing and branch.has_missing
    lowest, highest = _Threshold(-inf, -inf), _Threshold(inf, inf)
    intervals = list(pairwise([lowest, *thresholds, highest]))
    included, excluded = intervals[0::2], intervals[1::2]
    if not branch.has_lowest:
        included, excluded = excluded, included

    if all(_is_single_value(lower, upper) for lower, upper in excluded):
        values = [format_number(upper.displayed) for _, upper in excluded]
        return f"is not {_join_alternatives(values)}", "(or is missing)" if includes_missing else ""
    terms, single_values = [], []
    for lower, upper in included:
        if _is_single_value(lower, upper):
            single_values.append(format_number(upper.displayed))
            continue
        # Each operator is chosen so that the rule is true for the displayed number itself.
        comparisons = []
        if lower is not lowest:
            operator = ">" if lower.displayed <= lower.exact else ">="
            comparisons.append(f"{operator} {format_number(lower.displayed)}")
        if upper is not highest:
            operator = "<=" if upper.displayed <= upper.exact else "<"
            comparisons.append(f"{operator} {format_number(upper.displayed)}")
        terms.append(" and ".join(comparisons))
    if single_values:
        terms.append(f"is {_join_alternatives(single_values)}")
    return " or ".join(terms), "or missing" if includes_missing else ""


def _is_single_value(lower: _Threshold, upper: _Threshold) -> bool:
    return lower.displayed == upper.displayed or nextafter(lower.exact, inf) == upper.exact


def _join_alternatives(items: Sequence[str]) -> str:
    """Return "a, b or c"."""
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} or {items[-1]}"
