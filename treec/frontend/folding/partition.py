"""Partition one raw column into intervals on which all of its transforms are monotone.

A string column has one interval for each category, and one for unknown categories. A numeric
column is split at every breakpoint. A condition on a transform is then determined by the outputs at
the endpoints, and by bisection inside the few intervals where it changes sides.
"""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from treec.frontend.folding.crossings import Crossings, find_set_crossings, find_threshold_crossings
from treec.frontend.folding.intervals import ColumnIntervals, replace_strings_with_nan
from treec.frontend.folding.nulls import evaluate_null, find_other_nulls
from treec.frontend.folding.transforms import (
    FeatureTransform,
    UnsupportedPreprocessingError,
    to_float64,
)
from treec.ir import Column, IntervalSet, KeyComponent, SplitConditions
from treec.ir.floats import FLOAT32, FLOAT64, invert_float32_cast, next_down, next_up

# Splits share one rank table if the column has this many intervals, and if the splits would list
# this many categories or thresholds in total, and each category this often.
_MIN_INTERVALS_FOR_TABLE = 65
_MIN_ENTRIES_FOR_TABLE = 50_000
_MIN_REPEATS_FOR_TABLE = 4


class FoldedConditions(NamedTuple):
    conditions: SplitConditions
    is_swapped: np.ndarray  # per condition: whether it sends left what the split sends right


