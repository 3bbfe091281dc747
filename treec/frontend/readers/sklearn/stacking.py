"""Readers for StackingClassifier and StackingRegressor with a linear final estimator."""

from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.ensembles import build_constant_vector, get_common_dtype, get_response
from treec.frontend.readers.sklearn.voting import read_named_members
from treec.frontend.registry import (
    MODELS,
    PICKLE_ALLOWLIST,
    REJECTION_ATTRIBUTE,
    get_class_key,
    register_reader,
)
from treec.ir import Expr, expressions

# Each predicts X @ coef_ + intercept_. The logistic models then apply a sigmoid or softmax.
_LINEAR_MODELS = {
    "sklearn.linear_model._base": "LinearRegression",
    "sklearn.linear_model._bayes": "ARDRegression BayesianRidge",
    "sklearn.linear_model._coordinate_descent": "ElasticNet ElasticNetCV Lasso LassoCV",
    "sklearn.linear_model._huber": "HuberRegressor",
    "sklearn.linear_model._logistic": "LogisticRegression LogisticRegressionCV",
    "sklearn.linear_model._quantile": "QuantileRegressor",
    "sklearn.linear_model._ridge": "Ridge RidgeCV RidgeClassifier RidgeClassifierCV",
    "sklearn.linear_model._stochastic_gradient": "SGDRegressor",
    "sklearn.svm._classes": "LinearSVC LinearSVR",
}
FINAL_ESTIMATORS = sorted(name for names in _LINEAR_MODELS.values() for name in names.split())
PICKLE_ALLOWLIST.update(_LINEAR_MODELS)


@register_reader(MODELS, "sklearn", "StackingClassifier", "StackingRegressor")
def read_stacking(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    _check_supported(estimator)
    final_estimator = estimator.final_estimator_
    members = read_named_members(estimator, matrix, context)
    meta_features = _build_meta_features(estimator, members)
    weights = np.atleast_2d(final_estimator.coef_).T
    products = [
        feature * build_constant_vector(feature_weights)
        for feature, feature_weights in zip(meta_features, weights, strict=True)
    ]
    raw = expressions.add_terms(products) + build_constant_vector(final_estimator.intercept_)
    # scikit-learn multiplies through BLAS, whose order of summation is unspecified.
    raw = raw.mark_order_dependent().with_name("score")
    dtype = np.result_type(get_common_dtype(members), weights.dtype)
    classes = getattr(estimator, "classes_", None)
    if classes is None:
        return EstimatorOutputs(raw, raw=raw).with_metadata(dtype=dtype)
    if raw.width == 1:
        prediction = expressions.apply("greater", raw, 0)
        proba = expressions.prepend_complement(expressions.sigmoid(raw))
    else:
        prediction = raw.reduce("argmax")
        proba = expressions.softmax(raw)
    outputs = EstimatorOutputs(
        prediction,
        raw,
        proba if hasattr(final_estimator, "predict_proba") else None,
        (classes,),
        predict_raw=estimator.decision_function,
    )
    return outputs.with_metadata(dtype=dtype)


def _check_supported(estimator: Any) -> None:
    final_estimator = estimator.final_estimator_
    if get_class_key(final_estimator) not in {f"sklearn.{name}" for name in FINAL_ESTIMATORS}:
        raise UnsupportedModelError(
            f"The final_estimator, {type(final_estimator).__name__}, is not a linear model that "
            f"treec reads. Refit with one of: {', '.join(FINAL_ESTIMATORS)}."
        )
    if REJECTION_ATTRIBUTE in vars(final_estimator):
        raise UnsupportedModelError(vars(final_estimator)[REJECTION_ATTRIBUTE])
    if estimator.passthrough:
        raise UnsupportedModelError(
            "With passthrough=True, the final_estimator also reads the input columns. "
            "Refit with passthrough=False."
        )
    if isinstance(getattr(estimator, "classes_", None), list):
        raise UnsupportedModelError(
            f"The classifier is multilabel: classes_ has {len(estimator.classes_)} outputs. "
            "Wrap a single-label StackingClassifier in MultiOutputClassifier instead."
        )


def _build_meta_features(estimator: Any, members: list[EstimatorOutputs]) -> list[Expr]:
    """Return the input columns of the final estimator."""
    methods = [method for method in estimator.stack_method_ if method != "drop"]
    meta_features = []
    for member, outputs, method in zip(estimator.estimators_, members, methods, strict=True):
        _, response = get_response(member, outputs, [method])
        # scikit-learn drops the first of two probabilities, which is redundant.
        start = 1 if method == "predict_proba" and response.width == 2 else 0
        meta_features += [response.slice(index, 1) for index in range(start, response.width)]
    return meta_features
