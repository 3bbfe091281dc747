"""Facts that a model does not record, a predictor's snapshot and cache, and the self-check."""

import pickle
from dataclasses import replace

import duckdb
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor
from support.checks import compile_python_module

import treec
from treec import driver
from treec.runtime import variants

ROW_COUNT = 1200
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(0, 900, (ROW_COUNT, 4)) / 100, columns=list("abcd"))
X["d"] = X["d"].round()
y = RNG.normal(size=ROW_COUNT)


def fit_tree(*steps, rows=X):
    return make_pipeline(*steps, DecisionTreeRegressor(random_state=0)).fit(rows[:300], y[:300])


def make_lightgbm():
    return LGBMRegressor(n_estimators=5, min_child_samples=2, verbose=-1, n_jobs=1)


def predict_generated(model, rows, **options):
    return compile_python_module(model, **options).predict_batch(rows.to_dict("records"))


@pytest.fixture
def build_ir_calls(monkeypatch):
    """Return a list that records the arguments of each call to `driver.build_ir`."""
    calls, build_ir = [], driver.build_ir

    def record_build_ir_call(*arguments, **keywords):
        calls.append(arguments)
        return build_ir(*arguments, **keywords)

    monkeypatch.setattr(driver, "build_ir", record_build_ir_call)
    return calls


def test_float32_fit_of_standard_scaler_needs_an_option():
    rows = X.astype("float32")
    model = fit_tree(StandardScaler(), rows=rows)
    assert (model.predict(rows) != model.predict(rows.astype(float))).any()
    with pytest.raises(treec.TreecError, match=r"float32 values in columns 'a'.*input_dtype="):
        treec.compile(model, "python")
    for dtype in ("float32", "float64"):
        expected = model.predict(rows.astype(dtype))
        assert_array_equal(predict_generated(model, rows, input_dtype=dtype), expected)
        assert_array_equal(treec.native(model).predict(rows.astype(dtype)), expected)


@pytest.mark.parametrize("seed", range(4))
def test_float64_fit_needs_no_option(seed):
    rng = np.random.default_rng(seed)
    columns = [rng.normal(size=(300, 40)), rng.normal(size=(300, 40)).round(2)]
    columns += [rng.integers(0, 10**6, (300, 5)) / 2, StandardScaler().fit_transform(columns[0])]
    assert treec.compile(fit_tree(StandardScaler(), rows=np.hstack(columns)), "sql").files


def test_recorded_float32_dtype_is_used_after_function_transformer():
    rows = X.astype("float32")
    model = fit_tree(FunctionTransformer(np.log1p), MinMaxScaler(), rows=rows)
    assert_array_equal(predict_generated(model, rows), model.predict(rows))


def test_assumption_names_only_the_affected_columns():
    steps = make_column_transformer((StandardScaler(), ["a", "c"]), remainder="passthrough")
    (assumption,) = treec.compile(fit_tree(steps), "python").assumptions
    assert "float64 in columns 'a', 'c'." in assumption
    assert not treec.compile(fit_tree(), "python").assumptions


@pytest.mark.parametrize("make_model", [HistGradientBoostingRegressor, make_lightgbm])
def test_text_file_for_a_float32_fit_needs_an_option(make_model, tmp_path):
    rows, path = X.astype("float32"), tmp_path / "rows.csv"
    model = make_model().fit(rows[:200], y[:200])
    rows.to_csv(path, index=False)
    with pytest.raises(treec.TreecError, match="input_dtype='float32'"):
        treec.predict(model, path)
    actual = treec.predict(model, path, input_dtype="float32")["prediction"]
    assert_array_equal(actual, model.predict(rows))
    model.fit(X, y)
    assert_array_equal(treec.predict(model, path)["prediction"], model.predict(X))


@pytest.mark.parametrize("feature_type", ["one-hot", "continuous"])
@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_sparse_fit_of_xgboost_needs_an_option(feature_type, tree_method):
    dense = np.eye(12)[X["d"].astype(int)]
    if feature_type == "continuous":
        dense = sparse.random(ROW_COUNT, 12, density=0.1, random_state=0).toarray()
    target, frame = dense @ np.arange(12), pd.DataFrame(dense).add_prefix("x")
    model = xgboost.XGBRegressor(n_estimators=8, tree_method=tree_method, n_jobs=1)
    expected = model.fit(sparse.csr_matrix(dense), target).predict(sparse.csr_matrix(dense))
    with pytest.raises(treec.TreecError, match=r"sparse matrix.* missing=0 .* missing=nan"):
        treec.compile(model, "python")
    assert_array_equal(predict_generated(model, frame, missing=0), expected)
    assert_array_equal(predict_generated(model, frame, missing=np.nan), model.predict(dense))
    assert_array_equal(treec.native(model).predict(sparse.csr_matrix(dense)), expected)
    assert_array_equal(predict_generated(model.fit(dense, target), frame), model.predict(dense))


