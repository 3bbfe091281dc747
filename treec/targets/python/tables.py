"""Trees as compressed arrays. templates/python/tables.py.jinja describes their contents."""

import base64
import zlib
from typing import NamedTuple

import numpy as np

from treec.ir import Model
from treec.ir.floats import FLOAT64
from treec.ir.forest import LEAF
from treec.passes.deduplication import deduplicate_rows
from treec.passes.quantize import quantize_model

_LINE_LENGTH = 88


class PackedArray(NamedTuple):
    typecode: str  # of the `array` module
    lines: list[str]  # base64 of the compressed little-endian bytes


class Tables(NamedTuple):
    arrays: dict[str, PackedArray]
    category_codes: dict[int, list[str]]  # dictionary entries, by index among the split columns
    has_interval_sets: bool  # whether any condition is more than one threshold


def lower(model: Model) -> Tables:
    quantized = quantize_model(model, FLOAT64)
    forest = quantized.forest
    splits = np.flatnonzero(forest.condition_index != LEAF)
    first_leaf, leaf_count = forest.first_leaf, forest.leaf_count
    splits = splits[
        np.lexsort((-leaf_count[splits], first_leaf[splits], forest.tree_index[splits]))
    ]
    condition_order = np.argsort(quantized.column[:-1], kind="stable")
    distinct_values, value_indices = deduplicate_rows(forest.value[forest.leaves])
    arrays = {
        "bound_count": quantized.bound_counts,
        "bounds": np.concatenate(quantized.bounds),
        "condition_count": np.bincount(quantized.column[:-1]),
        "crossing_count": quantized.crossing_count[condition_order],
        "crossings": quantized.get_crossings(condition_order),
        "offset": forest.output_offset,
        "split_count": leaf_count[forest.roots] - 1,
        "condition": np.argsort(condition_order)[forest.condition_index[splits]],
        "low": first_leaf[splits],
        "middle": first_leaf[forest.right[splits]],
        "high": first_leaf[splits] + leaf_count[splits],
        "leaves": value_indices,
        "values": distinct_values.ravel(),
    }
    columns = [model.columns[index] for index in quantized.columns]
    return Tables(
        arrays={name: _pack_array(values) for name, values in arrays.items()},
        category_codes={
            index: [f"{category!r}: {float(code)}" for category, code in column.codes.items()]
            for index, column in enumerate(columns)
            if column.is_string
        },
        has_interval_sets=bool((model.conditions.threshold_count != 1).any()),
    )


def _pack_array(values: np.ndarray) -> PackedArray:
    dtype = FLOAT64 if values.dtype.kind == "f" else np.min_scalar_type(values.max(initial=0))
    compressed = zlib.compress(values.astype(dtype.newbyteorder("<")).tobytes(), level=1)
    text = base64.b64encode(compressed).decode()
    starts = range(0, len(text), _LINE_LENGTH)
    return PackedArray(dtype.char, [text[start : start + _LINE_LENGTH] for start in starts])
