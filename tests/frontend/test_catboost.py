"""CatBoost cases outside the fixture matrix: model files, losses and hashed categories."""

import json
import math
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, Pool, sum_models
from support.checks import (
    assert_exact,
    assert_native_matches_estimator,
    compile_python_module,
    parametrize_default_engines,
    require_executable,
    run_cli_subprocess,
)
from support.models import TARGET_FUNCTIONS, get_fitted_model, make_numeric_data
from support.models_catboost import (
    CATBOOST_CAT_FEATURES,
    CATBOOST_COMBINATION_PARAMS,
    CATBOOST_QUIET_PARAMS,
    make_catboost_classifier,
    make_catboost_data,
    make_catboost_regressor,
)
from support.tolerances import ALL_EXACT
from support.toolchains import require_toolchain

import treec
from treec.driver import build_ir, load_estimator
from treec.ir import evaluate
from treec.ir.hashing import CITY_HASH
from treec.options import Options
from treec.verification.probes import ProbeGenerator

parametrize_hashing_engines = pytest.mark.parametrize("engine", ["python", "c"])


def assert_all_targets_exact(model, data, **options):
    report = treec.verify(model, data=data, probes=300, **options)
    assert report.ok, str(report)


def predict_raw(model, X):
    return model.predict(X, prediction_type="RawFormulaVal")


@parametrize_hashing_engines
@pytest.mark.parametrize("optimize", ["speed", "readable"])
def test_python_and_c_hash_strings_without_an_example(engine, optimize):
    assert_exact(get_fitted_model("catboost-combinations")[0], engine, optimize=optimize)


@pytest.mark.parametrize("row_count", [0, 3])
def test_category_absent_from_example_is_not_treated_as_unknown(row_count):
    model, X = get_fitted_model("catboost-combinations")
    example = X[:row_count] if row_count else None
    module = compile_python_module(model, example=example)
    assert module.predict_raw_batch(X.to_dict("records")) == predict_raw(model, X).tolist()
    np.testing.assert_array_equal(
        treec.native(model, example=example).predict_raw(X), predict_raw(model, X)
    )
    for target in ("sql", "onnx"):
        with pytest.raises(treec.TreecError, match=r"of the 40 categories of 'street'.*example="):
            treec.compile(model, target, example=example)


def test_integer_categories_stay_numeric_only_if_example_has_all():
    X = pd.DataFrame({"shop": np.arange(300) % 6 * 10**6 - 5})
    model = make_catboost_regressor(cat_features=["shop"]).fit(X, np.arange(300) % 6)
    assert "shop  number" in treec.compile(model, "c", example=X).files["model.h"]
    assert "shop  text" in treec.compile(model, "c", example=X[:2]).files["model.h"]
    assert_all_targets_exact(model, X)
    assert_all_targets_exact(model, X.astype("category"))
    assert_exact(model, "c", X[:2])
    np.testing.assert_array_equal(treec.native(model, example=X[:2]).predict(X), model.predict(X))


@parametrize_hashing_engines
def test_hash_matches_catboost_for_every_string_length(engine):
    rng = np.random.default_rng(0)
    strings = ["".join(rng.choice(list("ab 9"), length)) for length in range(200)] + [
        "é",
        "東京" * 30,
    ]
    X = pd.DataFrame({"text": strings * 3})
    model = make_catboost_regressor(cat_features=["text"]).fit(X, np.arange(len(X)) % len(strings))
    # SQL compiles only if treec's hash function matches every stored hash to a category.
    treec.compile(model, "sql", example=X)
    assert len(set(model.predict(X))) > 1
    assert_exact(model, engine, X)


