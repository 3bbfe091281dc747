"""Run generated SQL on its engine, over a temporary table that replaces the user's table."""

import importlib
import re
import secrets
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treec.errors import InvalidOptionError, UnavailableError
from treec.ir import Model
from treec.options import Options
from treec.targets import Files
from treec.targets.sql import forms, get_dialect
from treec.targets.sql.naming import map_table_columns, select_outputs
from treec.utils.option_names import format_option
from treec.verification.runners.outputs import OutputBatch, to_python_columns
from treec.verification.runners.sql.engine import ColumnData, Engine


def open_engine(options: Options) -> Engine:
    """Connect to the engine of `options.dialect`, whose module has the dialect's name."""
    dialect = get_dialect(options)
    if not dialect.is_checked:
        raise UnavailableError(
            f"treec cannot run {dialect.title}, and no real engine has checked this dialect. "
            "Compare some rows' results with `treec predict`."
        )
    module = importlib.import_module(f"treec.verification.runners.sql.{options.dialect}")
    engine: Engine = module.Session(dialect, options.connect)
    return engine


def run(
    files: Files, model: Model, options: Options, feature_matrix: np.ndarray
) -> Iterator[OutputBatch]:
    """Yield each output of the SQL file, with a mask of the values that the query computed."""
    dialect = get_dialect(options)
    is_storable = np.full(len(feature_matrix), True)
    if not dialect.infinity:
        is_storable = ~np.isinf(feature_matrix[:, model.used_columns]).any(axis=1)
    sql = str(files[f"{options.name}.sql"])
    if sql.partition("\n")[0].endswith("\r"):  # as Git checks files out on Windows
        sql = sql.replace("\r\n", "\n")
    table = f"treec_{secrets.token_hex(8)}"
    with open_engine(options) as engine, engine.translate_errors():
        engine.load(table, _build_columns(model, options, feature_matrix[is_storable]))
        engine.prepare(sql)
        rows = engine.query(_build_query(sql, table, model, options, engine))

    outputs = select_outputs(model, options)
    widths = [model.outputs[output].width for output in outputs]
    result_indices = np.arange(sum(widths))
    if options.form in forms.SCALAR_FORMS:
        result_indices = result_indices[[forms.get_result_index(model, options, dialect)]]
    kept_count = len(set(options.keep))  # the kept columns precede the results
    column_count = kept_count + len(result_indices)
    if len(rows) != is_storable.sum() or any(len(row) != column_count for row in rows):
        raise InvalidOptionError(
            f"{options.name}.sql does not return the expected {is_storable.sum():,} rows of "
            f"{column_count} columns. Give the options that it was compiled with."
        )
    results = np.full((len(feature_matrix), sum(widths)), None)
    results[np.ix_(is_storable, result_indices)] = np.array(rows, dtype=object)[:, kept_count:]
    is_computed = np.zeros(results.shape, dtype=bool)
    is_computed[np.ix_(is_storable, result_indices)] = True
    for output, end, width in zip(outputs, np.cumsum(widths), widths, strict=True):
        output_columns = slice(end - width, end)
        output_rows = [
            None if all(value is None for value in row) else row
            for row in results[:, output_columns].tolist()
        ]
        batch = OutputBatch.from_rows(output, output, model, output_rows)
        yield replace(batch, is_computed=is_computed[:, output_columns])


def _build_columns(
    model: Model, options: Options, feature_matrix: np.ndarray
) -> dict[str, ColumnData]:
    """Return the temporary table's columns by name."""
    dialect = get_dialect(options)
    python_columns = to_python_columns(model, feature_matrix)
    columns = {}
    for index, name in map_table_columns(model, options, dialect).items():
        if name in columns:
            raise InvalidOptionError(
                f"Two columns are read from {name!r}. Verify without {format_option('column_map')}."
            )
        is_string = model.columns[index].is_string
        values = python_columns[index]
        if not is_string:
            values = [None if value is None else float(value) for value in values]
        columns[name] = ColumnData(is_string, values)
    # The query selects the kept columns too, and a table needs at least one column to have rows.
    extra_names = list(options.keep)
    if not extra_names and not columns:
        extra_names = ["row"]
    normalize_case = str.lower if dialect.ignores_case else str
    for name in extra_names:
        if normalize_case(name) not in map(normalize_case, columns):
            columns[name] = ColumnData(is_string=False, values=[0.0] * len(feature_matrix))
    return columns


def _build_query(sql: str, table: str, model: Model, options: Options, engine: Engine) -> str:
    """Rewrite the file's statement as a SELECT that reads `table` and creates nothing permanent."""
    dialect = engine.dialect
    source = f"{engine.format_ordered_table(table)} AS source"

    def replace_once(old: str, new: str) -> str:
        if old not in sql:
            raise InvalidOptionError(
                f"{options.name}.sql does not contain {old.strip()!r}. "
                f"Give the {format_option('dialect')}, {format_option('form')} and "
                f"{format_option('table')} that it was compiled with."
            )
        return sql.replace(old, new, 1)

    if options.form == "expression":
        return f"SELECT\n{sql}\nFROM {source}"
    if options.form == "function":
        prefix = dialect.function.partition("{name}")[0]
        original_name = dialect.quote_identifier(options.name)
        temporary_name = f"{engine.temporary_schema}{table}_function"
        statement = replace_once(f"\n{prefix}{original_name}", f"\n{prefix}{temporary_name}")
        engine.create_function(temporary_name, statement)
        column_names = map_table_columns(model, options, dialect)
        arguments = [
            dialect.quote_identifier(column_names[index]) if index in column_names else "NULL"
            for index in range(len(model.columns))
        ]
        return f"SELECT {temporary_name}({', '.join(arguments)}) FROM {source}"
    if options.form == "view":
        sql = replace_once(f"\n{forms.format_view_header(options, dialect)}\n", "\n")
    if re.search("^CREATE ", sql, re.MULTILINE):
        raise InvalidOptionError(
            f"{options.name}.sql holds a CREATE statement, not a query. "
            f"Give the {format_option('form')} that it was compiled with."
        )
    user_table = forms.format_table_reference(options, dialect)
    sql = replace_once(f"\n    FROM {user_table} AS source\n", f"\n    FROM {source}\n")
    if options.form == "dbt":
        unescaped = {escape: text for text, escape in forms.JINJA_ESCAPES.items()}
        return re.sub("|".join(map(re.escape, unescaped)), lambda match: unescaped[match[0]], sql)
    return sql
