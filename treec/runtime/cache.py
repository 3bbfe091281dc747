"""Caches built libraries between runs, in a directory that only its owner can write to."""

import hashlib
import os
import platform
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from treec.errors import OutputError
from treec.runtime.compiler import (
    LIBRARY_FILE_NAME,
    build_library,
    get_compile_command,
    list_cpu_features,
)


def get_cached_library(
    files: Mapping[str, str], main_file: str, vector_unit: str | None = None
) -> Path:
    """Return the path of the library for `files`, and build it on a cache miss.

    The cache key covers the source code, the compiler command and the CPU features.
    """
    key_parts = [
        *get_compile_command(vector_unit),
        platform.machine(),
        *list_cpu_features(),
        *files.values(),
    ]
    key = hashlib.sha256("\0".join(key_parts).encode()).hexdigest()[:32]
    try:
        cache_directory = _prepare_cache_directory()
        # A library's name ends in the digest of its content, so a corrupt one is never loaded.
        for path in cache_directory.glob(f"{key}-*"):
            if path.stem.endswith(_compute_digest(path)):
                return path
        with tempfile.TemporaryDirectory(dir=cache_directory) as build_directory:
            library_path = build_library(files, main_file, Path(build_directory), vector_unit)
            file_name = f"{key}-{_compute_digest(library_path)}{Path(LIBRARY_FILE_NAME).suffix}"
            return library_path.replace(cache_directory / file_name)
    except OSError as error:
        raise OutputError(
            f"Cannot use the build cache ({error}). Set TREEC_CACHE to a directory that you own."
        ) from None


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _prepare_cache_directory() -> Path:
    """Create the cache directory if necessary, check that it is private, and return its path."""
    path = os.environ.get("TREEC_CACHE") or platformdirs.user_cache_dir("treec", appauthor=False)
    directory = Path(path).resolve()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or is_shared):
        raise PermissionError(f"others can write to {directory}")
    return directory
