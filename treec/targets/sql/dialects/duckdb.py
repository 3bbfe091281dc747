"""The DuckDB dialect."""

from collections.abc import Sequence

from treec.targets.sql.dialects.base import Dialect


class DuckDB(Dialect):
    title = "DuckDB"
    is_checked = True
    # In 1.4 the cast misrounds a long DECIMAL, unlike the parser. The planner folds the CASE.
    as_number = (
        "nullif(CASE WHEN typeof({0}) LIKE 'DECIMAL%' THEN {0}::VARCHAR::DOUBLE\n"
        "            ELSE {0}::DOUBLE END, 'NaN'::DOUBLE)"
    )
    as_string = '(CAST({0} AS VARCHAR) COLLATE "binary")'  # a cast alone keeps the collation
    infinity = "'Infinity'::DOUBLE"
    raises_arithmetic_errors = False
    function = "CREATE MACRO {name}({parameters}) AS\n{body}"
    parameter_format = "{name}"
    subquery_forms = ("expression", "function")
    array_element = "{0}[{1}]"
    zip_arrays = "list_zip({})"
    uses_bitmasks = True
    uses_tree_columns = True
    max_terms = 800

    def format_in_list(self, items: Sequence[str]) -> str:
        """Use an array for a long list: IN (...) becomes a join, and a model can have thousands."""
        return super().format_in_list(items) if len(items) < 5 else f"[{', '.join(items)}]"

    def format_number_array(self, values: Sequence[float]) -> str:
        """Cast one string literal, which is planned much faster than a list of literals."""
        return f"('[{', '.join(map(repr, values))}]'::DOUBLE[])"

    def format_bitmask_array(self, masks: Sequence[int]) -> str:
        return f"('[{','.join(map(str, masks))}]'::BIGINT[])"
