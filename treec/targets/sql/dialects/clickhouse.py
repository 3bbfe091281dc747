"""The ClickHouse dialect."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from math import inf, nextafter

from treec.targets.sql.dialects.base import Dialect, format_rounded_sum

_DEFAULT_SETTINGS = {
    "max_query_size": 262_144,
    "max_ast_elements": 50_000,
    "max_expanded_ast_elements": 500_000,
}
_MAX_LINEAR_SEARCH_THRESHOLDS = 40  # above this, a binary search is faster
_ARRAY_LITERAL = re.compile(r"\[[-+\w., ]*\]")


class ClickHouse(Dialect):
    title = "ClickHouse"
    is_checked = True
    # The cast misrounds a long DECIMAL and returns an Enum's code, and the JSON parser does not.
    # For any other type, the parser must fold to a constant: even in a dead branch, it would make
    # every tree lazy.
    as_number = (
        "coalesce(JSONExtract(toString(if(match(toTypeName({0}), 'Decimal|Enum'), {0}, NULL)), "
        "'Nullable(Float64)'), toFloat64({0}), nan)"
    )
    missing_is_nan = True  # every function is several times slower on a Nullable
    as_string = "toString({0})"
    escape_format = "\\x{:02x}"
    infinity = "inf"
    as_integer = "toInt32({})"
    raises_arithmetic_errors = False
    function = "CREATE FUNCTION {name} AS ({parameters}) ->\n{body}"
    parameter_format = "{name}"
    ignores_case = False
    uses_bitmasks = True
    bit_count_function = "bitCount"
    array_element = "{0}[{1}]"
    max_terms = 150
    max_ctes = 96

    def list_required_settings(self, statement: str) -> list[str]:
        # An array of literals is one AST element, and an operator is two.
        tokens = re.findall(r"[\w.]+|[-+*/<>=]+", _ARRAY_LITERAL.sub("array", statement))
        element_count = 2 * len(tokens)
        required = {
            "max_query_size": len(statement.encode()) + 2**14,
            "max_ast_elements": element_count,
            "max_expanded_ast_elements": element_count,
        }
        return [
            f"SET {setting} = {2 << value.bit_length()}"
            for setting, value in required.items()
            if value > _DEFAULT_SETTINGS[setting]
        ]

    def quote_identifier(self, name: str) -> str:
        return super().quote_identifier(name.replace("\\", "\\\\"))

    def round_to_float32(self, operand: str) -> str:
        return f"toFloat64(toFloat32({operand}))"

    def sum_float32(self, terms: Sequence[str]) -> str:
        return f"toFloat64({format_rounded_sum(terms, 'toFloat32({})')})"

    def format_lookup(self, operand: str, mapping: Mapping[str, int], default: int) -> str:
        if not mapping:
            return str(default)
        keys, values = ", ".join(mapping), list(mapping.values())
        lookup = f"transform(assumeNotNull({operand}), [{keys}], {values}, {default})"
        return f"if({operand} IS NULL, {default}, {lookup})"

    def format_rank(self, operand: str, thresholds: Sequence[float]) -> str:
        max_rank, missing_rank = len(thresholds) + 1, len(thresholds) + 2
        if len(thresholds) <= _MAX_LINEAR_SEARCH_THRESHOLDS:
            clauses = "".join(
                f"WHEN {operand} <= {self.format_number(threshold)} THEN {rank} "
                for rank, threshold in enumerate(thresholds, 1)
            )
            return f"CASE {clauses}WHEN isNaN({operand}) THEN {missing_rank} ELSE {max_rank} END"
        lower_bounds = [-inf, *(nextafter(value, inf) for value in thresholds if value < inf)]
        array = self.format_number_array(lower_bounds)
        ranks = list(range(1, len(lower_bounds) + 1))
        search = f"transform(roundDown({operand}, {array}), {array}, {ranks}, 0)"
        return f"if(isNaN({operand}), {missing_rank}, {search})"

    def format_bitmask(self, mask: int) -> str:
        return f"toInt64({mask})"

    def format_bitmask_array(self, masks: Sequence[int]) -> str:
        """Use run-length encoding, so that more models fit the default `max_query_size`."""
        runs = [(mask, len(list(run))) for mask, run in groupby(masks)]
        if 2 * len(runs) > len(masks):
            return f"CAST({list(masks)} AS Array(Int64))"
        values = ",".join(str(mask) for mask, _ in runs)
        lengths = ",".join(str(length) for _, length in runs)
        expand_run = "(w, n) -> arrayWithConstant(n, toInt64(w))"
        return f"arrayFlatten(arrayMap({expand_run}, [{values}], [{lengths}]))"

    def null_if_invalid(self, validity_column: str, expression: str) -> str:
        """Multiply, since under a CASE the trees are evaluated lazily and never JIT-compiled."""
        return f"({expression}) * nullif({validity_column}, 0)"

    def format_bitwise(self, operator: str, operands: Sequence[str]) -> str:
        if len(operands) == 1:
            return operands[0]
        middle = len(operands) // 2
        left = self.format_bitwise(operator, operands[:middle])
        right = self.format_bitwise(operator, operands[middle:])
        function = "bitAnd" if operator == "&" else "bitOr"
        return f"{function}({left}, {right})"
