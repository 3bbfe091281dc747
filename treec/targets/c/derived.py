"""Derived features as constant tables for `templates/c/kernels/derive.c`."""

from dataclasses import dataclass

import numpy as np

from treec.ir import LookupFeature, Model
from treec.ir.conditions import compute_offsets
from treec.targets.c import syntax
from treec.targets.c.arrays import build_struct_array

_BLOCK_ROWS = 512  # rows that are extended with their derived features at once
_COLUMN_STRIDE = _BLOCK_ROWS + 16  # a power of two would map the columns to the same cache sets
_STRIP_ROWS = 64
# A dense table has a value for every key and needs no search. It is used up to the larger limit.
_MAX_DENSE_KEYS = 1024
_MAX_DENSE_KEYS_PER_ENTRY = 16


@dataclass(frozen=True)
class DerivedTables:
    components: np.ndarray
    terms: np.ndarray
    lookups: np.ndarray
    thresholds: list[str]
    bucket_indices: list[int]
    bucket_type: str
    lookup_keys: list[int]
    key_type: str
    lookup_values: list[int]
    value_type: str
    constants: dict[str, int]


def compute_scratch_bytes(model: Model) -> int:
    """Return the size of a block of extended rows, which follows the trees' scratch memory."""
    if not model.derived_features:
        return 0
    row_bytes = _COLUMN_STRIDE * _count_extended_columns(model) * model.precision.itemsize
    bucket_bytes = 8 * _STRIP_ROWS * len(model.key_components)
    return row_bytes + bucket_bytes + 64


def _count_extended_columns(model: Model) -> int:
    """Count a row's input features, derived features and bucket indices."""
    return len(model.with_derived_features.columns) + len(model.key_components)


def lower(model: Model) -> DerivedTables:
    components, lookups = model.key_components, model.derived_features
    is_categorical = np.array([model.columns[item.column].is_string for item in components])
    threshold_counts = np.array([len(component.thresholds) for component in components])
    thresholds = [
        threshold
        for component in components
        if not model.columns[component.column].is_string
        for threshold in component.thresholds
    ]
    bucket_indices = np.concatenate([component.bucket_indices for component in components])
    keys, values = zip(*map(_select_stored_entries, lookups), strict=True)
    key_counts = np.array(list(map(len, keys)))
    term_counts = np.array([len(lookup.component_indices) for lookup in lookups])
    component_fields = {
        "feature_index": np.array([component.column for component in components]),
        "is_categorical": is_categorical.astype(int),
        "threshold_count": threshold_counts,
        "first_threshold": compute_offsets(np.where(is_categorical, 0, threshold_counts)),
        "first_bucket": compute_offsets(threshold_counts + 1),
        "missing_bucket": np.array([component.missing_bucket for component in components]),
    }
    term_fields = {
        "component": np.concatenate([lookup.component_indices for lookup in lookups]),
        "stride": np.concatenate([lookup.strides for lookup in lookups]),
    }
    lookup_fields = {
        "term_count": term_counts,
        "first_term": compute_offsets(term_counts),
        "key_count": key_counts,
        "first_key": compute_offsets(key_counts),
        "first_value": compute_offsets(np.array(list(map(len, values)))),
        "default_value": np.array([lookup.default for lookup in lookups]),
    }
    return DerivedTables(
        components=build_struct_array(component_fields),
        terms=build_struct_array(term_fields),
        lookups=build_struct_array(lookup_fields),
        # A C array cannot be empty, so `thresholds` and `lookup_keys` end with an unused zero.
        thresholds=[syntax.format_number(float(threshold)) for threshold in [*thresholds, 0.0]],
        bucket_indices=bucket_indices.tolist(),
        bucket_type=syntax.select_unsigned_type(bucket_indices.max()),
        lookup_keys=[*np.concatenate(keys).tolist(), 0],
        key_type=syntax.select_unsigned_type(max(2**16, *(item.key_count for item in lookups))),
        lookup_values=np.concatenate(values).tolist(),
        value_type=syntax.select_unsigned_type(max(array.max() for array in values)),
        constants={
            "COMPONENT_COUNT": len(components),
            "DERIVED_COUNT": len(lookups),
            "EXTENDED_COLUMNS": _count_extended_columns(model),
            "EXTENDED_BLOCK_ROWS": _BLOCK_ROWS,
            "EXTENDED_STRIDE": _COLUMN_STRIDE,
            "DERIVED_STRIP_ROWS": _STRIP_ROWS,
        },
    )


def _select_stored_entries(lookup: LookupFeature) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys and values to store. A dense table stores no keys."""
    if lookup.key_count > max(_MAX_DENSE_KEYS_PER_ENTRY * len(lookup.keys), _MAX_DENSE_KEYS):
        return lookup.keys, lookup.values
    values = np.full(lookup.key_count, lookup.default)
    values[lookup.keys] = lookup.values
    return lookup.keys[:0], values
