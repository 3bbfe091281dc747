"""The same graphs on old onnxruntimes, on onnx.reference, and on onnxruntime-web in Chromium."""

import functools
import json
import os
import queue
import runpy
import shutil
import subprocess
import threading
from contextlib import chdir
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import joblib
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from sklearn.ensemble import RandomForestRegressor
from support.checks import get_chromium_command
from support.fault_cases import build_case, enumerate_tree_shapes, fit_tree_of_shape
from support.models import get_fitted_model, get_fixture_params
from support.models_edge import fit_booster_with_ties, fit_high_cardinality_pipeline
from support.paths import ROOT, SUPPORT_DIRECTORY
from support.runtimes.tensors import from_json, to_json

import treec
from treec import targets
from treec.data.rows import Rows
from treec.driver import build_ir_with_reference
from treec.options import Options
from treec.verification.runners import onnx as runner
from treec.verification.verifier import Verifier

get_fixture_params()
EXAMPLES_DIRECTORY = ROOT / "examples"
full = pytest.mark.full


def fit_forest_of_every_small_shape():
    """Return a forest with every tree shape of up to 5 leaves, and its X.

    Each shape also occurs after the first tree, where a leaf and a split can have the same index.
    """
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(30, 4)) * 1.0
    forest = RandomForestRegressor(1).fit(X, X[:, 0])
    trees = [
        fit_tree_of_shape(shape, rng)
        for leaf_count in range(1, 6)
        for shape in enumerate_tree_shapes(leaf_count)
    ]
    forest.estimators_ = [trees[1], trees[2], *trees]
    return forest, X


MODEL_NAMES_BY_SUITE = {
    "core": "encoder-infrequent lightgbm-categories xgboost-binary:logistic imputer-sentinel",
    "full": "ExtraTrees-two_labels adaboost-regression calibrated-isotonic-forest-multiclass "
    "catboost-combinations float32-with-int64 gb-binary hgb-poisson labels-quoted labels-single "
    "lightgbm-codes lightgbm-constant mixed-voting xgboost-bagging "
    "xgboost-binary:logitraw xgboost-many-rounds",
}
every_suite = pytest.mark.parametrize("suite", ["core", pytest.param("full", marks=full)])


@functools.cache
def build_verifiers(suite):
    models = {name: get_fitted_model(name) for name in MODEL_NAMES_BY_SUITE[suite].split()}
    if suite == "core":
        models |= {"shapes": fit_forest_of_every_small_shape(), "ties": fit_booster_with_ties(2)}
    else:
        models |= {
            "levels": build_case("a_set_of_thousands_of_levels"),
            "ties": fit_booster_with_ties(3),
        }
        models["towns"] = fit_high_cardinality_pipeline()
    verifiers = {}
    for name, (estimator, X) in models.items():
        rows = Rows.from_data(X[:40])
        model, reference = build_ir_with_reference(estimator, Options(example=Rows.from_data(X)))
        verifiers[name] = Verifier(reference, model, rows, 60)
    return verifiers


def generate_cases(suite, opset):
    """Yield the file name, verifier, graph and input feed of each model in `suite`."""
    for index, verifier in enumerate(build_verifiers(suite).values()):
        options = Options(opset=opset)
        graph = targets.emit(verifier.model, "onnx", options)["model.onnx"]
        names = [item.name for item in onnx.load_from_string(graph).graph.input]
        inputs = runner.build_inputs(verifier.model, options, verifier.feature_matrix)
        yield f"{index}.onnx", verifier, graph, dict(zip(names, inputs, strict=True))


def write_cases(suite, opset, directory):
    feeds = {}
    for file_name, _, graph, feed in generate_cases(suite, opset):
        (directory / file_name).write_bytes(graph)
        feeds[file_name] = {name: to_json(values) for name, values in feed.items()}
    (directory / "feeds.json").write_text(json.dumps(feeds))


def assert_outputs_match(verifier, outputs):
    result = verifier.compare_outputs("onnx", runner.to_output_batches(verifier.model, outputs))
    assert outputs and result.ok, "\n".join(
        [verifier.model.description, *map(str, result.mismatches)]
    )


