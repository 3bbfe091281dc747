"""XGBoost's objectives: the base margin and the link function of each, all in float32."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from treec.errors import InvalidModelError, UnsupportedModelError
from treec.frontend.readers.xgboost import releases, versions
from treec.frontend.readers.xgboost.document import Document
from treec.frontend.readers.xgboost.sorting import sort_elements
from treec.ir import Expr
from treec.ir.expressions import apply, concat, constant, where
from treec.ir.floats import FLOAT32

Link = Callable[[Expr], Expr]

to_float32 = partial(apply, "float32")
_EPSILON = np.float32(releases.MIN_BASE_SCORE)  # XGBoost's kRtEps
_ABOVE_MINUS_ONE = float(np.nextafter(np.float32(-1), np.float32(0)))
_MAX_FLOAT32 = float(np.finfo(FLOAT32).max)


def _call_libm(name: str, values: np.ndarray) -> np.ndarray:
    """Apply a float32 function of the C library, since numpy's can differ in the last bit."""
    function = getattr(ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None), name)
    function.restype, function.argtypes = ctypes.c_float, [ctypes.c_float]
    return np.array([function(value) for value in values], FLOAT32)


_logf = partial(_call_libm, "logf")


def _logit(probabilities: np.ndarray) -> np.ndarray:
    return -_logf(1 / probabilities - 1)


def _compute_expectile_margins(expectiles: np.ndarray) -> np.ndarray:
    """Return the first expectile, followed by the inverse softplus of each difference."""
    differences = np.maximum(np.diff(expectiles) - _EPSILON, _EPSILON)
    return np.append(expectiles[:1], differences + _logf(-_call_libm("expm1f", -differences)))


def _exp(score: Expr) -> Expr:
    return to_float32(apply("exp", score))


def sigmoid(score: Expr) -> Expr:
    return to_float32(constant(1) / to_float32(_exp(-score) + 1))


def _compute_clamped_expm1(score: Expr) -> Expr:
    value = apply("exp", score) - 1
    value = where(apply("greater", value, _MAX_FLOAT32), _MAX_FLOAT32, value)
    return to_float32(where(apply("greater", value, _ABOVE_MINUS_ONE), value, _ABOVE_MINUS_ONE))


def _compute_softplus(score: Expr) -> Expr:
    is_positive = apply("greater", score, 0)
    log_term = to_float32(apply("log", _exp(where(is_positive, -score, score)) + 1))
    return to_float32(where(is_positive, score, 0) + log_term)


def _accumulate_expectiles(scores: Expr) -> Expr:
    """Compute each expectile after the first as the previous one plus a positive increment."""
    if scores.width == 1:
        return scores
    softplus = _compute_softplus(scores.slice(1, scores.width - 1))
    increments = to_float32(softplus + float(_EPSILON)).with_name("increments")
    expectiles = [scores.slice(0, 1)]
    for index in range(increments.width):
        expectiles.append(
            to_float32(expectiles[-1] + increments.slice(index, 1)).with_name("expectile")
        )
    return concat(expectiles)


def softmax(scores: Expr) -> Expr:
    exponentials = _exp(to_float32(scores - scores.reduce("max"))).with_name("odds")
    return to_float32(exponentials / to_float32(exponentials.reduce("sum"))).with_name("shares")


_IDENTITY_OBJECTIVES = (
    "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror reg:absoluteerror "
    "reg:quantileerror reg:normal binary:logitraw rank:pairwise rank:ndcg rank:map"
)
_LOG_LINK_OBJECTIVES = "count:poisson reg:gamma reg:tweedie survival:cox survival:aft"
# Per objective: the map from the stored base score to a margin, and from a margin to the output.
_OBJECTIVES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], Link]] = {
    **dict.fromkeys(_IDENTITY_OBJECTIVES.split(), (np.array, lambda score: score)),
    **dict.fromkeys(_LOG_LINK_OBJECTIVES.split(), (_logf, _exp)),
    **dict.fromkeys(releases.LOGISTIC_OBJECTIVES, (_logit, sigmoid)),
    "binary:hinge": (np.array, lambda score: apply("greater", score, 0)),
    "multi:softprob": (np.array, softmax),
    "multi:softmax": (np.array, lambda scores: scores.reduce("argmax")),
    "reg:expectileerror": (_compute_expectile_margins, _accumulate_expectiles),
    "reg:squaredlog1perror": (partial(_call_libm, "log1pf"), _compute_clamped_expm1),
}


def read_objective(document: Document) -> tuple[np.ndarray, Link]:
    """Return each output's base margin and the link, as the saving release computes them."""
    name, version = document.objective, document.version
    if name not in _OBJECTIVES:
        raise UnsupportedModelError(
            f"treec does not know the objective {name[:60]!r}. Upgrade treec."
        )
    to_margin, link = _OBJECTIVES[name]
    if name == "binary:logitraw" and version < versions.LOGITRAW_BASE_IS_MARGIN:
        to_margin = _logit
    if name == "reg:quantileerror" and version >= versions.SORTS_QUANTILES:
        link = sort_elements
    with np.errstate(all="ignore"):
        base_margin = to_margin(_clip_base_score(document))
    is_finite = np.isfinite(base_margin)
    if not is_finite.all():
        raise InvalidModelError(
            f"base_score={document.base_score[~is_finite][0]:g} gives no finite margin with "
            f"objective={name!r}. Refit with an explicit base_score."
        )
    return base_margin, link


def _clip_base_score(document: Document) -> np.ndarray:
    name, version = document.objective, document.version
    if name in releases.LOGISTIC_OBJECTIVES and version >= versions.CLIPS_LOGIT_BASE:
        return np.clip(document.base_score, _EPSILON, 1 - _EPSILON)
    if name in releases.CLIPPED_LOG_OBJECTIVES and version >= versions.CLIPS_LOG_BASE:
        return np.maximum(document.base_score, _EPSILON)
    return document.base_score
