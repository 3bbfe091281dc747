"""Trees as one ONNX node: TreeEnsemble from ml opset 5, and TreeEnsembleRegressor before it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import AttributeProto

from treec.ir import Forest
from treec.ir.conditions import compute_offsets, expand_ranges
from treec.ir.floats import FLOAT32
from treec.ir.forest import LEAF
from treec.targets.onnx.graph import LOCAL_DOMAIN, ML_DOMAIN, GraphBuilder, make_tensor
from treec.targets.onnx.splits import LoweredSplits

_BRANCH_LEQ, _BRANCH_EQ = 0, 4  # TreeEnsemble's node modes
# onnxruntime 1.21 mistakes a root for a leaf if its children, a leaf and a split, have the same id.
# With this many unused leaves first, a tree's leaf ids exceed the ids of its root's children.
_PADDING_LEAF_COUNT = 2
_FUNCTION_NAME = "Trees"


@dataclass(frozen=True)
class EnsembleBuilder:
    """Adds ensemble nodes to `graph`. A target is a column of such a node's output."""

    graph: GraphBuilder
    splits: LoweredSplits
    forest: Forest  # each tree's nodes are contiguous, with the root first

    def add_summed_trees(self, weights: np.ndarray, targets: np.ndarray) -> str:
        """Return the accumulators, where leaf i adds `weights[i]` to accumulator `targets[i]`."""
        nodes = np.arange(len(weights))
        target_count = len(self.forest.base_score)
        return self._add_node(nodes, self._tree_sizes, weights, targets, target_count)

    def add_separate_trees(self, trees: np.ndarray, weights: np.ndarray) -> str:
        """Return each tree's leaf weight, with shape [N, len(trees)]. `weights` is per node."""
        tree_sizes = self._tree_sizes[trees]
        nodes = expand_ranges(self.forest.roots[trees], tree_sizes)
        targets = np.repeat(np.arange(len(trees)), tree_sizes)
        return self._add_node(nodes, tree_sizes, weights[nodes], targets, len(trees))

    def define_function(
        self, weights: np.ndarray
    ) -> Callable[[GraphBuilder, str, np.ndarray, int], str]:
        """Store all trees once as an ONNX function, and return a callable that adds a call."""
        nodes = np.arange(len(weights))
        attributes, leaves = self._build_attributes(nodes, self._tree_sizes, weights)
        parameter_types = {"n_targets": AttributeProto.INT, "leaf_targetids": AttributeProto.INTS}
        self.graph.define_function(
            _FUNCTION_NAME, "TreeEnsemble", ML_DOMAIN, parameter_types, **attributes
        )

        def add_call(
            graph: GraphBuilder, feature_matrix: str, tree_targets: np.ndarray, target_count: int
        ) -> str:
            return graph.add_node(
                _FUNCTION_NAME,
                feature_matrix,
                domain=LOCAL_DOMAIN,
                n_targets=target_count,
                leaf_targetids=tree_targets[self.forest.tree_index[leaves]],
            )

        return add_call

    @property
    def _tree_sizes(self) -> np.ndarray:
        return np.diff(self.forest.roots, append=len(self.forest.condition_index))

    def _add_node(
        self,
        nodes: np.ndarray,
        tree_sizes: np.ndarray,
        weights: np.ndarray,
        targets: np.ndarray,
        target_count: int,
    ) -> str:
        """Add the ensemble of the forest's `nodes`. `weights` and `targets` align with `nodes`."""
        if self.graph.opsets.ml < 5:
            return self._add_regressor_node(nodes, tree_sizes, weights, targets, target_count)
        attributes, leaves = self._build_attributes(nodes, tree_sizes, weights)
        attributes |= {"n_targets": target_count, "leaf_targetids": targets[leaves]}
        return self.graph.add_node(
            "TreeEnsemble", self.splits.feature_matrix, domain=ML_DOMAIN, **attributes
        )

    def _build_attributes(
        self, nodes: np.ndarray, tree_sizes: np.ndarray, weights: np.ndarray
    ) -> tuple[dict[str, Any], np.ndarray]:
        """Return TreeEnsemble's attributes except the targets, and each leaf's index in `nodes`."""
        splits = self.splits
        is_leaf = self.forest.condition_index[nodes] == LEAF
        # A root must be a split, so a single-leaf tree becomes a split with two copies of the leaf.
        is_root_leaf = np.zeros(len(nodes), bool)
        is_root_leaf[compute_offsets(tree_sizes)[tree_sizes == 1]] = True
        is_split = ~is_leaf | is_root_leaf
        leaf_copies = is_leaf.astype(np.int64) + is_root_leaf
        split_ids = compute_offsets(is_split)
        node_ids = np.where(is_leaf, compute_offsets(leaf_copies) + _PADDING_LEAF_COUNT, split_ids)
        leaf_copies[np.argmax(is_leaf)] += _PADDING_LEAF_COUNT
        leaves = np.repeat(np.arange(len(nodes)), leaf_copies)

        split_indices = np.flatnonzero(is_split)
        split_nodes, is_dummy_split = nodes[split_indices], is_root_leaf[split_indices]
        true_children, false_children = (
            split_indices + np.where(is_dummy_split, 0, children[split_nodes] - split_nodes)
            for children in (splits.true_child, splits.false_child)
        )
        modes = np.where(splits.is_equality[split_nodes], _BRANCH_EQ, _BRANCH_LEQ)
        attributes = {
            "tree_roots": split_ids[compute_offsets(tree_sizes)],
            "nodes_featureids": splits.feature[split_nodes],
            "nodes_modes": make_tensor(modes.astype(np.uint8)),
            "nodes_splits": make_tensor(splits.threshold[split_nodes]),
            "nodes_truenodeids": node_ids[true_children],
            "nodes_trueleafs": is_leaf[true_children],
            "nodes_falsenodeids": node_ids[false_children] + is_dummy_split,
            "nodes_falseleafs": is_leaf[false_children],
            "leaf_weights": make_tensor(weights[leaves].astype(splits.threshold.dtype)),
        }
        missing_is_true = splits.missing_is_true[split_nodes]
        if missing_is_true.any():
            attributes["nodes_missing_value_tracks_true"] = missing_is_true
        return attributes, leaves

    def _add_regressor_node(
        self,
        nodes: np.ndarray,
        tree_sizes: np.ndarray,
        weights: np.ndarray,
        targets: np.ndarray,
        target_count: int,
    ) -> str:
        splits = self.splits
        is_leaf = self.forest.condition_index[nodes] == LEAF
        tree_ids = np.repeat(np.arange(len(tree_sizes)), tree_sizes)
        roots = nodes[compute_offsets(tree_sizes)][tree_ids]
        modes = np.array([b"BRANCH_LEQ", b"BRANCH_EQ", b"LEAF"], dtype=object)
        thresholds = np.where(is_leaf, 0, splits.threshold[nodes])
        if thresholds.dtype == FLOAT32:
            float_attributes = {
                "nodes_values": thresholds.tolist(),
                "target_weights": weights[is_leaf].tolist(),
            }
        else:
            float_attributes = {
                "nodes_values_as_tensor": make_tensor(thresholds),
                "target_weights_as_tensor": make_tensor(weights[is_leaf]),
            }
        return self.graph.add_node(
            "TreeEnsembleRegressor",
            splits.feature_matrix,
            domain=ML_DOMAIN,
            n_targets=target_count,
            nodes_treeids=tree_ids,
            nodes_nodeids=nodes - roots,
            nodes_featureids=splits.feature[nodes],
            nodes_modes=modes[np.where(is_leaf, 2, splits.is_equality[nodes])].tolist(),
            nodes_truenodeids=np.where(is_leaf, 0, splits.true_child[nodes] - roots),
            nodes_falsenodeids=np.where(is_leaf, 0, splits.false_child[nodes] - roots),
            nodes_missing_value_tracks_true=splits.missing_is_true[nodes],
            target_treeids=tree_ids[is_leaf],
            target_nodeids=(nodes - roots)[is_leaf],
            target_ids=targets[is_leaf],
            **float_attributes,
        )
