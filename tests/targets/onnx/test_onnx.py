"""The ONNX target's options, and its compatibility with graphs from skl2onnx."""

import json

import joblib
import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
import sklearn
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support.checks import assert_exact
from support.models import (
    CORE_FIXTURES,
    TARGET_FUNCTIONS,
    get_fitted_model,
    get_fixture_params,
    make_float32_data,
    make_mixed_data,
    make_numeric_data,
)
from support.models_edge import fit_booster_with_ties, fit_high_cardinality_pipeline
from support.onnx_graphs import compile_to_onnx, create_small_forest, run_graph

import treec
from treec.driver import build_ir
from treec.options import Options
from treec.targets.onnx import near_ties, splits
from treec.verification.runners import onnx as onnx_runner

get_fixture_params()
full = pytest.mark.full
SKL2ONNX_KEEPS_NAMES = tuple(map(int, skl2onnx.__version__.split(".")[:2])) >= (1, 21)


def convert_with_skl2onnx(model, X):
    options = {"zipmap": False} if is_classifier(model) else None
    graph = skl2onnx.to_onnx(model, X[:1], options=options, target_opset={"": 18, "ai.onnx.ml": 3})
    return graph.SerializeToString()


def describe_tensors(tensors):
    return [(tensor.name, tensor.type, tensor.shape) for tensor in tensors]


def make_frame_with_special_names():
    X, score = make_mixed_data(gaps=False, dtype=np.float32)
    names = {"age": "a b", "town": "a-b", "fare": "label", "deck": "1st", "sex": "é+x"}
    return X.rename(columns=names).astype({"1st": np.int64}), score


def prepend_one_hot_encoder(model):
    string_encoder = (OneHotEncoder(handle_unknown="ignore"), ["a-b", "é+x"])
    branches = [string_encoder, (OneHotEncoder(), ["1st"]), ("passthrough", ["a b", "label"])]
    return make_pipeline(make_column_transformer(*branches), model)


SKL2ONNX_CASES = {
    "text labels": (create_small_forest(), "multiclass", make_float32_data),
    "bool labels": (create_small_forest(), lambda score: score > 0, make_float32_data),
    "float labels": (create_small_forest(), lambda score: (score > 0) * 2.0, make_float32_data),
    "double input": (create_small_forest(), "binary", make_numeric_data),
    "two outputs": (create_small_forest(), "two_labels", make_float32_data),
    "boosted": (ensemble.GradientBoostingClassifier(n_estimators=5), "binary", make_float32_data),
    "regressor": (DecisionTreeRegressor(max_depth=4), "regression", make_float32_data),
    "outliers": (ensemble.IsolationForest(n_estimators=3), "binary", make_float32_data),
    "frame": (
        prepend_one_hot_encoder(create_small_forest()),
        "multiclass",
        make_frame_with_special_names,
    ),
    "frame regressor": (
        prepend_one_hot_encoder(DecisionTreeRegressor(max_depth=4)),
        "regression",
        make_frame_with_special_names,
    ),
}


@pytest.mark.parametrize("name", SKL2ONNX_CASES)
def test_skl2onnx_io_matches_skl2onnx_inputs_and_outputs(name):
    model, task, make_data = SKL2ONNX_CASES[name]
    X, score = make_data()
    model.fit(X, TARGET_FUNCTIONS.get(task, task)(score))
    skl2onnx_session, expected = run_graph(convert_with_skl2onnx(model, X), X)
    names = [item.name for item in skl2onnx_session.get_inputs()]
    options = {"skl2onnx_io": True, "keep_names": SKL2ONNX_KEEPS_NAMES}
    treec_session, actual = run_graph(compile_to_onnx(model, example=X, **options), X, names)
    assert describe_tensors(treec_session.get_inputs()) == describe_tensors(
        skl2onnx_session.get_inputs()
    )
    assert describe_tensors(treec_session.get_outputs()) == describe_tensors(
        skl2onnx_session.get_outputs()
    )
    for output, values in expected.items():
        assert (actual[output].shape, actual[output].dtype) == (values.shape, values.dtype)
        if values.dtype == np.float32:  # same quantity, but skl2onnx is wrong on some rows
            assert np.isclose(actual[output], values, atol=1e-5).mean() > 0.9
    assert_exact(model, "onnx", X, probes=100, **options)


