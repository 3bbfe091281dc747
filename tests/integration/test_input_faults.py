"""Inputs and objects on which treec once predicted differently from the source model."""

import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import treec


def build_diamonds(row_count=2000):
    """Return a table with the columns and the few decimals of a typical data set."""
    rng = np.random.default_rng(0)
    carat = rng.gamma(3, 0.27, row_count).round(2) + 0.2
    sizes = {
        name: (scale * np.cbrt(carat) + rng.normal(0, 0.05, row_count)).round(2)
        for name, scale in {"x": 6.4, "y": 6.4, "z": 4.0}.items()
    }
    return pd.DataFrame(
        {
            "carat": carat.round(2),
            "cut": rng.choice(["Fair", "Good", "Ideal", "Premium"], row_count),
            "depth": rng.normal(61.7, 1.4, row_count).round(1),
            "table": rng.normal(57, 2, row_count).round(),
            **sizes,
            "price": (4000 * carat**1.6 * rng.lognormal(0, 0.3, row_count)).round(),
        }
    )


DIAMONDS = build_diamonds()
X = DIAMONDS[["carat", "depth", "table", "x", "y", "z"]]
y = DIAMONDS["price"].to_numpy()


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit_scaled_booster(rows):
    return make_pipeline(StandardScaler(), xgboost.XGBRegressor(n_estimators=30)).fit(rows, y)


def assert_python_exact_or_rejected(model, rows):
    try:
        source = treec.compile(model, "python", name="m").files["m.py"]
    except treec.TreecError:
        return
    namespace = {}
    exec(source, namespace)
    assert_array_equal(namespace["predict_batch"](rows.to_dict("records")), model.predict(rows))


def test_native_ignores_later_refit():
    rows = X.astype({"table": int})
    model = RandomForestRegressor(5, random_state=0).fit(rows[:1000], y[:1000])
    expected, predictor = model.predict(rows), treec.native(model)
    model.fit(rows[1000:], y[1000:])
    assert_array_equal(predictor.predict(rows), expected)


def test_native_matches_source_on_polars_float32():
    rows = pl.from_pandas(X.astype("float32"))
    model = fit_scaled_booster(rows)
    assert_array_equal(treec.native(model).predict(rows), model.predict(rows))


def test_duckdb_function_matches_source_on_float_and_smallint():
    rows = X.astype("float32").astype({"table": "int16"})
    model, connection = fit_scaled_booster(rows), duckdb.connect()
    connection.register("t", rows)
    treec.register_duckdb(model, connection)
    assert_array_equal(connection.sql("SELECT model(t) p FROM t").df().p, model.predict(rows))


def test_native_matches_integer_column_labels_by_name():
    rows = X.set_axis(range(2024, 2018, -1), axis=1)
    model = CatBoostRegressor(20, verbose=0).fit(rows, y)
    rows = rows.sort_index(axis=1)
    assert_array_equal(treec.native(model).predict(rows), model.predict(rows))


def test_native_distinguishes_none_from_nan():
    index = np.arange(len(X)) % 3
    encoder = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    model = make_pipeline(encoder, DecisionTreeRegressor())
    model.fit(
        pd.DataFrame({"c": np.array(["a", "b", np.nan], object)[index]}, dtype=object), index == 1
    )
    rows = pd.DataFrame({"c": ["a", "b", None]}, dtype=object)
    assert_array_equal(treec.native(model).predict(rows), model.predict(rows))


def test_compile_accepts_boolean_column_with_missing_values():
    rows = pd.DataFrame({"member": [True, False, np.nan] * 10, "town": ["a", "b", "a"] * 10})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeRegressor())
    model.fit(rows, [0, 1, 2] * 10)
    assert_array_equal(treec.native(model).predict(rows), model.predict(rows))


def test_compile_does_not_guess_lightgbm_category_columns():
    rng = np.random.default_rng(0)
    grade = pd.Categorical(rng.choice([10, 20, 30, 40], 2000), ordered=True)
    rows = pd.DataFrame({"grade": grade, "shop": rng.integers(0, 4, 2000)})
    target = rows.grade.astype(int) + 50 * (rows.shop == 2)
    model = LGBMRegressor(n_estimators=30, verbose=-1).fit(
        rows, target, categorical_feature=["shop"]
    )
    assert_python_exact_or_rejected(model, rows)


def test_registered_cross_column_step_is_exact_or_rejected():
    def double_if_flagged(frame):
        return frame.assign(carat=frame.carat.where(frame.is_pair == 0, frame.carat * 2))

    rows = X[["carat"]].assign(is_pair=X.depth > 62.5)
    model = make_pipeline(
        FunctionTransformer(double_if_flagged), LGBMRegressor(n_estimators=15, verbose=-1)
    )
    treec.register(double_if_flagged)
    assert_python_exact_or_rejected(model.fit(rows, y), rows)


@pytest.mark.parametrize("seed", range(4))
def test_lightgbm_is_exact_on_sparse_rows_with_negative_values(seed):
    """LightGBM reads -1.0000000180025095e-35 as 0 in a dense row, and as itself in a sparse row."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "town": rng.choice([f"t{i}" for i in range(20)], 900),
            "gain": rng.normal(size=900).round(2),
        }
    )
    preprocessor = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(preprocessor, LGBMClassifier(n_estimators=30, verbose=-1))
    assert treec.verify(model.fit(rows, rows.gain + rng.normal(size=900) > 0), "python", rows).ok


def test_native_accepts_sparse_rows_for_named_booster():
    frame = pd.get_dummies(DIAMONDS.drop(columns="price"))
    matrix = sparse.csr_matrix(frame.to_numpy(float))
    booster = xgboost.train({}, xgboost.DMatrix(matrix, y, feature_names=list(frame)), 10)
    assert_array_equal(treec.native(booster).predict(matrix), booster.inplace_predict(matrix))


def test_predict_keeps_frame_index():
    rows, model = X.sample(frac=1, random_state=0), DecisionTreeRegressor().fit(X, y)
    assert_array_equal(
        rows.assign(p=treec.predict(model, rows)["prediction"]).p, model.predict(rows)
    )


def test_trained_pipeline_agrees_with_predict_on_padded_categories():
    frame = pd.DataFrame({"job": [" Private", " Gov", " Self"] * 100})
    frame.assign(label=np.where(frame.job == " Gov", "a", "b")).to_csv("rows.csv", index=False)
    model = treec.train("rows.csv", "label").model
    assert_array_equal(
        model.predict(pd.read_csv("rows.csv")), treec.predict(model, "rows.csv")["prediction"]
    )


def test_header_names_steps_skipped_by_from_step():
    step = FunctionTransformer(lambda frame: frame.assign(carat=frame.carat / frame.depth))
    model = make_pipeline(step, DecisionTreeRegressor(max_depth=1)).fit(X, y)
    files = treec.compile(model, "sql", name="m", from_step="decisiontreeregressor").files
    assert "functiontransformer" in files["m.sql"]


def test_catboost_model_loaded_from_onnx_does_not_crash():
    CatBoostRegressor(4, depth=3, verbose=0).fit(X.to_numpy(), y).save_model(
        "m.onnx", format="onnx"
    )
    script = """
import catboost, treec
try: treec.compile(catboost.CatBoost().load_model("m.onnx", format="onnx"), "python")
except treec.TreecError: pass
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
