"""Load a model file without running any code that it names."""

import warnings
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from treec.errors import InvalidModelError, TreecError, UntrustedModelError, summarize_error
from treec.frontend import limits
from treec.frontend.loading import pickle_files, skops_files
from treec.frontend.loading.allowlist import NameResolver, get_trust_hint
from treec.frontend.loading.migrations import migrate_model
from treec.frontend.loading.versions import check_saved_versions
from treec.frontend.registry import FORMATS

_HEADER_BYTES = 4096

# Arguments: the path, the resolver, the size check, and a set that collects the saved versions.
_Loader = Callable[[Path, NameResolver, Callable[[int], None], set[str]], Any]


def load_model_file(path: Path, supported_classes: Container[str], trust: bool) -> Any:
    """Load the model at `path`, in whichever format its header indicates.

    `supported_classes` contains "package.Class" for each class that has a reader. With `trust`,
    the file may import and call anything.
    """
    header = _read_header(path)
    for load_native_format in FORMATS.values():
        model = load_native_format(path, header)
        if model is not None:
            return model
    resolver = NameResolver(supported_classes, trust)
    if pickle_files.is_pickle_header(header):
        return _deserialize_model(pickle_files.load_pickle, path, resolver)
    if skops_files.is_zip_header(header):
        return _deserialize_model(skops_files.load_skops, path, resolver)
    raise InvalidModelError(
        f"{path} is not a model file. Pass a file saved by joblib, pickle or skops, or in the "
        "format of LightGBM, XGBoost or CatBoost."
    )


def _read_header(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
    except OSError as error:
        raise InvalidModelError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    if not header:
        raise InvalidModelError(f"{path} is empty. Save the model again.")
    if header.startswith(b"version https://git-lfs"):
        raise InvalidModelError(f"{path} is a Git LFS pointer, not the model. Run: git lfs pull")
    return header


def _deserialize_model(loader: _Loader, path: Path, resolver: NameResolver) -> Any:
    """Run `loader`, and migrate the model if an earlier scikit-learn saved it."""
    max_size = max(
        limits.MAX_DECOMPRESSED_BYTES, limits.MAX_COMPRESSION_RATIO * path.stat().st_size
    )

    def check_size(size: int) -> None:
        if size > max_size and not resolver.trust:
            raise UntrustedModelError(
                f"{path} decompresses to more than {max_size:,} bytes. {get_trust_hint()}"
            )

    saved_versions: set[str] = set()
    try:
        with warnings.catch_warnings(action="ignore"):
            model = loader(path, resolver, check_size, saved_versions)
    except TreecError:
        raise
    except Exception as error:  # a corrupt file can raise nearly any exception
        check_saved_versions(path, saved_versions)  # an unsupported version is the likelier cause
        raise InvalidModelError(
            f"{path} is truncated, corrupt or not a model ({summarize_error(error)}). "
            "Copy or save it again."
        ) from None
    resolver.finish_loading()
    earlier_version = check_saved_versions(path, saved_versions)
    if earlier_version is not None:
        migrate_model(model, earlier_version, resolver.is_from_numpy_1)
    return model
