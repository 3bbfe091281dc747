"""Boosting models with randomly sampled hyperparameters match their library's predictions.

Set TREEC_FUZZ to the number of models for a longer run.
"""

import os
import random

import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from support.checks import assert_exact, compile_python_module
from support.models import FIXTURE_TRAIN_ROW_COUNT, TARGET_FUNCTIONS
from support.models_boosters import make_ascii_category_data, make_data_with_zeros
from support.models_catboost import (
    CATBOOST_CAT_FEATURES,
    make_catboost_classifier,
    make_catboost_data,
    make_catboost_regressor,
)
from xgboost import XGBClassifier, XGBRegressor

import treec

MODEL_COUNT = int(os.environ.get("TREEC_FUZZ", 12))
parametrize_seeds = pytest.mark.parametrize(
    "seed",
    [
        pytest.param(seed, marks=[pytest.mark.full] if seed > 1 else [])
        for seed in range(MODEL_COUNT)
    ],
)


def sample_options(rng, **choices):
    """Sample a value for each option in `choices`, or omit the option with probability 0.5."""
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.5}


def fit_on_training_rows(model, task, X, score):
    y = TARGET_FUNCTIONS[task](score)
    return model.fit(X[:FIXTURE_TRAIN_ROW_COUNT], y[:FIXTURE_TRAIN_ROW_COUNT]), X[
        FIXTURE_TRAIN_ROW_COUNT:
    ]


@parametrize_seeds
def test_catboost_with_random_options_is_exact(seed):
    rng = random.Random(seed)
    ctr_choices = [["Borders"], ["Counter"], ["Buckets", "Borders:Prior=2"]]
    options = sample_options(
        rng,
        grow_policy=["Depthwise", "Lossguide"],
        depth=[1, 2, 7],
        nan_mode=["Min", "Max"],
        one_hot_max_size=[1, 5, 6, 40],
        simple_ctr=ctr_choices,
        combinations_ctr=ctr_choices,
        ctr_leaf_count_limit=[3, 30],
        store_all_simple_ctr=[True],
        border_count=[1, 7],
        model_shrink_rate=[0.1],
        has_time=[True],
        ignored_features=[["town"], ["age", "sex"]],
    )
    if "ctr_leaf_count_limit" not in options:
        options.pop("store_all_simple_ctr", None)
    options.update(
        cat_features=CATBOOST_CAT_FEATURES, max_ctr_complexity=rng.randint(1, 5), model_size_reg=0
    )
    task = rng.choice(["regression", "binary", "multiclass"])
    estimator_class = make_catboost_regressor if task == "regression" else make_catboost_classifier
    X, score = make_catboost_data()
    model, _ = fit_on_training_rows(
        estimator_class(iterations=30, random_seed=seed, **options), task, X, score
    )
    if "grow_policy" not in options and rng.random() < 0.3:
        model.shrink(20, 5)
    assert_exact(model, "python", X, probes=200)
    # Without an example, every category comes only from the keys of the CTR tables.
    try:
        module = compile_python_module(model)
    except treec.TreecError as error:
        assert "ctr_leaf_count_limit" in options and "example=" in str(error)
    else:
        expected = model.predict(X, prediction_type="RawFormulaVal").tolist()
        assert module.predict_raw_batch(X.to_dict("records")) == expected


@parametrize_seeds
def test_lightgbm_with_random_options_is_exact(seed):
    rng = random.Random(seed)
    options = sample_options(
        rng,
        boosting_type=["dart", "rf"],
        zero_as_missing=[True],
        use_missing=[False],
        max_bin=[3, 15],
        max_cat_to_onehot=[1, 9],
        extra_trees=[True],
        boost_from_average=[False],
        use_quantized_grad=[True],
        path_smooth=[1],
        min_data_per_group=[2],
        min_child_samples=[1, 300],
    )
    options.update(n_estimators=5, subsample=0.7, subsample_freq=1, verbose=-1, random_state=seed)
    task = rng.choice(["regression", "binary", "multiclass"])
    estimator_class = LGBMRegressor if task == "regression" else LGBMClassifier
    model, X = fit_on_training_rows(
        estimator_class(n_jobs=1, **options),
        task,
        *rng.choice([make_data_with_zeros, make_ascii_category_data])(),
    )
    assert_exact(rng.choice([model, model.booster_]), "python", X, probes=200)


@parametrize_seeds
def test_xgboost_with_random_options_is_exact(seed):
    rng = random.Random(seed)
    options = sample_options(
        rng,
        grow_policy=["lossguide"],
        max_leaves=[2, 9],
        gamma=[2, 1e9],
        num_parallel_tree=[2],
        max_cat_to_onehot=[1, 9],
        missing=[0, -999, 2],
        base_score=[0.2, 0.999],
        max_bin=[3],
    )
    task = rng.choice(["regression", "two_targets", "binary", "three", "flags"])
    make_dataset = rng.choice([make_data_with_zeros, make_ascii_category_data])
    booster_options = [{}, {"tree_method": "approx"}, {"booster": "dart", "rate_drop": 0.4}]
    if make_dataset is make_data_with_zeros:
        booster_options += [{"multi_strategy": "multi_output_tree", "num_parallel_tree": 1}]
        booster_options += [{"tree_method": "exact", "grow_policy": "depthwise"}]
    options.update(
        rng.choice(booster_options), n_estimators=4, enable_categorical=True, random_state=seed
    )
    estimator_class = XGBRegressor if task in ("regression", "two_targets") else XGBClassifier
    model, X = fit_on_training_rows(estimator_class(n_jobs=1, **options), task, *make_dataset())
    assert_exact(rng.choice([model, model.get_booster()]), "python", X, probes=200)