class ColumnPartition:
    def __init__(
        self,
        index: int,
        column: Column,
        transforms: Sequence[FeatureTransform],
        input_checks: Sequence[FeatureTransform],
        null_observers: Sequence[FeatureTransform] = (),
    ) -> None:
        """Partition `column` at the breakpoints of `transforms`, which lists parents first.

        An input check is true where the source model rejects the value. `null_observers` is empty
        if no step can distinguish one null marker from another.
        """
        self.index = index
        self.column = column
        if evaluate_null(null_observers, column.null_marker) is None:
            self.column = replace(column, null_marker="NaN")
        if column.is_string:
            self._split_by_category(transforms)
        else:
            self._split_at(np.empty(0, column.precision))
            for transform in transforms:
                self._split_at_breakpoints(transform)
        if null_observers:
            other_nulls = find_other_nulls(null_observers, self._intervals, self.column.null_marker)
            self.column = replace(self.column, other_nulls=tuple(other_nulls))
        self._drop_invalid_intervals(input_checks)

    @property
    def has_many_intervals(self) -> bool:
        return len(self._intervals) >= _MIN_INTERVALS_FOR_TABLE

    def fold_thresholds(
        self, transform: FeatureTransform, thresholds: np.ndarray, missing_left: np.ndarray
    ) -> FoldedConditions:
        """Fold the splits `transform <= threshold`."""
        outputs = to_float64(self._intervals.evaluate(transform))
        crossings = find_threshold_crossings(outputs, thresholds, missing_left)
        condition_indices, raw_thresholds = self._find_raw_thresholds(
            transform, thresholds, missing_left, crossings
        )
        return self._build_conditions(condition_indices, raw_thresholds, crossings)

    def fold_sets(
        self,
        transform: FeatureTransform,
        category_sets: Sequence[np.ndarray],
        missing_left: np.ndarray,
    ) -> FoldedConditions:
        """Fold the splits `transform in category_set`. The transform is constant per interval."""
        outputs = to_float64(self._intervals.evaluate(transform))
        crossings = find_set_crossings(outputs, category_sets, missing_left)
        relevant_endpoints = self._intervals.find_relevant_endpoints(transform)
        raw_thresholds = self._intervals.high[relevant_endpoints[crossings.endpoint_indices] // 2]
        return self._build_conditions(crossings.condition_indices, raw_thresholds, crossings)

    def build_rank_table(
        self, transform: FeatureTransform, thresholds: np.ndarray
    ) -> KeyComponent | None:
        """Map each raw value to the number of ascending `thresholds` that its output exceeds.

        NaN gets the highest rank plus one. Return None unless the table is much smaller than the
        folded splits would be, as it is after a TargetEncoder.
        """
        is_string = self.column.is_string
        is_inexact = not is_string and any(step.relative_error for step in transform.get_chain())
        if transform.indicator or is_inexact:
            return None
        outputs = to_float64(self._intervals.evaluate(transform))
        endpoint_ranks = thresholds.searchsorted(outputs) + np.isnan(outputs)
        ranks, missing_rank = endpoint_ranks[:-1:2], int(endpoint_ranks[-1])
        if is_string:
            left_counts = np.bincount(ranks, minlength=len(thresholds)).cumsum()
            entry_count = np.minimum(left_counts, len(ranks) - left_counts).sum()
        else:
            entry_count = np.abs(np.diff(ranks)).sum()
        table_size = len(ranks) + len(thresholds)
        min_entry_count = max(_MIN_ENTRIES_FOR_TABLE, _MIN_REPEATS_FOR_TABLE * table_size)
        is_constant_per_interval = np.array_equal(ranks, endpoint_ranks[1::2])
        if not is_constant_per_interval or entry_count < min_entry_count:
            return None
        boundaries = self._intervals.high[:-1]
        if is_string:
            codes = np.arange(len(self.column.codes) + 1.0)
            code_ranks = ranks[boundaries.searchsorted(codes)]
            return KeyComponent(self.index, codes[:-1], code_ranks, missing_rank)
        change_indices = np.flatnonzero(np.diff(ranks))
        raw_thresholds = _widen_thresholds(boundaries[change_indices])
        bucket_indices = np.append(ranks[change_indices], ranks[-1])
        return KeyComponent(self.index, raw_thresholds, bucket_indices, missing_rank)

    def _split_by_category(self, transforms: Sequence[FeatureTransform]) -> None:
        categories = {
            str(value)
            for transform in transforms
            for value in transform.breakpoints
            if isinstance(value, str)
        }
        self.column = replace(self.column, categories=tuple(sorted(categories)))
        codes = np.arange(len(categories) + 1, dtype=FLOAT64)
        self._intervals = ColumnIntervals(self.column, codes, codes)

    def _split_at(self, raw_thresholds: np.ndarray) -> None:
        raw_thresholds = np.unique(raw_thresholds[raw_thresholds < np.inf])
        infinity = np.array([np.inf], raw_thresholds.dtype)
        low = np.concatenate([-infinity, next_up(raw_thresholds)])
        high = np.concatenate([raw_thresholds, infinity])
        self._intervals = ColumnIntervals(self.column, low, high)

    def _split_at_breakpoints(self, transform: FeatureTransform) -> None:
        if transform.parent is None or transform.indicator:  # constant on each interval
            return
        numbers = [value for value in transform.breakpoints if isinstance(value, Real | np.bool_)]
        breakpoints = np.array(numbers, FLOAT64)
        breakpoints = breakpoints[~np.isnan(breakpoints)]
        if not breakpoints.size:
            return
        thresholds = np.concatenate([next_down(breakpoints[breakpoints > -np.inf]), breakpoints])
        missing_left = np.zeros_like(thresholds, bool)
        outputs = replace_strings_with_nan(self._intervals.evaluate(transform.parent))
        crossings = find_threshold_crossings(outputs, thresholds, missing_left)
        _, raw_thresholds = self._find_raw_thresholds(
            transform.parent, thresholds, missing_left, crossings
        )
        self._split_at(np.concatenate([self._intervals.high, raw_thresholds]))

    def _drop_invalid_intervals(self, input_checks: Sequence[FeatureTransform]) -> None:
        """Set the column's `valid_range`. Splits may then send invalid values either way."""
        intervals = self._intervals
        is_valid_endpoint = np.ones(len(intervals.endpoints), dtype=bool)
        for input_check in input_checks:
            is_invalid = intervals.evaluate(input_check)
            if is_invalid.any():
                indices = intervals.find_relevant_endpoints(input_check)
                run_lengths = np.diff(indices, append=len(is_valid_endpoint))
                is_valid_endpoint &= ~np.repeat(is_invalid, run_lengths)
        is_valid = is_valid_endpoint[:-1:2]
        if not is_valid.any():
            raise UnsupportedPreprocessingError(
                "The model rejects every value in this column. Refit without the column."
            )
        thresholds = _widen_thresholds(intervals.high[np.flatnonzero(np.diff(is_valid))])
        valid_range = IntervalSet(
            tuple(thresholds.tolist()), bool(is_valid[0]), bool(is_valid_endpoint[-1])
        )
        self.column = replace(self.column, valid_range=valid_range)
        self._intervals = ColumnIntervals(
            self.column, intervals.low[is_valid], intervals.high[is_valid]
        )

    def _find_raw_thresholds(
        self,
        transform: FeatureTransform,
        thresholds: np.ndarray,
        missing_left: np.ndarray,
        crossings: Crossings,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each crossing's condition index and raw value, with those caused by rounding."""
        intervals = self._intervals
        endpoint_indices = intervals.find_relevant_endpoints(transform)[crossings.endpoint_indices]
        raw_thresholds = intervals.locate_crossings(
            transform, thresholds[crossings.condition_indices], endpoint_indices
        )
        return intervals.add_rounding_crossings(
            transform, thresholds, missing_left, crossings.condition_indices, raw_thresholds
        )

    def _build_conditions(
        self, condition_indices: np.ndarray, raw_thresholds: np.ndarray, crossings: Crossings
    ) -> FoldedConditions:
        """Return conditions that send the lowest value left, as the IR requires."""
        condition_count = len(crossings.lowest_left)
        missing_left = crossings.missing_left == crossings.lowest_left
        if not self.column.valid_range.has_missing:
            missing_left[:] = True
        conditions = SplitConditions.from_arrays(
            np.full(condition_count, self.index),
            missing_left,
            np.bincount(condition_indices, minlength=condition_count),
            _widen_thresholds(raw_thresholds),
        )
        return FoldedConditions(conditions, is_swapped=~crossings.lowest_left)


def _widen_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """Return float64 thresholds that act as if a value were first rounded to `thresholds.dtype`."""
    return invert_float32_cast(thresholds) if thresholds.dtype == FLOAT32 else thresholds
