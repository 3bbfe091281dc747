"""Generate probe rows from the IR: the rows on which a wrong split or input check would show."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from treec.data.schema import ExtensionType, get_storage_dtype
from treec.ir import LookupFeature, Model, evaluate
from treec.ir.conditions import expand_ranges, group_indices
from treec.ir.floats import cast
from treec.ir.forest import LEAF
from treec.verification.bins import MAX_SAFE_INTEGER, ColumnBins

# A categorical split can have thousands of thresholds. The boundary rows cover every category.
_MAX_THRESHOLDS_PER_SPLIT = 4
_MAX_INVALID_ROWS = 200  # the source model predicts these one at a time
_MAX_VISITS_PER_SPLIT = 4
_PATH_CACHE_INTERVAL = 32  # in depth, so that no probe of a deep tree restarts from the root
_MAX_LOOKUP_ATTEMPTS = 8
_VALUE_POOL_SIZE = 32  # random values per column, from which random rows are drawn
_RANDOM_ROW_COUNT = 32

# Both are keyed by column index.
_PartialRow = dict[int, float]  # the other columns get random values
_BinMasks = dict[int, int]  # the bins that each column may take


@dataclass(frozen=True)
class Probes:
    """Probe rows, and how many of the model's splits they cover."""

    feature_matrix: np.ndarray
    probed_split_count: int
    split_count: int


