"""Selects tests and fixtures by the release of a library that is installed."""

from importlib import import_module
from importlib.util import find_spec

from packaging.requirements import Requirement


def excludes_installed_release(specifier):
    """Return whether `specifier`, such as "sklearn>=1.10", excludes the installed release.

    Return False if the library is not installed.
    """
    requirement = Requirement(specifier)
    if find_spec(requirement.name) is None:
        return False
    version = import_module(requirement.name).__version__
    return not requirement.specifier.contains(version, prereleases=True)
