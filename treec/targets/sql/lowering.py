"""Lowers a model to SQL expressions.

inputs (cast once) ─▶ checks ─▶ [leaf indices] ─▶ accumulators ─▶ expressions ─▶ results
"""

from collections.abc import Callable, Sequence
from math import isnan
from typing import Any

import numpy as np

from treec.ir import Model
from treec.options import Options
from treec.targets.common.branches import compute_node_outputs
from treec.targets.common.summary import get_builtin_labels
from treec.targets.sql.ctes import CteBuilder
from treec.targets.sql.dialects import Dialect
from treec.targets.sql.expressions import ExpressionLowering
from treec.targets.sql.inputs import add_inputs
from treec.targets.sql.naming import select_outputs
from treec.targets.sql.trees import MAX_TREE_COPIES, TreeLowering

_MAX_INDENTED_NODES = 512


def lower_model(
    builder: CteBuilder,
    model: Model,
    options: Options,
    inputs: dict[int, str],
    result_indices: Sequence[int],
) -> tuple[list[str], list[str]]:
    """Add the model's CTEs to `builder`. `inputs` is the SQL for each used column.

    Return an expression for each of `result_indices`, and the columns that those read.
    """
    dialect, outputs = builder.dialect, select_outputs(model, options)
    is_single_tree = len(model.forest.roots) == 1
    is_small = len(model.forest.condition_index) <= _MAX_INDENTED_NODES
    is_indented = options.optimize == "readable" or (options.optimize is None and is_small)
    is_case_only = options.optimize == "readable" or (is_indented and is_single_tree)
    conditions, validity_column = add_inputs(builder, model, inputs, is_indented)
    trees = TreeLowering(builder, model, conditions, is_indented, is_case_only)
    classes = get_builtin_labels(model) if "prediction" in outputs else []
    # The label literals by result index. The predicted labels are the first results.
    labels = {
        index: [_format_label(dialect, label) for label in output_classes]
        for index, output_classes in enumerate(classes)
    }

    if is_single_tree:  # every result is a constant for each leaf
        node_results = np.hstack([compute_node_outputs(model, output) for output in outputs])
        formatters = [_make_formatter(dialect, labels.get(index)) for index in result_indices]
        results, dependencies = _lower_single_tree(
            trees, dialect, node_results[:, result_indices], formatters, is_indented
        )
    else:
        lowering = ExpressionLowering(builder, model, outputs, trees.add_accumulators())
        results = [lowering.format_result(index, labels.get(index)) for index in result_indices]
        dependencies = lowering.dependencies
    if validity_column is None:
        return results, dependencies
    # A dialect's `null_if_invalid` may be arithmetic, so labels use the standard CASE.
    checked_results = [
        _null_if_invalid(Dialect() if index in labels else dialect, validity_column, result)
        for index, result in zip(result_indices, results, strict=True)
    ]
    return checked_results, [*dependencies, validity_column]


def _lower_single_tree(
    trees: TreeLowering,
    dialect: Dialect,
    node_results: np.ndarray,
    formatters: list[Callable[[float], str]],
    is_indented: bool,
) -> tuple[list[str], list[str]]:
    """Return an expression for each column of `node_results`, and the columns that those read."""
    if len(formatters) == 1 or (is_indented and len(formatters) <= MAX_TREE_COPIES):
        results = [
            trees.format_tree(0, values, formatter)
            for values, formatter in zip(node_results.T, formatters, strict=True)
        ]
        return results, trees.input_columns
    ((leaf_column, leaf_table),) = trees.add_leaf_indices([0], node_results).items()
    results = [
        dialect.select_item(leaf_column, list(map(formatter, values)))
        for values, formatter in zip(leaf_table.T.tolist(), formatters, strict=True)
    ]
    return results, [leaf_column]


def _make_formatter(dialect: Dialect, labels: list[str] | None) -> Callable[[float], str]:
    """Return a function that formats a result: a number, or an index into `labels`."""
    if labels is None:
        return lambda value: "NULL" if isnan(value) else dialect.format_number(value)
    return lambda index: labels[int(index)]


def _format_label(dialect: Dialect, label: Any) -> str:
    if isinstance(label, str):
        return dialect.format_string(label)
    if isinstance(label, bool):
        return dialect.format_boolean(label)
    return dialect.format_number(label) if isinstance(label, float) else str(label)


def _null_if_invalid(dialect: Dialect, validity_column: str, expression: str) -> str:
    if expression.startswith("CASE\n"):  # an indented tree gets one more WHEN clause
        clauses = expression.removeprefix("CASE")
        return f"CASE\n            WHEN {validity_column} = 0 THEN NULL{clauses}"
    return dialect.null_if_invalid(validity_column, expression)
