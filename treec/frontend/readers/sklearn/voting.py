"""Readers for VotingClassifier and VotingRegressor."""

from typing import Any

import numpy as np

from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.ensembles import (
    MIN_PAIRWISE_SUM_TERMS,
    build_average,
    build_votes,
    get_common_dtype,
    get_response,
)
from treec.frontend.registry import MODELS, PICKLE_ALLOWLIST, register_reader
from treec.ir import expressions
from treec.ir.floats import FLOAT64

# Stacking and OneVsRestClassifier store these too.
PICKLE_ALLOWLIST["sklearn.preprocessing._label"] = "LabelBinarizer LabelEncoder"


def read_named_members(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> list[EstimatorOutputs]:
    """Read the members of a voting or stacking estimator, except those set to "drop"."""
    names = [name for name, member in estimator.estimators if not isinstance(member, str)]
    return [
        context.read_model(member, matrix, name)
        for name, member in zip(names, estimator.estimators_, strict=True)
    ]


@register_reader(MODELS, "sklearn", "VotingClassifier", "VotingRegressor")
def read_voting(estimator: Any, matrix: SymbolicMatrix, context: ReaderContext) -> EstimatorOutputs:
    members = read_named_members(estimator, matrix, context)
    weights = estimator._weights_not_none
    dtype = get_common_dtype(members) if weights is None else FLOAT64
    if not hasattr(estimator, "classes_"):
        mean = build_average([member.prediction for member in members], weights, dtype)
        if len(members) >= MIN_PAIRWISE_SUM_TERMS:
            mean = mean.mark_order_dependent()
        return EstimatorOutputs(mean, raw=mean).with_metadata(dtype=dtype)
    classes = (estimator.classes_,)
    if estimator.voting == "hard":
        class_codes = np.arange(len(estimator.classes_))
        weights = [1.0] * len(members) if weights is None else weights
        votes = [
            build_votes(member, class_codes, weight)
            for member, weight in zip(members, weights, strict=True)
        ]
        vote_totals = expressions.add_terms(votes).with_name("votes")
        return EstimatorOutputs(vote_totals.reduce("argmax"), raw=vote_totals, classes=classes)
    responses = [
        get_response(member, outputs, ["predict_proba"])
        for member, outputs in zip(estimator.estimators_, members, strict=True)
    ]
    mean = build_average([proba for _, proba in responses], weights, dtype)
    return EstimatorOutputs(mean.reduce("argmax"), mean, mean, classes).with_metadata(dtype=dtype)
