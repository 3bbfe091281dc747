"""Convert CatBoost's three split types (float, one-hot and CTR) to tests on feature transforms."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.builder import ModelBuilder
from treec.frontend.folding.transforms import (
    BucketTransform,
    FeatureTransform,
    LookupTransform,
    SymbolicMatrix,
    to_float64,
)
from treec.frontend.readers.catboost.categories import CategoricalFeature
from treec.frontend.readers.catboost.ctr_keys import (
    BinaryFeature,
    Combination,
    DecodedKeys,
    decode_keys,
)
from treec.frontend.readers.catboost.ctrs import Ctr, read_ctrs
from treec.frontend.readers.catboost.trees import Split
from treec.ir.floats import FLOAT32, invert_float32_cast

# Every split stores its own category set, so a CTR with more categories becomes a lookup feature.
_MAX_CATEGORIES_AS_SETS = 32


class SplitReader:
    """Reads the splits of one model, and collects the feature transforms that they test.

    Attributes:
        feature_indices: The index of each tested transform, in order of first use.
    """

    def __init__(
        self,
        document: dict[str, Any],
        matrix: SymbolicMatrix,
        builder: ModelBuilder,
        stored_categories: Sequence[str],
    ) -> None:
        features_info = document["features_info"]
        self._matrix = matrix
        self._float_features = {
            info["feature_index"]: info for info in features_info.get("float_features", [])
        }
        categorical_features: dict[int, CategoricalFeature] = {}
        one_hot_hashes: dict[int, list[int]] = {}
        for info in features_info.get("categorical_features", []):
            index, column = info["feature_index"], info["flat_feature_index"]
            one_hot_hashes[index] = info.get("values") or []
            categorical_features[index] = CategoricalFeature(
                matrix.transforms[column], matrix.dtypes[column], builder, stored_categories
            )
        self._ctrs = read_ctrs(document)
        self._decoded_keys = _decode_ctr_keys(self._ctrs, categorical_features, one_hot_hashes)
        self._hashes = _collect_hashes(one_hot_hashes, self._decoded_keys)
        self._category_buckets = {
            index: BucketTransform(categorical_features[index].encode(hashes), len(hashes) + 1)
            for index, hashes in self._hashes.items()
        }

        # A CTR split is identified only by split_index, which counts the float borders first, then
        # the one-hot values, and then the CTR borders.
        float_split_count = sum(
            len(info["borders"] or ()) for info in self._float_features.values()
        )
        one_hot_split_count = sum(map(len, one_hot_hashes.values()))
        ctr_borders = [
            (ctr_index, border_index)
            for ctr_index, ctr in enumerate(self._ctrs)
            for border_index in range(len(ctr.params["borders"] or ()))
        ]
        self._ctr_borders = dict(enumerate(ctr_borders, float_split_count + one_hot_split_count))

        self._indicators: dict[BinaryFeature, BucketTransform] = {}
        self._ctr_transforms: dict[int, FeatureTransform] = {}
        self._splits: dict[int, Split] = {}
        self.feature_indices: dict[FeatureTransform, int] = {}

    def read_split(self, split: dict[str, Any]) -> Split:
        """Return the `Split` for a split of the JSON document."""
        split_index = split["split_index"]
        if split_index not in self._splits:
            self._splits[split_index] = self._convert_split(split)
        return self._splits[split_index]

    def _convert_split(self, split: dict[str, Any]) -> Split:
        match split["split_type"]:
            case "FloatFeature":
                transform, threshold, missing_left = self._convert_border(
                    split["float_feature_index"], split["border"]
                )
                return Split(self._register_feature(transform), threshold, missing_left)
            case "OneHotFeature":
                feature = BinaryFeature(split["cat_feature_index"], split["value"], is_one_hot=True)
                return Split(self._register_feature(self._get_indicator(feature).transform), 0.0)
            case "OnlineCtr":
                ctr_index, border_index = self._ctr_borders[split["split_index"]]
                if ctr_index not in self._ctr_transforms:
                    self._ctr_transforms[ctr_index] = self._build_ctr_transform(ctr_index)
                transform = self._ctr_transforms[ctr_index]
                is_set = not isinstance(transform, LookupTransform)
                return Split(self._register_feature(transform), border_index, is_set=is_set)
            case split_type:
                raise UnsupportedModelError(
                    f"A split has split_type={split_type!r}, which treec does not know. "
                    "Upgrade treec."
                )

    def _register_feature(self, transform: FeatureTransform) -> int:
        return self.feature_indices.setdefault(transform, len(self.feature_indices))

    def _convert_border(self, index: int, border: float) -> tuple[FeatureTransform, float, bool]:
        """Return the transform, float64 threshold and `missing_left` of a float split."""
        info = self._float_features[index]
        threshold = float(invert_float32_cast(np.array([border], FLOAT32))[0])
        missing_right = info["has_nans"] and info["nan_value_treatment"] == "AsTrue"
        return self._matrix.transforms[info["flat_feature_index"]], threshold, not missing_right

    def _get_indicator(self, feature: BinaryFeature) -> BucketTransform:
        if feature not in self._indicators:
            self._indicators[feature] = BucketTransform(self._build_indicator(feature), 2)
        return self._indicators[feature]

    def _build_indicator(self, feature: BinaryFeature) -> FeatureTransform:
        """Return a transform that is 1 where `feature` is true, and 0 elsewhere."""
        index = feature.feature_index
        if feature.is_one_hot:
            code = np.searchsorted(self._hashes[index], feature.value)
            return self._category_buckets[index].transform.compose(
                lambda codes: (codes == code).astype(np.float64)
            )
        transform, threshold, missing_left = self._convert_border(index, feature.value)

        def compare_with_border(values: np.ndarray) -> np.ndarray:
            values = to_float64(values)
            is_above = np.where(np.isnan(values), not missing_left, values > threshold)
            return is_above.astype(np.float64)

        return transform.compose(compare_with_border)

    def _build_ctr_transform(self, ctr_index: int) -> FeatureTransform:
        """Return a transform to the CTR's bin: the number of its borders that it exceeds."""
        ctr = self._ctrs[ctr_index]
        columns, binary_features = ctr.combination
        decoded = self._decoded_keys[ctr.combination]
        bins, default_bin = ctr.compute_bins(decoded.keys)
        is_stored = bins != default_bin
        entries, bins = decoded.items[is_stored], bins[is_stored]
        for position, column in enumerate(columns):
            entries[:, position] = np.searchsorted(self._hashes[column], entries[:, position])
        components = [self._category_buckets[column] for column in columns]
        components += [self._get_indicator(feature) for feature in binary_features]
        bucket_count = components[0].bucket_count
        if len(bins) and (len(components) > 1 or bucket_count > _MAX_CATEGORIES_AS_SETS + 1):
            return LookupTransform(
                title=ctr.name,
                components=components,
                entries=entries,
                values=bins,
                default=default_bin,
            )
        table = np.full(bucket_count, float(default_bin))
        table[entries[:, 0]] = bins
        return components[0].transform.compose(lambda codes: table[codes.astype(int)])


