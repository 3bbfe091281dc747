"""Test bodies that run on the default engines and again on real MySQL servers."""

import joblib
import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import treec
from support.checks import assert_exact, compile_to_sql, open_sql_session, run_cli_subprocess
from support.models import get_fitted_model, make_numeric_data
from support.sql_models import (
    SIMILAR_STRINGS,
    SPECIAL_STRINGS,
    fit_1200_trees,
    fit_on_every_column_type,
)
from support.sql_tables import create_restricted_user, create_table, open_indexed_table
from treec.targets.sql.dialects import DIALECTS


def check_every_column_type(engine, form):
    model, X, values_by_column = fit_on_every_column_type()

    def format_literal(value):
        if isinstance(value, float):
            return DIALECTS[engine].format_number(value)
        return "NULL" if value is None else str(value)

    rows = [list(map(format_literal, row)) for row in zip(*values_by_column.values(), strict=True)]
    sql_text = compile_to_sql(model, engine, form=form)
    with open_sql_session(engine) as session:
        create_table(session, engine, {name: name for name in values_by_column}, rows)
        session.prepare(sql_text)
        actual = session.query(sql_text if form == "select" else f"SELECT {sql_text} FROM data")
    assert [value for (value,) in actual] == model.predict(X).tolist()


def check_non_numeric_string_is_invalid_rather_than_zero(engine):
    model, _ = get_fitted_model("gb-huber")
    column_types = {"x0": "text", "x1": "integer", "x2": "integer", "x3": "double", "x4": "text"}
    rows = [[f"'{string}'", "50", "0", "1e6", "'0.5'"] for string in ("1.5", "", "n/a", "1,5")]
    with open_sql_session(engine) as session:
        create_table(session, engine, column_types, rows)
        actual = session.query(compile_to_sql(model, engine))
    assert actual == [(model.predict([[1.5, 50, 0, 1e6, 0.5]])[0],), *[(None,)] * 3]


def check_strings_are_compared_and_returned_exactly(engine, optimize):
    categories = (SIMILAR_STRINGS + SPECIAL_STRINGS) * 2
    X = pd.DataFrame({"word": categories})
    encoder = OneHotEncoder(handle_unknown="ignore")
    forest = RandomForestClassifier(2, bootstrap=False, random_state=0)
    model = make_pipeline(encoder, forest).fit(X, categories[::-1])
    assert_exact(model, engine, X, optimize=optimize)


def check_numeric_enum_is_read_by_value(engine):
    X = pd.DataFrame({"size": [10.0, 20.0, 30.0]})
    model = DecisionTreeRegressor().fit(X, [1.0, 2.0, 3.0])
    enum_type = "Enum('10', '20', '30')"
    with open_sql_session(engine) as session:
        session.query(f"CREATE TEMPORARY TABLE data (size {enum_type})")
        session.query("INSERT INTO data VALUES ('10'), ('20'), ('30')")
        assert session.query(compile_to_sql(model, engine)) == [(1.0,), (2.0,), (3.0,)]


def check_float_literals_round_trip(engine):
    rng = np.random.default_rng(0)
    dialect = DIALECTS[engine]
    batch_size = 1100
    value_count = 25_000 if engine == "sqlite" else 500
    values = rng.integers(-(2**63), 2**63, value_count).view(np.float64)
    edge_values = [0.0, 5e-324, -5e-324, 2.2250738585072014e-308, 1.7976931348623157e308, 1e22]
    if dialect.infinity:
        edge_values += [np.inf, -np.inf]
    values = [
        *values[~np.isnan(values)].tolist(),
        *rng.normal(size=value_count).tolist(),
        *edge_values,
    ]
    with open_sql_session(engine) as session:
        for start in range(0, len(values), batch_size):
            expected = tuple(values[start : start + batch_size])
            columns = (
                f"{dialect.format_number(value)} AS c{index}"
                for index, value in enumerate(expected)
            )
            (actual,) = session.query(f"SELECT {', '.join(columns)}")
            assert actual == expected
            assert {type(value) for value in actual} == {float}


def check_special_column_names_and_labels(engine, form):
    names = ["a.b", "a_b", "A_B", "select", "1st", "年龄", 'q"', "q'", "b`", "s\\", "n\nl", "*/"]
    names += ["x" * 70 + "1", "x" * 70 + "2", "é" * 40, "end ", "😀", "%s", "{{ x }}", "{#"]
    names += ["prediction", "sum_0", "accepted", "source", "leaf_0", "fence", "readable"]
    names += ["-- a", "/* a", "${env:HOME}", "$$", "a;\nGO\n", "?", ":a", "\r"]
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, len(names))).round(1), columns=names)
    labels = rng.choice(["y" * 70 + "1", "y" * 70 + "2", "Y", "y", "y ", "${env:HOME}"], len(X))
    model = RandomForestClassifier(3, max_depth=5, random_state=0).fit(X, labels)
    assert_exact(model, engine, X, probes=200, keep=["select", "id", "prediction"], form=form)


