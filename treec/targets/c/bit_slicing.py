"""Trees of up to 256 leaves as lists of splits, for `bit_slice.c` and `simd_row.c`.

Both kernels evaluate every split of a tree, for 512 rows at once or for one row in many trees at
once. The result is a leaf code, which indexes the tree's leaf values.
"""

from dataclasses import dataclass, replace

import numpy as np

from treec.ir import Forest
from treec.ir.conditions import compute_offsets, expand_ranges, group_indices
from treec.ir.forest import LEAF
from treec.passes.quantize import QuantizedModel
from treec.targets.c.arrays import Tables, build_struct_array, downcast_integers

BLOCK_ROWS = 512
MAX_LEAVES = 256
TREES_PER_PASS = 4  # trees whose leaves are added in one loop over the rows
_WORDS_PER_BITSET = BLOCK_ROWS // 8 // 8
_MAX_UNFACTORED_BOUNDS = 6000  # more bitsets than this overflow the L2 cache
_LEAF_PADDING = 32  # the vector lookup loads full registers past a small tree's leaves


@dataclass(frozen=True)
class LeafEncoding:
    """A forest's splits, with parents before children, and the leaf codes that they select."""

    code_bits: int
    is_symmetric: bool  # a tree has only `code_bits` conditions, one per bit of the code
    leaf_by_code: np.ndarray  # per tree and code: the leaf node, or LEAF if there is none
    tree_index: np.ndarray  # per split
    condition_index: np.ndarray
    first_code: np.ndarray  # the code of its first leaf
    right_code: np.ndarray  # the code of its right child's first leaf; if symmetric, its bit

    @property
    def index_in_tree(self) -> np.ndarray:
        """Each split's index among the splits of its tree."""
        return np.arange(len(self.tree_index)) - np.searchsorted(self.tree_index, self.tree_index)


def group_into_passes(forest: Forest) -> Forest:
    """Sort the trees by output offset, and pad each offset's last pass with no-op trees."""
    order, output_offsets = [], []
    for output_offset, trees in group_indices(forest.output_offset):
        padding = -len(trees) % TREES_PER_PASS
        order += [*forest.roots[trees].tolist(), *[LEAF] * padding]
        output_offsets += [output_offset] * (len(trees) + padding)
    roots = np.array(order)
    padding_count = int((roots == LEAF).sum())
    roots[roots == LEAF] = len(forest.condition_index) + np.arange(padding_count)

    def pad_nodes(values: np.ndarray, fill_value: float) -> np.ndarray:
        return np.concatenate(
            [values, np.full((padding_count, *values.shape[1:]), fill_value, values.dtype)]
        )

    return replace(
        forest,
        roots=roots,
        output_offset=np.array(output_offsets),
        condition_index=pad_nodes(forest.condition_index, LEAF),
        left=pad_nodes(forest.left, 0),
        right=pad_nodes(forest.right, 0),
        value=pad_nodes(forest.value, -0.0),  # adding -0.0 changes no number, not even -0.0
        source_node=pad_nodes(forest.source_node, LEAF),
        samples=pad_nodes(forest.samples, 1),
        impurity=pad_nodes(forest.impurity, 0),
    ).renumber_nodes()


