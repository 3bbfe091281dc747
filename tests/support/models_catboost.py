"""CatBoost fixtures for each grow policy, loss function and categorical encoding."""

import functools

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from support.models import (
    ROW_COUNT,
    make_data_with_nan,
    make_float32_data,
    make_mixed_data,
    make_numeric_data,
    register_fixture,
)

CATBOOST_QUIET_PARAMS = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
make_catboost_classifier = functools.partial(
    CatBoostClassifier, iterations=12, depth=4, **CATBOOST_QUIET_PARAMS
)
make_catboost_regressor = functools.partial(
    CatBoostRegressor, iterations=12, depth=4, **CATBOOST_QUIET_PARAMS
)
CATBOOST_CAT_FEATURES = ["town", "deck", "note", "sex", "street"]
# CatBoost combines columns by default only from 200 trees up.
CATBOOST_COMBINATION_PARAMS = {
    "cat_features": CATBOOST_CAT_FEATURES,
    "max_ctr_complexity": 4,
    "model_size_reg": 0,
}


def make_catboost_data():
    """Return string, integer, binary and high-cardinality categories, and NaN in `age`."""
    X, score = make_mixed_data()
    street_codes = np.random.default_rng(3).integers(40, size=ROW_COUNT)
    X = X.fillna({"town": "?", "deck": -7}).astype({"deck": int})
    X["street"] = [f"street {code}" for code in street_codes]
    street_effect = (street_codes % 3 == 0) * np.sign(X.fare.to_numpy() - 35)
    town_effect = (X.town == "?") * X.deck % 2
    return X, score + street_effect + town_effect


def make_catboost_object_array():
    X, score = make_catboost_data()
    return X.to_numpy(dtype=object), score


def make_multilabel_target(score):
    return np.c_[score > 0, score > 1, score < -1].astype(int)


register_fixture(
    "catboost-combinations",
    make_catboost_classifier(iterations=25, **CATBOOST_COMBINATION_PARAMS),
    "binary",
    make_catboost_data,
    core=True,
)
register_fixture(
    "catboost-multiclass",
    make_catboost_classifier(grow_policy="Lossguide"),
    "multiclass",
    make_data_with_nan,
    core=True,
)
register_fixture(
    "catboost-depthwise",
    make_catboost_regressor(grow_policy="Depthwise", **CATBOOST_COMBINATION_PARAMS),
    "regression",
    make_catboost_data,
)
register_fixture(
    "catboost-nan-max",
    make_catboost_classifier(nan_mode="Max", **CATBOOST_COMBINATION_PARAMS),
    "binary",
    make_catboost_data,
)
register_fixture("catboost-float32", make_catboost_regressor(), "regression", make_float32_data)
register_fixture(
    "catboost-one-tree",
    make_catboost_classifier(iterations=1, depth=6, **CATBOOST_COMBINATION_PARAMS),
    "binary",
    make_catboost_data,
)
register_fixture(
    "catboost-one-hot",
    make_catboost_regressor(cat_features=CATBOOST_CAT_FEATURES, one_hot_max_size=50),
    "positive",
    make_catboost_data,
)
register_fixture(
    "catboost-multiclass-combinations",
    make_catboost_classifier(**CATBOOST_COMBINATION_PARAMS),
    "multiclass",
    make_catboost_data,
)
register_fixture(
    "catboost-one-vs-all",
    make_catboost_classifier(loss_function="MultiClassOneVsAll"),
    "multiclass",
)
register_fixture(
    "catboost-multilabel",
    make_catboost_classifier(loss_function="MultiLogloss"),
    make_multilabel_target,
)
register_fixture(
    "catboost-MultiRMSE",
    make_catboost_regressor(loss_function="MultiRMSE"),
    lambda score: np.c_[score, 9 - score * score],
)
register_fixture(
    "catboost-objects",
    make_catboost_regressor(**{**CATBOOST_COMBINATION_PARAMS, "cat_features": [1, 3, 4, 5, 6]}),
    "regression",
    make_catboost_object_array,
)
for loss in ("Poisson", "RMSEWithUncertainty"):
    register_fixture(
        f"catboost-{loss}",
        make_catboost_regressor(loss_function=loss),
        "positive",
        make_numeric_data,
    )

CTR_DESCRIPTIONS = [
    "Borders:TargetBorderCount=3:Prior=0.3",
    "Buckets:TargetBorderCount=2",
    "BinarizedTargetMeanValue:TargetBorderCount=4",
    "Counter:Prior=-1",
]
all_ctr_regressor = make_catboost_regressor(
    iterations=40,
    simple_ctr=CTR_DESCRIPTIONS,
    combinations_ctr=CTR_DESCRIPTIONS,
    **CATBOOST_COMBINATION_PARAMS,
)
register_fixture("catboost-every-statistic", all_ctr_regressor, "regression", make_catboost_data)

preprocessor = make_column_transformer(
    (SimpleImputer(strategy="constant", fill_value="nowhere"), ["town"]),
    ("passthrough", ["sex"]),
    (
        OrdinalEncoder(
            dtype=int, handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=9
        ),
        ["deck"],
    ),
    (StandardScaler(), ["age", "fare"]),
)
final_estimator = make_catboost_classifier(
    iterations=20, **{**CATBOOST_COMBINATION_PARAMS, "cat_features": [0, 1, 2]}
)
register_fixture(
    "catboost-pipeline",
    make_pipeline(preprocessor, final_estimator),
    "binary",
    make_mixed_data,
    core=True,
)
