"""The SQLite dialect."""

from collections.abc import Sequence
from decimal import Decimal

from treec.targets.sql.dialects.base import Dialect

RECURSIVE_CTE_COLUMNS = ("adding_turn", "adding_total")  # these would shadow outer columns


class SQLite(Dialect):
    title = "SQLite"
    is_checked = True
    double_type = "REAL"
    varchar_type = "TEXT"
    as_number = "CAST({0} AS REAL)"
    as_string = "CAST({0} AS TEXT) COLLATE BINARY"
    non_numeric_condition = "{0} <> CAST({0} AS NUMERIC)"
    char_format = "char({})"
    infinity = "9e999"
    floor_format = "CAST({} AS INTEGER)"
    greatest_function = "max"
    raises_arithmetic_errors = False
    barrier_clause = "LIMIT -1 OFFSET 0"
    function = ""
    encodes_categories = True
    avoids_abs = True
    subquery_forms = ("expression",)
    max_nesting = 8
    max_terms = 800
    max_columns = 2000
    max_bytes = 10**9

    def quote_unqualified_column(self, name: str) -> str:
        """Use backticks, since an unknown name in double quotes silently becomes a string."""
        return "`" + name.replace("`", "``") + "`"

    def format_finite_number(self, value: float) -> str:
        """Avoid what SQLite misparses: some shortest representations, and all tiny numbers."""
        if Decimal(repr(value)) == Decimal(value):
            return repr(value)
        if abs(value) < 1e-250:
            return f"({value * 2.0**300:.16e} / {2.0**300:.16e})"
        literal = f"{value:.17g}"
        return literal if "." in literal or "e" in literal else f"{literal}.0"

    def sum_float32(self, terms: Sequence[str]) -> str:
        """Use recursion, since there is no float32 and emulated rounding repeats its operand."""
        index, total = RECURSIVE_CTE_COLUMNS
        rounded = self.round_to_float32(total)
        next_term = self.select_item(index, [f"\n                {term}" for term in terms[1:]])
        return (
            f"(WITH RECURSIVE adding({index}, {total}) AS (SELECT 1, {terms[0]} UNION ALL\n"
            f"            SELECT {index} + 1, {rounded} + {next_term}\n"
            f"            FROM adding WHERE {index} < {len(terms)})\n"
            f"        SELECT {rounded} FROM adding WHERE {index} = {len(terms)})"
        )
