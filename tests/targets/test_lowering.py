"""The typed lowering that the source languages share."""

from dataclasses import replace

import numpy as np
import pytest
from support.models import get_fitted_model

from treec.frontend.read import read_estimator
from treec.ir import KeyComponent
from treec.ir.expressions import apply, concat, gather, read_accumulators, softmax, where
from treec.ir.operations import Form, ValueType
from treec.options import Options
from treec.targets.c.packed import arithmetic
from treec.targets.c.packed.bits import BitStream
from treec.targets.common.branches import BranchBuilder
from treec.targets.common.expressions import lower_output
from treec.targets.common.lowering import lower_key_component, lower_model
from treec.targets.common.syntax import Syntax, Variable
from treec.targets.python import syntax as python_syntax

FLOAT, INT, BOOL = ValueType.FLOAT, ValueType.INT, ValueType.BOOL
SCORE, SCORES = read_accumulators(1), read_accumulators(3)
# Like Go: no implicit conversions, and no conditional expression.
STRICT_SYNTAX = Syntax(
    format_number=repr,
    forms={"argmax": Form("argmax({0})", "argmax"), "gather": Form("{table}[{0}]")},
    conversions={
        (BOOL, FLOAT): Form("boolToFloat({0})", "boolToFloat"),
        (BOOL, INT): Form("boolToInt({0})", "boolToInt"),
        (INT, FLOAT): Form("float64({0})"),
        (FLOAT, INT): Form("int({0})"),
    },
    format_table=lambda table: "table",
    has_conditional_expression=False,
)


def format_result(expression, syntax=STRICT_SYNTAX, result_type=FLOAT):
    (segment,) = lower_output(expression, syntax, result_type).result.segments
    return segment.value


@pytest.mark.parametrize(
    ("expression", "result_type", "expected"),
    [
        (apply("greater", SCORE, 0), BOOL, "sums[0] > 0.0"),
        (apply("greater", SCORE, 0), INT, "boolToInt(sums[0] > 0.0)"),
        (apply("greater", SCORE, 0) * 2, FLOAT, "boolToFloat(sums[0] > 0.0) * 2.0"),
        (SCORES.reduce("argmax"), INT, "argmax(sums)"),
        (SCORES.reduce("argmax"), FLOAT, "float64(argmax(sums))"),
        (gather(SCORES.reduce("argmax"), [4, 5, 6]), FLOAT, "table[argmax(sums)]"),
        (gather(SCORE, [4, 5]), FLOAT, "table[int(sums[0])]"),
    ],
)
def test_values_are_converted_only_where_types_differ(expression, result_type, expected):
    assert format_result(expression, result_type=result_type) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (SCORE + 1 - 2, "sums[0] + 1.0 - 2.0"),
        (SCORE - (SCORE + 1), "sums[0] - (sums[0] + 1.0)"),
        ((SCORE + 1) * 2, "(sums[0] + 1.0) * 2.0"),
        (SCORE - -1.0, "sums[0] - (-1.0)"),
        (-(SCORES + 1).slice(1, 1), "-(sums[1] + 1.0)"),
    ],
)
def test_parentheses_preserve_evaluation_order(expression, expected):
    assert format_result(expression) == expected


def test_shared_comparison_is_boolean_unless_language_has_only_floats():
    is_positive = apply("greater", SCORE, 0).with_name("is_positive")
    expression = is_positive + is_positive
    (assignment,) = lower_output(expression, STRICT_SYNTAX, FLOAT).assignments
    assert assignment.target == Variable("is_positive", BOOL)
    (assignment,) = lower_output(expression, python_syntax.SYNTAX, FLOAT).assignments
    assert assignment.target == Variable("is_positive", FLOAT)


def test_where_becomes_conditional_assignment():
    function = lower_output(where(apply("greater", SCORE, 0), SCORE, 1) * 2, STRICT_SYNTAX, FLOAT)
    (assignment,) = function.assignments
    (segment,) = assignment.segments
    assert segment.condition == "sums[0] > 0.0"
    assert (segment.value, segment.else_value) == ("sums[0]", "1.0")
    assert function.result.segments[0].value == "step * 2.0"


def test_deep_expression_is_split_into_variables():
    expression = SCORE
    for _ in range(25):
        expression = expression * 2
    function = lower_output(expression, STRICT_SYNTAX, FLOAT)
    assert [assignment.target.name for assignment in function.assignments] == ["step", "step_1"]


def test_concatenation_has_one_segment_per_operand():
    result = lower_output(concat([SCORES.slice(0, 1), SCORES]), STRICT_SYNTAX, FLOAT).result
    actual = [(segment.start, segment.width, segment.value) for segment in result.segments]
    assert actual == [(0, 1, "sums[0]"), (1, 3, "sums[k]")]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (SCORES * 2, "[x * 2.0 for x in sums]"),
        (SCORES.slice(0, 2) * 2, "[sums[k] * 2.0 for k in range(2)]"),
        (SCORES.slice(1, 2) * 2, "[sums[k + 1] * 2.0 for k in range(2)]"),
    ],
)
def test_python_iterates_over_a_vector_that_it_reads_entirely(expression, expected):
    result = lower_output(expression, python_syntax.SYNTAX, FLOAT).result
    assert python_syntax.format_assigned_value(result) == expected


def test_helpers_are_those_that_the_code_calls():
    function = lower_output(softmax(SCORES), python_syntax.SYNTAX, FLOAT)
    assert function.helpers == {"checked_exp", "sum"}
    soft_float = arithmetic.build_syntax("m", BitStream())
    assert lower_output(SCORES.reduce("argmax"), soft_float, INT).helpers == {"argmax"}
    assert lower_output(SCORES.reduce("argmax"), soft_float, FLOAT).helpers == {
        "argmax",
        "from_int",
    }


def test_operation_without_form_raises():
    with pytest.raises(NotImplementedError, match="no form for the operation 'exp'"):
        format_result(apply("exp", SCORE))


def test_bucket_map_omits_default_entries():
    component = KeyComponent(4, np.array([0.0, 1.0]), np.array([1, 0, 0]), missing_bucket=0)
    bucket_map = lower_key_component(component)
    assert bucket_map.buckets_by_code == {0: 1}
    assert not bucket_map.needs_missing_check
    assert lower_key_component(replace(component, missing_bucket=2)).needs_missing_check


@pytest.mark.parametrize("fixture_name", ["encoder-error", "gb-multiclass"])
def test_program_holds_inputs_checks_trees_and_outputs(fixture_name):
    estimator, X = get_fitted_model(fixture_name)
    model, _ = read_estimator(estimator, Options(example=X))
    variables = {index: f"x{index}" for index in model.used_columns}
    conditions = python_syntax.PythonConditions(model, variables)
    builder = BranchBuilder(model, conditions, max_nesting=24)
    program = lower_model(model, python_syntax.SYNTAX, conditions, builder)

    assert {item.index: item.variable for item in program.inputs} == variables
    string_inputs = [item.index for item in program.inputs if item.type is ValueType.STRING]
    assert list(program.category_tables) == string_inputs
    assert [check.input.index for check in program.input_checks] == model.checked_columns
    assert [tree.output_offset for tree in program.trees] == model.forest.output_offset.tolist()
    assert sorted(program.leaf_values) == sorted(model.forest.leaves.tolist())
    assert program.outputs["prediction"].result.target.type is (INT if model.classes else FLOAT)
    assert not lower_model(model, python_syntax.SYNTAX, conditions, None).trees
