"""Trees as nested `if` statements on variables that are named after the columns."""

from dataclasses import dataclass
from typing import ClassVar

from treec.ir import Model
from treec.targets.c import syntax
from treec.targets.c.outputs import Outputs, TableNames, build_syntax
from treec.targets.common.branches import BranchBuilder, compute_leaf_labels
from treec.targets.common.conditions import ConditionFormatter
from treec.targets.common.lowering import lower_model
from treec.targets.common.names import NameAllocator, to_identifier
from treec.targets.common.program import Program

_MAX_NESTING = 24


@dataclass(frozen=True)
class Plan:
    form: ClassVar[str] = "branches"
    scratch_bytes: ClassVar[int] = 1  # unused, but a C array cannot be empty

    program: Program
    outputs: Outputs
    category_constants: list[tuple[str, int]]  # macro name and category code
    leaf_indices: dict[int, int]  # per leaf node: its position in `program.leaf_values`
    leaf_labels: dict[int, str]  # per leaf node, if one tree determines the label


class _CConditions(ConditionFormatter):
    AND, OR, TRUE, ABS = "&&", "||", "1", "fabs"

    def __init__(self, model: Model, prefix: str) -> None:
        super().__init__(model, syntax.name_variables(model, prefix), model.precision)
        self._prefix, self._names = prefix, NameAllocator()
        self.constants: dict[tuple[int, int], str] = {}  # macro names, by column and category code

    def format_number(self, value: float) -> str:
        return syntax.format_number(value, self.dtype)

    def format_category(self, column: int, code: int) -> str:
        if (column, code) not in self.constants:
            definition = self.model.columns[column]
            suffix = to_identifier(
                f"{definition.name} is {(definition.categories or ())[code]} ", "column"
            )
            self.constants[column, code] = self._names.allocate(f"{self._prefix}_{suffix}")
        return self.constants[column, code]

    def format_missing_check(self, column: int, negated: bool) -> str:
        call = f"isnan({self.variables[column]})"
        return f"!{call}" if negated else call


def lower(model: Model, prefix: str) -> Plan:
    conditions = _CConditions(model, prefix)
    table_names: TableNames = {}
    branch_builder = BranchBuilder(model, conditions, _MAX_NESTING)
    program = lower_model(model, build_syntax(prefix, table_names), conditions, branch_builder)
    return Plan(
        program=program,
        outputs=Outputs(program.outputs, table_names),
        category_constants=[
            (name, code) for (_, code), name in sorted(conditions.constants.items())
        ],
        leaf_indices={leaf: index for index, leaf in enumerate(program.leaf_values)},
        leaf_labels={
            leaf: syntax.escape_comment(label) for leaf, label in compute_leaf_labels(model).items()
        },
    )
