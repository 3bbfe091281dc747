"""A cost model that decides from which size a batch is faster bit-sliced than row by row.

The costs are nanoseconds, measured on CPython 3.11. Only their ratios matter.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from treec.ir import Column, Model
from treec.ir.forest import LEAF

_MAX_ROWS = 8192
_WORKING_BYTES = 64e6
_MAX_UNCHECKED_MAGNITUDE = 2.0**113  # a double's top byte alone shows whether it is below this


class BitSlicing(NamedTuple):
    min_rows: int
    max_rows: int


def can_pack_rows(model: Model) -> bool:
    """Return whether a row of moderate finite numbers needs no input check and no conversion."""
    return not model.derived_features and all(map(_accepts_moderate_numbers, model.columns))


def _accepts_moderate_numbers(column: Column) -> bool:
    thresholds = column.valid_range.thresholds
    return (
        not column.is_string
        and all(abs(threshold) >= _MAX_UNCHECKED_MAGNITUDE for threshold in thresholds)
        and bool(column.valid_range.contains(np.zeros(1))[0])
    )


def plan_bit_slicing(model: Model, uses_node_tables: bool) -> BitSlicing | None:
    """Return the batch sizes to bit-slice, or None if a loop over rows is about as fast."""
    forest, conditions = model.forest, model.conditions
    leaf_counts = forest.leaf_count[forest.roots]
    tree_count, split_count = len(leaf_counts), (leaf_counts - 1).sum()
    column_count = len(np.unique(conditions.column))
    # A set of categories has many thresholds, and each distinct one needs a comparison.
    threshold_count = len(conditions.thresholds)
    comparison_count = max(len(conditions), len(np.unique(conditions.thresholds)))

    # Per row: a bit for each condition and leaf of a tree, a number for each value and accumulator.
    row_bytes = (
        (len(conditions) + comparison_count + leaf_counts.max()) / 7.5
        + 16 * len(model.columns)
        + 64 * len(forest.base_score)
    )
    max_rows = int(min(_MAX_ROWS, _WORKING_BYTES / row_bytes))

    # Long code misses the cache.
    split_cost = 50 if uses_node_tables else 22 + min(split_count / 4_000, 20)
    loop_row_cost = split_cost * _estimate_splits_per_row(model) + 20 * tree_count
    sliced_row_cost = (
        150
        + 30 * column_count
        + 28 * tree_count
        + 0.06 * split_count
        + 0.2 * comparison_count
        + 0.02 * threshold_count
    )
    setup_cost = (
        200 * split_count
        + 1_100 * comparison_count
        + 100 * threshold_count
        + 10_000 * tree_count
        + 80_000 * column_count
    )
    saving_per_row = loop_row_cost - sliced_row_cost
    if saving_per_row * max_rows <= 1.2 * setup_cost:
        return None
    return BitSlicing(ceil(setup_cost / saving_per_row), max_rows)


def _estimate_splits_per_row(model: Model) -> float:
    """Return the mean for a training row or, without sample counts, for equally likely leaves."""
    forest = model.forest
    has_samples = (forest.samples[forest.roots] > 0).all() and np.isfinite(forest.samples).all()
    weights = forest.samples if has_samples else forest.leaf_count
    visit_probability = weights / weights[forest.roots][forest.tree_index]
    return float(visit_probability[forest.condition_index != LEAF].sum())
