"""Dialects with no real engine to test on: sqlglot parses the SQL and translates it for DuckDB."""

import re

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor
from support.checks import compile_to_sql, open_sql_session, run_cli_subprocess
from support.models import get_fitted_model, get_fixture_params, make_numeric_data
from support.paths import ROOT
from support.sql_tables import to_column_data

import treec
from treec.targets.sql import dialects

sqlglot = pytest.importorskip("sqlglot")
every_vendor_dialect = pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "tsql"])


def parse_statement(sql_text, dialect):
    if dialect == "bigquery":  # sqlglot lacks its WITH expression, so it gets only the operands
        sql_text = re.sub(r"(?m)^ +_sum_\d+ AS ", "", sql_text.replace("WITH(\n", "GREATEST(\n"))
    statements = sqlglot.parse(sql_text, read=dialect)
    assert not any(statement.find(sqlglot.exp.Command) for statement in statements)
    return statements[0]


def translate_to_duckdb(sql_text, dialect):
    """Translate to DuckDB, first replacing the types and names that sqlglot does not convert."""
    replacements = {
        "tsql": {"AS FLOAT": "AS DOUBLE PRECISION", "VARBINARY": "NVARCHAR"},
        "snowflake": {"'utf8'": "'C'"},
        "bigquery": {"AS BYTES": "AS STRING"},
    }
    for old, new in replacements.get(dialect, {}).items():
        sql_text = sql_text.replace(old, new)
    return parse_statement(sql_text, dialect).sql("duckdb", comments=False)


@every_vendor_dialect
@pytest.mark.parametrize("name", get_fixture_params())
def test_every_model_parses(name, dialect):
    model, X = get_fitted_model(name)
    query = parse_statement(compile_to_sql(model, dialect, example=X), dialect)
    assert query.named_selects[0].lower().startswith("prediction")
    if dialect == "tsql":
        for case in query.find_all(sqlglot.exp.Case):
            depth = 0
            while case:
                depth += 1
                case = case.find_ancestor(sqlglot.exp.Case)
            assert depth <= 10


@every_vendor_dialect
@pytest.mark.parametrize("form", ["view", "expression", "function"])
def test_every_form_parses(form, dialect):
    model, X = get_fitted_model("encoder-infrequent")
    sql_text = compile_to_sql(model, dialect, example=X, form=form, table="shop.people")
    statement = parse_statement(f"SELECT {sql_text}" if form == "expression" else sql_text, dialect)
    assert isinstance(statement, sqlglot.exp.Select if form == "expression" else sqlglot.exp.Create)


def assert_translation_is_exact(dialect):
    model, X = get_fitted_model("encoder-infrequent")
    with open_sql_session("duckdb") as session:
        session.load("data", to_column_data(X))
        actual = np.array(
            session.query(translate_to_duckdb(compile_to_sql(model, dialect), dialect)),
            dtype=object,
        )
    assert actual[:, 0].tolist() == model.predict(X).tolist()
    assert actual[:, 1:].tolist() == model.predict_proba(X).tolist()


@every_vendor_dialect
def test_translation_to_duckdb_is_exact(dialect):
    assert_translation_is_exact(dialect)


@pytest.mark.parametrize(
    ("quote_identifiers", "expected"),
    [
        (False, {"AGE", "FARE", "cabin no", "ID", "SHOP", "PEOPLE"}),
        (True, {"age", "Fare", "cabin no", "Id", "Shop", "people"}),
    ],
)
def test_snowflake_names_match_an_unquoted_or_a_quoted_table(quote_identifiers, expected):
    X = pd.DataFrame(np.eye(4)[:, :3] * 9, columns=["age", "Fare", "cabin no"])
    model = DecisionTreeRegressor().fit(X, [1.0, 2.0, 3.0, 4.0])
    options = {"table": "Shop.people", "keep": "Id", "quote_identifiers": quote_identifiers}
    query = parse_statement(compile_to_sql(model, "snowflake", **options), "snowflake")
    columns = [column for column in query.find_all(sqlglot.exp.Column) if column.table == "source"]
    (table,) = [table for table in query.find_all(sqlglot.exp.Table) if table.alias == "source"]
    assert {table.db, table.name, *(column.name for column in columns)} == expected
    assert all(column.this.quoted for column in columns)


def test_bigquery_view_needs_a_dataset_and_is_limited_to_256_kb():
    model, _ = get_fitted_model("gb-huber")
    sql_text = compile_to_sql(model, "bigquery", form="view", table="my-project.shop.people")
    assert "\nCREATE VIEW `my-project`.`shop`.`model` AS\n" in sql_text
    with pytest.raises(treec.TreecError, match=r"needs a dataset. Give table='DATASET\.data'"):
        compile_to_sql(model, "bigquery", form="view")
    with pytest.raises(treec.TreecError, match="would both be named 'model'"):
        compile_to_sql(model, "bigquery", form="view", table="shop.model")
    X, score = make_numeric_data()
    forest = RandomForestRegressor(30, random_state=0).fit(X[:400], score[:400])
    assert len(compile_to_sql(forest, "bigquery")) > 256_000
    with pytest.raises(treec.TreecError, match="BigQuery allows 256,000"):
        compile_to_sql(forest, "bigquery", form="view", table="shop.people")


