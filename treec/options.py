"""The options that the command line and the library share, grouped by the code that reads them."""

import difflib
import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ParamSpec, TypeVar

from treec.errors import InvalidOptionError
from treec.utils.option_names import format_option

Parameters = ParamSpec("Parameters")
ReturnType = TypeVar("ReturnType")

_CHOICES_BY_OPTION: dict[str, tuple[str, ...]] = {
    "input_dtype": ("float64", "float32"),
    "optimize": ("speed", "size", "readable"),
    "output": ("prediction", "raw"),
    "form": ("select", "view", "expression", "function", "dbt"),
}
_COLUMN_LIST_OPTIONS = frozenset({"category_columns", "columns", "keep"})


@dataclass(frozen=True)
class ModelOptions:
    """How to load a model, and the facts about its input that it does not record."""

    example: Any = None
    input_dtype: str | None = None
    columns: Sequence[str] = ()
    category_columns: Sequence[str] = ()
    missing: float | None = None
    from_step: str | None = None
    trust: bool = False


@dataclass(frozen=True)
class TableOptions:
    """The facts about a table file that it does not record."""

    decimal: str | None = None  # "." or ","; the other may then be the thousands separator
    na: Sequence[str] = ()  # additional strings that denote a missing value
    sheet: str | None = None
    encoding: str | None = None  # of a text file; None is UTF-8
    # True removes the whitespace around values, and skips empty rows. None is like False, but
    # rejects a value that differs from a known category only in whitespace or Unicode form.
    strip: bool | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError, UnicodeError):
            raise InvalidOptionError(
                f"Unknown encoding {self.encoding!r}. Give a Python codec name, such as cp1252."
            ) from None
        if self.decimal not in (None, ".", ","):
            raise InvalidOptionError(f"Unknown decimal mark {self.decimal!r}. Give '.' or ','.")
        na_values = [self.na] if isinstance(self.na, str | int | float) else self.na or ()
        object.__setattr__(self, "na", tuple(map(str, na_values)))


@dataclass(frozen=True)
class CodeOptions:
    """The options for generated code that are not specific to one target."""

    name: str = "model"
    optimize: str | None = None
    output: str = "prediction"


@dataclass(frozen=True)
class SqlOptions(CodeOptions):
    """The options of the SQL target and its runner."""

    dialect: str = "duckdb"
    table: str = "data"
    keep: Sequence[str] = ()
    form: str = "select"
    result: str | None = None
    column_map: Mapping[str, str] = field(default_factory=dict)
    quote_identifiers: bool = False
    connect: str | None = field(default=None, repr=False)  # the URL may contain a password


@dataclass(frozen=True)
class OnnxOptions(CodeOptions):
    """The options of the ONNX target."""

    missing_text: str = ""
    skl2onnx_io: bool = False
    keep_names: bool = False
    opset: int | None = None
    approximate: bool = False


@dataclass(frozen=True)
class Options(OnnxOptions, SqlOptions, TableOptions, ModelOptions):
    """Every option of one compilation."""

    @property
    def table_options(self) -> TableOptions:
        return TableOptions(self.decimal, self.na, self.sheet, self.encoding, self.strip)

    @staticmethod
    def from_keywords(keywords: Mapping[str, Any]) -> "Options":
        """Validate and normalize a caller's keywords. A value of `None` selects the default."""
        for name in keywords:
            check_choice("option", name, OPTION_NAMES)
        values = {name: value for name, value in keywords.items() if value is not None}
        if "input_dtype" in values:  # accept np.float32 and np.dtype("float32") too
            dtype = values["input_dtype"]
            values["input_dtype"] = getattr(dtype, "__name__", str(dtype))
        for name in values.keys() & _CHOICES_BY_OPTION.keys():
            check_choice(name.replace("_", " "), values[name], _CHOICES_BY_OPTION[name])
        for name in values.keys() & _COLUMN_LIST_OPTIONS:
            columns = values[name]
            values[name] = (columns,) if isinstance(columns, str) else tuple(map(str, columns))
        if "column_map" in values:
            values["column_map"] = _parse_column_map(values["column_map"])
        return Options(**values)


OPTION_NAMES = tuple(option.name for option in fields(Options))


@dataclass(frozen=True)
class ScoringOptions:
    """How the runtime scores rows."""

    threads: int = 1
    on_invalid: str = "raise"

    def __post_init__(self) -> None:
        check_choice("on_invalid", self.on_invalid, ("raise", "null"))
        if not isinstance(self.threads, int) or self.threads < 1:
            raise InvalidOptionError(
                f"{format_option('threads', self.threads)} is invalid. "
                "Give an integer of at least 1."
            )

    @property
    def null_on_invalid(self) -> bool:
        return self.on_invalid == "null"


def collect_options(arguments: Mapping[str, Any]) -> Options:
    """Build `Options` from those of a function's `locals()` that have the name of an option."""
    return Options.from_keywords(
        {name: value for name, value in arguments.items() if name in OPTION_NAMES}
    )


def check_choice(description: str, value: str, choices: Collection[str]) -> str:
    """Return `value` if it is in `choices`, or raise an error that suggests the closest one."""
    if value in choices:
        return value
    matches = difflib.get_close_matches(str(value), list(choices), n=1)
    hint = f"Did you mean {matches[0]!r}?" if matches else f"Choose from: {', '.join(choices)}."
    raise InvalidOptionError(f"Unknown {description} {value!r}. {hint}")


def _parse_column_map(column_map: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    """Convert a mapping, or the command line's MODEL=TABLE entries, to a dict of strings."""
    if isinstance(column_map, Mapping):
        return {str(key): str(value) for key, value in column_map.items()}
    entries = [column_map] if isinstance(column_map, str) else column_map
    parsed: dict[str, str] = {}
    for entry in entries:
        model_column, _, table_column = entry.rpartition("=")
        if not model_column or not table_column or model_column in parsed:
            raise InvalidOptionError(
                f"{format_option('column_map', entry)} is invalid. "
                "Give MODEL_COLUMN=TABLE_COLUMN, once for each column."
            )
        parsed[model_column] = table_column
    return parsed


def check_keywords(function: Callable[Parameters, ReturnType]) -> Callable[Parameters, ReturnType]:
    """Make an unknown keyword raise `InvalidOptionError` with a suggestion, not `TypeError`."""
    parameter_names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> ReturnType:
        for name in kwargs:
            check_choice("option", name, parameter_names)
        return function(*args, **kwargs)

    return wrapper
