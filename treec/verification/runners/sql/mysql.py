"""A MySQL or MariaDB server, through PyMySQL."""

from typing import Any

from treec.errors import import_optional
from treec.options import check_choice
from treec.verification.runners.sql.engine import ColumnData, Engine, to_rows

_URL_PARAMETERS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "read_default_file")
_MAX_INNODB_ROW_BYTES = 7_900  # of 8,126, less the row's header and its null flags
# The maximum size of one column within such a row.
_TEXT_BYTES = 41
_DOUBLE_BYTES = 8


class Session(Engine):
    def connect(self, url: str | None) -> None:
        address = self.parse_url(url, "mysql", "mariadb")
        pymysql = import_optional("pymysql", extra="mysql")
        self.errors = (pymysql.Error, OSError)
        for parameter in address.parameters:
            check_choice("URL parameter", parameter, _URL_PARAMETERS)
        self.connection = pymysql.connect(
            host=address.host,
            port=address.port or 0,
            user=address.user,
            password=(address.password or "").encode(),
            database=address.database,
            charset="utf8mb4",
            autocommit=True,
            ssl_verify_cert="ssl_ca" in address.parameters or None,
            ssl_verify_identity="ssl_ca" in address.parameters or None,
            **address.parameters,
        )

    def load(self, table: str, columns: dict[str, ColumnData]) -> None:
        # Hosted servers often disable MyISAM, so it is used only where InnoDB's rows are too small.
        row_bytes = sum(
            _TEXT_BYTES if column.is_string else _DOUBLE_BYTES for column in columns.values()
        )
        storage_engine = "InnoDB" if row_bytes <= _MAX_INNODB_ROW_BYTES else "MyISAM"
        # A primary key keeps the rows in order, and some servers require one.
        create_table = self.format_create_table(table, columns).removesuffix(")")
        self.query(f"{create_table}, {table} BIGINT PRIMARY KEY) ENGINE = {storage_engine}")
        insert = f"INSERT INTO {table} VALUES ({', '.join(['%s'] * (len(columns) + 1))})"
        with self.connection.cursor() as cursor:
            cursor.executemany(
                insert, [(*row, index) for index, row in enumerate(to_rows(columns))]
            )

    def query(self, statement: str) -> list[Any]:
        with self.connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())

    def create_function(self, name: str, statement: str) -> None:
        raise self.build_temporary_function_error()

    def close(self) -> None:
        self.connection.close()