@pytest.fixture
def operand_limit(monkeypatch):
    """Lower SQL Server's limits, since sqlglot takes minutes on a model that exceeds them."""
    monkeypatch.setattr(dialects.DIALECTS["tsql"], "max_operands", 1000)
    monkeypatch.setattr(dialects.DIALECTS["tsql"], "max_columns", 50)
    return 1000


def fit_forest(is_classifier=False, row_count=100):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(row_count, 3)) * 9, columns=["a", "b", "c"])
    forest = RandomForestClassifier if is_classifier else RandomForestRegressor
    y = rng.integers(3, size=row_count) if is_classifier else rng.normal(size=row_count)
    return forest(20, random_state=0).fit(X, y), X


def count_operands(expression):
    operand_types = sqlglot.exp.Column, sqlglot.exp.Literal, sqlglot.exp.Null, sqlglot.exp.Alias
    return sum(1 for _ in expression.find_all(*operand_types))


@pytest.mark.parametrize("is_classifier", [False, True])
def test_each_sql_server_select_list_is_within_the_operand_limit(is_classifier, operand_limit):
    model, X = fit_forest(is_classifier)
    sql_text = compile_to_sql(model, "tsql")
    selects = list(parse_statement(sql_text, "tsql").find_all(sqlglot.exp.Select))
    operand_counts = [sum(map(count_operands, select.expressions)) for select in selects]
    assert max(operand_counts) <= operand_limit < sum(operand_counts)
    barrier = dialects.DIALECTS["tsql"].operand_barrier_clause
    assert sql_text.count(barrier) == sql_text.count(" AS (\n")
    with open_sql_session("duckdb") as session:
        session.load("data", to_column_data(X))
        actual = session.query(translate_to_duckdb(sql_text.replace(barrier, ""), "tsql"))
    assert [row[0] for row in actual] == model.predict(X).tolist()


def test_large_sql_server_function_accumulates_in_variables(operand_limit):
    model, X = fit_forest()
    sql_text = compile_to_sql(model, "tsql", form="function")
    assert "RETURNS FLOAT WITH INLINE = OFF AS BEGIN\n" in sql_text
    statements = re.findall(r"(?s)\nDECLARE @(\w+) FLOAT = (.*?);", sql_text)
    statements.append(("result", re.search(r"(?s)\nRETURN (.*)\nEND", sql_text)[1]))
    operand_counts = []
    with open_sql_session("duckdb") as session:
        session.load("step_0", to_column_data(X))
        for index, (variable, value) in enumerate(statements):
            query = f"SELECT *, {value.replace('@', '')} AS {variable} FROM step_{index}"
            operand_counts.append(count_operands(parse_statement(query, "tsql")))
            session.query(f"CREATE TABLE step_{index + 1} AS {translate_to_duckdb(query, 'tsql')}")
        actual = session.query(f"SELECT result FROM step_{len(statements)}")
    assert max(operand_counts) <= operand_limit < sum(operand_counts)
    assert actual == [(y,) for y in model.predict(X)]


@pytest.mark.full
def test_sql_server_splits_only_a_large_model_and_rejects_what_cannot_be_split():
    small_model, large_model = fit_forest()[0], fit_forest(row_count=2000)[0]
    for form, marker in (("select", "OFFSET"), ("function", "DECLARE")):
        assert marker not in compile_to_sql(small_model, "tsql", form=form)
        assert marker in compile_to_sql(large_model, "tsql", form=form)
    with pytest.raises(treec.TreecError, match="too large for one expression in SQL Server"):
        compile_to_sql(large_model, "tsql", form="expression")
    rng = np.random.default_rng(0)
    tree = DecisionTreeRegressor().fit(rng.normal(size=(23_000, 2)), rng.normal(size=23_000))
    with pytest.raises(treec.TreecError, match="list, and SQL Server 2022 allows 65,535"):
        compile_to_sql(tree, "tsql")


def test_unverified_dialect_is_reported(tmp_path):
    model, _ = get_fitted_model("gb-huber")
    joblib.dump(model, tmp_path / "m.joblib")
    process = run_cli_subprocess(
        "compile", "m.joblib", "-t", "sql", "--dialect", "bigquery", cwd=tmp_path
    )
    assert "No real BigQuery has checked it" in process.stdout
    assert "No real BigQuery has checked it" in (tmp_path / "m.sql").read_text()
    report = treec.verify(model, "sql", probes=0, dialect="snowflake")
    assert not report.ok
    assert "no real engine has checked" in str(report)


def test_example_dialect_from_docs_is_discovered_and_exact(tmp_path, monkeypatch):
    docs_text = (ROOT / "docs/sql.md").read_text()
    (code,) = re.findall(
        r"(?s)```python\n(# treec/targets/sql/dialects/trino.py\n.*?)```", docs_text
    )
    (tmp_path / "trino.py").write_text(code)
    monkeypatch.setattr(dialects, "__path__", [*dialects.__path__, str(tmp_path)])
    monkeypatch.setitem(dialects.DIALECTS, "trino", dialects.discover_dialects()["trino"])
    assert_translation_is_exact("trino")


def test_tsql_never_casts_a_comparison():
    model, _ = get_fitted_model("stacking-predict-binary")
    query = sqlglot.parse_one(compile_to_sql(model, "tsql"), read="tsql")
    operands = [cast.this.unnest() for cast in query.find_all(sqlglot.exp.Cast)]
    assert operands
    assert not any(isinstance(operand, sqlglot.exp.Predicate) for operand in operands)
