"""What a language must declare for `ExpressionLowering` to write its expressions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from treec.ir import Expr
from treec.ir.operations import Form, ValueType

Index = int | str  # an element's index, or an expression in the loop variable


class Variable(NamedTuple):
    name: str
    type: ValueType = ValueType.FLOAT
    width: int = 1
    is_array: bool = False


def format_subscript(variable: Variable, index: Index) -> str:
    return f"{variable.name}[{index}]" if variable.is_array else variable.name


@dataclass(frozen=True)
class Syntax:
    """A language's expression syntax.

    Attributes:
        format_number: Returns a float literal.
        forms: The form of each operation. One that is absent is written with its operator.
        formatters: For operations that no format string expresses, a function of the node and its
            operands' text.
        placeholders: Values for the named fields of `forms`, such as `prefix`.
        conversions: The cast for each source and target type. One that is absent is implicit.
        format_element: Returns one element of a variable.
        format_table: Returns a reference to a lookup's table.
        scalar_as_array: The format of a scalar variable that is passed to a reduction.
        reserved_names: Names that no variable may have.
        loop_index: The variable of a loop over indices.
        loop_element: The variable of a loop over a vector's elements, if the language has one.
        has_only_floats: Whether variables and conditions hold booleans and integers as floats.
        has_conditional_expression: If false, "where" is lowered to a conditional assignment.
    """

    format_number: Callable[[float], str]
    forms: Mapping[str, Form]
    formatters: Mapping[str, Callable[[Expr, Sequence[str]], str]] = field(default_factory=dict)
    placeholders: Mapping[str, str] = field(default_factory=dict)
    conversions: Mapping[tuple[ValueType, ValueType], Form] = field(default_factory=dict)
    format_element: Callable[[Variable, Index], str] = format_subscript
    format_table: Callable[[tuple[float, ...]], str] = repr
    scalar_as_array: str = "{}"
    reserved_names: Sequence[str] = ()
    loop_index: str = "k"
    loop_element: str | None = None
    has_only_floats: bool = False
    has_conditional_expression: bool = True