class ProbeGenerator:
    """A deterministic generator of probe rows for one model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._rng = random.Random(0)
        # A probe value must be representable in the source model's column type.
        self._columns = list(model.with_derived_features.columns)
        nullable_columns = set()
        for index, column_type in enumerate(model.metadata.schema.column_types):
            dtype = get_storage_dtype(column_type)
            if isinstance(column_type, ExtensionType) and dtype.kind in "fiub":
                self._columns[index] = replace(self._columns[index], dtype=dtype)
                if column_type.has_nulls:
                    nullable_columns.add(index)
        thresholds = _collect_thresholds(model)
        self._bins = [
            ColumnBins(column, thresholds.get(index, np.empty(0)), index in nullable_columns)
            for index, column in enumerate(self._columns)
        ]
        self._input_bins = self._bins[: len(model.columns)]  # without the derived features
        self._bucket_mask_cache: dict[tuple[int, int], int] = {}
        self._path_cache: dict[int, _BinMasks] = {}

    def sample_random_rows(self, row_count: int) -> np.ndarray:
        """Return `row_count` random rows of valid values."""
        pool_size = min(row_count, _VALUE_POOL_SIZE)
        pools = [
            [bins.sample_value(bins.valid_mask, self._rng) for _ in range(pool_size)]
            for bins in self._input_bins
        ]
        choices = np.random.default_rng(0).integers(pool_size, size=(row_count, len(pools)))
        return self._round_to_dtypes(np.array(pools)[np.arange(len(pools)), choices])

    def generate_probes(self, budget: int) -> Probes:
        """Return about `budget` rows at the splits, and rows for each category and input check."""
        partial_rows = [*self._iter_boundary_rows(), *self._iter_lookup_rows(budget)]
        splits = self._shuffle_splits()
        parents = self._find_parents(splits)
        max_row_count = len(partial_rows) + budget
        # A small model visits each split repeatedly, since on one row both branches may agree.
        max_visit_count = _MAX_VISITS_PER_SPLIT * len(splits)
        visit_count = 0
        while len(partial_rows) < max_row_count and visit_count < max_visit_count:
            partial_rows += self._probe_split(int(splits[visit_count % len(splits)]), parents)
            visit_count += 1
        feature_matrix = self._build_rows(partial_rows, _RANDOM_ROW_COUNT)
        return Probes(feature_matrix, min(visit_count, len(splits)), len(splits))

    def sample_valid_rows(self, random_count: int, split_count: int) -> np.ndarray:
        """Return random rows, rows with missing and unknown values, and rows at a few splits."""
        splits = np.flatnonzero(self._model.forest.condition_index != LEAF)
        parents = self._find_parents(splits)
        missing_row: _PartialRow = {}
        unknown_row: _PartialRow = {}
        for index, bins in enumerate(self._input_bins):
            if bins.has_missing(bins.valid_mask):
                missing_row[index] = np.nan
            unknown_bin = bins.missing_bin - 1
            if self._columns[index].is_string and (bins.valid_mask >> unknown_bin) & 1:
                unknown_row[index] = bins.lower[unknown_bin]
        partial_rows = [missing_row, unknown_row]
        for index in self._rng.sample(range(len(splits)), min(split_count, len(splits))):
            partial_rows += self._probe_split(int(splits[index]), parents)
        feature_matrix = self._build_rows(partial_rows, random_count)
        is_invalid = evaluate.find_invalid_values(self._model, feature_matrix).any(axis=1)
        return feature_matrix[~is_invalid]

    def _find_parents(self, splits: np.ndarray) -> np.ndarray:
        """Return each node's parent, or LEAF for a root."""
        forest = self._model.forest
        parents = np.full(len(forest.condition_index), LEAF)
        parents[forest.left[splits]] = splits
        parents[forest.right[splits]] = splits
        return parents

    def _build_rows(self, partial_rows: list[_PartialRow], random_count: int) -> np.ndarray:
        """Complete `partial_rows` with random values, and append `random_count` random rows."""
        feature_matrix = self.sample_random_rows(len(partial_rows) + random_count)
        for row, partial_row in zip(feature_matrix, partial_rows, strict=False):
            row[list(partial_row)] = list(partial_row.values())
        return self._round_to_dtypes(feature_matrix)

    def _round_to_dtypes(self, feature_matrix: np.ndarray) -> np.ndarray:
        for index, column in enumerate(self._columns[: feature_matrix.shape[1]]):
            if column.dtype.kind == "f":
                feature_matrix[:, index] = cast(feature_matrix[:, index], column.dtype)
        return feature_matrix

    def _shuffle_splits(self) -> np.ndarray:
        """Return the splits in random order, with each distinct condition before any repeat."""
        condition_index = self._model.forest.condition_index
        splits = np.random.default_rng(0).permutation(np.flatnonzero(condition_index != LEAF))
        _, first_occurrences = np.unique(condition_index[splits], return_index=True)
        is_repeat = np.ones(len(splits), dtype=bool)
        is_repeat[first_occurrences] = False
        return splits[np.argsort(is_repeat, kind="stable")]

    def _iter_boundary_rows(self) -> Iterator[_PartialRow]:
        """Yield rows that cover the boundary values. Each invalid value gets its own row."""
        valid_values: dict[int, list[float]] = {}
        invalid_rows = []
        for index, column in enumerate(self._model.columns):
            values = self._list_boundary_values(index)
            is_valid = column.valid_range.contains(values)
            valid_values[index] = values[is_valid].tolist()
            invalid_rows += [{index: value} for value in values[~is_valid].tolist()]
        for row_index in range(max(map(len, valid_values.values()))):
            yield {
                index: column_values[row_index]
                for index, column_values in valid_values.items()
                if row_index < len(column_values)
            }
        yield from self._rng.sample(invalid_rows, min(len(invalid_rows), _MAX_INVALID_ROWS))

    def _list_boundary_values(self, column_index: int) -> np.ndarray:
        """Return each category and an unknown one, or the extremes and zero.

        The values at the limits of the valid range and the missing value are included too.
        """
        column, bins = self._model.columns[column_index], self._bins[column_index]
        values = list(bins.lower[:-1]) if column.is_string else [bins.lower[0], 0.0, bins.upper[-2]]
        for threshold in column.valid_range.thresholds:
            values += bins.iter_adjacent_values(threshold, bins.nonempty_mask)
        if bins.has_missing(bins.nonempty_mask):
            values.append(np.nan)
        unique_values = np.unique(values)
        if bins.is_discrete and not column.is_string:
            return unique_values[np.abs(unique_values) <= MAX_SAFE_INTEGER]
        return unique_values

    def _sample_partial_row(self, masks: _BinMasks) -> _PartialRow:
        return {
            index: self._bins[index].sample_value(mask, self._rng) for index, mask in masks.items()
        }

    def _iter_lookup_rows(self, budget: int) -> Iterator[_PartialRow]:
        """Yield a row for each key of each derived feature, up to `budget` rows in total."""
        features = self._model.derived_features
        for feature in features:
            keys = feature.keys.tolist()
            for key in self._rng.sample(keys, min(len(keys), budget // len(features))):
                masks = self._restrict_to_key({}, feature, key)
                if masks:
                    yield self._sample_partial_row(masks)

    def _resolve_derived_features(self, masks: _BinMasks) -> _BinMasks:
        """Replace each derived feature's mask with masks of input columns that satisfy it.

        Keys are tried at random, and the mask is dropped if none of them fits.
        """
        input_count = len(self._input_bins)
        input_masks = {index: mask for index, mask in masks.items() if index < input_count}
        for index, mask in masks.items():
            if index < input_count:
                continue
            feature = self._model.derived_features[index - input_count]
            for _ in range(_MAX_LOOKUP_ATTEMPTS):
                entry = self._rng.randrange(len(feature.keys))
                bin_index = int(self._bins[index].thresholds.searchsorted(feature.values[entry]))
                if not (mask >> bin_index) & 1:
                    continue
                restricted = self._restrict_to_key(input_masks, feature, int(feature.keys[entry]))
                if restricted:
                    input_masks = restricted
                    break
        return input_masks

    def _restrict_to_key(self, masks: _BinMasks, feature: LookupFeature, key: int) -> _BinMasks:
        """Return `masks` restricted to the bins that produce `key`, or {} if no row does."""
        masks = dict(masks)
        for component_index, bucket_index in feature.decode_key(key).items():
            component = self._model.key_components[component_index]
            bins = self._bins[component.column]
            cache_key = component_index, bucket_index
            if cache_key not in self._bucket_mask_cache:
                interval_set = component.get_interval_set(bucket_index)
                self._bucket_mask_cache[cache_key] = bins.compute_mask(interval_set)
            mask = masks.get(component.column, bins.valid_mask)
            masks[component.column] = mask & self._bucket_mask_cache[cache_key]
        return masks if all(masks.values()) else {}

    def _compute_path_masks(self, node: int, parents: np.ndarray) -> _BinMasks:
        """Return the bins that reach `node`, for each column that its ancestors split on."""
        forest, conditions = self._model.forest, self._model.conditions
        path = []
        while node not in self._path_cache and parents[node] != LEAF:
            path.append(node)
            node = int(parents[node])
        masks = dict(self._path_cache.get(node, {}))
        for step_count, child in enumerate(reversed(path), 1):
            condition_index = forest.condition_index[node]
            column_index = int(conditions.column[condition_index])
            bins = self._bins[column_index]
            left_set = conditions.get_interval_set(condition_index)
            branch_mask = bins.compute_mask(left_set if forest.left[node] == child else ~left_set)
            masks[column_index] = masks.get(column_index, bins.valid_mask) & branch_mask
            if step_count % _PATH_CACHE_INTERVAL == 0:
                self._path_cache[child] = dict(masks)
            node = child
        return masks

    def _probe_split(self, node: int, parents: np.ndarray) -> list[_PartialRow]:
        """Return rows that reach `node`, with values on each side of its thresholds."""
        conditions = self._model.conditions
        condition_index = int(self._model.forest.condition_index[node])
        column_index = int(conditions.column[condition_index])
        bins = self._bins[column_index]
        masks = {column_index: bins.valid_mask} | self._compute_path_masks(node, parents)
        if not all(masks.values()):
            return []  # no row reaches this split
        left_set = conditions.get_interval_set(condition_index)

        if column_index >= len(self._input_bins):  # a derived feature
            left_mask = bins.compute_mask(left_set)
            rows = []
            for branch_mask in (left_mask, ~left_mask):
                branch_masks = {**masks, column_index: masks[column_index] & branch_mask}
                rows.append(self._sample_partial_row(self._resolve_derived_features(branch_masks)))
            return rows

        masks = self._resolve_derived_features(masks)
        path_row = self._sample_partial_row(masks)
        threshold_count = min(len(left_set.thresholds), _MAX_THRESHOLDS_PER_SPLIT)
        values: list[float] = []
        for threshold in self._rng.sample(left_set.thresholds, threshold_count):
            values += bins.iter_adjacent_values(threshold, masks[column_index])
        if bins.has_missing(masks[column_index]):
            values.append(np.nan)
        return [{**path_row, column_index: value} for value in dict.fromkeys(values)]


def _collect_thresholds(model: Model) -> dict[int, np.ndarray]:
    """Return the thresholds of all split conditions and key components, by column index."""
    conditions = model.conditions
    thresholds = {}
    for column_index, indices in group_indices(conditions.column):
        offsets, counts = conditions.threshold_offset[indices], conditions.threshold_count[indices]
        thresholds[column_index] = conditions.thresholds[expand_ranges(offsets, counts)]
    for component in model.key_components:
        existing = thresholds.get(component.column, [])
        thresholds[component.column] = np.append(existing, component.thresholds)
    return thresholds
