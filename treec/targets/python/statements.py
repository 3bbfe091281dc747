"""Trees as code: `if` statements for readability, or conditional expressions for speed."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from treec.ir import Model
from treec.ir.model import Output
from treec.targets.common.branches import BranchBuilder, Line, compute_node_outputs
from treec.targets.common.conditions import ConditionFormatter
from treec.targets.common.program import Program
from treec.targets.common.summary import get_builtin_labels

_MAX_NESTING = 24


class _LikelyFirstBranchBuilder(BranchBuilder):
    """Nests the child that more rows reach.

    Every split shares one branch in the interpreter, which the processor then predicts better.
    """

    def __init__(self, model: Model, conditions: ConditionFormatter, max_nesting: int) -> None:
        super().__init__(model, conditions, max_nesting)
        samples = model.forest.samples
        self._weights = np.where(np.isnan(samples), model.forest.leaf_count, samples).tolist()

    def _order_children(self, node: int, depth: int) -> tuple[str, int, int]:
        condition, nested_child, chained_child = super()._order_children(node, depth)
        if (
            self._weights[chained_child] <= self._weights[nested_child]
            or depth + self._min_nesting[chained_child] >= self._max_nesting
        ):
            return condition, nested_child, chained_child
        left_condition, right_condition = self._get_conditions(node)
        opposite = right_condition if chained_child == self._right[node] else left_condition
        negation = opposite.text if opposite.complexity < 2 else f"not ({condition})"
        return negation, chained_child, nested_child


def create_branch_builder(
    conditions: ConditionFormatter, uses_if_statements: bool
) -> BranchBuilder:
    builder_class = BranchBuilder if uses_if_statements else _LikelyFirstBranchBuilder
    return builder_class(conditions.model, conditions, _MAX_NESTING)


def format_leaf_literals(program: Program) -> dict[int, str]:
    return {
        leaf: repr(tuple(values) if program.leaf_width > 1 else values[0])
        for leaf, values in program.leaf_values.items()
    }


def format_tree_expression(lines: Iterable[Line], leaf_literals: dict[int, str]) -> str:
    """Return a tree on one line, since CPython merges a chain of jumps only within a line."""
    fragments: list[str] = []
    open_conditions: list[str] = []
    for line in lines:
        if line.kind in ("elif", "else"):
            fragments.append(f" if {open_conditions.pop()} else ")
        elif line.kind == "leaf":
            fragments.append(leaf_literals[line.leaf])
        else:
            fragments.append(")" if line.kind == "end" else "(")
        if line.condition:
            open_conditions.append(line.condition)
    return "".join(fragments)


def format_leaf_outputs(model: Model) -> dict[Output, dict[int, str]]:
    """Return, for each output of a single-tree model, the literal that each leaf returns."""
    classes, leaves = get_builtin_labels(model), model.forest.leaves
    literals = {}
    for output in model.outputs:
        rows = compute_node_outputs(model, output)[leaves].tolist()
        literals[output] = {
            leaf: repr(_to_return_value(row, output, classes))
            for leaf, row in zip(leaves.tolist(), rows, strict=True)
        }
    return literals


def _to_return_value(values: list[Any], output: Output, classes: list[list[Any]]) -> Any:
    if output == "proba":
        probabilities = iter(values)
        values = [list(islice(probabilities, len(labels))) for labels in classes]
    elif output == "prediction" and classes:
        values = [labels[int(index)] for labels, index in zip(classes, values, strict=True)]
    return values if len(values) > 1 else values[0]
