"""An interval set as a readable boolean expression, in any textual target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from treec.ir import IntervalSet, Model
from treec.ir.floats import FLOAT64
from treec.targets.common.intervals import compute_adjacent_values

_TERMS_PER_GROUP = 100  # SQL engines limit the depth of a chain of ORs


class Condition(NamedTuple):
    text: str
    complexity: int  # of a split's two conditions, the lower is easier to read and to run


class ConditionFormatter(ABC):
    """A target supplies its syntax. Its variables hold NaN, None or NULL for a missing value."""

    EQUAL: ClassVar = "=="
    NOT_EQUAL: ClassVar = "!="
    ABS: ClassVar = "abs"
    AND: ClassVar[str]
    OR: ClassVar[str]
    TRUE: ClassVar[str]

    def __init__(self, model: Model, variables: dict[int, str], dtype: np.dtype = FLOAT64) -> None:
        self.model, self.variables, self.dtype = model, variables, dtype
        self._possible_codes: dict[tuple[int, bool], np.ndarray] = {}

    @abstractmethod
    def format_number(self, value: float) -> str: ...

    @abstractmethod
    def format_category(self, column: int, code: int) -> str: ...

    @abstractmethod
    def format_missing_check(self, column: int, negated: bool) -> str: ...

    def is_missing_unequal(self, column: int) -> bool:
        """Return whether `x != 1` holds for a missing x."""
        return True

    def format_membership(self, variable: str, items: Sequence[str], negated: bool) -> list[str]:
        """Return terms to be joined by OR or, if `negated`, by AND."""
        operator = self.NOT_EQUAL if negated else self.EQUAL
        return [f"{variable} {operator} {item}" for item in items]

    def format_input_check(self, column: int) -> str:
        """Return the condition that holds for an invalid value of `column`."""
        return self._format_set(column, ~self.model.columns[column].valid_range, True).text

    def format_split(self, condition_index: int, left: bool) -> Condition:
        """Return the condition under which a row goes left, or right if `left` is false."""
        interval_set = self.model.conditions.get_interval_set(condition_index)
        column = int(self.model.conditions.column[condition_index])
        return self._format_set(column, interval_set if left else ~interval_set, False)

    def _format_set(self, index: int, interval_set: IntervalSet, is_input_check: bool) -> Condition:
        column, has_missing = self.model.columns[index], interval_set.has_missing
        format_terms = self._format_string_terms if column.is_string else self._format_numeric_terms
        terms, negated = format_terms(index, interval_set, is_input_check)
        if negated and not terms:
            return Condition(
                self.TRUE if has_missing else self.format_missing_check(index, True), 1
            )
        if not terms:
            return Condition(self.format_missing_check(index, False), 0)
        operator = self.AND if negated else self.OR
        holds_for_missing = negated and self.is_missing_unequal(index)
        may_be_missing = is_input_check or column.valid_range.has_missing
        if has_missing == holds_for_missing or not may_be_missing:
            return Condition(self._join_terms(terms, operator), int(negated))
        outer_operator = self.OR if has_missing else self.AND
        if outer_operator != operator:
            terms = [self._join_terms(terms, operator)]
        terms.append(self.format_missing_check(index, not has_missing))
        return Condition(self._join_terms(terms, outer_operator), 3 if negated else 2)

    def _join_terms(self, terms: list[str], operator: str) -> str:
        separator = f" {operator} "
        if len(terms) > 1 and operator == self.OR:
            terms = [f"({term})" if f" {self.AND} " in term else term for term in terms]
        while len(terms) > _TERMS_PER_GROUP:
            starts = range(0, len(terms), _TERMS_PER_GROUP)
            terms = [f"({separator.join(terms[i : i + _TERMS_PER_GROUP])})" for i in starts]
        return separator.join(terms)

    def _get_possible_codes(self, index: int, is_input_check: bool) -> np.ndarray:
        """Return the category codes that a row can have. Invalid ones never reach a split."""
        key = index, is_input_check
        if key not in self._possible_codes:
            column = self.model.columns[index]
            codes = np.arange(len(column.codes) + 1, dtype=FLOAT64)
            if not is_input_check:
                codes = codes[column.valid_range.contains(codes)]
            self._possible_codes[key] = codes
        return self._possible_codes[key]

    def _format_string_terms(
        self, index: int, interval_set: IntervalSet, is_input_check: bool
    ) -> tuple[list[str], bool]:
        """Return the terms for the non-missing values, and whether they are negated."""
        codes = self._get_possible_codes(index, is_input_check)
        unknown_code = len(self.model.columns[index].codes)
        # Work on runs of codes, so that a split on one category of 50,000 does not visit them all.
        boundaries = codes.searchsorted(interval_set.thresholds, "right").tolist()
        runs = list(pairwise([0, *boundaries, len(codes)]))
        included, excluded = runs[::2], runs[1::2]
        if not interval_set.has_lowest:
            included, excluded = excluded, included
        # An unknown category cannot be listed, so list the side without it, or else the shorter.
        if codes[-1] == unknown_code:
            negated = any(start < stop == len(codes) for start, stop in included)
        else:
            negated = 2 * sum(stop - start for start, stop in included) > len(codes)
        items = [
            self.format_category(index, int(code))
            for start, stop in (excluded if negated else included)
            for code in codes[start:stop]
        ]
        if not items:
            return [], negated
        return self.format_membership(self.variables[index], items, negated), negated

    def _format_numeric_terms(
        self, index: int, interval_set: IntervalSet, is_input_check: bool
    ) -> tuple[list[str], bool]:
        """Return the terms for the non-missing values, and whether they are negated."""
        variable, has_lowest = self.variables[index], interval_set.has_lowest
        count = len(interval_set.thresholds)
        if not count:
            return [], has_lowest
        # Interval i is from minima[i - 1] to maxima[i], inclusive.
        maxima, minima = compute_adjacent_values(interval_set, self.dtype)

        def format_bound(i: int, operator: str, alternative_operator: str) -> str:
            """Prefer `x < 3.0` to `x <= 2.9999999999999996`."""
            below, above = self.format_number(maxima[i]), self.format_number(minima[i])
            if len(above) + 2 < len(below):
                return f"{variable} {alternative_operator} {above}"
            return f"{variable} {operator} {below}"

        if is_input_check and has_lowest and count == 2 and maxima[0] == -minima[1]:
            return [f"{self.ABS}({variable}) >= {self.format_number(minima[1])}"], False
        is_point = {i: minima[i - 1] == maxima[i] for i in range(1, count)}
        if has_lowest and count % 2 == 0 and all(is_point[i] for i in range(1, count, 2)):
            excluded = [self.format_number(maxima[i]) for i in range(1, count, 2)]
            return self.format_membership(variable, excluded, True), True
        points, terms = [], []
        for i in range(0 if has_lowest else 1, count + 1, 2):
            if is_point.get(i):
                points.append(self.format_number(maxima[i]))
                continue
            bounds = []
            if i > 0:
                bounds.append(format_bound(i - 1, ">", ">="))
            if i < count:
                bounds.append(format_bound(i, "<=", "<"))
            terms.append(f" {self.AND} ".join(bounds))
        if points:
            terms += self.format_membership(variable, points, False)
        return terms, False
