"""The native kernel inside DuckDB and Spark."""

import os
import pickle
import platform
import subprocess
import sys
from decimal import Decimal

import duckdb
import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import servers
from support.checks import open_sql_session, parametrize_engines
from support.models import get_fitted_model, get_fixture_params, make_numeric_data
from support.paths import SUPPORT_DIRECTORY
from support.sql_models import fit_on_every_column_type

import treec
from treec.driver import build_ir
from treec.options import Options, ScoringOptions
from treec.runtime import library
from treec.runtime.udf.binding import Binder

every_udf_engine = parametrize_engines("duckdb", "spark")
SPARK_FULL_MARKS = [pytest.mark.full, pytest.mark.xdist_group("spark")]
duckdb_and_spark_if_full = pytest.mark.parametrize(
    "engine", ["duckdb", pytest.param("spark", marks=SPARK_FULL_MARKS)]
)


@pytest.fixture(autouse=True)
def set_spark_worker_python(monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)


def score_with_udf(engine, model, table, **options):
    """Return the UDF results for an Arrow table or a DataFrame, in row order."""
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    with open_sql_session(engine) as session:
        connection = session.connection
        if engine == "spark":
            data = connection.createDataFrame(table).coalesce(1)
            return treec.score_spark(model, data, **options).toArrow()
        treec.register_duckdb(model, connection, **options)
        connection.register("input_rows", table)
        return pa.table(connection.sql("SELECT unnest(model_all(input_rows)) FROM input_rows"))


def to_named_frame(X):
    """Convert X to a dense DataFrame, naming unnamed columns x0, x1 and so on."""
    if hasattr(X, "toarray"):
        X = X.toarray()
    frame = pd.DataFrame(X).infer_objects()
    return frame.rename(columns=lambda name: f"x{name}" if isinstance(name, int) else name)


def assert_matches_model(actual, model, X):
    assert actual["prediction"].to_pylist() == model.predict(X).tolist()
    if hasattr(model, "classes_"):
        probabilities = [actual[f"proba_{label}"] for label in model.classes_]
        np.testing.assert_array_equal(np.transpose(probabilities), model.predict_proba(X))


@pytest.mark.full
@pytest.mark.parametrize("name", get_fixture_params())
def test_udf_matches_predict_for_every_model(name):
    model, X = get_fitted_model(name)
    rows = to_named_frame(X)
    expected = treec.predict(model, rows, example=X)
    actual = score_with_udf("duckdb", model, rows, example=X)
    if name in ("xgboost-sparse", "lightgbm-integers"):
        # The source model predicts differently for a DataFrame than for X. The UDF follows
        # `example`, whereas `treec.predict` follows the DataFrame that it receives.
        assert_matches_model(actual, model, X)
        assert expected["prediction"].tolist() == model.predict(rows).tolist()
    else:
        assert actual.to_pydict() == expected.to_dict("list")


@every_udf_engine
def test_columns_are_matched_by_name(engine):
    model, X = get_fitted_model("encoder-infrequent")
    table = X.rename(columns={"age": "Age `in` years.", "town": "TOWN"}).iloc[:, ::-1]
    actual = score_with_udf(engine, model, table, column_map={"age": "Age `in` years."})
    assert_matches_model(actual, model, X)


@duckdb_and_spark_if_full
def test_udf_reads_every_column_type(engine):
    model, X, values_by_column = fit_on_every_column_type()
    arrow_types = {"integer": pa.int32(), "real": pa.float32(), "decimal": pa.decimal128(18, 9)}
    table = pa.table(
        {name: pa.array(values, arrow_types.get(name)) for name, values in values_by_column.items()}
    )
    assert isinstance(table["decimal"].drop_null()[0].as_py(), Decimal)
    assert_matches_model(score_with_udf(engine, model, table), model, X)


@duckdb_and_spark_if_full
def test_float_columns_are_scored_as_float32(engine):
    X, score = make_numeric_data(dtype=np.float32)
    X = pd.DataFrame(X, columns=list("abcde"))
    model = make_pipeline(StandardScaler(), RandomForestRegressor(5, random_state=0))
    model.fit(X[:400].astype(float), score[:400])
    X_float64 = X.astype(float)
    assert (model.predict(X) != model.predict(X_float64)).any()
    assert_matches_model(score_with_udf(engine, model, X), model, X)
    assert_matches_model(score_with_udf(engine, model, X, input_dtype="float64"), model, X_float64)


@duckdb_and_spark_if_full
def test_invalid_row_fails_query_or_yields_null(engine):
    model, X = get_fitted_model("gb-multiclass")
    table = pd.DataFrame(X[:3], columns=list("abcde"))
    table.loc[1, "c"] = np.nan
    with pytest.raises(
        Exception, match="A row has no value in column 'x2', where the model refuses"
    ):
        score_with_udf(engine, model, table)
    valid_row, null_row, _ = score_with_udf(engine, model, table, on_invalid="null").to_pylist()
    assert valid_row["prediction"] == model.predict(X[:1])[0]
    assert set(null_row.values()) == {None}


