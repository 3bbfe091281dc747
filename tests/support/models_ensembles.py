"""Fixtures for scikit-learn's meta-estimators."""

import numpy as np
from scipy import special
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from support.models import (
    FIXTURE_TRAIN_ROW_COUNT,
    GBC,
    GBR,
    HGBC,
    HGBR,
    make_data_with_nan,
    make_mixed_data,
    make_preprocessor,
    register_fixture,
)


def make_forest():
    return ensemble.RandomForestClassifier(4, max_depth=4, random_state=0)


def make_booster():
    return GBC(n_estimators=6, max_depth=2, random_state=0)


def make_tree():
    return DecisionTreeClassifier(max_depth=4, random_state=0)


def make_classifiers():
    return [
        ("forest", make_forest()),
        ("gone", "drop"),
        ("gb", make_booster()),
        ("tree", make_tree()),
    ]


def make_regressors():
    extra_trees = ensemble.ExtraTreesRegressor(4, max_depth=4, random_state=0)
    return [
        ("trees", extra_trees),
        ("gb", GBR(n_estimators=6, random_state=0)),
        ("hgb", HGBR(max_iter=4)),
    ]


def make_multilabel_target(score):
    return np.c_[score > 0, np.abs(score) > 1, np.zeros(len(score))].astype(int)


def make_target_with_rare_class(score):
    return np.digitize(score, [0, np.sort(score[:FIXTURE_TRAIN_ROW_COUNT])[-2]])


for task in ("binary", "multiclass"):
    is_multiclass = task == "multiclass"
    register_fixture(f"adaboost-{task}", ensemble.AdaBoostClassifier(n_estimators=12), task)
    register_fixture(
        f"adaboost-forests-{task}", ensemble.AdaBoostClassifier(make_forest(), n_estimators=3), task
    )
    bagging = ensemble.BaggingClassifier(max_features=0.8, bootstrap_features=True)
    register_fixture(f"bagging-{task}", bagging, task, make_data_with_nan)
    register_fixture(
        f"bagging-boosters-{task}", ensemble.BaggingClassifier(make_booster(), 3), task
    )
    for voting in ("hard", "soft"):
        for weights in (None, [0.3, 9, 0.1, 0.2]):
            model = ensemble.VotingClassifier(make_classifiers(), voting=voting, weights=weights)
            register_fixture(
                f"voting-{voting}-{bool(weights)}-{task}",
                model,
                task,
                core=is_multiclass and bool(weights) and voting == "hard",
            )
    for method in ("auto", "predict"):
        model = ensemble.StackingClassifier(make_classifiers(), cv=2, stack_method=method)
        register_fixture(f"stacking-{method}-{task}", model, task)
    for name, make_estimator in (("forest", make_forest), ("booster", make_booster)):
        register_fixture(f"one-vs-rest-{name}-{task}", OneVsRestClassifier(make_estimator()), task)
        for method in ("sigmoid", "isotonic", "temperature"):
            model = CalibratedClassifierCV(
                make_estimator(), method=method, cv=2, ensemble=method != "sigmoid" or is_multiclass
            )
            core = (task, name, method) == ("multiclass", "forest", "isotonic")
            all_targets = is_multiclass == (name == "forest")
            register_fixture(
                f"calibrated-{method}-{name}-{task}",
                model,
                task,
                core=core,
                all_targets=all_targets,
            )

