"""The nodes that `kernels/traverse_row.c` and `kernels/traverse_block.c` follow."""

import numpy as np

from treec.ir import Forest
from treec.ir.conditions import compute_offsets
from treec.ir.forest import LEAF
from treec.passes.quantize import QuantizedModel
from treec.targets.c.arrays import Tables, build_struct_array

CURSOR_COUNT = 8  # traversals that are interleaved
_FINISHED_FRACTION = 0.5  # of the rows have reached a leaf at the first check
_MAX_WASTED_LEVELS = 1.5  # traversing this many levels needlessly is cheaper than a check


def compute_unchecked_depths(forest: Forest) -> tuple[np.ndarray, bool]:
    """Return each tree's depth before the first leaf check, and whether any check is needed."""
    has_sample_counts = bool((forest.samples[forest.roots] > 0).all())
    tree_count, max_depth = len(forest.roots), len(forest.nodes_by_depth) - 1
    finished, median_depths = np.zeros(tree_count), np.zeros(tree_count, dtype=np.int64)
    for depth, nodes in enumerate(forest.nodes_by_depth[:-1]):
        leaves = nodes[forest.condition_index[nodes] == LEAF]
        tree = forest.tree_index[leaves]
        if has_sample_counts:
            fractions = forest.samples[leaves] / forest.samples[forest.roots[tree]]
            finished += np.bincount(tree, fractions, tree_count)
        else:
            finished += np.bincount(tree, minlength=tree_count) * 0.5**depth
        median_depths += finished < _FINISHED_FRACTION
    is_unbalanced = bool(max_depth > median_depths.mean() + _MAX_WASTED_LEVELS)
    if is_unbalanced:
        return np.maximum(median_depths, 1), True
    return np.full(tree_count, max_depth), False


def lower(
    ranked: QuantizedModel, leaf_code: np.ndarray, ordinal_dtype: np.dtype, compares_bits: bool
) -> Tables:
    """Build nodes that compare ranks or, if `compares_bits`, the values' bit patterns."""
    forest = ranked.forest
    is_leaf = forest.condition_index == LEAF
    column = np.array(ranked.columns)[ranked.column] if compares_bits else ranked.column
    low, high = (
        _convert_intervals_to_bits(ranked, ordinal_dtype)
        if compares_bits
        else ranked.compute_right_intervals()
    )
    nodes = {
        "child": np.where(is_leaf, 0, forest.left - np.arange(len(is_leaf))),
        "column": column[forest.condition_index],
        "low": np.where(is_leaf, leaf_code.astype(low.dtype), low[forest.condition_index]),
        "span": (high - low).astype(ordinal_dtype)[forest.condition_index],
    }
    tables = Tables(
        constants={
            "HAS_SETS": int(ranked.is_set.any()),
            "CURSOR_COUNT": CURSOR_COUNT,
            "NODE_COUNT": len(is_leaf),
        }
    )
    if ranked.is_set.any():
        tables.arrays["set_bitmap"], bit_offsets = _build_set_bitmap(ranked, low, high - low)
        nodes["first_bit"] = bit_offsets[forest.condition_index]
    # A step is fastest if an addressing mode can scale by the node size, so pad 6 bytes to 8.
    field_maxima = {name: values.max(keepdims=True) for name, values in nodes.items()}
    if build_struct_array(field_maxima, keep_dtype=["span"]).itemsize == 6:
        nodes["padding"] = np.zeros(len(is_leaf), np.uint16)
    tables.arrays["nodes"] = build_struct_array(nodes, keep_dtype=["span", "padding"])
    return tables


def _convert_intervals_to_bits(ranked: QuantizedModel, ordinal_dtype: np.dtype) -> list[np.ndarray]:
    """Return the conditions' intervals, with each rank as the ordinal of its smallest value."""
    # Rank 0 occurs only in empty intervals. The bit pattern after infinity is a NaN.
    dtype = ranked.bounds[0].dtype
    edges = np.concatenate([np.r_[0, bounds, np.inf] for bounds in ranked.bounds]).astype(dtype)
    bits = np.where(edges == 0, dtype.type(-0.0), edges).view(ordinal_dtype)
    sign = ordinal_dtype.type(1 << 8 * ordinal_dtype.itemsize - 1)
    ordinals = np.where(bits >= sign, ~bits, bits | sign)
    offsets = compute_offsets(ranked.bound_counts + 2)
    ordinals[offsets + ranked.bound_counts + 1] += 1
    return [
        ordinals[offsets[ranked.column] + endpoints]
        for endpoints in ranked.compute_right_intervals()
    ]


def _build_set_bitmap(
    ranked: QuantizedModel, low: np.ndarray, span: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return a bitmap with a bit per rank in each condition's span, and the conditions' offsets.

    Bit 0 is clear, for ranks outside a span. All interval conditions use the same run of ones.
    """
    set_conditions = np.flatnonzero(ranked.is_set)
    max_interval_span = int(span[~ranked.is_set].max())
    bit_offsets = np.ones(len(span), dtype=np.int64)
    bit_offsets[set_conditions] = 1 + max_interval_span + compute_offsets(span[set_conditions] + 1)
    crossing_counts = ranked.crossing_count[set_conditions]
    rank_zero_bits = bit_offsets[set_conditions] - low[set_conditions]
    crossing_bits = rank_zero_bits.repeat(crossing_counts) + ranked.get_crossings(set_conditions)
    unbounded_end_bits = (bit_offsets + span)[set_conditions[crossing_counts % 2 == 1]]
    bit_count = 1 + max_interval_span + (span[set_conditions] + 1).sum()
    toggles = np.zeros(-(-bit_count // 32) * 32, dtype=np.uint8)
    np.bitwise_xor.at(
        toggles, np.concatenate([[1, 1 + max_interval_span], crossing_bits, unbounded_end_bits]), 1
    )
    bits = np.packbits(np.bitwise_xor.accumulate(toggles), bitorder="little")
    return bits.view("<u4").astype(np.uint32), bit_offsets
