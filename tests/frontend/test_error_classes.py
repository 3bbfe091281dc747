"""Each common failure raises the subclass of TreecError for its cause, with its `step_path`."""

import sys

import joblib
import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import treec
from treec import errors
from treec.frontend import limits

X = np.random.default_rng(0).integers(0, 900, (300, 3)) / 100
y = np.random.default_rng(1).normal(size=len(X))


def fit_tree():
    return DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, y)


def fit_pipeline(step, rows=X):
    return Pipeline([("prepare", step), ("tree", DecisionTreeRegressor(random_state=0))]).fit(
        rows, y
    )


def assert_raises_exactly(expected_class, expected_step_path, function, *args, **kwargs):
    with pytest.raises(treec.TreecError) as error:
        function(*args, **kwargs)
    assert type(error.value) is expected_class, error.value
    assert error.value.step_path == expected_step_path


@pytest.mark.parametrize(
    ("make_source", "expected_class", "expected_step_path"),
    [
        pytest.param(
            lambda: LinearRegression().fit(X, y), errors.UnsupportedModelError, (), id="linear"
        ),
        pytest.param(DecisionTreeRegressor, errors.InvalidModelError, (), id="unfitted"),
        pytest.param(
            lambda: fit_pipeline(PCA(2)),
            errors.UnsupportedModelError,
            ("prepare",),
            id="unsupported-step",
        ),
        pytest.param(
            lambda: fit_pipeline(FunctionTransformer(np.sin)),
            errors.UnsupportedModelError,
            ("prepare",),
            id="unsupported-function",
        ),
        pytest.param(
            lambda: fit_pipeline(
                ColumnTransformer([("branch", Pipeline([("pca", PCA(1))]), [0, 1])])
            ),
            errors.UnsupportedModelError,
            ("prepare", "branch", "pca"),
            id="nested-step",
        ),
        pytest.param(
            lambda: Pipeline([("scale", StandardScaler()), ("tree", fit_tree())]),
            errors.InvalidModelError,
            ("scale",),
            id="unfitted-step",
        ),
        pytest.param(
            lambda: fit_pipeline(StandardScaler(), X.astype(np.float32)),
            errors.AmbiguousInputError,
            None,
            id="unrecorded-float32",
        ),
    ],
)
def test_model_error_has_class_and_step_path(make_source, expected_class, expected_step_path):
    assert_raises_exactly(
        expected_class, expected_step_path, treec.compile, make_source(), "python"
    )


@pytest.mark.parametrize("content", [b"", b"age,fare\n1,2\n"], ids=["empty", "csv"])
def test_file_without_a_model_raises_invalid_model_error(content, tmp_path):
    path = tmp_path / "model.pkl"
    path.write_bytes(content)
    assert_raises_exactly(errors.InvalidModelError, None, treec.compile, path, "python")


def test_file_over_decompression_limit_raises_untrusted_model_error(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 1_000_000)
    model, path = fit_tree(), tmp_path / "model.joblib"
    model.padding = np.zeros(1_000_000)
    joblib.dump(model, path, compress=3)
    assert_raises_exactly(errors.UntrustedModelError, None, treec.compile, path, "python")


@pytest.mark.parametrize("options", [{"target": "pyhton"}, {"target": "c", "name": "my model"}])
def test_invalid_option_raises_invalid_option_error(options):
    assert_raises_exactly(errors.InvalidOptionError, None, treec.compile, fit_tree(), **options)


def test_prediction_mismatch_raises_self_check_error(monkeypatch):
    model, predict = fit_tree(), DecisionTreeRegressor.predict
    monkeypatch.setattr(DecisionTreeRegressor, "predict", lambda *args: predict(*args) + 1)
    assert_raises_exactly(errors.SelfCheckError, None, treec.compile, model, "python")


@pytest.mark.parametrize(
    ("rows", "expected_class"),
    [(X[:, :2], errors.InvalidDataError), (np.full((1, 3), np.inf), errors.InvalidRowError)],
    ids=["column-count", "infinity"],
)
def test_invalid_input_raises_data_or_row_error(rows, expected_class):
    assert_raises_exactly(expected_class, None, treec.native(fit_tree()).predict, rows)


def test_overwriting_a_user_file_raises_output_error(tmp_path):
    (tmp_path / "model.py").write_text("print('user code')\n")
    artifact = treec.compile(fit_tree(), "python", name="model")
    assert_raises_exactly(errors.OutputError, None, artifact.save, tmp_path)


def test_missing_library_raises_unavailable_error(tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    XGBRegressor(n_estimators=1, n_jobs=1).fit(X, y).save_model(path)
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert_raises_exactly(errors.UnavailableError, None, treec.verify, path, "python", probes=10)
