"""Divide a column's values into bins, within which every split takes the same branch.

A column's thresholds bound its bins, and one more bin holds the missing value. A set of bins is a
bitmask in a Python integer, so the bins that reach a node are the AND of its ancestors' masks.
"""

import random
from collections.abc import Iterator

import numpy as np

from treec.ir import Column, IntervalSet
from treec.ir.floats import next_up, round_down

MAX_SAFE_INTEGER = 2**53 - 1  # float64 represents every integer up to this magnitude
_MAX_LOOP_THRESHOLDS = 16  # with more, numpy builds a mask faster than a Python loop


class ColumnBins:
    """Bin i holds the values from `lower[i]` to `upper[i]`. The last bin is the missing value."""

    def __init__(self, column: Column, thresholds: np.ndarray, has_nulls: bool) -> None:
        if column.is_string:
            self.thresholds = np.arange(len(column.codes), dtype=np.float64)
            lower = upper = np.arange(len(self.thresholds) + 1.0)
        else:
            self.thresholds = np.union1d(thresholds, column.valid_range.thresholds)
            lower, upper = _compute_bounds(self.thresholds, column.dtype)
        self.missing_bin = len(lower)
        self.lower = np.append(lower.astype(float), np.nan)
        self.upper = np.append(upper.astype(float), np.nan)
        self.is_discrete = column.is_string or column.dtype.kind in "iub"
        can_be_missing = column.is_string or has_nulls or not self.is_discrete
        # The bins that hold a value of the column's dtype, and those that the model also accepts.
        self.nonempty_mask = _pack_bits(np.append(lower <= upper, can_be_missing))
        self.valid_mask = self.nonempty_mask & self.compute_mask(column.valid_range)

    def compute_mask(self, interval_set: IntervalSet) -> int:
        """Return the mask of the bins that lie in `interval_set`."""
        # Start from the highest interval's membership. Each threshold inverts the bins below it.
        has_highest = interval_set.has_lowest == (len(interval_set.thresholds) % 2 == 0)
        mask = (1 << self.missing_bin) - 1 if has_highest else 0
        bin_indices = np.searchsorted(self.thresholds, interval_set.thresholds)
        if len(bin_indices) > _MAX_LOOP_THRESHOLDS:
            inversion_counts = np.bincount(bin_indices)[::-1].cumsum()[::-1]
            mask ^= _pack_bits(inversion_counts % 2)
        else:
            for bin_index in bin_indices.tolist():
                mask ^= (2 << bin_index) - 1
        return mask | (interval_set.has_missing << self.missing_bin)

    def has_missing(self, mask: int) -> bool:
        """Return whether `mask` includes the bin of the missing value."""
        return bool(mask >> self.missing_bin)

    def sample_value(self, mask: int, rng: random.Random) -> float:
        """Return a value in a random bin of `mask`, at or near its bound that is closer to zero."""
        start = rng.randint(_find_lowest_bit(mask), mask.bit_length() - 1)
        bin_index = start + _find_lowest_bit(mask >> start)
        lower, upper = self.lower.item(bin_index), self.upper.item(bin_index)
        near_bound, far_bound = sorted((lower, upper), key=abs)
        if lower < 0 < upper and abs(near_bound) > 1 and rng.random() < 0.8:
            near_bound = 0.0
        if self.is_discrete or rng.random() < 0.5 or abs(near_bound) == np.inf:
            return near_bound
        max_offset = min(abs(far_bound - near_bound), max(abs(near_bound), 1.0))
        return float(near_bound + np.copysign(max_offset * rng.random(), far_bound - near_bound))

    def iter_adjacent_values(self, threshold: float, mask: int) -> Iterator[float]:
        """Yield the nearest value on each side of `threshold`, among the bins of `mask`."""
        first_bin_above = int(np.searchsorted(self.thresholds, threshold)) + 1
        mask_below = mask & ((1 << first_bin_above) - 1)
        if mask_below:
            yield self.upper[mask_below.bit_length() - 1]
        mask_above = (mask & ~(1 << self.missing_bin)) >> first_bin_above
        if mask_above:
            yield self.lower[first_bin_above + _find_lowest_bit(mask_above)]


def _compute_bounds(thresholds: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and highest value of `dtype` in each bin. If it is empty, lower > upper."""
    if dtype.kind not in "iub":
        upper = round_down(thresholds, dtype if dtype.kind == "f" else np.float64)
        return np.append([-np.inf], next_up(upper)), np.append(upper, [np.inf])
    if dtype.kind == "b":
        minimum, maximum = 0, 1
    else:
        minimum = max(np.iinfo(dtype).min, -MAX_SAFE_INTEGER)
        maximum = min(np.iinfo(dtype).max, MAX_SAFE_INTEGER)
    lower = np.append(minimum, np.floor(thresholds) + 1)
    upper = np.append(np.floor(thresholds), maximum)
    return np.maximum(lower, minimum), np.minimum(upper, maximum)


def _pack_bits(flags: np.ndarray) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _find_lowest_bit(mask: int) -> int:
    return (mask & -mask).bit_length() - 1
