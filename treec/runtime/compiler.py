"""Finds a C compiler and builds shared libraries with it."""

import ctypes
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from numpy._core._multiarray_umath import __cpu_features__

from treec.errors import BuildError, UnavailableError, format_install_hint


class _VectorUnit(NamedTuple):
    cpu_feature: str  # numpy's name for the feature that it requires
    flags: tuple[str, ...]


LIBRARY_FILE_NAME = "model.dll" if sys.platform == "win32" else "model.so"
_COMMON_FLAGS = ("-std=c99", "-O2", "-ffp-contract=off", "-shared", "-fPIC")
_AVX512_FLAGS = ("-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl")
_X86_VECTOR_UNITS = {  # fastest first
    "avx512vbmi": _VectorUnit("AVX512_ICL", (*_AVX512_FLAGS, "-mavx512vbmi")),
    "avx512": _VectorUnit("AVX512_SKX", _AVX512_FLAGS),
    "avx2": _VectorUnit("AVX2", ("-mavx2",)),
    "sse2": _VectorUnit("SSE2", ()),
}


def find_compiler() -> list[str]:
    """Return the command in `$CC`, else the system's compiler, else that of the ziglang wheel."""
    command = shlex.split(os.environ.get("CC", ""))
    if command:
        if not shutil.which(command[0]):
            raise UnavailableError(f"CC names {command[0]}, which is not installed. Correct CC.")
        return command
    for name in ("cc", "gcc", "clang"):
        if path := shutil.which(name):
            return [path]
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    raise UnavailableError(f"No C compiler was found. {format_install_hint('cc')}")


def list_cpu_features() -> list[str]:
    """Return numpy's names for the features of this CPU."""
    return [name for name, is_present in __cpu_features__.items() if is_present]


def list_vector_units() -> list[str]:
    """Return the kernel's instruction sets that this CPU supports, fastest first."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return ["baseline"]
    names = [name for name, unit in _X86_VECTOR_UNITS.items() if __cpu_features__[unit.cpu_feature]]
    return names or ["baseline"]


def get_compile_command(vector_unit: str | None = None) -> list[str]:
    """Return the compiler and its flags for one of `list_vector_units()`.

    The default is the fastest unit, unless `$CC` selects a CPU with -march.
    """
    compiler = find_compiler()
    if vector_unit is None and any(argument.startswith("-march") for argument in compiler):
        return [*compiler, *_COMMON_FLAGS]
    vector_unit = vector_unit or list_vector_units()[0]
    cpu_flags = []
    if "ziglang" in compiler:
        cpu_flags.append("-mcpu=baseline")
    elif vector_unit in _X86_VECTOR_UNITS:
        cpu_flags.append("-march=x86-64")
    # On other architectures, the baseline already has the vector instructions that are used.
    if vector_unit in _X86_VECTOR_UNITS:
        cpu_flags.extend(_X86_VECTOR_UNITS[vector_unit].flags)
    return [*compiler, *_COMMON_FLAGS, *cpu_flags]


def build_library(
    files: Mapping[str, str | bytes],
    main_file: str,
    directory: Path,
    vector_unit: str | None = None,
) -> Path:
    """Write `files` into `directory`, compile `main_file`, and return the shared library's path."""
    for name, content in files.items():
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    command = [*get_compile_command(vector_unit), main_file, "-o", LIBRARY_FILE_NAME, "-lm"]
    process = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, errors="replace"
    )
    if process.returncode:
        lines = process.stderr.splitlines() or [f"exit status {process.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[0])
        raise BuildError(f"The C compiler failed ({cause}). Set CC to a working gcc or clang.")
    return directory / LIBRARY_FILE_NAME


def load_library(path: Path, directory_variable: str) -> ctypes.CDLL:
    """Load a shared library.

    `directory_variable` is the environment variable that sets the directory of `path`.
    """
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        cause = str(error).removeprefix(f"{path}: ")
        raise UnavailableError(
            f"Cannot load compiled code from {path.parent} ({cause}). If that file system is "
            f"mounted noexec, set {directory_variable} to a directory on another."
        ) from None
