"""The options that several commands take. Each is named after its field in `Options`."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from treec.errors import InvalidOptionError
from treec.targets.registry import TARGETS
from treec.utils.option_names import format_option

Command = Callable[..., None]

ModelArgument = Annotated[
    Path,
    Argument(
        metavar="MODEL", help="A fitted model: joblib, pickle, skops, or a booster's own file."
    ),
]
DataArgument = Annotated[Path, Argument(metavar="DATA", help="A table: CSV, TSV, xlsx or Parquet.")]
JsonFlag = Annotated[bool, Option("--json", metavar="", help="Print JSON, for scripts.")]
TARGET_HELP = f"{', '.join(TARGETS)} or all. May be repeated."
_METAVAR_BY_TYPE = {bool: "", int: "N", float: "NUMBER"}


class OptionSpec(NamedTuple):
    """An option that is None unless it is given, so that the library supplies its default."""

    value_type: Any  # a bool is a flag, and a list may be repeated
    help: str
    metavar: str | None = None
    has_negation: bool = False  # the flag also has a --no- form


def define_group(title: str, **specs: OptionSpec) -> list[Parameter]:
    """Return the parameters for options that --help shows together under `title`."""
    return [_build_parameter(name, spec, title) for name, spec in specs.items()]


def _build_parameter(name: str, spec: OptionSpec, group_title: str) -> Parameter:
    flag_name = name.replace("_", "-")
    option = Option(
        f"--{flag_name}/--no-{flag_name}" if spec.has_negation else f"--{flag_name}",
        help=spec.help,
        metavar=spec.metavar or _METAVAR_BY_TYPE.get(spec.value_type, "TEXT"),
        rich_help_panel=group_title,
        show_default=False,
    )
    value_type = spec.value_type
    annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def add_options(*groups: list[Parameter]) -> Callable[[Command], Command]:
    """Replace a command's `**options` with the parameters of `groups`, in typer's view of it."""

    def decorate(command: Command) -> Command:
        *named_parameters, _ = signature(command).parameters.values()
        parameters = named_parameters + [parameter for group in groups for parameter in group]
        command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def normalize_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave, as keywords for the library."""
    options = {name: value for name, value in options.items() if value is not None}
    output = options.get("output", "")
    if Path(output).suffix or "/" in output:
        raise InvalidOptionError(
            f"{format_option('output', output)} is invalid: the choices are prediction and raw. "
            "To set the output path, give -o."
        )
    for name in options.keys() & {"category_columns", "columns"}:
        options[name] = options[name].split(",")
    return options


MODEL_OPTIONS = define_group(
    "Reading the model",
    trust=OptionSpec(bool, "Unpickle as usual, running any code in the file."),
    example=OptionSpec(Path, "A few rows that show names and dtypes.", "FILE"),
    input_dtype=OptionSpec(str, "float64 (default) or float32."),
    columns=OptionSpec(str, "Column names, if the model stores none.", "A,B,..."),
    category_columns=OptionSpec(
        str, "For LightGBM: the columns that had a category dtype.", "A,B,..."
    ),
    missing=OptionSpec(float, "An additional number that means missing.", "VALUE"),
    from_step=OptionSpec(str, "Use a Pipeline from this step on.", "NAME"),
)
TABLE_OPTIONS = define_group(
    "Reading a table",
    decimal=OptionSpec(str, "The decimal mark, . or , where the file does not show it.", "MARK"),
    na=OptionSpec(list[str], "An additional string that means missing. May be repeated.", "TEXT"),
    sheet=OptionSpec(str, "The sheet of an xlsx file. Default: the widest with rows.", "NAME"),
    encoding=OptionSpec(
        str, "A text file's encoding, such as cp1252 or utf-16. Default: UTF-8.", "NAME"
    ),
    strip=OptionSpec(
        bool,
        "Remove the whitespace around values, and skip rows of empty values.",
        has_negation=True,
    ),
)
CODE_OPTIONS = define_group(
    "Generated code",
    name=OptionSpec(str, "The name of the files and C symbols. Default: the model file's."),
    optimize=OptionSpec(str, "speed, size or readable. Default: readable for a small tree."),
    output=OptionSpec(str, "For SQL and ONNX: prediction (default), or raw for the raw score."),
)
SQL_OPTIONS = define_group(
    "SQL",
    dialect=OptionSpec(
        str,
        "duckdb (default), sqlite, postgres, mysql, clickhouse or spark. "
        "Also bigquery (tested on ZetaSQL), snowflake and tsql, which verify cannot run.",
    ),
    table=OptionSpec(str, "The table to score, or SCHEMA.TABLE. Default: data."),
    keep=OptionSpec(list[str], "A column to copy to the output. May be repeated.", "COLUMN"),
    column_map=OptionSpec(
        list[str], "A column's name in the table. May be repeated.", "MODEL=TABLE"
    ),
    quote_identifiers=OptionSpec(
        bool, "For Snowflake: keep the case of names, as write_pandas does."
    ),
    form=OptionSpec(str, "select (default), view, expression, function or dbt."),
    result=OptionSpec(
        str, "What an expression or function returns. Default: prediction.", "COLUMN"
    ),
)
ONNX_OPTIONS = define_group(
    "ONNX",
    missing_text=OptionSpec(str, "The string that means missing. Default: empty."),
    skl2onnx_io=OptionSpec(
        bool, "Use skl2onnx's input names, and return float32 scores as it does."
    ),
    keep_names=OptionSpec(bool, "With --skl2onnx-io: rewrite no input's name, like skl2onnx 1.21."),
    opset=OptionSpec(int, "The runtime's newest opset, of the main domain or of ai.onnx.ml.", "N"),
    approximate=OptionSpec(bool, "Have skl2onnx convert first steps such as PCA. Not exact."),
)
COMPILE_OPTIONS = [*CODE_OPTIONS, *SQL_OPTIONS, *ONNX_OPTIONS, *MODEL_OPTIONS, *TABLE_OPTIONS]
