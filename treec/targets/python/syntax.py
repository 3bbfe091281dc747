"""Conditions and expressions in Python's syntax."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, nextafter

from treec.ir import Expr
from treec.ir.operations import collect_forms
from treec.targets.common.conditions import ConditionFormatter
from treec.targets.common.intervals import is_bounded_interval
from treec.targets.common.program import Assignment, Segment
from treec.targets.common.syntax import Syntax

SYNTAX = Syntax(
    format_number=repr,
    forms=collect_forms(lambda operation: operation.python),
    scalar_as_array="[{}]",
    reserved_names=["k", "x"],
    loop_element="x",
    has_only_floats=True,
)


class PythonConditions(ConditionFormatter):
    AND, OR, TRUE = "and", "or", "True"

    def format_number(self, value: float) -> str:
        return repr(value)

    def format_category(self, column: int, code: int) -> str:
        return repr((self.model.columns[column].categories or ())[code])

    def format_missing_check(self, column: int, negated: bool) -> str:
        variable = self.variables[column]
        if self.model.columns[column].is_string:
            return f"{variable} is not None" if negated else f"{variable} is None"
        return f"not isnan({variable})" if negated else f"isnan({variable})"

    def format_membership(self, variable: str, items: Sequence[str], negated: bool) -> list[str]:
        if len(items) == 1:
            return super().format_membership(variable, items, negated)
        operator = "not in" if negated else "in"
        return [f"{variable} {operator} {{{', '.join(items)}}}"]

    def format_input_check(self, column: int) -> str:
        """Check one interval with two comparisons, which take half the time of a call to `abs`."""
        valid_range, variable = self.model.columns[column].valid_range, self.variables[column]
        if self.model.columns[column].is_string or not is_bounded_interval(valid_range):
            return super().format_input_check(column)
        low, high = valid_range.thresholds[0], nextafter(valid_range.thresholds[1], inf)
        if valid_range.has_missing:
            return f"{variable} <= {low!r} or {variable} >= {high!r}"
        return f"not {low!r} < {variable} < {high!r}"


def remove_overflow_check(node: Expr) -> Expr:
    """Rewrite `exp(values - max(values))`, which cannot overflow, as a direct call."""
    if node.op == "exp" and node.args[0].op == "subtract":
        values, maximum = node.args[0].args
        if maximum.op == "max" and maximum.args[0] is values:
            return replace(node, op="unchecked_exp")
    return node


def format_assigned_value(assignment: Assignment) -> str:
    """Return the right-hand side of `assignment`: a number, or a list if it has several."""
    segments = assignment.segments
    if len(segments) == 1:
        (segment,) = segments
        return segment.value if segment.width == 1 else _format_comprehension(segment)
    items = [
        segment.value if segment.width == 1 else f"*{_format_comprehension(segment)}"
        for segment in segments
    ]
    return f"[{', '.join(items)}]"


def _format_comprehension(segment: Segment) -> str:
    if segment.iterable:
        return f"[{segment.value} for {SYNTAX.loop_element} in {segment.iterable}]"
    return f"[{segment.value} for {SYNTAX.loop_index} in range({segment.width})]"
