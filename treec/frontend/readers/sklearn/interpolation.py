"""Piecewise linear interpolation as an expression."""

import numpy as np

from treec.ir import Expr, expressions


def build_interpolation(
    value: Expr, x: np.ndarray, y: np.ndarray, snap_radii: np.ndarray | None = None
) -> Expr:
    """Return `np.interp(value, x, y)`, with the same order of operations.

    A value within `snap_radii[i]` of `x[i]` gives `y[i]`.
    """
    segment = expressions.searchsorted(value, x if snap_radii is None else x - snap_radii)
    with np.errstate(all="ignore"):  # no value selects the segment between two equal points
        slopes = np.nan_to_num(np.diff(y) / np.diff(x), posinf=0)
    slope = expressions.gather(segment, [0, *slopes, 0])
    start_x = expressions.gather(segment, [x[0], *x])
    start_y = expressions.gather(segment, [y[0], *y])
    distance = value - start_x
    if snap_radii is not None:
        distance = distance.with_name("distance")
        radius = expressions.gather(segment, [0, *snap_radii])
        distance = expressions.where(expressions.apply("greater", distance, radius), distance, 0)
    return slope * distance + start_y
