"""`treec.predict`: file formats, output columns and error messages."""

import io
import subprocess
import sys

import duckdb
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support.checks import run_cli_subprocess
from support.models import get_fitted_model, get_fixture_params, make_mixed_data, make_numeric_data

import treec
from treec.data import delimited

X, SCORE = make_mixed_data(gaps=False)
X = X.assign(id=[f"{row:04}" for row in range(len(X))])


def fit_pipeline(estimator):
    preprocessor = make_column_transformer(
        (OneHotEncoder(), ["town", "sex"]), ("passthrough", ["age", "fare"])
    )
    return make_pipeline(preprocessor, estimator).fit(X, np.where(SCORE > 0, "yes", "no"))


@pytest.fixture(scope="module")
def model():
    return fit_pipeline(RandomForestClassifier(5, max_depth=5, random_state=0))


@pytest.fixture
def csv_path(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 512)  # more batches than are read ahead
    X.iloc[:, ::-1].drop(columns="note").to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def read_predictions(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    delimiter = "\t" if path.suffix == ".tsv" else ","
    # Read strings, since pandas 2 can parse a float with an error of one ulp.
    table = pd.read_csv(path, sep=delimiter, dtype=str)
    return table.assign(**{name: table[name].map(float) for name in table.columns[2:]})


@pytest.mark.parametrize("output_name", ["out.csv", "out.tsv", "out.parquet"])
@pytest.mark.parametrize("input_format", ["csv", "parquet", "xlsx", "csv.gz", "frame"])
def test_every_format_gives_source_predictions_in_row_order(
    input_format, output_name, model, csv_path, tmp_path
):
    data = {"csv": csv_path, "frame": X}.get(input_format, csv_path.with_suffix(f".{input_format}"))
    writers = {"parquet": X.to_parquet, "xlsx": X.to_excel, "csv.gz": X.to_csv}
    if input_format in writers:
        writers[input_format](data)
    assert treec.predict(model, data, tmp_path / output_name, keep="id", threads=3).rows == len(X)
    actual = read_predictions(tmp_path / output_name)
    assert list(actual) == ["id", "prediction", "proba_no", "proba_yes"]
    assert actual["id"].tolist() == X["id"].tolist()
    assert actual["prediction"].tolist() == model.predict(X).tolist()
    np.testing.assert_array_equal(actual.iloc[:, 2:], model.predict_proba(X))


@pytest.mark.parametrize("output", ["prediction", "raw"])
@pytest.mark.parametrize("output_count", [1, 2])
def test_output_columns_match_sql_target(output_count, output):
    feature_matrix, score = make_numeric_data()
    data = pd.DataFrame(feature_matrix, columns=["a", "b", "c", "d", "prediction"])
    labels = np.stack([score > 0, score > 1], axis=1)[:, :output_count].squeeze().astype(int)
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(data, labels)
    options = {"keep": ["prediction"], "output": output}
    with duckdb.connect() as connection:
        connection.register("data", data)
        expected = connection.sql(treec.compile(model, "sql", **options).files["model.sql"]).df()
    pd.testing.assert_frame_equal(
        treec.predict(model, data, **options), expected, check_dtype=False
    )


def test_raw_output_matches_decision_function(csv_path):
    model = fit_pipeline(GradientBoostingClassifier(n_estimators=5))
    actual = treec.predict(model, csv_path, output="raw")
    assert actual["raw"].tolist() == model.decision_function(X).tolist()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("fare", "free", r"Row 650 \(line 652 of rows.csv\) has 'free' in column 'fare'"),
        ("town", "Rome", r"Row 650 \(line 652 of rows.csv\) has 'Rome' in column 'town'"),
    ],
)
def test_invalid_row_in_late_batch_preserves_existing_output(
    column, value, message, model, csv_path, tmp_path
):
    X_invalid = X.astype(object)
    X_invalid.loc[650, column] = value
    X_invalid.to_csv(csv_path, index=False)
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(treec.TreecError, match=message):
        treec.predict(model, csv_path, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"rows.csv", "out.csv"}