def encode_leaves(forest: Forest) -> LeafEncoding:
    """Use a Gray code of the leaf index or, if each tree has few conditions, a bit for each."""
    tree_count = len(forest.roots)
    code_bits = max(1, int(forest.leaf_count[forest.roots].max() - 1).bit_length())
    splits = np.flatnonzero(forest.condition_index != LEAF)
    tree_index, condition_index = forest.tree_index[splits], forest.condition_index[splits]
    _, distinct, inverse = np.unique(
        condition_index * tree_count + tree_index, return_index=True, return_inverse=True
    )
    counts = np.bincount(tree_index[distinct], minlength=tree_count)
    if counts.max() > max(code_bits, 5):
        gray_code = forest.first_leaf ^ (forest.first_leaf >> 1)
        leaf_by_code = np.full((tree_count, 1 << code_bits), LEAF)
        leaf_by_code[forest.tree_index[forest.leaves], gray_code[forest.leaves]] = forest.leaves
        first_code, right_code = gray_code[splits], gray_code[forest.right[splits]]
        return LeafEncoding(
            code_bits, False, leaf_by_code, tree_index, condition_index, first_code, right_code
        )

    code_bits = max(1, int(counts.max()))
    bit_index = np.zeros(len(distinct), dtype=np.int64)
    bit_index[np.argsort(tree_index[distinct], kind="stable")] = expand_ranges(
        np.zeros_like(counts), counts
    )
    tree_conditions = np.full((tree_count, code_bits), LEAF)
    tree_conditions[tree_index[distinct], bit_index] = condition_index[distinct]
    bit_mask = np.zeros(len(forest.condition_index), dtype=np.int64)
    bit_mask[splits] = 1 << bit_index[inverse]
    nodes = np.repeat(forest.roots[:, None], 1 << code_bits, axis=1)
    for _ in forest.nodes_by_depth[1:]:
        child = forest.left[nodes] + (bit_mask[nodes] & np.arange(1 << code_bits) > 0)
        nodes = np.where(forest.condition_index[nodes] == LEAF, nodes, child)
    tree_index, bit_index = np.divmod(np.arange(tree_conditions.size), code_bits)
    return LeafEncoding(
        code_bits, True, nodes, tree_index, tree_conditions.ravel(), 0 * bit_index, 1 << bit_index
    )


def gather_leaf_values(forest: Forest, encoding: LeafEncoding) -> np.ndarray:
    values = np.where(
        encoding.leaf_by_code[..., None] == LEAF, 0.0, forest.value[encoding.leaf_by_code]
    )
    return np.append(values, np.zeros(_LEAF_PADDING))


