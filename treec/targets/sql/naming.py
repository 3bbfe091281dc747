"""The names of the input table, its columns, and the result columns."""

import csv
from collections.abc import Iterable

from treec.errors import InvalidOptionError
from treec.ir import Model
from treec.ir.model import Output
from treec.options import Options, check_choice
from treec.targets.common.names import NameAllocator
from treec.targets.common.summary import get_builtin_labels
from treec.targets.sql.dialects import Dialect
from treec.utils.option_names import format_option

_SUFFIX_BYTES = 8


class ColumnNameAllocator:
    """Allocates unique column names that the engine accepts unchanged."""

    def __init__(
        self, dialect: Dialect, reserved_names: Iterable[str] = (), case_sensitive: bool = False
    ) -> None:
        self._dialect = dialect
        self._names = NameAllocator(reserved_names, ignore_case=not case_sensitive)

    def allocate_name(self, preferred_name: str) -> str:
        sanitized, max_bytes = (
            self._dialect.sanitize_name(preferred_name),
            self._dialect.max_name_bytes,
        )
        name = self._names.allocate(sanitized)
        if max_bytes is None or len(name.encode()) <= max_bytes:
            return name
        stem = self._dialect.sanitize_name(_truncate_name(sanitized, max_bytes - _SUFFIX_BYTES))
        self._names.allocate(stem)  # so that a truncated name always gets a suffix
        return self._names.allocate(stem)


def parse_table_path(options: Options) -> list[str]:
    """Split `options.table` at each dot that is outside double quotes."""
    components = next(csv.reader([options.table.replace("\n", " ")], delimiter="."), [])
    if not components or not all(components):
        raise InvalidOptionError(
            f"{format_option('table', options.table)} is not a valid table name. "
            "Give TABLE or SCHEMA.TABLE."
        )
    return components


def map_table_columns(model: Model, options: Options, dialect: Dialect) -> dict[int, str]:
    """Return the table's name for each used column: from `column_map`, or else a sanitized one."""
    for name in options.column_map:
        check_choice("model column", name, model.names)
    max_bytes = dialect.max_name_bytes
    allocator = ColumnNameAllocator(dialect, case_sensitive=not dialect.ignores_case)
    # PostgreSQL truncates a long name when it creates the table.
    truncated = [_truncate_name(name, max_bytes) if max_bytes else name for name in model.names]
    # Valid names go first, so that a rewritten name never refers to another model column.
    is_rewritten = [
        dialect.sanitize_name(short_name) != name
        for short_name, name in zip(truncated, model.names, strict=True)
    ]
    order = sorted(range(len(truncated)), key=lambda index: is_rewritten[index])
    default_names = {index: allocator.allocate_name(truncated[index]) for index in order}
    return {
        index: options.column_map.get(model.names[index], default_names[index])
        for index in model.used_columns
    }


def select_outputs(model: Model, options: Options) -> list[Output]:
    """Return the raw output if `options.output` is "raw", and otherwise all the others."""
    return [output for output in model.outputs if (output == "raw") == (options.output == "raw")]


def list_result_names(model: Model, options: Options, dialect: Dialect) -> list[str]:
    """Return a column name for each element of each selected output."""
    allocator = ColumnNameAllocator(dialect, options.keep)
    return [
        allocator.allocate_name(name)
        for output in select_outputs(model, options)
        for name in _list_element_names(model, output)
    ]


def _list_element_names(model: Model, output: Output) -> list[str]:
    if output != "proba":
        width = model.outputs[output].width
        return [f"{output}_{index}" for index in range(width)] if width > 1 else [output]
    classes = get_builtin_labels(model)
    return [
        f"proba_{output_index}_{label}" if len(classes) > 1 else f"proba_{label}"
        for output_index, labels in enumerate(classes)
        for label in labels
    ]


def _truncate_name(name: str, max_bytes: int) -> str:
    return name.encode()[:max_bytes].decode(errors="ignore")
