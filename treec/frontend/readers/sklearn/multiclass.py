"""The reader for OneVsRestClassifier, which has one binary model per class."""

from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.decision_thresholds import build_greater
from treec.frontend.readers.ensembles import (
    get_common_dtype,
    get_response,
    normalize_proba,
    round_to_dtype,
)
from treec.frontend.registry import MODELS, PICKLE_ALLOWLIST, get_class_key, register_reader
from treec.ir import Expr, expressions

PICKLE_ALLOWLIST["sklearn.multiclass"] = "OneVsRestClassifier _ConstantPredictor"


@register_reader(MODELS, "sklearn", "OneVsRestClassifier")
def read_one_vs_rest(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    if estimator.label_binarizer_.sparse_input_:
        raise UnsupportedModelError(
            "The classifier was fitted on a sparse y, so predict returns a sparse matrix of "
            "labels. Refit with dense labels."
        )
    members = [
        _read_member(member, matrix, context, f"estimators_[{index}]")
        for index, member in enumerate(estimator.estimators_)
    ]
    if not context.builder.ensembles:
        raise UnsupportedModelError(
            "Every label was constant in training, so estimators_ contains no trees. "
            "Refit on labels that vary."
        )
    dtype = get_common_dtype(members)
    scores = _get_positive_responses(
        estimator, members, ["decision_function", "predict_proba", "predict"]
    )
    raw = expressions.concat(scores).with_name("scores")
    proba = _build_proba(estimator, members, dtype) if hasattr(estimator, "predict_proba") else None

    classes: tuple[np.ndarray, ...] = (estimator.classes_,)
    if estimator.label_binarizer_.y_type_ == "multiclass":
        prediction = raw.reduce("argmax")
    else:
        from sklearn.multiclass import _threshold_for_binary_predict

        threshold = _threshold_for_binary_predict(estimator.estimators_[0])
        prediction = expressions.concat([build_greater(score, threshold) for score in scores])
        if estimator.multilabel_:
            classes = (np.array([0, 1]),) * len(scores)
    predict_raw = getattr(estimator, "decision_function", None)
    outputs = EstimatorOutputs(prediction, raw, proba, classes, predict_raw=predict_raw)
    return outputs.with_metadata(dtype=dtype, is_multilabel=estimator.multilabel_)


def _read_member(
    member: Any, matrix: SymbolicMatrix, context: ReaderContext, name: str
) -> EstimatorOutputs:
    if get_class_key(member) != "sklearn._ConstantPredictor":
        return context.read_model(member, matrix, name)
    label = expressions.constant(member.y_[0])  # the same in every training row
    proba = expressions.concat([expressions.constant(1 - member.y_[0]), label])
    return EstimatorOutputs(prediction=label, raw=label, proba=proba)


def _get_positive_responses(
    estimator: Any, members: list[EstimatorOutputs], methods: list[str]
) -> list[Expr]:
    """Return each member's response for its positive class, from the first available method."""
    responses = []
    for member, outputs in zip(estimator.estimators_, members, strict=True):
        _, response = get_response(member, outputs, methods)
        responses.append(response.slice(response.width - 1, 1))
    return responses


def _build_proba(estimator: Any, members: list[EstimatorOutputs], dtype: np.dtype) -> Expr:
    is_binary_per_member = estimator.multilabel_ or len(members) == 1
    columns = []
    for positive in _get_positive_responses(estimator, members, ["predict_proba"]):
        if is_binary_per_member:
            columns.append(round_to_dtype(expressions.constant(1) - positive, dtype))
        columns.append(positive)
    proba = expressions.concat(columns).with_name("shares")
    return proba if estimator.multilabel_ else normalize_proba(proba, 0.0, dtype)
