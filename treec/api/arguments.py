"""Validation of the public functions' arguments."""

import os
from pathlib import Path
from typing import Any

from treec.errors import InvalidOptionError
from treec.targets.common.names import to_identifier
from treec.utils.option_names import format_option

_MAX_SYMBOL_PREFIX_LENGTH = 64


def resolve_name(name: str | None, model: Any) -> str | None:
    """Return the validated name for generated files. By default, derive it from a model's path."""
    if name is not None:
        check_name(name, _MAX_SYMBOL_PREFIX_LENGTH)
        return name
    if not isinstance(model, str | os.PathLike):
        return None
    file_name = Path(model).name
    stem = file_name.removesuffix(".gz").rpartition(".")[0]
    return to_identifier(stem or file_name, "model")


def check_name(name: str, max_length: int | None = None) -> None:
    """Reject a `name` that is not valid as a C symbol or an SQL function name."""
    suggestion = to_identifier(name, "model")[:max_length]
    if name != suggestion:
        length_limit = "" if max_length is None else f"up to {max_length} "
        raise InvalidOptionError(
            f"{format_option('name', name)} is not a valid identifier. Use {length_limit}letters, "
            f"digits and underscores, such as {suggestion!r}."
        )
