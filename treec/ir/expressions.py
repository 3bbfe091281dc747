"""The arithmetic after the trees, as an expression graph over per-row float64 vectors.

Link functions and decision rules are built from primitive operations that every target can emit.
Elementwise operations broadcast an argument of width 1 to the width of the others.
"""

import functools
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from treec.ir.operations import OPERATIONS, Operation


@dataclass(frozen=True, eq=False)
class Expr:
    """A node of the expression graph. Nodes compare by identity, and may be shared.

    Attributes:
        op: The name of the operation, which is a key of `OPERATIONS`.
        width: The number of values per row.
        args: The operands.
        start: The first index of a "slice", or of "accumulators" while a model is being read.
        value: The value of a "constant".
        table: The bounds of a "searchsorted", or the entries of a "gather".
        is_order_dependent: Whether the last bits of the source model's result depend on its BLAS or
            on the batch.
        name: The variable name to use if generated code stores the result.
    """

    op: str
    width: int
    args: tuple["Expr", ...] = ()
    start: int = 0
    value: float = 0.0
    table: tuple[float, ...] = ()
    is_order_dependent: bool = False
    name: str = ""

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.op]

    def with_name(self, name: str) -> "Expr":
        return replace(self, name=name)

    def mark_order_dependent(self) -> "Expr":
        return replace(self, is_order_dependent=True)

    def slice(self, start: int, width: int) -> "Expr":
        """Return `width` elements from index `start`."""
        if width == self.width:
            return self
        if self.op == "concat" and not self.is_order_dependent:
            # A slice that lies within one operand does not need the others.
            start_in_arg = start
            for arg in self.args:
                if 0 <= start_in_arg <= arg.width - width:
                    return arg.slice(start_in_arg, width)
                start_in_arg -= arg.width
        return Expr("slice", width, (self,), start=start)

    def reduce(self, op: str) -> "Expr":
        """Reduce the elements to one value with the reduction named `op`."""
        return Expr(op, 1, (self,), name=OPERATIONS[op].variable_name)

    def __neg__(self) -> "Expr":
        return apply("negative", self)

    def __add__(self, other: "Expr | float") -> "Expr":
        return apply("add", self, other)

    def __sub__(self, other: "Expr | float") -> "Expr":
        return apply("subtract", self, other)

    def __mul__(self, other: "Expr | float") -> "Expr":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Expr | float") -> "Expr":
        return apply("divide", self, other)

    @property
    def is_exact(self) -> bool:
        """Whether every target must reproduce the result bit for bit."""
        return not any(
            not node.operation.is_exact or node.is_order_dependent
            for node in sort_topologically([self])
        )


def read_accumulators(width: int, start: int = 0) -> Expr:
    """Return `width` accumulators from `start`. A finished model reads them all in one node."""
    return Expr("accumulators", width, start=start, name=OPERATIONS["accumulators"].variable_name)


def constant(value: float) -> Expr:
    return Expr("constant", 1, value=float(value))


def apply(op: str, *args: Expr | float) -> Expr:
    """Apply the elementwise operation named `op`. "float32" rounds to that precision."""
    operands = tuple(arg if isinstance(arg, Expr) else constant(arg) for arg in args)
    return Expr(op, max(operand.width for operand in operands), operands)


def concat(operands: Sequence[Expr]) -> Expr:
    if len(operands) == 1:
        return operands[0]
    return Expr("concat", sum(operand.width for operand in operands), tuple(operands))


def where(condition: Expr, if_true: Expr | float, if_false: Expr | float) -> Expr:
    return apply("where", condition, if_true, if_false)


def searchsorted(value: Expr, bounds: ArrayLike) -> Expr:
    """Count the ascending `bounds` that are less than or equal to the scalar `value`."""
    return Expr(
        "searchsorted",
        1,
        (value,),
        table=tuple(np.asarray(bounds, float).tolist()),
        name=OPERATIONS["searchsorted"].variable_name,
    )


def gather(index: Expr, table: ArrayLike) -> Expr:
    """Return `table[index]` for a scalar `index`."""
    return Expr("gather", 1, (index,), table=tuple(np.asarray(table, float).tolist()))


def add_terms(terms: Sequence[Expr]) -> Expr:
    """Add `terms` from left to right."""
    return functools.reduce(Expr.__add__, terms)


def sigmoid(score: Expr) -> Expr:
    return constant(1) / (constant(1) + apply("exp", -score))


def softmax(scores: Expr) -> Expr:
    exponentials = apply("exp", scores - scores.reduce("max")).with_name("odds")
    return exponentials / exponentials.reduce("sum")


def prepend_complement(positive_proba: Expr) -> Expr:
    """Return the probabilities of both classes, `[1 - positive_proba, positive_proba]`."""
    positive_proba = positive_proba.with_name("positive")
    return concat([constant(1) - positive_proba, positive_proba])


def sort_topologically(roots: Iterable[Expr], stop_at: Container[Expr] = ()) -> list[Expr]:
    """Return each node under `roots` once, after its operands. Do not descend into `stop_at`."""
    visited: dict[Expr, None] = {}
    stack = list(roots)[::-1]
    while stack:
        args = () if stack[-1] in stop_at else stack[-1].args
        pending_args = [arg for arg in args if arg not in visited]
        if pending_args:
            stack.extend(reversed(pending_args))
        else:
            visited[stack.pop()] = None
    return list(visited)


def rewrite_nodes(roots: Sequence[Expr], rewrite_node: Callable[[Expr], Expr]) -> list[Expr]:
    """Apply `rewrite_node` to every node, operands first. Shared nodes stay shared."""
    rewritten: dict[Expr, Expr] = {}
    for node in sort_topologically(roots):
        args = tuple(rewritten[arg] for arg in node.args)
        rewritten[node] = rewrite_node(replace(node, args=args))
    return [rewritten[root] for root in roots]


def evaluate_expr(
    expr: Expr, accumulators: ArrayLike, exp: Callable[..., np.ndarray] = np.exp
) -> np.ndarray:
    """Evaluate `expr` for each row of `accumulators`, with `exp` as the exponential function."""
    rows = np.asarray(accumulators, dtype=np.float64)
    values: dict[Expr, np.ndarray] = {}
    for node in sort_topologically([expr]):
        operands = [values[arg] for arg in node.args] or [rows]
        evaluate = node.operation.evaluate
        if evaluate is None:
            raise NotImplementedError(f"The operation {node.op!r} has no numpy evaluation.")
        with np.errstate(all="ignore"):
            result = exp(*operands) if node.op == "exp" else evaluate(node, *operands)
        values[node] = result.astype(np.float64, copy=False)
    return values[expr]
