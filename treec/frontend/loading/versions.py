"""Check the scikit-learn version that saved a file against the installed one."""

from pathlib import Path

import sklearn

from treec.errors import UnsupportedModelError
from treec.frontend.readers.sklearn import parse_release

VERSION_KEY = "_sklearn_version"  # in the stored state of each estimator
_MIN_RELEASE = (1, 3)
_MAX_RELEASE = (1, 10)  # the migrations do not cover the changes of any later release


def check_saved_versions(path: Path, saved_versions: set[str]) -> str | None:
    """Return the version to migrate from, or None if the installed release saved the file.

    Raise `UnsupportedModelError` if the migrations do not cover `saved_versions`.
    """
    installed_release = parse_release(sklearn.__version__)
    for version in sorted(saved_versions):
        release = parse_release(version)
        if release == installed_release:
            continue
        if len(saved_versions) == 1 and _MIN_RELEASE <= release < installed_release <= _MAX_RELEASE:
            return version
        raise UnsupportedModelError(
            f"{path} was saved by {format_version_mismatch(version)}. "
            f"{format_version_hint(version)}"
        )
    return None


def format_version_mismatch(saved_version: str) -> str:
    return f"scikit-learn {saved_version}, and {sklearn.__version__} is installed"


def format_version_hint(saved_version: str) -> str:
    """Return the sentence that says how to fix a version mismatch."""
    saved_release = parse_release(saved_version)
    installed_release = parse_release(sklearn.__version__)
    if saved_release > installed_release:
        return f"Run: pip install scikit-learn=={saved_version}"
    refit_hint = f"Fit and save the model again with {sklearn.__version__}"
    if _MIN_RELEASE <= saved_release <= _MAX_RELEASE < installed_release:
        major, minor = _MAX_RELEASE
        return f'{refit_hint}, or run: pip install "scikit-learn=={major}.{minor}.*"'
    return f"{refit_hint}."
