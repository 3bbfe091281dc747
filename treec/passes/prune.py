"""Remove the splits that send every valid row to the same child."""

from dataclasses import replace

import numpy as np

from treec.ir import Model
from treec.ir.forest import LEAF


def prune(model: Model) -> Model:
    """Replace each split whose condition is always true with its left child."""
    conditions, forest = model.conditions, model.forest
    is_always_left = (conditions.threshold_count == 0) & conditions.missing_left
    if not is_always_left.any():
        return model
    is_redundant = (forest.condition_index != LEAF) & is_always_left[forest.condition_index]
    replacement = np.where(is_redundant, forest.left, np.arange(len(is_redundant)))
    while is_redundant[replacement].any():
        replacement = replacement[replacement]
    forest = replace(
        forest,
        roots=replacement[forest.roots],
        left=replacement[forest.left],
        right=replacement[forest.right],
    ).renumber_nodes()

    is_split = forest.condition_index != LEAF
    used_conditions, new_indices = np.unique(forest.condition_index[is_split], return_inverse=True)
    forest.condition_index[is_split] = new_indices
    return replace(model, conditions=conditions.take(used_conditions), forest=forest)
