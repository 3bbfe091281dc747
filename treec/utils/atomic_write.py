"""Write files atomically, and never overwrite an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from treec.errors import OutputError

PathLike = str | os.PathLike[str]


def select_paths(*inputs: Any) -> tuple[Path, ...]:
    """Return the absolute path of each of `inputs` that is a path."""
    return tuple(
        Path(source).absolute() for source in inputs if isinstance(source, str | os.PathLike)
    )


def check_output_path(path: PathLike, inputs: Iterable[Path] = ()) -> None:
    """Reject a `path` that cannot be written or is one of `inputs`, before any work starts."""
    path = Path(path)
    try:
        if not path.parent.is_dir():
            raise OutputError(
                f"There is no directory {path.parent}. Create it, or write elsewhere."
            )
        if path.exists() and not path.is_file():
            raise OutputError(f"{path} is not an ordinary file. Give the name of a file to write.")
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise OutputError(f"{path} is an input, and would be lost. Write to another file.")
    except OSError as error:
        raise _make_write_error(path, error) from None


@contextmanager
def open_atomic(path: PathLike, inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """Yield a temporary file, and rename it to `path` if the block succeeds."""
    check_output_path(path, inputs)
    target_path = Path(path).resolve()
    temporary_path = target_path.with_name(f".treec-{secrets.token_hex(6)}")
    try:
        try:
            with temporary_path.open("xb") as file:
                if target_path.exists():
                    shutil.copymode(target_path, temporary_path)  # a private file stays private
                yield file
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise _make_write_error(path, error) from None


def write_files_atomically(contents: Mapping[Any, bytes], inputs: Iterable[Path] = ()) -> None:
    """Write each file to a temporary path, and rename them once all writes succeed."""
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(open_atomic(path, inputs))
            file.write(content)
            file.flush()


def _make_write_error(path: PathLike, error: OSError) -> OutputError:
    return OutputError(f"Cannot write {path}: {error.strerror or error}. Choose another path.")
