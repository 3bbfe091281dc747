"""Storage for a query's intermediate values: a chain of CTEs, inline expressions, or variables."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from treec.errors import UnsupportedModelError
from treec.targets.common.names import NameAllocator
from treec.targets.sql.dialects import Dialect
from treec.targets.sql.dialects.sqlite import RECURSIVE_CTE_COLUMNS
from treec.targets.sql.naming import ColumnNameAllocator
from treec.utils.option_names import format_option

_MAX_CHEAP_EXPRESSION_LENGTH = 60  # up to this, recomputing is faster than materializing
_MAX_PREFIX_LENGTH = 40


@dataclass
class Cte:
    name: str
    expressions: dict[str, str]  # column → expression
    dependencies: set[str]  # the earlier columns that the expressions read
    is_deep: bool = False  # merging it into the next CTE would make an expression too deep
    passthrough_columns: list[str] = field(default_factory=list)
    has_barrier: bool = False

    @property
    def select_list(self) -> str:
        aliased = (f"{expression} AS {column}" for column, expression in self.expressions.items())
        return ", ".join([*self.passthrough_columns, *aliased])


class CteBuilder:
    """Builds a chain of CTEs, each of which passes on only the columns that later ones read."""

    is_inline = False
    declares_variables = False

    def __init__(self, dialect: Dialect, prefix: str, reserved_names: Sequence[str]) -> None:
        self.dialect = dialect
        self._prefix = prefix[:_MAX_PREFIX_LENGTH]
        self._column_names = ColumnNameAllocator(dialect, [*RECURSIVE_CTE_COLUMNS, *reserved_names])
        self._cte_names = NameAllocator(reserved_names, ignore_case=True)
        self._ctes: list[Cte] = []

    def add_columns(
        self,
        cte_suffix: str,
        columns: Iterable[tuple[str, str]],
        dependencies: Iterable[str],
        *,
        quote_names: bool = False,
        is_deep: bool = False,
    ) -> list[str]:
        """Add a CTE of (name, expression) `columns`, and return the SQL that refers to each."""
        expressions = {}
        for name, expression in columns:
            unique_name = self._column_names.allocate_name(name)
            expressions[
                self.dialect.quote_identifier(unique_name) if quote_names else unique_name
            ] = expression
        cte_name = self._cte_names.allocate(f"{self._prefix}_{cte_suffix}")
        self._ctes.append(Cte(cte_name, expressions, set(dependencies), is_deep))
        return list(expressions)

    def add_expensive_columns(
        self,
        cte_suffix: str,
        columns: Iterable[tuple[str, str]],
        dependencies: Iterable[str],
        *,
        is_deep: bool = False,
    ) -> list[str]:
        """Like `add_columns`, for numeric columns that do much of an ensemble's work."""
        (first_name, first_expression), *other_columns = columns
        first_column = (first_name, self.dialect.codegen_barrier.format(first_expression))
        return self.add_columns(
            cte_suffix, [first_column, *other_columns], dependencies, is_deep=is_deep
        )

    def add_array_lookups(
        self, cte_suffix: str, arrays: Mapping[str, list[Any]], format_array: Callable[[Any], str]
    ) -> tuple[list[list[str]], list[str]]:
        """Index each array in `arrays[column]` by `column`.

        Return the elements for each column, and the columns that those expressions read.
        """
        dialect = self.dialect
        literals = {index: list(map(format_array, group)) for index, group in arrays.items()}
        zipped = {
            index: dialect.zip_arrays.format(", ".join(group))
            for index, group in literals.items()
            if dialect.zip_arrays and len(group) > 1
        }
        row_columns: dict[str, str] = {}  # index column → column that holds its zipped row
        if zipped:
            rows = [
                (f"row_{index}", dialect.array_element.format(array, index))
                for index, array in zipped.items()
            ]
            row_columns = dict(zip(zipped, self.add_columns(cte_suffix, rows, zipped), strict=True))
        elements = []
        for index, group in literals.items():
            if index in row_columns:
                elements.append([f"{row_columns[index]}[{i + 1}]" for i in range(len(group))])
            else:
                elements.append([dialect.array_element.format(array, index) for array in group])
        return elements, [row_columns.get(index, index) for index in arrays]

    def add_source_columns(self, expressions: dict[str, str]) -> None:
        """Prepend columns to the first CTE, with exactly the names in `expressions`."""
        self._ctes[0].expressions = expressions | self._ctes[0].expressions

    def build_ctes(self, results: dict[str, str], dependencies: Iterable[str]) -> list[Cte]:
        """Return the CTEs, followed by the final SELECT of `results`."""
        ctes = [*self._ctes, Cte("", results, set(dependencies))]
        _assign_passthrough_columns(ctes)
        if self.dialect.barrier_clause:
            _assign_barriers(ctes)
        self._enforce_limits(ctes)
        return ctes

    def _enforce_limits(self, ctes: list[Cte]) -> None:
        dialect = self.dialect
        column_count = max(len(cte.passthrough_columns) + len(cte.expressions) for cte in ctes)
        dialect.check_limit(column_count, dialect.max_columns, "columns at once")
        dialect.check_limit(len(ctes), dialect.max_ctes, "nested queries")
        if dialect.max_operands:
            counts = [dialect.count_operands(cte.select_list) for cte in ctes]
            dialect.check_limit(
                max(counts), dialect.max_operands, "identifiers and constants in one select list"
            )
            if sum(counts) > dialect.max_operands:
                for cte in ctes[:-1]:
                    cte.has_barrier = True


