"""The PostgreSQL dialect."""

from collections.abc import Sequence

from treec.errors import UnsupportedModelError
from treec.targets.sql.dialects.base import Dialect

# With extra_float_digits below 1, a float's text is rounded. The suffix then makes the cast fail.
_EXACT_TEXT = (
    "({0}::text || CASE WHEN (1 / 3::float8)::text::float8 = 1 / 3::float8 THEN '' "
    "ELSE ': run SET extra_float_digits = 1' END)"
)


class Postgres(Dialect):
    title = "PostgreSQL"
    is_checked = True
    header_note = "Run SET jit = off first: compiling a model can take longer than scoring with it."
    double_type = "float8"
    varchar_type = "text"
    as_number = "nullif({0}::float8, 'NaN')"
    # A boolean has no cast to float8. Quoted literals and text work for every type.
    boolean_as_number = (
        "CASE WHEN {0} = '0' THEN 0 WHEN {0} = '1' THEN 1 ELSE nullif(CASE pg_typeof({0}) "
        f"WHEN 'real'::regtype THEN {_EXACT_TEXT}::real ELSE {_EXACT_TEXT}::float8 END, 'NaN') END"
    )
    as_string = '{0}::text COLLATE "C"'
    infinity = "'Infinity'::float8"
    array_literal = "ARRAY[{}]"
    array_element = "({0})[{1}]"
    barrier_clause = "OFFSET 0"
    view_barrier_column = "random()"
    function = (
        "CREATE FUNCTION {name}({parameters}) RETURNS {type}\n"
        "LANGUAGE sql IMMUTABLE PARALLEL SAFE\nRETURN {body}"
    )
    encodes_categories = True
    subquery_forms = ("expression", "function")
    ignores_case = False
    max_name_bytes = 63
    max_terms = 2000
    max_columns = 1600
    max_parameters = 100

    def format_string(self, value: str) -> str:
        if "\0" in value:
            raise UnsupportedModelError(
                f"The string {value!r} contains a NUL character, which PostgreSQL's text type "
                "cannot hold. Use another dialect or target."
            )
        return super().format_string(value)

    def format_finite_number(self, value: float) -> str:
        """Cast a string, since an unquoted literal is NUMERIC even with an exponent."""
        return f"'{repr(value).removesuffix('.0')}'::float8"

    def format_number_array(self, values: Sequence[float]) -> str:
        return f"'{{{', '.join(map(repr, values))}}}'::float8[]"