@pytest.mark.parametrize(
    ("keep_names", "names"),
    [
        (False, ["a_b", "a_b1", "label1", "_1st", "note", "é+x"]),
        (True, ["a b", "a-b", "label1", "1st", "note", "é+x"]),
    ],
)
def test_input_names_match_each_skl2onnx_release(keep_names, names):
    X, score = make_frame_with_special_names()
    model = prepend_one_hot_encoder(create_small_forest()).fit(X, score > 0)
    graph = compile_to_onnx(model, example=X, skl2onnx_io=True, keep_names=keep_names)
    np.testing.assert_array_equal(run_graph(graph, X, names)[1]["label"], model.predict(X))


def test_array_example_gives_single_matrix_input():
    X, score = make_float32_data()
    model = create_small_forest().fit(pd.DataFrame(X, columns=list("abcde")), score > 0)
    graph = compile_to_onnx(model, example=X, skl2onnx_io=True)
    assert [item.name for item in run_graph(graph, X)[0].get_inputs()] == ["X"]


def fit_scaled_forest():
    X, score = make_float32_data()
    model = make_pipeline(StandardScaler(), ensemble.RandomForestRegressor(20, random_state=0))
    return model.fit(X[:450], score[:450]), X[450:]


def fit_categorical_hgb():
    X = make_float32_data()[0]
    X[:, 0] = np.arange(len(X)) % 7
    model = ensemble.HistGradientBoostingRegressor(max_iter=5, categorical_features=[0])
    return model.fit(X, X[:, 0] % 2), X


@pytest.mark.parametrize("fit_case", [fit_scaled_forest, fit_categorical_hgb])
def test_graph_is_exact_where_skl2onnx_is_not(fit_case):
    model, X = fit_case()
    expected = model.predict(X)[:, None]
    assert (
        np.abs(run_graph(convert_with_skl2onnx(model, X), X)[1]["variable"] - expected) > 1e-3
    ).any()
    actual = run_graph(compile_to_onnx(model, example=X, skl2onnx_io=True), X)[1]["variable"]
    np.testing.assert_array_equal(actual, expected.astype(np.float32))


def test_metadata_has_columns_classes_and_library_versions():
    model, X = get_fitted_model("lightgbm-categories")
    metadata = onnx.load_from_string(compile_to_onnx(model, example=X)).metadata_props
    assert {item.key: json.loads(item.value) for item in metadata} == {
        "columns": list(X.columns),
        "classes": [["high", "low", "mid"]],
        "libraries": {"lightgbm": lightgbm.__version__},
    }
    metadata = onnx.load_from_string(compile_to_onnx(get_fitted_model("nested")[0])).metadata_props
    assert json.loads(metadata[-1].value) == {"sklearn": sklearn.__version__}


def test_metadata_has_library_version_that_saved_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr("sklearn.base.__version__", "1.7.2")
    joblib.dump(get_fitted_model("RandomForest-binary")[0], tmp_path / "model.joblib")
    monkeypatch.undo()
    metadata = onnx.load_from_string(compile_to_onnx(tmp_path / "model.joblib")).metadata_props
    assert json.loads(metadata[-1].value) == {"sklearn": "1.7.2"}


@full
@pytest.mark.parametrize("name", sorted(CORE_FIXTURES))
def test_sums_stay_exact_before_ml_opset_5(name):
    model, X = get_fitted_model(name)
    assert_exact(model, "onnx", X, probes=200, opset=3)


@pytest.mark.parametrize(
    ("opset", "expected_opsets"),
    [(2, (13, 2)), (3, (16, 3)), (16, (13, 2)), (19, (16, 3)), (21, (19, 4)), (22, (21, 5))],
)
def test_opset_accepts_main_or_ml_domain_version(opset, expected_opsets):
    model, X = get_fitted_model("gb-multiclass")
    artifact = treec.compile(model, "onnx", opset=opset)
    graph = onnx.load_from_string(artifact.files["model.onnx"])
    assert (
        tuple(item.version for item in graph.opset_import if item.domain != "treec")
        == expected_opsets
    )
    assert ("the bound on the sums' error is 0" in "".join(artifact.notes)) == (
        expected_opsets[1] < 5
    )
    assert_exact(model, "onnx", X, probes=50, opset=opset)


@pytest.mark.parametrize(("opset", "message"), [(9, "from 13 up"), (2, "Use opset=3")])
def test_opset_that_cannot_be_exact_is_rejected(opset, message):
    with pytest.raises(treec.TreecError, match=message):
        compile_to_onnx(get_fitted_model("hgb-poisson")[0], opset=opset)


