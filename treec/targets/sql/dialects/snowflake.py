"""The Snowflake dialect."""

from collections.abc import Sequence

from treec.targets.sql.dialects.base import Dialect


class Snowflake(Dialect):
    title = "Snowflake"
    as_number = "nullif(CAST({0} AS DOUBLE), 'NaN'::DOUBLE)"
    # BOOLEAN has no cast to DOUBLE, but it has one to VARIANT, which has one to DOUBLE.
    boolean_as_number = "nullif(CAST(to_variant({0}) AS DOUBLE), 'NaN'::DOUBLE)"
    as_string = "COLLATE(CAST({0} AS VARCHAR), 'utf8')"  # a cast alone keeps the collation
    uppercases_names = True
    escape_format = "\\x{:02x}"
    infinity = "'inf'::DOUBLE"
    function = "CREATE FUNCTION {name}({parameters}) RETURNS {type} AS $$\n{body}\n$$"
    max_name_bytes = 255
    max_parameters = 500

    def format_finite_number(self, value: float) -> str:
        """Cast a string, since an unquoted literal may be fixed-point even with an exponent."""
        return f"'{value!r}'::DOUBLE"

    def sum_float32(self, terms: Sequence[str]) -> str:
        """Use `reduce`, since there is no float32 and emulated rounding repeats its operand."""
        elements = ",\n            ".join(terms[1:])
        rounded_sum = self.round_to_float32("(total + term)")
        return f"reduce([{elements}], {terms[0]}, (total DOUBLE, term DOUBLE) -> {rounded_sum})"
