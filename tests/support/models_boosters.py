"""LightGBM and XGBoost, through their scikit-learn wrappers."""

import functools

import numpy as np
import pandas as pd
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from packaging.version import Version
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

from support.models import (
    GBC,
    TARGET_FUNCTIONS,
    make_category_dtype_data,
    make_data_with_nan,
    make_mixed_data,
    make_numeric_data,
    make_preprocessor,
    make_sparse_data,
    register_fixture,
)

TARGET_FUNCTIONS["probability"] = lambda score: 1 / (1 + np.exp(-score))
TARGET_FUNCTIONS["three"] = lambda score: np.digitize(score, [-0.5, 0.7])
TARGET_FUNCTIONS["flags"] = lambda score: np.c_[score > 0, np.abs(score) > 1].astype(int)
SMALL_LIGHTGBM_PARAMS = {"n_estimators": 7, "num_leaves": 9, "verbose": -1, "n_jobs": 1}
SMALL_XGBOOST_PARAMS = {"n_estimators": 7, "max_depth": 3, "n_jobs": 1}


def make_data_with_zeros():
    X, score = make_numeric_data(gaps=True)
    X[::4, 0], X[1::9, 2], X[2::7, 1] = 0, -999, 0
    return X, score


def make_category_code_data():
    """Return data whose last column has 70 category codes. Every third code raises the score."""
    X, score = make_numeric_data()
    X[:, 4] = np.random.default_rng(3).integers(70, size=len(X))
    score = score + 4 * (X[:, 4] % 3 == 0) - 1
    X[::11, 4] = np.nan
    return X, score


def make_large_integer_data():
    X, score = make_numeric_data()
    return (X * 100).astype(np.int64), score


def make_utf8_category_data():
    X, score = make_category_dtype_data()
    return X.assign(deck=pd.Categorical(X.deck.astype(float), categories=[5, 1, 2, 3, 4])), score


def make_ascii_category_data():
    X, score = make_utf8_category_data()
    X["town"] = X.town.cat.rename_categories({"Zürich": "Zurich", "東京": "Tokyo"})
    return X, score


def make_ordered_category_data():
    X, score = make_category_dtype_data()
    return X.assign(town=X.town.cat.as_ordered()), score


for objective in "regression l1 huber fair poisson quantile mape gamma tweedie".split():
    register_fixture(
        f"lightgbm-{objective}",
        LGBMRegressor(objective=objective, **SMALL_LIGHTGBM_PARAMS),
        "positive",
        make_data_with_nan,
    )
for objective in ("cross_entropy", "cross_entropy_lambda", "binary"):
    register_fixture(
        f"lightgbm-{objective}-regressor",
        LGBMRegressor(objective=objective, **SMALL_LIGHTGBM_PARAMS),
        "probability",
    )
register_fixture(
    "lightgbm-sqrt", LGBMRegressor(reg_sqrt=True, **SMALL_LIGHTGBM_PARAMS), "regression"
)
register_fixture(
    "lightgbm-binary",
    LGBMClassifier(sigmoid=0.7, **SMALL_LIGHTGBM_PARAMS),
    "binary",
    make_data_with_nan,
    core=True,
)
register_fixture("lightgbm-multiclass", LGBMClassifier(**SMALL_LIGHTGBM_PARAMS), "multiclass")
register_fixture(
    "lightgbm-one-vs-all",
    LGBMClassifier(objective="multiclassova", sigmoid=2, **SMALL_LIGHTGBM_PARAMS),
    "multiclass",
)
register_fixture(
    "lightgbm-dart",
    LGBMRegressor(boosting_type="dart", drop_rate=0.5, **SMALL_LIGHTGBM_PARAMS),
    "regression",
)
register_fixture(
    "lightgbm-forest",
    LGBMClassifier(boosting_type="rf", subsample=0.6, subsample_freq=1, **SMALL_LIGHTGBM_PARAMS),
    "multiclass",
)
register_fixture(
    "lightgbm-zero-missing",
    LGBMRegressor(zero_as_missing=True, **SMALL_LIGHTGBM_PARAMS),
    "regression",
    make_data_with_zeros,
    core=True,
)
register_fixture(
    "lightgbm-no-missing",
    LGBMRegressor(use_missing=False, **SMALL_LIGHTGBM_PARAMS),
    "regression",
    make_data_with_zeros,
)
register_fixture(
    "lightgbm-integers",
    LGBMRegressor(**SMALL_LIGHTGBM_PARAMS),
    "regression",
    make_large_integer_data,
)
register_fixture(
    "lightgbm-sparse", LGBMRegressor(**SMALL_LIGHTGBM_PARAMS), "regression", make_sparse_data
)
register_fixture(
    "lightgbm-constant",
    LGBMRegressor(**SMALL_LIGHTGBM_PARAMS),
    lambda score: np.full(len(score), 2.5),
)
LIGHTGBM_CATEGORICAL_PARAMS = {"min_data_per_group": 3, "cat_smooth": 1, **SMALL_LIGHTGBM_PARAMS}
register_fixture(
    "lightgbm-codes",
    LGBMRegressor(categorical_column=[4], **LIGHTGBM_CATEGORICAL_PARAMS),
    "regression",
    make_category_code_data,
    core=True,
)
register_fixture(
    "lightgbm-categories",
    LGBMClassifier(**LIGHTGBM_CATEGORICAL_PARAMS),
    "multiclass",
    make_category_dtype_data,
    core=True,
)
register_fixture(
    "lightgbm-ordered",
    LGBMRegressor(**LIGHTGBM_CATEGORICAL_PARAMS),
    "regression",
    make_ordered_category_data,
)
register_fixture(
    "lightgbm-pipeline",
    make_pipeline(
        make_preprocessor(OneHotEncoder(), sparse_threshold=1),
        LGBMClassifier(**SMALL_LIGHTGBM_PARAMS),
    ),
    "binary",
    make_mixed_data,
)