def check_1200_trees_are_exact(engine, accumulator_kind):
    assert_exact(fit_1200_trees(accumulator_kind), engine, probes=50)


def check_tree_of_depth_60_is_exact(engine, optimize):
    X = np.where(np.eye(61) == 1, [np.nan, 1] * 30 + [-1], 0)
    model = DecisionTreeRegressor().fit(X, 1.5 ** np.arange(61))
    assert model.get_depth() == 60
    assert_exact(model, engine, X, probes=200, optimize=optimize)


def check_scores_that_overflow_exp(engine):
    X, score = make_numeric_data()
    for labels in (score > 0, np.digitize(score, [-1, 1])):
        model = GradientBoostingClassifier(n_estimators=2, learning_rate=900, max_depth=2)
        assert np.abs(model.fit(X, labels).decision_function(X)).max() > 800
        assert_exact(model, engine, X, probes=50)


def check_view_and_function_with_mapped_columns(engine):
    model, X = get_fitted_model("encoder-infrequent")
    column_map = {"age": "Age in years", "town": "city"}
    with open_indexed_table(engine, X.rename(columns=column_map)) as (session, schema):
        options = {"table": f"{schema}.people", "column_map": column_map, "keep": "id"}
        session.query(compile_to_sql(model, engine, form="view", name=f"{schema}_view", **options))
        actual = session.query(f"SELECT * FROM {schema}_view ORDER BY id")
        expected = zip(range(len(X)), model.predict(X), *model.predict_proba(X).T, strict=True)
        assert actual == list(expected)
        if engine == "sqlite":
            return
        quoted_names = {
            name: session.dialect.quote_identifier(column_map.get(name, name)) for name in X
        }
        arguments = ", ".join((quoted_names | {"note": "NULL"}).values())  # the model drops `note`
        for result, column_index in (("prediction", 1), ("proba_low", 3)):
            name = f"{schema}_{result}"
            sql_text = compile_to_sql(model, engine, form="function", name=name, result=result)
            session.prepare(sql_text)
            session.query(sql_text)
            function_results = session.query(
                f"SELECT {name}({arguments}) FROM {schema}.people ORDER BY id"
            )
            assert function_results == [(row[column_index],) for row in actual]


def check_filtered_view_uses_index_and_evaluates_trees_once(engine):
    model, X = get_fitted_model("randomized-search")
    with open_indexed_table(engine, X.iloc[np.arange(5000) % len(X)]) as (session, schema):
        analyze_command = "ANALYZE TABLE" if engine == "mysql" else "ANALYZE"
        session.query(f"{analyze_command} {schema}.people")
        sql_text = compile_to_sql(
            model, engine, form="view", name=schema, table=f"{schema}.people", keep="id"
        )
        session.query(sql_text)
        query = f"SELECT * FROM {schema} WHERE id = 77"
        assert [row[:2] for row in session.query(query)] == [(77, model.predict(X[77:78])[0])]
        if engine == "mysql":
            plan = session.query(f"EXPLAIN FORMAT = TRADITIONAL {query}")
            (scan,) = [row for row in plan if row[2] == "source"]
            assert {"ref", "by_id"} <= set(scan)
            assert len(plan) > sql_text.count("HAVING TRUE") > 0
        else:
            plan = "\n".join(line for (line,) in session.query(f"EXPLAIN VERBOSE {query}"))
            assert "Index Scan using by_id" in plan
            assert plan.count("Subquery Scan") == sql_text.count("AS fence") > 0


def check_1200_trees_in_each_form(engine):
    model = fit_1200_trees("float64")
    _, X = get_fitted_model("gb-huber")
    assert_exact(model, engine, probes=50, form="view")
    if engine != "mysql":
        assert_exact(model, engine, probes=50, form="expression")
    if engine != "sqlite":
        with open_sql_session(engine) as session:
            session.query(compile_to_sql(model, engine, form="function", name="many_trees"))
            arguments = ", ".join(map(session.dialect.format_number, X[0].tolist()))
            assert session.query(f"SELECT many_trees({arguments})") == [(model.predict(X[:1])[0],)]


def check_verify_needs_only_temporary_tables(engine, tmp_path):
    url, table = create_restricted_user(engine)
    model, _ = get_fitted_model("encoder-infrequent")
    joblib.dump(model, tmp_path / "unsaved.joblib")  # a name that no other test on the server has
    options = {"target": "sql", "dialect": engine, "table": table, "form": "view", "keep": "id"}
    treec.compile(model, name="unsaved", **options).save(tmp_path)
    arguments = [f"--{name}={value}" for name, value in options.items()]
    process = run_cli_subprocess(
        "verify", "unsaved.joblib", *arguments, "--files=.", "--connect", url, cwd=tmp_path
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert f"sql ({engine}): exact" in process.stdout
    assert "s3cr" not in process.stdout
    with open_sql_session(engine) as session:
        assert session.query(f"SELECT * FROM {table}") == [(7,)]
        view_lookup = "SELECT 1 FROM information_schema.tables WHERE table_name = 'unsaved'"
        assert session.query(view_lookup) == []
