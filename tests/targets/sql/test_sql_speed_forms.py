"""SQL optimizations that apply to some models: leaf bitmasks and sets of category codes."""

from math import inf

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from support.checks import (
    assert_exact,
    compile_to_sql,
    parametrize_engines,
    parametrize_sql_engines,
)
from support.models import get_fitted_model, get_fixture_params, make_numeric_data

from treec.targets.sql import bitmasks

every_bitmask_engine = parametrize_engines("duckdb", "clickhouse", "spark")


@pytest.fixture
def force_bitmasks(monkeypatch):
    monkeypatch.setattr(bitmasks, "_MAX_LOOKUPS_PER_SPLIT", inf)
    monkeypatch.setattr(bitmasks, "_MAX_ENTRIES_PER_SPLIT", inf)


@pytest.mark.parametrize(("leaf_count", "uses_bitmasks"), [(32, True), (64, True), (65, False)])
@every_bitmask_engine
def test_bitmasks_are_used_up_to_64_leaves(engine, leaf_count, uses_bitmasks):
    X, score = make_numeric_data(gaps=True)
    model = ExtraTreesRegressor(9, max_leaf_nodes=leaf_count, random_state=0).fit(X, score)
    assert {tree.get_n_leaves() for tree in model} == {leaf_count}
    assert ("model_words" in compile_to_sql(model, engine)) == uses_bitmasks
    assert_exact(model, engine, X)


@every_bitmask_engine
def test_bitmasks_with_single_leaf_trees(engine, force_bitmasks):
    X = make_numeric_data()[0][:8]
    model = RandomForestClassifier(120, random_state=0).fit(X, np.arange(8) < 2)
    assert min(tree.get_n_leaves() for tree in model) == 1
    assert "model_words_1" in compile_to_sql(model, engine, optimize="speed")
    assert_exact(model, engine, X, probes=300, optimize="speed")


@pytest.mark.parametrize("name", ["xgboost-categories", "catboost-combinations"])
@every_bitmask_engine
def test_bitmasks_on_string_and_derived_features(engine, name, force_bitmasks):
    get_fixture_params()
    model, X = get_fitted_model(name)
    assert "model_words" in compile_to_sql(model, engine, example=X, optimize="speed")
    assert_exact(model, engine, X, optimize="speed")


@pytest.mark.full
@pytest.mark.parametrize("name", get_fixture_params())
@parametrize_engines("duckdb", "sqlite")
def test_every_model_is_exact_with_optimize_speed(engine, name, force_bitmasks):
    model, X = get_fitted_model(name)
    assert_exact(model, engine, X, probes=500, optimize="speed")


@parametrize_sql_engines
def test_category_code_set_is_a_single_in_condition(engine):
    lightgbm = pytest.importorskip("lightgbm")
    rng = np.random.default_rng(0)
    X = rng.integers(0, 40, (900, 1)).astype(float)
    model = lightgbm.LGBMRegressor(n_estimators=2, num_leaves=4, min_data_per_group=1, verbose=-1)
    model.fit(X, rng.normal(size=40)[X[:, 0].astype(int)], categorical_feature=[0])
    assert ") IN " in compile_to_sql(model, engine)
    assert_exact(model, engine, np.r_[X[:50], X[:50] - 0.5, -X[:9], [[np.nan]]], probes=500)
