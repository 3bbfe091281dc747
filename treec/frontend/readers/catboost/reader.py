"""The reader for CatBoost's four classes: from the accumulators to the result of `predict`."""

import json
import math
from functools import partial
from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.catboost.features import SplitReader
from treec.frontend.readers.catboost.loading import CLASS_NAMES, export_document, get_loss_name
from treec.frontend.readers.catboost.trees import read_trees
from treec.frontend.registry import MODELS, register_reader
from treec.ir import Expr, expressions

_MULTILABEL_LOSSES = ("MultiLogloss", "MultiCrossEntropy")


@register_reader(MODELS, "catboost", *CLASS_NAMES)
def read_catboost(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    _check_feature_types(estimator)
    document = export_document(estimator)
    split_reader = SplitReader(document, matrix, context.builder, estimator.stored_categories)
    trees = read_trees(document, split_reader.read_split)
    features = SymbolicMatrix.with_dtype(list(split_reader.feature_indices), np.float64)
    raw = context.builder.add_trees(estimator, trees, features, np.zeros(trees.value.shape[1]))
    scale, biases = document["scale_and_bias"]
    if scale != 1:
        raw = (raw * float(scale)).with_name("scaled")
    if any(biases or ()):
        bias = expressions.concat([expressions.constant(value) for value in biases])
        raw = (raw + bias).with_name("score")

    match type(estimator).__name__:
        case "CatBoostClassifier":
            return _build_classifier_outputs(estimator, raw)
        case "CatBoostRegressor":
            return _build_regressor_outputs(estimator, raw)
        case _:
            return EstimatorOutputs(raw, raw)


def _check_feature_types(estimator: Any) -> None:
    for parameter, indices, hint in (
        ("text_features", estimator.get_text_feature_indices(), "list it in cat_features"),
        (
            "embedding_features",
            estimator.get_embedding_feature_indices(),
            "expand it into numeric columns",
        ),
    ):
        if len(indices):
            raise UnsupportedModelError(
                f"Column {estimator.feature_names_[indices[0]]!r} is one of its {parameter}, "
                f"which treec cannot compute. Drop the column or {hint}, and refit."
            )


def _build_regressor_outputs(estimator: Any, raw: Expr) -> EstimatorOutputs:
    match estimator._get_default_prediction_type():
        case None | "RawFormulaVal":
            return EstimatorOutputs(raw, raw)
        case "Exponent":
            prediction = expressions.apply("exp", raw)
        case "RMSEWithUncertainty":
            variance = expressions.apply("exp", raw.slice(1, 1) * 2)
            prediction = expressions.concat([raw.slice(0, 1), variance])
        case prediction_type:
            raise UnsupportedModelError(
                f"The model has prediction_type={prediction_type!r}, which treec does not know. "
                "Upgrade treec."
            )
    predict_raw = partial(estimator.predict, prediction_type="RawFormulaVal")
    return EstimatorOutputs(prediction, raw, predict_raw=predict_raw)


def _build_classifier_outputs(estimator: Any, raw: Expr) -> EstimatorOutputs:
    loss_name, labels = get_loss_name(estimator), np.asarray(estimator.classes_)
    predict_raw = partial(estimator.predict, prediction_type="RawFormulaVal")
    if raw.width == 1 or loss_name in _MULTILABEL_LOSSES:
        is_multilabel = raw.width > 1
        if is_multilabel or len(labels) != 2:
            labels = np.arange(2)
        raw_threshold = _compute_logit(estimator.get_probability_threshold())
        prediction = expressions.apply("greater", raw, raw_threshold)
        proba = expressions.concat(
            [
                expressions.prepend_complement(expressions.sigmoid(raw.slice(index, 1)))
                for index in range(raw.width)
            ]
        )
        classes = (labels,) * raw.width
        outputs = EstimatorOutputs(prediction, raw, proba, classes, predict_raw=predict_raw)
        return outputs.with_metadata(is_multilabel=is_multilabel)

    link = expressions.sigmoid if loss_name == "MultiClassOneVsAll" else expressions.softmax
    proba = link(raw)
    class_params = json.loads(dict(estimator.get_metadata()).get("class_params", "{}"))
    label_indices = [int(index) for index in class_params.get("class_to_label", range(raw.width))]
    if len(labels) > raw.width:  # some declared classes did not occur in training
        raw = _scatter_elements(raw, label_indices, len(labels), -math.inf)
        proba = _scatter_elements(proba.with_name("shares"), label_indices, len(labels), 0.0)
    if not len(labels):
        labels = np.arange(raw.width)
    outputs = EstimatorOutputs(raw.reduce("argmax"), raw, proba, (labels,), predict_raw=predict_raw)
    return outputs.with_metadata(has_column_output=True)


def _scatter_elements(values: Expr, indices: list[int], width: int, fill_value: float) -> Expr:
    """Return `width` elements, with `values` at `indices` and `fill_value` elsewhere."""
    elements = {target: values.slice(source, 1) for source, target in enumerate(indices)}
    return expressions.concat(
        [elements.get(index, expressions.constant(fill_value)) for index in range(width)]
    )


def _compute_logit(probability: float) -> float:
    """Use CatBoost's order of operations, since the last bit can decide a label."""
    if not 0 < probability < 1:
        return math.copysign(math.inf, probability - 0.5)
    return -math.log(1 / probability - 1) + 0.0  # adding 0.0 turns -0.0 into 0.0
