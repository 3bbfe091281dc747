"""LightGBM and XGBoost cases outside the fixture matrix: Boosters, files, rankers, categories."""

import json
import subprocess
import sys

import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost as xgb
from packaging.version import Version
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MaxAbsScaler,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)
from support.checks import (
    ENGINES,
    assert_exact,
    assert_native_matches_estimator,
    compile_python_module,
)
from support.models import (
    FIXTURE_TRAIN_ROW_COUNT,
    get_fitted_model,
    make_category_dtype_data,
    make_data_with_nan,
    make_numeric_data,
    make_sparse_data,
)
from support.models_boosters import (
    LIGHTGBM_CATEGORICAL_PARAMS,
    SMALL_LIGHTGBM_PARAMS,
    SMALL_XGBOOST_PARAMS,
    make_ascii_category_data,
)
from support.tolerances import ALL_EXACT

import treec

LIGHTGBM_PARAMETERS = {"verbose": -1, "num_threads": 1}
PREDICTION_FILES = {
    "sparse_categorical/sparse_categorical_model.txt": "sparse_categorical.test.margin",
    "toy_categorical/toy_categorical_model.txt": "toy_categorical.test.pred",
    "xgb_toy_categorical/xgb_toy_categorical_model.json": "xgb_toy_categorical.test.pred",
}
SMALL_MODELS = [
    *(
        f"lleaves/{stem}/model.txt"
        for stem in ("leaf_scan", "mixed_categorical", "pure_categorical")
    ),
    *(f"lleaves/{stem}/model.txt" for stem in ("single_tree", "tiniest_single_tree", "multiclass")),
    "treelite/lightgbm_constant_tree/model_with_constant_tree.txt",
    *(f"treelite/{name}" for name in list(PREDICTION_FILES)[1:]),
]
LARGE_MODELS = [
    *(f"lleaves/{stem}/model.txt" for stem in ("NYC_taxi", "airline", "boston_housing", "mtpl2")),
    "treelite/sparse_categorical/sparse_categorical_model.txt",
]


def assert_read_exactly(model, data=None, **options):
    """Verify `model` on the Python target only, which is enough to test a reader."""
    assert_exact(model, "python", data, probes=200, **options)


def save_booster(model, path):
    booster = model.booster_ if hasattr(model, "booster_") else model
    booster.save_model(path)
    return path


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_published_model_is_read_exactly(name, data_directory):
    assert_read_exactly(data_directory / "models" / name)


@pytest.mark.full
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", SMALL_MODELS + LARGE_MODELS)
def test_published_model_is_exact_on_every_engine(name, engine, data_directory):
    assert_exact(data_directory / "models" / name, engine, probes=300)


@pytest.mark.parametrize("name", PREDICTION_FILES)
def test_published_model_matches_published_predictions(name, data_directory):
    path = data_directory / "models/treelite" / name
    module, predictions_path = (
        compile_python_module(path, name="model"),
        path.with_name(PREDICTION_FILES[name]),
    )
    rows = []
    for line in predictions_path.with_suffix("").read_text().splitlines():
        values = dict(entry.split(":") for entry in line.split()[1:])
        rows.append([float(values.get(str(i), "nan")) for i in range(len(module.FEATURES))])
    np.testing.assert_allclose(
        module.predict_raw_batch(rows), np.loadtxt(predictions_path), rtol=1e-12
    )


def test_retired_xgboost_binary_format_is_rejected(data_directory):
    with pytest.raises(treec.TreecError, match="retired binary format"):
        treec.compile(data_directory / "models/treelite/dermatology/dermatology.model", "c")


