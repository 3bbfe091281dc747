"""The table of operations: each one's types, properties, numpy evaluation and form in each target.

To add an operation, add a row. To add a source language, add a field.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from math import inf
from typing import Any, NamedTuple

import numpy as np


class ValueType(Enum):
    FLOAT = auto()
    INT = auto()
    BOOL = auto()
    STRING = auto()


class Kind(Enum):
    STRUCTURAL = auto()  # reads or rearranges values, and computes nothing
    ELEMENTWISE = auto()
    REDUCTION = auto()  # from left to right; ties go to the first maximum
    LOOKUP = auto()  # of a scalar in the node's table


class Form(NamedTuple):
    """An operation in one language.

    Attributes:
        template: A format string. `{0}`, `{1}` and `{2}` are the operands, `{table}` is a lookup's
            table, `{length}` is the length of that table or of a reduced vector, and `{value}` is
            the node's value. `Syntax.placeholders` supplies the other fields.
        helper: The function that the generated file must define or import.
    """

    template: str
    helper: str = ""


@dataclass(frozen=True)
class Operation:
    """A row of `OPERATIONS`.

    Attributes:
        kind: How the operation treats its operands' elements.
        evaluate: Maps the node and its operands' arrays to an array of shape (rows, width). None
            for an operation that only a target introduces.
        operator: The infix or prefix operator, for a language that has no form of its own.
        is_additive: Whether a chain of such operators needs no parentheses.
        result_type: The type of the result. The IR evaluates a BOOL or an INT as a float.
        first_operand_type: The type of the first operand. The others are floats.
        variable_name: The default name of a variable that stores the result.
        is_exact: False if math libraries differ in the last bits of the result.
        is_linear: Whether it is linear in one operand when the others are constants.
        propagates_nan: Whether NaN in an operand always gives NaN.
        absorbs_infinity: Whether an infinite last operand can give a finite result.
        bound_magnitude: Maps the node and bounds on its operands' magnitudes to one on its own.
        python, c, soft_float, sql: The form in each language. `soft_float` is packed C.
        onnx: The ONNX operator, if one node suffices.
    """

    kind: Kind
    evaluate: Callable[..., Any] | None = None
    operator: str = ""
    is_additive: bool = False
    result_type: ValueType = ValueType.FLOAT
    first_operand_type: ValueType = ValueType.FLOAT
    variable_name: str = ""
    is_exact: bool = True
    is_linear: bool = False
    propagates_nan: bool = False
    absorbs_infinity: bool = False
    bound_magnitude: Callable[..., float] = lambda node, *bounds: inf
    python: Form | None = None
    c: Form | None = None
    soft_float: Form | None = None
    sql: Form | None = None
    onnx: str = ""

    @property
    def is_comparison(self) -> bool:
        return self.result_type is ValueType.BOOL

    @property
    def is_continuous(self) -> bool:
        """Whether a small change in an operand causes only a small change in the result."""
        return self.result_type is self.first_operand_type is ValueType.FLOAT


def _call_helper(helper: str, arguments: str = "{0}") -> Form:
    """Return the form of a call to a C function that has the model's prefix."""
    return Form(f"{{prefix}}_{helper}({arguments})", helper)


def _get_max_bound(node: Any, *bounds: float) -> float:
    return max(bounds)


def _define_elementwise(function: Callable[..., Any], **fields: Any) -> Operation:
    return Operation(Kind.ELEMENTWISE, lambda node, *operands: function(*operands), **fields)


def _define_arithmetic(function: np.ufunc, operator: str, onnx: str, **fields: Any) -> Operation:
    arguments = "{0}, {1}" if function.nin == 2 else "{0}"
    return _define_elementwise(
        function,
        operator=operator,
        propagates_nan=True,
        soft_float=_call_helper(function.__name__, arguments),
        onnx=onnx,
        **fields,
    )


def _define_comparison(function: np.ufunc, operator: str, sql: str, onnx: str) -> Operation:
    return _define_elementwise(
        function,
        operator=operator,
        result_type=ValueType.BOOL,
        absorbs_infinity=True,
        python=Form(f"float({{0}} {operator} {{1}})"),
        c=Form(f"({{0}} {operator} {{1}})"),
        soft_float=_call_helper(function.__name__, "{0}, {1}"),
        sql=Form(f"{{0}} {sql} {{1}}"),
        onnx=onnx,
    )


