"""Derived features as bit records: `templates/c/packed/derive.c` describes them."""

import numpy as np

from treec.ir import LookupFeature, Model
from treec.targets.c.packed.bits import BitRecords, BitStream, compute_bit_width
from treec.targets.c.packed.thresholds import ThresholdTable


def pack(model: Model, thresholds: ThresholdTable, stream: BitStream) -> dict[str, int]:
    components, lookups = model.key_components, model.derived_features
    component_fields = []
    for component in components:
        offset = thresholds.add_run(tuple(component.thresholds.tolist()))
        component_fields.append([component.column, offset, len(component.thresholds)])
    term_fields = [
        np.ravel([lookup.component_indices, lookup.bucket_counts], order="F") for lookup in lookups
    ]
    key_counts = [len(lookup.keys) for lookup in lookups]
    width = compute_bit_width(np.concatenate([*component_fields, *term_fields, key_counts]))
    bucket_bits = compute_bit_width(
        [max(component.missing_bucket, component.bucket_indices.max()) for component in components]
    )
    value_bits = compute_bit_width([max(lookup.default, lookup.values.max()) for lookup in lookups])
    records = []
    for fields, component in zip(component_fields, components, strict=True):
        records += [
            BitRecords.from_fields(fields, width),
            BitRecords.from_fields(
                [component.missing_bucket, *component.bucket_indices], bucket_bits
            ),
        ]
    for fields, lookup in zip(term_fields, lookups, strict=True):
        records += [BitRecords.from_fields([len(lookup.component_indices) - 1, *fields], width)]
        records += _pack_entries(lookup, width, value_bits)
    return {
        "COMPONENT_COUNT": len(component_fields),
        "DERIVED_COUNT": len(term_fields),
        "DERIVED_OFFSET": stream.add(BitRecords.concatenate(records)),
        "DERIVED_BITS": width,
        "BUCKET_BITS": bucket_bits,
        "VALUE_BITS": value_bits,
    }


def _pack_entries(lookup: LookupFeature, width: int, value_bits: int) -> list[BitRecords]:
    """Pack a value for every key, or pairs of key and value if those are smaller."""
    key_bits = int(lookup.key_count - 1).bit_length()
    is_explicit = lookup.values != lookup.default
    keys, values = lookup.keys[is_explicit], lookup.values[is_explicit]
    if lookup.key_count * value_bits <= len(keys) * (key_bits + value_bits):
        dense_values = np.full(lookup.key_count, lookup.default)
        dense_values[keys] = values
        return [BitRecords.from_fields([0], 6), BitRecords.from_fields(dense_values, value_bits)]
    return [
        BitRecords.from_fields([key_bits or 1, len(keys), lookup.default], [6, width, value_bits]),
        BitRecords.concatenate_fields(
            BitRecords.from_fields(keys, key_bits or 1), BitRecords.from_fields(values, value_bits)
        ),
    ]