def _assign_passthrough_columns(ctes: list[Cte]) -> None:
    ordered_columns = dict.fromkeys(column for cte in ctes for column in cte.expressions)
    live_columns = ctes[-1].dependencies
    for cte in reversed(ctes[:-1]):
        passthrough = live_columns - cte.expressions.keys()
        cte.passthrough_columns = [column for column in ordered_columns if column in passthrough]
        live_columns = passthrough | cte.dependencies


def _assign_barriers(ctes: list[Cte]) -> None:
    """Put an optimization barrier on each CTE that is deep or would be evaluated repeatedly."""
    downstream_sql = "\n".join(ctes[-1].expressions.values())  # up to the next barrier
    for cte in reversed(ctes[:-1]):
        sql = "\n".join(cte.expressions.values())
        is_repeated = _has_repeated_reference(cte.expressions, downstream_sql)
        max_cheap_length = _MAX_CHEAP_EXPRESSION_LENGTH * len(cte.expressions)
        is_cheap = cte is ctes[-2] and len(sql) <= max_cheap_length
        cte.has_barrier = cte.is_deep or (is_repeated and not is_cheap)
        if cte.has_barrier:
            downstream_sql = "\n".join([sql, *cte.passthrough_columns])
        elif is_repeated:  # the engine inlines `sql` more than once
            downstream_sql = "\n".join([sql, downstream_sql, sql])
        else:
            downstream_sql = "\n".join([sql, downstream_sql])


def _has_repeated_reference(columns: Iterable[str], sql: str) -> bool:
    for column in columns:
        references = re.finditer(rf"{re.escape(column)}(?!\w)", sql)
        if next(references, None) and next(references, None):
            return True
    return False


class ExpressionTooLargeError(UnsupportedModelError):
    """The model exceeds the engine's limits for a single expression."""


class InlineBuilder(CteBuilder):
    """Creates no CTEs: each expression is repeated wherever it is used."""

    is_inline = True

    def add_columns(
        self,
        cte_suffix: str,
        columns: Iterable[tuple[str, str]],
        dependencies: Iterable[str],
        *,
        quote_names: bool = False,
        is_deep: bool = False,
    ) -> list[str]:
        expressions = []
        for _, expression in columns:
            self._check_size(expression, is_deep)
            expressions.append(expression if _is_function_call(expression) else f"({expression})")
        return expressions

    def _check_size(self, expression: str, is_deep: bool = False) -> None:
        dialect = self.dialect
        if (
            is_deep
            or len(expression) > dialect.max_expression_length
            or (dialect.max_operands and dialect.count_operands(expression) > dialect.max_operands)
        ):
            raise ExpressionTooLargeError(
                f"The model is too large for one expression in {dialect.title}. "
                f"Use {format_option('form', 'select')} or {format_option('form', 'view')}."
            )


class ProceduralBuilder(InlineBuilder):
    """Builds a function body that stores each partial sum in a variable, and inlines the rest."""

    declares_variables = True

    def __init__(self, dialect: Dialect, prefix: str, reserved_names: Sequence[str]) -> None:
        super().__init__(dialect, prefix, reserved_names)
        self.declarations: list[str] = []

    def add_expensive_columns(
        self,
        cte_suffix: str,
        columns: Iterable[tuple[str, str]],
        dependencies: Iterable[str],
        *,
        is_deep: bool = False,
    ) -> list[str]:
        variables = []
        for name, expression in columns:
            self._check_size(expression)
            variable = self.dialect.format_variable(self._column_names.allocate_name(name))
            declaration = self.dialect.variable_declaration.format(name=variable, value=expression)
            variables.append(variable)
            self.declarations.append(declaration)
        return variables


def _is_function_call(expression: str) -> bool:
    """Return whether `expression` is one short call, such as a cast, so needs no parentheses."""
    pattern = r"\w+\((?:[^()']|\([^()']*\)|'\w*')*\)"
    return len(expression) < 200 and bool(re.fullmatch(pattern, expression))
