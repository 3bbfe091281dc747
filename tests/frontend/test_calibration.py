"""CalibratedClassifierCV around boosters, whose probabilities pass through `exp`."""

import joblib
import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from support.checks import assert_exact, parametrize_engines
from xgboost import XGBClassifier

import treec
from treec.driver import build_ir
from treec.ir import evaluate, expressions
from treec.options import Options

BOOSTERS = {
    "gb": GradientBoostingClassifier(n_estimators=8, learning_rate=0.5, random_state=0),
    "hgb": HistGradientBoostingClassifier(max_iter=8, learning_rate=0.5, max_depth=3),
    "lightgbm": LGBMClassifier(n_estimators=8, learning_rate=0.5, max_depth=3, verbose=-1),
    "xgboost": XGBClassifier(n_estimators=8, max_depth=3),
    "catboost": CatBoostClassifier(iterations=8, depth=3, silent=True, allow_writing_files=False),
}


def make_dataset(class_count, row_count=400, noise=0.6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 3))
    score = 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, noise, row_count)
    return X, np.digitize(score, {2: [0], 3: [-1, 1]}[class_count])


def fit_calibrated_booster(booster, method, X, y):
    fitted_booster = clone(booster).fit(X[::2], y[::2])
    return CalibratedClassifierCV(FrozenEstimator(fitted_booster), method=method, cv=2).fit(X, y)


@pytest.mark.parametrize(
    "engine",
    ["python", *(pytest.param(name, marks=pytest.mark.full) for name in ("c", "duckdb", "onnx"))],
)
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("name", BOOSTERS)
def test_calibrated_booster_is_exact(name, method, class_count, engine, tmp_path):
    X, y = make_dataset(class_count)
    path = tmp_path / "model.joblib"
    joblib.dump(fit_calibrated_booster(BOOSTERS[name], method, X, y), path)
    assert_exact(path, engine, X, probes=100)


@parametrize_engines("python", "onnx")
@pytest.mark.parametrize("method", ["sigmoid", "temperature"])
def test_saturated_probabilities_are_clipped(method, engine):
    X, y = make_dataset(2, noise=0)
    booster = GradientBoostingClassifier(n_estimators=8, learning_rate=9, random_state=0)
    model = fit_calibrated_booster(booster, method, X, y)
    assert model.estimator.predict_proba(X).min() < np.finfo(float).eps
    assert_exact(model, engine, X, probes=100)


@pytest.mark.requires("sklearn>=1.10")
@pytest.mark.parametrize("direction", [0, np.inf])
def test_isotonic_breakpoints_tolerate_a_last_bit_error_in_exp(direction):
    X, y = make_dataset(3, row_count=3000)
    estimator = fit_calibrated_booster(BOOSTERS["hgb"], "isotonic", X, y)
    model = build_ir(estimator, Options())
    accumulators = evaluate.accumulate_leaves(model, evaluate.find_leaves(model, X))
    actual = expressions.evaluate_expr(
        model.proba, accumulators, lambda x: np.nextafter(np.exp(x), direction)
    )
    np.testing.assert_array_equal(actual == 0, estimator.predict_proba(X) == 0)


@pytest.mark.parametrize(
    "method", [pytest.param("sigmoid", marks=pytest.mark.requires("sklearn>=1.10")), "temperature"]
)
def test_steep_calibration_of_float32_logits_is_rejected(method):
    X, y = make_dataset(3)
    model = fit_calibrated_booster(XGBClassifier(n_estimators=2, learning_rate=0.02), method, X, y)
    with pytest.raises(treec.TreecError, match="multiplies float32 logits by"):
        treec.compile(model, "python")