for objective in (
    "reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror count:poisson "
    "reg:gamma reg:tweedie survival:cox"
).split():
    model = XGBRegressor(objective=objective, **SMALL_XGBOOST_PARAMS)
    register_fixture(
        f"xgboost-{objective}",
        model,
        "positive",
        make_data_with_nan,
        core=objective == "count:poisson",
    )
register_fixture(
    "xgboost-quantiles",
    XGBRegressor(
        objective="reg:quantileerror", quantile_alpha=[0.4, 0.5, 0.6], **SMALL_XGBOOST_PARAMS
    ),
    "regression",
)
# These quantiles cross on most rows, and XGBoost sorts them since 3.4.
crossing_options = {"quantile_alpha": np.linspace(0.48, 0.52, 5), **SMALL_XGBOOST_PARAMS}
model = XGBRegressor(objective="reg:quantileerror", **crossing_options)
register_fixture("xgboost-crossing-quantiles", model, "regression", core=True)
if Version(xgboost.__version__) >= Version("3.3"):
    model = XGBRegressor(
        objective="reg:expectileerror", expectile_alpha=[0.1, 0.5, 0.6], **SMALL_XGBOOST_PARAMS
    )
    register_fixture("xgboost-expectiles", model, "regression")
    register_fixture(
        "xgboost-rate-drop", XGBRegressor(rate_drop=0.4, **SMALL_XGBOOST_PARAMS), "regression"
    )
if Version(xgboost.__version__) >= Version("3.4"):
    model = XGBClassifier(multi_strategy="multi_output_tree", rate_drop=0.4, **SMALL_XGBOOST_PARAMS)
    register_fixture("xgboost-utf8-categories", model, "three", make_utf8_category_data)
if Version(xgboost.__version__) >= Version("3.5"):
    for objective in ("reg:normal", "reg:squaredlog1perror"):
        register_fixture(
            f"xgboost-{objective}",
            XGBRegressor(objective=objective, **SMALL_XGBOOST_PARAMS),
            "positive",
        )
register_fixture(
    "xgboost-logistic-regressor",
    XGBRegressor(objective="reg:logistic", **SMALL_XGBOOST_PARAMS),
    "probability",
)
for objective in ("binary:logistic", "binary:logitraw", "binary:hinge"):
    model = XGBClassifier(objective=objective, **SMALL_XGBOOST_PARAMS)
    register_fixture(
        f"xgboost-{objective}",
        model,
        "binary",
        make_data_with_nan,
        core=objective == "binary:logistic",
    )
for objective in ("multi:softprob", "multi:softmax"):
    register_fixture(
        f"xgboost-{objective}", XGBClassifier(objective=objective, **SMALL_XGBOOST_PARAMS), "three"
    )
register_fixture(
    "xgboost-many-rounds", XGBRegressor(n_estimators=230, max_depth=2), lambda score: score + 1e3
)
register_fixture(
    "xgboost-deep",
    XGBRegressor(n_estimators=3, max_depth=0, min_child_weight=0, reg_lambda=0),
    "regression",
)
register_fixture(
    "xgboost-pruned", XGBRegressor(n_estimators=4, tree_method="exact", gamma=8), "regression"
)
register_fixture(
    "xgboost-dart", XGBClassifier(booster="dart", rate_drop=0.4, **SMALL_XGBOOST_PARAMS), "three"
)
register_fixture("xgboost-forest", XGBRFClassifier(n_estimators=4, max_depth=3), "three")
register_fixture(
    "xgboost-one-class",
    XGBRegressor(objective="binary:logistic", **SMALL_XGBOOST_PARAMS),
    lambda score: np.zeros(len(score)),
)
for strategy in ("one_output_per_tree", "multi_output_tree"):
    options = {"multi_strategy": strategy, **SMALL_XGBOOST_PARAMS}
    register_fixture(f"xgboost-targets-{strategy}", XGBRegressor(**options), "two_targets")
    register_fixture(f"xgboost-flags-{strategy}", XGBClassifier(**options), "flags")
