"""Readers for AdaBoostClassifier and AdaBoostRegressor."""

from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.ensembles import (
    build_votes,
    convert_to_array,
    get_common_dtype,
    sum_member_terms,
)
from treec.frontend.readers.sklearn.imputers import add_finite_checks
from treec.frontend.registry import MODELS, register_reader
from treec.ir import expressions


def _read_members(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> list[EstimatorOutputs]:
    matrix = convert_to_array(matrix)
    add_finite_checks(matrix.transforms, matrix.dtype, context, allow_nan=False)
    return [
        context.read_model(member, matrix, f"estimators_[{index}]")
        for index, member in enumerate(estimator.estimators_)
    ]


@register_reader(MODELS, "sklearn", "AdaBoostClassifier")
def read_classifier(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    members = _read_members(estimator, matrix, context)
    classes, class_count = estimator.classes_, estimator.n_classes_
    if class_count == 1:
        raise UnsupportedModelError(
            "The classifier was fitted on only one class (n_classes_=1), so predict ignores its "
            "trees. Refit on two or more classes."
        )
    # After early stopping, `estimator_weights_` ends in zeros that have no member.
    terms = [
        build_votes(member, classes, weight, otherwise=-1 / (class_count - 1) * weight)
        for member, weight in zip(members, estimator.estimator_weights_, strict=False)
    ]
    mean = sum_member_terms(context.builder, terms) / estimator.estimator_weights_.sum()
    if class_count == 2:
        raw = (mean.slice(1, 1) - mean.slice(0, 1)).with_name("margin")
        prediction = expressions.apply("greater", raw, 0)
        logits = expressions.concat([-raw, raw]) / 2
    else:
        raw = mean.with_name("mean")
        prediction = raw.reduce("argmax")
        logits = raw / (class_count - 1)
    proba = expressions.softmax(logits)
    return EstimatorOutputs(
        prediction, raw, proba, (classes,), predict_raw=estimator.decision_function
    )


@register_reader(MODELS, "sklearn", "AdaBoostRegressor")
def read_regressor(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    """Build the weighted median: the smallest prediction with half of the weight at or below it."""
    members = _read_members(estimator, matrix, context)
    weights = estimator.estimator_weights_[: len(members)]
    predictions = expressions.concat([member.prediction for member in members])
    predictions = predictions.with_name("predictions")
    terms = []
    for index, weight in enumerate(weights.tolist()):
        is_at_least = expressions.apply("greater_equal", predictions, predictions.slice(index, 1))
        terms.append(expressions.where(is_at_least, weight, 0))
    cumulative_weights = expressions.add_terms(terms)
    half_weight = 0.5 * np.cumsum(weights)[-1]
    is_median_or_above = expressions.apply("greater_equal", cumulative_weights, half_weight)
    median = -expressions.where(is_median_or_above, -predictions, -np.inf).reduce("max")
    return EstimatorOutputs(median, raw=median).with_metadata(dtype=get_common_dtype(members))
