"""Find where a monotone function crosses each of many thresholds, to the last bit.

Inverting a scaler algebraically gives some wrong thresholds, so this searches the floats
themselves. A crossing is the last value before a split condition changes sides.
"""

from collections.abc import Callable

import numpy as np

from treec.frontend.folding.transforms import ColumnFunction, UnsupportedPreprocessingError
from treec.ir.floats import FLOAT64, cast, from_ordinal, to_ordinal

# A call of a fitted step costs about as much as this many values. With few searches, each
# therefore divides its range into more than two parts.
_VALUES_PER_CALL = 2048
_SCAN_POINT_COUNT = 128  # on each side of a crossing, at each stride
_STRIDE_GROWTH = 4
_SCAN_BATCH_SIZE = 2048  # crossings
_MAX_EXTRA_CROSSINGS = 256  # per condition

# Takes a matrix of values and each row's condition index. Returns whether each value goes left.
SideFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Takes two arrays of values. Returns whether rounding can explain the difference of their outputs.
ToleranceFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def bisect_crossings(
    function: ColumnFunction,
    thresholds: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    values_per_call: int = _VALUES_PER_CALL,
) -> np.ndarray:
    """Return the last x in [low, high) at which `function(x) <= threshold` is as it is at `low`.

    The comparison must differ between `low` and `high`. Their dtype is the search's precision.
    """

    def compute_sides(values: np.ndarray, condition_indices: np.ndarray) -> np.ndarray:
        outputs = function(values.ravel()).reshape(values.shape)
        return outputs <= thresholds[condition_indices, None]

    guesses = to_ordinal(cast(_estimate_linear_brackets(function, thresholds), low.dtype))
    search = _OrdinalSearch(compute_sides, low.dtype, values_per_call)
    crossings = search.bisect(np.arange(len(low)), to_ordinal(low), to_ordinal(high), guesses)
    return from_ordinal(crossings, low.dtype)


