"""Compare a probability with a decision threshold exactly.

Math libraries differ in the last bits of `exp`, so `sigmoid(score) >= threshold` can have either
result for the row that determined the threshold. The equivalent comparison of `score` is exact.
"""

import math
from dataclasses import replace

import numpy as np

from treec.frontend.folding.bisection import bisect_crossings
from treec.ir import Expr, expressions
from treec.ir.floats import next_down

_MONOTONE_OPERATIONS = {"add", "subtract", "multiply", "divide", "negative", "exp", "float32"}
_MAX_SCORE = 1e300
_MAX_EXP_ARGUMENT = 709.78  # `math.exp` raises OverflowError just above this


def build_greater_equal(value: Expr, threshold: float) -> Expr:
    """Return an expression for `value >= threshold`, where `value` has width 1."""
    return build_greater(value, float(next_down(float(threshold))))


def build_greater(value: Expr, threshold: float) -> Expr:
    """Return an expression for `value > threshold`, where `value` has width 1."""
    score, link = _split_monotone_link(value)
    if score is value or not score.is_exact:
        return expressions.apply("greater", value, threshold)

    def evaluate_link(scores: np.ndarray) -> np.ndarray:
        return expressions.evaluate_expr(link, scores[:, None], _compute_libm_exp)[:, 0]

    low, high = np.array([-_MAX_SCORE]), np.array([_MAX_SCORE])
    is_true_at_high = evaluate_link(high) > threshold
    if (evaluate_link(low) > threshold) == is_true_at_high:
        return expressions.apply("greater", value, threshold)
    (score_threshold,) = bisect_crossings(evaluate_link, np.array([threshold]), low, high).tolist()
    if is_true_at_high:
        return expressions.apply("greater", score, score_threshold)
    return expressions.apply("greater_equal", score_threshold, score)


def _split_monotone_link(value: Expr) -> tuple[Expr, Expr]:
    """Split `value` into a score and a monotone link function, which reads it as accumulator 0."""
    operations = []
    score = value
    while not score.is_exact and not score.is_order_dependent and score.op in _MONOTONE_OPERATIONS:
        variable_args = [arg for arg in score.args if arg.op != "constant"]
        if len(variable_args) != 1:
            break
        operations.append(score)
        (score,) = variable_args
    link = expressions.read_accumulators(1)
    for operation in reversed(operations):
        args = tuple(arg if arg.op == "constant" else link for arg in operation.args)
        link = replace(operation, args=args)
    return score, link


def _compute_libm_exp(values: np.ndarray) -> np.ndarray:
    """Call the C library's `exp`, as the source libraries' sigmoids do. numpy has its own."""
    results = [
        math.exp(value) if value < _MAX_EXP_ARGUMENT else math.inf
        for value in values.ravel().tolist()
    ]
    return np.reshape(results, values.shape)
