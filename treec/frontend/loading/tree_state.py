"""Migrate the stored state of scikit-learn's `Tree`, whose layout changed in 1.10.

These functions run during parsing, before the file's version is known, so they inspect the layout.
"""

import numpy as np
from sklearn.tree._tree import NODE_DTYPE

from treec.frontend.readers.sklearn.cart import CATEGORICAL_NODE_FIELDS, LEAF_SPLIT, NUMERIC_SPLIT

_NODE_FIELDS = set(NODE_DTYPE.names)
_SUPPORTS_CATEGORIES = _NODE_FIELDS >= CATEGORICAL_NODE_FIELDS
_LEGACY_NODE_FIELDS = _NODE_FIELDS - CATEGORICAL_NODE_FIELDS


def lacks_category_counts(argument_count: int) -> bool:
    """Return whether the installed constructor needs `n_categories` as a further argument."""
    return _SUPPORTS_CATEGORIES and argument_count == 3


def make_category_counts(feature_count: int) -> np.ndarray:
    """Return the `n_categories` of a tree whose features are all numeric."""
    return np.full(feature_count, -1, dtype=np.intp)


def migrate_nodes(nodes: np.ndarray) -> np.ndarray:
    """Convert a node array of 1.3 to 1.9 to the installed dtype. Return any other unchanged."""
    if not _SUPPORTS_CATEGORIES or set(nodes.dtype.names or ()) != _LEGACY_NODE_FIELDS:
        return nodes
    migrated = np.zeros(nodes.shape, NODE_DTYPE)
    for name in _LEGACY_NODE_FIELDS:
        migrated[name] = nodes[name]
    migrated["split_kind"] = np.where(nodes["left_child"] == -1, LEAF_SPLIT, NUMERIC_SPLIT)
    return migrated
