"""Every model on every target, on held-out rows and on probe rows."""

import warnings

import joblib
import pytest
from support.checks import (
    assert_exact,
    assert_native_matches_estimator,
    parametrize_default_engines,
)
from support.models import get_fitted_model, get_fixture_params
from support.tolerances import get_declared_tolerances

import treec

parametrize_models = pytest.mark.parametrize("name", get_fixture_params())


@parametrize_default_engines
@parametrize_models
def test_generated_code_is_exact(name, engine):
    model, X = get_fitted_model(name)
    report = assert_exact(model, engine, X, tolerances=get_declared_tolerances(name))
    assert report.data_rows == X.shape[0]


@pytest.mark.parametrize("optimize", ["speed", "size", "readable"])
@parametrize_models
def test_c_is_exact_for_each_optimize_value(name, optimize):
    model, X = get_fitted_model(name)
    assert_exact(model, "c", X, tolerances=get_declared_tolerances(name), optimize=optimize)


@parametrize_models
def test_native_matches_source_shapes_and_values(name):
    model, X = get_fitted_model(name)
    with warnings.catch_warnings(action="ignore"), joblib.parallel_config(backend="sequential"):
        assert_native_matches_estimator(model, X.copy(), get_declared_tolerances(name))


@parametrize_models
def test_saved_model_compiles_to_identical_files(name, tmp_path):
    model, X = get_fitted_model(name)
    joblib.dump(model, tmp_path / "model.joblib")
    from_file = treec.compile(tmp_path / "model.joblib", "all", example=X)
    assert from_file.files == treec.compile(model, "all", example=X).files


@pytest.mark.parametrize("name", get_fixture_params(everywhere=False))
def test_reader_only_fixture_is_exact_from_file(name, tmp_path):
    model, X = get_fitted_model(name)
    joblib.dump(model, tmp_path / "model.joblib")
    assert_exact(tmp_path / "model.joblib", "python", X, tolerances=get_declared_tolerances(name))
