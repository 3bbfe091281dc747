"""Load joblib and pickle files, compressed or not."""

import io
import pickle
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from joblib import numpy_pickle
from joblib.compressor import _COMPRESSORS
from sklearn.tree._tree import Tree

from treec.errors import UnavailableError
from treec.frontend.loading import tree_state
from treec.frontend.loading.allowlist import NameResolver
from treec.frontend.loading.versions import VERSION_KEY

_MAGIC_PREFIXES = (
    pickle.PROTO,
    b"ccopy_reg\n",  # protocols 0 and 1 have no header, and start with `copy_reg._reconstructor`
    *(compressor.prefix for compressor in _COMPRESSORS.values()),
)
_BUFFER_BYTES = 1 << 20


def is_pickle_header(header: bytes) -> bool:
    return header.startswith(_MAGIC_PREFIXES)


def load_pickle(
    path: Path, resolver: NameResolver, check_size: Callable[[int], None], saved_versions: set[str]
) -> Any:
    """Load the file, adding its scikit-learn versions to `saved_versions` even on failure."""
    if not resolver.trust:
        _check_decompressed_size(path, check_size)
    with path.open("rb") as file:
        unpickler = _RestrictedUnpickler(_open_decompressed(file), resolver, saved_versions, [])
        model = unpickler.load()
    if unpickler.deferred_errors:
        raise unpickler.deferred_errors[0]
    return model


def _check_decompressed_size(path: Path, check_size: Callable[[int], None]) -> None:
    """Decompress and discard the data, so that an oversized file costs no memory."""
    with path.open("rb") as file:
        stream = _open_decompressed(file)
        if stream is not file:
            while stream.read(_BUFFER_BYTES):
                check_size(stream.tell())


def _open_decompressed(file: Any) -> Any:
    """Return a stream that decompresses `file`, or `file` itself if it is not compressed."""
    for name, compressor in _COMPRESSORS.items():
        if file.peek().startswith(compressor.prefix):
            try:
                return io.BufferedReader(compressor.decompressor_file(file), _BUFFER_BYTES)
            except ValueError:
                raise UnavailableError(
                    f"{file.name} is compressed with {name}. Run: pip install {name}"
                ) from None
    return file


class _RestrictedUnpickler(numpy_pickle.NumpyUnpickler):
    """Resolves names through the allow-list, and migrates the state of each `Tree`.

    An error in restoring a `Tree` goes to `deferred_errors`, because the scikit-learn version,
    which may explain it, comes later in the file.
    """

    dispatch = numpy_pickle.NumpyUnpickler.dispatch.copy()

    def __init__(
        self,
        file: Any,
        resolver: NameResolver,
        saved_versions: set[str],
        deferred_errors: list[Exception],
    ) -> None:
        super().__init__("", file, ensure_native_byte_order=True)
        self._resolver = resolver
        self._saved_versions = saved_versions
        self.deferred_errors = deferred_errors

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("joblib.numpy_pickle", "NumpyArrayWrapper"):
            return _RestrictedArrayWrapper
        return self._resolver.resolve_name(module, name)

    def load_nested_pickle(self) -> Any:
        return _RestrictedUnpickler(
            self.file_handle, self._resolver, self._saved_versions, self.deferred_errors
        ).load()

    def load_reduce(self) -> None:
        function, arguments = self.stack[-2:]
        if function is not Tree:
            super().load_reduce()
            return
        if tree_state.lacks_category_counts(len(arguments)):
            self.stack[-1] = (*arguments, tree_state.make_category_counts(arguments[0]))
        try:
            super().load_reduce()
        except TypeError as error:  # another release may have another constructor signature
            self.deferred_errors.append(error)
            self.stack[-1] = SimpleNamespace()

    def load_build(self) -> None:
        instance, state = self.stack[-2:]
        # BUILD sets attributes, and those of a class or a function would persist after loading.
        if callable(instance) and hasattr(instance, "__qualname__") and not self._resolver.trust:
            raise pickle.UnpicklingError("the pickle tries to alter a class or a function")
        if isinstance(state, dict) and VERSION_KEY in state:
            self._saved_versions.add(str(state[VERSION_KEY]))
        if isinstance(instance, Tree):
            state["nodes"] = tree_state.migrate_nodes(state["nodes"])
        try:
            super().load_build()
        except (TypeError, ValueError) as error:
            is_tree_state = isinstance(state, dict) and "nodes" in state
            if not is_tree_state:
                raise
            self.deferred_errors.append(error)

    dispatch[pickle.REDUCE[0]] = load_reduce
    dispatch[pickle.BUILD[0]] = load_build


class _RestrictedArrayWrapper(numpy_pickle.NumpyArrayWrapper):
    """Applies the same restrictions to an object array, which joblib stores as a nested pickle."""

    def read_array(self, unpickler: _RestrictedUnpickler, ensure_native_byte_order: bool) -> Any:
        if self.dtype.hasobject:
            return unpickler.load_nested_pickle()
        return super().read_array(unpickler, ensure_native_byte_order)
