"""Every preprocessing step, with the options that change what it computes."""

from functools import partial

import numpy as np
import pytest
from sklearn import feature_selection as select
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import HalvingGridSearchCV, HalvingRandomSearchCV
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier

from support.models import (
    GBC,
    HGBC,
    TARGET_FUNCTIONS,
    make_complete_mixed_data,
    make_data_with_nan,
    make_float32_data,
    make_mixed_data,
    make_mixed_dtype_data,
    make_numeric_data,
    make_preprocessor,
    make_sentinel_data,
    make_sparse_data,
    register_fixture,
)

# These need target-specific code: many thresholds, or a string column without categories.
ALL_TARGET_FIXTURES = {"bins-one-hot", "indicator-text", "quantile-float32", "target-multiclass"}


def make_tree():
    return DecisionTreeClassifier(max_depth=6, random_state=0)


def register_pipeline(
    name, *steps, make_data=make_numeric_data, task="binary", make_model=make_tree, core=False
):
    """Register a fixture whose pipeline is `steps` followed by `make_model()`."""
    register_fixture(
        name,
        make_pipeline(*steps, make_model()),
        task,
        make_data,
        core,
        all_targets=name in ALL_TARGET_FIXTURES,
    )


def make_booster():
    return HGBC(max_iter=4)


def make_positive_data(dtype=np.float64):
    X, score = make_numeric_data(gaps=True)
    return (np.abs(X - [0, 0, 0, 1e6, 0]) + 0.01).round(2).astype(dtype), score


make_positive_float32_data = partial(make_positive_data, np.float32)

for task in ("binary", "multiclass"):
    encoder = make_preprocessor(TargetEncoder(smooth=5.0))
    register_pipeline(f"target-{task}", encoder, make_data=make_mixed_data, task=task)

register_pipeline("bins-one-hot", KBinsDiscretizer([3, 4, 5, 6, 2]))
register_pipeline(
    "bins-dense",
    KBinsDiscretizer(encode="onehot-dense", strategy="kmeans"),
    make_data=make_float32_data,
)
register_pipeline(
    "bins-float32", KBinsDiscretizer(9, encode="ordinal", strategy="uniform", dtype=np.float32)
)
register_pipeline("binarizer", Binarizer(threshold=0.1), make_data=make_float32_data)
register_pipeline("binarizer-sparse", Binarizer(threshold=0.1), make_data=make_sparse_data)

register_pipeline(
    "quantile-uniform",
    QuantileTransformer(n_quantiles=40),
    make_data=make_data_with_nan,
    make_model=make_booster,
)
make_normal_quantile_transformer = partial(
    QuantileTransformer, n_quantiles=40, output_distribution="normal"
)
register_pipeline(
    "quantile-normal",
    make_normal_quantile_transformer(),
    make_data=make_data_with_nan,
    make_model=make_booster,
)
register_pipeline(
    "quantile-float32", make_normal_quantile_transformer(), make_data=make_positive_float32_data
)
register_pipeline(
    "quantile-sparse", QuantileTransformer(n_quantiles=20), make_data=make_sparse_data
)
register_pipeline(
    "yeo-johnson", PowerTransformer(), make_data=make_positive_float32_data, core=True
)
register_pipeline(
    "box-cox",
    PowerTransformer("box-cox", standardize=False),
    make_data=make_positive_data,
    make_model=make_booster,
)

register_pipeline(
    "log1p", FunctionTransformer(np.log1p), make_data=make_data_with_nan, make_model=make_booster
)
register_pipeline(
    "log1p-sparse",
    FunctionTransformer(np.log1p, validate=True, accept_sparse=True),
    make_data=make_sparse_data,
)
register_pipeline(
    "sqrt-of-frame", FunctionTransformer(np.sqrt), make_data=partial(make_mixed_dtype_data, "int16")
)
register_pipeline("square", FunctionTransformer(np.square), make_data=make_float32_data)
register_pipeline(
    "clip",
    FunctionTransformer(np.clip, kw_args={"a_min": -1, "a_max": 55.5}),
    make_data=make_data_with_nan,
)

register_pipeline(
    "indicator", make_union(SimpleImputer(), MissingIndicator()), make_data=make_data_with_nan
)
sentinel_indicator = MissingIndicator(missing_values=0.05, features="all", sparse=True)
register_pipeline(
    "indicator-sentinel",
    make_union("passthrough", sentinel_indicator),
    make_data=make_sentinel_data,
)
lenient_indicator = MissingIndicator(error_on_new=False)
register_pipeline(
    "indicator-text",
    make_column_transformer((lenient_indicator, ["town", "sex", "age"])),
    make_data=make_mixed_data,
)

for selector in (
    select.SelectKBest(k=3),
    select.SelectPercentile(percentile=60),
    select.SelectFpr(),
    select.SelectFdr(),
    select.SelectFwe(),
    select.GenericUnivariateSelect(mode="k_best", param=2),
    select.SelectFromModel(LogisticRegression(), threshold="median"),
    select.RFECV(make_tree(), cv=2),
    select.SequentialFeatureSelector(make_tree(), cv=2),
):
    register_pipeline(type(selector).__name__, selector)
register_pipeline("variance", select.VarianceThreshold(0.5), make_data=make_data_with_nan)
forest_selector = select.SelectFromModel(ExtraTreesClassifier(3), max_features=6, threshold=-np.inf)
register_pipeline(
    "select-sparse",
    make_preprocessor(OneHotEncoder(), sparse_threshold=1),
    forest_selector,
    make_data=make_complete_mixed_data,
)
pandas_selector = make_pipeline(select.SelectKBest(k=2), StandardScaler()).set_output(
    transform="pandas"
)
register_pipeline(
    "select-frame", pandas_selector, make_data=partial(make_mixed_dtype_data, "int64")
)
register_fixture(
    "eliminating-model", select.RFE(GBC(n_estimators=4), n_features_to_select=3), "binary"
)

branches = [
    ("no", "drop"),
    ("all", "passthrough"),
    ("bins", KBinsDiscretizer()),
    ("unit", MinMaxScaler()),
]
register_pipeline(
    "union", FeatureUnion(branches, transformer_weights={"unit": -0.3}), make_data=make_float32_data
)


def make_resampling_pipeline():
    imblearn = pytest.importorskip("imblearn")
    return imblearn.pipeline.make_pipeline(
        imblearn.under_sampling.RandomUnderSampler(),
        StandardScaler(),
        imblearn.over_sampling.SMOTE(),
        GBC(n_estimators=4),
    )


# imbalanced-learn cannot be installed beside scikit-learn 1.10.
register_fixture(
    "samplers", make_resampling_pipeline, "multiclass", core=True, requires="sklearn<1.10"
)
parameter_grid = {"max_depth": [3, 4, 5]}
register_fixture(
    "halving-grid",
    HalvingGridSearchCV(make_tree(), parameter_grid, cv=2),
    "binary",
    all_targets=False,
)
register_fixture(
    "halving-random",
    HalvingRandomSearchCV(make_tree(), parameter_grid, cv=2),
    "binary",
    all_targets=False,
)

X, score = make_numeric_data()
register_pipeline("frozen-step", FrozenEstimator(StandardScaler().fit(X)))
frozen_pipeline = make_pipeline("passthrough", MinMaxScaler(), GBC(n_estimators=4, random_state=0))
register_fixture(
    "frozen-model",
    FrozenEstimator(frozen_pipeline.fit(X, TARGET_FUNCTIONS["binary"](score))),
    "binary",
)
