"""Express split conditions in integer ranks, for the table-driven kernels in C and Python.

The rank of a feature value is the number of its column's bounds that are less than or equal to it,
so a missing value has rank 0. A condition is then a list of crossings: the ranks at which the
direction changes, starting from left. Floats are compared only once, when a value is ranked, and
all later work is exact arithmetic on small integers.
"""

from dataclasses import dataclass

import numpy as np

from treec.ir import Forest, Model
from treec.ir.conditions import compute_offsets, expand_ranges, group_indices
from treec.ir.floats import next_up, round_down
from treec.ir.forest import LEAF


@dataclass(frozen=True)
class QuantizedModel:
    """A model's trees with their conditions expressed in ranks.

    The per-condition arrays have one more entry than `Model.conditions`. That last condition sends
    every row left, and the index `LEAF` selects it.

    Attributes:
        columns: The indices of the columns that some condition tests, or `[0]` if there are none.
        bounds: Per entry of `columns`, its ascending bounds.
        forest: The renumbered trees, in which rank 0 always goes left.
        column: Per condition, an index into `columns`.
        crossing_count: Per condition, the number of its crossings.
        crossing_offset: Per condition, the index of its first crossing in `crossings`.
        crossings: The ascending crossings of each condition, concatenated.
    """

    columns: list[int]
    bounds: list[np.ndarray]
    forest: Forest
    column: np.ndarray
    crossing_count: np.ndarray
    crossing_offset: np.ndarray
    crossings: np.ndarray

    @property
    def bound_counts(self) -> np.ndarray:
        """Per entry of `columns`, the number of its bounds."""
        return np.array([len(bounds) for bounds in self.bounds])

    @property
    def rank_bits(self) -> np.ndarray:
        """Per entry of `columns`, the bit length of its highest rank."""
        return np.array([len(bounds).bit_length() for bounds in self.bounds])

    @property
    def is_set(self) -> np.ndarray:
        """Per condition, whether the ranks that go right form more than one interval."""
        return self.crossing_count > 2

    def get_crossings(self, indices: np.ndarray) -> np.ndarray:
        """Return the crossings of the conditions at `indices`, concatenated."""
        return self.crossings[
            expand_ranges(self.crossing_offset[indices], self.crossing_count[indices])
        ]

    def compute_right_intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return, per condition, the smallest range `[start, stop)` of all ranks that go right."""
        crossings, count = np.append(self.crossings, 0), self.crossing_count
        rank_count = self.bound_counts[self.column] + 1
        start = crossings[self.crossing_offset]
        stop = np.where(count % 2, rank_count, crossings[self.crossing_offset + count - 1])
        return np.where(count > 0, start, 0), np.where(count > 0, stop, 0)


def quantize_model(model: Model, dtype: np.dtype) -> QuantizedModel:
    """Convert the conditions of `model` to ranks, for feature values of `dtype`."""
    conditions = model.conditions
    columns = np.flatnonzero(np.bincount(conditions.column)).tolist() or [0]
    # Only a bound of -inf separates NaN from the lowest numbers.
    missing_right = np.append(~conditions.missing_left, False)
    crossing_count = np.append(conditions.threshold_count, 0) + missing_right
    crossing_offset = compute_offsets(crossing_count)
    crossing_bounds = np.full(crossing_count.sum(), -np.inf, dtype=dtype)
    threshold_indices = expand_ranges(
        (crossing_offset + missing_right)[:-1], conditions.threshold_count
    )
    crossing_bounds[threshold_indices] = next_up(round_down(conditions.thresholds, dtype))

    column = np.append(np.searchsorted(columns, conditions.column), 0)
    crossings = np.zeros(len(crossing_bounds), dtype=np.int64)
    bounds = [np.empty(0, dtype)] * len(columns)
    for index, members in group_indices(np.repeat(column, crossing_count)):
        bounds[index], bound_indices = np.unique(crossing_bounds[members], return_inverse=True)
        crossings[members] = bound_indices + 1

    forest = model.forest
    needs_swap = (forest.condition_index != LEAF) & missing_right[forest.condition_index]
    forest = forest.swap_children(needs_swap).renumber_nodes()
    return QuantizedModel(
        columns, bounds, forest, column, crossing_count, crossing_offset, crossings
    )