def test_lightgbm_category_columns_are_inferred_or_specified():
    grade = pd.Categorical(RNG.choice([10, 20, 30, 40], ROW_COUNT), ordered=True)
    rows = pd.DataFrame({"grade": grade, "shop": RNG.integers(0, 4, ROW_COUNT)})
    target = rows.grade.astype(int) + 50 * (rows.shop == 2)
    model = make_lightgbm().fit(rows, target, categorical_feature=["shop"])
    with pytest.raises(treec.TreecError, match="category_columns="):
        treec.compile(model, "python")
    for options in ({"category_columns": ["grade"]}, {"example": rows[:2]}):
        assert_array_equal(predict_generated(model, rows, **options), model.predict(rows))
    assert_array_equal(treec.native(model).predict(rows), model.predict(rows))

    rows = rows.assign(shop=rows.shop * 100)  # these cannot be codes, so one assignment remains
    model = make_lightgbm().fit(rows, target)
    assert_array_equal(predict_generated(model, rows), model.predict(rows))


def test_registered_step_is_checked_on_example_rows():
    def halve_where_flagged(frame):
        return frame.assign(a=frame.a.where(frame.d != len("seven"), frame.a / 2))

    def halve_values(frame):
        return frame / 2

    treec.register(halve_values)
    treec.register(halve_where_flagged)
    model = fit_tree(FunctionTransformer(halve_values))
    with pytest.raises(treec.TreecError, match=r"registered step.* example="):
        treec.compile(model, "python")
    assert_array_equal(treec.native(model).predict(X), model.predict(X))
    with pytest.raises(treec.TreecError, match="depends on other columns"):
        treec.compile(fit_tree(FunctionTransformer(halve_where_flagged)), "python", example=X)


def test_reordered_frame_is_rejected_where_the_source_ignores_names():
    reordered = X[list("bacd")]
    model = make_lightgbm().fit(X, y)
    assert (model.predict(reordered) != model.predict(X)).any()
    for score in (treec.native(model).predict, lambda rows: treec.predict(model, rows)):
        with pytest.raises(treec.TreecError, match="would read 'b' as 'a'"):
            score(reordered)
    scaled = make_pipeline(StandardScaler(), make_lightgbm()).fit(X, y)  # the scaler checks names
    assert_array_equal(treec.native(scaled).predict(reordered), scaled.predict(X))


def test_permuted_default_labels_are_rejected_for_catboost():
    rows = X.set_axis(range(4), axis=1)
    model = CatBoostRegressor(3, verbose=0, allow_writing_files=False).fit(rows, y)
    with pytest.raises(treec.TreecError, match="by label or by position"):
        treec.native(model).predict(rows[[1, 0, 2, 3]])


def test_verify_reports_nulls_that_generated_code_cannot_distinguish():
    rows = pd.DataFrame({"c": ["a", "b", "c", np.nan, "a"] * 60}, dtype=object)
    encoder = OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), encoder, DecisionTreeRegressor())
    model.fit(rows, rows.c.fillna("a") == "a")
    mixed = pd.DataFrame({"c": ["a", None, np.nan]}, dtype=object)
    assert len(set(model.predict(mixed[1:]))) == 2
    assert_array_equal(treec.native(model).predict(mixed), model.predict(mixed))
    assert treec.verify(model, "python", mixed, probes=0).results[0].wrong_rows == 1
    assert predict_generated(model, mixed[1:2], example=mixed[:2]) == model.predict(mixed[1:2])


def test_duckdb_matches_model_without_names_by_position():
    rows = X.assign(a=1.0).set_axis(["x1", "x2", "x3", "x4"], axis=1)
    model, connection = (
        HistGradientBoostingRegressor(max_iter=3).fit(rows.to_numpy(), y),
        duckdb.connect(),
    )
    connection.register("data", rows)
    treec.register_duckdb(model, connection)
    actual = connection.sql("SELECT model(data) AS p FROM data").df().p
    assert_array_equal(actual, model.predict(rows.to_numpy()))


