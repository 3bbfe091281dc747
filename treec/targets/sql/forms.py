"""The statement for each `form` option: a query, view, dbt model, expression or function."""

import re

from treec.errors import InvalidOptionError
from treec.ir import Model
from treec.options import Options, check_choice
from treec.targets.common.names import to_identifier
from treec.targets.common.render import render
from treec.targets.common.summary import get_builtin_labels
from treec.targets.sql.ctes import (
    Cte,
    CteBuilder,
    ExpressionTooLargeError,
    InlineBuilder,
    ProceduralBuilder,
)
from treec.targets.sql.dialects import Dialect
from treec.targets.sql.lowering import lower_model
from treec.targets.sql.naming import (
    ColumnNameAllocator,
    list_result_names,
    map_table_columns,
    parse_table_path,
)
from treec.utils.option_names import format_option

SCALAR_FORMS = ("expression", "function")
# The characters that Jinja would interpret or normalize, and the templates that render them.
JINJA_ESCAPES = {"{": "{{ '{' }}", "\r": "{{ '\\r' }}"}
_DBT_TABLE_PLACEHOLDER = "\0"  # no name or literal contains it


def build_statement(model: Model, options: Options, dialect: Dialect) -> str:
    if options.form not in SCALAR_FORMS:
        if options.result is not None:
            raise InvalidOptionError(
                f"Only {format_option('form', 'expression')} and "
                f"{format_option('form', 'function')} take {format_option('result')}. "
                f"Leave it out with {format_option('form', options.form)}."
            )
        return _build_query(model, options, dialect)
    if options.keep:
        raise InvalidOptionError(
            f"{format_option('form', options.form)} returns a single value, so it cannot keep "
            f"input columns. Leave out {format_option('keep')}."
        )
    if options.form == "function":
        return _build_function(model, options, dialect)
    return _build_expression(model, options, dialect)


def format_table_reference(options: Options, dialect: Dialect) -> str:
    """Return the quoted name of the input table, or its ref() or source() call for dbt."""
    path = parse_table_path(options)
    if options.form != "dbt":
        return ".".join(map(dialect.quote_identifier, path))
    if len(path) > 2 or not all(re.fullmatch(r"[\w -]+", component) for component in path):
        raise InvalidOptionError(
            f"{format_option('table', options.table)} is not a valid dbt reference. "
            "Give MODEL or SOURCE.TABLE."
        )
    macro = "ref" if len(path) == 1 else "source"
    return f"{{{{ {macro}({', '.join(map(repr, path))}) }}}}"


def format_view_header(options: Options, dialect: Dialect) -> str:
    """Return the `CREATE VIEW name AS` line."""
    schema_path = parse_table_path(options)[:-1] if dialect.qualifies_views else []
    if dialect.qualifies_views and not schema_path:
        raise InvalidOptionError(
            f"A view in {dialect.title} needs a dataset. "
            f"Give {format_option('table', f'DATASET.{options.table}')}."
        )
    return f"CREATE VIEW {'.'.join(map(dialect.quote_identifier, [*schema_path, options.name]))} AS"


def get_result_index(model: Model, options: Options, dialect: Dialect) -> int:
    """Return the index of the result column that an expression or a function computes."""
    if options.result is None:
        return 0
    names = list_result_names(model, options, dialect)
    return names.index(check_choice("result", options.result, names))


def convert_to_dbt(sql: str, reference: str) -> str:
    """Insert the table `reference`, and escape `sql` so that dbt's Jinja leaves it unchanged."""
    escaped = re.sub(r"\{(?=[{%#\r])|\r", lambda match: JINJA_ESCAPES[match[0]], sql)
    return escaped.replace(_DBT_TABLE_PLACEHOLDER, reference)


def _build_query(model: Model, options: Options, dialect: Dialect) -> str:
    path = parse_table_path(options)
    is_same_schema = len(path) == 1 or (options.form == "view" and dialect.qualifies_views)
    if options.form != "select" and is_same_schema and path[-1].lower() == options.name.lower():
        raise InvalidOptionError(
            f"The {'view' if options.form == 'view' else 'dbt model'} and the table would both "
            f"be named {options.name!r}. "
            f"Give another name, such as {format_option('name', f'{options.name}_scores')}."
        )
    names = list_result_names(model, options, dialect)
    builder = CteBuilder(dialect, options.name, [path[-1], *options.keep, *names, "fence"])
    inputs = {
        index: f"source.{dialect.quote_identifier(name)}"
        for index, name in map_table_columns(model, options, dialect).items()
    }
    expressions, dependencies = lower_model(builder, model, options, inputs, range(len(names)))
    kept_columns = list(map(dialect.quote_identifier, options.keep))
    builder.add_source_columns({column: f"source.{column}" for column in kept_columns})
    results = {column: column for column in kept_columns}
    results.update(zip(map(dialect.quote_identifier, names), expressions, strict=True))
    table = (
        _DBT_TABLE_PLACEHOLDER
        if options.form == "dbt"
        else format_table_reference(options, dialect)
    )
    ctes = builder.build_ctes(results, [*dependencies, *kept_columns])

    # A view or a dbt model needs barriers that allow predicate pushdown.
    has_view_barrier = dialect.view_barrier_column or dialect.view_barrier_clause
    if options.form != "select" and has_view_barrier:
        query = _render_subqueries(ctes, dialect, f"{table} AS source")
    else:
        query = _render_ctes(ctes, dialect, f"{table} AS source")
    return f"{format_view_header(options, dialect)}\n{query}" if options.form == "view" else query


