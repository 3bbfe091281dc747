"""Edge cases that matter only to the packed form of C, or to ONNX."""

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from support.models import register_fixture
from support.models_catboost import (
    CATBOOST_COMBINATION_PARAMS,
    make_catboost_classifier,
    make_catboost_data,
)


def make_float32_catboost_data():
    X, score = make_catboost_data()
    return X.astype({"deck": str, "age": "float32", "fare": "float32"}), score


def fit_booster_with_ties(class_count):
    """Return a booster and rows whose class scores tie, apart from summation order.

    The leaf values are multiples of 0.1, so rounding decides the predicted class.
    """
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(600, 4)) * 1.0
    model = ensemble.GradientBoostingClassifier(n_estimators=30, learning_rate=1, init="zero")
    model.set_params(random_state=0).fit(X, rng.integers(class_count, size=len(X)))
    for tree in model.estimators_.flat:
        values = tree.tree_.value
        values[:] = rng.choice([-0.3, -0.2, -0.1, 0.1, 0.2, 0.3], values.shape)
    return model, X


def fit_high_cardinality_pipeline():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": [f"town {code}" for code in rng.integers(150, size=600)]})
    X.loc[::20, "town"] = np.nan
    tree = DecisionTreeClassifier(random_state=0)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), tree)
    return model.fit(X, rng.integers(3, size=600)), X


register_fixture(
    "catboost-text-float32",
    make_catboost_classifier(iterations=25, **CATBOOST_COMBINATION_PARAMS),
    "binary",
    make_float32_catboost_data,
)
register_fixture(
    "forest-weighted", ensemble.RandomForestClassifier(5, class_weight={0: 0.3, 1: 1.7}), "binary"
)
