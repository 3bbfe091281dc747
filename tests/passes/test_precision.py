"""`find_min_precision` returns float32 only if rounding the input changes no result."""

from dataclasses import replace

import numpy as np
import pytest
from support.ir_builders import Split, build_model

from treec.ir import Column, IntervalSet, KeyComponent
from treec.ir.floats import FLOAT32, FLOAT64, next_down, next_up
from treec.passes.precision import find_min_precision

# The largest float64 that rounds to float32(1): the midpoint to the next float32.
ROUNDING_BOUNDARY = 1 + 2.0**-24

parametrize_thresholds = pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        (ROUNDING_BOUNDARY, FLOAT32),
        (next_down(ROUNDING_BOUNDARY), FLOAT64),
        (next_up(ROUNDING_BOUNDARY), FLOAT64),
        (1.0, FLOAT64),
        (1e300, FLOAT64),
    ],
    ids=["boundary", "below-boundary", "above-boundary", "float32-value", "float32-overflow"],
)


@parametrize_thresholds
def test_every_split_threshold_must_be_a_rounding_boundary(threshold, expected):
    model = build_model(Split(0, (ROUNDING_BOUNDARY,)), Split(1, (threshold,)))
    assert find_min_precision(model) == expected


@parametrize_thresholds
def test_valid_range_threshold_must_be_a_rounding_boundary(threshold, expected):
    column = Column("a", FLOAT64, valid_range=IntervalSet((threshold,)))
    assert find_min_precision(build_model(1.0, columns=[column])) == expected


@parametrize_thresholds
def test_key_component_threshold_must_be_a_rounding_boundary(threshold, expected):
    component = KeyComponent(0, np.array([threshold]), np.array([0, 1]), missing_bucket=0)
    model = replace(build_model(1.0), key_components=(component,))
    assert find_min_precision(model) == expected


@pytest.mark.parametrize(
    "column",
    [Column("a", FLOAT32), Column("a", np.dtype(object), categories=("x", "y"))],
    ids=["float32", "string"],
)
def test_thresholds_of_float32_and_string_columns_are_ignored(column):
    trees = Split(0, (0.0, 1.0)), Split(1, (ROUNDING_BOUNDARY,))
    model = build_model(*trees, columns=[column, Column("b", FLOAT64)])
    assert model.precision == FLOAT64
    assert find_min_precision(model) == FLOAT32


def test_model_without_thresholds_needs_only_float32():
    assert find_min_precision(build_model(1.0)) == FLOAT32
