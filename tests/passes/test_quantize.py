"""`quantize_model` converts thresholds to integer ranks that route every value identically."""

import itertools

import numpy as np
import pytest
from support.ir_builders import Split, build_model, predict_rows

from treec.ir.floats import FLOAT32, FLOAT64, cast, next_down, next_up
from treec.ir.forest import LEAF
from treec.passes.quantize import quantize_model


def predict_from_ranks(quantized, row):
    """Return the sum of the leaves that `row` reaches, using only bounds and crossings."""
    ranks = [
        np.count_nonzero(bounds <= row[column])
        for column, bounds in zip(quantized.columns, quantized.bounds, strict=True)
    ]
    forest, prediction = quantized.forest, 0.0
    for node in forest.roots:
        while forest.condition_index[node] != LEAF:
            condition = forest.condition_index[node]
            crossings = quantized.get_crossings(np.array([condition]))
            goes_right = np.count_nonzero(crossings <= ranks[quantized.column[condition]]) % 2
            node = forest.right[node] if goes_right else forest.left[node]
        prediction += forest.value[node, 0]
    return prediction


def test_bounds_are_sorted_and_distinct_per_tested_column():
    model = build_model(Split(2, (5.0,)), Split(0, (3.0,)), Split(2, (1.0, 5.0)))
    actual = quantize_model(model, FLOAT64)
    assert actual.columns == [0, 2]
    np.testing.assert_equal(actual.bounds, [next_up([3.0]), next_up([1.0, 5.0])])
    assert actual.bound_counts.tolist() == [1, 2]
    assert actual.rank_bits.tolist() == [1, 2]
    # The last entry of each per-condition array is the one that `LEAF` selects.
    assert actual.column.tolist() == [1, 0, 1, 0]
    assert actual.crossing_count.tolist() == [1, 1, 2, 0]
    assert actual.get_crossings(np.array([2, LEAF, 0])).tolist() == [1, 2, 2]


def test_float32_thresholds_between_the_same_neighbors_use_one_bound():
    actual = quantize_model(build_model(Split(0, (0.1,)), Split(0, (0.1 + 1e-12,))), FLOAT32)
    (bounds,) = actual.bounds
    assert bounds.dtype == FLOAT32
    assert bounds.tolist() == [float(np.float32(0.1))]  # float32(0.1) is above both thresholds


def test_split_that_sends_missing_right_swaps_its_children():
    actual = quantize_model(build_model(Split(0, (1.0,), 10, 20, missing_left=False)), FLOAT64)
    forest = actual.forest
    assert actual.bounds[0].tolist() == [-np.inf, next_up(1.0)]
    assert actual.crossings.tolist() == [1, 2]
    assert (forest.left[0], forest.right[0]) == (1, 2)
    assert forest.value[1:, 0].tolist() == [20, 10]


def test_right_intervals_span_every_rank_that_goes_right():
    thresholds = [(2.0,), (1.0, 3.0), (1.0, 2.0, 3.0), (1.0, 2.0, 3.0, 4.0), ()]
    actual = quantize_model(build_model(*(Split(0, values) for values in thresholds)), FLOAT64)
    start, stop = actual.compute_right_intervals()
    assert start.tolist() == [2, 1, 1, 1, 0, 0]
    assert stop.tolist() == [5, 3, 5, 4, 0, 0]
    assert actual.is_set.tolist() == [False, False, True, True, False, False]


def test_model_without_splits_has_one_column_without_bounds():
    actual = quantize_model(build_model(3.0), FLOAT64)
    assert actual.columns == [0]
    assert actual.bound_counts.tolist() == [0]
    assert actual.crossing_count.tolist() == [0]


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("missing_left", [False, True])
def test_ranks_predict_like_thresholds_at_every_boundary(missing_left, dtype):
    set_split = Split(1, (-1e300, 0.0, 0.1), 1, 2, missing_left)
    missing_split = Split(1, (), 4, 8, missing_left=False)
    model = build_model(
        Split(0, (0.1,), set_split, missing_split, missing_left),
        Split(0, (-np.inf, 1e300), 16, 32, not missing_left),
    )
    thresholds = cast(np.unique(model.conditions.thresholds), dtype)
    values = [*next_down(thresholds), *thresholds, *next_up(thresholds), -0.0, np.inf, np.nan]
    X = np.array(list(itertools.product(values, repeat=2)), dtype)
    quantized = quantize_model(model, dtype)
    actual = [predict_from_ranks(quantized, row) for row in X]
    np.testing.assert_array_equal(actual, predict_rows(model, X.astype(FLOAT64)))
