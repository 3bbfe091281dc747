"""The SQL Server dialect."""

import re

from treec.targets.sql.dialects.base import CONTROL_CHARACTERS, Dialect

_TOKEN = re.compile(r"N?'(?:[^']|'')*'|\[(?:[^]]|]])*]|\d[\d.]*(?:e[-+]?\d+)?|@?\w+")
_KEYWORDS = frozenset("AND AS CASE CAST ELSE END FLOAT IN IS NOT OR THEN WHEN".split())


class TSQL(Dialect):
    title = "SQL Server 2022"
    double_type = "FLOAT"
    varchar_type = "NVARCHAR(MAX)"
    boolean_type = "BIT"
    as_number = "CAST({0} AS FLOAT)"
    # Every collation ignores trailing spaces.
    as_string = "CAST(CAST({0} AS NVARCHAR(MAX)) AS VARBINARY(MAX))"
    char_format = "NCHAR({})"
    concat_operator = " + "
    escaped_characters = rf"{CONTROL_CHARACTERS}|\$(?=\()"
    log_function = "log"
    function = "CREATE FUNCTION {name}({parameters}) RETURNS {type} AS BEGIN\nRETURN {body}\nEND"
    # Inlining would merge the function's statements into one expression again.
    procedural_function = (
        "CREATE FUNCTION {name}({parameters}) RETURNS {type} WITH INLINE = OFF AS BEGIN\n"
        "{declarations}\nRETURN {body}\nEND"
    )
    variable_declaration = "DECLARE {name} FLOAT = {value};"
    operand_barrier_clause = (
        "ORDER BY (SELECT NULL) OFFSET 0 ROWS FETCH NEXT 9223372036854775807 ROWS ONLY"
    )
    max_operands = 65_535  # error 8632
    max_name_bytes = 128
    max_columns = 4096
    max_parameters = 2100
    max_bytes = 2**27
    max_nesting = 6  # the engine's 10, less the CASEs that an expression puts around a tree

    def count_operands(self, sql: str) -> int:
        return sum(token not in _KEYWORDS for token in _TOKEN.findall(sql))

    def quote_identifier(self, name: str) -> str:
        return "[" + name.replace("]", "]]") + "]"

    def sanitize_name(self, name: str) -> str:
        """Remove `$(` and line breaks: sqlcmd interprets $(...) and GO lines even within quotes."""
        return re.sub(self.escaped_characters, "_", name)

    def format_variable(self, name: str) -> str:
        return f"@{name}"

    def quote_string(self, value: str) -> str:
        return "N" + super().quote_string(value)

    def format_category(self, category: str) -> str:
        return f"CAST({self.format_string(category)} AS VARBINARY(MAX))"

    def format_boolean(self, value: bool) -> str:
        return f"CAST({int(value)} AS BIT)"