def _render_ctes(ctes: list[Cte], dialect: Dialect, table: str = "") -> str:
    clause = dialect.barrier_clause or dialect.operand_barrier_clause
    return render("sql/ctes.sql.jinja", ctes=ctes, table=table, barrier_clause=clause).rstrip()


def _render_subqueries(ctes: list[Cte], dialect: Dialect, table: str = "") -> str:
    return render(
        "sql/subqueries.sql.jinja",
        ctes=ctes,
        table=table,
        barrier_column=dialect.view_barrier_column,
        barrier_clause=dialect.view_barrier_clause,
    ).rstrip()


def _build_expression(model: Model, options: Options, dialect: Dialect) -> str:
    names = map_table_columns(model, options, dialect)
    inputs = {index: dialect.quote_unqualified_column(name) for index, name in names.items()}
    return _build_scalar(model, options, dialect, inputs, list(names.values()))


def _build_function(model: Model, options: Options, dialect: Dialect) -> str:
    if not dialect.function:
        raise InvalidOptionError(
            f"{dialect.title} has no CREATE FUNCTION. "
            f"Use {format_option('form', 'expression')} or {format_option('form', 'view')}."
        )
    dialect.check_limit(len(model.columns), dialect.max_parameters, "parameters")
    allocator = ColumnNameAllocator(dialect)
    names = [allocator.allocate_name(to_identifier(name, "x")) for name in model.names]
    variables = list(map(dialect.format_variable, names))
    parameters = []
    for variable, column in zip(variables, model.columns, strict=True):
        is_string = column.is_string or column.dtype.kind in "OU"
        sql_type = dialect.varchar_type if is_string else dialect.double_type
        parameters.append(dialect.parameter_format.format(name=variable, type=sql_type))
    inputs = {index: variables[index] for index in model.used_columns}
    signature = {
        "name": dialect.quote_identifier(options.name),
        "parameters": "\n    " + ",\n    ".join(parameters) + "\n",
        "type": _get_result_type(model, options, dialect),
    }
    try:
        body = _build_scalar(model, options, dialect, inputs, names)
    except ExpressionTooLargeError:
        if not dialect.procedural_function:
            raise
        builder = ProceduralBuilder(dialect, options.name, names)
        body = _build_inline_scalar(builder, model, options, inputs)
        declarations = "\n".join(builder.declarations)
        return dialect.procedural_function.format(**signature, declarations=declarations, body=body)
    return dialect.function.format(**signature, body=body)


def _build_inline_scalar(
    builder: InlineBuilder, model: Model, options: Options, inputs: dict[int, str]
) -> str:
    index = get_result_index(model, options, builder.dialect)
    (expression,), _ = lower_model(builder, model, options, inputs, [index])
    return builder.add_columns("result", [("result", expression)], [])[0]


def _build_scalar(
    model: Model, options: Options, dialect: Dialect, inputs: dict[int, str], outer_names: list[str]
) -> str:
    """Return an inline expression if it is within the engine's limits, or else a subquery."""
    try:
        inline_builder = InlineBuilder(dialect, options.name, [])
        return _build_inline_scalar(inline_builder, model, options, inputs)
    except ExpressionTooLargeError:
        if options.form not in dialect.subquery_forms:
            raise
    builder = CteBuilder(dialect, options.name, [*outer_names, "result"])
    index = get_result_index(model, options, dialect)
    (expression,), dependencies = lower_model(builder, model, options, inputs, [index])
    ctes = builder.build_ctes({"result": expression}, dependencies)
    if dialect.has_correlated_ctes:
        return f"({_render_ctes(ctes, dialect)})"
    return f"({_render_subqueries(ctes, dialect)})"


def _get_result_type(model: Model, options: Options, dialect: Dialect) -> str:
    index = get_result_index(model, options, dialect)
    if options.output == "raw" or index >= len(model.classes):
        return dialect.double_type
    sql_types = {str: dialect.varchar_type, bool: dialect.boolean_type, int: dialect.bigint_type}
    return sql_types.get(type(get_builtin_labels(model)[index][0]), dialect.double_type)
