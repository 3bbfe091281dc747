"""The range of a regressor's outputs when onnxruntime's threads reorder its additions.

Adding n floats in any order errs by at most (n - 1) * eps / 2 * the sum of their magnitudes. So two
orders of T leaves and a base score differ by at most T * eps * that sum.
"""

import numpy as np

from treec.ir import Model, evaluate
from treec.ir.expressions import Expr, evaluate_expr

_SLOPE_STEP = 2.0**10  # in error bounds: large enough that rounding does not hide the slope's sign


def compute_sum_bounds(model: Model, feature_matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums in the source's order, and how far another order can move each."""
    forest = model.forest
    leaves = evaluate.find_leaves(model, feature_matrix)
    magnitudes = np.tile(np.abs(forest.base_score), (len(feature_matrix), 1))
    tree_counts = np.zeros(len(forest.base_score))
    for offset, nodes in zip(forest.output_offset, leaves.T, strict=True):
        magnitudes[:, offset : offset + forest.width] += np.abs(forest.value[nodes])
        tree_counts[offset : offset + forest.width] += 1
    epsilon = np.where(
        forest.accumulate_float32, np.finfo(np.float32).eps, np.finfo(np.float64).eps
    )
    return evaluate.accumulate_leaves(model, leaves), tree_counts * epsilon * magnitudes


def compute_output_range(
    expression: Expr, sums: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum of each output, which is monotone in each sum."""
    outputs = evaluate_expr(expression, sums)
    perturbed_sums = (
        sums + _SLOPE_STEP * bounds * unit_vector for unit_vector in np.eye(sums.shape[1])
    )
    is_decreasing = np.stack(
        [evaluate_expr(expression, perturbed) < outputs for perturbed in perturbed_sums], axis=1
    )
    lower, upper = np.empty_like(outputs), np.empty_like(outputs)
    for index in range(expression.width):
        shift = np.where(is_decreasing[:, :, index], -bounds, bounds)
        lower[:, index] = evaluate_expr(expression, sums - shift)[:, index]
        upper[:, index] = evaluate_expr(expression, sums + shift)[:, index]
    return lower, upper
