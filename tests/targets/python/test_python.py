"""Each code layout of the generated Python module, compared with the source library."""

import ast
import json
import re
import sys
from decimal import Decimal
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.checks import assert_exact, compile_python_module
from support.models import get_fitted_model, get_fixture_params
from support.paths import ROOT
from xgboost import XGBRegressor

import treec
from treec.targets.python import batches

CORE_MODELS = [
    "RandomForest-binary",
    "ExtraTrees-two_labels",
    "gb-multiclass",
    "hgb-categories",
    "imputer-sentinel",
    "encoder-error",
    "lightgbm-zero-missing",
    "xgboost-categories",
    "xgboost-vector-leaves",
    "mixed-voting",
    "catboost-combinations",
]
MODEL_NAMES = [getattr(parameter, "values", [parameter])[0] for parameter in get_fixture_params()]


@pytest.fixture(params=["expressions", "walked"])
def layout(request, monkeypatch):
    """Force a single-row layout, and bit-sliced batches in short blocks, for any model size."""
    max_nodes = {"expressions": np.inf, "walked": 0}[request.param]
    monkeypatch.setattr("treec.targets.python._MAX_NODES_AS_STATEMENTS", max_nodes)
    monkeypatch.setattr("treec.targets.python._MAX_NODES_AS_IF_STATEMENTS", 0)
    monkeypatch.setattr(batches, "plan_bit_slicing", lambda *_: batches.BitSlicing(10, 203))
    return request.param


def compile_to_python(model, **options):
    return treec.compile(model, "python", **options).files["model.py"]


def detect_layouts(model, **options):
    """Return the names of the single-row layout and the batch layout that `model` gets."""
    module_source = compile_to_python(model, **options)
    patterns = {
        "walked": "def _build_nodes",
        "expressions": "# Tree 0\n    (s0|leaf) ",
        "ifs": "# Tree 0",
    }
    row_layout = next(
        (name for name, pattern in patterns.items() if re.search(pattern, module_source)), "lone"
    )
    return row_layout, "sliced" if "def _compute_sliced_sums" in module_source else "loop"


def sample_normal(*array_shape, seed=0):
    return np.random.default_rng(seed).normal(size=array_shape)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in CORE_MODELS else [pytest.mark.full])
        for name in MODEL_NAMES
    ],
)
def test_every_layout_is_exact(name, layout):
    model, X = get_fitted_model(name)
    assert_exact(model, "python", X[:60], probes=200)


@pytest.mark.parametrize("name", ["hgb-categories", "catboost-combinations"])
def test_module_uses_only_standard_library_and_python_3_8_syntax(name, layout):
    model, _ = get_fitted_model(name)
    assert detect_layouts(model) == (layout, "sliced")
    nodes = list(ast.walk(ast.parse(compile_to_python(model), feature_version=(3, 8))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    }
    assert "math" in modules
    assert modules <= sys.stdlib_module_names


def test_layout_depends_on_model_size_and_optimize():
    X, y = sample_normal(1000, 3), sample_normal(1000, seed=1)
    assert detect_layouts(DecisionTreeRegressor(max_depth=6).fit(X, y)) == ("lone", "loop")
    assert detect_layouts(RandomForestRegressor(2, max_depth=2).fit(X, y), optimize="size") == (
        "ifs",
        "loop",
    )
    medium_forest = RandomForestRegressor(100, max_leaf_nodes=30).fit(X, y)
    assert detect_layouts(medium_forest) == ("expressions", "sliced")
    assert detect_layouts(medium_forest, optimize="readable") == ("ifs", "loop")
    assert detect_layouts(medium_forest, optimize="size") == ("walked", "sliced")
    large_forest = RandomForestRegressor(32, bootstrap=False).fit(X, y)
    assert detect_layouts(large_forest) == ("walked", "sliced")
    assert detect_layouts(large_forest, optimize="speed") == ("expressions", "sliced")


def test_small_tree_emits_nested_ifs_on_column_names():
    X = pd.DataFrame({"petal width": [1.0, 2.0, 2.0], "class": [0.0, 0.0, 1.0]})
    model = DecisionTreeClassifier(random_state=0).fit(X, ["a", "b", "c"])
    body = compile_to_python(model).partition("def predict(row):")[2].partition("\n\n")[0]
    assert re.search(r"if petal_width [<>]=? 1\.5\d*:\n +return 'a'", body)
    assert re.search(r"if class_1 [<>]=? 0\.5\d*:\n +return 'c'", body)


def test_column_names_may_collide_with_module_identifiers(layout):
    names = ["leaf", "scaled", "s0", "row", "array", "inf", "cells", "len", "float", "predict"]
    X = pd.DataFrame(sample_normal(200, len(names)), columns=names)
    assert_exact(XGBRegressor(n_estimators=5).fit(X, X.sum(axis=1)), "python", X, probes=50)


@pytest.mark.parametrize("row_count", [0, 1, 9, 10, 16, 202, 203, 204, 450])
def test_batch_accepts_any_length_and_iterable(row_count, layout):
    model, X = get_fitted_model("RandomForest-binary")
    X = np.resize(X, (450, X.shape[1]))
    actual = compile_python_module(model).predict_proba_batch(iter(X[:row_count]))
    assert actual == model.predict_proba(X)[:row_count].tolist()


def test_batch_handles_extreme_floats(layout):
    edge_values = [0.0, 5e-324, 1e-30, 1.0, 2.0, 2.0**112, 2.0**113, 1e300, np.inf, np.nan]
    X = np.random.default_rng(0).choice([*edge_values, *np.negative(edge_values)], size=(400, 2))
    model = HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=1).fit(X, sample_normal(400))
    module = compile_python_module(model)
    X_small = X[(np.abs(X) < 2.0**113).all(axis=1)]  # these rows skip the per-row input checks
    for rows in (X, X_small):
        assert module.predict_batch(rows.tolist()) == model.predict(rows).tolist()


