"""Views, expressions, functions and dbt models, run on the real engines."""

import re
import subprocess

import duckdb
import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import sql_checks
from support.checks import (
    assert_exact,
    compile_to_sql,
    open_sql_session,
    parametrize_engines,
    parametrize_sql_engines,
    require_executable,
)
from support.models import get_fitted_model
from support.sql_tables import to_column_data

import treec


@parametrize_sql_engines
def test_view_and_function_with_mapped_columns(engine):
    sql_checks.check_view_and_function_with_mapped_columns(engine)


@parametrize_engines("postgres", "mysql")
def test_filtered_view_uses_index_and_evaluates_trees_once(engine):
    sql_checks.check_filtered_view_uses_index_and_evaluates_trees_once(engine)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gb-multiclass", {"form": "expression", "result": "proba_mid"}),
        ("encoder-small-tree", {"form": "function"}),
        *(
            pytest.param(name, {"form": form}, marks=pytest.mark.full)
            for name in ("catboost-combinations", "xgboost-categories", "labels-bool", "nested")
            for form in ("expression", "view")
        ),
    ],
)
@parametrize_sql_engines
def test_verify_checks_each_form(engine, name, options):
    if options["form"] == "function" and engine in ("sqlite", "mysql"):
        options = {"form": "expression"}
    model, X = get_fitted_model(name)
    if (engine, name, options["form"]) == ("spark", "catboost-combinations", "expression"):
        with pytest.raises(treec.TreecError, match="too large for one expression"):
            compile_to_sql(model, engine, example=X, **options)
    else:
        assert_exact(model, engine, X, probes=300, **options)


def test_verify_detects_expression_for_another_result():
    model, X = get_fitted_model("gb-multiclass")
    options = {"target": "sql", "dialect": "sqlite", "form": "expression"}
    files = treec.compile(model, **options, result="proba_mid")
    assert treec.verify(model, data=X, files=files, **options, result="proba_mid").ok
    assert treec.verify(model, data=X, files=files, **options, result="proba_low").mismatches


@pytest.mark.full
@parametrize_engines("duckdb", "sqlite", "postgres", "mysql")
def test_1200_trees_in_each_form(engine):
    sql_checks.check_1200_trees_in_each_form(engine)


def test_expression_defines_generated_column():
    model, X = get_fitted_model("encoder-small-tree")
    with open_sql_session("sqlite") as session:
        session.load("people", to_column_data(X))
        sql_text = compile_to_sql(model, "sqlite", form="expression")
        session.query(f"ALTER TABLE people ADD COLUMN predicted AS (\n{sql_text})")
        assert session.query("SELECT predicted FROM people") == [(y,) for y in model.predict(X)]
        with pytest.raises(session.errors, match="no such column"):
            session.query(f"SELECT {sql_text} FROM (SELECT 1)")


def test_single_small_tree_is_an_indented_case_expression():
    model, _ = get_fitted_model("ExtraTree-regression")
    assert re.search(
        r'\n {12}WHEN "x\d" [<>]=? \S+ THEN CASE\n {16}WHEN ', compile_to_sql(model, "duckdb")
    )
    model, _ = get_fitted_model("RandomForest-binary")
    readable = compile_to_sql(model, "duckdb", optimize="readable")
    assert max(map(len, readable.splitlines())) <= 110
    assert "[" not in readable.partition("WITH")[2]


def test_dbt_builds_the_model(tmp_path):
    dbt = require_executable("dbt")
    X = get_fitted_model("encoder-infrequent")[1][["age", "sex"]].fillna(0)
    special_strings = ["{{ 1 / 0 }}", "{% endraw %}", "{# a", "{{{", "a\r\nb", "*/ -- '\"", "{"]
    special_strings += ["\n    FROM {{ ref('customers') }} AS source\n"]
    X["sex"] = np.resize(special_strings, len(X))
    X = X.rename(columns={"sex": "{{ var('x') }}\r{#"})
    encoder = make_column_transformer((OneHotEncoder(), [1]), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestClassifier(3, max_depth=5, random_state=0))
    model.fit(X, np.resize(special_strings[::-1], len(X)))
    project_files = {
        "dbt_project.yml": "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}",
        "profiles.yml": "shop: {target: here, outputs: {here: {type: duckdb, path: shop.duckdb}}}",
        "models/sources.yml": "sources: [{name: main, tables: [{name: people}], "
        "meta: {external_location: people.parquet}}]",
        "models/customers.sql": "SELECT * FROM {{ source('main', 'people') }}",
    }
    (tmp_path / "models").mkdir()
    for name, content in project_files.items():
        (tmp_path / name).write_text(content)
    table = X.assign(id=range(len(X))).rename(columns={"age": "{{ age }} {% x"})
    # dbt's own DuckDB version may differ from the installed one, so pass the rows as Parquet.
    table.to_parquet(tmp_path / "people.parquet")
    for name, source_table in (("by_ref", "customers"), ("by_source", "main.people")):
        options = {"table": source_table, "keep": "id", "column_map": ["age={{ age }} {% x"]}
        treec.compile(model, "sql", form="dbt", name=name, **options).save(tmp_path / "models")
        (tmp_path / f"models/{name}_saved.sql").write_text(
            f"{{{{ config(materialized='external') }}}} SELECT * FROM {{{{ ref('{name}') }}}}"
        )
    process = subprocess.run([dbt, "run"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    for name in ("by_ref", "by_source"):
        actual = duckdb.sql(f"FROM '{tmp_path}/{name}_saved.parquet' ORDER BY id").df()
        assert actual["prediction"].tolist() == model.predict(X).tolist()
        probabilities = actual[[f"proba_{label}" for label in model.classes_]]
        np.testing.assert_array_equal(probabilities, model.predict_proba(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "sqlite", "form": "function"}, "SQLite has no CREATE FUNCTION"),
        ({"form": "expression", "keep": "id"}, "Leave out keep="),
        ({"form": "expression", "result": "proba_hi"}, "Did you mean 'proba_high'"),
        ({"result": "proba_high"}, "Only form='expression' and form='function'"),
        ({"form": "view", "name": "data"}, "would both be named 'data'"),
        ({"form": "dbt", "table": "a.b.c"}, "MODEL or SOURCE.TABLE"),
        ({"table": "shop."}, "is not a valid table name"),
        ({"column_map": {"agee": "x"}}, "Did you mean 'age'"),
        ({"column_map": ["age"]}, "MODEL_COLUMN=TABLE_COLUMN"),
        ({"column_map": ["age=a", "age=b"]}, "once for each column"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(treec.TreecError, match=message):
        treec.compile(get_fitted_model("encoder-infrequent")[0], "sql", **options)


def test_quoted_part_of_table_name_keeps_its_dots():
    sql_text = compile_to_sql(get_fitted_model("gb-huber")[0], "mysql", table='"my.shop".people')
    assert "FROM `my.shop`.`people` AS source" in sql_text
