"""The result of `treec.compile`."""

import os
from dataclasses import dataclass
from pathlib import Path

from treec.errors import OutputError
from treec.targets import Files
from treec.targets.common.render import SIGNATURE
from treec.utils.atomic_write import write_files_atomically
from treec.utils.option_names import format_option

_HEADER_BYTES = 512  # every generated file has SIGNATURE within this many bytes of its start


@dataclass(frozen=True)
class Artifact:
    """Generated files.

    Attributes
    ----------
    files : dict
        The content of each file by its name: str, or bytes for a binary format.
    assumptions : tuple of str
        What treec assumed about the input, where another choice would change predictions.
    notes : tuple of str
        Facts about the files, such as the flash memory that they need.
    """

    files: Files
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Artifact({', '.join(self.files)})"

    def save(self, folder: str | os.PathLike[str] = ".") -> list[Path]:
        """Write the files atomically. An existing file is replaced only if treec generated it.

        Parameters
        ----------
        folder : path-like, default="."
            The output directory, which is created if necessary.

        Returns
        -------
        list of Path
            The paths of the written files.
        """
        output_directory = Path(folder)
        content_by_path = {
            output_directory / name: content.encode() if isinstance(content, str) else content
            for name, content in self.files.items()
        }
        try:
            for path in content_by_path:
                if path.exists() and not _is_generated(path):
                    raise OutputError(
                        f"{path} exists, and treec did not write it. "
                        f"Choose another {format_option('name')} or directory, or remove the file."
                    )
            output_directory.mkdir(parents=True, exist_ok=True)
            write_files_atomically(content_by_path)
        except OSError as error:
            raise OutputError(
                f"Cannot write to {folder}: {error.strerror}. Choose another directory."
            ) from None
        return list(content_by_path)


def _is_generated(path: Path) -> bool:
    with path.open("rb") as file:
        return SIGNATURE.encode() in file.read(_HEADER_BYTES)
