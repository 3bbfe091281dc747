"""Input checks as extra trees, which add NaN to the first accumulators of an invalid row.

They add 0 for a valid row. This needs no extra graph node, and a chain of splits that nearly every
row passes is cheap.
"""

from dataclasses import replace

import numpy as np

from treec.ir import Forest, IntervalSet, Model, SplitConditions
from treec.ir.forest import LEAF
from treec.targets.common.intervals import is_bounded_interval

_MAX_CHAIN_LENGTH = 128  # runtimes load a tree recursively


def append_input_checks(model: Model) -> tuple[SplitConditions, Forest]:
    """Return the model's conditions and forest, with those of the input checks appended."""
    checks = [
        (column, valid_set)
        for column in model.checked_columns
        for valid_set in _split_range(model.columns[column].valid_range)
    ]
    forest = model.forest
    if not checks:
        return model.conditions, forest
    columns, valid_sets = zip(*checks, strict=True)
    # Each check has three nodes: its split, the NaN leaf, and the zero leaf that ends a chain.
    check_indices = np.arange(len(checks))
    split_nodes = len(forest.condition_index) + 3 * check_indices
    ends_chain = check_indices % _MAX_CHAIN_LENGTH == _MAX_CHAIN_LENGTH - 1
    ends_chain[-1] = True
    invalid_child = split_nodes + 1
    valid_child = np.where(ends_chain, split_nodes + 2, split_nodes + 3)
    is_valid_left = np.array([valid_set.has_lowest for valid_set in valid_sets])

    def append_nodes(array: np.ndarray, *node_values: np.ndarray | float) -> np.ndarray:
        """Append to `array` the values of each check's split, NaN leaf and zero leaf."""
        added = np.stack([np.broadcast_to(values, len(checks)) for values in node_values], axis=1)
        return np.concatenate([array, added.ravel().astype(array.dtype)])

    check_conditions = SplitConditions.from_interval_sets(columns, valid_sets)
    condition_indices = len(model.conditions) + check_indices
    leaf_values = np.tile([0.0, np.nan, 0.0], len(checks))
    roots = split_nodes[::_MAX_CHAIN_LENGTH]
    extended_forest = replace(
        forest,
        roots=np.append(forest.roots, roots),
        output_offset=np.append(forest.output_offset, np.zeros_like(roots)),
        condition_index=append_nodes(forest.condition_index, condition_indices, LEAF, LEAF),
        left=append_nodes(forest.left, np.where(is_valid_left, valid_child, invalid_child), 0, 0),
        right=append_nodes(forest.right, np.where(is_valid_left, invalid_child, valid_child), 0, 0),
        value=np.vstack([forest.value, np.repeat(leaf_values[:, None], forest.width, axis=1)]),
        samples=append_nodes(forest.samples, 1, 0, 1),
        source_node=append_nodes(forest.source_node, 0, 0, 0),
        impurity=append_nodes(forest.impurity, 0, 0, 0),
    )
    return SplitConditions.concatenate([model.conditions, check_conditions]), extended_forest


def _split_range(valid_range: IntervalSet) -> list[IntervalSet]:
    """Split a bounded interval into a lower and an upper bound. Leave any other set unchanged."""
    if not is_bounded_interval(valid_range):
        return [valid_range]
    low, high = valid_range.thresholds
    return [
        IntervalSet((low,), has_lowest=False, has_missing=valid_range.has_missing),
        IntervalSet((high,), has_lowest=True, has_missing=valid_range.has_missing),
    ]
