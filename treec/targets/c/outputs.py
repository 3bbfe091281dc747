"""The expressions from the accumulators to each output, for `templates/c/finish.c.jinja`."""

from dataclasses import dataclass

from treec.ir import Model
from treec.ir.model import Output
from treec.ir.operations import collect_forms
from treec.targets.c.syntax import format_number
from treec.targets.common.lowering import lower_outputs
from treec.targets.common.program import OutputFunction
from treec.targets.common.syntax import Syntax

TableNames = dict[tuple[float, ...], str]


@dataclass(frozen=True)
class Outputs:
    functions: dict[Output, OutputFunction]
    table_names: TableNames

    @property
    def lookup_tables(self) -> dict[str, list[str]]:
        """The literals in each C array, by array name."""
        return {name: list(map(format_number, table)) for table, name in self.table_names.items()}

    @property
    def helpers(self) -> set[str]:
        """The C helper functions that `functions` call."""
        return {helper for function in self.functions.values() for helper in function.helpers}


def lower(model: Model, prefix: str) -> Outputs:
    table_names: TableNames = {}
    return Outputs(lower_outputs(model, build_syntax(prefix, table_names)), table_names)


def build_syntax(prefix: str, table_names: TableNames) -> Syntax:
    """Return the C syntax for expressions. Each table that it refers to joins `table_names`."""
    return Syntax(
        format_number=format_number,
        forms=collect_forms(lambda operation: operation.c),
        placeholders={"prefix": prefix},
        format_table=lambda table: table_names.setdefault(
            table, f"{prefix}_table_{len(table_names)}"
        ),
        scalar_as_array="&{}",
        reserved_names=["out", "k"],
        has_only_floats=True,
    )
