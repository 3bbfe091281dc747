"""DuckDB, in-process."""

from typing import Any

import duckdb
import pandas as pd

from treec.verification.runners.sql.engine import ColumnData, Engine

_LONG_QUERY_LENGTH = 2**20  # characters
_QUADRATIC_OPTIMIZERS = ["common_subexpressions", "projection_placement"]


class Session(Engine):
    errors = (duckdb.Error,)

    def connect(self, url: str | None) -> None:
        self.reject_url(url)
        self.connection = duckdb.connect()

    def load(self, table: str, columns: dict[str, ColumnData]) -> None:
        series = {
            f"c{index}": pd.Series(column.values, dtype=object if column.is_string else float)
            for index, column in enumerate(columns.values())
        }
        self.connection.execute(self.format_create_table(table, columns))
        self.connection.register("input_rows", pd.DataFrame(series))
        self.connection.execute(f"INSERT INTO {table} SELECT * FROM input_rows")

    def prepare(self, sql: str) -> None:
        """Disable two optimizers, which on a long query take far longer than everything else."""
        if len(sql) > _LONG_QUERY_LENGTH:
            optimizers = self.query("SELECT name FROM duckdb_optimizers()")
            slow_optimizers = [name for (name,) in optimizers if name in _QUADRATIC_OPTIMIZERS]
            self.query(f"SET disabled_optimizers = '{','.join(slow_optimizers)}'")

    def query(self, statement: str) -> list[Any]:
        return self.connection.execute(statement).fetchall()

    def close(self) -> None:
        self.connection.close()