def test_threads_change_no_label_and_at_most_the_last_bits_of_a_regressor():
    rng = np.random.default_rng(0)
    X, held_out = rng.integers(4, size=(2, 3000, 4)) * 1.0
    classifier = ensemble.RandomForestClassifier(10, min_samples_leaf=2, random_state=0)
    classifier.fit(X[:300], rng.integers(2, size=300))
    actual = run_graph(compile_to_onnx(classifier), held_out, threads=4)[1]
    assert (np.abs(actual["probabilities"][:, 0] - 0.5) < 1e-15).any()
    np.testing.assert_array_equal(actual["label"], classifier.predict(held_out))
    np.testing.assert_array_equal(actual["probabilities"], classifier.predict_proba(held_out))

    regressor = ensemble.RandomForestRegressor(10, random_state=0).fit(X, rng.random(3000))
    actual = run_graph(compile_to_onnx(regressor), held_out, threads=4)[1]["variable"][:, 0]
    np.testing.assert_allclose(actual, regressor.predict(held_out), rtol=10 * 2.0**-52)


@pytest.mark.parametrize("skl2onnx_io", [False, True])
def test_verify_checks_a_threaded_regressor_against_the_error_bound(skl2onnx_io, monkeypatch):
    X, score = make_numeric_data()
    booster = ensemble.GradientBoostingRegressor(n_estimators=12)
    members = [("booster", booster), ("forest", ensemble.RandomForestRegressor(9, max_depth=3))]
    model = ensemble.VotingRegressor(members, weights=[3, -1]).fit(X, score)
    options = {"probes": 50, "skl2onnx_io": skl2onnx_io}
    assert treec.verify(model, "onnx", X, **options).ok
    if not skl2onnx_io:  # float32 outputs hide the reordering
        compute_bounds = onnx_runner.compute_sum_bounds
        monkeypatch.setattr(
            onnx_runner, "compute_sum_bounds", lambda *args: (compute_bounds(*args)[0], 0.0)
        )
        assert "3 threads" in treec.verify(model, "onnx", X, **options).mismatches[0].function


def test_sum_error_bound_scales_with_tree_count_and_leaf_magnitudes():
    X, score = make_numeric_data()
    model = ensemble.RandomForestRegressor(5, max_depth=3).fit(X, score)
    magnitudes = sum(np.abs(tree.predict(X)) for tree in model.estimators_)
    _, bounds = onnx_runner.compute_sum_bounds(build_ir(model, Options()), X)
    np.testing.assert_array_equal(bounds[:, 0], 5 * 2.0**-52 * magnitudes)


@pytest.mark.parametrize("class_count", [2, 3])
def test_threads_change_no_label_of_a_boosted_model(class_count, monkeypatch):
    model, X = fit_booster_with_ties(class_count)
    for rows in (X, X[:1], X[:0]):
        actual = run_graph(compile_to_onnx(model), rows, threads=4)[1]["label"]
        np.testing.assert_array_equal(actual, model.predict(X)[: len(rows)])
    assert_exact(model, "onnx", X, probes=100)
    # Without the near-tie recomputation, some of these labels are wrong.
    monkeypatch.setattr(
        near_ties.NearTieCheck,
        "_add_tie_mask",
        lambda _, graph, sums: graph.add_node("IsInf", sums),
    )
    assert (run_graph(compile_to_onnx(model), X, threads=4)[1]["label"] != model.predict(X)).any()


@pytest.mark.parametrize("max_features", [1000, 50])
def test_many_single_category_splits_are_exact(max_features, monkeypatch):
    monkeypatch.setattr(splits, "_MAX_CATEGORY_FEATURES", max_features)
    model, X = fit_high_cardinality_pipeline()
    assert (b"Abs" in compile_to_onnx(model)) == (max_features == 1000)
    for opset in (3, 5):
        assert_exact(model, "onnx", X, probes=100, opset=opset)


def test_verify_feeds_saved_files_in_the_types_that_they_declare():
    X, score = make_frame_with_special_names()
    X = X[["1st"]]
    model = create_small_forest().fit(X, score > 0)
    assert treec.verify(model, "onnx", X, files=treec.compile(model, "onnx"), probes=20).ok


@full
def test_forest_of_three_million_nodes_compiles_and_loads():
    rng = np.random.default_rng(0)
    X = rng.random((24_000, 2), np.float32)
    model = ensemble.ExtraTreesRegressor(64, random_state=0).fit(X, rng.random(len(X)))
    assert sum(tree.tree_.node_count for tree in model.estimators_) > 3_000_000
    actual = run_graph(compile_to_onnx(model, example=X), X[:500, ::-1].copy())[1]["variable"]
    np.testing.assert_array_equal(actual[:, 0], model.predict(X[:500, ::-1]))
