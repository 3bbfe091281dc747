"""Converts the table's columns to the values that splits compare, and validates each row."""

from typing import NamedTuple

import numpy as np

from treec.ir import Model
from treec.targets.sql.conditions import ALWAYS_FALSE, SqlConditions
from treec.targets.sql.ctes import CteBuilder
from treec.targets.sql.dialects import Dialect
from treec.targets.sql.lookup_features import add_lookup_features

_MAX_ENCODED_CATEGORIES = 64  # a CASE compares them in order
# A column may be BOOLEAN if each threshold is near [0, 1], or is huge enough to be a range limit.
_BOOLEAN_ATOL = 1e-6
_MIN_RANGE_LIMIT = 1e30


class LoweredInputs(NamedTuple):
    conditions: SqlConditions
    validity_column: str | None  # 1 for a valid row, or else 0; None if every row is valid


def add_inputs(
    builder: CteBuilder, model: Model, inputs: dict[int, str], is_readable: bool
) -> LoweredInputs:
    """Add the casts, checks and lookup features. `inputs` is the SQL for each used column."""
    dialect = builder.dialect
    boolean_columns = _find_boolean_candidates(model)
    may_encode = dialect.encodes_categories and not is_readable and not builder.is_inline
    casts, type_errors = [], []
    encoded_columns = set()
    for index, source in inputs.items():
        column = model.columns[index]
        if column.is_string:
            expression = dialect.as_string.format(source)
            if may_encode and len(column.codes) <= _MAX_ENCODED_CATEGORIES:
                code = _format_category_code(model, index, expression, dialect)
                expression = f"CASE WHEN {source} IS NOT NULL THEN {code} END"
                encoded_columns.add(index)
        else:
            if index in boolean_columns and dialect.boolean_as_number:
                expression = dialect.boolean_as_number.format(source)
            else:
                expression = dialect.as_number.format(source)
            if dialect.non_numeric_condition:
                type_errors.append(dialect.non_numeric_condition.format(source))
        casts.append((column.name, expression))
    if type_errors:
        casts.append(("readable", _format_validity_flag(type_errors)))
    columns = builder.add_columns("inputs", casts or [("nothing_read", "0")], [], quote_names=True)
    variables = dict(zip(inputs, columns, strict=False))
    conditions = SqlConditions(model.with_derived_features, variables, dialect, encoded_columns)

    checks = map(conditions.format_input_check, model.checked_columns)
    violations = [check for check in checks if check != ALWAYS_FALSE]
    if type_errors:
        violations.append(f"{columns[-1]} = 0")
    validity_column = None
    if violations:
        flag = _format_validity_flag(violations)
        (validity_column,) = builder.add_columns("checks", [("accepted", flag)], columns)
    if model.derived_features:
        add_lookup_features(builder, model, conditions)
    return LoweredInputs(conditions, validity_column)


def _format_category_code(model: Model, index: int, expression: str, dialect: Dialect) -> str:
    """Map `expression` to its code. A category that acts like an unknown one gets that code."""
    column = model.columns[index]
    unknown_code = len(column.codes)
    codes = np.arange(unknown_code + 1.0)
    outcomes = [column.valid_range.contains(codes)]
    for condition_index in np.flatnonzero(model.conditions.column == index).tolist():
        outcomes.append(model.conditions.get_interval_set(condition_index).contains(codes))
    for component in model.key_components:
        if component.column == index:
            outcomes.append(component.find_buckets(codes))
    differs_from_unknown = np.any([outcome != outcome[-1] for outcome in outcomes], axis=0)
    mapping = {
        dialect.format_category(category): code
        for category, code in column.codes.items()
        if differs_from_unknown[code]
    }
    return dialect.format_lookup(expression, mapping, unknown_code)


def _find_boolean_candidates(model: Model) -> set[int]:
    """Return the columns that may be BOOLEAN in the table, since they split only within [0, 1]."""
    conditions, components = model.conditions, model.key_components
    thresholds = np.concatenate(
        [conditions.thresholds, *(component.thresholds for component in components)]
    )
    threshold_columns = np.concatenate(
        [
            np.repeat(conditions.column, conditions.threshold_count),
            *(np.full(len(component.thresholds), component.column) for component in components),
        ]
    )
    is_outside = (thresholds < -_BOOLEAN_ATOL) | (thresholds > 1 + _BOOLEAN_ATOL)
    is_outside &= np.abs(thresholds) < _MIN_RANGE_LIMIT
    numeric_columns = set(threshold_columns[is_outside].tolist())
    return {
        index
        for index in model.used_columns
        if index not in numeric_columns or model.columns[index].dtype.kind == "b"
    }


def _format_validity_flag(violations: list[str]) -> str:
    """Return an expression that is 0 if any of `violations` holds, and otherwise 1."""
    clauses = "".join(f"\n            WHEN {violation} THEN 0" for violation in violations)
    return f"CASE{clauses}\n            ELSE 1\n        END"
