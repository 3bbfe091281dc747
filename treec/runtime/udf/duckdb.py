"""The kernel as functions that DuckDB calls on each vector of rows."""

import threading
from collections import deque
from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa
from packaging.version import Version

from treec.errors import InvalidDataError, InvalidOptionError
from treec.runtime.udf.binding import Binder, Binding
from treec.runtime.variants import MAX_BUILDS
from treec.targets.sql.dialects import DIALECTS
from treec.targets.sql.naming import list_result_names
from treec.utils.option_names import format_option

_SQL_TYPE_NAMES = {pa.string(): "VARCHAR", pa.int64(): "BIGINT", pa.bool_(): "BOOLEAN"}
_FIND_FUNCTION_QUERY = "SELECT 1 FROM duckdb_functions() WHERE lower(function_name) = lower(?)"


def register_functions(binder: Binder, connection: duckdb.DuckDBPyConnection, name: str) -> None:
    """Register `name` for the first result column, and `name_all` for a struct of all of them."""
    field_names = list_result_names(binder.model, binder.options, DIALECTS["duckdb"])
    field_types = [
        duckdb.sqltype(_SQL_TYPE_NAMES.get(arrow_type, "DOUBLE"))
        for arrow_type in binder.get_scorer().result_types
    ]
    scorer = _VectorScorer(binder)

    def score_first(*arguments: pa.ChunkedArray) -> pa.Array:
        return scorer.score_vector(arguments)[0]

    def score_all(*arguments: pa.ChunkedArray) -> pa.Array:
        return pa.StructArray.from_arrays(scorer.score_vector(arguments), field_names)

    struct_type = duckdb.struct_type(dict(zip(field_names, field_types, strict=True)))
    functions = {name: (score_first, field_types[0]), f"{name}_all": (score_all, struct_type)}
    for function_name in functions:
        with suppress(duckdb.InvalidInputException):  # a notebook may register it repeatedly
            connection.remove_function(function_name)
        if connection.execute(_FIND_FUNCTION_QUERY, [function_name]).fetchall():
            raise InvalidOptionError(
                f"The database already has a function {function_name}. "
                f"Give another {format_option('name')}."
            )
    udf_options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
    for function_name, (function, return_type) in functions.items():
        connection.create_function(function_name, function, None, return_type, **udf_options)


class _VectorScorer:
    """The functions accept any argument types, so each signature is bound at its first call."""

    def __init__(self, binder: Binder) -> None:
        self._binder = binder
        self._lock = threading.Lock()
        # Not a dict, since Arrow types are slow to hash.
        self._bindings: deque[tuple[list[pa.DataType], Binding]] = deque(maxlen=MAX_BUILDS)

    def score_vector(self, arguments: tuple[pa.ChunkedArray, ...]) -> list[pa.Array]:
        """Return the result columns. `arguments` is one struct of a row, or one array a column."""
        argument_types = [argument.type for argument in arguments]
        is_struct = len(argument_types) == 1 and pa.types.is_struct(argument_types[0])
        with self._lock:
            binding = self._get_binding(argument_types, is_struct)
        columns = arguments[0].flatten() if is_struct else arguments
        used_columns = [columns[index] for index in binding.table_indices]
        row_count = len(arguments[0])
        return binding.scorer.score_columns(used_columns, row_count, binding.non_null_indices)

    def _get_binding(self, argument_types: list[pa.DataType], is_struct: bool) -> Binding:
        for bound_types, binding in self._bindings:
            if bound_types == argument_types:
                return binding
        if is_struct:
            binding = self._binder.bind_by_name(pa.schema(argument_types[0]))
            _check_struct_booleans([argument_types[0][index] for index in binding.table_indices])
        else:
            binding = self._binder.bind_by_position(argument_types)
        self._bindings.append((argument_types, binding))
        return binding


def _check_struct_booleans(fields: list[pa.Field]) -> None:
    """Reject a boolean that DuckDB 1.x would declare as bytes in a struct, but pack as bits."""
    names = [field.name for field in fields if field.type == pa.bool8()]
    if names and Version(duckdb.__version__).major < 2:
        raise InvalidDataError(
            f"Under arrow_lossless_conversion, DuckDB {duckdb.__version__} corrupts the BOOLEAN "
            f"column {names[0]!r} in a whole row. Pass the columns one by one, or upgrade DuckDB."
        )
