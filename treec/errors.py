"""The exception classes, by cause, and helpers for their messages."""

import importlib
from types import ModuleType

# The packages of each extra, unless it installs only the package of the same name. A pip command
# that names the packages works however treec itself was installed.
PACKAGES = {
    "approximate": "skl2onnx",
    "cc": "ziglang",
    "clickhouse": "chdb",
    "mysql": "pymysql",
    "onnx": "onnx onnxruntime",
    "plot": "matplotlib",
    "postgres": '"psycopg[binary]"',
    "spark": '"pyspark[connect]"',
    "xlsx": "python-calamine",
}


class TreecError(Exception):
    """Base class of every error that treec raises on purpose. The message names the fix."""

    step_path: tuple[str, ...] | None = None  # the Pipeline steps that lead to the cause, if any


class UnsupportedModelError(TreecError):
    """A valid model has a step, option or size that treec or the target cannot compile exactly."""


class InvalidModelError(TreecError):
    """A model or its file is unfitted, corrupt, unreadable, or not a model."""


class UntrustedModelError(TreecError):
    """A model file names code that is not on the allow-list."""


class AmbiguousInputError(TreecError):
    """Predictions depend on a fact that neither the model nor the data records. Set an option."""


class SelfCheckError(TreecError):
    """The source model's predictions differ from those of treec's IR, or cannot be computed."""


class InvalidDataError(TreecError):
    """A table, frame or array cannot be read, or does not fit the model's columns."""


class InvalidRowError(InvalidDataError, ValueError):
    """A row on which the source model would raise too."""


class InvalidOptionError(TreecError):
    """An option or argument has an invalid value, or conflicts with another."""


class OutputError(TreecError):
    """A file or directory cannot be written, or writing it would overwrite other data."""


class BuildError(TreecError):
    """The C compiler ran and exited with an error."""


class UnavailableError(TreecError):
    """A compiler, engine or optional library is not installed, or cannot be used."""


def summarize_error(error: Exception, max_length: int | None = 160) -> str:
    """Return the first line of another library's error, truncated to `max_length` characters."""
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[0][:max_length].rstrip(".")


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional library, or raise an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise UnavailableError(f"{module} is not installed. {format_install_hint(extra)}") from None
    except (ImportError, OSError) as error:  # for example, a shared library is missing
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise UnavailableError(
            f"{module} does not load ({cause}). {format_install_hint(extra)}"
        ) from None


def format_install_hint(extra: str) -> str:
    return f"Run: pip install {PACKAGES.get(extra, extra)}"
