"""Typed access to the fields of an XGBoost document."""

from typing import Any

import numpy as np

from treec.frontend.readers.format_checks import check_format


def read_integers(fields: dict[str, Any], name: str) -> np.ndarray:
    """Return `fields[name]` as an int64 vector. Raise ValueError if it has another type."""
    values = np.asarray(fields[name])
    is_integer = values.dtype.kind in "iub" or not values.size
    check_format(values.ndim == 1 and is_integer, f"{name} is not a list of integers")
    return values.astype(np.int64)
