"""The two options for a step that treec has no reader for: --from-step and treec.register."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support.checks import assert_exact
from support.commands import run_cli_in_process
from support.models import make_mixed_data, make_numeric_data

import treec
from treec.frontend.registry import DECLARATIONS

X, y = make_numeric_data(gaps=True)
X_COMPLETE, _ = make_numeric_data()
PEOPLE, _ = make_mixed_data()
REGION_BY_TOWN = {"Oslo": "north", "Zürich": "south", "東京": "east"}


@pytest.fixture(autouse=True)
def clear_declarations():
    yield
    DECLARATIONS.clear()


def make_tree():
    return DecisionTreeRegressor(max_depth=5, random_state=0)


def assert_rejected(model, match, **options):
    with pytest.raises(treec.TreecError, match=match):
        treec.compile(model, "python", **options)


class Winsorizer(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.low_, self.high_ = np.nanquantile(X, [0.1, 0.8], axis=0)
        return self

    def transform(self, X):
        return -np.clip(X, self.low_, self.high_) / 3


class FrequencyEncoder(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.frequencies_ = {name: X[name].value_counts(normalize=True).to_dict() for name in X}
        return self

    def transform(self, X):
        return X.apply(
            lambda column: column.map(self.frequencies_[column.name]).fillna(0).astype(float)
        )


def compute_checked_log(X):
    if not (X > 0).all():
        raise ValueError("not positive")
    return np.log(X)


def fit_pca_pipeline():
    steps = [("first", StandardScaler()), ("pca", PCA(3)), ("scale", StandardScaler())]
    return Pipeline([("prepare", Pipeline(steps)), ("tree", make_tree())]).fit(X_COMPLETE, y)


@pytest.mark.parametrize("name", ["scale", "prepare__scale"])
def test_from_step_matches_full_pipeline_predictions(name):
    model = fit_pca_pipeline()
    rows = model[0][:2].transform(X_COMPLETE)
    assert_exact(model, "python", rows, from_step=name)
    assert (treec.native(model, from_step=name).predict(rows) == model.predict(X_COMPLETE)).all()


def test_cli_from_step_hint_verifies(tmp_path):
    path = tmp_path / "model.joblib"
    joblib.dump(GridSearchCV(fit_pca_pipeline(), {}, cv=2).fit(X_COMPLETE, y), path)
    result = run_cli_in_process("compile", path, "-t", "python", "-o", tmp_path)
    assert result.returncode == 2
    hint_arguments = result.stderr.strip().removesuffix(".").split()[-2:]
    assert hint_arguments == ["--from-step", "prepare__scale"]
    assert run_cli_in_process("verify", path, "-t", "python", *hint_arguments).returncode == 0


@pytest.mark.parametrize(
    "step",
    [
        Winsorizer(),
        FunctionTransformer(np.sin),
        make_column_transformer((PCA(1), [0, 1])),
        make_union(StandardScaler(copy=False), "passthrough"),
        make_pipeline(PCA(2), FunctionTransformer(np.sin)),
        make_pipeline(PCA(2), StandardScaler(), FunctionTransformer(np.sin)),
    ],
)
def test_unsupported_step_error_suggests_from_step_that_compiles(step):
    model = Pipeline([("unsupported step", step), ("final tree", make_tree())]).fit(
        X_COMPLETE.copy(), y
    )
    assert_rejected(model, "from_step='final tree'")
    assert_exact(model, "python", from_step="final tree", probes=50)


def test_invalid_from_step_is_rejected():
    assert_rejected(fit_pca_pipeline(), "Did you mean 'tree'", from_step="tre")
    assert_rejected(make_tree().fit(X, y), "needs a Pipeline", from_step="tree")


@pytest.mark.parametrize("rows", [X, X.astype(np.float32), pd.DataFrame(X, columns=[*"abcde"])])
def test_registered_monotonic_transformer_is_exact(rows):
    model = make_pipeline(treec.register(Winsorizer)(), StandardScaler(), make_tree()).fit(rows, y)
    assert_exact(model, "python", rows)


def test_registered_class_loads_from_file_without_trust(tmp_path):
    path = tmp_path / "model.joblib"
    joblib.dump(make_pipeline(StandardScaler(), Winsorizer(), make_tree()).fit(X, y), path)
    assert_rejected(path, "Winsorizer.*treec.register")
    treec.register(Winsorizer)
    assert_exact(path, "python", X)


@pytest.mark.parametrize(
    ("function", "categories", "rows"),
    [
        (lambda X: np.log(X - 0.505), (), X[:, :2]),
        (compute_checked_log, (), np.abs(X_COMPLETE[:, :2]) + 0.1),
        (lambda X: X // 7, (), (X_COMPLETE[:, :2] * 10).astype(int)),
        (lambda X: np.where(X == -1, np.nan, X), [-1], X[:, :2].round()),
        (lambda X: np.isin(X, [1, 50]) * 1.0, [1, 50], X[:, :2].round()),
    ],
)
def test_registered_numeric_function_is_exact(function, categories, rows):
    step = FunctionTransformer(treec.register(function, levels=categories))
    assert_exact(make_pipeline(step, make_tree()).fit(rows, y), "python", rows)


@pytest.mark.parametrize("data", [PEOPLE, None])
def test_registered_transformer_with_fitted_mapping_is_exact(data):
    treec.register(FrequencyEncoder, levels=lambda step: step.frequencies_)
    branches = make_column_transformer(
        (FrequencyEncoder(), ["town", "deck"]), ("passthrough", ["age"])
    )
    assert_exact(
        make_pipeline(branches, make_tree()).fit(PEOPLE, y), "python", data, example=PEOPLE
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda X: X.replace(REGION_BY_TOWN),
        lambda X: X.map(lambda town: REGION_BY_TOWN.get(town, "elsewhere")),
    ],
)
def test_registered_string_mapping_is_exact(function):
    step = FunctionTransformer(treec.register(function, levels=REGION_BY_TOWN))
    model = make_pipeline(step, OneHotEncoder(handle_unknown="ignore"), make_tree())
    assert_exact(model.fit(PEOPLE[["town"]], y), "python", PEOPLE[["town"]])


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda X: (X - 50) ** 2, "column 0 rises after .*, and falls after"),
        (lambda X: np.where(X == 51.37, 0, X), "rises after .*, and falls after 51.37"),
        (lambda X: np.where(X == -999, np.nan, X), "special-cases -999"),
        (lambda X: X[:, ::-1], "depends on other columns"),
        (lambda X: X + (X[:, [1]] > 60), "depends on other columns"),
        (lambda X: X.argsort(axis=0).argsort(axis=0), "depends on the other rows"),
        (lambda X: X[:, :1], "one column for each"),
    ],
)
def test_false_declaration_of_numeric_function_is_rejected(function, match):
    step = FunctionTransformer(treec.register(function))
    assert_rejected(
        make_pipeline(step, make_tree()).fit(X_COMPLETE[:, :2], y), f"{match}.*from_step="
    )


@pytest.mark.parametrize(
    ("function", "categories", "match"),
    [
        (lambda X: X.replace(REGION_BY_TOWN), ["Oslo", "Zürich"], "treats '東京' unlike"),
        (lambda X: X.map(str.title, na_action="ignore"), REGION_BY_TOWN, "treats .* unlike"),
        (lambda X: X.replace(REGION_BY_TOWN), {"city": REGION_BY_TOWN}, "name the column 'city'"),
    ],
)
def test_false_declaration_of_string_function_is_rejected(function, categories, match):
    step = FunctionTransformer(treec.register(function, levels=categories))
    assert_rejected(
        make_pipeline(step, OneHotEncoder(), make_tree()).fit(PEOPLE[["town"]], y), match
    )


def test_function_from_numbers_to_strings_is_rejected():
    step = FunctionTransformer(treec.register(lambda X: np.where(X > 0, "up", "down")))
    assert_rejected(
        make_pipeline(step, OneHotEncoder(), make_tree()).fit(X, y),
        "numbers of column 0 into strings",
    )


@pytest.mark.parametrize("argument", [Winsorizer(), dict, StandardScaler])
def test_register_rejects_invalid_argument(argument):
    with pytest.raises(treec.TreecError, match="register"):
        treec.register(argument)
