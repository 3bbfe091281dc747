"""The splits of small trees in the lanes of 64-byte registers, for `kernels/simd_row.c`."""

import numpy as np

from treec.ir.conditions import compute_offsets
from treec.passes.quantize import QuantizedModel
from treec.targets.c.arrays import Tables, build_struct_array, downcast_integers
from treec.targets.c.bit_slicing import LeafEncoding

_REGISTER_BYTES = 64
_MAX_SET_MASK_BYTES = 1 << 21


def lower(ranked: QuantizedModel, encoding: LeafEncoding, rank_dtype: np.dtype) -> Tables | None:
    """Lay out the splits in groups of two registers, with a lane for each tree.

    Return None if a permute cannot select each lane's rank, or if the set masks are too large.
    """
    lane_count = _REGISTER_BYTES // rank_dtype.itemsize
    group_size = 2 * lane_count
    register_pairs = 1 << ((len(ranked.columns) - 1) // group_size).bit_length()
    if register_pairs > (2 if rank_dtype.itemsize == 1 else 8):
        return None
    conditions = encoding.condition_index
    low, high = (endpoints[conditions] for endpoints in ranked.compute_right_intervals())
    is_set = ranked.is_set[conditions]
    fields = [ranked.column[conditions], low, (high - low) * ~is_set, encoding.right_code]
    if not encoding.is_symmetric:
        fields.append(encoding.first_code)
    group, lane = np.divmod(encoding.tree_index, group_size)
    step_counts = np.zeros(-(-len(encoding.leaf_by_code) // group_size), dtype=np.int64)
    np.maximum.at(step_counts, group, encoding.index_in_tree + 1)
    step = compute_offsets(step_counts)[group] + encoding.index_in_tree
    splits = np.zeros((max(step_counts.sum(), 1), 2, len(fields), lane_count), rank_dtype)
    splits[step, lane // lane_count, :, lane % lane_count] = np.stack(fields, axis=1)
    tables = Tables(
        {"simd_splits": splits.ravel(), "simd_step_counts": downcast_integers(step_counts)},
        {"RANK_REGISTER_PAIRS": register_pairs},
    )
    if not ranked.is_set.any():
        return tables
    bit_indices = (step * group_size + lane)[is_set]
    masks = _build_set_masks(ranked, conditions[is_set], bit_indices, 2 * len(splits), lane_count)
    return None if masks is None else tables | masks


def _build_set_masks(
    ranked: QuantizedModel,
    conditions: np.ndarray,
    bit_indices: np.ndarray,
    register_count: int,
    lane_count: int,
) -> Tables | None:
    """Tabulate the result of each set-membership condition, with a mask per rank of its column."""
    columns = np.unique(ranked.column[ranked.is_set])
    rank_counts = ranked.bound_counts[columns] + 1
    if rank_counts.sum() * register_count * lane_count // 8 > _MAX_SET_MASK_BYTES:
        return None
    mask_offsets = compute_offsets(rank_counts)
    column_index = np.searchsorted(columns, ranked.column[conditions])
    crossing_counts = ranked.crossing_count[conditions]
    # A condition's bit toggles at each crossing, and after its column if the top rank goes right.
    is_unbounded = crossing_counts % 2 == 1
    toggle_masks = mask_offsets[column_index].repeat(crossing_counts) + ranked.get_crossings(
        conditions
    )
    toggle_masks = np.append(toggle_masks, (mask_offsets + rank_counts)[column_index[is_unbounded]])
    toggle_bits = np.append(bit_indices.repeat(crossing_counts), bit_indices[is_unbounded])
    toggles = np.zeros((rank_counts.sum() + 1, register_count * lane_count), dtype=np.uint8)
    np.bitwise_xor.at(toggles, (toggle_masks, toggle_bits), 1)
    packed = np.packbits(np.bitwise_xor.accumulate(toggles)[:-1], bitorder="little")
    # The kernel loads full registers past the last mask.
    masks = np.append(packed, np.zeros(_REGISTER_BYTES, np.uint8)).view(f"<u{lane_count // 8}")
    set_columns = build_struct_array({"column": columns, "first_mask": mask_offsets})
    return Tables(
        {"set_columns": set_columns, "set_masks": masks},
        {"SET_COLUMN_COUNT": len(columns), "SET_MASK_STRIDE": register_count},
    )
