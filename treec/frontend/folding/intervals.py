"""Evaluate transforms on a fixed list of intervals of one raw column."""

import numpy as np

from treec.data.schema import NULL_VALUES
from treec.frontend.folding.bisection import bisect_crossings, find_all_crossings
from treec.frontend.folding.crossings import SortedIndex
from treec.frontend.folding.transforms import OBJECT, FeatureTransform
from treec.ir import Column
from treec.ir.floats import FLOAT64, round_down


class ColumnIntervals:
    """The ascending, closed intervals `[low[i], high[i]]`. A string column's bounds are codes.

    `endpoints` holds `low[i]` at index `2 * i` and `high[i]` at `2 * i + 1`, as raw values,
    followed by the column's missing value.
    """

    def __init__(self, column: Column, low: np.ndarray, high: np.ndarray) -> None:
        self.low = low
        self.high = high
        self._is_string = column.is_string
        self.bounds = np.stack([low, high], axis=1).ravel().astype(FLOAT64)
        raw_values = self.bounds
        if column.categories is not None:
            strings = np.array([*column.categories, column.unknown_category], dtype=OBJECT)
            raw_values = strings[self.bounds.astype(int)]
        self.endpoints = np.concatenate([raw_values, np.array([NULL_VALUES[column.null_marker]])])
        self._parent_outputs: dict[FeatureTransform, np.ndarray] = {}
        self._sorted_indices: dict[FeatureTransform, SortedIndex] = {}
        self._relevant_endpoints: dict[FeatureTransform | None, np.ndarray] = {
            None: np.arange(len(self.endpoints))
        }

    def __len__(self) -> int:
        return len(self.low)

    def evaluate(self, transform: FeatureTransform) -> np.ndarray:
        """Return the outputs of `transform` at the endpoints from `find_relevant_endpoints`."""
        if transform.parent is None:
            return self.endpoints
        values = self._evaluate_parent(transform.parent)
        if transform.indicator is transform:
            values = values[self.find_relevant_endpoints(transform)]
        return transform.function(values)

    def _evaluate_parent(self, parent: FeatureTransform) -> np.ndarray:
        if parent not in self._parent_outputs:  # a one-hot column's outputs share their parent
            self._parent_outputs[parent] = self.evaluate(parent)
        return self._parent_outputs[parent]

    def find_relevant_endpoints(self, transform: FeatureTransform) -> np.ndarray:
        """Return the indices of the endpoints at which `transform` must be evaluated.

        At any other endpoint, its output equals that at the previous one. A column with thousands
        of categories has as many indicators, and each needs only a few endpoints.
        """
        indicator = transform.indicator
        if indicator not in self._relevant_endpoints:
            assert indicator and indicator.parent and indicator.indicator_values is not None
            parent = indicator.parent
            if parent not in self._sorted_indices:
                self._sorted_indices[parent] = SortedIndex(self._evaluate_parent(parent))
            matches = self._sorted_indices[parent].find_indices(indicator.indicator_values)
            last_index = len(self.endpoints) - 1
            indices = {index + offset for index in matches.tolist() for offset in (-1, 0, 1)}
            indices = (indices | {0, last_index}) - {-1, last_index + 1}
            self._relevant_endpoints[indicator] = np.array(sorted(indices))
        return self._relevant_endpoints[indicator]

    def locate_crossings(
        self, transform: FeatureTransform, thresholds: np.ndarray, endpoint_indices: np.ndarray
    ) -> np.ndarray:
        """Return the last raw value before each crossing, given the endpoint that precedes it."""
        raw_thresholds = self.high[endpoint_indices // 2]
        is_interior = endpoint_indices % 2 == 0
        if transform.parent is None:
            raw_thresholds[is_interior] = round_down(thresholds[is_interior], raw_thresholds.dtype)
        elif is_interior.any():
            raw_thresholds[is_interior] = bisect_crossings(
                lambda values: replace_strings_with_nan(transform(values)),
                thresholds[is_interior],
                self.low[endpoint_indices[is_interior] // 2],
                raw_thresholds[is_interior],
            )
        return raw_thresholds

    def add_rounding_crossings(
        self,
        transform: FeatureTransform,
        thresholds: np.ndarray,
        missing_left: np.ndarray,
        condition_indices: np.ndarray,
        raw_thresholds: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Extend `condition_indices` and `raw_thresholds` by the crossings that rounding causes."""
        inexact_transforms = [step for step in transform.get_chain() if step.relative_error]
        if not inexact_transforms or self._is_string or not raw_thresholds.size:
            return condition_indices, raw_thresholds

        def compute_sides(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
            outputs = self._evaluate_clipped(transform, values)
            return np.where(
                np.isnan(outputs), missing_left[indices, None], outputs <= thresholds[indices, None]
            )

        def is_within_tolerance(origins: np.ndarray, points: np.ndarray) -> np.ndarray:
            is_close = np.zeros(len(origins), dtype=bool)
            for step in inexact_transforms:
                origin_outputs, outputs = self._evaluate_clipped(step, np.stack([origins, points]))
                with np.errstate(all="ignore"):
                    differences = np.abs(outputs - origin_outputs)
                    is_close |= differences / step.relative_error < np.abs(origin_outputs)
            return is_close

        return find_all_crossings(
            compute_sides, is_within_tolerance, condition_indices, raw_thresholds
        )

    def _evaluate_clipped(self, transform: FeatureTransform, values: np.ndarray) -> np.ndarray:
        """Treat an invalid value as the next valid one, as `locate_crossings` does."""
        indices = np.searchsorted(self.high[:-1], values.ravel())
        valid_values = np.clip(values.ravel(), self.low[indices], self.high[indices])
        return replace_strings_with_nan(transform(valid_values)).reshape(values.shape)


def replace_strings_with_nan(values: np.ndarray) -> np.ndarray:
    """Return `values` as floats. An imputer may put a string category into a numeric column."""
    if values.dtype == OBJECT:
        return np.array([np.nan if isinstance(value, str) else value for value in values], FLOAT64)
    return values
