"""`approximate=True`: skl2onnx converts the preprocessing steps that treec cannot compile."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support.checks import run_cli_subprocess
from support.models import (
    get_fitted_model,
    get_fixture_params,
    make_float32_data,
    make_mixed_data,
    make_numeric_data,
)
from support.onnx_graphs import compile_to_onnx, create_small_forest, run_graph

import treec
from treec.targets.onnx import near_ties, splits

get_fixture_params()


def fit_pca_pipeline():
    X, score = make_float32_data()
    return make_pipeline(PCA(3), StandardScaler(), create_small_forest()).fit(X, score > 0), X


def fit_polynomial_pipeline():
    X, score = make_mixed_data(gaps=False)
    branches = [(OneHotEncoder(), ["town", "sex"]), (PolynomialFeatures(), ["age", "fare"])]
    preprocessor = make_column_transformer(*branches)
    return make_pipeline(preprocessor, DecisionTreeRegressor(max_depth=5)).fit(X, score), X


def fit_pca_pipeline_with_pandas_output():
    X, score = make_numeric_data()
    X = pd.DataFrame(X, columns=["a", "b", "c", "d", "variable"])
    preprocessor = make_column_transformer((PCA(2), list(X.columns))).set_output(transform="pandas")
    return make_pipeline(preprocessor, DecisionTreeRegressor(max_depth=5)).fit(X, score), X


@pytest.mark.parametrize(
    "fit_case", [fit_pca_pipeline, fit_polynomial_pipeline, fit_pca_pipeline_with_pandas_output]
)
def test_approximate_converts_preprocessing_and_verify_counts_mismatches(fit_case):
    model, X = fit_case()
    with pytest.raises(treec.TreecError, match="approximate=True"):
        compile_to_onnx(model)
    artifact = treec.compile(model, "onnx", example=X, approximate=True)
    assert "Not exact" in artifact.notes[0]
    actual = list(run_graph(artifact.files["model.onnx"], X)[1].values())[-1]
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)[:, None]
    mismatch_count = (actual != expected).any(axis=1).sum()
    assert mismatch_count < len(X) / 10
    report = treec.verify(model, "onnx", X, approximate=True, probes=50)
    assert (report.results[0].wrong_rows, report.data_rows) == (mismatch_count, len(X))


def test_approximate_recomputes_near_ties_from_transformed_features(monkeypatch):
    X, score = make_numeric_data()
    model = make_pipeline(PCA(5), ensemble.GradientBoostingClassifier(n_estimators=20))
    model.fit(X, score > 0)
    monkeypatch.setattr(splits, "_MAX_NEGATED_COLUMNS_PER_TREE", 0)  # so the trees read the input
    monkeypatch.setattr(near_ties, "_LABEL_ATOL", 100)
    actual = run_graph(compile_to_onnx(model, example=X, approximate=True), X)[1]["probabilities"]
    np.testing.assert_allclose(actual, model.predict_proba(X), rtol=1e-12)


def test_verify_counts_rows_changed_by_approximate_preprocessing():
    model, X = fit_pca_pipeline()
    artifact = treec.compile(model, "onnx", example=X, approximate=True)
    original_probabilities = model.predict_proba(X)
    model[0].mean_[1] += 1
    changed_row_count = (model.predict_proba(X) != original_probabilities).any(axis=1).sum()
    report = treec.verify(model, "onnx", X, approximate=True, files=artifact, probes=0)
    assert changed_row_count > 10
    assert abs(report.results[0].wrong_rows - changed_row_count) <= 2


def test_approximate_keeps_exact_graph_and_requires_onnx_target_and_data():
    model = get_fitted_model("nested")[0]
    assert compile_to_onnx(model, approximate=True) == compile_to_onnx(model)
    with pytest.raises(treec.TreecError, match="target='onnx'"):
        treec.compile(fit_pca_pipeline()[0], "all", approximate=True)
    with pytest.raises(treec.TreecError, match="data="):
        treec.verify(fit_pca_pipeline()[0], "onnx", approximate=True)


def test_approximate_from_command_line(tmp_path):
    model, X = fit_polynomial_pipeline()
    joblib.dump(model, tmp_path / "model.joblib")
    X.to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["model.joblib", "--target", "onnx", "--approximate"]
    process = run_cli_subprocess("compile", *arguments, "--example", "rows.csv", cwd=tmp_path)
    assert "Not exact: skl2onnx converted ColumnTransformer" in process.stdout, process.stderr
    process = run_cli_subprocess(
        "verify", *arguments, "--data", "rows.csv", "--files", ".", cwd=tmp_path
    )
    assert "700 data rows" in process.stdout, process.stderr
    assert "onnx (approximate):" in process.stdout, process.stderr
