"""Options and errors that the randomly generated pipelines rarely or never cover."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.checks import assert_exact
from support.models import make_numeric_data
from support.pipeline_strategies import ESTIMATOR_CLASSES

import treec
from treec.frontend.readers.sklearn.stacking import FINAL_ESTIMATORS

X, score = make_numeric_data()
FRAME, y = pd.DataFrame(X, columns=[*"abcde"]), (score > 0).astype(int)


def make_tree():
    return DecisionTreeClassifier(max_depth=4, random_state=0)


def make_in_place_pipeline():
    return make_pipeline(StandardScaler(copy=False), make_tree())


@pytest.mark.parametrize(
    "make_model",
    [
        lambda fitted_tree: make_pipeline(
            SelectFromModel(fitted_tree, prefit=True), make_tree()
        ).fit(X, y),
        lambda fitted_tree: ensemble.StackingClassifier([("a", fitted_tree)], cv="prefit").fit(
            X, y
        ),
        lambda fitted_tree: CalibratedClassifierCV(FrozenEstimator(fitted_tree)).fit(X, y),
        lambda fitted_tree: TunedThresholdClassifierCV(fitted_tree, cv="prefit", refit=False).fit(
            X, y
        ),
        lambda fitted_tree: FixedThresholdClassifier(fitted_tree, threshold=0.3),
        lambda fitted_tree: ensemble.VotingClassifier([("a", FrozenEstimator(fitted_tree))]).fit(
            X, y
        ),
    ],
)
def test_prefit_members_are_exact(make_model):
    assert_exact(make_model(make_tree().fit(X, y)), "python", X, probes=100)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FINAL_ESTIMATORS)
def test_stacking_final_estimator_is_exact(name, tmp_path):
    final_estimator = ESTIMATOR_CLASSES[name]()
    if is_classifier(final_estimator):
        stack, targets = (
            ensemble.StackingClassifier([("a", make_tree())], final_estimator),
            [y, y + (score > 1)],
        )
    else:
        member = DecisionTreeRegressor(max_depth=3)
        stack, targets = ensemble.StackingRegressor([("a", member)], final_estimator), [score]
    for target in targets:
        joblib.dump(stack.fit(X, target), tmp_path / "model.joblib")
        assert_exact(tmp_path / "model.joblib", "python", X, probes=100)


@pytest.mark.parametrize(
    "estimator_class", [ensemble.BaggingRegressor, ensemble.GradientBoostingRegressor]
)
def test_warm_started_model_is_exact(estimator_class):
    model = estimator_class(n_estimators=2, warm_start=True, random_state=0).fit(X[:60], score[:60])
    assert_exact(model.set_params(n_estimators=3).fit(X[:60], score[:60]), "python", probes=100)


@pytest.mark.parametrize("rows", [X, FRAME[["a"]]])
def test_in_place_step_does_not_modify_input_rows(rows):
    model, input_rows = make_in_place_pipeline().fit(rows.copy(), y), rows.copy()
    assert_exact(model, "python", input_rows, probes=100)
    np.testing.assert_array_equal(input_rows, rows)


def test_frame_with_non_default_index_is_exact():
    validator = FunctionTransformer(validate=True, feature_names_out="one-to-one")
    branches = make_column_transformer(
        (make_pipeline(validator, MinMaxScaler()), [0]), ("passthrough", [1])
    )
    model = make_pipeline(branches, make_tree()).set_output(transform="pandas").fit(FRAME, y)
    assert_exact(model, "python", FRAME[::-7], probes=100)


@pytest.mark.parametrize(
    ("model", "match"),
    [
        (
            ensemble.VotingClassifier([("a", make_in_place_pipeline()), ("b", make_tree())]),
            "copy=False",
        ),
        (CalibratedClassifierCV(make_in_place_pipeline(), cv=2), "copy=False"),
        (
            make_pipeline(
                make_column_transformer((MinMaxScaler(copy=False), ["a"]), ("passthrough", ["a"])),
                make_tree(),
            ),
            "copy=False",
        ),
        (
            ensemble.BaggingClassifier(ensemble.IsolationForest(n_estimators=1), 1),
            "members do not predict the labels",
        ),
        (ensemble.StackingClassifier([("a", make_tree())], passthrough=True, cv=2), "passthrough"),
        (ensemble.StackingClassifier([("a", make_tree())], make_tree(), cv=2), "final_estimator"),
        (
            ensemble.GradientBoostingClassifier(
                n_estimators=1, init=DummyClassifier(strategy="stratified")
            ),
            "init",
        ),
        (
            TransformedTargetRegressor(
                DecisionTreeRegressor(max_depth=2),
                transformer=FunctionTransformer(np.abs, np.round, inv_kw_args={"decimals": 1}),
                check_inverse=False,
            ),
            "inverse_func",
        ),
        (
            make_pipeline(FunctionTransformer(np.exp2, kw_args={"dtype": np.float64}), make_tree()),
            "dtype=.* in kw_args",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_unsupported_option_is_rejected_by_name(model, match):
    with pytest.raises(treec.TreecError, match=match):
        treec.compile(model.fit(FRAME[["a", "b"]].copy(), y), "python")
