"""The base dialect. Its defaults are the closest to standard SQL."""

import re
from collections.abc import Mapping, Sequence
from math import isinf

from treec.errors import UnsupportedModelError
from treec.targets.sql.case_expressions import format_indexed_case, format_search_case

TERM_SEPARATOR = "\n        + "
CONTROL_CHARACTERS = r"[\x00-\x1f\x7f]"  # always escaped, since editors and Git rewrite line ends
_VELTKAMP_FACTOR = 2.0**29 + 1  # x * factor - (x * factor - x) is x rounded to 24 bits
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


class Dialect:
    """An engine's syntax, limits and performance choices. An empty string disables a feature."""

    title: str
    is_checked = False  # whether treec's tests run on the real engine
    header_note = ""
    unchecked_warning = "This dialect follows the vendor's docs. No real {title} has checked it."

    # Type names.
    double_type = "DOUBLE"
    float32_type = "REAL"
    bigint_type = "BIGINT"
    varchar_type = "VARCHAR"
    boolean_type = "BOOLEAN"

    # Format strings that read column {0} of the input table.
    as_number = "CAST({0} AS DOUBLE)"  # must convert NaN to NULL
    missing_is_nan = False  # `as_number` converts NULL to NaN instead
    boolean_as_number = ""  # for a column that may be BOOLEAN, if `as_number` rejects that type
    as_string = "CAST({0} AS VARCHAR)"  # must compare bytewise
    non_numeric_condition = ""  # true for a value that `as_number` would misread, not reject

    # Identifiers and literals.
    identifier_quote = '"'
    uppercases_names = False  # a name that is valid without quotes is stored in upper case
    escape_format = ""  # formats a code point in a string, if the engine has backslash escapes
    char_format = "chr({})"  # otherwise this does, in a concatenation
    concat_operator = " || "
    escaped_characters = CONTROL_CHARACTERS  # the pattern of characters that need `char_format`
    infinity: str | None = None  # None if the engine has no such value

    # Arithmetic.
    as_integer = "CAST({} AS INTEGER)"
    floor_format = "floor({})"  # must be correct for values of at least 1
    greatest_function = "greatest"
    log_function = "ln"
    raises_arithmetic_errors = True  # for division by zero, and for overflow in `exp`

    # An optimization barrier stops the engine from evaluating a CTE again for each reference.
    barrier_clause = ""  # a clause at the end of the CTE
    view_barrier_column = ""  # a column with that effect, which still allows predicate pushdown
    view_barrier_clause = ""  # a trailing clause, as an alternative to `view_barrier_column`
    operand_barrier_clause = ""  # separates select lists that together exceed `max_operands`
    accumulator_reference = "{0}"  # how a CTE reads an accumulator of the previous CTE

    # Arrays.
    array_literal = "[{}]"
    array_element = ""  # the element of array {0} at the 1-based index {1}
    zip_arrays = ""  # combines arrays into one array of rows, if that is faster to index

    # Performance.
    encodes_categories = False  # conditions compare a category code, which is computed once
    avoids_abs = False  # two comparisons are faster than a call to `abs`
    uses_bitmasks = False  # instead of CASE for small trees: see bitmasks.py
    uses_tree_columns = False  # a column for each tree is planned faster than one long sum
    bit_count_function = "bit_count"
    codegen_barrier = "{}"  # an identity that makes the engine compile a long CTE in small units

    # User-defined functions and views.
    function = "CREATE FUNCTION {name}({parameters}) RETURNS {type}\nRETURN {body}"
    parameter_format = "{name} {type}"
    subquery_forms: tuple[str, ...] = ()  # those of "expression" and "function" that allow CTEs
    has_correlated_ctes = True  # a CTE in a subquery may read the outer query's columns
    procedural_function = ""  # like `function`, with variable {declarations} before the result
    variable_declaration = ""  # declares the double variable {name}, initialized to {value}
    qualifies_views = False  # the names of a view and its table must include a schema

    # Limits.
    ignores_case = True  # in identifiers, even quoted ones
    max_name_bytes: int | None = None
    max_nesting = 24  # of CASE within THEN
    max_terms = 400  # in one sum
    max_expression_length = 2**23  # in characters
    max_operands: int | None = None  # identifiers and constants in one expression or select list
    max_columns = 10_000
    max_ctes = 200
    max_parameters = 10_000
    max_bytes = 2**30
    max_view_bytes = 2**30

    def list_required_settings(self, statement: str) -> list[str]:
        """Return the SET statements that raise the default limits that `statement` exceeds."""
        return []

    def count_operands(self, sql: str) -> int:
        """Count the identifiers and constants in `sql`. Needed only with `max_operands`."""
        raise NotImplementedError

    def check_limit(self, count: int, limit: int, unit: str) -> None:
        if count > limit:
            raise UnsupportedModelError(
                f"The SQL needs {count:,} {unit}, and {self.title} allows {limit:,}. "
                "Use another dialect or target, or a smaller model."
            )

    def quote_identifier(self, name: str) -> str:
        """Return `name` as a quoted identifier."""
        if self.uppercases_names and re.fullmatch("[A-Za-z_][A-Za-z0-9_$]*", name):
            name = name.upper()
        quote = self.identifier_quote
        return quote + name.replace(quote, 2 * quote) + quote

    def quote_unqualified_column(self, name: str) -> str:
        """Quote an input column in a context where no table name can qualify it."""
        return self.quote_identifier(name)

    def format_variable(self, name: str) -> str:
        """Format the name of a function's parameter or local variable."""
        return self.quote_identifier(name)

    def sanitize_name(self, name: str) -> str:
        """Replace the characters that a column name cannot contain."""
        return name.replace("\0", "_")

    def escape_comment(self, comment: str) -> str:
        """Disable the variable substitutions that the engine or its client makes in comments."""
        return re.sub(r"\$(?=[{(])", "$ ", comment)

    def format_string(self, value: str) -> str:
        """Return a SQL expression for any string `value`."""
        if self.escape_format:
            special = re.compile(rf"{CONTROL_CHARACTERS}|\$")  # engines expand ${...} or end at $$
            escaped = value.replace("\\", "\\\\").replace("'", "\\'")
            escaped = special.sub(lambda match: self.escape_format.format(ord(match[0])), escaped)
            return f"'{escaped}'"
        # With a capturing group, the escaped characters are at the odd indices.
        segments = [
            self.char_format.format(ord(segment)) if index % 2 else self.quote_string(segment)
            for index, segment in enumerate(re.split(f"({self.escaped_characters})", value))
        ]
        return segments[0] if len(segments) == 1 else f"({self.concat_operator.join(segments)})"

    def quote_string(self, value: str) -> str:
        """Return a literal for a string that has no `escaped_characters`."""
        return "'" + value.replace("'", "''") + "'"

    def format_category(self, category: str) -> str:
        """Format `category` for comparison with the result of `as_string`."""
        return self.format_string(category)

    def format_in_list(self, items: Sequence[str]) -> str:
        """Format the right operand of IN."""
        return f"({', '.join(items)})"

    def format_boolean(self, value: bool) -> str:
        return str(value).upper()

    def format_number(self, value: float) -> str:
        if not isinf(value):
            return self.format_finite_number(value)
        if not self.infinity:
            return "NULL"
        return f"-{self.infinity}" if value < 0 else self.infinity

    def format_finite_number(self, value: float) -> str:
        """Format `value` with an exponent, without which the literal would be DECIMAL."""
        literal = repr(value)
        return literal if "e" in literal else f"{literal.removesuffix('.0')}e0"

    def round_to_float32(self, operand: str) -> str:
        """Round `operand` to the precision and range of float32. The result is a double."""
        scaled = f"{operand} * {self.format_number(_VELTKAMP_FACTOR)}"
        in_range = f"abs({operand}) < {self.format_number(_FLOAT32_OVERFLOW)}"
        overflow = f" ELSE {operand} * {self.infinity}" if self.infinity else ""
        return f"CASE WHEN {in_range} THEN {scaled} - ({scaled} - {operand}){overflow} END"

    def sum_float32(self, terms: Sequence[str]) -> str:
        """Add `terms` from left to right in float32. The result is a double."""
        total = TERM_SEPARATOR.join(f"CAST({term} AS {self.float32_type})" for term in terms)
        return f"CAST({total} AS {self.double_type})"

    def select_item(self, index: str, items: Sequence[str]) -> str:
        """Select the item at the 1-based `index`."""
        if self.array_element:
            return self.array_element.format(self.array_literal.format(", ".join(items)), index)
        return format_indexed_case(index, items)

    def format_number_array(self, values: Sequence[float]) -> str:
        """Format an array for `array_element`, whose result is used as a term of a sum."""
        return self.array_literal.format(", ".join(map(self.format_number, values)))

    def format_lookup(self, operand: str, mapping: Mapping[str, int], default: int) -> str:
        """Map `operand` through `mapping`, whose keys are SQL literals."""
        clauses = " ".join(f"WHEN {key} THEN {value}" for key, value in mapping.items())
        return f"CASE {operand} {clauses} ELSE {default} END" if clauses else str(default)

    def format_rank(self, operand: str, thresholds: Sequence[float]) -> str:
        """Return 1 plus the number of `thresholds` below `operand`. NULL ranks last."""
        missing_rank = len(thresholds) + 2
        bounds = list(map(self.format_number, thresholds))
        search = format_search_case(operand, bounds, range(1, missing_rank))
        return f"CASE WHEN {operand} IS NULL THEN {missing_rank} ELSE {search} END"

    def format_bitmask(self, mask: int) -> str:
        return str(mask)

    def format_bitmask_array(self, masks: Sequence[int]) -> str:
        return self.array_literal.format(", ".join(map(self.format_bitmask, masks)))

    def format_bitwise(self, operator: str, operands: Sequence[str]) -> str:
        """Combine `operands` with `operator`, which is "&" or "|"."""
        return f"({f' {operator} '.join(operands)})"

    def null_if_invalid(self, validity_column: str, expression: str) -> str:
        """Return the numeric `expression` where `validity_column` is 1, and otherwise NULL."""
        return f"CASE WHEN {validity_column} = 1 THEN {expression} END"


def format_rounded_sum(terms: Sequence[str], rounding_format: str) -> str:
    """Apply `rounding_format` to each partial sum, for an engine that adds only doubles."""
    prefix, suffix = rounding_format.split("{}")
    additions = "".join(f"{TERM_SEPARATOR}{term}{suffix}" for term in terms[1:])
    return prefix * (len(terms) - 1) + terms[0] + additions
