"""The Python target: one module that needs only the standard library.

A row is evaluated by generated statements or, if CPython would be slow to compile that many, by
traversing tuples that are built from packed tables. A batch uses the same tables for many rows at
a time, where that is faster than a loop.
"""

import keyword
from math import inf

import numpy as np

from treec.errors import InvalidOptionError
from treec.ir import Forest, Model
from treec.ir.floats import FLOAT32, cast
from treec.options import Options
from treec.targets.common.lowering import lower_model
from treec.targets.common.names import NameAllocator, to_identifier
from treec.targets.common.render import render
from treec.targets.common.summary import format_header_lines, get_builtin_labels
from treec.targets.python import batches, derived, statements, syntax, tables
from treec.targets.python.syntax import PythonConditions
from treec.utils.option_names import format_option

_MAX_NODES_AS_IF_STATEMENTS = 500
_MAX_NODES_AS_STATEMENTS = 60_000
_MAX_NODES_BY_OPTIMIZE = {"size": 500, "speed": 500_000, "readable": inf}
_MAX_DEPTH_AS_STATEMENTS = 200  # CPython compiles a chain of elifs by recursion
_RESERVED_NAMES = [
    *keyword.kwlist,
    *("row", "leaf", "scaled", "nan", "inf", "isnan", "float", "hasattr", "ValueError"),
    *("FEATURES", "bisect_right", "len", "abs", "array"),
]


def emit(model: Model, options: Options) -> dict[str, str | bytes]:
    forest, extended_model = model.forest, model.with_derived_features
    is_readable = options.optimize == "readable"
    uses_node_tables = _needs_node_tables(extended_model, options.optimize)
    is_single_tree = len(forest.roots) == 1 and not uses_node_tables
    uses_if_statements = (
        is_single_tree or is_readable or len(forest.condition_index) <= _MAX_NODES_AS_IF_STATEMENTS
    )

    names = NameAllocator(_RESERVED_NAMES)
    variables = {
        index: names.allocate(to_identifier(extended_model.columns[index].name, "column"))
        for index in sorted({*model.used_columns, *extended_model.used_columns})
    }
    accumulator_names = [names.allocate(f"s{index}") for index in range(len(forest.base_score))]
    conditions = PythonConditions(extended_model, variables)
    branch_builder = None
    if not uses_node_tables:
        branch_builder = statements.create_branch_builder(conditions, uses_if_statements)
    program = lower_model(
        model, syntax.SYNTAX, conditions, branch_builder, syntax.remove_overflow_check
    )
    derived_code = derived.format_derived_features(program, names)
    helpers = set(derived_code.helpers)
    if not is_single_tree:
        helpers.update(*(function.helpers for function in program.outputs.values()))

    bit_slicing = None
    if program.split_columns and not (is_single_tree or is_readable):
        bit_slicing = batches.plan_bit_slicing(extended_model, uses_node_tables)
    source = render(
        "python/module.py.jinja",
        name=options.name,
        program=program,
        header_lines=format_header_lines(model),
        classes=[list(map(repr, labels)) for labels in get_builtin_labels(model)],
        split_variables=[variables[index] for index in program.split_columns],
        accumulator_names=accumulator_names,
        base_scores=[accumulator.base_score for accumulator in program.accumulators],
        is_float32=[accumulator.is_float32 for accumulator in program.accumulators],
        rounds_by_scaling=_can_round_by_scaling(forest),
        derived=derived_code,
        hashing=derived.format_hashing(model, program),
        helpers=helpers,
        leaf_outputs=statements.format_leaf_outputs(model) if is_single_tree else None,
        leaf_literals=statements.format_leaf_literals(program),
        uses_if_statements=uses_if_statements,
        uses_node_tables=uses_node_tables,
        bit_slicing=bit_slicing,
        packs_rows=batches.can_pack_rows(model),
        tables=tables.lower(extended_model) if uses_node_tables or bit_slicing else None,
        format_tree_expression=statements.format_tree_expression,
        format_value=syntax.format_assigned_value,
    )
    return {f"{options.name}.py": source}


def _needs_node_tables(model: Model, optimize: str | None) -> bool:
    """Return whether the trees are too deep or too large to be statements."""
    forest = model.forest
    if not len(model.conditions):
        return False
    if len(forest.nodes_by_depth) > _MAX_DEPTH_AS_STATEMENTS:
        if optimize == "readable":
            raise InvalidOptionError(
                "A tree is too deep for Python's if statements. Leave out "
                f"{format_option('optimize')}."
            )
        return True
    max_nodes = _MAX_NODES_BY_OPTIMIZE[optimize] if optimize else _MAX_NODES_AS_STATEMENTS
    # Compiling a node takes about as long as ten values in a leaf, or four categories in a set.
    extra_values = len(forest.leaves) * (forest.width - 1)
    condition_indices = forest.condition_index[forest.condition_index >= 0]
    extra_thresholds = np.maximum(model.conditions.threshold_count[condition_indices] - 1, 0).sum()
    return bool(len(forest.condition_index) + extra_values / 10 + extra_thresholds / 8 > max_nodes)


def _can_round_by_scaling(forest: Forest) -> bool:
    """Return whether rounding to 24 bits equals rounding to float32, for each float32 accumulator.

    It does unless a sum overflows, or is too small for float32 to represent. The sum of two float32
    numbers is never too small.
    """
    output_offsets = forest.output_offset[forest.tree_index[forest.leaves]]
    leaves = forest.leaves[forest.accumulate_float32[output_offsets]]
    terms = np.append(forest.value[leaves], forest.base_score[forest.accumulate_float32])
    cannot_overflow = np.abs(terms).max(initial=0) < 1e38 / (len(forest.roots) + 1)
    return bool(cannot_overflow and (cast(terms, FLOAT32) == terms).all())