def lower(ranked: QuantizedModel, encoding: LeafEncoding) -> tuple[Tables, dict[str, np.ndarray]]:
    """Return the tables, and extra fields for the table of columns.

    Bitsets 0 and 1 are empty. Then each column has the bitsets of its ranks, and one for each
    precomputed condition: a condition that a step cannot evaluate from the rank bitsets alone.
    """
    bound_counts, crossing_counts = ranked.bound_counts, ranked.crossing_count
    is_factored = bool(bound_counts.sum() > max(_MAX_UNFACTORED_BOUNDS, 128 * len(bound_counts)))
    first_rank, last_rank = ranked.compute_right_intervals()
    if is_factored:
        # A step can also exclude rank 0, with a precomputed crossing at rank 1 for each column.
        excludes_rank_zero = (crossing_counts == 2) & (first_rank == 1)
        precomputed = np.flatnonzero((crossing_counts > 1) & ~excludes_rank_zero)
        split_columns = np.flatnonzero(bound_counts)
        column = np.append(ranked.column[precomputed], split_columns)
        counts = np.append(crossing_counts[precomputed], np.ones_like(split_columns))
        crossings = np.append(ranked.get_crossings(precomputed), np.ones_like(split_columns))
        low_bits = np.array([int(count).bit_length() // 2 for count in bound_counts])
        high_bitset_counts = (bound_counts >> low_bits) + 2
        rank_bitset_counts, pair_counts = high_bitset_counts + (1 << low_bits), counts
    else:
        precomputed = np.flatnonzero(crossing_counts > 1)
        column, counts = ranked.column[precomputed], crossing_counts[precomputed]
        crossings = ranked.get_crossings(precomputed)
        rank_bitset_counts, pair_counts = bound_counts + 1, (counts + 1) // 2

    # Conditions with equal pair counts are adjacent, so the loop's exit branch is predictable.
    order = np.lexsort((pair_counts, column))
    precomputed_counts = np.bincount(column, minlength=len(bound_counts))
    bitset_offsets = 2 + compute_offsets(rank_bitset_counts + precomputed_counts)
    precomputed_bitset, pair_offsets = np.zeros((2, len(order)), dtype=np.int64)
    precomputed_bitset[order] = expand_ranges(
        bitset_offsets + rank_bitset_counts, precomputed_counts
    )
    pair_offsets[order] = compute_offsets(pair_counts[order])
    operand_pairs = np.zeros((pair_counts.sum(), 2), dtype=np.int64)
    if is_factored:

        def factor_ranks(ranks: np.ndarray, column_index: np.ndarray) -> np.ndarray:
            high, low = np.divmod(ranks, 1 << low_bits[column_index])
            high_offset = bitset_offsets[column_index]
            low_offset = high_offset + high_bitset_counts[column_index]
            return np.stack([high_offset + high, low_offset + low], axis=1)

        operand_pairs[expand_ranges(pair_offsets, pair_counts)] = factor_ranks(
            crossings, column.repeat(counts)
        )
        condition_factors = factor_ranks(
            np.where(excludes_rank_zero, last_rank, first_rank), ranked.column
        )
        high, low = (condition_factors * (excludes_rank_zero | (crossing_counts == 1))[:, None]).T
        present_bitset = np.zeros_like(bound_counts)
        present_bitset[split_columns] = precomputed_bitset[len(precomputed) :]
        operands = {
            "condition": present_bitset[ranked.column] * excludes_rank_zero,
            "high": high,
            "low": low,
        }
    else:
        crossing_bitsets = crossings + bitset_offsets[column].repeat(counts)
        operand_pairs.ravel()[expand_ranges(2 * pair_offsets, counts)] = crossing_bitsets
        operands = {
            "condition": (bitset_offsets[ranked.column] + first_rank) * (crossing_counts > 0)
        }
    operands["condition"][precomputed] = precomputed_bitset[: len(precomputed)]

    column, pair_counts = column[order], pair_counts[order]
    run_starts = np.flatnonzero(np.diff(column, prepend=-1) | np.diff(pair_counts, prepend=-1))
    runs = {
        "condition_count": np.diff(run_starts, append=len(order)),
        "pair_count": pair_counts[run_starts],
    }
    tables = Tables(
        {
            "operands": downcast_integers(operand_pairs.ravel() * _WORDS_PER_BITSET),
            "runs": build_struct_array(runs),
            "steps": build_struct_array(_build_step_fields(ranked.forest, encoding, operands)),
        },
        {
            "TREES_PER_PASS": TREES_PER_PASS,
            "LEAF_BITS": encoding.code_bits,
            "LEAF_CAPACITY": 1 << encoding.code_bits,
            "IS_SYMMETRIC": int(encoding.is_symmetric),
            "IS_FACTORED": int(is_factored),
            "BITSET_COUNT": 2 + int((rank_bitset_counts + precomputed_counts).sum()),
        },
    )
    run_counts = np.bincount(column[run_starts], minlength=len(bound_counts))
    return tables, {"bound_count": bound_counts, "run_count": run_counts}


def _build_step_fields(
    forest: Forest, encoding: LeafEncoding, operands: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    fields = {
        name: per_condition[encoding.condition_index] for name, per_condition in operands.items()
    }
    if not encoding.is_symmetric:
        splits = np.flatnonzero(forest.condition_index != LEAF)
        bitset_offsets = encoding.tree_index % TREES_PER_PASS * ((1 << encoding.code_bits) + 1)
        fields["first"] = bitset_offsets + forest.first_leaf[splits]
        fields["middle"] = bitset_offsets + forest.first_leaf[forest.right[splits]]
        fields["end"] = fields["first"] + forest.leaf_count[splits]
        # Interleave the trees of a pass, so that a step seldom depends on the previous one.
        order = np.lexsort((encoding.index_in_tree, encoding.tree_index // TREES_PER_PASS))
        fields = {name: values[order] for name, values in fields.items()}
    return {name: values * _WORDS_PER_BITSET for name, values in fields.items()}
