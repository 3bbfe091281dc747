"""Each of scikit-learn's estimators compiles exactly or raises a TreecError that names it."""

import inspect
import warnings

import joblib
import numpy as np
import pytest
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators
from support.checks import assert_exact

import treec
from treec.frontend.registry import MODELS, STEPS, import_readers

import_readers()

X = np.random.default_rng(0).integers(1, 9, (40, 3)) / 2
y = (X[:, 0] + X[:, 1] > 4.5).astype(int)
# Some estimators take two targets, a kernel, a single column, documents or records.
INPUTS = [
    (X, y),
    (X, np.c_[y, 1 - y]),
    (X, y + 1),
    (X @ X.T, y),
    (X[:, 0], y),
    ([f"word{a:.0f} word{b:.0f}" for a, b, _ in X], y),
    ([{"a": a, "b": b} for a, b, _ in X], y),
]


def make_estimator(name, estimator_class):
    tree = (DecisionTreeRegressor if "Regressor" in name else DecisionTreeClassifier)(max_depth=3)
    tree.fit(X, y)
    parameters = {
        "estimator": tree,
        "regressor": tree,
        "estimators": [("tree", tree)],
        "steps": [("tree", tree)],
        "transformers": [("scaler", StandardScaler(), [0, 1])],
        "transformer_list": [("scaler", StandardScaler())],
        "param_grid": {},
        "param_distributions": {},
        "dictionary": np.eye(3),
        "n_estimators": 3,
        "max_iter": 300 if name == "TSNE" else 3,
        "n_components": 1,
        "n_restarts_optimizer": 0,
        "n_features": 16,
        "cv": 2,
        "random_state": 0,
    }
    parameters |= {
        "MissingIndicator": {"features": "all"},
        "RANSACRegressor": {"min_samples": 9},
    }.get(name, {})
    parameter_names = inspect.signature(estimator_class).parameters & parameters.keys()
    return estimator_class(**{key: parameters[key] for key in parameter_names})


def fit_estimator(model):
    """Fit `model` on the first of `INPUTS` that it accepts. Label encoders stay unfitted."""
    for rows, targets in INPUTS:
        try:
            with warnings.catch_warnings(action="ignore"):
                return model.fit(rows, targets)
        except (AttributeError, IndexError, TypeError, ValueError):
            continue
    return model


@pytest.mark.parametrize("from_file", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize(("name", "estimator_class"), all_estimators())
def test_estimator_compiles_exactly_or_is_rejected_by_name(
    name, estimator_class, from_file, tmp_path
):
    cases = [(make_estimator(name, estimator_class), MODELS)]
    if hasattr(cases[0][0], "transform"):
        is_model_only = f"sklearn.{name}" in MODELS.keys() - STEPS.keys()
        step_readers = {} if is_model_only else STEPS
        cases.append(
            (
                make_pipeline(
                    make_estimator(name, estimator_class), DecisionTreeRegressor(max_depth=3)
                ),
                step_readers,
            )
        )
    for model, registry in cases:
        model = fit_estimator(model)
        if from_file:
            (model,) = joblib.dump(model, tmp_path / "model.joblib")
        if f"sklearn.{name}" in registry:
            assert_exact(model, "python", X, probes=30)
        else:
            with pytest.raises(treec.TreecError, match=rf"^Cannot compile {name}\b.*\. .+\.$"):
                treec.compile(model, "python")
