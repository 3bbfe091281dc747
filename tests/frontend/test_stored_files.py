"""Files that scikit-learn 1.9.1 and treec 0.1.0 wrote keep their predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.checks import assert_exact, compile_python_module
from support.commands import run_cli_in_process
from support.paths import SUPPORT_DIRECTORY

import treec

STORED_DIRECTORY = SUPPORT_DIRECTORY / "stored"


def read_csv(path):
    return pd.read_csv(path, engine="pyarrow")  # parses floats exactly


@pytest.fixture(params=["customers", "penguins"])
def trained_files(request):
    """Return the paths of a model that `treec train` wrote and of its training data."""
    if request.param == "customers":
        return STORED_DIRECTORY / "trained.joblib", STORED_DIRECTORY / "customers.csv"
    data_directory = request.getfixturevalue("data_directory")
    model_path = data_directory.parent / "released" / "penguins.joblib"
    if not model_path.exists():
        pytest.skip("released/penguins.joblib is not beside the TREEC_DATA directory")
    return model_path, data_directory / "penguins.csv"


def run_command(*arguments):
    result = run_cli_in_process(*arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_predict_matches_stored_predictions(trained_files, tmp_path):
    model_path, data_path = trained_files
    run_command("predict", model_path, data_path, "-o", tmp_path / "scored.csv")
    expected = read_csv(model_path.with_suffix(".expected.csv"))
    actual = read_csv(tmp_path / "scored.csv")[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, check_exact=True, check_dtype=False)


def test_other_commands_load_trained_model(trained_files, tmp_path):
    model_path, data_path = trained_files
    label = read_csv(model_path.with_suffix(".expected.csv")).prediction[0]
    assert "exact" in run_command("verify", model_path, "--data", data_path)
    assert label in run_command("inspect", model_path, "--data", data_path)
    assert label in run_command("explain", model_path, data_path, "--row", 0)
    run_command("compile", model_path, "--target", "all", "-o", tmp_path)
    assert {".py", ".c", ".sql", ".onnx"} <= {path.suffix for path in tmp_path.rglob("*")}


@pytest.mark.parametrize(
    "filename", ["calibrated.pkl", "calibrated.skops", "selector.joblib", "rfe.joblib"]
)
def test_classifier_keeps_the_semantics_of_1_9(filename):
    path, X = STORED_DIRECTORY / filename, read_csv(STORED_DIRECTORY / "numbers.csv")
    X = X.fillna(0) if path.stem == "calibrated" else X
    expected, predictor = read_csv(path.with_suffix(".expected.csv")), treec.native(path)
    np.testing.assert_array_equal(predictor.predict(X), expected.pop("prediction"))
    np.testing.assert_allclose(predictor.predict_proba(X), expected, rtol=1e-12, atol=1e-15)
    assert_exact(path, "python", X, probes=100)


def test_isolation_forest_of_1_9_sends_sparse_nan_right():
    path, X = (
        STORED_DIRECTORY / "isolation.joblib",
        sparse.csr_matrix(read_csv(STORED_DIRECTORY / "numbers.csv")),
    )
    expected = read_csv(path.with_suffix(".expected.csv"))
    actual = treec.native(path, example=X).score_samples(X)
    np.testing.assert_allclose(actual, expected.raw, rtol=1e-12)
    assert_exact(path, "python", X, probes=100)


def test_extra_tree_of_1_9_rejects_nan_with_the_best_splitter():
    module = compile_python_module(STORED_DIRECTORY / "extra_tree.joblib", name="model")
    with pytest.raises(ValueError):
        module.predict({"a": 0, "b": np.nan, "c": 0})
    assert_exact(STORED_DIRECTORY / "extra_tree.joblib", "python", probes=100)