@parametrize_hashing_engines
def test_string_with_colliding_hash_maps_to_the_same_category(engine):
    model, X = get_fitted_model("catboost-combinations")
    colliding_rows = X.assign(
        town=[CITY_HASH.find_preimage(CITY_HASH.hash_category(town)) for town in X.town]
    )
    np.testing.assert_array_equal(predict_raw(model, colliding_rows), predict_raw(model, X))
    files = treec.compile(model, engine, example=X)
    assert any("32-bit hashes" in line for line in files.assumptions)
    assert_exact(model, engine, colliding_rows, files=files)


@parametrize_default_engines
def test_missing_category_is_rejected_as_in_catboost(engine):
    model, X = get_fitted_model("catboost-combinations")
    rows_with_missing = X.assign(town=X.town.mask(X.index % 50 == 0))
    assert_exact(model, engine, rows_with_missing, probes=20)
    with pytest.raises(ValueError, match="'town'"):
        treec.native(model).predict(rows_with_missing)


def test_float_category_is_rejected():
    model, X = get_fitted_model("catboost-combinations")
    with pytest.raises(treec.TreecError, match="'deck', which takes strings or integers"):
        treec.native(model).predict(X.astype({"deck": float}))
    with pytest.raises(ValueError, match="text or a whole number"):
        compile_python_module(model).predict({**X.iloc[0], "deck": 2.0})


def test_probes_cover_every_lookup_table_entry():
    model, X = get_fitted_model("catboost-combinations")
    options = Options(example=X)
    ir = build_ir(load_estimator(model, options), options)
    assert len(ir.derived_features) > 3

    feature_matrix = ProbeGenerator(ir).generate_probes(10_000).feature_matrix
    feature_matrix = feature_matrix[~evaluate.find_invalid_values(ir, feature_matrix).any(axis=1)]
    buckets = [
        component.find_buckets(feature_matrix[:, component.column])
        for component in ir.key_components
    ]
    for feature in ir.derived_features:
        indexed_feature = replace(feature, values=np.arange(len(feature.keys)), default=-1)
        assert set(indexed_feature.look_up(buckets)) == set(range(-1, len(feature.keys)))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_c_compiles_without_warnings(compiler, tmp_path):
    model, X = get_fitted_model("catboost-combinations")
    for optimize in ("speed", "readable"):
        treec.compile(model, "c", optimize=optimize, example=X[:5]).save(tmp_path)
        for language_flags in (["-std=c99"], ["-x", "c++"]):
            strict_flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-c", "model.c"]
            require_toolchain(compiler, *language_flags, *strict_flags)
            subprocess.run(
                [require_executable(compiler), *language_flags, *strict_flags],
                cwd=tmp_path,
                check=True,
            )


def test_python_table_kernel_supports_derived_features(monkeypatch):
    monkeypatch.setattr("treec.targets.python._MAX_NODES_AS_STATEMENTS", 0)
    model, X = get_fitted_model("catboost-combinations")
    assert_exact(model, "python", X)


@pytest.mark.parametrize("name", ["catboost-combinations", "catboost-multiclass"])
def test_compile_reads_cbm_and_json_files(name, tmp_path):
    model, X = get_fitted_model(name)
    model.save_model(tmp_path / "model.cbm")
    from_file = treec.compile(tmp_path / "model.cbm", "c", example=X)
    assert from_file.files == treec.compile(model, "c", example=X).files
    # CatBoost parses JSON numbers inexactly, so the reference is the model that it reloads.
    model.save_model(tmp_path / "model.json", format="json")
    assert_exact(tmp_path / "model.json", "python", X, probes=100)


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("model_format", ["coreml", "json"])
def test_imported_model_is_exact(model_format, task, tmp_path):
    X, score = make_numeric_data(gaps=True)
    model = (make_catboost_regressor if task == "regression" else make_catboost_classifier)(
        iterations=4
    )
    model.fit(X, TARGET_FUNCTIONS[task](score)).save_model(tmp_path / "model", format=model_format)
    imported = type(model)().load_model(str(tmp_path / "model"), format=model_format)
    assert_exact(imported, "python", X[:50], probes=100)


