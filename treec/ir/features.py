"""Derived features: small integers that are looked up by a key built from several raw columns.

    raw value ──KeyComponent──▶ bucket index ─┐
    raw value ──KeyComponent──▶ bucket index ─┴─▶ key ──LookupFeature──▶ derived value

Splits test a derived value like any other feature value.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treec.ir.conditions import IntervalSet


@dataclass(frozen=True, eq=False)
class KeyComponent:
    """A map from one raw column to a bucket index, such as its category or its side of a split.

    Attributes:
        column: The index of the raw column.
        thresholds: The ascending upper bounds of the intervals into which the column is divided.
        bucket_indices: The bucket of each interval. The last entry is for values above all
            thresholds.
        missing_bucket: The bucket of a missing value.
    """

    column: int
    thresholds: np.ndarray
    bucket_indices: np.ndarray
    missing_bucket: int

    def find_buckets(self, values: np.ndarray) -> np.ndarray:
        """Return the bucket index of each of `values`."""
        buckets = self.bucket_indices[np.searchsorted(self.thresholds, values)]
        return np.where(np.isnan(values), self.missing_bucket, buckets)

    def get_interval_set(self, bucket_index: int) -> IntervalSet:
        """Return the values that map to `bucket_index`."""
        is_in_bucket = self.bucket_indices == bucket_index
        return IntervalSet(
            tuple(self.thresholds[np.diff(is_in_bucket)].tolist()),
            bool(is_in_bucket[0]),
            self.missing_bucket == bucket_index,
        )


@dataclass(frozen=True, eq=False)
class LookupFeature:
    """A sparse table, whose key is a mixed-radix number with one bucket index per component.

    Attributes:
        name: The name of the feature.
        component_indices: Indices into `Model.key_components`, least significant first.
        bucket_counts: Per component, the number of its buckets.
        keys: The stored keys, in ascending order. There is at least one.
        values: Per stored key, the feature value.
        default: The feature value for any other key.
    """

    name: str
    component_indices: tuple[int, ...]
    bucket_counts: tuple[int, ...]
    keys: np.ndarray
    values: np.ndarray
    default: int

    @property
    def strides(self) -> list[int]:
        """Per component, the multiplier of its bucket index in the key."""
        return compute_strides(self.bucket_counts)[:-1]

    @property
    def key_count(self) -> int:
        """The number of possible keys, stored or not."""
        return compute_strides(self.bucket_counts)[-1]

    def look_up(self, buckets: Sequence[np.ndarray]) -> np.ndarray:
        """Return each row's value. `buckets` has an array for each of `Model.key_components`."""
        row_keys = sum(
            buckets[component] * stride
            for component, stride in zip(self.component_indices, self.strides, strict=True)
        )
        indices = np.minimum(np.searchsorted(self.keys, row_keys), len(self.keys) - 1)
        return np.where(self.keys[indices] == row_keys, self.values[indices], self.default)

    def decode_key(self, key: int) -> dict[int, int]:
        """Return the bucket indices that form `key`, by component index."""
        components = zip(self.component_indices, self.strides, self.bucket_counts, strict=True)
        return {index: key // stride % bucket_count for index, stride, bucket_count in components}


def compute_strides(bucket_counts: Sequence[int]) -> list[int]:
    """Return each component's multiplier in a key, followed by the number of possible keys."""
    strides = [1]
    for bucket_count in bucket_counts:
        strides.append(strides[-1] * bucket_count)
    return strides
