"""The libraries that a model comes from, and their versions."""

import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from treec.errors import UnsupportedModelError
from treec.frontend.registry import get_class_key, iter_nested_objects

Version = tuple[int, ...]

# On an estimator that an earlier scikit-learn saved, this attribute holds that version.
SAVED_VERSION_ATTRIBUTE = "_treec_saved_by"
# Module → a function from one of its classes to the class that a model file gets instead. Ordinary
# unpickling would pass the state to the installed release, and lose the version that saved it.
PICKLE_SUBSTITUTES: dict[str, Callable[[type], type]] = {}
_LIBRARY_BY_CLASS_PREFIX = {
    "LGBM": "lightgbm",
    "LightGBM": "lightgbm",
    "XGB": "xgboost",
    "CatBoost": "catboost",
}


def find_library_versions(
    source: Any, class_names: Iterable[str]
) -> tuple[tuple[str, str | None], ...]:
    """Return each library that `source` predicts with, and its version.

    `class_names` are those of the tree models in `source`.
    """
    libraries = {_find_library(class_name) for class_name in class_names}
    if get_class_key(source).startswith("sklearn."):
        libraries.add("sklearn")
    # A library's native file compiles without the library, and then no version is known.
    versions = {
        name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(libraries)
    }
    steps = [step for _, step in getattr(source, "steps", ())]
    for estimator in (source, *steps):
        if saved_version := getattr(estimator, "__dict__", {}).get(SAVED_VERSION_ATTRIBUTE):
            versions["sklearn"] = saved_version
    if "xgboost" in libraries:
        for estimator in iter_nested_objects(source):
            if get_class_key(estimator) in ("treec.XGBoostModel", "treec.PickledBooster"):
                versions["xgboost"] = format_version(estimator.get_version())
    return tuple(versions.items())


def _find_library(class_name: str) -> str:
    for prefix, library in _LIBRARY_BY_CLASS_PREFIX.items():
        if class_name.startswith(prefix):
            return library
    return "sklearn"


def parse_version(text: str) -> Version:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def format_version(version: Version) -> str:
    return ".".join(map(str, version))


def check_saved_version(
    library: str, saved: Version, newest_known: Version, installed: Version | None
) -> None:
    """Reject a file from a release after `newest_known`, unless that release can check it."""
    if saved > newest_known and saved != installed:
        version = format_version(saved)
        raise UnsupportedModelError(
            f"The model was saved by {library} {version}, and treec knows releases up to "
            f"{format_version(newest_known)}. Upgrade treec, or let it check the model against "
            f"that release: pip install {library.lower()}=={version}"
        )