def test_model_imported_from_onnx_is_rejected_without_a_crash(tmp_path):
    make_catboost_regressor(iterations=4).fit(*make_numeric_data()).save_model(
        tmp_path / "model.onnx", format="onnx"
    )
    script = """
import catboost, joblib, pytest, treec
model = catboost.CatBoost().load_model("model.onnx", format="onnx")
model.save_model("model.cbm")
joblib.dump(model, "model.joblib")
for source in (model, catboost.sum_models([model, model]), "model.cbm", "model.joblib"):
    with pytest.raises(treec.TreecError, match="import from ONNX"):
        treec.compile(source, "python")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_file_from_newer_release_needs_that_release(tmp_path, monkeypatch):
    model = make_catboost_regressor(iterations=2).fit(*make_numeric_data())
    model.get_metadata()["catboost_version_info"] = "Git info:\n    Branch: tags/v9.1\n"
    model.save_model(tmp_path / "model.json", format="json")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    expected = treec.compile(model, "c").files  # a live object follows the installed release
    for path in tmp_path.iterdir():
        with pytest.raises(treec.TreecError, match=r"saved by CatBoost 9\.1.*catboost==9\.1"):
            treec.compile(path, "c")
    monkeypatch.setattr("catboost.__version__", "9.1")
    assert treec.compile(tmp_path / "model.pkl", "c").files == expected


def test_json_file_saved_with_pool_needs_no_example(tmp_path):
    model, _ = get_fitted_model("catboost-combinations")
    pool = Pool(make_catboost_data()[0], cat_features=CATBOOST_CAT_FEATURES)
    model.save_model(tmp_path / "model.json", format="json", pool=pool)
    assert_exact(tmp_path / "model.json", "sqlite")


def test_cli_reads_categories_from_csv_file(tmp_path):
    model, X = get_fitted_model("catboost-combinations")
    model.save_model(tmp_path / "model.cbm")
    X.to_csv(tmp_path / "rows.csv", index=False)
    result = run_cli_subprocess(
        "verify", "model.cbm", "--target", "onnx", "--data", "rows.csv", cwd=tmp_path
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("model_format", ["cbm", "json"])
def test_truncated_file_is_rejected(model_format, tmp_path):
    path = tmp_path / "model"
    get_fitted_model("catboost-combinations")[0].save_model(path, format=model_format)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(treec.TreecError, match="not a valid CatBoost model"):
        treec.compile(path, "python")


def test_binary_file_that_crashes_catboost_is_rejected(tmp_path):
    path = tmp_path / "model.cbm"
    get_fitted_model("catboost-one-tree")[0].save_model(path)
    content = bytearray(path.read_bytes())
    # The CTR tables follow the trees, and CatBoost does not validate their offsets.
    # The first table starts after the table count and the table's size.
    table_offset = 8 + int.from_bytes(content[4:8], "little") + 8
    content[table_offset : table_offset + 4] = b"\xff\xff\xff\x7f"
    path.write_bytes(content)
    with pytest.raises(treec.TreecError, match="CatBoost crashes on it"):
        treec.compile(path, "python")


def test_json_split_index_out_of_range_is_rejected_before_loading(tmp_path):
    path = tmp_path / "model.json"
    get_fitted_model("catboost-combinations")[0].save_model(path, format="json")
    model = json.loads(path.read_text())
    model["oblivious_trees"][0]["splits"][0]["split_index"] = 10**8
    path.write_text(json.dumps(model))
    with pytest.raises(treec.TreecError, match="border that does not exist"):
        treec.compile(path, "python")


def test_unsorted_json_borders_are_rejected(tmp_path):
    path = tmp_path / "model.json"
    get_fitted_model("catboost-multiclass")[0].save_model(path, format="json")
    model = json.loads(path.read_text())
    model["features_info"]["float_features"][0]["borders"].reverse()
    path.write_text(json.dumps(model))
    with pytest.raises(treec.TreecError, match="borders are out of order"):
        treec.compile(path, "python")


def test_importing_readers_does_not_import_catboost():
    script = """
