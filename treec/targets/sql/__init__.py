"""The SQL target: a header comment, and one statement in the chosen form and dialect."""

from copy import copy

from treec.errors import UnsupportedModelError
from treec.ir import Model
from treec.options import Options, check_choice
from treec.targets.common.render import render
from treec.targets.common.result import EmitResult
from treec.targets.common.summary import format_header_lines
from treec.targets.sql import forms
from treec.targets.sql.dialects import DIALECTS, Dialect
from treec.targets.sql.naming import list_result_names, map_table_columns
from treec.utils.option_names import format_option


def emit(model: Model, options: Options) -> dict[str, str | bytes]:
    """Return the SQL text, keyed by its file name."""
    dialect = get_dialect(options)
    statement = forms.build_statement(model, options, dialect)
    column_names = map_table_columns(model, options, dialect) if options.form != "function" else {}
    settings = dialect.list_required_settings(statement)
    warnings = [] if dialect.is_checked else [dialect.unchecked_warning.format(title=dialect.title)]
    result_index = forms.get_result_index(model, options, dialect)
    header = render(
        "sql/header.sql.jinja",
        options=options,
        model=model,
        dialect=dialect,
        result_name=list_result_names(model, options, dialect)[result_index],
        warnings=warnings,
        settings=settings,
        summary=format_header_lines(model),
        renamed_columns=[
            (model.names[index], name)
            for index, name in column_names.items()
            if name != model.names[index]
        ],
    )
    sql = f"{dialect.escape_comment(header)}{statement}\n"
    byte_count = len(sql.encode())
    dialect.check_limit(byte_count, dialect.max_bytes, "bytes")
    if options.form == "view" and byte_count > dialect.max_view_bytes:
        raise UnsupportedModelError(
            f"The view needs {byte_count:,} bytes, and {dialect.title} allows "
            f"{dialect.max_view_bytes:,}. Use {format_option('form', 'select')}."
        )
    if options.form == "dbt":
        sql = forms.convert_to_dbt(sql, forms.format_table_reference(options, dialect))
    setting_hints = [f"First run: {setting};" for setting in settings]
    return EmitResult({f"{options.name}.sql": sql}, *warnings, *setting_hints)


def get_dialect(options: Options) -> Dialect:
    """Return the dialect that `options.dialect` names, adjusted for `quote_identifiers`."""
    dialect = DIALECTS[check_choice("dialect", options.dialect, DIALECTS)]
    if options.quote_identifiers and dialect.uppercases_names:
        dialect = copy(dialect)
        dialect.uppercases_names = False
        dialect.ignores_case = False
    return dialect