def test_parquet_index_is_not_a_feature_column(tmp_path):
    rows, path = X.set_axis(pd.Index(X.index * 7 % 11, name="id")), tmp_path / "rows.parquet"
    rows.to_parquet(path)
    model = HistGradientBoostingRegressor(max_iter=3).fit(rows.to_numpy(), y)
    actual = treec.predict(model, path, keep=["id"])
    assert_array_equal(actual["prediction"], model.predict(rows.to_numpy()))
    assert_array_equal(actual["id"], rows.index)
    rows[list("bacd")].to_parquet(path)
    with pytest.raises(treec.TreecError, match="would read 'b' as 'a'"):
        treec.predict(make_lightgbm().fit(rows, y), path)


def test_lightgbm_with_pandas_categories_accepts_polars():
    rows = pd.DataFrame({"a": y.round(1), "c": pd.Categorical(np.where(X.a > 4, "u", "v"))})
    model = make_lightgbm().fit(rows, (rows.a >= 0) + 2 * (rows.c == "u"))
    assert_array_equal(treec.native(model).predict(pl.from_pandas(rows)), model.predict(rows))


def test_dropped_column_may_hold_lists():
    rows = X.assign(tags=[[1, 2]] * ROW_COUNT)
    model = fit_tree(make_column_transformer((StandardScaler(), ["a", "b"])), rows=rows)
    assert_array_equal(treec.predict(model, rows)["prediction"], model.predict(rows))


def test_verify_keeps_category_names_from_example():
    rows = pd.DataFrame({"c": [f"c{index % 9}" for index in range(300)]})
    model = CatBoostRegressor(
        3, verbose=0, allow_writing_files=False, cat_features=["c"], one_hot_max_size=9
    )
    model.fit(rows, np.arange(300) % 9)
    assert treec.verify(model, "sql", rows[:1], example=rows, probes=20).ok


def test_weight_on_polars_float32_is_rejected():
    rows = X.astype("float32")
    steps = make_column_transformer(("passthrough", ["a"]))
    steps.set_params(transformer_weights={"passthrough": -0.3}).set_output(transform="polars")
    with pytest.raises(treec.TreecError, match="transformer_weights over float32 columns"):
        treec.compile(fit_tree(steps, rows=rows), "python", example=rows)


def test_polars_int128_is_scored():
    rows = pl.from_pandas(X).cast({"d": pl.Int128})
    model = fit_tree(StandardScaler())
    assert_array_equal(treec.native(model).predict(rows), model.predict(rows))


def test_sparse_matrix_with_duplicate_entries_is_rejected():
    matrix = sparse.csr_matrix(([1.0, 2.0], [0, 0], [0, 2]), shape=(1, 4))
    with pytest.raises(treec.TreecError, match="sum_duplicates"):
        treec.native(fit_tree(rows=X.to_numpy())).predict(matrix)


def register_lossless_table():
    rows = X.assign(d=X.d > 4)
    model, connection = fit_tree(rows=rows), duckdb.connect()
    connection.execute("SET arrow_lossless_conversion = true")
    connection.register("data", pa.table(rows))
    treec.register_duckdb(model, connection)
    return connection, model.predict(rows)


@pytest.mark.parametrize(
    "arguments", ["a, b, c, d", pytest.param("data", marks=pytest.mark.requires("duckdb>=2"))]
)
def test_duckdb_accepts_boolean_under_lossless_conversion(arguments):
    connection, expected = register_lossless_table()
    assert_array_equal(connection.sql(f"SELECT model({arguments}) AS p FROM data").df().p, expected)


@pytest.mark.requires("duckdb<2")
def test_duckdb_1_rejects_boolean_in_a_row_under_lossless_conversion():
    connection, _ = register_lossless_table()
    with pytest.raises(duckdb.Error, match="corrupts the BOOLEAN column 'd'"):
        connection.sql("SELECT model(data) FROM data").fetchall()