import sys
from treec.frontend import registry
registry.import_readers()
assert "catboost" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.full
@pytest.mark.parametrize(
    "loss",
    "MAE MAPE Quantile:alpha=0.2 MultiQuantile:alpha=0.2,0.8 LogLinQuantile Lq:q=3 Huber:delta=1 "
    "Expectile:alpha=0.3 LogCosh Tweedie:variance_power=1.5 Poisson Cox SurvivalAft "
    "MultiRMSEWithMissingValues RMSEWithUncertainty".split(),
)
def test_regression_loss_is_exact(loss, tmp_path):
    X, score = make_numeric_data()
    y = np.exp(score / 3)
    y = np.c_[y, y + 1] if loss in ("SurvivalAft", "MultiRMSEWithMissingValues") else y
    model = make_catboost_regressor(loss_function=loss).fit(X, y)
    assert_all_targets_exact(model, X)
    model.save_model(tmp_path / "model.cbm")
    assert treec.compile(tmp_path / "model.cbm", "c").files == treec.compile(model, "c").files


@pytest.mark.full
@pytest.mark.parametrize(
    "loss", ["CrossEntropy", "MultiCrossEntropy", "Focal:focal_alpha=0.3;focal_gamma=2"]
)
def test_classification_loss_is_exact(loss):
    X, score = make_numeric_data()
    y = 1 / (1 + np.exp(-score))
    y = {"CrossEntropy": y, "MultiCrossEntropy": np.c_[y, 1 - y]}.get(loss, score > 0)
    assert_all_targets_exact(make_catboost_classifier(loss_function=loss).fit(X, y), X)


