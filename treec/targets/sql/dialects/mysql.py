"""The MariaDB and MySQL dialect."""

import re
from collections.abc import Sequence

from treec.targets.sql.case_expressions import format_indexed_case
from treec.targets.sql.dialects.base import CONTROL_CHARACTERS, Dialect, format_rounded_sum

_NUMBER_PATTERN = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"
_DEFAULT_PACKET_BYTES = 2**24
# Before MySQL 8.0.32, CAST(x AS FLOAT) does not round. A query cannot raise a custom error,
# but the message of an overflow quotes the expression.
_REQUIRE_ROUNDING = (
    "CASE WHEN CAST(0.1e0 AS FLOAT) <> 0.1e0 THEN {} "
    "ELSE exp(99 * length('This model needs MySQL 8.0.32 or later, for float32 sums')) END"
)


class MySQL(Dialect):
    title = "MariaDB and MySQL"
    is_checked = True
    varchar_type = "TEXT CHARACTER SET utf8mb4"
    # The cast of an ENUM would return its index.
    as_number = (
        "IF(charset({0}) = 'binary', CAST({0} AS DOUBLE), CAST(CONVERT({0} USING ascii) AS DOUBLE))"
    )
    # Every collation ignores case, accents or trailing spaces.
    as_string = "CAST(CONVERT({0} USING utf8mb4) AS BINARY)"
    non_numeric_condition = f"charset({{0}}) <> 'binary' AND {{0}} NOT REGEXP '{_NUMBER_PATTERN}'"
    identifier_quote = "`"
    as_integer = "CAST({} AS SIGNED)"
    array_literal = "{}"
    array_element = "ELT({1}, {0})"
    barrier_clause = "LIMIT 18446744073709551615"
    view_barrier_clause = "HAVING TRUE"
    function = "CREATE FUNCTION {name}({parameters}) RETURNS {type}\nDETERMINISTIC\nRETURN {body}"
    encodes_categories = True
    subquery_forms = ("function",)
    max_name_bytes = 64
    max_terms = 250
    max_columns = 4096
    max_ctes = 60

    def list_required_settings(self, statement: str) -> list[str]:
        packet_count = (len(statement.encode()) + 2**16) // _DEFAULT_PACKET_BYTES + 1
        if packet_count == 1:
            return []
        return [f"SET GLOBAL max_allowed_packet = {packet_count * _DEFAULT_PACKET_BYTES}"]

    def sanitize_name(self, name: str) -> str:
        return re.sub(r"[\0\U00010000-\U0010ffff]|^\s|\s\Z", "_", name)

    def format_string(self, value: str) -> str:
        """Use hexadecimal instead of escapes, since a backslash's meaning depends on `sql_mode`."""
        if re.search(rf"{CONTROL_CHARACTERS}|[\\\U00010000-\U0010ffff]", value):
            return f"_utf8mb4 X'{value.encode().hex()}'"
        literal = self.quote_string(value)
        return literal if value.isascii() else f"_utf8mb4{literal}"

    def select_item(self, index: str, items: Sequence[str]) -> str:
        """Use CASE, since ELT returns a string unless it is a term of a sum."""
        return format_indexed_case(index, items)

    def sum_float32(self, terms: Sequence[str]) -> str:
        terms = [_REQUIRE_ROUNDING.format(terms[0]), *terms[1:]]
        return f"CAST({format_rounded_sum(terms, 'CAST({} AS FLOAT)')} AS DOUBLE)"
