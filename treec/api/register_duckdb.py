"""`treec.register_duckdb`: register the native kernel as DuckDB functions."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
from numpy.typing import DTypeLike

from treec.api.arguments import check_name
from treec.api.lazy_driver import build_ir, load_estimator
from treec.errors import InvalidOptionError
from treec.options import ScoringOptions, check_keywords, collect_options
from treec.runtime.udf.binding import Binder
from treec.runtime.udf.duckdb import register_functions
from treec.utils.docstrings import fill_docstring


@check_keywords
@fill_docstring
def register_duckdb(
    model: Any,
    connection: duckdb.DuckDBPyConnection,
    name: str = "model",
    *,
    on_invalid: str = "raise",
    output: str = "prediction",
    column_map: Mapping[str, str] | Sequence[str] | None = None,
    example: Any = None,
    input_dtype: DTypeLike | None = None,
    columns: Sequence[str] = (),
    category_columns: Sequence[str] = (),
    missing: float | None = None,
    from_step: str | None = None,
    trust: bool = False,
    decimal: str | None = None,
    na: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    strip: bool | None = None,
) -> None:
    """Register the functions `NAME` for the prediction, and `NAME_all` for a struct of all results.

    Both take an entire row, as in `SELECT model(people) FROM people`, or every column in order.

    Parameters
    ----------
    {model}
    connection : duckdb.DuckDBPyConnection
        The connection on which to register the functions.
    name : str, default="model"
        The function name. A function that this connection registered under it is replaced.
    {options}

    Returns
    -------
    None
    """
    if not isinstance(connection, duckdb.DuckDBPyConnection):
        raise InvalidOptionError(
            f"connection has the type {type(connection).__name__}. "
            "Pass the result of duckdb.connect()."
        )
    check_name(name)
    scoring_options = ScoringOptions(on_invalid=on_invalid)
    options = collect_options(locals())
    binder = Binder(load_estimator(model, options), options, scoring_options, build_ir)
    register_functions(binder, connection, name)
