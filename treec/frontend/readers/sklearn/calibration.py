"""The reader for CalibratedClassifierCV."""

from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.ensembles import get_response, normalize_proba, round_to_dtype
from treec.frontend.readers.sklearn import get_release
from treec.frontend.readers.sklearn.interpolation import build_interpolation
from treec.frontend.registry import MODELS, PICKLE_ALLOWLIST, register_reader
from treec.ir import Expr, expressions
from treec.ir.floats import FLOAT32

PICKLE_ALLOWLIST["sklearn.calibration"] = (
    "CalibratedClassifierCV _CalibratedClassifier _SigmoidCalibration _TemperatureScaling"
)
PICKLE_ALLOWLIST["sklearn.isotonic"] = "IsotonicRegression"


@register_reader(MODELS, "sklearn", "CalibratedClassifierCV")
def read_calibrated_classifier(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    probas = []
    for index, fold in enumerate(estimator.calibrated_classifiers_):
        outputs = context.read_model(fold.estimator, matrix, f"calibrated_classifiers_[{index}]")
        probas.append(_calibrate_fold(fold, outputs))
    mean = (expressions.add_terms(probas) / len(probas)).mark_order_dependent().with_name("mean")
    return EstimatorOutputs(mean.reduce("argmax"), mean, mean, (estimator.classes_,))


def _calibrate_fold(fold: Any, outputs: EstimatorOutputs) -> Expr:
    """Return the probabilities of one `_CalibratedClassifier`, given its estimator's `outputs`."""
    # Since 1.10, the calibrators take probabilities, or their logits, in preference to raw scores.
    is_since_1_10 = get_release(fold) >= (1, 10)
    if is_since_1_10:
        methods = ["predict_proba", "decision_function"]
    else:
        methods = ["decision_function", "predict_proba"]
    method, response = get_response(fold.estimator, outputs, methods)
    class_count, dtype = len(fold.classes), outputs.metadata.dtype
    if class_count == 2:
        response = response.slice(response.width - 1, 1)
    if fold.method == "temperature":
        return _apply_temperature(fold, method, response, dtype)
    if fold.method == "sigmoid" and method == "predict_proba" and is_since_1_10:
        scale = max(abs(calibrator.a_) for calibrator in fold.calibrators)
        _check_logit_scale(scale, dtype, max_scale=8)
        response = _compute_logit(_clip_probabilities(response, dtype), dtype).with_name("logits")
    if fold.method not in _CALIBRATION_FUNCTIONS:
        raise UnsupportedModelError(
            f"treec does not know method={fold.method!r}. "
            "Refit with 'sigmoid', 'isotonic' or 'temperature'."
        )
    calibrate = _CALIBRATION_FUNCTIONS[fold.method]
    calibrated = [
        calibrate(calibrator, response.slice(index, 1))
        for index, calibrator in enumerate(fold.calibrators)
    ]
    if class_count == 2:
        return expressions.prepend_complement(calibrated[0])
    columns = [expressions.constant(0)] * class_count  # 0 for a class that the fold lacked
    class_indices = np.searchsorted(fold.classes, outputs.classes[0])
    for class_index, proba in zip(class_indices, calibrated, strict=True):
        columns[class_index] = proba
    unnormalized = expressions.concat(columns).with_name("shares")
    return normalize_proba(unnormalized, if_all_zero=1 / class_count)


def _apply_temperature(fold: Any, method: str, response: Expr, dtype: np.dtype) -> Expr:
    """Apply temperature scaling to `response`, the result of the estimator's `method`."""
    beta = fold.calibrators[0].beta_
    is_binary = len(fold.classes) == 2
    if method == "decision_function":
        logits = expressions.concat([-response, response]) if is_binary else response
    else:
        is_since_1_10 = get_release(fold) >= (1, 10)
        _check_logit_scale(beta, dtype, max_scale=8 if is_since_1_10 else 4)
        proba = _clip_probabilities(response, dtype) if is_since_1_10 else response
        proba = round_to_dtype(expressions.prepend_complement(proba) if is_binary else proba, dtype)
        if not is_since_1_10:
            proba = round_to_dtype(proba + 1e-12, dtype)
        # 1.10 also centres the logits, which does not change their softmax.
        logits = expressions.apply("log", proba)
    return expressions.softmax((logits * beta).with_name("logits"))


def _check_logit_scale(scale: float, dtype: np.dtype, max_scale: int) -> None:
    """Reject a `scale` that magnifies the rounding errors of float32 logits beyond tolerance."""
    if dtype == FLOAT32 and scale > max_scale:
        raise UnsupportedModelError(
            f"The calibrator multiplies float32 logits by {scale:.3g}, and above {max_scale} their "
            "rounding errors exceed the tolerance. Refit with more boosting rounds, a higher "
            "learning_rate or method='isotonic'."
        )


def _clip_probabilities(proba: Expr, dtype: np.dtype) -> Expr:
    epsilon = float(np.finfo(dtype).eps)
    proba = round_to_dtype(proba, dtype).with_name("unclipped")
    is_above_min = expressions.apply("greater", proba, epsilon)
    proba = expressions.where(is_above_min, proba, epsilon).with_name("floored")
    is_above_max = expressions.apply("greater", proba, 1 - epsilon)
    return expressions.where(is_above_max, 1 - epsilon, proba).with_name("clipped")


def _compute_logit(proba: Expr, dtype: np.dtype) -> Expr:
    """Return `scipy.special.logit` with each float32 rounding, which the calibrator magnifies."""

    def compute_log(value: Expr) -> Expr:
        return round_to_dtype(expressions.apply("log", value), dtype)

    complement = expressions.constant(1) - proba
    log_odds = compute_log(round_to_dtype(proba / round_to_dtype(complement, dtype), dtype))
    if dtype != FLOAT32:
        return log_odds
    # From 0.3 to 0.65, SciPy computes log1p(s) - log1p(-s), with s = 2 * (proba - 0.5).
    central_log_odds = round_to_dtype(compute_log(proba * 2) - compute_log(complement * 2), dtype)
    is_below = expressions.apply("greater", 0.3, proba)
    is_above = expressions.apply("greater", proba, 0.65)
    return expressions.where(is_below + is_above, log_odds, central_log_odds)


def _apply_sigmoid(calibrator: Any, score: Expr) -> Expr:
    return expressions.sigmoid(-(score * calibrator.a_ + calibrator.b_))


def _apply_isotonic(calibrator: Any, score: Expr) -> Expr:
    x, y = calibrator.X_thresholds_, calibrator.y_thresholds_
    radii = None if score.is_exact or x.dtype == FLOAT32 else _compute_snap_radii(x)
    score = round_to_dtype(score, x.dtype)
    proba = build_interpolation(score, x.astype(float), y.astype(float), radii)
    return round_to_dtype(proba, x.dtype)


def _compute_snap_radii(breakpoints: np.ndarray) -> np.ndarray:
    """Return the distance from each breakpoint within which a score is taken to equal it.

    A breakpoint is the score of a calibration row. A target's `exp` may miss it in the last bits,
    which a steep segment would magnify. Where breakpoints are so dense that another row could be
    that close, the radius shrinks.
    """
    distances = np.diff(breakpoints, prepend=-np.inf, append=np.inf)
    spacing = np.minimum(distances[:-1], distances[1:])
    return np.asarray(np.minimum(8 * np.finfo(float).eps * np.abs(breakpoints), 1e-6 * spacing))


_CALIBRATION_FUNCTIONS = {"sigmoid": _apply_sigmoid, "isotonic": _apply_isotonic}
