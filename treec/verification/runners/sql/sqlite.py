"""SQLite, in-process."""

import sqlite3
from typing import Any

from treec.errors import UnavailableError
from treec.verification.runners.sql.engine import ColumnData, Engine, to_rows


class Session(Engine):
    errors = (sqlite3.Error,)

    def connect(self, url: str | None) -> None:
        self.reject_url(url)
        self.connection = sqlite3.connect(":memory:")

    def load(self, table: str, columns: dict[str, ColumnData]) -> None:
        self.connection.execute(self.format_create_table(table, columns))
        insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
        self.connection.executemany(insert, to_rows(columns))

    def query(self, statement: str) -> list[Any]:
        try:
            return self.connection.execute(statement).fetchall()
        except sqlite3.OperationalError as error:
            if str(error) in ("no such function: exp", "no such function: ln"):
                raise UnavailableError(
                    "This Python's SQLite has no exp(). Use one built with SQLite's math functions."
                ) from None
            raise

    def close(self) -> None:
        self.connection.close()
