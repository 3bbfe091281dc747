"""Trees and forests with `categorical_features`, which scikit-learn has since 1.10."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import ensemble, tree
from sklearn.feature_selection import RFE
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from support.models import (
    CATEGORICAL_COLUMNS,
    ROW_COUNT,
    make_category_dtype_data,
    make_data_with_none,
    make_mixed_data,
    make_object_array,
    register_fixture,
)

register_categorical_fixture = partial(register_fixture, requires="sklearn>=1.10")


def make_many_categories():
    """More categories than a bitset holds, which only the random splitter accepts."""
    rng = np.random.default_rng(3)
    codes = rng.integers(900, size=ROW_COUNT)
    X = pd.DataFrame({"sku": [f"sku {code}" for code in codes], "store": codes % 40 * 1000 - 7})
    return X, np.sin(codes % 40) + rng.normal(0, 0.3, ROW_COUNT)


def make_numeric_categories():
    X, score = make_mixed_data()
    return X[["age", "deck", "fare"]].to_numpy() * [1, -0.5, 1], score


def make_complete_numeric_categories():
    X, score = make_numeric_categories()
    return np.nan_to_num(X, nan=7), score


OPTIONS_BY_NAME = {"categorical_features": CATEGORICAL_COLUMNS, "max_depth": 6}
OPTIONS_BY_INDEX = {"categorical_features": [1], "max_depth": 4}
OPTIONS_BY_DTYPE = {"categorical_features": "from_dtype", "max_depth": 6}

register_categorical_fixture(
    "categorical-forest",
    partial(ensemble.RandomForestClassifier, 5, **OPTIONS_BY_NAME),
    "binary",
    make_mixed_data,
    core=True,
)
register_categorical_fixture(
    "categorical-extra-trees",
    partial(ensemble.ExtraTreesClassifier, 5, **OPTIONS_BY_DTYPE),
    "multiclass",
    make_category_dtype_data,
    core=True,
)
register_categorical_fixture(
    "categorical-tree",
    partial(tree.DecisionTreeRegressor, **OPTIONS_BY_NAME),
    "regression",
    make_data_with_none,
)
register_categorical_fixture(
    "categorical-pruned-tree",
    partial(tree.DecisionTreeClassifier, categorical_features=[1, 3, 4, 5], ccp_alpha=0.004),
    "binary",
    make_object_array,
)
register_categorical_fixture(
    "categorical-extra-tree",
    partial(tree.ExtraTreeRegressor, categorical_features=[True, True], max_depth=5),
    "two_targets",
    make_many_categories,
)
register_categorical_fixture(
    "categorical-after-scaler",
    lambda: make_pipeline(StandardScaler(), ensemble.ExtraTreesRegressor(3, **OPTIONS_BY_INDEX)),
    "regression",
    make_numeric_categories,
)
register_categorical_fixture(
    "categorical-bagging",
    lambda: ensemble.BaggingRegressor(tree.DecisionTreeRegressor(**OPTIONS_BY_INDEX), 3),
    "regression",
    make_numeric_categories,
)
register_categorical_fixture(
    "categorical-adaboost",
    lambda: ensemble.AdaBoostClassifier(
        tree.DecisionTreeClassifier(**OPTIONS_BY_INDEX), n_estimators=3
    ),
    "binary",
    make_complete_numeric_categories,
)
register_categorical_fixture(
    "categorical-rfe",
    lambda: RFE(tree.DecisionTreeClassifier(**OPTIONS_BY_DTYPE), n_features_to_select=4),
    "binary",
    make_category_dtype_data,
)
register_categorical_fixture(
    "categorical-no-such-column",
    partial(ensemble.RandomForestRegressor, 3, **OPTIONS_BY_DTYPE),
    "regression",
    all_targets=False,
)
