"""The reader for XGBoost's scikit-learn wrappers, its Booster, and its JSON and UBJSON files."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treec.errors import InvalidModelError, UnsupportedModelError
from treec.frontend.builder import MAX_FLOAT32, EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.libraries import format_version
from treec.frontend.readers.categories import record_code_columns
from treec.frontend.readers.decision_thresholds import build_greater
from treec.frontend.readers.xgboost import features, objectives, releases, versions
from treec.frontend.readers.xgboost.document import Document
from treec.frontend.readers.xgboost.loading import XGBoostModel, read_live_document
from treec.frontend.readers.xgboost.objectives import to_float32
from treec.frontend.readers.xgboost.pickling import PickledWrapper
from treec.frontend.readers.xgboost.sparse_detection import check_sparse_fit
from treec.frontend.readers.xgboost.wrapper import CLASS_NAMES
from treec.frontend.registry import MODELS, register_reader
from treec.ir import Expr, expressions
from treec.ir.floats import FLOAT32


@register_reader(MODELS, "treec", XGBoostModel.__name__)
@register_reader(MODELS, "xgboost", *CLASS_NAMES)
def read_xgboost(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    document = _get_document(estimator)
    wrapper, builder = document.wrapper, context.builder
    base_margin, link = objectives.read_objective(document)
    is_in_place = wrapper is not None and not matrix.is_csc  # otherwise it builds a DMatrix
    round_through_base = is_in_place and releases.is_dart_rounded_through_base(document)
    trees = document.concatenate_trees(base_margin, round_through_base)
    builder.requires_csr_matrix |= round_through_base and matrix.layout == "sparse"
    transforms = features.read_inputs(document, matrix, builder)
    record_code_columns(trees, matrix, builder)
    if not is_in_place:
        builder.require_finite(transforms, allow_nan=True, largest=MAX_FLOAT32)
    if wrapper is None or wrapper.missing != 0:
        check_sparse_fit(trees, matrix, builder)
    is_base_added_last = releases.is_base_score_added_last(document)
    initial_scores = np.zeros_like(base_margin) if is_base_added_last else base_margin
    trees, tree_inputs = features.encode_categorical_splits(trees, transforms)
    raw = builder.add_trees(estimator, trees, tree_inputs, initial_scores, narrow=True)
    if is_base_added_last:
        raw = to_float32(raw + float(base_margin[0])).with_name("score")

    if wrapper and wrapper.is_classifier:
        outputs = _build_classifier_outputs(document, raw, link(raw))
        outputs = _decode_labels(outputs, wrapper.labels)
    else:
        outputs = EstimatorOutputs(link(raw), raw)
    tree_count = len(trees.node_counts)
    leaf_shape = (tree_count,) if tree_count > 1 else ()
    outputs = outputs.with_metadata(dtype=FLOAT32, leaf_shape=leaf_shape)
    return replace(outputs, predict_raw=partial(estimator.predict, output_margin=True))


def _get_document(estimator: Any) -> Document:
    if isinstance(estimator, PickledWrapper):
        return estimator.saved_model.document
    if isinstance(estimator, XGBoostModel):
        return estimator.document
    return read_live_document(estimator)


def _decode_labels(outputs: EstimatorOutputs, labels: np.ndarray | None) -> EstimatorOutputs:
    """Replace the class indices with the `labels` of a 1.x label encoder, if there is one."""
    if labels is None:
        return outputs
    class_counts = [len(classes) for classes in outputs.classes]
    if class_counts != [len(labels)]:
        raise InvalidModelError(
            f"classes_ has {len(labels)} labels, but the model predicts {sum(class_counts)} "
            "classes. Refit it on data with every class."
        )
    return replace(outputs, classes=(labels,))


def _build_classifier_outputs(document: Document, raw: Expr, output: Expr) -> EstimatorOutputs:
    """Return XGBClassifier's outputs. `output` is `raw` after the objective's link."""
    objective, version = document.objective, document.version
    if objective == "multi:softmax":
        if version < versions.CLASSIFIES_WITH_SOFTMAX:
            raise UnsupportedModelError(
                f"In XGBoost {format_version(version)}, XGBClassifier returns no probabilities for "
                "objective='multi:softmax'. Compile its Booster, or refit with 1.6 or later."
            )
        classes = np.arange(raw.width, dtype=np.int32)
        return EstimatorOutputs(output, raw, objectives.softmax(raw), (classes,))
    if objective == "multi:softprob":
        if raw.width < 3:
            raise UnsupportedModelError(
                f"With objective='multi:softprob' and num_class={raw.width}, XGBClassifier "
                "predicts no labels. Refit with objective='binary:logistic'."
            )
        return EstimatorOutputs(output.reduce("argmax"), raw, output, (np.arange(raw.width),))

    scores = [output.slice(index, 1).with_name("positive") for index in range(output.width)]
    positive_probas = scores
    if objective == "binary:logitraw" and version >= versions.LOGITRAW_PROBA_IS_SIGMOID:
        # The label still compares the margin with 0.5.
        positive_probas = [objectives.sigmoid(margin).with_name("positive") for margin in scores]
    probas = []
    for positive_proba in positive_probas:
        probas += [to_float32(expressions.constant(1) - positive_proba), positive_proba]
    is_multilabel = len(scores) > 1
    labels = np.arange(2, dtype=float if is_multilabel else int)
    prediction = expressions.concat([build_greater(score, 0.5) for score in scores])
    outputs = EstimatorOutputs(prediction, raw, expressions.concat(probas), (labels,) * len(scores))
    return outputs.with_metadata(is_multilabel=is_multilabel)