def test_files_compile_to_the_same_code_without_their_library(tmp_path):
    files = {
        "a.txt": "lightgbm-categories",
        "b.json": "xgboost-categories",
        "c.ubj": "xgboost-dart",
    }
    for filename, name in files.items():
        save_booster(get_fitted_model(name)[0], tmp_path / filename)
    script = f"""
import sys
sys.modules.update(lightgbm=None, xgboost=None)
import treec
for file in {list(files)}:
    treec.compile(file, "c").save(".")
    report = treec.verify(file, "python", probes=10) if file == "c.ubj" else None
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert b"xgboost is not installed" in result.stderr.splitlines()[-1]
    for filename in files:
        for name, text in treec.compile(tmp_path / filename, "c").files.items():
            assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        *(
            (f"lightgbm-{stem}", "txt")
            for stem in ("binary", "categories", "forest", "sqrt", "codes")
        ),
        *(
            (f"xgboost-{stem}", "json")
            for stem in ("categories", "vector-leaves", "dart", "pruned")
        ),
        *((f"xgboost-{stem}", "ubj") for stem in ("categories", "vector-leaves", "multi:softmax")),
    ],
)
def test_booster_pickle_and_model_file_are_read_exactly(name, suffix, tmp_path):
    model, X = get_fitted_model(name)
    booster = model.booster_ if suffix == "txt" else model.get_booster()
    joblib.dump(booster, tmp_path / "booster.joblib")
    assert_read_exactly(tmp_path / "booster.joblib", X)
    assert_read_exactly(save_booster(model, tmp_path / f"model.{suffix}"), X)


def test_wrapper_file_predicts_labels_and_booster_file_predicts_probabilities(tmp_path):
    model, X = get_fitted_model("xgboost-binary:logistic")
    wrapper_module = compile_python_module(save_booster(model, tmp_path / "model.json"))
    booster_module = compile_python_module(
        save_booster(model.get_booster(), tmp_path / "model.json")
    )
    assert wrapper_module.predict_batch(X) == model.predict(X).tolist()
    np.testing.assert_allclose(booster_module.predict_batch(X), model.predict_proba(X)[:, 1], 1e-6)


@pytest.mark.parametrize("line_ending", ["\r\n", "\n"])
def test_lightgbm_text_file_with_bom_and_unknown_parameter_is_read(line_ending, tmp_path, capfd):
    model, X = get_fitted_model("lightgbm-categories")
    text = model.booster_.model_to_string().replace("[alpha:", "[retired: 1]\n[alpha:")
    (tmp_path / "model.txt").write_text(text, encoding="utf-8-sig", newline=line_ending)
    actual = compile_python_module(tmp_path / "model.txt").predict_raw_batch(X.to_dict("records"))
    assert actual == model.predict(X, raw_score=True).tolist()
    assert capfd.readouterr() == ("", "")


def test_model_dump_is_rejected_with_save_model_hint(tmp_path):
    booster = get_fitted_model("xgboost-dart")[0].get_booster()
    booster.dump_model(tmp_path / "a")
    booster.dump_model(tmp_path / "b", dump_format="json")
    (tmp_path / "c").write_text(
        json.dumps(get_fitted_model("lightgbm-binary")[0].booster_.dump_model())
    )
    for path in tmp_path.iterdir():
        with pytest.raises(treec.TreecError, match=r"dump.*save_model"):
            treec.compile(path, "c")


def count_trees(model):
    """Return the tree count that the generated module's docstring states."""
    docstring = repr(compile_python_module(model).__doc__)
    return int(docstring.split(" with ")[1].split()[0])


def test_xgboost_wrapper_stops_at_best_iteration_and_booster_does_not(tmp_path):
    X, score = make_numeric_data()
    model = xgb.XGBRegressor(learning_rate=1, num_parallel_tree=2, early_stopping_rounds=3)
    model.fit(
        X[:FIXTURE_TRAIN_ROW_COUNT],
        score[:FIXTURE_TRAIN_ROW_COUNT],
        eval_set=[(X[FIXTURE_TRAIN_ROW_COUNT:], score[FIXTURE_TRAIN_ROW_COUNT:])],
        verbose=False,
    )
    best_tree_count, booster = 2 * (model.best_iteration + 1), model.get_booster()
    for source, expected_count in {
        model: best_tree_count,
        save_booster(model, tmp_path / "model.json"): best_tree_count,
        booster: best_tree_count + 6,
        booster[2:4]: 4,
    }.items():
        assert count_trees(source) == expected_count
        assert_read_exactly(source, X[:50])


