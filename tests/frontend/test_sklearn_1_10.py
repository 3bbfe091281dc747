"""Behaviour that scikit-learn 1.10 added or changed.

The model fixtures are in support/models_categorical.py.
"""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor, IsolationForest, RandomForestRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from support.checks import assert_exact, compile_python_module
from support.models import get_fitted_model, make_mixed_data, make_numeric_data

import treec

pytestmark = pytest.mark.requires("sklearn>=1.10")

TREE_PARAMETERS = {"categorical_features": "from_dtype", "max_depth": 5, "random_state": 0}
CATEGORIES = {
    "string": ["b", "a", "it's", "nan", "unseen"],
    "integer": [30, -1, 0, 2**40, 7],
    "float": [0.1, -2.5, 1e30, 3.0, 0.2],
    "boolean": [True, False, True, False, True],
}


@pytest.mark.parametrize("estimator_class", [DecisionTreeRegressor, ExtraTreeRegressor])
@pytest.mark.parametrize("has_missing_values", [False, True])
@pytest.mark.parametrize("category_type", CATEGORIES)
def test_unknown_and_missing_categories_are_exact(
    category_type, has_missing_values, estimator_class
):
    rng = np.random.default_rng(0)
    values = [*CATEGORIES[category_type], None]
    indices = rng.choice([0, 1, 2, 3, 5] if has_missing_values else 4, 200)
    X = pd.DataFrame({"c": pd.Categorical([values[i] for i in indices]), "x": rng.random(200)})
    model = estimator_class(**TREE_PARAMETERS).fit(X, np.sin(indices * 2) + X.x)
    rows = pd.DataFrame({"c": pd.Categorical(values), "x": 0.5})
    assert_exact(model, "python", rows, probes=100)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # from the library's fit
@pytest.mark.parametrize("estimator_class", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["male", "female"])], ids=str)
def test_polars_categories_are_exact(dtype, estimator_class):
    frame, y = make_mixed_data()
    X = pl.from_pandas(frame[["age", "sex", "town"]]).cast({"sex": dtype, "town": pl.Categorical})
    model = estimator_class(3, **TREE_PARAMETERS).fit(X, y)
    assert model.is_categorical_.tolist() == [False, True, True]
    np.testing.assert_array_equal(treec.native(model).predict(X), model.predict(X))
    assert_exact(model, "python", X, probes=100)


def test_categorical_model_compiles_without_an_example():
    model, X = get_fitted_model("categorical-forest")
    rows = X.to_dict("records")
    assert [compile_python_module(model).predict(row) for row in rows[:3]] == list(
        model.predict(X[:3])
    )


def test_selector_with_categorical_estimator_is_exact():
    frame, y = make_mixed_data(gaps=False)
    X = frame[["age", "deck", "fare"]]
    selector = SelectFromModel(DecisionTreeRegressor(categorical_features=[1], max_depth=3))
    model = make_pipeline(selector, DecisionTreeRegressor(max_depth=3)).fit(X, y)
    assert_exact(model, "python", X, probes=100)


def test_member_of_a_categorical_forest_is_rejected():
    with pytest.raises(treec.TreecError, match="Compile the forest"):
        treec.compile(get_fitted_model("categorical-forest")[0].estimators_[0], "python")


@pytest.mark.parametrize(
    ("is_categorical", "split_kind", "message"),
    [(True, 3, "does not know split_kind=3"), (False, 1, "is numeric, but a node splits it")],
)
def test_invalid_split_kind_is_rejected(is_categorical, split_kind, message):
    model = copy.deepcopy(get_fitted_model("categorical-tree")[0])
    state = copy.deepcopy(model.tree_.__getstate__())
    split_kinds = state["nodes"]["split_kind"]
    split_kinds[np.argmax(split_kinds == int(is_categorical))] = split_kind
    model.tree_.__setstate__(state)
    with pytest.raises(treec.TreecError, match=message):
        treec.compile(model, "python")


def test_isolation_forest_routes_nan_in_a_sparse_matrix():
    X = sparse.csr_matrix(make_numeric_data(gaps=True)[0])
    model = IsolationForest(n_estimators=3, random_state=0).fit(make_numeric_data(gaps=True)[0])
    assert_exact(model, "python", X, probes=100)


@pytest.mark.parametrize("is_frame", [False, True])
def test_rfe_passes_a_frame_to_its_estimator(is_frame):
    X, y = make_numeric_data(gaps=True)
    X = pd.DataFrame(X, columns=[*"abcde"]) if is_frame else X
    model = RFE(DecisionTreeRegressor(max_depth=4, random_state=0), n_features_to_select=3)
    assert_exact(model.fit(X, y), "python", X, probes=300)