@pytest.mark.parametrize(
    "loss",
    ["YetiRank"]
    + [
        pytest.param(loss, marks=pytest.mark.full)
        for loss in "PairLogit PairLogitPairwise YetiRankPairwise QueryRMSE QuerySoftMax "
        "LambdaMart StochasticFilter StochasticRank:metric=NDCG GroupQuantile".split()
    ],
)
def test_ranker_is_exact(loss, tmp_path):
    X, score = make_numeric_data()
    model = CatBoostRanker(iterations=5, depth=3, loss_function=loss, **CATBOOST_QUIET_PARAMS)
    model.fit(X, np.digitize(score, [-1, 0, 1]) / 3, group_id=np.arange(len(X)) // 10)
    assert_exact(model, "python", X)
    model.save_model(tmp_path / "model.cbm")
    assert treec.compile(tmp_path / "model.cbm", "c").files == treec.compile(model, "c").files


def test_catboost_base_class_predicts_raw_score():
    X, score = make_numeric_data()
    model = CatBoost({"iterations": 5, "loss_function": "Logloss", **CATBOOST_QUIET_PARAMS}).fit(
        X, score > 0
    )
    assert_native_matches_estimator(pickle.loads(pickle.dumps(model)), X, ALL_EXACT)


def test_pickled_predictor_accepts_new_dtypes():
    model, X = get_fitted_model("catboost-combinations")
    predictor = pickle.loads(pickle.dumps(treec.native(model)))
    X = X.astype({"age": np.float32})
    np.testing.assert_array_equal(predictor.predict_raw(X), predict_raw(model, X))


def test_sum_of_models_is_exact():
    X, score = make_catboost_data()
    members = [
        make_catboost_regressor(random_seed=seed, **CATBOOST_COMBINATION_PARAMS).fit(X, score)
        for seed in (1, 2)
    ]
    assert_exact(sum_models(members, [0.3, 0.7]), "python", X)


def test_scale_and_bias_are_exact():
    X, score = make_numeric_data()
    model = make_catboost_regressor(loss_function="MultiRMSE").fit(X, np.c_[score, -score])
    model.set_scale_and_bias(0.7, [1e3 / 3, -0.1])
    assert_all_targets_exact(model, X)


@pytest.mark.parametrize("threshold", [0.0, 0.1, 0.37, 0.5, 0.83, 1.0])
def test_probability_threshold_is_exact_to_one_ulp(threshold):
    X, score = make_numeric_data()
    model = make_catboost_classifier(iterations=2).fit(X, score > 0)
    model.set_probability_threshold(threshold)
    logit = math.log(threshold / (1 - threshold)) if 0 < threshold < 1 else 0.0
    for ulp_count in range(-3, 4):
        model.set_scale_and_bias(0, [logit + ulp_count * math.ulp(logit or 1.0)])
        assert compile_python_module(model).predict(X[0]) == model.predict(X[0])


@pytest.mark.parametrize(
    "options",
    [{"classes_count": 5}, pytest.param({"class_names": [4, 1, 0, 2]}, marks=pytest.mark.full)],
)
def test_classes_absent_from_training_data_are_exact(options):
    X, score = make_numeric_data()
    model = make_catboost_classifier(loss_function="MultiClass", **options)
    assert_all_targets_exact(model.fit(X, np.digitize(score, [-1, 1]) * 2), X)


def test_early_stopping_with_counters_over_eval_set_is_exact():
    X, score = make_catboost_data()
    model = make_catboost_regressor(
        iterations=80, learning_rate=0.9, counter_calc_method="Full", **CATBOOST_COMBINATION_PARAMS
    )
    model.fit(X[:100], score[:100], eval_set=(X[100:], score[100:]))
    assert model.tree_count_ < 80
    assert_exact(model, "python", X)


def test_model_with_ignored_features_accepts_named_columns():
    X, score = make_numeric_data()
    model = pickle.loads(
        pickle.dumps(make_catboost_regressor(ignored_features=[0, 4]).fit(X, score))
    )
    assert_exact(model, "python", pd.DataFrame(X, columns=list("abcde")))


@pytest.mark.parametrize("feature_type", ["text", "embedding"])
def test_text_and_embedding_features_are_rejected_by_name(feature_type):
    rng = np.random.default_rng(0)
    values = (
        rng.choice(["good day", "bad night"], 60)
        if feature_type == "text"
        else list(rng.random((60, 3)))
    )
    X = pd.DataFrame({"x": rng.random(60), "review": values})
    model = make_catboost_classifier(iterations=2, **{f"{feature_type}_features": ["review"]}).fit(
        X, X.x > 0.5
    )
    with pytest.raises(treec.TreecError, match=f"'review' is one of its {feature_type}_features"):
        treec.compile(model, "python")


def test_ctrs_that_are_ambiguous_in_json_export_are_rejected():
    X, score = make_catboost_data()
    ctr_descriptions = ["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=4"]
    model = make_catboost_regressor(
        cat_features=CATBOOST_CAT_FEATURES, simple_ctr=ctr_descriptions
    ).fit(X, score)
    with pytest.raises(treec.TreecError, match="two statistics of type Borders"):
        treec.compile(model, "python")


def test_unfitted_model_is_rejected():
    with pytest.raises(treec.TreecError, match=r"CatBoostClassifier\. The estimator is not fitted"):
        treec.compile(make_catboost_classifier(), "python")


@pytest.mark.full
@parametrize_default_engines
def test_titanic_model_with_default_parameters_is_exact(engine, titanic_model):
    model, X = titanic_model
    assert_exact(model, engine, X, probes=500)


@pytest.fixture(scope="module")
def titanic_model(data_directory):
    X = pd.read_csv(data_directory / "titanic.csv").fillna({"Cabin": "none", "Embarked": "none"})
    y = X.pop("Survived")
    categories = ["Pclass", "Sex", "Ticket", "Cabin", "Embarked"]
    return CatBoostClassifier(cat_features=categories, **CATBOOST_QUIET_PARAMS).fit(X, y), X
