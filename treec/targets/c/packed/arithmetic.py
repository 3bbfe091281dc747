"""Expressions as calls to the soft-float functions in `templates/c/packed/numbers.c`."""

import functools

import numpy as np

from treec.ir import Expr
from treec.ir.operations import Form, ValueType, collect_forms
from treec.targets.c.packed.bits import BitStream
from treec.targets.c.packed.leaves import MAX_DIVISOR
from treec.targets.common.syntax import Syntax

_FROM_INT = Form("{prefix}_from_int({0})", "from_int")
_CONVERSIONS = {
    (ValueType.BOOL, ValueType.FLOAT): _FROM_INT,
    (ValueType.INT, ValueType.FLOAT): _FROM_INT,
    (ValueType.FLOAT, ValueType.INT): Form("{prefix}_to_int({0})", "to_int"),
}


def build_syntax(prefix: str, stream: BitStream) -> Syntax:
    """Return the soft-float syntax. Each table that it refers to is added to `stream` once."""

    @functools.cache
    def format_table_offset(table: tuple[float, ...]) -> str:
        return str(stream.add_doubles(table))

    return Syntax(
        format_number=format_number,
        forms=collect_forms(lambda operation: operation.soft_float),
        placeholders={"prefix": prefix},
        conversions=_CONVERSIONS,
        format_table=format_table_offset,
        scalar_as_array="&{}",
        reserved_names=["out", "k", "row", "extended"],
        has_only_floats=True,
    )


def format_number(value: float) -> str:
    return f"UINT64_C({int(np.float64(value).view(np.uint64)):#x}) /* {value!r} */"


def use_short_division(node: Expr) -> Expr:
    """Divide by a small integer, as in a mean, one byte per step instead of one bit."""
    if node.op == "divide" and node.args[1].op == "constant":
        divisor = node.args[1].value
        if divisor == 1:
            return node.args[0]
        if divisor.is_integer() and 1 < divisor <= MAX_DIVISOR:
            return Expr("divide_by_int", node.width, node.args[:1], value=divisor, name=node.name)
    return node