def test_lightgbm_ignores_trees_after_best_iteration():
    X, score = make_numeric_data()
    booster = lgb.train(
        {"learning_rate": 1, **LIGHTGBM_PARAMETERS},
        lgb.Dataset(X[:FIXTURE_TRAIN_ROW_COUNT], score[:FIXTURE_TRAIN_ROW_COUNT]),
        valid_sets=[lgb.Dataset(X[FIXTURE_TRAIN_ROW_COUNT:], score[FIXTURE_TRAIN_ROW_COUNT:])],
        callbacks=[lgb.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert count_trees(booster) == booster.best_iteration == booster.num_trees() - 3
    assert_read_exactly(booster, X[:50])


@pytest.mark.parametrize(
    "objective", "lambdarank rank_xendcg rank:ndcg rank:map rank:pairwise".split()
)
def test_ranker_is_read_exactly(objective):
    X, score = make_data_with_nan()
    ranker = (
        xgb.XGBRanker(**SMALL_XGBOOST_PARAMS)
        if ":" in objective
        else lgb.LGBMRanker(**SMALL_LIGHTGBM_PARAMS)
    )
    ranker.set_params(objective=objective).fit(X, (score > 0) * 1, group=[10] * (len(X) // 10))
    assert_read_exactly(ranker, X[:50])


def test_accelerated_failure_time_objective_is_read_exactly():
    X, score = make_numeric_data()
    matrix = xgb.DMatrix(X, label_lower_bound=np.exp(score), label_upper_bound=np.exp(score) + 1)
    assert_read_exactly(xgb.train({"objective": "survival:aft"}, matrix, 4), X[:50])


def test_custom_objective_predicts_raw_score():
    def compute_squared_error_derivatives(y, predicted):
        return predicted - y, np.ones(len(y))

    X, score = make_numeric_data()
    assert_read_exactly(
        lgb.LGBMRegressor(objective=compute_squared_error_derivatives, **SMALL_LIGHTGBM_PARAMS).fit(
            X, score
        ),
        X[:50],
    )
    assert_read_exactly(
        xgb.XGBRegressor(objective=compute_squared_error_derivatives, **SMALL_XGBOOST_PARAMS).fit(
            X, score
        ),
        X[:50],
    )


@pytest.mark.parametrize(
    ("model", "hint"),
    [
        (lgb.LGBMRegressor(linear_tree=True, **SMALL_LIGHTGBM_PARAMS), "linear_tree=False"),
        (lgb.LGBMRegressor(pred_early_stop=True, **SMALL_LIGHTGBM_PARAMS), "pred_early_stop=False"),
        (xgb.XGBRegressor(booster="gblinear", n_estimators=2), "booster='gbtree'"),
    ],
)
def test_unsupported_option_is_rejected_by_name(model, hint):
    with pytest.raises(treec.TreecError, match="not fitted"):
        treec.compile(model, "c")
    with pytest.raises(treec.TreecError, match=hint):
        treec.compile(model.fit(*make_numeric_data()), "c")


@pytest.mark.parametrize(
    "categories",
    [
        np.array([200, 1, 255, 2], np.uint8),
        np.array([7, 1, -5, 2], np.int32),
        np.array([2**40, 1, 0, 2]),
        np.array(["nan", "b c", "None", "a"]),
    ],
    ids=lambda categories: str(categories.dtype),
)
@pytest.mark.parametrize(
    "model",
    [
        lgb.LGBMRegressor(**LIGHTGBM_CATEGORICAL_PARAMS),
        xgb.XGBRegressor(enable_categorical=True, **SMALL_XGBOOST_PARAMS),
    ],
)
def test_unsorted_categories_of_each_dtype_are_read_exactly(model, categories):
    codes = np.arange(200) % 4
    X = pd.DataFrame({"group": pd.Categorical.from_codes(codes, categories)})
    assert_read_exactly(model.fit(X, codes % 3), X[:8])


@pytest.mark.parametrize("categories", [[1, 2, 3, 4, 5, 6], list("abcdef")])
@pytest.mark.parametrize("example_index", [None, 0, 1])
@pytest.mark.parametrize(
    "model",
    [
        lgb.LGBMRegressor(n_estimators=3, verbose=-1, min_data_per_group=1),
        xgb.XGBRegressor(n_estimators=3, enable_categorical=True),
    ],
)
def test_array_input_holds_category_codes(model, example_index, categories):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, 6, 300), rng.normal(size=300)
    frame = pd.DataFrame({"group": pd.Categorical.from_codes(codes, categories), "x": x})
    model = clone(model).fit(frame, rng.normal(size=6)[codes] + x)
    inputs = [np.c_[codes, x], frame]
    predictor = treec.native(
        model, example=None if example_index is None else inputs[example_index]
    )
    for rows in [*inputs, inputs[0].astype(int), inputs[0].tolist()]:
        np.testing.assert_array_equal(predictor.predict(rows), model.predict(rows))
    if example_index == 0:
        assert_exact(model, "python", inputs[0])
        assert treec.predict(model, inputs[0])["prediction"].tolist() == list(
            model.predict(inputs[0])
        )


def test_native_rejects_input_that_the_library_interprets_differently():
    X, score = make_numeric_data()
    integer_frame = pd.DataFrame({"group": 1 + np.arange(len(X)) % 6, "x": X[:, 0]})
    categorical_frame = integer_frame.astype({"group": "category"})
    score = score + 3 * (integer_frame["group"] % 2)
    csr_rows = sparse.csr_matrix(X * (X > 0))
    cases = [
        (
            lgb.LGBMRegressor(verbose=-1),
            categorical_frame,
            pa.table(integer_frame),
            "matrix of codes",
        ),
        (xgb.XGBRegressor(enable_categorical=True), integer_frame, categorical_frame, "Convert it"),
    ]
    if Version(xgb.__version__) < Version("3.3"):  # since then, dart's sums are the same for CSC
        dart = xgb.XGBRegressor(booster="dart", rate_drop=0.3)
        cases.append((dart, csr_rows, csr_rows.tocsc(), "csr_matrix"))
    for model, training_rows, rows, hint in cases:
        model.set_params(n_estimators=20).fit(training_rows, score)
        assert (model.predict(rows) != model.predict(training_rows)).any()
        predictor = treec.native(model)
        np.testing.assert_array_equal(
            predictor.predict(training_rows), model.predict(training_rows)
        )
        with pytest.raises(treec.TreecError, match=hint):
            predictor.predict(rows)


@pytest.mark.requires("xgboost>=3.3")
def test_native_predicts_dart_on_every_sparse_format():
    X, score = make_sparse_data()
    model = xgb.XGBRegressor(booster="dart", rate_drop=0.3, **SMALL_XGBOOST_PARAMS).fit(X, score)
    predictor = treec.native(model, example=X)
    for rows in (X.tocsr(), X.tocsc(), sparse.csr_array(X)):
        np.testing.assert_array_equal(predictor.predict(rows), model.predict(rows))


def test_unknown_category_is_rejected_by_xgboost_and_missing_in_lightgbm():
    row = {**make_ascii_category_data()[0].iloc[0], "town": "Lima"}
    with pytest.raises(ValueError, match="town"):
        compile_python_module(get_fitted_model("xgboost-categories")[0]).predict(row)
    module = compile_python_module(get_fitted_model("lightgbm-categories")[0])
    assert module.predict_raw(row) == module.predict_raw({**row, "town": None})


def test_xgboost_file_without_stored_categories_accepts_only_codes(tmp_path):
    model, X = get_fitted_model("xgboost-categories")
    document = json.loads(model.get_booster().save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert "deck  category code" in treec.compile(tmp_path / "model.json", "c").files["model.h"]
    codes = X.apply(
        lambda column: (
            column.cat.codes.replace(-1, np.nan) if column.dtype == "category" else column
        )
    )
    predictor = treec.native(tmp_path / "model.json")
    np.testing.assert_array_equal(
        predictor.predict_raw(codes), model.predict(X, output_margin=True)
    )
    with pytest.raises(treec.TreecError, match="'deck' only by their codes"):
        predictor.predict(codes.assign(deck=X.deck))


@pytest.mark.requires("xgboost<3.4")
def test_xgboost_non_ascii_categories_are_rejected():
    X, score = make_category_dtype_data()
    model = xgb.XGBRegressor(enable_categorical=True, **SMALL_XGBOOST_PARAMS).fit(
        X[["town"]], score
    )
    with pytest.raises(treec.TreecError, match="not ASCII"):
        treec.compile(model, "c")


def test_lightgbm_ordered_categories_are_inferred_with_or_without_csv_example(tmp_path):
    model, X = get_fitted_model("lightgbm-ordered")
    X.to_csv(tmp_path / "rows.csv", index=False)
    for example in (None, tmp_path / "rows.csv"):
        module = compile_python_module(model, example=example)
        assert module.predict_batch(X.to_dict("records")) == model.predict(X).tolist()


def test_lightgbm_pandas_categories_are_not_assigned_to_integer_code_column():
    X, score = make_category_dtype_data()
    X = X[["sex", "age"]].assign(shop=np.arange(len(X)) % 9)
    model = lgb.LGBMRegressor(**LIGHTGBM_CATEGORICAL_PARAMS).fit(
        X, score + X.shop % 2, categorical_feature=["shop"]
    )
    assert (
        compile_python_module(model).predict_batch(X.to_dict("records"))
        == model.predict(X).tolist()
    )
    assert_read_exactly(model, X[:50])


def test_column_names_sanitized_by_lightgbm_match_the_originals(tmp_path):
    X, score = make_numeric_data()
    X = pd.DataFrame(X, columns=["a b", "c_d", "e  f", "größe", "g.h"])
    model = lgb.LGBMRegressor(**SMALL_LIGHTGBM_PARAMS).fit(X, score)
    path = save_booster(model, tmp_path / "model.txt")
    assert compile_python_module(path).FEATURES[0] == "a_b"
    assert list(X) == compile_python_module(path, example=X).FEATURES
    np.testing.assert_array_equal(
        treec.native(path).predict(X.assign(extra=0)[["extra", *X.columns[::-1]]]), model.predict(X)
    )


@pytest.mark.parametrize(
    "model", [lgb.LGBMRegressor(**SMALL_LIGHTGBM_PARAMS), xgb.XGBRegressor(**SMALL_XGBOOST_PARAMS)]
)
def test_native_accepts_integer_column_labels(model):
    X, score = make_numeric_data()
    X = pd.DataFrame(X, columns=[4, 3, 2, 1, 0])
    assert_native_matches_estimator(model.fit(X, score), X, ALL_EXACT)


def make_two_branch_transformer(step, **parameters):
    return ColumnTransformer([("a", step, [0, 1]), ("b", "passthrough", [2])], **parameters)


ROUNDING_STEP = FunctionTransformer(np.rint)
ZERO_STORING_STEPS = {
    "rounded": [ROUNDING_STEP],
    "underflow": [SimpleImputer(), MaxAbsScaler(), StandardScaler(with_mean=False)],
    "scaled": [SimpleImputer(), MaxAbsScaler(), RobustScaler(with_centering=False)],
    "imputed": [
        SimpleImputer(strategy="constant", fill_value=0, add_indicator=True),
        ROUNDING_STEP,
    ],
    "quantiles": [FunctionTransformer(np.sqrt), QuantileTransformer(n_quantiles=9)],
    "binarized": [SimpleImputer(), ROUNDING_STEP, Binarizer(threshold=1)],
    "selected": [
        SimpleImputer(),
        ROUNDING_STEP,
        VarianceThreshold(),
        FunctionTransformer(np.log1p),
    ],
    "joined": [
        make_two_branch_transformer(ROUNDING_STEP, sparse_threshold=1, transformer_weights={"b": 0})
    ],
    "dense-between": [
        make_two_branch_transformer(ROUNDING_STEP, sparse_threshold=0),
        FeatureUnion([("same", "passthrough"), ("missing", MissingIndicator(sparse=True))]),
    ],
}


@pytest.mark.parametrize("name", ZERO_STORING_STEPS)
def test_explicit_zero_stored_by_a_step_is_not_missing(name):
    X = np.random.default_rng(0).choice([0, 0, 0.5, 1.5, 2.5, np.nan], (300, 3))
    y = ((X == 0) | (X > 2)) @ [1, 2, 4]
    X = sparse.csr_matrix(X)
    # dart's sums also show whether XGBoost used inplace_predict, which it does only for CSR.
    dart = xgb.XGBRegressor(n_estimators=4, booster="dart", rate_drop=0.5, n_jobs=1)
    model = make_pipeline(*ZERO_STORING_STEPS[name], dart)
    assert_read_exactly(clone(model).fit(X, y), X)


def test_booster_trained_on_sparse_matrix_needs_missing_0(tmp_path):
    X, score = make_sparse_data()
    booster = xgb.train({}, xgb.DMatrix(X, score), 3)
    assert "--missing 0" in " ".join(treec.compile(booster, "c").assumptions)
    expected = booster.predict(xgb.DMatrix(X)).tolist()
    for options in ({"missing": 0}, {"example": X}):
        assert compile_python_module(booster, **options).predict_batch(X.toarray()) == expected


@pytest.mark.parametrize("dtype", [np.int64, object])
def test_lightgbm_casts_non_float_array_to_float32(dtype):
    X = 2**24 + np.arange(400)[:, None] % 16
    model = lgb.LGBMRegressor(**SMALL_LIGHTGBM_PARAMS).fit(X.astype(float), X[:, 0] % 4)
    for source in (model, model.booster_):
        module = compile_python_module(source, example=X.astype(dtype))
        assert module.predict_batch(X) == source.predict(X.astype(dtype)).tolist()


@pytest.mark.parametrize("dtype", [np.int64, object])
def test_booster_fitted_on_frame_applies_array_casting_to_arrays(dtype):
    frame = pd.DataFrame({"id": 2**30 + np.arange(400)})
    model = lgb.LGBMRegressor(n_estimators=3, verbose=-1).fit(frame, np.sin(np.arange(400) / 9))
    predictor, array = treec.native(model.booster_), frame.to_numpy(dtype)
    assert (model.booster_.predict(array) != model.booster_.predict(frame)).any()
    for rows in frame, array:
        np.testing.assert_array_equal(predictor.predict(rows), model.booster_.predict(rows))
