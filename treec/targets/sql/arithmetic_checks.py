"""Rewrites expressions so that overflow and division by zero cannot abort the query."""

import sys
from dataclasses import replace
from math import inf

import numpy as np

from treec.ir import Expr, Model
from treec.ir.conditions import compute_offsets
from treec.ir.expressions import sort_topologically
from treec.targets.sql.dialects import Dialect

# The range in which exp gives from 1e-300 to the largest double.
_MIN_EXP_ARGUMENT, _MAX_EXP_ARGUMENT = -690.0, 709.782712893384
# If the engine has no infinity, this replaces one that later operations make finite again.
_INFINITY_SUBSTITUTE = 1e300
_MAX_FLOAT64 = sys.float_info.max


def build_checked_formats(dialect: Dialect) -> dict[str, str]:
    """Return the format strings of `log` and of the operations that the checks introduce."""
    format_number = dialect.format_number

    def format_exp(overflow_result: float) -> str:
        underflow = f"WHEN {{0}} < {format_number(_MIN_EXP_ARGUMENT)} THEN {format_number(0.0)}"
        overflow = f"WHEN {{0}} > {format_number(_MAX_EXP_ARGUMENT)}"
        return (
            f"CASE {underflow} {overflow} THEN {format_number(overflow_result)} ELSE exp({{0}}) END"
        )

    def format_log(zero_result: float) -> str:
        positive = f"WHEN {{0}} > 0 THEN {dialect.log_function}({{0}})"
        return f"CASE {positive} WHEN {{0}} = 0 THEN {format_number(zero_result)} END"

    return {
        "checked_exp": format_exp(inf),
        "finite_exp": format_exp(_INFINITY_SUBSTITUTE),
        "log": format_log(-inf),
        "finite_log": format_log(-_INFINITY_SUBSTITUTE),
    }


def insert_arithmetic_checks(roots: list[Expr], model: Model, dialect: Dialect) -> list[Expr]:
    """Return `roots` with a check wherever the engine might raise an arithmetic error."""
    subexpressions = sort_topologically(roots)
    needs_finite_value: set[Expr] = set()
    if not dialect.infinity:
        operands = [expr.args[-1] for expr in subexpressions if expr.operation.absorbs_infinity]
        needs_finite_value = set(sort_topologically(operands))
    bounds = _compute_magnitude_bounds(subexpressions, model)
    rewritten: dict[Expr, Expr] = {}
    for expr in subexpressions:
        op, args = expr.op, tuple(rewritten[arg] for arg in expr.args)
        if op == "exp" and not bounds[expr.args[0]] < -_MIN_EXP_ARGUMENT:  # a bound may be NaN
            op = "finite_exp" if expr in needs_finite_value else "checked_exp"
        elif op == "log" and expr in needs_finite_value:
            op = "finite_log"
        elif op == "divide" and not _is_never_zero(expr.args[1]):
            dividend, divisor = args
            args = (dividend, Expr("null_if_zero", divisor.width, (divisor,)))
        value = (
            expr.value if dialect.infinity else max(-_MAX_FLOAT64, min(expr.value, _MAX_FLOAT64))
        )
        rewritten[expr] = replace(expr, op=op, args=args, value=value)
    return [rewritten[root] for root in roots]


def _compute_magnitude_bounds(subexpressions: list[Expr], model: Model) -> dict[Expr, float]:
    """Return an upper bound on the absolute value of each expression's elements."""
    forest = model.forest
    leaf_bounds = np.abs(forest.value[forest.leaves]).max(axis=1)
    tree_bounds = np.maximum.reduceat(leaf_bounds, compute_offsets(forest.leaf_count[forest.roots]))
    bounds: dict[Expr, float] = {}
    for expr in subexpressions:
        arg_bounds = [bounds[arg] for arg in expr.args]
        if expr.op == "accumulators":
            sum_bound = np.bincount(forest.output_offset, tree_bounds).max()
            bounds[expr] = np.abs(forest.base_score).max() + sum_bound
        else:
            bounds[expr] = expr.operation.bound_magnitude(expr, *map(float, arg_bounds))
    return bounds


def _is_never_zero(expr: Expr) -> bool:
    """Return whether `expr` is a nonzero constant or a sigmoid's denominator."""
    if expr.op == "add":
        return expr.args[0].value > 0 and expr.args[1].op == "exp"
    return expr.value != 0
