"""Readers for FixedThresholdClassifier and TunedThresholdClassifierCV."""

from dataclasses import replace
from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError, UntrustedModelError
from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.placeholder import is_placeholder
from treec.frontend.readers.decision_thresholds import build_greater_equal
from treec.frontend.readers.ensembles import get_response
from treec.frontend.registry import MODELS, PICKLE_ALLOWLIST, register_reader
from treec.ir import expressions

# TunedThresholdClassifierCV takes its positive class from the signature of its metric.
PICKLE_ALLOWLIST["sklearn.metrics._scorer"] = "_CurveScorer"
PICKLE_ALLOWLIST["sklearn.model_selection._classification_threshold"] = "_CurveScorer"  # in 1.5
PICKLE_ALLOWLIST["sklearn.metrics._classification"] = (
    "accuracy_score balanced_accuracy_score cohen_kappa_score f1_score fbeta_score jaccard_score "
    "matthews_corrcoef precision_score recall_score zero_one_loss"
)
PICKLE_ALLOWLIST["sklearn.metrics._ranking"] = "average_precision_score roc_auc_score"


@register_reader(MODELS, "sklearn", "FixedThresholdClassifier", "TunedThresholdClassifierCV")
def read_threshold_classifier(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    member = getattr(estimator, "estimator_", estimator.estimator)
    outputs = context.read_model(member, matrix, "estimator")
    class_counts = [len(labels) for labels in outputs.classes]
    if class_counts != [2]:
        raise UnsupportedModelError(
            "A decision threshold needs one output with exactly two classes, but the estimator's "
            f"class counts are {class_counts}. Refit on two classes."
        )
    methods = np.ravel(estimator._get_response_method()).tolist()
    method, response = get_response(member, outputs, methods)
    if hasattr(estimator, "best_threshold_"):
        threshold, pos_label = estimator.best_threshold_, _get_pos_label(estimator._curve_scorer)
    else:
        threshold, pos_label = estimator.threshold, estimator.pos_label
        if threshold == "auto":
            threshold = 0.5 if method == "predict_proba" else 0.0
    if type(threshold) in (int, float):  # numpy casts a Python number to the dtype of the scores
        threshold = outputs.metadata.dtype.type(threshold)
    is_first_class_positive = pos_label is not None and pos_label == outputs.classes[0][0]
    if method == "predict_proba":
        positive_score = response.slice(0 if is_first_class_positive else 1, 1)
    else:
        positive_score = -response if is_first_class_positive else response
    is_positive = build_greater_equal(positive_score, threshold)
    class_index = expressions.constant(1) - is_positive if is_first_class_positive else is_positive
    return replace(outputs, prediction=class_index)


def _get_pos_label(scorer: Any) -> Any:
    metric = scorer._score_func
    if "pos_label" not in scorer._kwargs and is_placeholder(metric):
        raise UntrustedModelError(
            f"The positive class is set by the scoring function {metric.qualified_name}. "
            f"{metric.hint}"
        )
    return scorer._get_pos_label()
