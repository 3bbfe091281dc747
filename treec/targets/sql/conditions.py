"""Split conditions and input checks as SQL predicates."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from math import inf, nextafter

from treec.ir import IntervalSet, Model
from treec.targets.common.conditions import Condition, ConditionFormatter
from treec.targets.sql.dialects import Dialect

ALWAYS_FALSE = "1 = 0"
# Limits on the integer intervals that are written as one IN list.
_MIN_LISTED_INTERVALS = 3
_MAX_LISTED_INTERVAL_LENGTH = 64


class SqlConditions(ConditionFormatter):
    EQUAL, NOT_EQUAL = "=", "<>"
    AND, OR, TRUE = "AND", "OR", "1 = 1"

    def __init__(
        self, model: Model, variables: dict[int, str], dialect: Dialect, encoded_columns: set[int]
    ) -> None:
        """`encoded_columns` are the string columns whose variables hold category codes."""
        super().__init__(model, variables)
        self.dialect = dialect
        self._encoded_columns = encoded_columns

    def format_number(self, value: float) -> str:
        return self.dialect.format_number(value)

    def format_category(self, column: int, code: int) -> str:
        if column in self._encoded_columns:
            return str(code)
        categories = self.model.columns[column].categories or ()
        return self.dialect.format_category(categories[code])

    def format_missing_check(self, column: int, negated: bool) -> str:
        variable = self.variables[column]
        if self.is_missing_unequal(column):
            return f"NOT isNaN({variable})" if negated else f"isNaN({variable})"
        return f"{variable} IS NOT NULL" if negated else f"{variable} IS NULL"

    def is_missing_unequal(self, column: int) -> bool:
        return self.dialect.missing_is_nan and not self.model.columns[column].is_string

    def format_membership(self, variable: str, items: Sequence[str], negated: bool) -> list[str]:
        if len(items) == 1:
            return super().format_membership(variable, items, negated)
        operator = "NOT IN" if negated else "IN"
        return [f"{variable} {operator} {self.dialect.format_in_list(items)}"]

    def _format_numeric_terms(
        self, index: int, interval_set: IntervalSet, is_input_check: bool
    ) -> tuple[list[str], bool]:
        """Write a set of category codes, which is many integer intervals, as `floor(x) IN ...`."""
        may_use_abs = is_input_check and not self.dialect.avoids_abs
        bounds = [nextafter(threshold, inf) for threshold in interval_set.thresholds]
        codes: list[int] = []
        other_thresholds = list(interval_set.thresholds)
        for i in reversed(range(int(interval_set.has_lowest), len(bounds) - 1, 2)):
            start, stop = bounds[i : i + 2]
            is_short = 1 <= start < stop <= min(start + _MAX_LISTED_INTERVAL_LENGTH, 2**31)
            if is_short and start.is_integer() and stop.is_integer():
                codes[:0] = range(int(start), int(stop))
                del other_thresholds[i : i + 2]
        if len(bounds) - len(other_thresholds) >= 2 * _MIN_LISTED_INTERVALS:
            remainder = replace(interval_set, thresholds=tuple(other_thresholds))
            terms, negated = super()._format_numeric_terms(index, remainder, may_use_abs)
            if not negated:
                floored = self.dialect.floor_format.format(self.variables[index])
                return [
                    *terms,
                    *self.format_membership(floored, list(map(str, codes)), False),
                ], False
        return super()._format_numeric_terms(index, interval_set, may_use_abs)

    def _format_set(self, index: int, interval_set: IntervalSet, is_input_check: bool) -> Condition:
        if not self.dialect.infinity:
            interval_set = _drop_infinite_thresholds(interval_set)
        if interval_set == IntervalSet((), has_lowest=False, has_missing=False):
            return Condition(ALWAYS_FALSE, 0)
        return super()._format_set(index, interval_set, is_input_check)


def _drop_infinite_thresholds(interval_set: IntervalSet) -> IntervalSet:
    """Return a set that is equivalent for finite values."""
    thresholds = interval_set.thresholds
    finite = tuple(threshold for threshold in thresholds if -inf < threshold < sys.float_info.max)
    has_lowest = interval_set.has_lowest != (-inf in thresholds)
    return IntervalSet(finite, has_lowest, interval_set.has_missing)
