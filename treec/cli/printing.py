"""Results go to standard output, and diagnostics to standard error."""

import json
import sys
from collections.abc import Iterable
from math import isfinite, isnan
from typing import Any, TextIO


def print_json(report: dict[str, Any]) -> None:
    print(json.dumps(_to_strict_json(report), indent=2, default=str, allow_nan=False))


def print_lines(lines: Iterable[str], file: TextIO | None = None) -> None:
    from treec.utils.formatting import escape_unprintable

    for line in lines:
        print(escape_unprintable(line), file=file)


def print_notes(notes: Iterable[str]) -> None:
    sys.stdout.flush()
    print_lines(notes, sys.stderr)


def _to_strict_json(value: Any) -> Any:
    """Replace what JSON cannot represent: NaN, infinity, and keys that are not strings."""
    if isinstance(value, dict):
        return {str(key): _to_strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_to_strict_json, value))
    if isinstance(value, float) and not isfinite(value):
        return None if isnan(value) else str(value)
    return value