register_fixture(
    "xgboost-vector-leaves",
    XGBClassifier(multi_strategy="multi_output_tree", **SMALL_XGBOOST_PARAMS),
    "three",
    core=True,
)
for missing_value in (-999, 0):
    register_fixture(
        f"xgboost-missing={missing_value}",
        XGBRegressor(missing=missing_value, **SMALL_XGBOOST_PARAMS),
        "regression",
        make_data_with_zeros,
    )
register_fixture(
    "xgboost-sparse", XGBRegressor(**SMALL_XGBOOST_PARAMS), "regression", make_sparse_data
)
register_fixture(
    "xgboost-codes",
    XGBRegressor(enable_categorical=True, feature_types=[*"qqqqc"], **SMALL_XGBOOST_PARAMS),
    "regression",
    make_category_code_data,
)
register_fixture(
    "xgboost-categories",
    XGBClassifier(enable_categorical=True, **SMALL_XGBOOST_PARAMS),
    "binary",
    make_ascii_category_data,
    core=True,
)


def make_zero_fare_data():
    X, score = make_mixed_data()
    return X.assign(fare=X.fare.where(X.fare > 25, 0)), score


for sparse_threshold in (0, 1):
    preprocessor = make_preprocessor(
        OneHotEncoder(handle_unknown="ignore"), "passthrough", sparse_threshold=sparse_threshold
    )
    register_fixture(
        f"xgboost-pipeline-{sparse_threshold}",
        make_pipeline(preprocessor, XGBClassifier(**SMALL_XGBOOST_PARAMS)),
        "binary",
        make_zero_fare_data,
        core=bool(sparse_threshold),
    )
register_fixture(
    "xgboost-search",
    GridSearchCV(make_pipeline(StandardScaler(), XGBClassifier(**SMALL_XGBOOST_PARAMS)), {}, cv=2),
    "binary",
    functools.partial(make_numeric_data, dtype=np.float32),
)


def make_mixed_classifiers():
    return [
        ("x", XGBClassifier(**SMALL_XGBOOST_PARAMS)),
        ("l", LGBMClassifier(**SMALL_LIGHTGBM_PARAMS)),
        ("g", GBC(n_estimators=3)),
        ("f", ensemble.RandomForestClassifier(3, max_depth=3)),
    ]


register_fixture(
    "mixed-voting",
    ensemble.VotingClassifier(make_mixed_classifiers(), voting="soft"),
    "multiclass",
    core=True,
)
register_fixture(
    "mixed-stacking", ensemble.StackingClassifier(make_mixed_classifiers(), cv=2), "binary"
)
regressors = [
    ("a", XGBRegressor(**SMALL_XGBOOST_PARAMS)),
    ("b", XGBRegressor(learning_rate=0.1, **SMALL_XGBOOST_PARAMS)),
]
register_fixture("xgboost-voting", ensemble.VotingRegressor(regressors), "regression")
register_fixture(
    "xgboost-bagging",
    ensemble.BaggingRegressor(XGBRegressor(**SMALL_XGBOOST_PARAMS), 3),
    "regression",
)
register_fixture(
    "xgboost-one-vs-rest", OneVsRestClassifier(XGBClassifier(**SMALL_XGBOOST_PARAMS)), "multiclass"
)
register_fixture(
    "xgboost-tuned",
    TunedThresholdClassifierCV(XGBClassifier(**SMALL_XGBOOST_PARAMS), cv=2),
    "binary",
)
register_fixture(
    "xgboost-target",
    TransformedTargetRegressor(XGBRegressor(**SMALL_XGBOOST_PARAMS), transformer=StandardScaler()),
    "regression",
)
register_fixture(
    "xgboost-log-target",
    TransformedTargetRegressor(
        XGBRegressor(**SMALL_XGBOOST_PARAMS), func=np.log1p, inverse_func=np.expm1
    ),
    "positive",
)
for method in ("sigmoid", "isotonic", "temperature"):
    register_fixture(
        f"xgboost-calibrated-{method}",
        CalibratedClassifierCV(XGBClassifier(**SMALL_XGBOOST_PARAMS), method=method, cv=2),
        "binary",
    )
    register_fixture(
        f"lightgbm-calibrated-{method}",
        CalibratedClassifierCV(LGBMClassifier(**SMALL_LIGHTGBM_PARAMS), method=method, cv=2),
        "three",
    )
