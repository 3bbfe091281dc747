"""Output expressions as SQL, with a CTE for each value that is used more than once."""

from collections.abc import Callable, Iterable, Sequence

from treec.ir import Expr, Model
from treec.ir.expressions import sort_topologically
from treec.ir.model import Output
from treec.ir.operations import Form, ValueType, collect_forms
from treec.targets.common import expressions
from treec.targets.common.syntax import Index, Syntax, Variable
from treec.targets.sql.arithmetic_checks import build_checked_formats, insert_arithmetic_checks
from treec.targets.sql.case_expressions import format_search_case, split_into_chunks
from treec.targets.sql.ctes import CteBuilder

_MAX_OPERANDS = 100  # engines limit a function's arguments and a sum's terms


class ExpressionLowering:
    def __init__(
        self, builder: CteBuilder, model: Model, outputs: Sequence[Output], accumulators: list[str]
    ) -> None:
        """Add to `builder` the intermediate values of `outputs`, given the accumulator columns."""
        self._dialect = dialect = builder.dialect
        roots = [model.outputs[output] for output in outputs]
        if dialect.raises_arithmetic_errors:
            roots = insert_arithmetic_checks(roots, model, dialect)
        self._lowering = lowering = expressions.ExpressionLowering(roots, self._build_syntax())
        self._columns = {"sums": accumulators}  # variable name → the column of each element
        for node in lowering.assigned_nodes:
            variable = lowering.variables[node]
            columns = (
                (f"{variable.name}_{index}", lowering.format_definition(variable, *element).text)
                for index, element in enumerate(_list_elements(node))
            )
            dependencies = self._find_dependencies(node.args)
            self._columns[variable.name] = builder.add_columns(variable.name, columns, dependencies)
        self._results = [element for root in roots for element in _list_elements(root)]
        self.dependencies = self._find_dependencies(roots)

    def _build_syntax(self) -> Syntax:
        dialect = self._dialect
        zero, one = dialect.format_number(0.0), dialect.format_number(1.0)
        templates = {"float32": dialect.round_to_float32("{0}"), **build_checked_formats(dialect)}
        forms = collect_forms(lambda operation: operation.sql)
        forms |= {op: Form(template) for op, template in templates.items()}
        bool_to_float = Form(f"CASE WHEN {{0}} THEN {one} ELSE {zero} END")
        return Syntax(
            format_number=dialect.format_number,
            forms=forms,
            formatters={
                "sum": lambda _, names: _format_sum(self._columns[names[0]]),
                "max": lambda _, names: self._format_max(self._columns[names[0]]),
                "argmax": lambda node, names: self._format_argmax(
                    self._columns[names[0]], self._format_numbers(range(node.args[0].width))
                ),
                "searchsorted": lambda node, operands: format_search_case(
                    operands[0],
                    self._format_numbers(node.table),
                    range(len(node.table) + 1),
                    operator="<",
                ),
                "gather": lambda node, operands: self._format_gather(
                    operands[0], self._format_numbers(node.table)
                ),
            },
            # SQL Server cannot cast a comparison, so an index is a number first too.
            conversions={
                (ValueType.BOOL, ValueType.FLOAT): bool_to_float,
                (ValueType.BOOL, ValueType.INT): bool_to_float,
            },
            format_element=self._format_element,
            has_only_floats=True,
        )

    def format_result(self, result_index: int, labels: Sequence[str] | None) -> str:
        """Format one element of the outputs. With `labels`, its value is an index into them."""
        lowering = self._lowering
        expr, index = self._results[result_index]
        if labels and expr not in lowering.variables:
            if expr.op == "argmax":
                scores = self._columns[lowering.variables[expr.args[0]].name]
                return self._format_argmax(scores, labels)
            if expr.operation.is_comparison and len(labels) == 2:
                condition = lowering.format_element(expr, index, ValueType.BOOL).text
                return f"CASE WHEN {condition} THEN {labels[1]} ELSE {labels[0]} END"
        value = lowering.format_element(expr, index, ValueType.FLOAT).text
        return self._format_gather(value, labels) if labels else value

    def _find_dependencies(self, roots: Sequence[Expr]) -> list[str]:
        variables = self._lowering.variables
        return [
            column
            for expr in sort_topologically(roots, stop_at=variables)
            if expr in variables
            for column in self._columns[variables[expr].name]
        ]

    def _format_element(self, variable: Variable, index: Index) -> str:
        return self._columns[variable.name][int(index)]

    def _format_numbers(self, values: Iterable[float]) -> list[str]:
        return [self._dialect.format_number(float(value)) for value in values]

    def _format_gather(self, index: str, items: Sequence[str]) -> str:
        """Select the item at the 0-based `index`, which is a double."""
        return self._dialect.select_item(f"1 + {self._dialect.as_integer.format(index)}", items)

    def _format_max(self, operands: list[str]) -> str:
        function = self._dialect.greatest_function
        return _reduce_in_chunks(operands, lambda chunk: f"{function}({', '.join(chunk)})")

    def _format_argmax(self, operands: list[str], results: Sequence[str]) -> str:
        """Select the result at the index of the first maximum of `operands`."""
        if len(operands) == 1:
            return results[0]
        if len(operands) == 2:
            condition = f"{operands[1]} > {operands[0]}"
            return f"CASE WHEN {condition} THEN {results[1]} ELSE {results[0]} END"
        clauses = " ".join(
            f"WHEN {operand} THEN {result}"
            for operand, result in zip(operands[:-1], results, strict=False)
        )
        return f"CASE {self._format_max(operands)} {clauses} ELSE {results[-1]} END"


def _list_elements(node: Expr) -> list[tuple[Expr, int]]:
    segments = expressions.list_segments(node)
    return [(segment, index) for segment in segments for index in range(segment.width)]


def _format_sum(operands: list[str]) -> str:
    return _reduce_in_chunks(operands, lambda chunk: f"({' + '.join(chunk)})")


def _reduce_in_chunks(operands: list[str], combine: Callable[[Sequence[str]], str]) -> str:
    while len(operands) > 1:
        chunks = split_into_chunks(operands, _MAX_OPERANDS)
        operands = [combine(chunk) if len(chunk) > 1 else chunk[0] for chunk in chunks]
    return operands[0]