def find_all_crossings(
    compute_sides: SideFunction,
    is_within_tolerance: ToleranceFunction,
    condition_indices: np.ndarray,
    initial_crossings: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the condition indices and crossings, with those that rounding adds near them.

    This is for a step that is monotone only in exact arithmetic. Every float close to a crossing
    is evaluated, then floats at growing strides, until `is_within_tolerance` says that rounding
    cannot explain the difference from the crossing. Each new crossing is scanned likewise.
    """
    dtype = initial_crossings.dtype
    search = _OrdinalSearch(compute_sides, dtype, _VALUES_PER_CALL)
    initial_counts = np.bincount(condition_indices)
    pending = set(
        zip(condition_indices.tolist(), to_ordinal(initial_crossings).tolist(), strict=True)
    )
    known = set(pending)
    while pending:
        seeds = np.array(sorted(pending))
        pending = set()
        for start in range(0, len(seeds), _SCAN_BATCH_SIZE):
            batch = seeds[start : start + _SCAN_BATCH_SIZE]
            pending |= search.scan_neighborhoods(batch, is_within_tolerance) - known
        known |= pending
        condition_indices, crossings = np.array(sorted(known)).T.copy()
        extra_counts = np.bincount(condition_indices) - initial_counts
        if extra_counts.max() > _MAX_EXTRA_CROSSINGS:
            break
    adjacent_ordinals = np.stack([crossings, crossings + 1], axis=1)
    side_before, side_after = search.compute_sides(adjacent_ordinals, condition_indices).T
    is_new_condition = condition_indices[:-1] != condition_indices[1:]
    is_alternating = (side_after[:-1] == side_before[1:]) | is_new_condition
    if pending or not is_alternating.all() or (extra_counts % 2).any():
        raise UnsupportedPreprocessingError(
            "A step's rounding errors move values back and forth across a threshold too often to "
            "enumerate. Refit without that step, or in float64."
        )
    return condition_indices, from_ordinal(crossings, dtype)


class _OrdinalSearch:
    """Searches for crossings among ordinals, which number the floats of `dtype` in order."""

    def __init__(self, side_function: SideFunction, dtype: np.dtype, values_per_call: int) -> None:
        self._side_function = side_function
        self._dtype = dtype
        self._values_per_call = values_per_call

    def compute_sides(self, ordinals: np.ndarray, condition_indices: np.ndarray) -> np.ndarray:
        return self._side_function(self._to_values(ordinals), condition_indices)

    def bisect(
        self,
        condition_indices: np.ndarray,
        start: np.ndarray,
        stop: np.ndarray,
        guesses: np.ndarray,
    ) -> np.ndarray:
        """Return a crossing between each `start` and `stop`, which are modified in place.

        Each `start` must be on the other side of its condition than its `stop`.
        """
        start_sides = self.compute_sides(start[:, None], condition_indices)

        def shrink_ranges(active: np.ndarray, points: np.ndarray) -> None:
            is_unchanged = (
                self.compute_sides(points, condition_indices[active]) == start_sides[active]
            )
            if points.shape[1] == 1:  # fast path, for many searches at once
                start[active] = np.where(is_unchanged[:, 0], points[:, 0], start[active])
                stop[active] = np.where(is_unchanged[:, 0], stop[active], points[:, 0])
                return
            unchanged_counts = np.logical_and.accumulate(is_unchanged, axis=1).sum(axis=1)
            bounds = np.hstack([start[active, None], points, stop[active, None]])
            rows = np.arange(len(active))
            start[active] = bounds[rows, unchanged_counts]
            stop[active] = bounds[rows, unchanged_counts + 1]

        active = np.arange(len(start))
        shrink_ranges(active, np.clip(guesses, start[:, None], stop[:, None]))
        while True:
            active = active[start[active] + 1 < stop[active]]
            if not active.size:
                return start
            # The width can overflow int64, but it wraps to the correct unsigned value.
            widths = (stop[active] - start[active]).view(np.uint64)[:, None]
            part_count = max(2, min(self._values_per_call // len(active), int(widths.max())))
            strides = np.maximum(widths // np.uint64(part_count), np.uint64(1))
            offsets = np.minimum(strides * np.arange(1, part_count, dtype=np.uint64), widths)
            shrink_ranges(active, start[active, None] + offsets.view(np.int64))

    def scan_neighborhoods(
        self, seeds: np.ndarray, is_within_tolerance: ToleranceFunction
    ) -> set[tuple[int, int]]:
        """Return the other crossings near `seeds`. Both are (condition index, ordinal) pairs."""
        max_ordinal = int(to_ordinal(np.array([np.inf], self._dtype))[0])
        # Scan from each seed in both directions.
        condition_indices = np.tile(seeds[:, 0], 2)
        directions = np.repeat([-1, 1], len(seeds))
        origins = np.concatenate([seeds[:, 1], seeds[:, 1] + 1])
        max_offsets = max_ordinal - np.maximum(directions * origins, 0)
        brackets = []
        stride = 1
        while condition_indices.size and stride * _SCAN_POINT_COUNT <= max_ordinal:
            offsets = np.minimum(stride * np.arange(_SCAN_POINT_COUNT + 1), max_offsets[:, None])
            points = origins[:, None] + directions[:, None] * offsets
            sides = self.compute_sides(points, condition_indices)
            rows, columns = np.nonzero(sides[:, 1:] != sides[:, :-1])
            bounds = np.sort([points[rows, columns], points[rows, columns + 1]], axis=0)
            brackets.append(np.vstack([condition_indices[rows], bounds]))
            is_active = is_within_tolerance(
                self._to_values(origins), self._to_values(points[:, -1])
            )
            is_active &= offsets[:, -1] < max_offsets
            condition_indices, directions = condition_indices[is_active], directions[is_active]
            origins, max_offsets = origins[is_active], max_offsets[is_active]
            stride *= _STRIDE_GROWTH
        condition_indices, start, stop = np.hstack(brackets)
        if not condition_indices.size:
            return set()
        crossings = self.bisect(condition_indices, start, stop, start[:, None] + 1)
        return set(zip(condition_indices.tolist(), crossings.tolist(), strict=True))

    def _to_values(self, ordinals: np.ndarray) -> np.ndarray:
        return from_ordinal(ordinals, self._dtype).astype(FLOAT64, copy=False)


def _estimate_linear_brackets(function: ColumnFunction, thresholds: np.ndarray) -> np.ndarray:
    """Return two ascending guesses around each crossing, assuming that `function` is linear.

    The guesses only save time. They never affect the result.
    """
    large_input = 2.0**60
    intercept, large_output = function(np.array([0.0, large_input]))
    with np.errstate(all="ignore"):
        slope = (large_output - intercept) / large_input
        guesses = (thresholds - intercept) / slope
        margins = 2.0**-50 * (np.abs(guesses) + abs(intercept / slope))
        brackets = np.stack([guesses - margins, guesses + margins], axis=1)
    return np.where(np.isfinite(brackets).all(axis=1, keepdims=True), brackets, 0.0)
