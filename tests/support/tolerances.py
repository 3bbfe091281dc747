"""The tolerance that each model fixture may need, declared independently of the IR under test.

An output that is not listed must be equal in every bit.
"""

from fnmatch import fnmatchcase

EXACT, FLOAT64, FLOAT32 = (0.0, 0.0), (1e-12, 1e-15), (1e-6, 2e-7)  # (rtol, atol)
ALL_EXACT = dict.fromkeys(["prediction", "proba", "raw"], EXACT)

# The outputs, their tolerance, and patterns of fixture names.
_DECLARATIONS = [
    # A boosted classifier's probabilities follow a sigmoid or a softmax.
    (
        ["proba"],
        FLOAT64,
        """adaboost-* bagging-boosters-* box-cox catboost-* categorical-adaboost eliminating-model
        frozen-model gb-* hgb-* imputer-constant imputer-mean imputer-median imputer-most_frequent
        lightgbm-* log1p multi-output-classes one-vs-rest-booster-* quantile-normal quantile-uniform
        randomized-search samplers threshold-fixed-* threshold-tuned*""",
    ),
    (["proba"], FLOAT32, "xgboost-*"),
    # These combine such probabilities, or end in a linear model, and have no earlier raw score.
    (
        ["proba", "raw"],
        FLOAT64,
        """calibrated-* lightgbm-calibrated-* stacking-auto-* stacking-margins stacking-predict-*
        threshold-fixed-calibrated voting-pipelines voting-soft-*""",
    ),
    (["proba", "raw"], FLOAT32, "mixed-* xgboost-calibrated-* xgboost-one-vs-rest"),
    (["prediction", "raw"], FLOAT64, "stacking-lasso stacking-regression"),
    (["raw"], FLOAT64, "isolation*"),
    # A regressor with a log or logit link, or such a target transformer.
    (
        ["prediction"],
        FLOAT64,
        """catboost-Poisson catboost-RMSEWithUncertainty hgb-gamma hgb-poisson lightgbm-*-regressor
        lightgbm-gamma lightgbm-poisson lightgbm-tweedie target-box-cox target-log* target-normal
        target-yeo-johnson""",
    ),
    (
        ["prediction"],
        FLOAT32,
        """xgboost-count:poisson xgboost-expectiles xgboost-log-target xgboost-logistic-regressor
        xgboost-one-class xgboost-reg:gamma xgboost-reg:squaredlog1perror xgboost-reg:tweedie
        xgboost-survival:cox""",
    ),
]


def get_declared_tolerances(fixture_name):
    """Return (rtol, atol) for each output."""
    tolerances = dict(ALL_EXACT)
    for outputs, tolerance, patterns in _DECLARATIONS:
        if any(fnmatchcase(fixture_name, pattern) for pattern in patterns.split()):
            tolerances |= dict.fromkeys(outputs, tolerance)
    return tolerances


def assert_within_declared(report, tolerances):
    """Assert that `verify` allowed no more than the fixture declares."""
    for output, tolerance in report.tolerances.items():
        assert tuple(tolerance) <= tolerances[output], output
