"""Each column's bounds, laid out for the two searches in `kernels/rank.c`."""

from typing import NamedTuple

import numpy as np

from treec.ir.conditions import compute_offsets
from treec.passes.quantize import QuantizedModel
from treec.targets.c.arrays import Tables, downcast_integers

_BUCKETS_PER_BOUND = 3
_MAX_BUCKETS = 1 << 13
_MIN_BOUNDS_FOR_BUCKETS = 8
_MAX_SCALE = 1e18  # keeps subnormal differences in the first bucket, flushed to zero or not
_PIVOT_PADDING = 32  # the vector search loads full registers past a short column's pivots


class _Buckets(NamedTuple):
    """Equal-width intervals of a column's range, each of which contains few bounds."""

    origin: float
    end: float
    scale: float
    min_rank: np.ndarray
    search_depth: int  # of the binary search within one bucket


def lower(ranked: QuantizedModel) -> tuple[Tables, dict[str, np.ndarray]]:
    """Return the search tables, and extra fields for the table of columns."""
    dtype, depths = ranked.bounds[0].dtype, ranked.rank_bits
    buckets = list(map(_choose_buckets, ranked.bounds))
    origin, end, scale, min_ranks, search_depths = zip(*buckets, strict=True)
    # Every comparison with NaN is false, so a search can run past the last bound.
    padded_bounds = [
        np.append(bounds, np.full(1 << search_depth, np.nan, dtype))
        for bounds, search_depth in zip(ranked.bounds, search_depths, strict=True)
    ]
    max_register_depth = 8 if dtype.itemsize == 8 else 9  # fits in eight pairs of registers
    pivots = [
        _build_search_tree(bounds, depth) if depth <= max_register_depth else np.empty(0)
        for bounds, depth in zip(ranked.bounds, depths.tolist(), strict=True)
    ]
    bucket_counts = np.array(list(map(len, min_ranks)))
    column_fields = {
        "origin": np.array(origin, dtype),
        "end": np.array(end, dtype),
        "scale": np.array(scale, dtype),
        "first_bucket": compute_offsets(bucket_counts),
        "search_depth": np.array(search_depths),
        "first_bound": compute_offsets(np.array(list(map(len, padded_bounds)))),
        "depth": depths,
        "first_pivot": compute_offsets(np.array(list(map(len, pivots)))),
    }
    arrays = {
        "bounds": np.concatenate(padded_bounds),
        "buckets": downcast_integers(np.concatenate(min_ranks)),
        "pivots": np.concatenate([*pivots, np.full(_PIVOT_PADDING, np.nan)]).astype(dtype),
    }
    register_depth = int(depths[depths <= max_register_depth].max(initial=0))
    return Tables(arrays, {"MAX_PIVOT_DEPTH": register_depth}), column_fields


def _choose_buckets(bounds: np.ndarray) -> _Buckets:
    """Choose the buckets with the shallowest search, excluding outliers that would widen them."""
    best = _Buckets(0, 0, 0, np.zeros(1, np.int64), len(bounds).bit_length())
    finite = bounds[np.isfinite(bounds)]
    if len(finite) < _MIN_BOUNDS_FOR_BUCKETS:
        return best
    bucket_count = min(_BUCKETS_PER_BOUND * len(bounds), _MAX_BUCKETS)
    for outlier_count in (0, 2, len(finite) // 16):
        with np.errstate(all="ignore"):
            origin, end = finite[outlier_count], finite[-1 - outlier_count]
            scale = bounds.dtype.type(bucket_count - 1) / (end - origin)
            if not 0 < scale < _MAX_SCALE:
                continue
            # The kernel computes the same monotonic function in the same precision.
            bucket = ((bounds.clip(origin, end) - origin) * scale).astype(np.int64)
        bounds_per_bucket = np.bincount(bucket)
        search_depth = int(bounds_per_bucket.max()).bit_length()
        if search_depth < best.search_depth:
            best = _Buckets(origin, end, scale, compute_offsets(bounds_per_bucket), search_depth)
    return best


def _build_search_tree(bounds: np.ndarray, depth: int) -> np.ndarray:
    """Return `bounds` as a full binary search tree in breadth-first order, from index 1."""
    ascending = np.full(1 << depth, np.nan)
    ascending[1 : len(bounds) + 1] = bounds
    nodes_by_depth = [ascending[1 << height :: 2 << height] for height in reversed(range(depth))]
    return np.concatenate([ascending[:1], *nodes_by_depth])
