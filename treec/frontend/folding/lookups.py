"""Fold lookup transforms into derived features, whose key components read the raw columns."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.folding.partition import ColumnPartition
from treec.frontend.folding.transforms import BucketTransform, FeatureTransform, LookupTransform
from treec.ir import Column, KeyComponent, LookupFeature, SplitConditions
from treec.ir.features import compute_strides

_MAX_KEY_COUNT = 2**63 - 1  # of all lookups together


def fold_component(partition: ColumnPartition, component: BucketTransform) -> KeyComponent:
    """Fold each bit of the bucket index as an ordinary split, and combine the bits."""
    if component.bucket_count <= 2:
        folded = partition.fold_thresholds(component.transform, np.zeros(1), np.ones(1, bool))
    else:
        buckets = np.arange(component.bucket_count)
        bit_count = (component.bucket_count - 1).bit_length()
        zero_bit_sets = [buckets[(buckets >> bit) & 1 == 0] for bit in range(bit_count)]
        folded = partition.fold_sets(component.transform, zero_bit_sets, np.ones(bit_count, bool))
    conditions, is_swapped = folded
    column = partition.column
    if column.is_string:
        thresholds = np.arange(len(column.codes), dtype=float)
    else:
        thresholds = np.unique(conditions.thresholds)
    samples = np.append(thresholds, [np.inf, np.nan])
    bits = [
        conditions.get_interval_set(bit).contains(samples) == is_swapped[bit]
        for bit in range(len(conditions))
    ]
    bucket_indices = (1 << np.arange(len(conditions))) @ np.array(bits)
    # An invalid missing value may go to any bucket, but its index must be below `bucket_count`.
    missing_bucket = bucket_indices[-1] if column.valid_range.has_missing else bucket_indices[-2]
    return KeyComponent(partition.index, thresholds, bucket_indices[:-1], int(missing_bucket))


def build_rank_lookup(transform: FeatureTransform, threshold_count: int) -> LookupTransform:
    """Return the identity lookup on the ranks of `ColumnPartition.build_rank_table`."""
    ranks = np.arange(threshold_count + 2)
    return LookupTransform(
        title="rank",
        components=[BucketTransform(transform, len(ranks))],
        entries=ranks[:, None],
        values=ranks,
        default=0,
    )


def build_rank_conditions(
    column_index: int, ranks: np.ndarray, missing_left: np.ndarray, threshold_count: int
) -> SplitConditions:
    """Return the conditions `value <= rank` on a rank lookup, where NaN has the highest rank."""
    all_true = np.ones_like(missing_left)
    # If missing values go left, a second threshold separates their rank from the others.
    thresholds = np.stack([ranks, np.full_like(ranks, threshold_count)], axis=1)
    thresholds = thresholds[np.stack([all_true, missing_left], axis=1)]
    return SplitConditions.from_arrays(
        np.full(len(ranks), column_index), all_true, 1 + missing_left, thresholds
    )


def build_derived_features(
    lookups: Sequence[LookupTransform],
    components: Sequence[BucketTransform],
    columns: Sequence[Column],
) -> tuple[LookupFeature, ...]:
    """Return a feature for each lookup. `components` is in the order of `Model.key_components`."""
    component_indices = {component: index for index, component in enumerate(components)}
    name_counts = Counter(column.name for column in columns)
    features = []
    total_key_count = 0
    for lookup in lookups:
        column_names = dict.fromkeys(
            columns[component.transform.column].name for component in lookup.components
        )
        name = f"{lookup.title} by {', '.join(column_names)}"
        name_counts[name] += 1
        if name_counts[name] > 1:
            name = f"{name} ({name_counts[name]})"
        bucket_counts = tuple(component.bucket_count for component in lookup.components)
        *strides, key_count = compute_strides(bucket_counts)
        total_key_count += key_count
        if total_key_count > _MAX_KEY_COUNT:
            raise UnsupportedModelError(
                f"The model combines the columns {', '.join(map(repr, column_names))}, whose "
                "category combinations are too many to number in 64 bits. Refit with fewer columns "
                "in a combination."
            )
        keys, first_indices = np.unique(lookup.entries @ np.array(strides), return_index=True)
        indices = tuple(component_indices[component] for component in lookup.components)
        values = lookup.values[first_indices]
        features.append(LookupFeature(name, indices, bucket_counts, keys, values, lookup.default))
    return tuple(features)
