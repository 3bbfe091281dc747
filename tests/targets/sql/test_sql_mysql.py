"""The `mysql` dialect on real MySQL. The other SQL tests run it on MariaDB."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from support import servers, sql_checks
from support.checks import assert_exact, compile_to_sql, open_sql_session
from support.models import get_fitted_model
from support.sql_models import get_core_models

import treec

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("mysql")]

OLD_VERSION = "8.0.31"  # the last release whose CAST(x AS FLOAT) does not round
CURRENT_VERSION = "9.6.0"
each_version = pytest.mark.parametrize("version", [OLD_VERSION, CURRENT_VERSION])


@pytest.fixture(autouse=True)
def use_mysql_server(monkeypatch, version):
    url = servers.start_mysql(version)
    monkeypatch.setattr(servers, "get_engine_url", {"mysql": url}.get)
    with open_sql_session("mysql") as session:
        assert session.query("SELECT version()") == [(version,)]


def fit_float32_model():
    X = np.random.default_rng(0).normal(size=(50, 1))
    return pytest.importorskip("xgboost").XGBRegressor(n_estimators=20).fit(X, X[:, 0]), X


@pytest.mark.parametrize("version", [CURRENT_VERSION])
@pytest.mark.parametrize("name", get_core_models())
def test_core_models_are_exact(name):
    model, X = get_fitted_model(name)
    assert_exact(model, "mysql", X, probes=300)


@each_version
@pytest.mark.parametrize("form", ["select", "view", "expression"])
def test_float32_sums_are_exact_or_fail_with_a_message(version, form):
    model, X = fit_float32_model()
    options = {"dialect": "mysql", "connect": servers.get_engine_url("mysql"), "form": form}
    (result,) = treec.verify(model, "sql", X, probes=300, **options).results
    if version == OLD_VERSION:
        assert "This model needs MySQL 8.0.32 or later" in result.not_run
    else:
        assert result.ok, result.verdict


@each_version
def test_float32_function_is_exact_or_fails_with_a_message(version):
    model, _ = fit_float32_model()
    with open_sql_session("mysql") as session:
        session.query(compile_to_sql(model, "mysql", form="function", name="boosted"))
        if version == OLD_VERSION:
            with pytest.raises(session.errors, match=r"needs MySQL 8\.0\.32 or later"):
                session.query("SELECT boosted(0.5)")
        else:
            assert session.query("SELECT boosted(0.5)") == [(model.predict([[0.5]]).item(),)]


@each_version
@pytest.mark.parametrize(
    ("check", "arguments"),
    [
        (sql_checks.check_every_column_type, ["select"]),
        (sql_checks.check_every_column_type, ["expression"]),
        (sql_checks.check_non_numeric_string_is_invalid_rather_than_zero, []),
        (sql_checks.check_strings_are_compared_and_returned_exactly, ["speed"]),
        (sql_checks.check_strings_are_compared_and_returned_exactly, ["readable"]),
        (sql_checks.check_numeric_enum_is_read_by_value, []),
        (sql_checks.check_float_literals_round_trip, []),
        (sql_checks.check_special_column_names_and_labels, ["select"]),
        (sql_checks.check_tree_of_depth_60_is_exact, ["speed"]),
        (sql_checks.check_scores_that_overflow_exp, []),
        (sql_checks.check_view_and_function_with_mapped_columns, []),
        (sql_checks.check_filtered_view_uses_index_and_evaluates_trees_once, []),
        (sql_checks.check_1200_trees_in_each_form, []),
    ],
    ids=lambda value: value.__name__ if callable(value) else "-".join(value),
)
def test_shared_engine_checks(check, arguments):
    check("mysql", *arguments)


@pytest.mark.parametrize("version", [CURRENT_VERSION])
@pytest.mark.parametrize("accumulator_kind", ["float64", "float32", "vectors"])
def test_1200_trees_are_exact(accumulator_kind):
    sql_checks.check_1200_trees_are_exact("mysql", accumulator_kind)


@pytest.mark.parametrize("version", [CURRENT_VERSION])
def test_verify_needs_only_temporary_tables(tmp_path):
    sql_checks.check_verify_needs_only_temporary_tables("mysql", tmp_path)


@pytest.mark.parametrize("version", [CURRENT_VERSION])
def test_verify_loads_a_wide_table_without_myisam():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 980))).add_prefix("x")
    model = RandomForestRegressor(40, max_features=1, random_state=0).fit(X, X.x0)
    assert np.count_nonzero(model.feature_importances_) > 950
    assert_exact(model, "mysql", X[:5], probes=0)
