"""Engine-specific pitfalls: column types, collation, literals, names and limits."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import sql_checks
from support.checks import (
    assert_exact,
    compile_to_sql,
    open_sql_session,
    parametrize_engines,
    parametrize_sql_engines,
)
from support.models import get_fitted_model, make_numeric_data
from support.sql_models import fit_1200_trees
from support.sql_tables import create_table

import treec
from treec.targets.sql.dialects import DIALECTS


@pytest.mark.parametrize("form", ["select", "expression"])
@parametrize_sql_engines
def test_every_column_type(engine, form):
    sql_checks.check_every_column_type(engine, form)


@parametrize_engines("duckdb", "postgres", "clickhouse", "spark")
def test_nan_is_missing(engine):
    model, _ = get_fitted_model("RandomForest-regression")
    nan_literal = {"clickhouse": "nan", "spark": "double('NaN')"}.get(engine, "'NaN'")
    column_types = {"x0": "double", "x1": "integer", "x2": "real", "x3": "double", "x4": "double"}
    with open_sql_session(engine) as session:
        create_table(
            session, engine, column_types, [[nan_literal, "50", nan_literal, "1e6", "0.5"]]
        )
        actual = session.query(compile_to_sql(model, engine))
    assert actual == [(model.predict([[np.nan, 50, np.nan, 1e6, 0.5]])[0],)]


@parametrize_engines("sqlite", "mysql")
def test_non_numeric_string_is_invalid_rather_than_zero(engine):
    sql_checks.check_non_numeric_string_is_invalid_rather_than_zero(engine)


@pytest.mark.parametrize("optimize", ["speed", "readable"])
@parametrize_sql_engines
def test_strings_are_compared_and_returned_exactly(engine, optimize):
    sql_checks.check_strings_are_compared_and_returned_exactly(engine, optimize)


@parametrize_engines("duckdb", "sqlite", "spark")
@pytest.mark.parametrize("form", ["select", "expression"])
def test_column_collation_is_ignored(engine, form):
    X = pd.DataFrame({"town": ["oslo", "Oslo", "OSLO"]})
    model = make_pipeline(OneHotEncoder(), DecisionTreeRegressor()).fit(X, [1.0, 2.0, 3.0])
    collation = "UTF8_LCASE" if engine == "spark" else "NOCASE"
    rows = " UNION ALL ".join(f"SELECT '{town}' COLLATE {collation} AS town" for town in X.town)
    sql_text = compile_to_sql(model, engine, form=form)
    with open_sql_session(engine) as session:
        or_replace = "OR REPLACE " if engine == "spark" else ""
        session.query(f"CREATE {or_replace}TEMPORARY VIEW data AS {rows}")
        assert session.query("SELECT count(*) FROM data WHERE town = 'oslo'") == [(3,)]
        actual = session.query(sql_text if form == "select" else f"SELECT {sql_text} FROM data")
    assert sorted(actual) == [(1.0,), (2.0,), (3.0,)]


@parametrize_engines("duckdb", "mysql", "clickhouse")
def test_numeric_enum_is_read_by_value(engine):
    sql_checks.check_numeric_enum_is_read_by_value(engine)


def test_duckdb_rounds_long_decimals_correctly():
    integers = np.random.default_rng(0).integers(10**16, 10**18, 100)
    decimals = [str(Decimal(int(integer)).scaleb(-17)) for integer in integers]
    cast_expression = DIALECTS["duckdb"].as_number.format("x")
    with open_sql_session("duckdb") as session:
        rows = f"SELECT unnest({decimals})::DECIMAL(18, 17) AS x"
        assert session.query(f"SELECT {cast_expression} FROM ({rows})") == [
            (float(x),) for x in decimals
        ]


def test_postgres_fails_if_extra_float_digits_would_round_values():
    X = pd.DataFrame({"rate": [0.1, 0.1 + 2e-16, 1.0]})
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=1).fit(X, [1.0, 2.0, 3.0])
    sql_text = compile_to_sql(model, "postgres")
    with open_sql_session("postgres") as session:
        create_table(session, "postgres", {"rate": "double"}, [[f"'{x!r}'"] for x in X.rate])
        assert session.query(sql_text) == [(y,) for y in model.predict(X)]
        session.query("SET extra_float_digits = 0")
        with pytest.raises(session.errors, match="run SET extra_float_digits = 1"):
            session.query(sql_text)


def test_sanitized_name_does_not_collide_with_another_column():
    X = pd.DataFrame({"a ": [0.0, 1.0], "a_": [5.0, 5.0]})
    model = DecisionTreeRegressor().fit(X, [1.0, 2.0])
    with open_sql_session("mysql") as session:
        create_table(session, "mysql", {"a_": "double", "a__1": "double"}, [["5", "0"], ["5", "1"]])
        assert session.query(compile_to_sql(model, "mysql")) == [(1.0,), (2.0,)]


def test_mariadb_reads_strings_in_another_character_set():
    X = pd.DataFrame({"town": ["Zürich", "Zurich", "zürich"]})
    model = make_pipeline(OneHotEncoder(), DecisionTreeRegressor()).fit(X, [1.0, 2.0, 3.0])
    with open_sql_session("mysql") as session:
        session.query("CREATE TEMPORARY TABLE data (town VARCHAR(9) CHARACTER SET latin1)")
        session.query("INSERT INTO data VALUES ('Zürich'), ('Zurich'), ('zürich')")
        assert session.query(compile_to_sql(model, "mysql")) == [(1.0,), (2.0,), (3.0,)]


@parametrize_sql_engines
def test_float_literals_round_trip(engine):
    sql_checks.check_float_literals_round_trip(engine)


@pytest.mark.parametrize("form", ["select", "dbt"])
@parametrize_sql_engines
def test_special_column_names_and_labels(engine, form):
    sql_checks.check_special_column_names_and_labels(engine, form)


@pytest.mark.full
@pytest.mark.parametrize("accumulator_kind", ["float64", "float32", "vectors"])
@parametrize_sql_engines
def test_1200_trees_are_exact(engine, accumulator_kind):
    sql_checks.check_1200_trees_are_exact(engine, accumulator_kind)


@pytest.mark.parametrize("optimize", ["speed", "readable"])
@parametrize_sql_engines
def test_tree_of_depth_60_is_exact(engine, optimize):
    sql_checks.check_tree_of_depth_60_is_exact(engine, optimize)


@parametrize_sql_engines
def test_scores_that_overflow_exp(engine):
    sql_checks.check_scores_that_overflow_exp(engine)


def test_case_nesting_beyond_max_nesting_is_flattened(monkeypatch):
    for max_nesting in (1, 2):
        monkeypatch.setattr(DIALECTS["sqlite"], "max_nesting", max_nesting)
        for name in ("encoder-infrequent", "RandomForest-regression"):
            model, X = get_fitted_model(name)
            assert_exact(model, "sqlite", X)
        assert ("THEN CASE" in compile_to_sql(model, "sqlite", optimize="speed")) == (
            max_nesting > 1
        )


def test_header_lists_required_clickhouse_settings():
    X, score = make_numeric_data()
    model = RandomForestRegressor(30, random_state=0).fit(X[:400], score[:400])
    sql_text = compile_to_sql(model, "clickhouse")
    assert "--   SET max_query_size = " in sql_text
    assert "SET " not in compile_to_sql(get_fitted_model("gb-huber")[0], "clickhouse")
    with (
        open_sql_session("clickhouse") as session,
        pytest.raises(RuntimeError, match="Max query size"),
    ):
        session.query(sql_text)
    assert_exact(model, "clickhouse", probes=50)


def test_exceeding_an_engine_limit_is_rejected_at_compile_time():
    X = np.eye(1700, dtype=np.float32)[:4]
    model = DecisionTreeClassifier().fit(X, [0, 1, 0, 1])
    with pytest.raises(treec.TreecError, match="columns at once, and PostgreSQL allows"):
        compile_to_sql(model, "postgres")
    with pytest.raises(treec.TreecError, match="1,700 parameters, and PostgreSQL allows 100"):
        compile_to_sql(model, "postgres", form="function")
    with pytest.raises(treec.TreecError, match="too large for one expression in MariaDB"):
        compile_to_sql(fit_1200_trees("float64"), "mysql", form="expression")
