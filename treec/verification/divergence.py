"""Find the split at which the source model and generated code diverge on one row."""

import numpy as np

from treec.ir import Model, evaluate
from treec.ir.model import Output
from treec.targets.python import PythonConditions
from treec.verification.compare import find_equal_rows, predict_from_leaves

_MAX_CANDIDATE_SPLITS = 400


def find_divergent_split(
    model: Model, output: Output, row: np.ndarray, expected: np.ndarray, actual: np.ndarray
) -> str | None:
    """Describe the split on the row's paths whose other branch turns one output into the other.

    The IR agrees with either `expected` or `actual`, so inverting its splits reproduces the other.
    Return None if no single split does.
    """
    feature_matrix = evaluate.append_derived_features(model, row[None])
    forest = model.forest
    model = model.with_derived_features
    row = feature_matrix[0]
    leaves = evaluate.find_leaves(model, feature_matrix)
    ir_values = predict_from_leaves(model, output, leaves)
    ir_matches_expected = find_equal_rows(model, output, expected[None], ir_values)[0]
    divergent_values = actual if ir_matches_expected else expected

    splits, visited_children = evaluate.trace_row(model, feature_matrix).T
    other_children = forest.left[splits] + forest.right[splits] - visited_children
    row_indices = np.zeros(len(splits), dtype=int)
    other_leaves = evaluate.descend_to_leaves(model, other_children, feature_matrix, row_indices)

    condition_indices = forest.condition_index[splits]
    columns = model.conditions.column[condition_indices]
    thresholds = np.array([_find_nearest_threshold(model, i, row) for i in condition_indices])
    with np.errstate(all="ignore"):
        relative_distances = np.abs(row[columns] - thresholds) / (np.abs(thresholds) + 1)
        relative_distances = np.nan_to_num(relative_distances, nan=1e-9)
    candidates = np.argsort(relative_distances, kind="stable")[:_MAX_CANDIDATE_SPLITS]
    for candidate in candidates.tolist():
        node = splits[candidate]
        # Try this split alone, and every split with its threshold, which generated C stores once.
        # In reverse order, the split nearest each root is assigned last.
        has_same_threshold = (columns == columns[candidate]) & (thresholds == thresholds[candidate])
        duplicates = np.flatnonzero(has_same_threshold)[::-1]
        modified_leaves = np.tile(leaves, (2, 1))
        modified_leaves[0, forest.tree_index[node]] = other_leaves[candidate]
        modified_leaves[1, forest.tree_index[splits[duplicates]]] = other_leaves[duplicates]
        modified_values = predict_from_leaves(model, output, modified_leaves)
        if find_equal_rows(model, output, divergent_values[None], modified_values).any():
            conditions = PythonConditions(model, dict(enumerate(model.names)))
            condition = conditions.format_split(forest.condition_index[node], left=True).text
            return f"tree {forest.tree_index[node]}, node {forest.source_node[node]}: {condition}"
    return None


def _find_nearest_threshold(model: Model, condition_index: int, row: np.ndarray) -> float:
    value = float(row[model.conditions.column[condition_index]])
    thresholds = model.conditions.get_interval_set(condition_index).thresholds
    return min(thresholds, key=lambda threshold: abs(threshold - value), default=np.nan)
