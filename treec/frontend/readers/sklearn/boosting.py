"""Readers for GradientBoosting and HistGradientBoosting."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from treec.errors import InvalidModelError, UnsupportedModelError
from treec.frontend.builder import MAX_FLOAT32, EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.limits import check_node_count
from treec.frontend.readers.categories import find_set_bits
from treec.frontend.readers.decision_thresholds import build_greater
from treec.frontend.readers.sklearn.cart import check_node_fields, read_cart
from treec.frontend.registry import MODELS, get_class_key, register_reader
from treec.frontend.tree_arrays import TreeArrays
from treec.ir import Expr, expressions
from treec.ir.forest import LEAF

# A migration sets this on a classifier whose release chose the label from the probability.
LABELS_FROM_PROBA_ATTRIBUTE = "labels_by_probability"

_INVERSE_LINKS: dict[str, Callable[[Expr], Expr]] = {
    "sklearn.IdentityLink": lambda raw: raw,
    "sklearn.LogLink": lambda raw: expressions.apply("exp", raw),
    "sklearn.LogitLink": lambda raw: expressions.prepend_complement(expressions.sigmoid(raw)),
    "sklearn.HalfLogitLink": lambda raw: expressions.prepend_complement(
        expressions.sigmoid(raw * 2)
    ),
    "sklearn.MultinomialLogit": expressions.softmax,
}
_HIST_NODE_FIELDS = {
    "value",
    "count",
    "feature_idx",
    "num_threshold",
    "missing_go_to_left",
    "left",
    "right",
    "gain",
    "depth",
    "is_leaf",
    "bin_threshold",
    "is_categorical",
    "bitset_idx",
}


@register_reader(MODELS, "sklearn", "GradientBoostingClassifier", "GradientBoostingRegressor")
def read_gradient_boosting(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    round_count, trees_per_round = estimator.estimators_.shape
    output_offset = np.tile(np.arange(trees_per_round), round_count)
    trees = read_cart(estimator.estimators_.ravel(), output_offset, [1])
    trees = replace(trees, value=trees.value * float(estimator.learning_rate))
    base_score = _compute_base_score(estimator, len(matrix))
    raw = context.builder.add_trees(estimator, trees, matrix, base_score)
    context.builder.require_finite(matrix.transforms, allow_nan=False, largest=MAX_FLOAT32)
    outputs = _build_outputs(estimator, raw, binary_comparison="greater_equal")
    leaf_shape = (round_count, trees_per_round) if outputs.classes else (round_count,)
    return outputs.with_metadata(leaf_shape=leaf_shape)


def _compute_base_score(estimator: Any, feature_count: int) -> np.ndarray:
    init = estimator.init_
    is_dummy = get_class_key(init) in ("sklearn.DummyClassifier", "sklearn.DummyRegressor")
    if not isinstance(init, str) and (not is_dummy or init.strategy == "stratified"):
        raise UnsupportedModelError(
            f"The init estimator, {type(init).__name__}, does not predict a constant. "
            "Refit with init=None or init='zero'."
        )
    return np.asarray(estimator._raw_predict_init(np.zeros((1, feature_count), np.float32))[0])


@register_reader(
    MODELS, "sklearn", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"
)
def read_hist_gradient_boosting(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    if estimator._preprocessor is not None:
        matrix = _encode_categories(estimator, matrix, context)

    predictors = [predictor for iteration in estimator._predictors for predictor in iteration]
    check_node_count(sum(len(predictor.nodes) for predictor in predictors), 1)
    for predictor in predictors:
        check_node_fields(predictor.nodes, _HIST_NODE_FIELDS)
    nodes = np.concatenate([predictor.nodes for predictor in predictors])
    is_split = nodes["is_leaf"] == 0
    is_categorical_split = is_split & (nodes["is_categorical"] != 0)
    if (
        any(predictor.raw_left_cat_bitsets.shape[1:] != (8,) for predictor in predictors)
        or not estimator._bin_mapper.is_categorical_[
            nodes["feature_idx"][is_categorical_split]
        ].all()
    ):
        raise InvalidModelError(
            "Invalid model: the categorical splits do not match raw_left_cat_bitsets or "
            "is_categorical_. Fit and save the model again."
        )
    sizes = np.array([len(predictor.nodes) for predictor in predictors])
    tree_index = np.repeat(np.arange(len(sizes)), sizes)
    left_categories = {}
    for node in np.flatnonzero(is_categorical_split).tolist():
        bitsets = predictors[tree_index[node]].raw_left_cat_bitsets
        left_categories[node] = find_set_bits(bitsets[nodes["bitset_idx"][node]])
    trees = TreeArrays(
        node_counts=sizes,
        output_offset=np.arange(len(sizes)) % estimator.n_trees_per_iteration_,
        feature=np.where(is_split, nodes["feature_idx"], LEAF),
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"].astype(bool),
        left=nodes["left"].astype(np.int64),
        right=nodes["right"].astype(np.int64),
        value=nodes["value"][:, None],
        samples=nodes["count"].astype(np.float64),
        category_sets=_add_unknown_codes(estimator, nodes, left_categories),
    )
    raw = context.builder.add_trees(
        estimator, trees, matrix, estimator._baseline_prediction.ravel()
    )
    return _build_outputs(estimator, raw, binary_comparison="greater")


def _encode_categories(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    """Encode the categorical features and move them to the front, as the estimator does."""
    is_categorical = estimator.is_categorical_
    encoder = estimator._preprocessor.named_transformers_["encoder"]
    categorical = matrix.take(np.flatnonzero(is_categorical).tolist())
    codes = context.read_step(encoder, categorical, "categories")
    numeric = matrix.take(np.flatnonzero(~is_categorical).tolist())
    return SymbolicMatrix.with_dtype([*codes.transforms, *numeric.transforms], np.float64)


def _add_unknown_codes(
    estimator: Any, nodes: np.ndarray, left_categories: dict[int, np.ndarray]
) -> dict[int, np.ndarray]:
    """Route the codes that the bin mapper does not know in the direction of missing values."""
    known_bitsets, bitset_by_feature = estimator._bin_mapper.make_known_categories_bitsets()
    unknown_codes = [find_set_bits(~bitset) for bitset in known_bitsets]
    extended = dict(left_categories)
    for node, codes in left_categories.items():
        if nodes["missing_go_to_left"][node]:
            bitset_index = bitset_by_feature[nodes["feature_idx"][node]]
            extended[node] = np.union1d(codes, unknown_codes[bitset_index])
    return extended


def _build_outputs(estimator: Any, raw: Expr, binary_comparison: str) -> EstimatorOutputs:
    """Apply the inverse link. `binary_comparison` of `raw` with 0 selects the second class."""
    loss = estimator._loss
    link = getattr(loss, "link", None)
    if not get_class_key(loss).startswith("sklearn.") or get_class_key(link) not in _INVERSE_LINKS:
        raise UnsupportedModelError(
            f"The loss, {type(loss).__name__}, is not one of scikit-learn's. "
            "Refit with a built-in loss."
        )
    response = _INVERSE_LINKS[get_class_key(link)](raw)
    if not hasattr(estimator, "classes_"):
        predict_raw = None if response is raw else estimator._raw_predict
        return EstimatorOutputs(prediction=response, raw=raw, predict_raw=predict_raw)
    if getattr(estimator, LABELS_FROM_PROBA_ATTRIBUTE, False):
        prediction = build_greater(response.slice(1, 1), 0.5)
    elif raw.width == 1:
        prediction = expressions.apply(binary_comparison, raw, 0)
    else:
        prediction = raw.reduce("argmax")
    return EstimatorOutputs(
        prediction, raw, response, (estimator.classes_,), predict_raw=estimator.decision_function
    )
