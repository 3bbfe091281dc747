"""`treec.native`: input formats, invalid rows, threads, pickling and the build cache."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.models import get_fitted_model, make_numeric_data

import treec
from treec.runtime import cache


@pytest.mark.parametrize("name", ["gb-huber", "RandomForest-regression"])
def test_predict_accepts_any_row_count_and_memory_layout(name):
    model, X = get_fitted_model(name)
    predictor = treec.native(model)
    X = np.tile(X, (40, 1))
    expected = model.predict(X)
    for row_count in (0, 1, 15, 16, 17, 511, 512, 513, 1030, len(X)):
        assert_array_equal(predictor.predict(X[:row_count]), expected[:row_count])
    unaligned = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    for rows in (np.asfortranarray(X), X.astype(">f8"), X.tolist(), unaligned, pd.DataFrame(X)):
        assert_array_equal(predictor.predict(rows), expected)
    assert_array_equal(predictor.predict(X[::-3]), expected[::-3])


def test_predictions_match_source_for_each_dtype():
    X, y = make_numeric_data()
    model = make_pipeline(StandardScaler(), RandomForestRegressor(10, random_state=0)).fit(X, y)
    X_float32 = np.random.default_rng(0).permuted(np.tile(X, (10, 1)), axis=0).astype(np.float32)
    assert (model.predict(X_float32) != model.predict(X_float32.astype(float))).any()
    predictor = treec.native(model)
    for rows in (X_float32, X_float32.astype(float), X_float32.astype(np.int32)):
        assert_array_equal(predictor.predict(rows), model.predict(rows))


def test_columns_match_by_name_and_dropped_columns_are_optional():
    model, X = get_fitted_model("encoder-infrequent")
    predictor = treec.native(model)
    shuffled = X[X.columns[::-1]].drop(columns="note").assign(extra="x")
    assert_array_equal(predictor.predict(shuffled), model.predict(X))
    assert_array_equal(predictor.predict(X.to_numpy(dtype=object)), model.predict(X))
    with pytest.raises(treec.TreecError, match=r"no column 'fare'. Is it 'Fare'\?"):
        predictor.predict(X.rename(columns={"fare": "Fare"}))
    with pytest.raises(treec.TreecError, match="Row 0 has 'expensive' in column 'fare'"):
        predictor.predict(X.assign(fare="expensive"))


def test_sparse_dataframe_columns_are_rejected():
    X, score = make_numeric_data(gaps=True)
    model = RandomForestRegressor(3, random_state=0).fit(X, score)
    frame = pd.DataFrame(X)
    with pytest.raises(treec.TreecError, match=r"Column 'x0' is sparse.*to_dense"):
        treec.native(model).predict(frame.astype(pd.SparseDtype(float, 0)))


def test_model_without_feature_names_rejects_wrong_shape():
    model, X = get_fitted_model("gb-huber")
    with pytest.raises(treec.TreecError, match=r"takes 5 columns.* has 4"):
        treec.native(model).predict(X[:, :4])
    with pytest.raises(treec.TreecError, match="two dimensions"):
        treec.native(model).predict(X[0])


def test_invalid_row_raises_or_yields_null():
    model, X = get_fitted_model("encoder-error")
    X_invalid = X.copy()
    X_invalid.iloc[30, X_invalid.columns.get_loc("town")] = "Atlantis"
    with pytest.raises(ValueError, match="Row 30 has 'Atlantis' in column 'town'") as error_info:
        treec.native(model).predict(X_invalid)
    assert isinstance(error_info.value, treec.TreecError)
    null_predictor = treec.native(model, on_invalid="null")
    valid_row_mask = np.arange(len(X)) != 30
    assert null_predictor.predict(X_invalid)[30] is None
    assert np.isnan(null_predictor.predict_proba(X_invalid)[30]).all()
    assert_array_equal(
        null_predictor.predict(X_invalid)[valid_row_mask], model.predict(X)[valid_row_mask]
    )


def test_shared_predictor_is_bit_exact_across_threads():
    model, X = get_fitted_model("gb-multiclass")
    X = np.resize(X, (70_001, X.shape[1]))
    predictor, expected = treec.native(model, threads=3), model.decision_function(X)
    with ThreadPoolExecutor(4) as pool:
        for actual in pool.map(predictor.decision_function, [X] * 8):
            assert_array_equal(actual, expected)


def to_chunked_arrow_table(X):
    table = pa.Table.from_pandas(X)
    return pa.concat_tables([table[:3], table[3:]])


TABLE_CONVERTERS = {
    "objects": lambda X: X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object)),
    "categories": lambda X: X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")),
    "arrow": pa.Table.from_pandas,
    "arrow chunks": to_chunked_arrow_table,
    "arrow batch": lambda X: pa.Table.from_pandas(X).combine_chunks().to_batches()[0],
    "polars": pl.from_pandas,
    "polars categories": lambda X: pl.from_pandas(X).cast({pl.String: pl.Categorical}),
}


@pytest.mark.parametrize("table_kind", TABLE_CONVERTERS)
def test_every_table_type_gives_the_same_predictions(table_kind):
    model, X = get_fitted_model("encoder-infrequent")
    X = pd.concat([X] * 4, ignore_index=True)
    X.loc[2, "town"] = "Atlantis"
    predictor, expected = treec.native(model), model.predict_proba(X)
    table = TABLE_CONVERTERS[table_kind](X[X.columns[::-1]])
    for row_count in (0, 1, 7, 150, len(X)):
        assert_array_equal(predictor.predict_proba(table[:row_count]), expected[:row_count])
    assert treec.verify(model, "python", table, probes=50).ok


@pytest.mark.parametrize("convert_table", [pa.Table.from_pandas, pl.from_pandas])
def test_arrow_and_polars_report_invalid_values_and_keep_dtypes(convert_table):
    model, X = get_fitted_model("encoder-error")
    X = X.fillna({"town": X.town.mode()[0], "sex": X.sex.mode()[0]})  # imputers ignore these nulls
    X_invalid = X.reset_index(drop=True)
    X_invalid.loc[30, "town"] = "Atlantis"
    with pytest.raises(treec.TreecError, match="Row 30 has 'Atlantis' in column 'town'"):
        treec.native(model).predict(convert_table(X_invalid))
    with pytest.raises(treec.TreecError, match="Row 0 has 'expensive' in column 'fare'"):
        treec.native(model).predict(convert_table(X.assign(fare="expensive")))

    X, y = make_numeric_data()
    X = pd.DataFrame(X).add_prefix("x")
    model = make_pipeline(StandardScaler(), RandomForestRegressor(10, random_state=0)).fit(X, y)
    X_float32 = X.apply(
        lambda column: np.random.default_rng(len(column.name)).permutation(np.tile(column, 10))
    )
    X_float32 = X_float32.apply(lambda column: np.roll(column, int(column.name[1]))).astype(
        np.float32
    )
    assert (model.predict(X_float32) != model.predict(X_float32.astype(float))).any()
    rows = convert_table(X_float32)
    assert_array_equal(treec.native(model).predict(rows), model.predict(rows))


WORKER_SCRIPT = """
import pickle, sys
from numpy._core._multiarray_umath import __cpu_features__
__cpu_features__.update(dict.fromkeys(sys.argv[1:], False))
predictor, X = pickle.load(sys.stdin.buffer)
pickle.dump(pickle.loads(pickle.dumps(predictor)).predict_proba(X), sys.stdout.buffer)
"""


@pytest.mark.parametrize("disabled_cpu_features", [[], ["AVX512_ICL", "AVX512_SKX", "AVX2"]])
def test_unpickled_predictor_runs_without_compiler_on_older_cpu(disabled_cpu_features, tmp_path):
    model, X = get_fitted_model("encoder-infrequent")
    predictor = treec.native(model, example=X)
    process = subprocess.run(
        [sys.executable, "-c", WORKER_SCRIPT, *disabled_cpu_features],
        input=pickle.dumps((predictor, X)),
        capture_output=True,
        env=os.environ | {"CC": "no-such-compiler", "TREEC_CACHE": str(tmp_path)},
    )
    assert process.returncode == 0, process.stderr.decode()
    assert_array_equal(pickle.loads(process.stdout), model.predict_proba(X))


def test_working_memory_is_independent_of_row_count():
    model, X = get_fitted_model("gb-multiclass")
    predictor = treec.native(model, example=X)
    working_bytes = []
    for row_count in (600_000, 1_800_000):
        rows = pd.DataFrame(np.resize(X, (row_count, X.shape[1])))
        tracemalloc.start()
        labels = predictor.predict(rows)
        working_bytes.append(tracemalloc.get_traced_memory()[1] - labels.nbytes)
        tracemalloc.stop()
    assert working_bytes[1] < 1.1 * working_bytes[0]


def test_cache_is_reused_private_and_recovers_from_corruption(monkeypatch, tmp_path):
    model, X = get_fitted_model("gb-huber")
    monkeypatch.setenv("TREEC_CACHE", str(tmp_path / "first"))
    build_library = mock.Mock(wraps=cache.build_library)
    monkeypatch.setattr(cache, "build_library", build_library)
    treec.native(model)
    treec.native(model)
    assert build_library.call_count == 1
    (library,) = Path(os.environ["TREEC_CACHE"]).iterdir()
    assert library.parent.stat().st_mode & 0o077 == 0

    (tmp_path / "second").mkdir(mode=0o700)
    (tmp_path / "second" / library.name).write_bytes(library.read_bytes()[:1000])
    monkeypatch.setenv("TREEC_CACHE", str(tmp_path / "second"))
    assert_array_equal(treec.native(model).predict(X), model.predict(X))
    assert build_library.call_count == 2

    (tmp_path / "second").chmod(0o777)
    with pytest.raises(treec.TreecError, match="others can write"):
        treec.native(model)


def test_concurrent_builds_share_one_cache(monkeypatch, tmp_path):
    model, X = get_fitted_model("gb-huber")
    monkeypatch.setenv("TREEC_CACHE", str(tmp_path / "cache"))
    with ThreadPoolExecutor(3) as pool:
        for predictor in pool.map(treec.native, [model] * 3):
            assert_array_equal(predictor.predict(X), model.predict(X))
    assert all(path.is_file() for path in (tmp_path / "cache").iterdir())


def test_six_accumulators_stay_aligned_under_gcc_with_avx():
    model, X = get_fitted_model("DecisionTree-two_labels")
    assert_array_equal(treec.native(model).predict(X), model.predict(X))