def assert_json_outputs_match(suite, outputs_by_file):
    for verifier, outputs in zip(
        build_verifiers(suite).values(), outputs_by_file.values(), strict=True
    ):
        assert_outputs_match(
            verifier, {name: from_json(tensor) for name, tensor in outputs.items()}
        )


@pytest.fixture
def runtimes_directory():
    if not os.environ.get("TREEC_RUNTIMES"):
        pytest.skip("TREEC_RUNTIMES is not set to a directory from tests/support/runtimes/install")
    return Path(os.environ["TREEC_RUNTIMES"]).resolve()


MAIN_OPSETS = {"1.15.0": 19, "1.16.3": 19, "1.17.3": 20, "1.20.1": 21}  # by onnxruntime version


@pytest.mark.parametrize(
    ("version", "opset", "suite"),
    [
        ("1.21.0", None, "core"),
        ("1.15.0", 3, "core"),
        pytest.param("1.21.0", 22, "full", marks=full),
        pytest.param("1.15.0", 3, "full", marks=full),
        pytest.param("1.17.3", 4, "full", marks=full),
        *(
            pytest.param(version, opset, "core", marks=full)
            for version, opset in MAIN_OPSETS.items()
        ),
    ],
)
def test_graphs_are_exact_on_old_onnxruntime(version, opset, suite, runtimes_directory, tmp_path):
    write_cases(suite, opset, tmp_path)
    arguments = [
        runtimes_directory / "python3.11/bin/python",
        SUPPORT_DIRECTORY / "runtimes/tensors.py",
        tmp_path,
    ]
    env = {"PYTHONPATH": str(runtimes_directory / f"onnxruntime-{version}")}
    process = subprocess.run(arguments, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert result["version"] == version
    assert_json_outputs_match(suite, result["answers"])


@every_suite
@pytest.mark.parametrize("opset", [None, pytest.param(3, marks=full)])
def test_graphs_are_exact_on_reference_evaluator(opset, suite):
    for _, verifier, graph, feed in generate_cases(suite, opset):
        onnx.checker.check_model(graph, full_check=True)
        if b"nodes_values_as_tensor" in graph:
            continue  # before ml opset 5, ReferenceEvaluator reads only float32 thresholds
        evaluator = ReferenceEvaluator(graph)
        with np.errstate(all="ignore"):
            assert_outputs_match(
                verifier, dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))
            )


@every_suite
def test_graphs_and_example_page_run_on_onnxruntime_web(suite, runtimes_directory, tmp_path):
    write_cases(suite, None, tmp_path)
    (tmp_path / "node_modules").symlink_to(runtimes_directory / "node_modules")
    shutil.copy(SUPPORT_DIRECTORY / "runtimes/answer.html", tmp_path)
    shutil.copy(EXAMPLES_DIRECTORY / "browser/index.html", tmp_path)
    with chdir(tmp_path):
        runpy.run_path(str(EXAMPLES_DIRECTORY / "iris_model.py"))
    treec.compile(tmp_path / "iris.joblib", "onnx").save(tmp_path)

    result = run_page_in_browser("answer.html", tmp_path)
    assert "error" not in result, result["error"]
    assert_json_outputs_match(suite, result["answers"])
    forest, row = joblib.load(tmp_path / "iris.joblib"), [[6.0, 2.7, 5.1, 1.6]]
    assert result["shown"] == f"{forest.predict(row)[0]} ({forest.predict_proba(row).max():.3f})"


def run_page_in_browser(page, directory):
    """Serve `directory`, open `page` in Chromium, and return the JSON that the page posts."""
    posts = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            posts.put(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    handler = functools.partial(Handler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        arguments = [
            *get_chromium_command(directory),
            f"http://127.0.0.1:{server.server_port}/{page}",
        ]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as browser:
            try:
                return json.loads(posts.get(timeout=900))
            finally:
                browser.terminate()
                server.shutdown()
