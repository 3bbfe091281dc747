"""Read the arrays of scikit-learn's `Tree`, which its trees, forests and GradientBoosting share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from treec.errors import InvalidModelError, UnsupportedModelError
from treec.frontend.limits import check_node_count
from treec.frontend.readers.categories import find_set_bits
from treec.frontend.registry import get_class_key
from treec.frontend.tree_arrays import TreeArrays
from treec.ir.conditions import compute_offsets
from treec.ir.floats import invert_float32_cast
from treec.ir.forest import LEAF

CATEGORICAL_NODE_FIELDS = {"split_kind", "left_cat_bitset"}  # since 1.10
_NODE_FIELDS = {
    "left_child",
    "right_child",
    "feature",
    "threshold",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
    *CATEGORICAL_NODE_FIELDS,
}
LEAF_SPLIT, NUMERIC_SPLIT, _BITSET_SPLIT, _HASH_SPLIT = -1, 0, 1, 2  # values of `split_kind`
_TREE_CLASS_KEYS = {
    f"sklearn.{kind}Tree{task}"
    for kind in ("Decision", "Extra")
    for task in ("Classifier", "Regressor")
}


def check_node_fields(nodes: np.ndarray, known_fields: set[str]) -> None:
    unknown_fields = sorted(set(nodes.dtype.names or ()) - known_fields)
    if unknown_fields:
        raise UnsupportedModelError(
            f"The tree nodes have a field that treec does not know: {', '.join(unknown_fields)}. "
            "Upgrade treec, or refit with scikit-learn 1.10."
        )


def read_cart(
    members: Sequence[Any],
    output_offset: np.ndarray,
    class_counts: Sequence[int],
    category_counts: Mapping[int, int] = MappingProxyType({}),
) -> TreeArrays:
    """Read fitted trees. A leaf gets `class_counts[k]` values for output k.

    `category_counts` maps each categorical feature, which holds ordinal codes, to their number.
    """
    trees = read_nodes(members, output_offset, class_counts)
    if not hasattr(members[0].tree_, "split_kind"):
        return trees
    left_categories = {}
    for member, root in zip(members, compute_offsets(trees.node_counts).tolist(), strict=True):
        tree = member.tree_
        split_kinds, features, bitsets = tree.split_kind, tree.feature, tree._left_cat_bitset
        for node in np.flatnonzero(
            (tree.children_left != -1) & (split_kinds != NUMERIC_SPLIT)
        ).tolist():
            if features[node] not in category_counts:
                raise InvalidModelError(
                    f"Invalid model: feature {features[node]} is numeric, but a node splits it "
                    f"with split_kind={split_kinds[node]}. Fit and save the model again."
                )
            category_count = category_counts[features[node]]
            left_categories[root + node] = _get_left_categories(
                split_kinds[node], bitsets[node], category_count
            )
    return replace(trees, category_sets=left_categories)


def _get_left_categories(split_kind: int, bitset: np.ndarray, category_count: int) -> np.ndarray:
    if split_kind == _BITSET_SPLIT:
        return find_set_bits(bitset)
    if split_kind != _HASH_SPLIT:
        raise UnsupportedModelError(f"treec does not know split_kind={split_kind}. Upgrade treec.")
    # The random splitter stores a seed, and routes by the lowest bit of the "lowbias32" hash.
    hashes = np.arange(category_count, dtype=np.uint32) ^ bitset[0]
    hashes = (hashes ^ (hashes >> 16)) * np.uint32(0x7FEB352D)
    hashes = (hashes ^ (hashes >> 15)) * np.uint32(0x846CA68B)
    return np.flatnonzero((hashes ^ (hashes >> 16)) & 1)


def read_nodes(
    members: Sequence[Any], output_offset: np.ndarray, class_counts: Sequence[int]
) -> TreeArrays:
    """Read the node arrays, without the category sets."""
    for member in members:
        if get_class_key(member) not in _TREE_CLASS_KEYS:
            raise UnsupportedModelError(
                f"estimators_ contains a {type(member).__name__}, not a scikit-learn tree. "
                "Refit the model."
            )
    check_node_count(sum(member.tree_.node_count for member in members), sum(class_counts))
    states = [member.tree_.__getstate__() for member in members]
    check_node_fields(states[0]["nodes"], _NODE_FIELDS)

    def concatenate_field(name: str) -> np.ndarray:
        return np.concatenate([state["nodes"][name] for state in states])

    left = concatenate_field("left_child")
    is_split = left != -1
    # scikit-learn casts each feature value to float32 before the comparison.
    threshold = concatenate_field("threshold")
    threshold[is_split] = invert_float32_cast(threshold[is_split])
    padded_values = np.concatenate([state["values"] for state in states])
    feature = concatenate_field("feature")
    # A corrupt split on feature LEAF must fail validation, so it gets another invalid index.
    feature = np.where(feature == LEAF, -2, feature)
    return TreeArrays(
        node_counts=np.array([len(state["nodes"]) for state in states]),
        output_offset=output_offset,
        feature=np.where(is_split, feature, LEAF),
        threshold=threshold,
        missing_left=concatenate_field("missing_go_to_left").astype(bool),
        left=left,
        samples=concatenate_field("n_node_samples").astype(np.float64),
        impurity=concatenate_field("impurity"),
        right=concatenate_field("right_child"),
        value=np.hstack(
            [padded_values[:, output, :count] for output, count in enumerate(class_counts)]
        ),
    )