def _decode_ctr_keys(
    ctrs: list[Ctr],
    categorical_features: dict[int, CategoricalFeature],
    one_hot_hashes: dict[int, list[int]],
) -> dict[Combination, DecodedKeys]:
    key_arrays = defaultdict(list)
    for ctr in ctrs:
        key_arrays[ctr.combination].append(ctr.table.keys)
    keys_by_combination = {
        combination: np.unique(np.concatenate(arrays)) for combination, arrays in key_arrays.items()
    }
    known_hashes = {
        index: [*one_hot_hashes[index], *feature.categories_by_hash]
        for index, feature in categorical_features.items()
    }
    return decode_keys(keys_by_combination, known_hashes)


def _collect_hashes(
    one_hot_hashes: dict[int, list[int]], decoded_keys: dict[Combination, DecodedKeys]
) -> dict[int, np.ndarray]:
    """Return the sorted hashes that the model uses for each categorical feature."""
    hash_arrays = {index: [np.array(hashes, np.int64)] for index, hashes in one_hot_hashes.items()}
    for combination, decoded in decoded_keys.items():
        for index, hashes in zip(combination.columns, decoded.items.T, strict=False):
            hash_arrays[index].append(hashes)
    return {index: np.unique(np.concatenate(arrays)) for index, arrays in hash_arrays.items()}
