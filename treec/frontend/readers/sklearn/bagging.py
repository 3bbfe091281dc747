"""Readers for Bagging and IsolationForest, whose members each read a subset of the features."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from treec.errors import UnsupportedModelError
from treec.frontend.builder import MAX_FLOAT32, EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.bisection import bisect_crossings
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.ensembles import (
    build_average,
    build_votes,
    convert_to_array,
    get_common_dtype,
    sum_member_terms,
)
from treec.frontend.readers.sklearn import get_release
from treec.frontend.readers.sklearn.cart import read_cart
from treec.frontend.registry import MODELS, register_reader
from treec.ir import Expr, expressions
from treec.ir.floats import FLOAT32
from treec.ir.forest import LEAF
from treec.ir.model import EstimatorMetadata


@register_reader(MODELS, "sklearn", "BaggingClassifier", "BaggingRegressor")
def read_bagging(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    matrix = convert_to_array(matrix)
    member_count = estimator.n_estimators
    member_features = zip(estimator.estimators_, estimator.estimators_features_, strict=True)
    members = [
        context.read_model(member, matrix.take(features.tolist()), f"estimators_[{index}]")
        for index, (member, features) in enumerate(member_features)
    ]
    if not hasattr(estimator, "classes_"):
        dtype = get_common_dtype(members)
        predictions = [member.prediction for member in members]
        if dtype == FLOAT32:
            mean = build_average(predictions, None, dtype)
        else:
            mean = (sum_member_terms(context.builder, predictions) / member_count).with_name("mean")
        return EstimatorOutputs(mean, raw=mean).with_metadata(dtype=dtype)

    classes = (estimator.classes_,)
    class_codes = np.arange(estimator.n_classes_)
    probas = [_build_member_proba(member, class_codes) for member in members]
    if not hasattr(estimator, "decision_function"):
        mean = (sum_member_terms(context.builder, probas) / member_count).with_name("mean")
        return EstimatorOutputs(mean.reduce("argmax"), mean, mean, classes)
    if len({member.raw.width for member in members}) > 1:
        raise UnsupportedModelError(
            "The members saw different classes in their samples, so decision_function cannot "
            f"average them. Refit with a larger max_samples than {estimator.max_samples!r}."
        )
    mean = (expressions.add_terms(probas) / member_count).with_name("mean")
    raw = expressions.add_terms([member.raw for member in members]) / member_count
    return EstimatorOutputs(
        mean.reduce("argmax"), raw, mean, classes, predict_raw=estimator.decision_function
    )


def _build_member_proba(member: EstimatorOutputs, class_codes: np.ndarray) -> Expr:
    """Return a member's probability for each class, with 0 for a class that its sample lacked."""
    if len(member.classes) != 1 or not np.isin(member.classes[0], class_codes).all():
        raise UnsupportedModelError(
            "The members do not predict the labels in classes_. "
            "Refit with a classifier as the estimator parameter."
        )
    if member.proba is None:
        return build_votes(member, class_codes, 1.0)
    member_codes = member.classes[0].tolist()
    if len(member_codes) == len(class_codes):
        return member.proba
    zero = expressions.constant(0)
    return expressions.concat(
        [
            member.proba.slice(member_codes.index(code), 1) if code in member_codes else zero
            for code in class_codes
        ]
    )


@register_reader(MODELS, "sklearn", "IsolationForest")
def read_isolation_forest(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    from sklearn.ensemble._iforest import _average_path_length

    members = estimator.estimators_
    trees = read_cart(members, np.zeros(len(members), dtype=int), [1])
    if estimator._max_features != len(matrix):  # each tree indexes its own subset of the features
        trees.validate(estimator._max_features)
        tree_index = np.repeat(np.arange(len(members)), trees.node_counts)
        features = np.array(estimator.estimators_features_)[tree_index, trees.feature]
        trees = replace(trees, feature=np.where(trees.feature == LEAF, LEAF, features))
    if not get_tags(estimator).input_tags.allow_nan:  # migrated from an earlier release
        context.builder.require_finite(matrix.transforms, allow_nan=False, largest=MAX_FLOAT32)
    if matrix.layout == "sparse" and get_release(estimator) < (1, 10):  # NaN always went right
        trees = replace(trees, missing_left=np.zeros_like(trees.missing_left))
    node_depths = np.concatenate(estimator._decision_path_lengths)
    remaining_lengths = np.concatenate(estimator._average_path_length_per_tree)
    trees = replace(trees, value=(node_depths + remaining_lengths - 1.0)[:, None])
    path_length = context.builder.add_trees(estimator, trees, matrix, np.zeros(1))

    expected_length = len(members) * float(_average_path_length([estimator._max_samples])[0])
    length_ratio = path_length / expected_length if expected_length else expressions.constant(1)
    score = (-expressions.apply("exp", length_ratio * -np.log(2))).with_name("score")
    offset = float(estimator.offset_)
    return EstimatorOutputs(
        _build_inlier_condition(path_length, expected_length, offset),
        raw=score,
        classes=(np.array([-1, 1]),),
        metadata=EstimatorMetadata(offset=offset),
        predict_raw=estimator.score_samples,
    )


def _build_inlier_condition(path_length: Expr, expected_length: float, offset: float) -> Expr:
    """Return `score >= offset` as a comparison of `path_length`, summed over the trees.

    `offset` is often a training row's score, so the search uses scikit-learn's own `2 ** x`.
    """
    if not expected_length:
        return expressions.constant(-0.5 - offset >= 0)

    def compute_negated_decision(path_lengths: np.ndarray) -> np.ndarray:
        return np.asarray(offset + 2 ** -(path_lengths / expected_length))

    low, high = np.array([0.0]), np.array([1e3 * expected_length])
    max_outlier_length = bisect_crossings(compute_negated_decision, np.zeros(1), low, high).item()
    return expressions.apply("greater", path_length, max_outlier_length)
