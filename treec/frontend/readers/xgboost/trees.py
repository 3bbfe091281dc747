"""Parse and validate one tree of an XGBoost document."""

from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.libraries import Version
from treec.frontend.readers.format_checks import check_format, check_known_fields
from treec.frontend.readers.xgboost import versions
from treec.frontend.readers.xgboost.fields import read_integers
from treec.frontend.tree_arrays import TreeArrays
from treec.ir.conditions import compute_offsets
from treec.ir.floats import FLOAT32, cast, invert_float32_cast, next_down
from treec.ir.forest import LEAF

_TREE_FIELDS = """base_weights categories categories_nodes categories_segments categories_sizes
    default_left id leaf_child_counts leaf_weights left_children loss_changes parents
    right_children split_conditions split_indices split_type sum_hessian tree_param"""
_DELETED_NODE = 2**31 - 1  # the split index of a node that pruning removed
_MAX_CATEGORIES = 2**24
_NUMERICAL_SPLIT, _CATEGORICAL_SPLIT = 0, 1


def parse_tree(
    fields: dict[str, Any], output_offset: int, feature_count: int, version: Version
) -> TreeArrays:
    """Return the tree without its deleted nodes, and with conditions of the form `x <= t`."""
    check_known_fields(fields, _TREE_FIELDS)
    params = fields["tree_param"]
    node_count = int(params["num_nodes"])
    leaf_width = int(params.get("size_leaf_vector", 1))
    left = read_integers(fields, "left_children")
    right = read_integers(fields, "right_children")
    parent = read_integers(fields, "parents")
    feature = read_integers(fields, "split_indices")
    default_left = read_integers(fields, "default_left")
    if "split_type" in fields:
        split_type = read_integers(fields, "split_type")
    else:
        split_type = np.full_like(left, _NUMERICAL_SPLIT)
    conditions = cast(fields["split_conditions"], FLOAT32)
    hessians = cast(fields["sum_hessian"], FLOAT32)

    node_arrays = (left, right, parent, feature, default_left, split_type, conditions, hessians)
    check_format(
        all(array.shape == (node_count,) for array in node_arrays),
        f"a tree has an array whose length is not num_nodes={node_count}",
    )
    check_format(
        int(params["num_feature"]) == feature_count,
        f"a tree's num_feature is not the model's num_feature={feature_count}",
    )
    check_format(
        ((parent[1:] >= 0) & (parent[1:] < node_count)).all(), "a parent index is out of range"
    )
    check_format((feature >= 0).all(), "split_indices has a negative value")
    check_format(not (default_left >> 1).any(), "default_left has a value other than 0 or 1")
    is_unknown_type = (split_type != _NUMERICAL_SPLIT) & (split_type != _CATEGORICAL_SPLIT)
    if is_unknown_type.any():
        raise UnsupportedModelError(
            f"A split has split_type={split_type[is_unknown_type][0]}, which treec does not know. "
            "Upgrade treec."
        )
    is_leaf, is_kept = left == -1, feature != _DELETED_NODE
    # Some of XGBoost's predictors assume that the right child directly follows the left child.
    check_format(
        (right == left + 1)[is_kept & ~is_leaf].all(), "a node's children are not adjacent"
    )
    check_format(leaf_width >= 0, f"size_leaf_vector={leaf_width} is negative")
    if leaf_width > 1:
        leaf_indices = np.where(is_leaf, right, 0)
        check_format((leaf_indices >= 0).all(), "a leaf has a negative index into leaf_weights")
        value = cast(fields["leaf_weights"], FLOAT32).reshape(-1, leaf_width)[leaf_indices]
    else:
        value = np.where(is_leaf, conditions, 0)[:, None]

    # XGBoost sends a set's members right and treec sends them left, so the children are swapped.
    is_categorical = (split_type == _CATEGORICAL_SPLIT) & ~is_leaf
    category_sets = _parse_category_sets(fields, node_count)
    is_swapped = is_categorical.copy()
    if versions.DEFAULTS_UNSEEN_CODES <= version < versions.SENDS_UNSEEN_CODES_LEFT:
        # A code outside the split's bitset follows the missing values. Where those go right,
        # the codes that go left are the finite set.
        for node in np.flatnonzero(is_categorical & (default_left == 0)).tolist():
            bit_count = (category_sets[node].max() // 32 + 1) * 32
            category_sets[node] = np.setdiff1d(np.arange(bit_count), category_sets[node])
            is_swapped[node] = False
    left, right = np.where(is_swapped, right, left), np.where(is_swapped, left, right)
    # XGBoost tests `float32(x) < condition`.
    threshold = invert_float32_cast(next_down(np.where(is_categorical, np.float32(0), conditions)))

    # Deleted nodes map to -1, and the extra entry does the same for indices that are out of range.
    new_index = np.append(np.where(is_kept, compute_offsets(is_kept), -1), -1)

    def renumber_children(children: np.ndarray) -> np.ndarray:
        is_in_range = (children >= 0) & (children < node_count)
        return new_index[np.where(is_in_range, children, -1)][is_kept]

    return TreeArrays(
        node_counts=np.array([is_kept.sum()]),
        output_offset=np.array([output_offset]),
        feature=np.where(is_leaf, LEAF, feature)[is_kept],
        threshold=threshold[is_kept],
        missing_left=(default_left != is_swapped)[is_kept],
        left=renumber_children(left),
        right=renumber_children(right),
        value=value.astype(float)[is_kept],
        samples=hessians.astype(float)[is_kept],
        source_node=np.flatnonzero(is_kept),
        category_sets={
            int(new_index[node]): category_sets[node]
            for node in np.flatnonzero(is_categorical & is_kept).tolist()
        },
    )


def _parse_category_sets(fields: dict[str, Any], node_count: int) -> dict[int, np.ndarray]:
    """Return the category codes of each categorical split, by node index."""
    if not len(fields.get("categories_nodes", ())):
        return {}
    codes = read_integers(fields, "categories")
    nodes = read_integers(fields, "categories_nodes")
    offsets = read_integers(fields, "categories_segments")
    sizes = read_integers(fields, "categories_sizes")
    check_format(
        (np.diff(nodes, prepend=-1, append=node_count) > 0).all(),
        "categories_nodes is out of order or out of range",
    )
    check_format(
        (sizes > 0).all()
        and np.array_equal(offsets, compute_offsets(sizes))
        and sizes.sum() == len(codes),
        "categories_segments and categories_sizes do not partition categories",
    )
    check_format(
        ((codes >= 0) & (codes < _MAX_CATEGORIES)).all(), "a category code is out of range"
    )
    return dict(zip(nodes.tolist(), np.split(codes, offsets[1:]), strict=True))
