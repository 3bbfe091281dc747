"""A kernel's machine code, loaded as a Python function. Once pickled, it needs no compiler."""

import ctypes
import platform
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_char_p, c_int, c_void_p, py_object
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from treec.runtime.cache import get_cached_library
from treec.runtime.compiler import LIBRARY_FILE_NAME, list_vector_units, load_library

_MAIN_FILE = "model.c"
_METH_FASTCALL = 0x80
# In the order of `model_python` in native.c.
_PYTHON_API_FUNCTIONS = """
    PyObject_GetBuffer PyBuffer_Release PyLong_AsLong PyLong_FromLong
    PyEval_SaveThread PyEval_RestoreThread PyErr_NoMemory
""".split()

_create_builtin_function = ctypes.PYFUNCTYPE(py_object, c_void_p, py_object, py_object)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)

PlatformKey = tuple[str, str, str]  # operating system, architecture and vector unit
Binaries = dict[PlatformKey, bytes]


class _PyMethodDef(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("call", c_void_p), ("flags", c_int), ("doc", c_char_p)]


class _UnpickledLibrary(NamedTuple):
    binaries: Binaries
    handle: ctypes.CDLL


# By source code. A library is never unloaded, so one from a pickle serves later models too.
_unpickled_libraries: dict[str, _UnpickledLibrary] = {}


class Library:
    """The shared library for the C source `files`. `binaries` are prebuilt ones from a pickle."""

    def __init__(self, files: dict[str, str], binaries: Binaries | None = None) -> None:
        self._files = files
        self._binaries = binaries
        source_code = "".join(files.values())
        if binaries and source_code not in _unpickled_libraries:
            _load_unpickled_library(source_code, binaries)
        if source_code in _unpickled_libraries:
            self._binaries, handle = _unpickled_libraries[source_code]
        else:
            handle = load_library(get_cached_library(files, _MAIN_FILE), "TREEC_CACHE")
        _link_python_api(handle)
        entry_point = ctypes.cast(handle.model_call, c_void_p)
        self._method_def = _PyMethodDef(b"call", entry_point, _METH_FASTCALL)

    def bind_tables(self, tables: np.ndarray) -> Callable[..., int]:
        """Return the kernel as a built-in function that reads a model's `tables`."""
        # The function keeps its last argument alive, and so its own PyMethodDef.
        method_def = self._method_def
        return _create_builtin_function(ctypes.addressof(method_def), tables.data, method_def)

    def __reduce__(self) -> tuple[Any, ...]:
        """Include a binary for each vector unit of this CPU, since a worker's may be older."""
        if not self._binaries:
            binaries = {}
            for vector_unit in list_vector_units():
                path = get_cached_library(self._files, _MAIN_FILE, vector_unit)
                binaries[_get_platform_key(vector_unit)] = path.read_bytes()
            self._binaries = binaries
        return Library, (self._files, self._binaries)


def _get_platform_key(vector_unit: str) -> PlatformKey:
    return sys.platform, platform.machine(), vector_unit


def _link_python_api(handle: ctypes.CDLL) -> None:
    """Fill the library's table of pointers to Python C API functions."""
    addresses = [ctypes.cast(ctypes.pythonapi[name], c_void_p) for name in _PYTHON_API_FUNCTIONS]
    (c_void_p * len(addresses)).in_dll(handle, "model_python")[:] = list(addresses)


def _load_unpickled_library(source_code: str, binaries: Binaries) -> None:
    """Load the fastest binary that runs on this machine. If none does, the caller compiles one."""
    keys = map(_get_platform_key, list_vector_units())
    compatible_binaries = [binaries[key] for key in keys if key in binaries]
    if not compatible_binaries:
        return
    with suppress(OSError), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        path = Path(directory) / LIBRARY_FILE_NAME
        path.write_bytes(compatible_binaries[0])
        _unpickled_libraries[source_code] = _UnpickledLibrary(binaries, ctypes.CDLL(str(path)))
