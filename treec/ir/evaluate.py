"""The reference evaluator, which defines the semantics of the IR in plain numpy.

`X` is a float matrix with one column per raw column, and with category codes for strings.
`X_extended` is the result of `append_derived_features`.
"""

import numpy as np

from treec.ir.forest import LEAF
from treec.ir.model import Model


def find_invalid_values(model: Model, X: np.ndarray) -> np.ndarray:
    """Return a mask of the values in `X` that are outside their column's `valid_range`."""
    is_invalid = np.zeros(X.shape, dtype=bool)
    for index in model.checked_columns:
        is_invalid[:, index] = ~model.columns[index].valid_range.contains(X[:, index])
    return is_invalid


def append_derived_features(model: Model, X: np.ndarray) -> np.ndarray:
    """Return `X` with one more column for each derived feature."""
    if not model.derived_features:
        return X
    buckets = [component.find_buckets(X[:, component.column]) for component in model.key_components]
    derived_columns = [feature.look_up(buckets) for feature in model.derived_features]
    return np.column_stack([X, *derived_columns])


def find_children(
    model: Model, nodes: np.ndarray, X_extended: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return the child of split `nodes[i]` that row `rows[i]` goes to, for each `i`."""
    forest, conditions = model.forest, model.conditions
    indices = forest.condition_index[nodes]
    goes_left = conditions.goes_left(indices, X_extended[rows, conditions.column[indices]])
    return np.where(goes_left, forest.left[nodes], forest.right[nodes])


def descend_to_leaves(
    model: Model, nodes: np.ndarray, X_extended: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return the leaf that row `rows[i]` reaches from `nodes[i]`, for each `i`."""
    condition_index = model.forest.condition_index
    nodes = nodes.copy()
    active = np.flatnonzero(condition_index[nodes] != LEAF)
    while active.size:
        nodes[active] = find_children(model, nodes[active], X_extended, rows[active])
        active = active[condition_index[nodes[active]] != LEAF]
    return nodes


def trace_row(model: Model, X_extended: np.ndarray) -> np.ndarray:
    """Return every (split, child) edge that the first row follows, ordered by depth."""
    edges = [np.empty((0, 2), dtype=np.int64)]
    splits = model.forest.select_splits(model.forest.roots)
    while splits.size:
        children = find_children(model, splits, X_extended, np.zeros(len(splits), dtype=np.int64))
        edges.append(np.stack([splits, children], axis=1))
        splits = model.forest.select_splits(children)
    return np.vstack(edges)


def find_leaves(model: Model, X: np.ndarray) -> np.ndarray:
    """Return the leaf node of each row in each tree, with shape (row count, tree count)."""
    roots, rows = model.forest.roots, np.arange(len(X))
    X_extended = append_derived_features(model, X)
    leaves = descend_to_leaves(
        model, np.tile(roots, len(rows)), X_extended, np.repeat(rows, len(roots))
    )
    return leaves.reshape(len(rows), len(roots))


def accumulate_leaves(model: Model, leaves: np.ndarray) -> np.ndarray:
    """Return each row's accumulators. `leaves` is the result of `find_leaves`."""
    forest = model.forest
    accumulators = np.tile(forest.base_score, (len(leaves), 1))
    for tree, tree_leaves in enumerate(leaves.T):
        forest.accumulate_tree(accumulators, tree, tree_leaves)
    return accumulators
