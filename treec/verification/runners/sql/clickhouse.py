"""ClickHouse: in-process through chdb, or a server through its HTTP interface."""

import base64
import json
import re
import secrets
import struct
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode

from treec.errors import import_optional
from treec.verification.runners.sql.engine import ColumnData, Engine, ServerAddress, to_rows

_OUTPUT_FORMAT = "JSONCompact"
_SETTINGS = {
    "output_format_json_quote_denormals": 1,
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_quote_64bit_floats": 1,
    "max_threads": 1,  # which keeps the rows in order
}


class _HttpConnection:
    """A connection to a server, with the same two methods as chdb's connection."""

    def __init__(self, address: ServerAddress) -> None:
        is_secure = address.scheme == "https" or address.parameters.get("secure") in ("1", "true")
        connection_class, default_port = (
            (HTTPSConnection, 8443) if is_secure else (HTTPConnection, 8123)
        )
        self._http = connection_class(address.host or "localhost", address.port or default_port)
        credentials = f"{address.user or 'default'}:{address.password or ''}".encode()
        self._headers = {"Authorization": f"Basic {base64.b64encode(credentials).decode()}"}
        self._url_parameters = {"session_id": secrets.token_hex(16), "wait_end_of_query": "1"}
        if address.database:
            self._url_parameters["database"] = address.database

    def query(self, statement: str, output_format: str) -> str:
        path = "/?" + urlencode({**self._url_parameters, "default_format": output_format})
        self._http.request("POST", path, statement.encode(), self._headers)
        response = self._http.getresponse()
        text = response.read().decode(errors="replace")
        if response.status != 200:
            raise HTTPException(text or response.reason)
        return text

    def close(self) -> None:
        self._http.close()


class Session(Engine):
    errors = (RuntimeError, OSError, HTTPException, json.JSONDecodeError)

    def connect(self, url: str | None) -> None:
        self._function_names: list[str] = []
        if url is None:
            self.connection = import_optional("chdb", extra="clickhouse").connect(":memory:")
        else:
            self.connection = _HttpConnection(self.parse_url(url, "clickhouse", "http", "https"))
        self.query(f"SET {', '.join(f'{name} = {value}' for name, value in _SETTINGS.items())}")

    def load(self, table: str, columns: dict[str, ColumnData]) -> None:
        """Send each double as its bit pattern, since some versions parse decimals inexactly."""
        inserted_names, definitions = [], []
        for index, (name, column) in enumerate(columns.items()):
            identifier = self.dialect.quote_identifier(name)
            if column.is_string:
                inserted_names.append(identifier)
                definitions.append(f"{identifier} Nullable(String)")
            else:
                bits_name = f"{table}_{index}"
                inserted_names.append(bits_name)
                definitions += [
                    f"{bits_name} Nullable(Int64)",
                    f"{identifier} Nullable(Float64) DEFAULT reinterpretAsFloat64({bits_name})",
                ]
        max_query_size = 2**18 + 2 * len("".join(definitions).encode())
        self.query(f"SET max_query_size = {max_query_size}")
        self.query(f"CREATE TEMPORARY TABLE {table} ({', '.join(definitions)})")
        self.query("SET max_query_size = DEFAULT")
        rows = "\n".join(json.dumps(list(map(_encode_value, row))) for row in to_rows(columns))
        column_list = ", ".join(inserted_names)
        self.query(f"INSERT INTO {table} ({column_list}) FORMAT JSONCompactEachRow\n{rows}")

    def prepare(self, sql: str) -> None:
        for setting in re.findall(r"^--   (SET max_\w+ = \d+);$", sql, re.MULTILINE):
            self.query(setting)

    def query(self, statement: str) -> list[Any]:
        text = str(self.connection.query(statement, _OUTPUT_FORMAT))
        if not text.strip():
            return []
        result = json.loads(text)
        float_column_mask = ["Float" in column["type"] for column in result["meta"]]
        return [
            tuple(
                float(value) if is_float and value is not None else value
                for value, is_float in zip(row, float_column_mask, strict=True)
            )
            for row in result["data"]
        ]

    def create_function(self, name: str, statement: str) -> None:
        if isinstance(self.connection, _HttpConnection):
            raise self.build_temporary_function_error()
        self.query(statement)
        self._function_names.append(name)

    def close(self) -> None:
        for name in self._function_names:
            self.query(f"DROP FUNCTION {name}")
        self.connection.close()


def _encode_value(value: Any) -> Any:
    """Return a float's bit pattern as an int64, and any other value unchanged."""
    return struct.unpack("q", struct.pack("d", value))[0] if isinstance(value, float) else value
