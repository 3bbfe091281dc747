"""The ranges of valid values in each column, for `kernels/input_checks.c`."""

import numpy as np

from treec.ir import IntervalSet, Model
from treec.ir.conditions import compute_offsets
from treec.targets.c.arrays import Tables, build_struct_array
from treec.targets.common.intervals import compute_adjacent_values


def lower(model: Model) -> Tables:
    valid_sets = [model.columns[index].valid_range for index in model.checked_columns]
    if not valid_sets:
        return Tables(constants={"CHECK_COUNT": 0})
    ranges = [_compute_valid_ranges(valid_set, model.precision) for valid_set in valid_sets]
    first_ranges = np.stack([column_ranges[0] for column_ranges in ranges])
    common_range = np.array([[first_ranges[:, 0].max(), first_ranges[:, 1].min()]])
    counts = np.array([len(column_ranges) for column_ranges in ranges])
    rejects_missing = np.array([not valid_set.has_missing for valid_set in valid_sets])
    minima, maxima = np.vstack([common_range, *ranges]).T
    check_fields = {
        "feature_index": np.array(model.checked_columns),
        "first_range": compute_offsets(counts) + 1,
        "range_count": counts,
        "rejects_missing": rejects_missing,
    }
    return Tables(
        {
            "input_checks": build_struct_array(check_fields),
            "ranges": build_struct_array({"min_value": minima, "max_value": maxima}),
        },
        {"CHECK_COUNT": len(valid_sets), "REJECTS_MISSING": int(rejects_missing.any())},
    )


def _compute_valid_ranges(valid_set: IntervalSet, dtype: np.dtype) -> np.ndarray:
    """Return the minimum and maximum of each valid range, or one empty range if there is none."""
    maxima, minima = compute_adjacent_values(valid_set, dtype)
    intervals = np.stack([[-np.inf, *minima], [*maxima, np.inf]], axis=1)
    valid = intervals[0 if valid_set.has_lowest else 1 :: 2].astype(dtype)
    valid = valid[valid[:, 0] <= valid[:, 1]]
    return valid if len(valid) else np.array([[1, 0]], dtype)
