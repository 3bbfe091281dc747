"""Expression graphs as typed assignments, for the targets that compute one row at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from treec.ir import Expr
from treec.ir.expressions import sort_topologically
from treec.ir.operations import Form, Kind, ValueType
from treec.targets.common.names import NameAllocator
from treec.targets.common.program import Assignment, OutputFunction, Segment
from treec.targets.common.syntax import Index, Syntax, Variable

_MAX_DEPTH = 10  # operations in one expression; engines and compilers limit nesting


@dataclass(frozen=True)
class Code:
    """The text of a scalar expression, with the facts that its users need."""

    text: str
    type: ValueType = ValueType.FLOAT
    is_infix: bool = False
    helpers: frozenset[str] = frozenset()
    loop_reads: frozenset[tuple[Variable, str]] = frozenset()  # elements that a loop index selects


def list_segments(node: Expr) -> Sequence[Expr]:
    """Return the nodes whose concatenated elements are those of `node`."""
    return node.args if node.op == "concat" else [node]


class ExpressionLowering:
    """Assigns variables to the nodes under `roots`, and formats their elements.

    Attributes:
        variables: The variable of each stored node, including the accumulators.
        assigned_nodes: The stored nodes that need an assignment, operands first.
    """

    def __init__(self, roots: Sequence[Expr], syntax: Syntax) -> None:
        self._syntax = syntax
        nodes = sort_topologically(roots)
        use_counts = Counter([*roots, *(arg for node in nodes for arg in node.args)])
        required = self._find_required_variables(nodes)
        names = NameAllocator(syntax.reserved_names)
        self.variables: dict[Expr, Variable] = {}
        depths: dict[Expr, int] = {}
        for node in nodes:
            depths[node] = 1 + max((depths[arg] for arg in node.args), default=0)
            is_view = node.op == "slice" and node.args[0] in self.variables
            is_shared = use_counts[node] > 1 and node.op != "constant" and not is_view
            is_input = node.op == "accumulators"
            if is_input or node in required or is_shared or depths[node] > _MAX_DEPTH:
                self.variables[node] = Variable(
                    names.allocate(node.name or "step"),
                    self._select_storage_type(node.operation.result_type),
                    node.width,
                    is_array=is_input or node.width > 1,
                )
                depths[node] = 0
        self.assigned_nodes = [node for node in self.variables if node.op != "accumulators"]

    def _find_required_variables(self, nodes: Sequence[Expr]) -> set[Expr]:
        """Return the nodes that need a variable even if they have only one user."""
        required: set[Expr] = set()
        for node in nodes:
            form = self._syntax.forms.get(node.op)
            repeats_operand = form is not None and form.template.count("{0}") > 1
            if (
                repeats_operand
                or node.op == "searchsorted"
                or node.operation.kind is Kind.REDUCTION
            ):
                required.add(node.args[0])
            if self._is_conditional_assignment(node):
                required.add(node)
            for arg in node.args:
                # A broadcast operand would otherwise be recomputed for each element.
                is_broadcast = node.width > arg.width and arg.op not in ("constant", "slice")
                if is_broadcast or arg.op == "concat":
                    required.add(arg)
        return required

    def _is_conditional_assignment(self, node: Expr) -> bool:
        return node.op == "where" and not self._syntax.has_conditional_expression

    def _select_storage_type(self, value_type: ValueType) -> ValueType:
        return ValueType.FLOAT if self._syntax.has_only_floats else value_type

    def lower_assignment(self, target: Variable, node: Expr) -> Assignment:
        """Return the assignment of `node` to `target`, which is its own variable or a result."""
        segments, start = [], 0
        for part in list_segments(node):
            segments.append(self._lower_segment(target, part, start))
            start += part.width
        return Assignment(target, tuple(segments))

    def _lower_segment(self, target: Variable, node: Expr, start: int) -> Segment:
        syntax = self._syntax
        index: Index = syntax.loop_index if node.width > 1 else 0
        if self._is_conditional_assignment(node) and self.variables[node] == target:
            condition, if_true, if_false = self._format_operands(node, index)
            helpers = condition.helpers | if_true.helpers | if_false.helpers
            return Segment(
                start,
                node.width,
                if_true.text,
                helpers,
                condition=condition.text,
                else_value=if_false.text,
            )
        code = self.format_definition(target, node, index)
        if syntax.loop_element and len(code.loop_reads) == 1:
            ((vector, vector_index),) = code.loop_reads
            if vector_index == index and vector.width == node.width:
                code = self.format_definition(target, node, syntax.loop_element)
                return Segment(start, node.width, code.text, code.helpers, iterable=vector.name)
        return Segment(start, node.width, code.text, code.helpers)

    def format_definition(self, target: Variable, node: Expr, index: Index) -> Code:
        """Return the value to store in `target` for element `index` of its segment `node`."""
        if self.variables.get(node) == target:
            return self._convert(self._format_operation(node, index), target.type)
        return self.format_element(node, index, target.type)

    def format_element(self, node: Expr, index: Index, value_type: ValueType) -> Code:
        """Return element `index` of `node` as `value_type`, reading its variable if it has one."""
        return self._convert(self._format_reference(node, index), value_type)

    def _format_reference(self, node: Expr, index: Index) -> Code:
        if node.width == 1:
            index = 0
        if node not in self.variables:
            return self._format_operation(node, index)
        variable = self.variables[node]
        if index == self._syntax.loop_element:
            return Code(str(index), variable.type)
        loop_reads = frozenset([(variable, index)] if isinstance(index, str) else [])
        text = self._syntax.format_element(variable, index)
        return Code(text, variable.type, loop_reads=loop_reads)

    def _convert(self, code: Code, value_type: ValueType) -> Code:
        form = self._syntax.conversions.get((code.type, value_type))
        if form is None:
            return replace(code, type=value_type)
        return self._apply_form(form, [code], value_type)

    def _format_operands(self, node: Expr, index: Index) -> list[Code]:
        first_type = node.operation.first_operand_type
        if first_type is ValueType.BOOL:
            first_type = self._select_storage_type(first_type)
        first, *others = node.args
        return [
            self.format_element(first, index, first_type),
            *(self.format_element(arg, index, ValueType.FLOAT) for arg in others),
        ]

    def _format_operation(self, node: Expr, index: Index) -> Code:
        syntax, operation = self._syntax, node.operation
        if node.op == "constant":
            return Code(syntax.format_number(node.value))
        if node.op == "slice":
            if node.start:
                index = index + node.start if isinstance(index, int) else f"{index} + {node.start}"
            return self._format_reference(node.args[0], index)
        fields: dict[str, object] = {"value": node.value}
        if operation.kind is Kind.REDUCTION:
            vector = self.variables[node.args[0]]
            array_format = "{}" if vector.is_array else syntax.scalar_as_array
            operands = [Code(array_format.format(vector.name))]
            fields["length"] = vector.width
        else:
            operands = self._format_operands(node, index)
        if node.op in syntax.formatters:
            text = syntax.formatters[node.op](node, [operand.text for operand in operands])
            return _combine(text, operation.result_type, operands)
        if node.op not in syntax.forms:
            return _format_operator(node, operands)
        if operation.kind is Kind.LOOKUP:
            fields.update(table=syntax.format_table(node.table), length=len(node.table))
        return self._apply_form(syntax.forms[node.op], operands, operation.result_type, **fields)

    def _apply_form(
        self, form: Form, operands: Sequence[Code], value_type: ValueType, **fields: object
    ) -> Code:
        texts = [operand.text for operand in operands]
        text = form.template.format(*texts, **fields, **self._syntax.placeholders)
        code = _combine(text, value_type, operands)
        return replace(code, helpers=code.helpers | {form.helper}) if form.helper else code


def lower_output(expression: Expr, syntax: Syntax, result_type: ValueType) -> OutputFunction:
    """Return the assignments that compute `expression` from the accumulators."""
    lowering = ExpressionLowering([expression], syntax)
    result = Variable("out", result_type, expression.width, is_array=True)
    return OutputFunction(
        assignments=tuple(
            lowering.lower_assignment(lowering.variables[node], node)
            for node in lowering.assigned_nodes
        ),
        result=lowering.lower_assignment(result, expression),
        reads_accumulators=any(node.op == "accumulators" for node in lowering.variables),
        is_identity=expression.op == "accumulators",
    )


def _format_operator(node: Expr, operands: Sequence[Code]) -> Code:
    operation = node.operation
    if not operation.operator:
        raise NotImplementedError(f"The syntax has no form for the operation {node.op!r}.")
    texts = [_parenthesize(operand) for operand in operands]
    if len(operands) == 1:
        return _combine(operation.operator + texts[0], operation.result_type, operands)
    if operation.is_additive and node.args[0].operation.is_additive:
        texts[0] = operands[0].text
    code = _combine(f" {operation.operator} ".join(texts), operation.result_type, operands)
    return replace(code, is_infix=True)


def _parenthesize(code: Code) -> str:
    # Two adjacent minus signs would be a decrement in C, and a comment in SQL.
    return f"({code.text})" if code.is_infix or code.text.startswith("-") else code.text


def _combine(text: str, value_type: ValueType, operands: Sequence[Code]) -> Code:
    return Code(
        text,
        value_type,
        helpers=frozenset().union(*(operand.helpers for operand in operands)),
        loop_reads=frozenset().union(*(operand.loop_reads for operand in operands)),
    )