@pytest.mark.parametrize(
    ("strategy", "columns"), [("mean", ["fare", "age"]), ("most_frequent", ["fare", "sex"])]
)
def test_string_in_imputed_numeric_column_is_reported(strategy, columns, csv_path):
    encoder = make_column_transformer((OneHotEncoder(), slice(1, None)), remainder="passthrough")
    imputer = make_column_transformer((SimpleImputer(strategy=strategy), columns))
    model = make_pipeline(imputer, encoder, DecisionTreeClassifier()).fit(X, SCORE > 0)
    X.assign(fare=X["fare"].astype(object).mask(X.index == 1, "free")).to_csv(csv_path, index=False)
    with pytest.raises(treec.TreecError, match=r"line 3 of rows.csv\) has 'free' in column 'fare'"):
        treec.predict(model, csv_path)


def test_invalid_rows_yield_null_with_on_invalid_null(model, csv_path):
    X.assign(town=X["town"].mask(X.index == 1, "Rome")).to_csv(csv_path, index=False)
    buffer = io.BytesIO()
    summary = treec.predict(model, csv_path, buffer, keep="id", on_invalid="null")
    lines = buffer.getvalue().decode().splitlines()
    assert [line for line in lines if ",," in line] == ["0001,,,"]
    assert len(lines) == len(X) + 1
    assert "such as 'Rome'" in summary.notes[0]


def test_unknown_category_note_shows_similar_known_category(model, csv_path):
    X.assign(town=X["town"].replace("Zürich", "ZÜRICH")).to_csv(csv_path, index=False)
    note, _ = treec.predict(model, csv_path, on_invalid="null").attrs["notes"]
    assert "such as 'ZÜRICH', though it knows 'Zürich'" in note


def test_explicit_column_names_are_never_matched_by_position():
    model = DecisionTreeClassifier().fit([[0, 1], [1, 0]], [0, 1])
    with pytest.raises(treec.TreecError, match="no column 'a'"):
        treec.predict(model, pd.DataFrame({"b": [0], "other": [1]}), columns=["a", "b"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "rows.csv"}, "is an input"),
        ({"out": "link.csv"}, "is an input"),
        ({"out": "absent/out.csv"}, "no directory"),
        ({"out": "out.doc"}, ".csv, .tsv or .parquet"),
        ({"keep": "idd"}, "Did you mean 'id'"),
        ({"data": X.drop(columns="fare")}, "no column 'fare'"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_invalid_arguments_are_rejected(options, message, model, csv_path, monkeypatch):
    monkeypatch.chdir(csv_path.parent)
    csv_path.with_name("link.csv").symlink_to(csv_path)
    with pytest.raises(treec.TreecError, match=message):
        treec.predict(model, **{"data": csv_path, **options})


def test_command_prints_only_csv(model, csv_path, tmp_path):
    joblib.dump(model, tmp_path / "m.joblib")
    process = run_cli_subprocess("predict", tmp_path / "m.joblib", csv_path)
    assert (process.returncode, process.stderr) == (0, "")
    assert (
        pd.read_csv(io.StringIO(process.stdout))["prediction"].tolist() == model.predict(X).tolist()
    )


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_is_bounded(model, csv_path, tmp_path):
    header, body = csv_path.read_bytes().split(b"\n", 1)
    with csv_path.open("wb") as file:
        file.writelines([header + b"\n", *[body] * 15_000])
    joblib.dump(model, tmp_path / "m.joblib")
    script = (
        "import treec; print(treec.predict('m.joblib', 'rows.csv', open('/dev/null', 'wb')).rows);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    stdout = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    csv_path.unlink()
    row_count, peak_kilobytes = map(int, stdout.split())
    assert row_count == 15_000 * len(X)
    assert peak_kilobytes * 1024 < 500e6


@pytest.mark.full
@pytest.mark.parametrize(
    "name", [parameter.values[0] for parameter in get_fixture_params() if not parameter.marks]
)
def test_saved_table_matches_native_predictions_for_every_model(name, tmp_path):
    model, data = get_fitted_model(name)
    if isinstance(data, pd.DataFrame):
        data.to_parquet(tmp_path / "rows.parquet")
    actual = treec.predict(model, tmp_path / "rows.parquet" if hasattr(data, "columns") else data)
    expected = treec.native(model).predict(data).reshape(data.shape[0], -1)
    np.testing.assert_array_equal(actual.filter(like="prediction"), expected)