def test_duckdb_rejects_a_null_that_would_change_the_dtype():
    rows = X.astype("float32").astype({"d": "Int16"})
    rows.loc[3, "d"] = None
    model, connection = fit_tree(StandardScaler()), duckdb.connect()
    connection.register("data", rows)
    treec.register_duckdb(model, connection)
    with pytest.raises(duckdb.Error, match="'d' has the type int16 and a null"):
        connection.sql("SELECT model(data) FROM data").fetchall()
    treec.register_duckdb(model, connection, example=rows)
    actual = connection.sql("SELECT model(data) AS p FROM data").df().p
    assert_array_equal(actual, model.predict(rows))


def test_snapshot_predicts_new_dtype_after_refit():
    rows = X.astype("float32")
    model = fit_tree(StandardScaler())
    expected, predictor, connection = model.predict(rows), treec.native(model), duckdb.connect()
    treec.register_duckdb(model, connection)
    model.fit(X[300:], y[300:])
    assert_array_equal(pickle.loads(pickle.dumps(predictor)).predict(rows), expected)
    assert_array_equal(predictor.predict(rows), expected)
    connection.register("data", rows)
    assert_array_equal(connection.sql("SELECT model(data) AS p FROM data").df().p, expected)


def test_snapshot_keeps_the_best_iteration_of_a_booster():
    parameters = {"verbose": -1, "num_threads": 1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(X.to_numpy(), y), 6)
    booster.best_iteration = 2
    rows = X.to_numpy().astype(int)
    expected, predictor = booster.predict(rows), treec.native(booster)
    booster.best_iteration = 5
    assert_array_equal(predictor.predict(rows), expected)


@pytest.mark.parametrize("model_name", ["forest", "scaled", "passthrough"])
def test_irrelevant_dtypes_do_not_rebuild_the_ir(model_name, build_ir_calls):
    steps = make_column_transformer((StandardScaler(), ["a"]), remainder="passthrough")
    rounded_rows = X.round()
    model = {
        "forest": RandomForestRegressor(2),
        "scaled": make_pipeline(SimpleImputer(), StandardScaler(), make_lightgbm()),
        "passthrough": make_pipeline(steps, make_lightgbm()),
    }[model_name].fit(rounded_rows, y)
    predictor = treec.native(model)
    for dtypes in ({"a": int}, {"b": "int32", "c": int}, {"b": "float32"}, {"d": "uint8"}, int):
        rows = rounded_rows.astype(dtypes)
        assert_array_equal(predictor.predict(rows), model.predict(rows))
    assert len(build_ir_calls) == 1


def test_cache_of_builds_is_bounded(build_ir_calls, monkeypatch):
    monkeypatch.setattr(variants, "MAX_BUILDS", 2)
    steps = make_column_transformer(*((StandardScaler(), [name]) for name in "abc"))
    model = fit_tree(steps)
    predictor = treec.native(model)
    for name in "abca":
        rows = X.astype({name: "float32"})
        assert_array_equal(predictor.predict(rows), model.predict(rows))
    assert len(build_ir_calls) == 5
    assert len(predictor._variants._builds) == 2


@pytest.mark.parametrize("fault", ["last-bit", "threshold", "missing"])
def test_self_check_detects_small_ir_error(fault, monkeypatch):
    rows = X.mask(X < 0.5)
    model, prune = HistGradientBoostingRegressor(max_iter=3).fit(rows, y), driver.passes.prune

    def corrupt_and_prune(model):
        forest, conditions = model.forest, model.conditions
        if fault == "last-bit":
            forest = replace(forest, value=np.nextafter(forest.value, np.inf))
        elif fault == "threshold":
            conditions = replace(
                conditions, thresholds=np.nextafter(conditions.thresholds, -np.inf)
            )
        else:
            conditions = replace(
                conditions, missing_left=conditions.missing_left ^ (conditions.column == 2)
            )
        return prune(replace(model, forest=forest, conditions=conditions))

    monkeypatch.setattr(driver.passes, "prune", corrupt_and_prune)
    with pytest.raises(treec.TreecError, match=r"Self-check failed: predict differs .*rtol=0"):
        treec.compile(model, "python")


def test_error_names_every_unsupported_step_with_its_module():
    class OneHotEncoder(FunctionTransformer):
        pass

    model = fit_tree(OneHotEncoder(), Normalizer(), PCA())
    with pytest.raises(treec.TreecError) as error:
        treec.compile(model, "python")
    assert f"{__name__}.OneHotEncoder at 'onehotencoder'" in str(error.value)
    assert "Normalizer at 'normalizer'; PCA at 'pca'" in str(error.value)
    assert "from_step='decisiontreeregressor'" in str(error.value)