register_fixture(
    "adaboost-stops-early", ensemble.AdaBoostClassifier(DecisionTreeClassifier()), "binary"
)
register_fixture("adaboost-regression", ensemble.AdaBoostRegressor(n_estimators=12), "regression")
register_fixture(
    "bagging-regression",
    ensemble.BaggingRegressor(max_features=3),
    "regression",
    make_data_with_nan,
)
register_fixture(
    "bagging-lacks-a-class",
    ensemble.BaggingClassifier(make_pipeline(MinMaxScaler(), make_tree()), max_samples=0.2),
    make_target_with_rare_class,
)
register_fixture(
    "isolation", ensemble.IsolationForest(n_estimators=8), "binary", make_data_with_nan
)
register_fixture(
    "isolation-subsets",
    ensemble.IsolationForest(n_estimators=3, max_features=3, max_samples=8, contamination=0.2),
    "binary",
    core=True,
)
register_fixture(
    "isolation-one-sample", ensemble.IsolationForest(n_estimators=2, max_samples=1), "binary"
)
register_fixture("voting-regression", ensemble.VotingRegressor(make_regressors()), "regression")
register_fixture(
    "voting-weighted-regression",
    ensemble.VotingRegressor(make_regressors(), weights=[1, 0.3, 2]),
    "regression",
)
pipelines = [
    (
        "one-hot",
        make_pipeline(make_preprocessor(OneHotEncoder(handle_unknown="ignore")), make_forest()),
    ),
    (
        "ordinal",
        make_pipeline(make_preprocessor(OrdinalEncoder(), "passthrough"), HGBC(max_iter=4)),
    ),
]
register_fixture(
    "voting-pipelines",
    ensemble.VotingClassifier(pipelines, voting="soft"),
    "binary",
    make_mixed_data,
)
register_fixture(
    "stacking-regression", ensemble.StackingRegressor(make_regressors(), cv=2), "positive"
)
register_fixture(
    "stacking-lasso", ensemble.StackingRegressor(make_regressors(), Lasso(0.01), cv=2), "positive"
)
register_fixture(
    "stacking-margins",
    ensemble.StackingClassifier(
        [("gb", make_booster())],
        LogisticRegression(fit_intercept=False),
        cv=2,
        stack_method="decision_function",
    ),
    "binary",
)
register_fixture(
    "one-vs-rest-labels", OneVsRestClassifier(make_forest()), make_multilabel_target, core=True
)
register_fixture(
    "one-vs-rest-regressors", OneVsRestClassifier(DecisionTreeRegressor(max_depth=3)), "multiclass"
)
register_fixture("multi-output-classes", MultiOutputClassifier(make_booster()), "two_labels")
register_fixture(
    "multi-output-regression", MultiOutputRegressor(GBR(n_estimators=4)), "two_targets"
)
register_fixture(
    "multi-output-single", MultiOutputRegressor(GBR(n_estimators=4)), lambda score: score[:, None]
)

for name, model in {
    "tuned": TunedThresholdClassifierCV(make_booster(), cv=2),
    "tuned-f1": TunedThresholdClassifierCV(make_booster(), cv=2, scoring="f1"),
    "tuned-margin": TunedThresholdClassifierCV(
        make_booster(), cv=2, response_method="decision_function"
    ),
    "fixed": FixedThresholdClassifier(make_forest()),
    "fixed-first": FixedThresholdClassifier(make_booster(), threshold=0.4, pos_label=1),
    "fixed-margin": FixedThresholdClassifier(
        make_booster(), threshold=0.1, pos_label=1, response_method="decision_function"
    ),
    "fixed-calibrated": FixedThresholdClassifier(
        CalibratedClassifierCV(make_tree(), cv=2), threshold=0.3
    ),
}.items():
    register_fixture(
        f"threshold-{name}", model, lambda score: 1 + (score > 0), core=name == "tuned-f1"
    )

for name, options in {
    "log": {"func": np.log, "inverse_func": np.exp},
    "log1p": {"func": np.log1p, "inverse_func": np.expm1},
    "sqrt": {"func": np.sqrt, "inverse_func": np.square},
    "log10": {"func": np.log10, "inverse_func": special.exp10},
    "logit": {"func": special.logit, "inverse_func": special.expit},
    "reciprocal": {"func": np.reciprocal, "inverse_func": np.reciprocal},
    "nothing": {},
    "standard": {"transformer": StandardScaler()},
    "min-max": {"transformer": MinMaxScaler()},
    "two-scalers": {"transformer": make_pipeline(RobustScaler(), MaxAbsScaler())},
    "box-cox": {"transformer": PowerTransformer("box-cox")},
    "yeo-johnson": {"transformer": PowerTransformer()},
    "quantile": {"transformer": QuantileTransformer(n_quantiles=40)},
    "normal": {"transformer": QuantileTransformer(n_quantiles=40, output_distribution="normal")},
}.items():
    model = TransformedTargetRegressor(GBR(n_estimators=8), **options)
    all_targets = name in ("log1p", "box-cox", "yeo-johnson", "normal")
    register_fixture(
        f"target-{name}", model, special.expit, core=name == "normal", all_targets=all_targets
    )
register_fixture(
    "target-two",
    TransformedTargetRegressor(DecisionTreeRegressor(max_depth=3), transformer=StandardScaler()),
    "two_targets",
)
