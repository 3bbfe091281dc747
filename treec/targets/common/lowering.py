"""The lowering from a model to a typed `Program`, which the source languages share."""

from collections.abc import Callable

import numpy as np

from treec.ir import Column, Expr, KeyComponent, Model
from treec.ir.expressions import rewrite_nodes
from treec.ir.forest import LEAF
from treec.ir.model import Output
from treec.ir.operations import ValueType
from treec.targets.common.branches import BranchBuilder
from treec.targets.common.conditions import ConditionFormatter
from treec.targets.common.expressions import lower_output
from treec.targets.common.program import (
    Accumulator,
    BucketMap,
    CategoryTable,
    DerivedFeature,
    Input,
    InputCheck,
    OutputFunction,
    Program,
    Tree,
)
from treec.targets.common.syntax import Syntax

NodeRewriter = Callable[[Expr], Expr]


def lower_model(
    model: Model,
    syntax: Syntax,
    conditions: ConditionFormatter,
    branch_builder: BranchBuilder | None,
    rewrite_node: NodeRewriter | None = None,
) -> Program:
    """Return `model` as a program in `syntax`.

    `conditions` must have a variable for each used column and derived feature. Without a
    `branch_builder` the program has no trees. `rewrite_node` adds a language's own operations.
    """
    forest, variables = model.forest, conditions.variables
    inputs = {}
    for index in model.used_columns:
        column = model.columns[index]
        value_type = ValueType.STRING if column.is_string else ValueType.FLOAT
        inputs[index] = Input(index, column.name, variables[index], value_type)
    # The trees come before the checks, because a language may name constants in order of first use.
    trees = _lower_trees(model, branch_builder) if branch_builder else []
    leaves = [line.leaf for tree in trees for line in tree.lines if line.kind == "leaf"]
    return Program(
        description=model.description,
        column_names=model.names,
        inputs=list(inputs.values()),
        input_checks=[
            InputCheck(inputs[index], conditions.format_input_check(index))
            for index in model.checked_columns
        ],
        category_tables={
            index: _lower_categories(model.columns[index])
            for index in inputs
            if model.columns[index].is_string
        },
        bucket_maps=list(map(lower_key_component, model.key_components)),
        derived_features=[
            DerivedFeature(
                variables[index],
                list(zip(feature.component_indices, feature.strides, strict=True)),
                dict(zip(feature.keys.tolist(), feature.values.tolist(), strict=True)),
                feature.default,
            )
            for index, feature in enumerate(model.derived_features, len(model.columns))
        ],
        variables=variables,
        split_columns=np.unique(model.conditions.column).tolist(),
        accumulators=list(
            map(Accumulator, forest.base_score.tolist(), forest.accumulate_float32.tolist())
        ),
        tree_count=len(forest.roots),
        trees=trees,
        leaf_width=forest.width,
        leaf_values=dict(zip(leaves, forest.value[leaves].tolist(), strict=True)),
        outputs=lower_outputs(model, syntax, rewrite_node),
    )


def lower_outputs(
    model: Model, syntax: Syntax, rewrite_node: NodeRewriter | None = None
) -> dict[Output, OutputFunction]:
    """Return each output's function. A classifier's prediction is an integer class index."""
    functions = {}
    for output, expression in model.outputs.items():
        if rewrite_node:
            (expression,) = rewrite_nodes([expression], rewrite_node)
        is_class_index = output == "prediction" and bool(model.classes)
        result_type = ValueType.INT if is_class_index else ValueType.FLOAT
        functions[output] = lower_output(expression, syntax, result_type)
    return functions


def lower_key_component(component: KeyComponent) -> BucketMap:
    *buckets, default_bucket = component.bucket_indices.tolist()
    thresholds = component.thresholds.tolist()
    return BucketMap(
        component.column, thresholds, buckets, default_bucket, component.missing_bucket
    )


def _lower_categories(column: Column) -> CategoryTable:
    categories = column.categories or ()
    categories_by_hash = None
    if column.hash_function:
        categories_by_hash = {key: categories[code] for key, code in column.hash_codes.items()}
    return CategoryTable(categories, categories_by_hash, column.unknown_category)


def _lower_trees(model: Model, branch_builder: BranchBuilder) -> list[Tree]:
    forest = model.forest
    splits = np.flatnonzero(forest.condition_index != LEAF)
    split_columns = model.conditions.column[forest.condition_index[splits]].tolist()
    columns_by_tree: list[set[int]] = [set() for _ in forest.roots]
    for tree_index, column in zip(forest.tree_index[splits].tolist(), split_columns, strict=True):
        columns_by_tree[tree_index].add(column)
    return [
        Tree(list(branch_builder.build_lines(root)), sorted(columns), output_offset)
        for root, columns, output_offset in zip(
            forest.roots.tolist(), columns_by_tree, forest.output_offset.tolist(), strict=True
        )
    ]