OPERATIONS: dict[str, Operation] = {
    # `evaluate_expr` passes the accumulators as the operand of a node that has none.
    "accumulators": Operation(Kind.STRUCTURAL, lambda node, rows: rows, variable_name="sums"),
    "constant": Operation(
        Kind.STRUCTURAL,
        lambda node, rows: np.full((len(rows), 1), node.value),
        bound_magnitude=lambda node: abs(node.value),
    ),
    "slice": Operation(
        Kind.STRUCTURAL,
        lambda node, values: values[:, node.start : node.start + node.width],
        bound_magnitude=_get_max_bound,
    ),
    "concat": Operation(
        Kind.STRUCTURAL, lambda node, *operands: np.hstack(operands), bound_magnitude=_get_max_bound
    ),
    "add": _define_arithmetic(
        np.add, "+", "Add", is_additive=True, is_linear=True, bound_magnitude=lambda _, a, b: a + b
    ),
    "subtract": _define_arithmetic(
        np.subtract,
        "-",
        "Sub",
        is_additive=True,
        is_linear=True,
        bound_magnitude=lambda _, a, b: a + b,
    ),
    "multiply": _define_arithmetic(
        np.multiply,
        "*",
        "Mul",
        is_linear=True,
        bound_magnitude=lambda _, a, b: a * b,
        c=_call_helper("multiply", "{0}, {1}"),
    ),
    "divide": _define_arithmetic(
        np.divide,
        "/",
        "Div",
        absorbs_infinity=True,
        # Only a constant has a nonzero `value`.
        bound_magnitude=lambda node, a, b: a / b if node.args[1].value else inf,
    ),
    "negative": _define_arithmetic(
        np.negative, "-", "Neg", is_linear=True, bound_magnitude=_get_max_bound
    ),
    "exp": _define_arithmetic(
        np.exp,
        "",
        "Exp",
        is_exact=False,
        absorbs_infinity=True,
        python=Form("_checked_exp({0})", "checked_exp"),
        c=Form("exp({0})"),
        sql=Form("exp({0})"),
    ),
    "log": _define_arithmetic(
        np.log,
        "",
        "Log",
        is_exact=False,
        python=Form("_checked_log({0})", "log"),
        c=Form("log({0})"),
    ),
    "float32": _define_elementwise(
        np.float32,
        propagates_nan=True,
        bound_magnitude=_get_max_bound,
        python=Form("_round_to_float32({0})", "float32"),
        c=Form("(double)(float)({0})"),
        soft_float=_call_helper("float32"),
    ),
    "greater": _define_comparison(np.greater, ">", ">", "Greater"),
    "greater_equal": _define_comparison(np.greater_equal, ">=", ">=", "GreaterOrEqual"),
    "equal": _define_comparison(np.equal, "==", "=", "Equal"),
    "where": _define_elementwise(
        np.where,
        first_operand_type=ValueType.BOOL,
        python=Form("({1} if {0} else {2})"),
        c=Form("({0} ? {1} : {2})"),
        soft_float=Form("({0} ? {1} : {2})"),
        sql=Form("CASE WHEN {0} <> 0 THEN {1} ELSE {2} END"),
        onnx="Where",
    ),
    "sum": Operation(
        Kind.REDUCTION,
        lambda node, values: np.cumsum(values, axis=1)[:, -1:],  # np.sum is not left to right
        variable_name="total",
        propagates_nan=True,
        python=Form("_sum_in_order({0})", "sum"),
        c=_call_helper("sum_values", "{0}, {length}"),
        soft_float=_call_helper("sum_values", "{0}, {length}"),
    ),
    "max": Operation(
        Kind.REDUCTION,
        lambda node, values: np.max(values, axis=1, keepdims=True),
        variable_name="peak",
        bound_magnitude=_get_max_bound,
        python=Form("max({0})"),
        c=_call_helper("max", "{0}, {length}"),
        soft_float=_call_helper("max", "{0}, {length}"),
    ),
    "argmax": Operation(
        Kind.REDUCTION,
        lambda node, values: np.argmax(values, axis=1, keepdims=True),
        result_type=ValueType.INT,
        variable_name="best",
        absorbs_infinity=True,
        python=Form("{0}.index(max({0}))"),
        c=_call_helper("argmax", "{0}, {length}"),
        soft_float=_call_helper("argmax", "{0}, {length}"),
    ),
    "searchsorted": Operation(
        Kind.LOOKUP,
        lambda node, value: np.searchsorted(node.table, value, side="right"),
        result_type=ValueType.INT,
        variable_name="place",
        python=Form("bisect_right({table}, {0})", "bisect_right"),
        c=_call_helper("searchsorted", "{table}, {length}, {0}"),
        soft_float=_call_helper("searchsorted", "{table}, {length}, {0}"),
    ),
    "gather": Operation(
        Kind.LOOKUP,
        lambda node, index: np.array(node.table)[index.astype(int)],
        first_operand_type=ValueType.INT,
        python=Form("{table}[int({0})]"),
        c=Form("{table}[(int){0}]"),
        soft_float=_call_helper("read_entry", "{table}, {0}"),
    ),
    # Only targets introduce the rest. SQL forms that depend on the dialect are in targets/sql.
    "unchecked_exp": Operation(Kind.ELEMENTWISE, python=Form("exp({0})", "exp")),
    "divide_by_int": Operation(
        Kind.ELEMENTWISE, soft_float=_call_helper("divide_by_int", "{0}, {value:.0f}")
    ),
    "null_if_zero": Operation(Kind.ELEMENTWISE, sql=Form("nullif({0}, 0)")),
    "checked_exp": Operation(Kind.ELEMENTWISE),
    "finite_exp": Operation(Kind.ELEMENTWISE),
    "finite_log": Operation(Kind.ELEMENTWISE),
}


def collect_forms(get_form: Callable[[Operation], Form | None]) -> dict[str, Form]:
    """Return one language's column of the table, without the operations that have no form."""
    forms = {name: get_form(operation) for name, operation in OPERATIONS.items()}
    return {name: form for name, form in forms.items() if form is not None}
