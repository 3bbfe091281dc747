"""The interface to a database engine, and the parser of connection URLs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from treec.errors import InvalidOptionError, TreecError, UnavailableError
from treec.targets.sql.dialects import Dialect
from treec.utils.option_names import format_option

_MAX_MESSAGE_LENGTH = 300


class ColumnData(NamedTuple):
    """One column of a table to load."""

    is_string: bool
    values: list[Any]  # str or float, and None for a missing value


@dataclass(frozen=True)
class ServerAddress:
    """The components of a connection URL."""

    scheme: str
    host: str | None
    port: int | None
    user: str | None
    database: str | None
    password: str | None = field(repr=False)
    parameters: dict[str, str] = field(repr=False)

    @staticmethod
    def from_url(url: str, schemes: tuple[str, ...]) -> "ServerAddress":
        """Parse `url`. No error quotes it, since a mistyped URL may have the password anywhere."""
        try:
            parts = urlsplit(url)
            scheme, port = parts.scheme.partition("+")[0], parts.port
            is_valid = scheme in schemes and "@" not in parts.path + parts.query + parts.fragment
        except ValueError:
            is_valid = False
        if not is_valid or not url.partition(":")[2].startswith("//"):
            raise InvalidOptionError(
                f"{format_option('connect')} needs a URL like "
                f"{schemes[0]}://USER:PASSWORD@HOST:PORT/DATABASE for this dialect. "
                "Percent-encode any of @ / ? # [ ] in the password."
            )
        parameters = dict(parse_qsl(parts.query))
        host, user, database, password = (
            unquote(part) if part else None
            for part in (parts.hostname, parts.username, parts.path[1:], parts.password)
        )
        password = parameters.pop("password", password)
        return ServerAddress(scheme, host, port, user, database, password, parameters)


class Engine(ABC):
    """A database session. Everything that it creates is dropped when it closes."""

    errors: tuple[type[BaseException], ...] = ()  # the driver's exception types
    temporary_schema = ""  # the prefix of a temporary function's name

    def __init__(self, dialect: Dialect, url: str | None) -> None:
        self.dialect = dialect
        self._secrets: list[str] = []
        with self.translate_errors("cannot be reached"):
            self.connect(url)

    @abstractmethod
    def connect(self, url: str | None) -> None: ...

    @abstractmethod
    def load(self, table: str, columns: dict[str, ColumnData]) -> None:
        """Create the temporary table `table`, and insert `columns`."""

    @abstractmethod
    def query(self, statement: str) -> list[Any]:
        """Run any statement, and return its rows, if any."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # After a crash `close` may fail too, which must not replace the original error.
        with suppress(*self.errors):
            self.close()

    def format_ordered_table(self, table: str) -> str:
        """Return a FROM item that yields the rows of `table` in insertion order."""
        return table

    def prepare(self, sql: str) -> None:  # noqa: B027
        """Apply the session settings that `sql` needs, such as those in its header."""

    def create_function(self, name: str, statement: str) -> None:
        """Run `statement`, which creates the function `name` for this session only."""
        self.query(statement)

    def build_temporary_function_error(self) -> UnavailableError:
        return UnavailableError(
            "This server has no temporary functions, and verify leaves nothing on it. "
            f"Verify {format_option('form', 'expression')}, which is the function's body."
        )

    def parse_url(self, url: str | None, *schemes: str) -> ServerAddress:
        """Return the address in `url`, and redact its passwords from later error messages."""
        if url is None:
            example = f"{schemes[0]}://USER:PASSWORD@HOST/DATABASE"
            raise UnavailableError(
                f"{self.dialect.title} needs a server. Give {format_option('connect', example)}."
            )
        address = ServerAddress.from_url(url, schemes)
        passwords = [value for name, value in address.parameters.items() if "pass" in name]
        self.register_secrets(url, address.password, *passwords)
        return address

    def register_secrets(self, *secrets: str | None) -> None:
        """Redact `secrets` from the driver's error messages."""
        self._secrets += filter(None, secrets)

    def reject_url(self, url: str | None) -> None:
        """Raise an error if there is a `url`, which an in-process engine cannot use."""
        if url is not None:
            raise InvalidOptionError(
                f"{self.dialect.title} runs inside treec. "
                f"Omit {format_option('connect')}, or give the server's dialect."
            )

    def format_create_table(self, table: str, columns: dict[str, ColumnData]) -> str:
        dialect = self.dialect
        definitions = (
            f"{dialect.quote_identifier(name)} "
            f"{dialect.varchar_type if column.is_string else dialect.double_type}"
            for name, column in columns.items()
        )
        return f"CREATE TEMPORARY TABLE {table} ({', '.join(definitions)})"

    @contextmanager
    def translate_errors(self, failure: str = "failed") -> Iterator[None]:
        """Reraise the driver's errors as UnavailableError ("not run"), with secrets redacted."""
        try:
            yield
        except TreecError:
            raise
        except BaseException as error:
            # `connect` sets `errors` inside this block, so they are read only after the failure.
            if not isinstance(error, (*self.errors, MemoryError)):
                raise
            message = str(error).strip() or type(error).__name__
            for secret in self._secrets:
                message = message.replace(secret, "***")
            first_line = message.partition("\n")[0][:_MAX_MESSAGE_LENGTH]
            raise UnavailableError(f"{self.dialect.title} {failure}: {first_line}") from None


def to_rows(columns: dict[str, ColumnData]) -> list[tuple[Any, ...]]:
    return list(zip(*(column.values for column in columns.values()), strict=True))
