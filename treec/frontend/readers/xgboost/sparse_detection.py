"""Detect a fit on a sparse matrix, in which XGBoost treats an implicit zero as missing.

The model does not record that, but its splits show it.
"""

import numpy as np

from treec.frontend.builder import ModelBuilder
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.tree_arrays import TreeArrays
from treec.ir.conditions import compute_offsets
from treec.ir.floats import FLOAT32, cast, next_up
from treec.ir.forest import LEAF
from treec.utils.option_names import format_option

# The conditions that separate missing values from a column whose other values are all 1.
_CONDITION_ABOVE_ONE = np.float32(2.00001)
_MIN_CONDITION_BELOW_ONE, _MAX_CONDITION_BELOW_ONE = -2e-5, 0.0
_MIN_FEATURES = 4
# Limits on the fraction of rows that follow the default direction at a split. The fraction is about
# 0.5 for dense data, and up to 0.9 for dense data with many NaN. The lower limit is for data that
# resembles word counts, which are not negative.
_MIN_FRACTION, _MIN_FRACTION_FOR_COUNTS = 0.92, 0.75


def check_sparse_fit(trees: TreeArrays, matrix: SymbolicMatrix, builder: ModelBuilder) -> None:
    """Record an ambiguity if the splits show a sparse fit, or else any assumption."""
    is_raw = matrix.dependencies is not None
    if matrix.layout == "sparse" or builder.has_typed_example or builder.has_missing_option:
        return
    if not is_raw and (
        builder.has_stored_names or builder.string_columns or builder.encoder_inputs
    ):
        return  # the Pipeline's steps determine the layout
    nodes = np.setdiff1d(np.flatnonzero(trees.feature != LEAF), list(trees.category_sets))
    feature = trees.feature[nodes]
    condition = cast(next_up(trees.threshold[nodes]), FLOAT32)

    def count_features(matches: np.ndarray) -> int:
        """Count the features all of whose splits match."""
        return len(np.setdiff1d(feature, feature[~matches]))

    is_below_one = (condition > _MIN_CONDITION_BELOW_ONE) & (condition < _MAX_CONDITION_BELOW_ONE)
    is_presence_split = (condition == _CONDITION_ABOVE_ONE) | is_below_one
    # These conditions need a zero among the training values.
    dense_count = count_features(np.isin(condition, (0.5, 1))) + len(set(feature[condition == 0]))
    is_sparse_fit = count_features(is_presence_split) > dense_count or (
        not dense_count and _is_mostly_missing(trees, nodes, condition)
    )
    if is_sparse_fit:
        hint = f"{format_option('missing', 0)} or " if is_raw else ""
        message = (
            "The splits of this XGBoost model show that it was fitted on a sparse matrix, where "
            f"zero is a missing value. Give {hint}a sparse {format_option('example')} matrix. If "
            f"zero is an ordinary value, give {format_option('missing', np.nan)} instead."
        )
        builder.ambiguities[message] = None
    elif is_raw and matrix.layout == "array" and not dense_count:
        is_zero_sensitive = (trees.threshold[nodes] >= 0) != trees.missing_left[nodes]
        builder.zero_sensitive_columns.update(
            matrix.transforms[index].column for index in set(feature[is_zero_sensitive].tolist())
        )


def _is_mostly_missing(trees: TreeArrays, nodes: np.ndarray, condition: np.ndarray) -> bool:
    """Return whether most training rows followed the default direction, in most columns."""
    feature, missing_left = trees.feature[nodes], trees.missing_left[nodes]
    feature_count = len(set(feature.tolist()))
    # The exact method sends missing values left in a column that has none.
    if trees.samples is None or feature_count < _MIN_FEATURES or missing_left.all():
        return False
    root_index = np.repeat(compute_offsets(trees.node_counts), trees.node_counts)[nodes]
    default_child = root_index + np.where(trees.missing_left, trees.left, trees.right)[nodes]
    fraction = trees.samples[default_child].sum() / trees.samples[nodes].sum()
    learned_direction_count = len(np.intersect1d(feature[missing_left], feature[~missing_left]))
    is_like_counts = (
        learned_direction_count >= feature_count / 2 and condition.min() > _MIN_CONDITION_BELOW_ONE
    )
    return bool(fraction >= (_MIN_FRACTION_FOR_COUNTS if is_like_counts else _MIN_FRACTION))