@every_udf_engine
def test_incompatible_tables_and_options_are_rejected(engine):
    model, X = get_fitted_model("encoder-infrequent")
    for table, options, message in [
        (X.rename(columns={"age": "ages"}), {}, "no column 'age'. Is it 'ages'"),
        (X.assign(age="old"), {}, "takes numbers in column 'age', which has the type"),
        (X.assign(town=1), {}, "takes strings in column 'town'"),
        (X, {"column_map": {"age": "fares"}}, "Unknown table column 'fares'"),
        (X, {"dialect": "sqlite"}, "Unknown option 'dialect'"),
    ]:
        with pytest.raises((treec.TreecError, duckdb.Error), match=message):
            score_with_udf(engine, model, table, **options)


def test_duckdb_accepts_positional_columns_on_multiple_threads():
    model, X = get_fitted_model("encoder-infrequent")
    connection = duckdb.connect(config={"threads": 4})
    connection.register("input_rows", X.assign(id=range(len(X))))
    connection.execute("CREATE TABLE people AS SELECT input_rows.* FROM input_rows, range(1200)")
    treec.register_duckdb(get_fitted_model("gb-huber")[0], connection, "churn")
    treec.register_duckdb(model, connection, "churn")
    query = f"SELECT DISTINCT id, churn({', '.join(X)}) FROM people ORDER BY id"
    assert connection.execute(query).fetchall() == list(enumerate(model.predict(X)))
    with pytest.raises(duckdb.Error, match="takes 6 columns, and got 2"):
        connection.execute("SELECT churn(age, town) FROM people").fetchall()
    with pytest.raises(treec.TreecError, match="already has a function round"):
        treec.register_duckdb(model, connection, "round")


@parametrize_engines("spark")
def test_spark_keeps_columns_of_any_type(engine):
    model, X = get_fitted_model("encoder-infrequent")
    table = X.assign(**{"a.b": [[1, 2]] * len(X), "prediction": pd.Timestamp("2020-01-02").date()})
    actual = score_with_udf(engine, model, table, keep=["a.b", "prediction", "fare"])
    assert actual.select(range(3)).to_pydict() == table[actual.column_names[:3]].to_dict("list")
    assert actual["prediction_1"].to_pylist() == model.predict(X).tolist()


@pytest.mark.parametrize("name", ["encoder-infrequent", "catboost-combinations"])
def test_worker_of_another_architecture_needs_no_compiler(name, monkeypatch):
    get_fixture_params()
    model, X = get_fitted_model(name)
    table = pa.Table.from_pandas(X, preserve_index=False)
    binder = Binder(model, Options(example=X), ScoringOptions(), build_ir)
    scorer, used_columns, _ = binder.bind_by_name(table.schema)
    payload = pickle.dumps(scorer)
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    monkeypatch.setattr(library, "_unpickled_libraries", {})
    monkeypatch.setenv("CC", "absent")
    with pytest.warns(UserWarning, match="No build of the model fits"):
        unpickled_scorer = pickle.loads(payload)
    labels, *probabilities = unpickled_scorer.score_columns(
        table.select(used_columns).columns, len(X)
    )
    assert labels.to_pylist() == model.predict(X).tolist()
    np.testing.assert_allclose(np.transpose(probabilities), model.predict_proba(X), rtol=1e-12)


@pytest.mark.parametrize("mode", ["cluster", pytest.param("connect", marks=pytest.mark.full)])
def test_spark_scores_in_separate_processes(mode, tmp_path):
    servers.get_engine_url("spark")
    model, X = get_fitted_model("encoder-infrequent")
    joblib.dump(model, tmp_path / "model.joblib")
    X.assign(id=range(len(X))).to_parquet(tmp_path / "rows.parquet", index=False)
    script = SUPPORT_DIRECTORY / "spark_job.py"
    run_options = {"cwd": tmp_path, "env": os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}}
    process = subprocess.run([sys.executable, script, mode], capture_output=True, **run_options)
    assert process.returncode == 0, process.stderr.decode()[-4000:]
    actual = pd.read_parquet(tmp_path / "scored.parquet").sort_values("id")
    assert_matches_model(pa.table(actual), model, X)
    if mode == "cluster":
        broadcast_message = f"Started reading broadcast variable {int(process.stdout.split()[-1])} "
        logs = [path.read_text() for path in tmp_path.glob("home/work/*/*/stderr")]
        assert [log.count(broadcast_message) for log in logs] == [1, 1]
