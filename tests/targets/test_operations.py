"""The table of operations: its numpy evaluation, and its coverage of each target."""

import numpy as np
import pytest

from treec.ir.expressions import (
    apply,
    concat,
    constant,
    evaluate_expr,
    gather,
    read_accumulators,
    searchsorted,
    where,
)
from treec.ir.operations import OPERATIONS, Kind, collect_forms

SCORES = read_accumulators(3)
FIRST = SCORES.slice(0, 1)
ROW = [2.0, -1.0, 2.0]
CASES = [
    (SCORES, ROW),
    (constant(7), [7]),
    (SCORES.slice(1, 2), [-1, 2]),
    (concat([FIRST, constant(5)]), [2, 5]),
    (SCORES + 1, [3, 0, 3]),
    (SCORES - 1, [1, -2, 1]),
    (SCORES * 3, [6, -3, 6]),
    (SCORES / 0, [np.inf, -np.inf, np.inf]),
    (-SCORES, [-2, 1, -2]),
    (apply("exp", FIRST - 2), [1]),
    (apply("log", SCORES - 1), [0, np.nan, 0]),
    (apply("float32", FIRST + 1e-9), [2]),
    (apply("greater", SCORES, -1), [1, 0, 1]),
    (apply("greater_equal", SCORES, -1), [1, 1, 1]),
    (apply("equal", SCORES, -1), [0, 1, 0]),
    (where(apply("greater", SCORES, 0), 9, SCORES), [9, -1, 9]),
    (SCORES.reduce("sum"), [3]),
    (SCORES.reduce("max"), [2]),
    (SCORES.reduce("argmax"), [0]),
    (searchsorted(FIRST, [1, 2, 3]), [2]),
    (gather(FIRST, [10, 20, 30]), [30]),
]
IR_OPERATIONS = {name: row for name, row in OPERATIONS.items() if row.evaluate}


@pytest.mark.parametrize(("expression", "expected"), CASES, ids=[case[0].op for case in CASES])
def test_operation_evaluates_to_float64(expression, expected):
    actual = evaluate_expr(expression, [ROW])
    assert actual.dtype == np.float64
    np.testing.assert_array_equal(actual, [expected])


def test_every_ir_operation_has_an_evaluation_case():
    assert {expression.op for expression, _ in CASES} == set(IR_OPERATIONS)


def test_sum_adds_from_left_to_right():
    values = [1e16, *[1.0] * 30, -1e16]
    assert evaluate_expr(read_accumulators(32).reduce("sum"), [values]).item() == 0


@pytest.mark.parametrize("language", ["python", "c", "soft_float"])
def test_every_computing_operation_has_a_form(language):
    forms = collect_forms(lambda operation: getattr(operation, language))
    for name, operation in IR_OPERATIONS.items():
        has_operator = operation.operator and language != "soft_float"
        assert operation.kind is Kind.STRUCTURAL or name in forms or has_operator, name


def test_discontinuous_operations_are_those_with_discrete_types():
    actual = {name for name, operation in OPERATIONS.items() if not operation.is_continuous}
    expected = {"greater", "greater_equal", "equal", "where", "argmax", "searchsorted", "gather"}
    assert actual == expected


@pytest.mark.parametrize("expression", [case[0] for case in CASES[1:]], ids=lambda node: node.op)
def test_magnitude_bound_covers_the_result(expression):
    operand_bounds = [np.abs(evaluate_expr(arg, [ROW])).max().item() for arg in expression.args]
    bound = expression.operation.bound_magnitude(expression, *operand_bounds)
    assert np.nanmax(np.abs(evaluate_expr(expression, [ROW]))) <= bound
