"""Branch-free tree traversal with bitmasks, for vectorized engines.

Each leaf is a bit, and several small trees share a 64-bit word. A feature value eliminates the
leaves on the other side of every split on its column, and that set depends only on the value's rank
among the column's thresholds. So a word is the AND of one lookup per column, and one bit per tree
remains set.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from treec.ir import Model
from treec.ir.conditions import expand_ranges, group_indices
from treec.ir.forest import LEAF
from treec.targets.sql.conditions import SqlConditions
from treec.targets.sql.ctes import CteBuilder

_WORD_BITS = 64
_MAX_LOOKUPS_PER_SPLIT = 0.5
_MAX_ENTRIES_PER_SPLIT = 40  # array entries add to the query planning time
# The sign bit is never stored, so that no subtraction overflows. If its leaf is the one reached,
# the borrow sets the lower bits as if the sign bit had been set.
_NON_SIGN_BITS = 2**63 - 1

_WordLayout = dict[int, int]  # tree index → the offset of its lowest bit


class BitmaskLowering:
    def __init__(self, model: Model, trees: Sequence[int]) -> None:
        self._model = model
        forest = model.forest
        self._split_nodes = np.flatnonzero(
            (forest.condition_index != LEAF) & np.isin(forest.tree_index, trees)
        )
        self._splits_by_tree = {
            tree: self._split_nodes[group]
            for tree, group in group_indices(forest.tree_index[self._split_nodes])
        }
        self._layouts = list(self._pack_trees(self._splits_by_tree))

    @cached_property
    def _thresholds(self) -> dict[int, np.ndarray]:
        """The sorted unique thresholds of each column that the trees split on."""
        conditions = self._model.conditions
        indices = np.unique(self._model.forest.condition_index[self._split_nodes])
        thresholds = {}
        for column, group in group_indices(conditions.column[indices]):
            offsets = conditions.threshold_offset[indices[group]]
            counts = conditions.threshold_count[indices[group]]
            thresholds[column] = np.unique(conditions.thresholds[expand_ranges(offsets, counts)])
        return thresholds

    def is_profitable(self) -> bool:
        """Return whether bitmasks should be faster than CASE, whose cost is per split."""
        if not self._layouts or max(map(self._count_leaves, self._splits_by_tree)) > _WORD_BITS:
            return False
        forest, nodes = self._model.forest, self._split_nodes
        columns = self._model.conditions.column[forest.condition_index[nodes]].tolist()
        word_by_tree = {tree: word for word, layout in enumerate(self._layouts) for tree in layout}
        words = map(word_by_tree.get, forest.tree_index[nodes].tolist())
        lookups = set(zip(words, columns, strict=True))
        entry_count = sum(len(self._thresholds[column]) + 2 for _, column in lookups)
        max_lookups = _MAX_LOOKUPS_PER_SPLIT * len(nodes)
        max_entries = _MAX_ENTRIES_PER_SPLIT * len(nodes)
        return len(lookups) <= max_lookups and entry_count <= max_entries

    def add_leaf_indices(
        self, builder: CteBuilder, conditions: SqlConditions
    ) -> tuple[dict[int, str], list[str]]:
        """Return the 1-based leaf index of each tree that has a split, and the columns read."""
        dialect = builder.dialect
        word_columns = self._add_words(builder, conditions)
        # Subtracting a tree's lowest bit sets the bits below its leaf, which are then counted.
        filled_words = []
        for word, layout in zip(word_columns, self._layouts, strict=True):
            lowest_bits = dialect.format_bitmask(sum(1 << offset for offset in layout.values()))
            filled = dialect.format_bitwise("|", [word, f"({word} - {lowest_bits})"])
            filled_words.append((f"bits_{min(layout)}", filled))
        filled_columns = builder.add_columns("bits", filled_words, word_columns)
        leaf_indices = {}
        for column, layout in zip(filled_columns, self._layouts, strict=True):
            for tree, offset in layout.items():
                tree_bits = column
                if len(layout) > 1:
                    mask = _to_int64(((1 << self._count_leaves(tree)) - 1) << offset)
                    tree_bits = dialect.format_bitwise("&", [column, dialect.format_bitmask(mask)])
                leaf_indices[tree] = f"{dialect.bit_count_function}({tree_bits})"
        return leaf_indices, filled_columns

    def _add_words(self, builder: CteBuilder, conditions: SqlConditions) -> list[str]:
        """Add a column for each word, in which the bit of each tree's reached leaf is set."""
        dialect = builder.dialect
        ranks = [
            (f"rank_{column}", _format_rank(conditions, column, thresholds))
            for column, thresholds in self._thresholds.items()
        ]
        variables = [conditions.variables[column] for column in self._thresholds]
        rank_columns = builder.add_expensive_columns("ranks", ranks, variables)

        word_masks = [self._compute_masks(layout) for layout in self._layouts]
        arrays = {
            rank_column: [masks[column] for masks in word_masks if column in masks]
            for column, rank_column in zip(self._thresholds, rank_columns, strict=True)
        }
        lookups, dependencies = builder.add_array_lookups(
            "masks", arrays, dialect.format_bitmask_array
        )
        # Each column has one lookup for each word that reads it, in word order.
        remaining_lookups = dict(zip(self._thresholds, map(iter, lookups), strict=True))
        words = []
        for layout, masks in zip(self._layouts, word_masks, strict=True):
            operands = [next(remaining_lookups[column]) for column in masks]
            words.append((f"word_{min(layout)}", dialect.format_bitwise("&", operands)))
        return builder.add_expensive_columns("words", words, dependencies)

    def _count_leaves(self, tree: int) -> int:
        forest = self._model.forest
        return int(forest.leaf_count[forest.roots[tree]])

    def _pack_trees(self, trees: Iterable[int]) -> Iterator[_WordLayout]:
        layout: _WordLayout = {}
        offset = 0
        for tree in trees:
            if offset + self._count_leaves(tree) > _WORD_BITS:
                yield layout
                layout, offset = {}, 0
            layout[tree] = offset
            offset += self._count_leaves(tree)
        if layout:
            yield layout

    def _compute_masks(self, layout: _WordLayout) -> dict[int, list[int]]:
        """Return the mask of reachable leaves for each rank of each column that a word reads."""
        forest, conditions = self._model.forest, self._model.conditions
        tree_splits = [self._splits_by_tree[tree] for tree in layout]
        nodes = np.concatenate(tree_splits)
        offsets = np.repeat(list(layout.values()), list(map(len, tree_splits)))

        def compute_subtree_masks(children: np.ndarray) -> np.ndarray:
            ones = (np.uint64(1) << forest.leaf_count[children].astype(np.uint64)) - np.uint64(1)
            return ones << (forest.first_leaf[children] + offsets).astype(np.uint64)

        left_masks = compute_subtree_masks(forest.left[nodes])
        right_masks = compute_subtree_masks(forest.right[nodes])
        all_leaves = np.bitwise_or.reduce(left_masks | right_masks) & np.uint64(_NON_SIGN_BITS)
        masks = {}
        for column, group in group_indices(conditions.column[forest.condition_index[nodes]]):
            values = np.append(self._thresholds[column], [np.inf, np.nan])  # one for each rank
            indices = np.repeat(forest.condition_index[nodes[group]], len(values))
            goes_left = conditions.goes_left(indices, np.tile(values, len(group)))
            eliminated = np.where(
                goes_left.reshape(len(group), -1), right_masks[group, None], left_masks[group, None]
            )
            masks[column] = (all_leaves & ~np.bitwise_or.reduce(eliminated)).tolist()
        return masks


def _to_int64(unsigned: int) -> int:
    return unsigned - 2**64 if unsigned >= 2**63 else unsigned


def _format_rank(conditions: SqlConditions, index: int, thresholds: np.ndarray) -> str:
    """Return 1 plus the number of `thresholds` below column `index`. Missing values rank last."""
    variable, column = conditions.variables[index], conditions.model.columns[index]
    if not column.is_string:
        return conditions.dialect.format_rank(variable, thresholds.tolist())
    codes = np.arange(len(column.codes) + 1)
    *ranks, unknown_rank = (1 + np.searchsorted(thresholds, codes)).tolist()
    mapping = {
        conditions.format_category(index, code): rank
        for code, rank in enumerate(ranks)
        if rank != unknown_rank
    }
    lookup = conditions.dialect.format_lookup(variable, mapping, unknown_rank)
    return f"CASE WHEN {variable} IS NULL THEN {len(thresholds) + 2} ELSE {lookup} END"