@pytest.mark.parametrize("value_type", [np.float32, int, Decimal, str])
def test_feature_values_are_converted_with_float(value_type, layout):
    model, X = get_fitted_model("gb-multiclass")
    module = compile_python_module(model)
    rows = [list(map(value_type, row)) for row in X.tolist()]
    expected = model.decision_function([list(map(float, row)) for row in rows]).tolist()
    assert list(map(module.predict_raw, rows)) == module.predict_raw_batch(rows) == expected


@pytest.mark.parametrize(
    "row", [[0, 0, 0, 0, value] for value in (None, np.nan, 1e39, -1e39)] + [[0]]
)
def test_numeric_batch_rejects_invalid_row(row, layout):
    model, X = get_fitted_model("gb-multiclass")
    with pytest.raises(ValueError, match=r"refuses .* in 'x4'|5 values, not 1"):
        compile_python_module(model).predict_batch([*X[:50].tolist(), row])


def test_batch_rejects_unknown_category_and_dataframe(layout):
    model, X = get_fitted_model("encoder-error")
    module = compile_python_module(model)
    rows = X.to_dict("records")
    rows[100]["sex"] = "unseen"
    with pytest.raises(ValueError, match="refuses 'unseen' in 'sex'"):
        module.predict_batch(rows)
    with pytest.raises(TypeError, match="to_dict"):
        module.predict_batch(X)


def test_mutating_a_result_does_not_affect_later_calls(layout):
    model, X = get_fitted_model("DecisionTree-multiclass")
    module = compile_python_module(model)
    for function in (module.predict_proba, module.predict_raw):
        function(X[0]).clear()
        assert function(X[0]) == model.predict_proba(X[:1])[0].tolist()


@pytest.mark.parametrize("leaf_count", [2, 3, 256, 257, 600])
def test_leaf_and_rank_indices_around_one_byte_limit(leaf_count, layout):
    X = np.arange(leaf_count, dtype=float)[:, None]
    model = RandomForestRegressor(2, bootstrap=False).fit(X, X[:, 0])
    assert model.estimators_[0].get_n_leaves() == leaf_count
    assert_exact(model, "python", X, probes=50)


