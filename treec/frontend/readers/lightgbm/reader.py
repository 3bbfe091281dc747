"""The reader for LightGBM's scikit-learn wrappers, its Booster and its text files."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treec.data.schema import get_matrix_dtype, is_arrow_frame
from treec.errors import UnsupportedModelError
from treec.frontend.builder import EstimatorOutputs, ModelBuilder
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import FeatureTransform, SymbolicMatrix, to_float64
from treec.frontend.readers.categories import (
    UNKNOWN_CODE,
    build_code_transforms,
    encode_pandas_categories,
    has_category_lookup,
    record_code_columns,
)
from treec.frontend.readers.decision_thresholds import build_greater
from treec.frontend.readers.lightgbm.category_columns import match_category_columns
from treec.frontend.readers.lightgbm.loading import LightGBMBooster
from treec.frontend.readers.lightgbm.parser import (
    MISSING_TYPE_NONE,
    MISSING_TYPE_ZERO,
    ParsedModel,
    parse_model,
)
from treec.frontend.registry import MODELS, register_reader
from treec.ir import Expr, expressions
from treec.ir.expressions import apply
from treec.ir.floats import invert_float32_cast, next_down, next_up
from treec.ir.forest import LEAF

_ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads magnitudes up to this as zero
_SLOPE_PATTERN = r"sigmoid:(?P<slope>[0-9.e+-]+)"
# The link function for each pattern of the text's `objective` field.
_LINKS: dict[str, Callable[[Expr], Expr]] = {
    "regression|regression_l1|huber|fair|quantile|mape|lambdarank|rank_xendcg|custom": lambda x: x,
    "(regression|regression_l1|fair|quantile|mape) sqrt": lambda x: (
        expressions.where(apply("greater", 0, x), -x, x) * x
    ),
    "poisson|gamma|tweedie": partial(apply, "exp"),
    f"binary {_SLOPE_PATTERN}": expressions.sigmoid,
    "cross_entropy|xentropy": expressions.sigmoid,
    "cross_entropy_lambda|xentlambda": lambda x: apply("log", apply("exp", x) + 1),
    "multiclass num_class:[0-9]+": expressions.softmax,
    f"multiclassova num_class:[0-9]+ {_SLOPE_PATTERN}": expressions.sigmoid,
}


@register_reader(MODELS, "treec", LightGBMBooster.__name__)
@register_reader(MODELS, "lightgbm", "LGBMClassifier", "LGBMModel", "LGBMRanker", "LGBMRegressor")
def read_lightgbm(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    if isinstance(estimator, LightGBMBooster):
        model = estimator.parsed_
    else:
        if estimator.get_params().get("pred_early_stop"):
            raise UnsupportedModelError(
                "treec does not support pred_early_stop=True, which skips trees during prediction. "
                "Set pred_early_stop=False."
            )
        # Like predict, model_to_string stops at the best iteration.
        model = parse_model(estimator.booster_.model_to_string())
    raw = _add_trees(estimator, model, matrix, context.builder)
    output = _apply_link(model, raw)
    predict_raw = partial(estimator.predict, raw_score=True)
    if type(estimator).__name__ != "LGBMClassifier":
        return EstimatorOutputs(output, raw, predict_raw=predict_raw)

    if model.objective == "custom":
        raise UnsupportedModelError(
            "With a custom objective, LGBMClassifier predicts no labels. Compile its booster_."
        )
    class_count = max(output.width, 2)
    if len(estimator.classes_) != class_count:
        raise UnsupportedModelError(
            f"The objective {model.objective[:60]!r} predicts {class_count} classes, but classes_ "
            f"has length {len(estimator.classes_)}. Compile the estimator's booster_."
        )
    if output.width > 1:
        proba = output.with_name("shares")
        prediction = proba.reduce("argmax")
    else:
        proba = expressions.prepend_complement(output)
        prediction = build_greater(output, 0.5)
    return EstimatorOutputs(prediction, raw, proba, (estimator.classes_,), predict_raw=predict_raw)


def _apply_link(model: ParsedModel, raw: Expr) -> Expr:
    iteration_count = len(model.trees.node_counts) // model.output_count
    score = raw / iteration_count if model.average_output else raw
    for pattern, link in _LINKS.items():
        if match := re.fullmatch(pattern, model.objective):
            slope = float(match.groupdict().get("slope", 1))
            return link(score if slope == 1 else score * slope)
    raise UnsupportedModelError(
        f"treec does not know the objective {model.objective[:60]!r}. Upgrade treec."
    )


def _add_trees(
    estimator: Any, model: ParsedModel, matrix: SymbolicMatrix, builder: ModelBuilder
) -> Expr:
    """Add the trees to `builder`, and return their accumulators."""
    trees = model.trees
    transforms = _encode_pandas_categories(model, matrix, builder)
    record_code_columns(trees, matrix, builder)
    # A split without a missing type reads NaN as zero.
    missing_left = np.where(
        model.missing_types == MISSING_TYPE_NONE, trees.threshold >= 0, trees.missing_left
    )
    builder.reads_by_position |= matrix.has_unchecked_labels

    threshold = trees.threshold.copy()
    is_near_zero = (threshold >= -_ZERO_THRESHOLD) & (threshold < _ZERO_THRESHOLD)
    is_near_zero &= trees.feature != LEAF
    is_near_zero[list(trees.category_sets)] = False
    # LightGBM looks categories up only in pandas, so that is the reference for other frames too.
    is_pandas = bool(model.pandas_categories) and not builder.has_matrix_example
    if is_near_zero.any() and (is_pandas or _is_flushed_to_zero(matrix)):
        threshold[is_near_zero] = np.where(
            threshold[is_near_zero] < 0, next_down(-_ZERO_THRESHOLD), _ZERO_THRESHOLD
        )
    # LightGBM casts a non-float array to float32, unless a wrapper converts the array first.
    if builder.float_transforms.isdisjoint(matrix.transforms):
        builder.mark_integer_sensitive(matrix.transforms)
    kinds_cast_to_float32 = "iubO" if isinstance(estimator, LightGBMBooster) else "iub"
    if matrix.query(get_matrix_dtype).kind in kinds_cast_to_float32:
        threshold = invert_float32_cast(threshold)

    # Categorical and zero-as-missing splits read their column through an additional transform.
    feature, code_transforms = build_code_transforms(trees, transforms, lowest=float(next_up(-1.0)))
    is_categorical = feature != trees.feature
    missing_left[is_categorical] = False
    transforms += code_transforms
    is_zero_missing = ~is_categorical & (model.missing_types == MISSING_TYPE_ZERO)
    breakpoints = (-_ZERO_THRESHOLD, _ZERO_THRESHOLD)
    for column in np.unique(trees.feature[is_zero_missing]).tolist():
        feature[is_zero_missing & (trees.feature == column)] = len(transforms)
        transforms.append(transforms[column].compose(_replace_zero_with_nan, breakpoints))
    trees = replace(trees, feature=feature, threshold=threshold, missing_left=missing_left)
    return builder.add_trees(
        estimator, trees, SymbolicMatrix.with_dtype(transforms, float), np.zeros(model.output_count)
    )


def _is_flushed_to_zero(matrix: SymbolicMatrix) -> bool:
    """Return whether LightGBM drops near-zero values: in dense and CSC input, not CSR or Arrow."""
    return matrix.is_csc if matrix.layout == "sparse" else not matrix.query(is_arrow_frame)


def _replace_zero_with_nan(values: np.ndarray) -> np.ndarray:
    numbers = to_float64(values)
    return np.where(np.abs(numbers) <= _ZERO_THRESHOLD, np.nan, numbers)


def _replace_unknown_with_nan(codes: np.ndarray) -> np.ndarray:
    return np.where(codes == UNKNOWN_CODE, np.nan, codes)


def _encode_pandas_categories(
    model: ParsedModel, matrix: SymbolicMatrix, builder: ModelBuilder
) -> list[FeatureTransform]:
    """Return the transforms of `matrix`, with pandas categorical columns mapped to their codes."""
    transforms = list(matrix.transforms)
    if not has_category_lookup(model.pandas_categories, matrix, builder):
        return transforms
    for index, categories in match_category_columns(model, matrix, builder).items():
        codes = encode_pandas_categories(transforms[index], categories, builder)
        transforms[index] = codes.compose(_replace_unknown_with_nan)
    return transforms
