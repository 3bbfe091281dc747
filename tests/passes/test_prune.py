"""`prune` removes the splits that send every row left, and changes no prediction."""

import copy
import itertools
from dataclasses import asdict

import numpy as np
import pytest
from support.ir_builders import Split, build_model, predict_rows

from treec.ir import IntervalSet
from treec.ir.forest import LEAF
from treec.passes import prune

X = np.array(list(itertools.product([-np.inf, 0, 1, 2, 3, np.inf, np.nan], repeat=3)))


def make_redundant_split(left, right=-1.0):
    return Split(0, (), left, right)


def assert_same_predictions(actual_model, expected_model):
    np.testing.assert_array_equal(predict_rows(actual_model, X), predict_rows(expected_model, X))


@pytest.mark.parametrize(
    "tree",
    [5.0, Split(0, (1.0,)), Split(0, (), missing_left=False)],
    ids=["leaf", "threshold", "missing-only"],
)
def test_model_without_redundant_split_is_returned_unchanged(tree):
    model = build_model(tree)
    assert prune(model) is model


@pytest.mark.parametrize("chain_length", [1, 2, 3, 9])
def test_chain_of_redundant_splits_collapses_to_its_leftmost_leaf(chain_length):
    tree = 7.0
    for _ in range(chain_length):
        tree = make_redundant_split(tree)
    actual = prune(build_model(tree))
    assert actual.forest.condition_index.tolist() == [LEAF]
    assert actual.forest.value.tolist() == [[7.0]]
    assert len(actual.conditions) == 0


def test_redundant_children_are_replaced_and_keep_their_source_node():
    model = build_model(Split(1, (1.0,), make_redundant_split(10), make_redundant_split(20)))
    actual = prune(model)
    assert actual.forest.condition_index.tolist() == [0, LEAF, LEAF]
    assert actual.forest.value[1:, 0].tolist() == [10, 20]
    assert actual.forest.source_node.tolist() == [0, 2, 5]
    assert_same_predictions(actual, model)


def test_unreachable_conditions_are_dropped_and_the_others_renumbered():
    model = build_model(
        make_redundant_split(Split(2, (0.0, 2.0)), right=Split(1, (9.0,))),
        100.0,
        Split(2, (1.0,), 10, 20, missing_left=False),
    )
    actual = prune(model)
    assert [actual.conditions.get_interval_set(index) for index in range(2)] == [
        IntervalSet((0.0, 2.0)),
        IntervalSet((1.0,), has_missing=False),
    ]
    assert actual.forest.condition_index[actual.forest.roots].tolist() == [0, LEAF, 1]
    assert (model.used_columns, actual.used_columns) == ([0, 1, 2], [2])
    assert_same_predictions(actual, model)
    assert prune(actual) is actual


def test_input_model_is_not_modified():
    model = build_model(make_redundant_split(Split(1, (1.0,))))
    expected = copy.deepcopy(model)
    prune(model)
    np.testing.assert_equal(asdict(model.forest), asdict(expected.forest))
    np.testing.assert_equal(asdict(model.conditions), asdict(expected.conditions))
