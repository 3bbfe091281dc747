"""How a message names an option: as a flag on the command line, as a keyword in the library."""

from collections.abc import Iterator
from contextlib import contextmanager
from shlex import quote
from typing import Any

_uses_flags = False  # process-wide, since worker threads raise errors too


@contextmanager
def use_flags() -> Iterator[None]:
    """Format options as command-line flags within this block."""
    global _uses_flags
    previous, _uses_flags = _uses_flags, True
    try:
        yield
    finally:
        _uses_flags = previous


def format_option(name: str, value: Any = None) -> str:
    """Return `--input-dtype float32` or `input_dtype='float32'`, whichever the caller would type.

    Text in generated files must not use this, since their bytes cannot depend on the caller.
    """
    if not _uses_flags:
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = f"--{name.replace('_', '-')}"
    if value is False:
        return f"--no-{flag[2:]}"
    return flag if value is None or value is True else f"{flag} {quote(str(value))}"