@pytest.mark.parametrize("magnitude", [1.0, 2.0**-140, 2.0**126])
def test_float32_sums_round_ties_to_even_and_overflow(magnitude, layout, tmp_path):
    X = sample_normal(200, 4)
    path = tmp_path / "model.json"
    XGBRegressor(n_estimators=9, max_depth=3, base_score=0).fit(X, X[:, 0]).save_model(path)
    document = json.loads(path.read_text())
    rng = np.random.default_rng(0)
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        for node in np.flatnonzero(np.array(tree["left_children"]) < 0):
            value = rng.choice([1, -1, 1 + 2**-23, 2**-24, -(2**-24), 3 * 2**-24, 2**-25])
            tree["split_conditions"][node] = float(np.float32(magnitude * value * 2))
    path.write_text(json.dumps(document))
    model = XGBRegressor()
    model.load_model(path)
    expected, module = model.predict(X), compile_python_module(model)
    assert np.isinf(expected).any() == (magnitude > 1)
    assert list(map(module.predict, X)) == module.predict_batch(X) == expected.tolist()


@cache
def fit_chain_tree(depth):
    X = np.eye(depth + 1)[:, :-1]
    model = DecisionTreeRegressor().fit(X, np.arange(depth + 1.0))
    assert model.get_depth() == depth
    return model, X[:: depth // 50]


def test_nested_ifs_are_used_up_to_depth_199():
    for depth, expected in ((199, "lone"), (200, "walked")):
        model, X = fit_chain_tree(depth)
        assert detect_layouts(model)[0] == expected
        assert_exact(model, "python", X, probes=20)
    with pytest.raises(treec.TreecError, match="too deep"):
        compile_to_python(model, optimize="readable")


@cache
def fit_many_trees():
    X = sample_normal(60, 3)
    model = GradientBoostingRegressor(n_estimators=10_000, max_depth=1, learning_rate=0.01)
    return model.fit(X, sample_normal(60, seed=1)), X


@cache
def fit_many_columns():
    X = sample_normal(200, 5000)
    return RandomForestRegressor(40, max_features=1, random_state=0).fit(
        X, sample_normal(200, seed=1)
    ), X[:20]


@cache
def fit_many_classes():
    X = sample_normal(2000, 3)
    model = RandomForestClassifier(5, max_leaf_nodes=100, random_state=0)
    return model.fit(X, np.arange(2000) % 1000), X[:40]


@cache
def fit_many_categories():
    X = pd.DataFrame({"city": [f"city {index % 50_000}" for index in range(100_000)]})
    steps = TargetEncoder(), RandomForestRegressor(3, max_depth=2, random_state=0)
    return make_pipeline(*steps).fit(X, np.tile(sample_normal(50_000), 2)), X[::500]


@pytest.mark.full
@pytest.mark.parametrize(
    "fit_case",
    [
        pytest.param(lambda: fit_chain_tree(1500), id="chain"),
        pytest.param(fit_many_trees, id="many_trees"),
        pytest.param(fit_many_columns, id="many_columns"),
        pytest.param(fit_many_classes, id="many_classes"),
        pytest.param(fit_many_categories, id="many_levels"),
    ],
)
def test_extreme_model_sizes_are_exact(fit_case, layout):
    model, X = fit_case()
    module = compile_python_module(model)
    method = "predict_proba" if is_classifier(model) else "predict"
    rows, expected = np.asarray(X).tolist(), getattr(model, method)(X).tolist()
    assert list(map(getattr(module, method), rows)) == expected
    assert getattr(module, f"{method}_batch")(rows) == expected


def test_python_docs_examples_run(tmp_path, monkeypatch):
    docs_text = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    code_blocks = re.findall(r"^```python\n(.*?)^```", docs_text, re.M | re.S)
    assert code_blocks
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    exec("\n".join(code_blocks), {})
    documented_source = re.search(r"^```text\n(.*?)^```", docs_text, re.M | re.S)[1]
    assert documented_source in Path(sys.modules.pop("iris_tree").__file__).read_text()


def test_verify_detects_a_batch_function_that_accepts_invalid_rows():
    model, X = get_fitted_model("gb-huber")
    module_source = treec.compile(model, "python").files["model.py"]
    module_source += (
        "\n\ndef predict_batch(rows):\n    return [_predict_or_zero(row) for row in rows]\n"
    )
    module_source += (
        "def _predict_or_zero(row):\n try: return predict(row)\n except ValueError: return 0.0\n"
    )
    report = treec.verify(
        model, "python", X, files=treec.Artifact({"model.py": module_source}), probes=50
    )
    assert {(mismatch.function, mismatch.expected) for mismatch in report.mismatches} == {
        ("predict_batch", None)
    }
