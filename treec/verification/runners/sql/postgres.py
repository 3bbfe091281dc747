"""A PostgreSQL server, through psycopg."""

from typing import Any

from treec.errors import import_optional
from treec.verification.runners.sql.engine import ColumnData, Engine, to_rows


class Session(Engine):
    temporary_schema = "pg_temp."

    def connect(self, url: str | None) -> None:
        address = self.parse_url(url, "postgresql", "postgres")
        psycopg = import_optional("psycopg", extra="postgres")
        self.errors = (psycopg.Error,)
        parameters = {
            "host": address.host,
            "port": address.port,
            "user": address.user,
            "dbname": address.database,
            "password": address.password,
            "connect_timeout": 30,
            **address.parameters,
            "client_encoding": "utf8",
        }
        connection_string = psycopg.conninfo.make_conninfo(**parameters)
        self.connection = psycopg.connect(connection_string, autocommit=True)

    def load(self, table: str, columns: dict[str, ColumnData]) -> None:
        # The first column holds the row index, and has the table's name.
        index_column = ColumnData(is_string=False, values=[])
        self.query(self.format_create_table(table, {table: index_column, **columns}))
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for index, row in enumerate(to_rows(columns)):
                copy.write_row((index, *row))

    def format_ordered_table(self, table: str) -> str:
        """Sort by row index, since a short row may be stored in free space on an earlier page."""
        return f"(SELECT * FROM {table} AS stored ORDER BY {table})"

    def prepare(self, sql: str) -> None:
        self.query("SET jit = off")

    def query(self, statement: str) -> list[Any]:
        # In binary, a double is transferred exactly, and the server accepts only one statement.
        cursor = self.connection.execute(statement, binary=True)
        return list(cursor.fetchall()) if cursor.description else []

    def close(self) -> None:
        self.connection.close()
