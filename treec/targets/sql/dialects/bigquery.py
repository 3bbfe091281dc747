"""The BigQuery dialect."""

import re
from collections.abc import Sequence

from treec.targets.sql.dialects.base import CONTROL_CHARACTERS, Dialect


class BigQuery(Dialect):
    title = "BigQuery"
    unchecked_warning = "This dialect is tested on ZetaSQL. No real {title} has checked it."
    double_type = "FLOAT64"
    bigint_type = "INT64"
    varchar_type = "STRING"
    boolean_type = "BOOL"
    as_number = "IF(IS_NAN(CAST({0} AS FLOAT64)), NULL, CAST({0} AS FLOAT64))"
    # BOOL has no cast to FLOAT64, and the STRING of a FLOAT64 is approximate. JSON accepts every
    # type and holds a finite FLOAT64 exactly. Any other value has an exact STRING.
    boolean_as_number = (
        "CASE lower(CAST({0} AS STRING)) WHEN 'false' THEN 0 WHEN 'true' THEN 1 "
        "WHEN 'nan' THEN NULL ELSE coalesce("
        "SAFE.FLOAT64(TO_JSON({0}, stringify_wide_numbers => TRUE)), "
        "CAST(CAST({0} AS STRING) AS FLOAT64)) END"
    )
    # The round trip drops the column's collation.
    as_string = "CAST(CAST(CAST({0} AS STRING) AS BYTES) AS STRING)"
    identifier_quote = "`"
    escape_format = "\\x{:02x}"
    infinity = "CAST('inf' AS FLOAT64)"
    as_integer = "CAST({} AS INT64)"
    array_element = "{0}[ORDINAL({1})]"
    # A persistent function's name needs a dataset, which only the user knows.
    function = "CREATE TEMP FUNCTION {name}({parameters}) RETURNS {type} AS (\n{body}\n)"
    subquery_forms = ("expression", "function")
    has_correlated_ctes = False
    qualifies_views = True
    max_name_bytes = 300
    max_parameters = 256
    max_bytes = 1_024_000
    max_view_bytes = 256_000
    max_expression_length = 200_000  # above this, a subquery with each tree once is much shorter

    def quote_identifier(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def sanitize_name(self, name: str) -> str:
        return re.sub(rf"{CONTROL_CHARACTERS}|[!\"$()*,./;?@[\\\]^`{{}}~]", "_", name)

    def sum_float32(self, terms: Sequence[str]) -> str:
        """Bind each partial sum to a variable, since emulated rounding repeats its operand."""
        bindings, total = [], terms[0]
        for index, term in enumerate(terms[1:]):
            bindings.append(f"\n            _sum_{index} AS {total} + {term},")
            total = self.round_to_float32(f"_sum_{index}")
        return f"WITH({''.join(bindings)}\n            {total})"
