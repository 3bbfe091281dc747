"""The standard normal CDF, built from the operations that every target has.

SciPy evaluates Stephen Moshier's rational approximations from the Cephes library. The same
coefficients, in the same order of operations, give the same bits.
"""

from collections.abc import Sequence

import numpy as np

from treec.ir import Expr
from treec.ir.expressions import apply, constant, where

# Numerator and denominator, highest power first: erf(x) / x in x², and erfc(x) / exp(-x²) in x.
_ERF_COEFFICIENTS = (
    (9.60497373987051638749, 90.0260197203842689217, 2232.00534594684319226,
     7003.32514112805075473, 55592.3013010394962768),
    (1.0, 33.5617141647503099647, 521.357949780152679795, 4594.32382970980127987,
     22629.0000613890934246, 49267.3942608635921086),
)  # fmt: skip
_ERFC_COEFFICIENTS = (
    (2.46196981473530512524e-10, 0.564189564831068821977, 7.46321056442269912687,
     48.6371970985681366614, 196.520832956077098242, 526.445194995477358631,
     934.528527171957607540, 1027.55188689515710272, 557.535335369399327526),
    (1.0, 13.2281951154744992508, 86.7072140885989742329, 354.937778887819891062,
     975.708501743205489753, 1823.90916687909736289, 2246.33760818710981792,
     1656.66309194161350182, 557.535340817727675546),
)  # fmt: skip
_MAX_ARGUMENT = 8.0  # the end of the erfc approximation; the tail beyond it is below 1e-29


def build_normal_cdf(value: Expr) -> Expr:
    x = (value * np.sqrt(0.5)).with_name("scaled")
    is_positive = apply("greater", x, 0)
    magnitude = where(is_positive, x, -x).with_name("distance")
    magnitude = where(
        apply("greater", magnitude, _MAX_ARGUMENT), _MAX_ARGUMENT, magnitude
    ).with_name("size")
    square = (magnitude * magnitude).with_name("square")
    erf_numerator, erf_denominator = (
        _build_polynomial(square, terms) for terms in _ERF_COEFFICIENTS
    )
    erf = (x * erf_numerator / erf_denominator).with_name("near")
    erfc_numerator, erfc_denominator = (
        _build_polynomial(magnitude, terms) for terms in _ERFC_COEFFICIENTS
    )
    erfc = apply("exp", -square) * erfc_numerator / erfc_denominator
    tail = (erfc * 0.5).with_name("tail")
    cdf_from_erfc = where(is_positive, constant(1) - tail, tail)
    return where(apply("greater", 1, magnitude), erf * 0.5 + 0.5, cdf_from_erfc)


def _build_polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Evaluate by Horner's method. `coefficients` start at the highest power."""
    result = constant(coefficients[0])
    for coefficient in coefficients[1:]:
        result = result * x + coefficient
    return result
