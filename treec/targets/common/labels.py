"""Patterns in a label's expression, for the targets that have a fast path for them."""

from treec.ir import Expr
from treec.ir.expressions import evaluate_expr


def match_softmax_scores(label: Expr) -> Expr | None:
    """Return the accumulators, if `label` is the argmax of their softmax.

    A clear maximum then needs no `exp`.
    """
    if label.op != "argmax":
        return None
    exponentials = _match_normalization(_strip_rounding(label.args[0]), "divide", "sum")
    if exponentials is None or exponentials.op != "exp":
        return None
    scores = _match_normalization(_strip_rounding(exponentials.args[0]), "subtract", "max")
    return scores if scores is not None and scores.op == "accumulators" else None


def _strip_rounding(node: Expr) -> Expr:
    while node.op == "float32":
        node = node.args[0]
    return node


def _match_normalization(node: Expr, op: str, reduction_op: str) -> Expr | None:
    """Return x, if `node` is `op(x, reduction_op(x))`."""
    if node.op != op:
        return None
    values, reduction = node.args[0], _strip_rounding(node.args[1])
    if reduction.op != reduction_op or reduction.args[0] is not values:
        return None
    return _strip_rounding(values)


def is_vote(label: Expr) -> bool:
    """Return whether `label` is the index of the largest accumulator, or of the largest mean."""
    if label.op != "argmax":
        return False
    (scores,) = label.args
    if scores.op == "divide" and scores.args[1].op == "constant" and scores.args[1].value >= 1:
        scores = scores.args[0]
    return scores.op == "accumulators"


def find_decision_threshold(label: Expr, atol: float) -> float | None:
    """Return where `label` changes, within `atol`, if it is a linear test of one accumulator."""
    if label.op not in ("greater", "greater_equal"):
        return None
    margin = node = label.args[0] - label.args[1]
    while node.operation.is_linear:
        variable_args = [arg for arg in node.args if arg.op != "constant"]
        if len(variable_args) != 1:
            break
        (node,) = variable_args
    if node.op != "accumulators" or node.width != 1:
        return None
    intercept, margin_at_one = evaluate_expr(margin, [[0], [1]])[:, 0].tolist()
    threshold = intercept / (intercept - margin_at_one) if intercept != margin_at_one else 0.0
    below, above = evaluate_expr(label, [[threshold - atol], [threshold + atol]])[:, 0]
    return threshold if below != above else None
