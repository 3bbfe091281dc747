"""Conversion of thresholds to raw input values is exact to the last bit."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from treec.frontend.folding.bisection import bisect_crossings
from treec.ir import floats

FLOAT64_VALUES = st.floats(allow_nan=False)


@given(FLOAT64_VALUES | st.floats(allow_nan=False, width=32))
def test_inverted_threshold_is_last_float64_that_passes_float32_comparison(threshold):
    (raw_threshold,) = floats.invert_float32_cast(np.array([threshold]))
    assert float(floats.cast(raw_threshold, np.float32)) <= threshold
    assert (
        raw_threshold == np.inf
        or float(floats.cast(floats.next_up(raw_threshold), np.float32)) > threshold
    )


@given(
    st.floats(-1e9, 1e9),
    st.floats(1e-6, 1e6) | st.floats(-1e6, -1e-6),
    st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=5),
    st.sampled_from([np.float32, np.float64]),
)
def test_bisection_returns_last_value_before_crossing(mean, scale, thresholds, dtype):
    def standardize(values):
        with np.errstate(over="ignore"):
            return (values.astype(np.float64) - mean) / scale

    threshold_array = np.array(thresholds)
    upper_bounds = np.full(len(threshold_array), np.inf, dtype)
    crossings = bisect_crossings(standardize, threshold_array, -upper_bounds, upper_bounds)
    assert ((standardize(crossings) <= threshold_array) == (scale > 0)).all()
    assert ((standardize(floats.next_up(crossings)) <= threshold_array) == (scale < 0)).all()
