"""Migrations of the estimators that wrap other estimators, and of a stack's final estimator."""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import _CalibratedClassifier
from sklearn.utils._response import _get_response_values

from treec.frontend.loading.migrations.base import override_methods, register_migration
from treec.frontend.readers.sklearn import Release
from treec.frontend.registry import get_class_key, iter_nested_objects


@register_migration((1, 6), "AdaBoostClassifier")
def _check_adaboost_algorithm(booster: Any, release: Release) -> str | None:
    if booster.algorithm == "SAMME.R" or release < (1, 4):
        return f"algorithm={booster.algorithm!r} summed the votes differently"
    return None


@register_migration((1, 8), "OneVsRestClassifier")
def _check_tie_breaking(model: Any, release: Release) -> str | None:
    if hasattr(model, "classes_") and model.label_binarizer_.y_type_ == "multiclass":
        return "predict resolved a tie to the last class, not the first"
    return None


@register_migration((1, 8), "LogisticRegression", "LogisticRegressionCV")
def _check_multi_class(model: Any, release: Release) -> str | None:
    multi_class = vars(model).get("multi_class")
    if len(getattr(model, "classes_", ())) == 2:
        is_different = multi_class == "multinomial"
    else:  # some of these releases also chose one-vs-rest for newton-cholesky
        is_different = multi_class == "ovr" or model.solver in ("liblinear", "newton-cholesky")
    if is_different:
        return f"the multi_class scheme of solver={model.solver!r} gave different probabilities"
    return None


@register_migration((1, 8), "TransformedTargetRegressor")
def _check_target_scaling_precision(model: Any, release: Release) -> str | None:
    class_keys = {get_class_key(nested) for nested in iter_nested_objects(model)}
    has_xgboost = any(key.startswith("xgboost.") for key in class_keys)
    if has_xgboost and "sklearn.StandardScaler" in class_keys:
        return "StandardScaler scaled XGBoost's float32 predictions in float64"
    return None


class _ResponseAdapter(ClassifierMixin, BaseEstimator):
    """Exposes the calibrators' input from before 1.10 as `decision_function`.

    1.10 passes the result of that method to the calibrators unchanged.
    """

    def __init__(self, estimator: Any, method: str) -> None:
        self.estimator = estimator
        self.method = method
        self.classes_ = estimator.classes_

    def decision_function(self, X: Any) -> Any:
        values, _, response_method = _get_response_values(
            self.estimator,
            X,
            response_method=["decision_function", "predict_proba"],
            return_response_method_used=True,
        )
        if self.method == "temperature" and response_method == "predict_proba" and values.ndim == 1:
            return np.column_stack([1 - values, values])
        return values


def _calibrate_raw_responses(self: Any, X: Any) -> Any:
    fold = copy.copy(self)
    fold.estimator = _ResponseAdapter(self.estimator, self.method)
    return _CalibratedClassifier.predict_proba(fold, X)


@register_migration((1, 10), "_CalibratedClassifier")
def _restore_calibration_input(fold: Any, release: Release) -> None:
    override_methods(fold, predict_proba=_calibrate_raw_responses)
