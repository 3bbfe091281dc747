"""Unsupported and invalid models raise an error with the step path, the cause and the fix."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support.models import get_fitted_model, make_numeric_data

import treec
from treec.frontend.readers.sklearn import cart

X, y = make_numeric_data()


def make_tree():
    return DecisionTreeRegressor(max_depth=3, random_state=0)


def assert_rejected(model, match, target="python", **options):
    with pytest.raises(treec.TreecError, match=match):
        treec.compile(model, target, **options)


def test_unsupported_step_error_names_its_step_path():
    branches = make_column_transformer((make_pipeline(StandardScaler(), PCA(1)), [0, 1]))
    model = GridSearchCV(Pipeline([("prepare", branches), ("tree", make_tree())]), {}, cv=2).fit(
        X, y
    )
    assert_rejected(
        model, r"PCA at 'best_estimator_' > 'prepare' > 'pipeline' > 'pca'\. .*cannot fold"
    )


@pytest.mark.parametrize(
    ("model", "match"),
    [
        (LinearRegression().fit(X, y), "LinearRegression.*not a tree model"),
        ({"a": 1}, "dict.*not a tree model"),
        (make_tree(), "not fitted"),
        (make_pipeline(StandardScaler(), make_tree()), "StandardScaler at .*not fitted"),
        (GridSearchCV(make_tree(), {}, refit=False, cv=2).fit(X, y), "refit=True"),
        (GradientBoostingRegressor(n_estimators=1, init=LinearRegression()).fit(X, y), "init"),
        (type("DecisionTreeRegressor", (DecisionTreeRegressor,), {})().fit(X, y), "not a tree"),
    ],
)
def test_unsupported_or_unfitted_object_is_rejected(model, match):
    assert_rejected(model, match)


def test_replaced_predict_method_is_rejected():
    model = make_tree().fit(X, y)
    model.predict = np.zeros_like
    assert_rejected(model, "predict was replaced")


def test_model_that_distinguishes_none_from_nan_is_rejected():
    frame = pd.DataFrame({"a": pd.Series(["x", None, np.nan, "y"], dtype=object)})
    assert_rejected(
        make_pipeline(OneHotEncoder(), make_tree()).fit(frame, range(4)), "None from NaN"
    )


def test_unknown_node_field_is_rejected(monkeypatch):
    monkeypatch.setattr(cart, "_NODE_FIELDS", cart._NODE_FIELDS - {"missing_go_to_left"})
    assert_rejected(make_tree().fit(X, y), "field that treec does not know: missing_go_to_left")


def test_self_check_fails_if_library_predictions_differ(monkeypatch):
    model = make_tree().fit(X, y)
    predict = DecisionTreeRegressor.predict
    monkeypatch.setattr(DecisionTreeRegressor, "predict", lambda *args: predict(*args) + 1)
    assert_rejected(model, "Self-check failed")


@pytest.mark.parametrize(
    ("field", "value", "match"),
    [
        ("left_child", 10**6, "outside its tree"),
        ("left_child", 0, "outside its tree"),
        ("right_child", 1, "two parents"),
        ("feature", 99, "column that does not exist"),
        ("feature", -1, "column that does not exist"),
        ("threshold", np.nan, "threshold is NaN"),
    ],
)
def test_corrupt_nodes_are_rejected(field, value, match):
    model = make_tree().fit(X, y)
    state = copy.deepcopy(model.tree_.__getstate__())
    state["nodes"][field][1] = value
    model.tree_.__setstate__(state)
    assert_rejected(model, match)


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"target": "pyhton"}, "Did you mean 'python'"),
        ({"target": "sql", "dialect": "oracle"}, "Choose from: bigquery, clickhouse, duckdb"),
        ({"optimise": "speed"}, "Did you mean 'optimize'"),
        ({"name": "my model"}, "such as 'my_model'"),
        ({"columns": ["a", "b"]}, "gives 2 names, but the model has 5"),
    ],
)
def test_invalid_option_is_rejected(options, match):
    assert_rejected(get_fitted_model("gb-huber")[0], match, **options)


def test_onnx_needs_missing_text_if_empty_string_is_a_category():
    frame = pd.DataFrame({"a": ["", "x", None, "y"]})
    model = make_pipeline(OneHotEncoder(), make_tree()).fit(frame, range(4))
    assert_rejected(model, "missing_text=", "onnx")
    assert treec.verify(model, "onnx", frame, missing_text="<gap>").ok
