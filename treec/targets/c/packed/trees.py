"""Trees in preorder, with no pointers: `templates/c/packed/traverse.c` describes the records."""

from dataclasses import dataclass

import numpy as np

from treec.ir import Forest
from treec.ir.conditions import compute_offsets
from treec.ir.forest import LEAF
from treec.passes.deduplication import deduplicate_rows
from treec.targets.c.packed import leaves as leaf_records
from treec.targets.c.packed.bits import BitRecords, BitStream, compute_bit_width

_SPLIT = -1  # the leaf index of a split node


@dataclass(frozen=True)
class _ShortLeaves:
    """The leaves stored in a fixed-width field, which can be skipped without a stored size."""

    bits: int
    table_size: int  # the first leaves are indices into a table of this size; 0 for no table


def pack(forest: Forest, condition_records: BitRecords, stream: BitStream) -> dict[str, int]:
    leaf_index, values = _deduplicate_leaves(forest)
    leaves, constants = leaf_records.pack(values)
    # Drop the nodes below each split that was merged into a leaf.
    nodes_by_depth = [forest.roots]
    splits = forest.roots[leaf_index[forest.roots] == _SPLIT]
    while splits.size:
        children = np.concatenate([forest.left[splits], forest.right[splits]])
        nodes_by_depth.append(children)
        splits = children[leaf_index[children] == _SPLIT]
    nodes = np.concatenate(nodes_by_depth)
    splits = nodes[leaf_index[nodes] == _SPLIT]
    short_leaves = _choose_short_leaves(forest, leaf_index, nodes, leaves.bit_lengths)
    is_short = (leaf_index != _SPLIT) & (leaf_index < (short_leaves.table_size or len(values)))
    short_nodes = nodes[is_short[nodes]]
    long_leaves = nodes[~is_short[nodes] & (leaf_index[nodes] != _SPLIT)]
    constants |= {"SHORT_LEAF_BITS": short_leaves.bits, "LEAF_FLAG_BITS": bool(long_leaves.size)}
    if short_leaves.table_size:
        constants |= _pack_leaf_table(leaves.take(np.arange(short_leaves.table_size)), stream)

    left, right = forest.left[splits], forest.right[splits]
    has_skip = ~is_short[left] & ~is_short[right]
    kind_bits = constants["LEAF_FLAG_BITS"]
    split_records = BitRecords.concatenate_fields(
        BitRecords.from_fields(np.zeros_like(splits), kind_bits),
        BitRecords.from_fields(is_short[left] + 2 * is_short[right], 2),
        condition_records.take(forest.condition_index[splits]),
    )
    node_leaf_records = BitRecords.concatenate(
        [
            BitRecords.from_fields(leaf_index[short_nodes], short_leaves.bits)
            if short_leaves.table_size
            else leaves.take(leaf_index[short_nodes]),
            BitRecords.concatenate_fields(
                BitRecords.from_fields(np.ones_like(long_leaves), 1),
                leaves.take(leaf_index[long_leaves]),
            ),
        ]
    )
    stored_nodes = np.concatenate([splits, short_nodes, long_leaves])
    node_bits = np.zeros(len(leaf_index), np.int64)
    skip_bits, required_bits = -1, 0
    while skip_bits < required_bits:  # wider skip fields enlarge the skipped subtrees
        skip_bits = required_bits
        node_bits[stored_nodes] = np.concatenate(
            [split_records.bit_lengths + has_skip * skip_bits, node_leaf_records.bit_lengths]
        )
        subtree_bits = node_bits.copy()
        for depth_nodes in reversed(nodes_by_depth):
            parents = depth_nodes[leaf_index[depth_nodes] == _SPLIT]
            subtree_bits[parents] += (
                subtree_bits[forest.left[parents]] + subtree_bits[forest.right[parents]]
            )
        required_bits = compute_bit_width(subtree_bits[left[has_skip]])
    split_records = BitRecords.concatenate_fields(
        split_records, BitRecords.from_fields(subtree_bits[left], has_skip * skip_bits)
    )

    tree_bits = subtree_bits[forest.roots]
    is_mixed = len(set(forest.accumulate_float32.tolist())) > 1
    headers = BitRecords.concatenate_fields(
        BitRecords.from_fields(forest.output_offset, compute_bit_width(forest.output_offset)),
        BitRecords.from_fields(forest.accumulate_float32[forest.output_offset], is_mixed),
        BitRecords.from_fields(is_short[forest.roots], 1),
        BitRecords.from_fields(tree_bits, compute_bit_width(tree_bits)),
    )
    tree_offsets = compute_offsets(headers.bit_lengths + tree_bits)
    node_offsets = np.zeros(len(leaf_index), np.int64)
    node_offsets[forest.roots] = tree_offsets + headers.bit_lengths
    for depth_nodes in nodes_by_depth:
        parents = depth_nodes[leaf_index[depth_nodes] == _SPLIT]
        first, second = forest.left[parents], forest.right[parents]
        is_swapped = is_short[second] & ~is_short[first]
        first, second = np.where(is_swapped, second, first), np.where(is_swapped, first, second)
        node_offsets[first] = node_offsets[parents] + node_bits[parents]
        node_offsets[second] = node_offsets[first] + subtree_bits[first]
    order = np.argsort(np.concatenate([tree_offsets, node_offsets[stored_nodes]]), kind="stable")
    all_records = BitRecords.concatenate([headers, split_records, node_leaf_records])
    # A record of no bits has the same offset as the next, so their order is irrelevant.
    return constants | {
        "TREE_COUNT": len(forest.roots),
        "TREES_OFFSET": stream.add(all_records.take(order)),
        "OUTPUT_OFFSET_BITS": compute_bit_width(forest.output_offset),
        "FLOAT32_FLAG_BITS": is_mixed,
        "IS_FLOAT32_SUM": bool(forest.accumulate_float32.all()),
        "TREE_SIZE_BITS": compute_bit_width(tree_bits),
        "SKIP_BITS": skip_bits,
    }


