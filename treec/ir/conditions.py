"""Sets of values of one column. Every split and input check is a membership test in such a set.

A set is stored as ascending thresholds, and membership toggles just above each threshold. One
threshold is an ordinary `x <= t` split. Several express a set of categories, a sentinel value or a
one-hot bin. A string column is tested through its category codes, and a missing value is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class IntervalSet:
    """A union of intervals `(low, high]`, with or without NaN.

    For example, `IntervalSet((1, 3), has_lowest=False, has_missing=False)` is `1 < x <= 3`.

    Attributes:
        thresholds: The ascending values just above which membership toggles.
        has_lowest: Whether the set contains the values up to and including the first threshold.
        has_missing: Whether the set contains NaN.
    """

    thresholds: tuple[float, ...] = ()
    has_lowest: bool = True
    has_missing: bool = True

    def __invert__(self) -> "IntervalSet":
        return IntervalSet(self.thresholds, not self.has_lowest, not self.has_missing)

    def contains(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the `values` that are in the set."""
        exceeded_count = np.searchsorted(np.array(self.thresholds, dtype=np.float64), values)
        is_member = (exceeded_count % 2 == 0) == self.has_lowest
        return np.where(np.isnan(values), self.has_missing, is_member)


ALL_VALUES = IntervalSet()


@dataclass(frozen=True)
class SplitConditions:
    """The interval sets that splits send left, as flat arrays.

    Every set contains its column's lowest values, so a value that is not NaN goes left if it
    exceeds an even number of the condition's thresholds.

    Attributes:
        column: Per condition, the index of the column that it tests.
        missing_left: Per condition, whether NaN goes left.
        threshold_count: Per condition, the number of its thresholds.
        thresholds: The ascending thresholds of each condition, concatenated.
        threshold_offset: Per condition, the index of its first threshold in `thresholds`.
    """

    column: np.ndarray
    missing_left: np.ndarray
    threshold_count: np.ndarray
    thresholds: np.ndarray
    threshold_offset: np.ndarray

    @staticmethod
    def from_arrays(
        column: np.ndarray,
        missing_left: np.ndarray,
        threshold_count: np.ndarray,
        thresholds: np.ndarray,
    ) -> "SplitConditions":
        """Create conditions from their fields, and compute `threshold_offset`."""
        threshold_count = threshold_count.astype(np.int64, copy=False)
        return SplitConditions(
            column.astype(np.int64, copy=False),
            missing_left.astype(bool),
            threshold_count,
            thresholds.astype(np.float64, copy=False),
            compute_offsets(threshold_count),
        )

    @staticmethod
    def from_interval_sets(
        columns: Sequence[int], interval_sets: Sequence[IntervalSet]
    ) -> "SplitConditions":
        """Create one condition per set. A set without `has_lowest` is complemented first."""
        return SplitConditions.from_arrays(
            np.array(columns),
            np.array([values.has_missing == values.has_lowest for values in interval_sets]),
            np.array([len(values.thresholds) for values in interval_sets]),
            np.array([threshold for values in interval_sets for threshold in values.thresholds]),
        )

    @staticmethod
    def concatenate(parts: Sequence["SplitConditions"]) -> "SplitConditions":
        if not parts:
            return SplitConditions.from_interval_sets([], [])
        return SplitConditions.from_arrays(
            np.concatenate([part.column for part in parts]),
            np.concatenate([part.missing_left for part in parts]),
            np.concatenate([part.threshold_count for part in parts]),
            np.concatenate([part.thresholds for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.column)

    def take(self, indices: np.ndarray) -> "SplitConditions":
        """Return the conditions at `indices`."""
        threshold_count = self.threshold_count[indices]
        thresholds = self.thresholds[expand_ranges(self.threshold_offset[indices], threshold_count)]
        return SplitConditions.from_arrays(
            self.column[indices], self.missing_left[indices], threshold_count, thresholds
        )

    def get_interval_set(self, index: int) -> IntervalSet:
        """Return the values that condition `index` sends left."""
        offset = self.threshold_offset[index]
        thresholds = self.thresholds[offset : offset + self.threshold_count[index]]
        return IntervalSet(tuple(thresholds.tolist()), True, bool(self.missing_left[index]))

    def goes_left(self, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return whether condition `indices[i]` sends `values[i]` left, for each `i`."""
        offsets = self.threshold_offset[indices]
        # A vectorized binary search within each condition's thresholds.
        low, high = offsets.copy(), offsets + self.threshold_count[indices]
        active = np.flatnonzero(low < high)
        while active.size:
            middle = (low[active] + high[active]) // 2
            is_above = values[active] > self.thresholds[middle]
            low[active[is_above]] = middle[is_above] + 1
            high[active[~is_above]] = middle[~is_above]
            active = np.flatnonzero(low < high)
        return np.where(np.isnan(values), self.missing_left[indices], (low - offsets) % 2 == 0)


def compute_offsets(counts: np.ndarray) -> np.ndarray:
    """Return the start index of each segment when segments of length `counts` are concatenated."""
    return np.cumsum(counts) - counts


def expand_ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + count)` for each start and count."""
    return np.repeat(starts - compute_offsets(counts), counts) + np.arange(counts.sum())


def group_indices(keys: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Return each distinct non-negative key in ascending order, with its indices in `keys`."""
    if not keys.size:
        return []
    # numpy uses radix sort for narrow integer dtypes.
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
    counts = np.bincount(keys)
    distinct_keys = np.flatnonzero(counts)
    groups = np.split(order, compute_offsets(counts[distinct_keys])[1:])
    return list(zip(distinct_keys.tolist(), groups, strict=True))
