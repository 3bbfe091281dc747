"""A model's trees as flat arrays. Traversals go one depth at a time and never recurse."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from treec.ir.conditions import compute_offsets
from treec.ir.floats import FLOAT32, cast

LEAF = -1


@dataclass(frozen=True)
class Forest:
    """The trees of a model, and the accumulators that sum their leaves.

    Each accumulator starts at its `base_score`. In tree order, tree `t` adds the `width` values of
    its leaf to the accumulators that start at `output_offset[t]`. Node indices are global: they
    index the per-node arrays, which all trees share.

    Attributes:
        base_score: Per accumulator, its initial value.
        accumulate_float32: Per accumulator, whether it is rounded to float32 after each tree.
        roots: Per tree, the index of its root node.
        output_offset: Per tree, the index of the first accumulator that it adds to.
        condition_index: Per node, an index into `Model.conditions`, or `LEAF`.
        left: Per split node, the child for rows that satisfy the condition.
        right: Per split node, the child for the other rows.
        value: Per node, a row of `width` values. Only leaves contribute to predictions.
        source_node: Per node, its index within its tree in the source library.
        samples: Per node, the count or weight of its training rows, or NaN if that is not stored.
        impurity: Per node, its impurity, or NaN if that is not stored.
    """

    base_score: np.ndarray
    accumulate_float32: np.ndarray
    roots: np.ndarray
    output_offset: np.ndarray
    condition_index: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    source_node: np.ndarray
    samples: np.ndarray
    impurity: np.ndarray

    @property
    def width(self) -> int:
        """The number of values per leaf."""
        return int(self.value.shape[1])

    @cached_property
    def nodes_by_depth(self) -> list[np.ndarray]:
        """The nodes at each depth. Siblings are adjacent, left before right."""
        nodes_by_depth = [self.roots]
        splits = self.select_splits(self.roots)
        while splits.size:
            children = np.stack([self.left[splits], self.right[splits]], axis=1).ravel()
            nodes_by_depth.append(children)
            splits = self.select_splits(children)
        return nodes_by_depth

    @cached_property
    def tree_index(self) -> np.ndarray:
        """Per node, the index of its tree."""
        tree_index = np.zeros(len(self.condition_index), dtype=np.int64)
        tree_index[self.roots] = np.arange(len(self.roots))
        for splits in map(self.select_splits, self.nodes_by_depth):
            tree_index[self.left[splits]] = tree_index[self.right[splits]] = tree_index[splits]
        return tree_index

    @cached_property
    def leaf_count(self) -> np.ndarray:
        """Per node, the number of leaves in its subtree."""
        leaf_count = np.ones(len(self.condition_index), dtype=np.int64)
        for splits in map(self.select_splits, reversed(self.nodes_by_depth)):
            leaf_count[splits] = leaf_count[self.left[splits]] + leaf_count[self.right[splits]]
        return leaf_count

    @cached_property
    def first_leaf(self) -> np.ndarray:
        """Per node, the position of its leftmost leaf among its tree's leaves, from the left."""
        first_leaf = np.zeros(len(self.condition_index), dtype=np.int64)
        for splits in map(self.select_splits, self.nodes_by_depth):
            first_leaf[self.left[splits]] = first_leaf[splits]
            first_leaf[self.right[splits]] = first_leaf[splits] + self.leaf_count[self.left[splits]]
        return first_leaf

    @cached_property
    def leaves(self) -> np.ndarray:
        """The leaf nodes, tree by tree and from left to right."""
        nodes = np.flatnonzero(self.condition_index == LEAF)
        tree_offsets = compute_offsets(self.leaf_count[self.roots])
        leaves = np.empty_like(nodes)
        leaves[tree_offsets[self.tree_index[nodes]] + self.first_leaf[nodes]] = nodes
        return leaves

    def accumulate_tree(self, accumulators: np.ndarray, tree: int, leaves: np.ndarray) -> None:
        """Add the values of `leaves[i]`, a leaf of `tree`, to `accumulators[i]` in place."""
        offset = self.output_offset[tree]
        tree_accumulators = accumulators[:, offset : offset + self.width]
        tree_accumulators += self.value[leaves]
        if self.accumulate_float32[offset]:
            tree_accumulators[:] = cast(tree_accumulators, FLOAT32)

    def select_splits(self, nodes: np.ndarray) -> np.ndarray:
        """Return the `nodes` that are not leaves."""
        return nodes[self.condition_index[nodes] != LEAF]

    def swap_children(self, mask: np.ndarray) -> "Forest":
        """Return a forest in which `left` and `right` are exchanged at the nodes in `mask`."""
        left = np.where(mask, self.right, self.left)
        right = np.where(mask, self.left, self.right)
        return replace(self, left=left, right=right)

    def drop_nodes(self) -> "Forest":
        """Return only the accumulators, for a caller that holds the trees in another form."""
        arrays = {field.name: getattr(self, field.name)[:0].copy() for field in fields(self)}
        empty_forest = replace(self, **arrays)
        return replace(
            empty_forest, base_score=self.base_score, accumulate_float32=self.accumulate_float32
        )

    def renumber_nodes(self) -> "Forest":
        """Return the reachable nodes, tree by tree and breadth first, so `right == left + 1`."""
        order = np.concatenate(self.nodes_by_depth)
        tree_index = self.tree_index[order].astype(np.min_scalar_type(len(self.roots)))
        order = order[np.argsort(tree_index, kind="stable")]
        new_index = np.zeros(len(self.condition_index), dtype=np.int64)
        new_index[order] = np.arange(len(order))
        return replace(
            self,
            roots=new_index[self.roots],
            condition_index=self.condition_index[order],
            left=new_index[self.left[order]],
            right=new_index[self.right[order]],
            value=self.value[order],
            source_node=self.source_node[order],
            samples=self.samples[order],
            impurity=self.impurity[order],
        )
