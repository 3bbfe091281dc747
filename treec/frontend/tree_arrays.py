"""A library's trees as flat arrays, before preprocessing is folded into their splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from treec.errors import InvalidModelError
from treec.frontend.limits import check_node_count
from treec.ir.conditions import compute_offsets
from treec.ir.forest import LEAF


@dataclass(frozen=True)
class TreeArrays:
    """Concatenated trees. A row goes left if its feature value is at most the threshold."""

    # Per tree:
    node_counts: np.ndarray  # the number of nodes; the first node is the root
    output_offset: np.ndarray
    # Per node:
    feature: np.ndarray  # a column index of the SymbolicMatrix, or LEAF
    threshold: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray  # relative to the tree's root
    right: np.ndarray
    value: np.ndarray
    samples: np.ndarray | None = None
    impurity: np.ndarray | None = None
    source_node: np.ndarray | None = None  # the library's node IDs, if they differ from the indices
    category_sets: dict[int, np.ndarray] = field(
        default_factory=dict
    )  # node → the values that go left

    def validate(self, feature_count: int) -> None:
        """Reject arrays that are not trees, before any native code follows their indices."""
        defect = self._find_defect(feature_count)
        if defect is not None:
            raise InvalidModelError(
                f"The trees are corrupt: {defect}. Fit and save the model again."
            )

    def _find_defect(self, feature_count: int) -> str | None:
        splits = np.flatnonzero(self.feature != LEAF)
        node_counts = np.repeat(self.node_counts, self.node_counts)[splits]
        roots = np.repeat(compute_offsets(self.node_counts), self.node_counts)[splits]
        children = np.stack([self.left[splits], self.right[splits]])
        if not self.node_counts.all():
            return "a tree has no nodes"
        if ((children <= 0) | (children >= node_counts)).any():
            return "a node's child lies outside its tree"
        children = children + roots
        if np.bincount(children.ravel(), minlength=1).max() > 1:
            return "a node has two parents"
        if children.size != len(self.feature) - len(self.node_counts):
            return "a node has no parent"
        if (children <= splits).any() and self._has_cycle(splits, children):
            return "some nodes form a cycle"
        if ((self.feature < LEAF) | (self.feature >= feature_count)).any():
            return "a split tests a column that does not exist"
        if np.isnan(self.threshold[splits]).any():
            return "a threshold is NaN"
        if not np.isfinite(self.value[self.feature == LEAF]).all():
            return "a leaf is not a finite number"
        return None

    def _has_cycle(self, splits: np.ndarray, children: np.ndarray) -> bool:
        """Detect a cycle by pointer jumping, which otherwise takes every node to its root.

        Each node other than a root must have exactly one parent.
        """
        ancestors = np.arange(len(self.feature))
        ancestors[children] = splits
        for _ in range(int(self.node_counts.max()).bit_length()):
            ancestors = ancestors[ancestors]
        return bool(
            (ancestors != np.repeat(compute_offsets(self.node_counts), self.node_counts)).any()
        )

    def _split_by_output(self) -> list["TreeArrays"]:
        """Return a copy of the trees for each leaf value, with leaves of width 1."""
        return [
            replace(
                self,
                output_offset=self.output_offset + index,
                value=self.value[:, index : index + 1],
            )
            for index in range(self.value.shape[1])
        ]

    @staticmethod
    def concatenate(ensembles: Sequence["TreeArrays"]) -> "TreeArrays":
        """Join `ensembles`. If their leaves differ in width, each leaf value gets its own tree."""
        node_count, value_count = np.sum(
            [(len(trees.value), trees.value.size) for trees in ensembles], axis=0
        )
        if len({trees.value.shape[1] for trees in ensembles}) > 1:
            check_node_count(value_count, 1)
            ensembles = [copy for trees in ensembles for copy in trees._split_by_output()]
        else:
            check_node_count(node_count, ensembles[0].value.shape[1])
        if len(ensembles) == 1:
            return ensembles[0]

        def join_field(get_field: Callable[["TreeArrays"], np.ndarray | None]) -> np.ndarray:
            arrays = []
            for trees in ensembles:
                array = get_field(trees)
                arrays.append(np.full(len(trees.feature), np.nan) if array is None else array)
            return np.concatenate(arrays)

        offsets = compute_offsets(np.array([len(trees.feature) for trees in ensembles]))
        return TreeArrays(
            node_counts=join_field(lambda trees: trees.node_counts),
            output_offset=join_field(lambda trees: trees.output_offset),
            feature=join_field(lambda trees: trees.feature),
            threshold=join_field(lambda trees: trees.threshold),
            missing_left=join_field(lambda trees: trees.missing_left),
            left=join_field(lambda trees: trees.left),
            right=join_field(lambda trees: trees.right),
            value=join_field(lambda trees: trees.value),
            samples=join_field(lambda trees: trees.samples),
            impurity=join_field(lambda trees: trees.impurity),
            source_node=join_field(lambda trees: trees.source_node),
            category_sets={
                offset + node: members
                for offset, trees in zip(offsets.tolist(), ensembles, strict=True)
                for node, members in trees.category_sets.items()
            },
        )
