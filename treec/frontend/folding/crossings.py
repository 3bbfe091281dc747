"""Find where splits change sides along a sequence, in time proportional to the crossing count.

`values` are a transform's outputs at the endpoints of a column's intervals, followed by its output
for a missing value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treec.ir.conditions import expand_ranges


class Crossings(NamedTuple):
    condition_indices: np.ndarray  # per crossing, ascending
    endpoint_indices: np.ndarray  # per crossing: the value after which the side changes
    lowest_left: np.ndarray  # per condition: whether the first value goes left
    missing_left: np.ndarray  # per condition: whether the last value goes left


class SortedIndex:
    """Finds the indices of a few values in a large array."""

    def __init__(self, values: np.ndarray) -> None:
        self._order = np.argsort(values)
        self._sorted_values = values[self._order]

    def find_indices(self, queries: np.ndarray) -> np.ndarray:
        """Return the index of every occurrence of `queries`. NaN matches NaN."""
        start = self._sorted_values.searchsorted(queries, "left")
        stop = self._sorted_values.searchsorted(queries, "right")
        return self._order[expand_ranges(start, stop - start)]


def find_threshold_crossings(
    values: np.ndarray, thresholds: np.ndarray, missing_left: np.ndarray
) -> Crossings:
    """Return the crossings of the conditions `value <= threshold`.

    Between two adjacent values, only the thresholds that lie between them are crossed.
    """
    is_missing = np.isnan(values)
    condition_groups, endpoint_groups = [], []
    for is_missing_left in (False, True):
        group = np.flatnonzero(missing_left == is_missing_left)
        group = group[np.argsort(thresholds[group], kind="stable")]
        missing_rank = 0 if is_missing_left else len(group)
        ranks = np.where(is_missing, missing_rank, thresholds[group].searchsorted(values))
        counts = np.abs(np.diff(ranks[:-1]))
        condition_groups.append(group[expand_ranges(np.minimum(ranks[:-2], ranks[1:-1]), counts)])
        endpoint_groups.append(np.repeat(np.arange(len(counts)), counts))
    condition_indices = np.concatenate(condition_groups)
    order = np.argsort(condition_indices, kind="stable")
    return Crossings(
        condition_indices[order],
        np.concatenate(endpoint_groups)[order],
        lowest_left=missing_left if is_missing[0] else values[0] <= thresholds,
        missing_left=missing_left if is_missing[-1] else values[-1] <= thresholds,
    )


def find_set_crossings(
    values: np.ndarray, category_sets: Sequence[np.ndarray], missing_left: np.ndarray
) -> Crossings:
    """Return the crossings of the conditions `value in category_set`."""
    sorted_index = SortedIndex(values)
    last_index = len(values) - 1
    endpoint_groups, first_goes_left, last_goes_left = [], [], []
    for members, is_missing_left in zip(category_sets, missing_left.tolist(), strict=True):
        left_values = np.append(members, [np.nan] if is_missing_left else [])
        left_indices = sorted_index.find_indices(left_values)
        boundaries = np.setxor1d(left_indices, left_indices - 1)
        endpoint_groups.append(boundaries[(boundaries >= 0) & (boundaries < last_index - 1)])
        first_goes_left.append(0 in left_indices)
        last_goes_left.append(last_index in left_indices)
    return Crossings(
        np.repeat(np.arange(len(category_sets)), list(map(len, endpoint_groups))),
        np.concatenate(endpoint_groups),
        lowest_left=np.array(first_goes_left),
        missing_left=np.array(last_goes_left),
    )
