"""Exact floating-point operations: directed rounding, adjacent values and ordinals."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)


def cast(values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
    """Round to `dtype`, overflowing to infinity without a warning."""
    with np.errstate(over="ignore"):
        return np.asarray(values).astype(dtype, copy=False)


def next_up(values: Any) -> Any:
    """Return the next larger float in the dtype of `values`."""
    with np.errstate(over="ignore"):
        return np.nextafter(values, np.inf)


def next_down(values: Any) -> Any:
    """Return the next smaller float in the dtype of `values`."""
    with np.errstate(over="ignore"):
        return np.nextafter(values, -np.inf)


def round_down(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return the largest numbers of `dtype` that do not exceed `values`."""
    nearest = cast(values, dtype)
    return np.where(nearest > values, next_down(nearest), nearest)


def invert_float32_cast(thresholds: np.ndarray) -> np.ndarray:
    """Return the float64 `t` for which `x <= t` is equivalent to `float32(x) <= threshold`."""
    lower = round_down(thresholds, FLOAT32)
    # Rounding treats float32's infinity as 2**128.
    neighbors = np.clip(np.stack([lower, next_up(lower)]).astype(FLOAT64), -(2.0**128), 2.0**128)
    midpoint = (neighbors[0] + neighbors[1]) / 2
    float64_thresholds = np.where(cast(midpoint, FLOAT32) <= lower, midpoint, next_down(midpoint))
    return np.where(lower == np.inf, np.inf, float64_thresholds)


def to_ordinal(values: np.ndarray) -> np.ndarray:
    """Map floats to integers so that adjacent floats differ by 1, and both zeros map to 0."""
    bits = values.view(f"i{values.itemsize}")
    magnitude = (bits & np.iinfo(bits.dtype).max).astype(np.int64)
    return np.where(bits < 0, -magnitude, magnitude)


def from_ordinal(ordinals: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Invert `to_ordinal` for floats of `dtype`."""
    magnitude = np.abs(ordinals).astype(f"i{dtype.itemsize}", copy=False).view(dtype)
    return np.where(ordinals < 0, -magnitude, magnitude)
