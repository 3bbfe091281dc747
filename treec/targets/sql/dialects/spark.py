"""The Spark SQL dialect."""

from collections.abc import Sequence

from treec.errors import InvalidOptionError
from treec.targets.sql.dialects.base import Dialect


class Spark(Dialect):
    title = "Spark SQL"
    is_checked = True
    float32_type = "FLOAT"
    varchar_type = "STRING"
    as_number = "nanvl(CAST({0} AS DOUBLE), NULL)"
    # The round trip drops the column's collation, in syntax that Spark 3 accepts too.
    as_string = "CAST(CAST(CAST({0} AS STRING) AS BINARY) AS STRING)"
    identifier_quote = "`"
    escape_format = "\\u{:04x}"
    infinity = "double('Infinity')"
    floor_format = "({0} - {0} % 1)"  # floor() returns a BIGINT, which can overflow
    array_literal = "array({})"
    array_element = "element_at({0}, {1})"
    # Spark inlines each CTE whose column is referenced only once, until its stack overflows.
    accumulator_reference = "greatest({0}, {0})"
    # Whole-stage code generation makes one Java method of a CTE, and Java only interprets a long
    # method. This adds 0 through a function that code generation does not support.
    codegen_barrier = "{} + size(zip_with(array(), array(), (a, b) -> a)) /* adds 0, for speed */"
    uses_bitmasks = True
    max_terms = 250
    max_ctes = 90
    max_expression_length = 200_000  # 350,000 characters did not finish in four minutes

    def quote_identifier(self, name: str) -> str:
        if self.sanitize_name(name) != name:
            raise InvalidOptionError(
                f"Spark would expand the name {name!r}. Rename that column or table."
            )
        return super().quote_identifier(name)

    def sanitize_name(self, name: str) -> str:
        """Remove `${`, which Spark expands to a setting or environment variable even in a name."""
        return super().sanitize_name(name).replace("${", "_{")

    def round_to_float32(self, operand: str) -> str:
        return f"double(float({operand}))"

    def format_number_array(self, values: Sequence[float]) -> str:
        """Split one string literal, which is planned much faster than an array of literals."""
        return f"CAST(split('{' '.join(map(repr, values))}', ' ') AS ARRAY<DOUBLE>)"

    def format_bitmask(self, mask: int) -> str:
        return f"{mask}L"

    def format_bitmask_array(self, masks: Sequence[int]) -> str:
        return f"CAST(split('{' '.join(map(str, masks))}', ' ') AS ARRAY<BIGINT>)"