def _deduplicate_leaves(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's index among the distinct leaves, most frequent first, and those leaves.

    A split with the same leaf on both sides counts as that leaf.
    """
    is_leaf = forest.condition_index == LEAF
    leaf_index = np.full(len(is_leaf), _SPLIT)
    distinct, leaf_index[is_leaf] = deduplicate_rows(forest.value[is_leaf])
    for splits in map(forest.select_splits, reversed(forest.nodes_by_depth)):
        left, right = leaf_index[forest.left[splits]], leaf_index[forest.right[splits]]
        leaf_index[splits] = np.where(left == right, left, _SPLIT)
    return leaf_index, distinct


def _choose_short_leaves(
    forest: Forest, leaf_index: np.ndarray, nodes: np.ndarray, leaf_bits: np.ndarray
) -> _ShortLeaves:
    splits = nodes[leaf_index[nodes] == _SPLIT]
    use_counts = np.bincount(leaf_index[nodes] + 1, minlength=len(leaf_bits) + 1)[1:]
    # A split needs a skip field unless its more frequent child is short.
    rank = np.where(leaf_index == _SPLIT, len(leaf_bits), leaf_index)
    min_child_rank = np.minimum(rank[forest.left[splits]], rank[forest.right[splits]])
    skip_bits = int(16 * len(nodes) // len(forest.roots)).bit_length()
    has_uniform_size = leaf_bits.min() == leaf_bits.max()

    def estimate_bits(short_leaves: _ShortLeaves) -> int:
        count = short_leaves.table_size or len(leaf_bits)
        table_bits = leaf_bits[: short_leaves.table_size].sum()
        if not has_uniform_size:  # the table needs a pointer to each leaf
            table_bits += short_leaves.table_size * int(table_bits).bit_length()
        short_leaf_bits = use_counts[:count].sum() * short_leaves.bits
        long_leaf_bits = use_counts[count:] @ (leaf_bits[count:] + 1)
        flag_bits = len(splits) if count < len(leaf_bits) else 0
        total_skip_bits = (min_child_rank >= count).sum() * skip_bits
        return int(table_bits + short_leaf_bits + long_leaf_bits + flag_bits + total_skip_bits)

    widths = range(compute_bit_width(len(leaf_bits) - 1) + 1)
    choices = [_ShortLeaves(int(leaf_bits[0]), 0)] if has_uniform_size else []
    choices += [_ShortLeaves(width, min(1 << width, len(leaf_bits))) for width in widths]
    return min(choices, key=estimate_bits)


def _pack_leaf_table(leaves: BitRecords, stream: BitStream) -> dict[str, int]:
    leaf_bits = leaves.bit_lengths
    constants = {"LEAF_TABLE_OFFSET": stream.add(leaves)}
    if leaf_bits.min() == leaf_bits.max():
        return constants | {"LEAF_BITS": leaf_bits[0]}
    width = compute_bit_width(compute_offsets(leaf_bits))
    pointer_table = BitRecords.from_fields(compute_offsets(leaf_bits), width)
    return constants | {"POINTERS_OFFSET": stream.add(pointer_table), "POINTER_BITS": width}
