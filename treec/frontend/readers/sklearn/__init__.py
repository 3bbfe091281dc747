"""Readers for scikit-learn."""

import re
from typing import Any

import sklearn

from treec.frontend.libraries import SAVED_VERSION_ATTRIBUTE

Release = tuple[int, ...]


def parse_release(version: str) -> Release:
    """Return the major and minor number of `version`, which may be any string from a file."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def get_release(estimator: Any) -> Release:
    """Return the release whose semantics apply: the one that saved the file, else the installed."""
    return parse_release(vars(estimator).get(SAVED_VERSION_ATTRIBUTE, sklearn.__version__))
