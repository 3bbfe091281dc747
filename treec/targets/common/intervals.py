"""Properties of interval sets that several targets need for splits and input checks."""

from math import inf, nextafter

import numpy as np

from treec.ir import IntervalSet
from treec.ir.floats import FLOAT32, next_up, round_down


def is_bounded_interval(interval_set: IntervalSet) -> bool:
    """Return whether the set's numbers are one interval `low < x <= high`."""
    return len(interval_set.thresholds) == 2 and not interval_set.has_lowest


def compute_adjacent_values(
    interval_set: IntervalSet, dtype: np.dtype
) -> tuple[list[float], list[float]]:
    """Return the largest `dtype` value at or below each threshold, and the smallest above it."""
    if dtype == FLOAT32:
        rounded = round_down(np.array(interval_set.thresholds), FLOAT32)
        return rounded.tolist(), next_up(rounded).tolist()
    thresholds = list(interval_set.thresholds)
    return thresholds, [nextafter(threshold, inf) for threshold in thresholds]
