"""Rules, importances and explanations, compared with the source libraries."""

import json
import os
import re
from itertools import pairwise

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, StandardScaler
from support.checks import run_cli_subprocess
from support.commands import run_cli_in_process
from support.models import get_fitted_model, get_fixture_params, make_mixed_data, make_numeric_data

import treec
from treec.driver import build_ir
from treec.inspection.grid import compute_grid
from treec.ir.expressions import sort_topologically
from treec.options import Options

CATEGORICAL_COLUMNS, NUMERIC_COLUMNS = ["town", "sex"], ["age", "fare", "deck"]
PREPROCESSING_STEPS = {
    "one-hot": (OneHotEncoder(handle_unknown="ignore", sparse_output=False), "passthrough"),
    "ordinal, scaled": (OrdinalEncoder(), make_pipeline(SimpleImputer(), StandardScaler())),
}


def fit_pipeline(steps, estimator):
    X, score = make_mixed_data()
    categorical_step, numeric_step = PREPROCESSING_STEPS[steps]
    preprocessor = make_column_transformer(
        (categorical_step, CATEGORICAL_COLUMNS), (numeric_step, NUMERIC_COLUMNS)
    )
    return make_pipeline(preprocessor, estimator).fit(X, score > 0), X


def evaluate_rule(rule, X):
    """Return the mask of the rows of `X` that satisfy the text of `rule`.

    Unless the rule tests only for missing values, return a pair: the mask, and whether the rule
    includes missing values.
    """
    column_name, condition = rule.split(" ", 1)
    values = X[column_name]
    if condition in ("is missing", "is not missing"):
        return values.isna() == (condition == "is missing")
    condition, includes_missing = re.subn(r" or missing$", "", condition)
    if column_name in CATEGORICAL_COLUMNS:
        condition, includes_other = re.subn(r" \(or other\)$", "", condition)
        is_listed = values.isin(re.split(", | or ", re.sub("^is (not )?", "", condition)))
        matches = ~is_listed if condition.startswith("is not") else is_listed
        return matches, bool(includes_missing or includes_other or condition.startswith("is not"))
    return values.to_frame("x").eval(f"x {condition}"), bool(includes_missing)


@pytest.mark.parametrize("steps", PREPROCESSING_STEPS)
def test_each_rule_selects_the_rows_that_reach_its_node(steps):
    model, X = fit_pipeline(steps, tree.DecisionTreeClassifier(max_depth=7, random_state=0))
    node_indicator = model[-1].decision_path(model[0].transform(X)).toarray().astype(bool)
    nodes = treec.inspect(model).nodes()
    assert len(nodes) == model[-1].tree_.node_count > 60
    np.testing.assert_array_equal(nodes["samples"], node_indicator.sum(axis=0)[nodes["node"]])
    np.testing.assert_array_equal(nodes["share_True"], model[-1].tree_.value[nodes["node"], 0, 1])
    for node in nodes[1:].itertuples():
        rule_mask = evaluate_rule(node.rule, X)
        parent_mask, sibling_rules = (
            node_indicator[:, node.parent],
            nodes[nodes["parent"] == node.parent]["rule"],
        )
        if isinstance(rule_mask, tuple):
            sibling_takes_missing = any(
                rule.endswith(" missing") for rule in sibling_rules if rule != node.rule
            )
            is_missing = X[node.rule.split()[0]].isna()
            value_mask, includes_missing = rule_mask
            rule_mask = np.where(
                is_missing, includes_missing and not sibling_takes_missing, value_mask
            )
        assert (rule_mask[parent_mask] == node_indicator[parent_mask, node.node]).all(), node.rule


def test_rules_use_column_and_category_names():
    X = pd.DataFrame({"Sex": ["female", "male"] * 4, "Age": [5, 5, 8, 8, np.nan, np.nan, 9, 9]})
    preprocessor = make_column_transformer((OneHotEncoder(), ["Sex"]), remainder="passthrough")
    model = make_pipeline(preprocessor, tree.DecisionTreeClassifier(random_state=0))
    model.fit(X, ["a", "b", "a", "c", "a", "b", "a", "c"])
    assert treec.inspect(model).rules().splitlines() == [
        "All rows  [8 samples, gini 0.6250; a: 50%, b: 25%, c: 25%]",
        "|   Sex is female  ->  a  [4 samples, gini 0.0000; a: 100%]",
        "|   Sex is male  [4 samples, gini 0.5000; b: 50%, c: 50%]",
        "|   |   Age <= 6.5 or missing  ->  b  [2 samples, gini 0.0000; b: 100%]",
        "|   |   Age > 6.5  ->  c  [2 samples, gini 0.0000; c: 100%]",
    ]


def test_explain_prints_full_precision_near_rounded_threshold():
    model = tree.DecisionTreeRegressor().fit([[0.7], [0.9]], [0, 1])
    assert "x0 <= 0.8 " in treec.inspect(model).rules().replace("< ", "<= ")
    for value in np.linspace(0.8 - 1e-7, 0.8 + 1e-7, 21):
        (step,) = treec.explain(model, [[value]]).path
        assert pd.DataFrame({"x0": [value]}).eval(step.rule.removesuffix(" or missing"))[0]


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeClassifier(max_depth=6, criterion="entropy", class_weight={True: 3}),
        tree.DecisionTreeRegressor(max_depth=6),
        tree.DecisionTreeRegressor(max_depth=4, criterion="absolute_error"),
        ensemble.RandomForestClassifier(8, max_depth=5),
        ensemble.RandomForestRegressor(8, max_depth=5),
    ],
)
def test_importances_match_sklearn(model):
    X, score = make_numeric_data()
    model.set_params(random_state=0).fit(X, score > 0 if hasattr(model, "predict_proba") else score)
    importances = treec.inspect(model).importances
    np.testing.assert_allclose([importances[f"x{i}"] for i in range(5)], model.feature_importances_)


def test_decision_path_matches_sklearn():
    model, X = fit_pipeline("one-hot", tree.DecisionTreeClassifier(max_depth=6, random_state=0))
    for row in range(8):
        explanation, single_row = treec.explain(model, X, row), X[row : row + 1]
        assert (
            explanation.nodes
            == model[-1].decision_path(model[0].transform(single_row)).indices.tolist()
        )
        assert (
            list(explanation.probabilities.values()) == model.predict_proba(single_row)[0].tolist()
        )
        for step in explanation.path:
            feature_value = single_row[step.column].item()
            assert step.value == (None if pd.isna(feature_value) else feature_value)


def test_forest_contributions_sum_value_changes_along_paths():
    X, y = make_numeric_data()
    model = ensemble.RandomForestRegressor(6, max_depth=5, random_state=0).fit(X, y)
    expected = np.zeros(5)
    for member in model.estimators_:
        value = member.tree_.value.ravel()
        for parent, child in pairwise(member.decision_path(X[3:4]).indices):
            expected[member.tree_.feature[parent]] += (value[child] - value[parent]) / 6
    explanation = treec.explain(model, X, 3)
    np.testing.assert_allclose(
        np.ravel(list(explanation.contributions.values())), expected, atol=1e-12
    )
    assert explanation.raw == model.predict(X[3:4]).tolist()


def test_contributions_match_xgboost():
    xgboost = pytest.importorskip("xgboost")
    X, y = make_numeric_data(gaps=True)
    model = xgboost.XGBClassifier(n_estimators=10, max_depth=4).fit(X, y > 0)
    rows = xgboost.DMatrix(X[:1])
    (expected,) = model.get_booster().predict(rows, pred_contribs=True, approx_contribs=True)
    explanation = treec.explain(model, X)
    contributions = [explanation.contributions.get(f"x{i}", [0])[0] for i in range(5)]
    np.testing.assert_allclose([*contributions, *explanation.baseline], expected, atol=1e-5)
    assert explanation.remainder == pytest.approx([0], abs=1e-5)


def test_remainder_is_the_interaction_under_a_nonlinear_raw_score():
    """The raw score is exp(0.5 + x0 + 2 * x1), and each column is 0 or 1."""
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    regressor = tree.DecisionTreeRegressor()
    member = TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp)
    model = ensemble.VotingRegressor([("member", member)]).fit(X, np.exp(0.5 + X @ [1, 2]))
    explanation = treec.explain(model, X, 3)
    baseline, without_x0, without_x1, raw = np.exp([2, 3, 2.5, 3.5])
    assert explanation.baseline == pytest.approx([baseline])
    assert explanation.contributions["x0"] == pytest.approx([raw - without_x0])
    assert explanation.contributions["x1"] == pytest.approx([raw - without_x1])
    assert explanation.remainder == pytest.approx([without_x0 + without_x1 - raw - baseline])


def is_linear(expression):
    linear_ops = "accumulators constant slice concat add subtract negative sum float32".split()
    return all(
        node.op in linear_ops
        or (node.op in ("multiply", "divide") and node.args[1].op == "constant")
        or (node.op == "multiply" and node.args[0].op == "constant")
        for node in sort_topologically([expression])
    )


@pytest.mark.parametrize("name", get_fixture_params())
def test_every_model_can_be_inspected_and_explained(name):
    model, X = get_fitted_model(name)
    inspection = treec.inspect(model, example=X, depth=4)
    assert "All rows" in str(inspection)
    assert sum(inspection.importances.values()) == pytest.approx(1) or inspection.size["depth"] == 0
    explanation = treec.explain(model, X, 1)
    if is_linear(build_ir(model, Options(example=X)).raw):
        terms = np.array([explanation.baseline, *explanation.contributions.values()])
        atol = 1e-5 * np.abs(terms).max()  # some models add in float32
        np.testing.assert_allclose(terms.sum(axis=0), explanation.raw, rtol=0, atol=atol)
    if hasattr(model, "predict"):
        expected, actual = np.ravel(model.predict(X[1:2])), np.ravel(explanation.prediction)
        if inspection.classes:
            assert actual.tolist() == expected.tolist()
        else:
            np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=2e-7)


def test_regions_match_model_predictions():
    X, y = make_numeric_data()
    model = tree.DecisionTreeClassifier(max_depth=6, random_state=0).fit(X[:, :2], y > 0)
    grid = compute_grid(build_ir(model, Options()), [0, 1], X[:, :2])
    x, y = (np.searchsorted(edges, X[:, axis]) - 1 for axis, edges in enumerate(grid.edges))
    np.testing.assert_array_equal(grid.predictions[y, x], model.predict(X[:, :2]))


def test_regions_average_over_the_other_columns():
    X, y = make_numeric_data()
    X = X[:, :3]
    model = tree.DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, y)
    grid = compute_grid(build_ir(model, Options()), [0, 1], X)
    x, y = (np.searchsorted(edges, X[:, axis]) - 1 for axis, edges in enumerate(grid.edges))
    bin_predictions = pd.Series(model.predict(X), [y, x]).groupby(level=[0, 1])
    densest_bin = bin_predictions.size().idxmax()
    assert grid.has_other_columns and bin_predictions.size().max() >= 15
    assert grid.predictions[densest_bin] == pytest.approx(bin_predictions.mean()[densest_bin])


def test_regions_follow_a_column_that_is_correlated_with_an_axis():
    """As on the Titanic: most rows are in third class, but few of those with a high fare."""
    rng = np.random.default_rng(0)
    fare, is_female = rng.uniform(0, 100, 1000), rng.random(1000) < 0.5
    is_third_class = (fare < 75) | (rng.random(1000) < 0.15)
    X = np.column_stack([fare, is_female, is_third_class])
    y = is_female & (~is_third_class | (fare < 70))
    y[(fare > 75) & ~is_female & is_third_class] = True
    model = tree.DecisionTreeClassifier(random_state=0).fit(X, y)
    grid = compute_grid(build_ir(model, Options()), [0, 1], X)
    assert grid.predictions[:, -1].tolist() == [0, 1]


def test_regions_show_most_frequent_categories():
    categories = [f"L{i:03}" for i in range(200)]
    X = pd.DataFrame({"level": categories + categories[100:140], "size": np.arange(240) % 3})
    preprocessor = make_column_transformer((OneHotEncoder(), ["level"]), remainder="passthrough")
    model = make_pipeline(preprocessor, tree.DecisionTreeRegressor()).fit(X, X["level"] == "L101")
    plot = treec.inspect(model, X).regions(x="level", y="size").axes[0]
    assert [label.get_text() for label in plot.get_xticklabels()] == categories[100:140]
    assert [label.get_text() for label in plot.get_yticklabels()] == ["0", "1", "2"]
    assert plot.collections[0].get_array().tolist() == [[0, 1, *[0] * 38]] * 3


def test_inspection_handles_tree_deeper_than_recursion_limit():
    X = np.arange(1200.0)[:, None]
    model = tree.DecisionTreeClassifier().fit(X, np.arange(1200) % 2)
    assert len(treec.inspect(model).nodes()) == model.tree_.node_count
    assert len(treec.explain(model, X, 1199).path) == model.decision_path(X[-1:]).nnz - 1 > 1000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: treec.explain(model, X, 700), "row= from 0 to 699"),
        (lambda model, X: treec.explain(model, X, -1), "no row -1"),
        (lambda model, X: treec.explain(model, X.assign(town="Rome")), "'Rome' in column 'town'"),
        (lambda model, X: treec.inspect(model, tree=1), "no tree 1"),
        (lambda model, X: treec.inspect(model, depth=0), "from 1 up"),
        (lambda model, X: treec.inspect(model).regions(), "Give data="),
        (lambda model, X: treec.inspect(model, X).regions(x="agee"), "Did you mean 'age'"),
        (lambda model, X: treec.inspect(model).draw("tree.gif"), ".svg or .png"),
    ],
)
def test_invalid_argument_is_rejected(call, message):
    with pytest.raises(treec.TreecError, match=message):
        call(*fit_pipeline("ordinal, scaled", tree.DecisionTreeClassifier(max_depth=3)))


def test_inspect_and_explain_commands_write_outputs(tmp_path, monkeypatch):
    model, X = fit_pipeline("one-hot", tree.DecisionTreeClassifier(max_depth=3, random_state=0))
    joblib.dump(model, tmp_path / "m.joblib")
    X.to_csv(tmp_path / "rows.csv", index=False)
    files = {"--nodes": "n.csv", "--draw": "t.png", "--regions": "r.svg", "--html": "p.html"}
    arguments = [argument for pair in files.items() for argument in pair]
    monkeypatch.chdir(tmp_path)
    process = run_cli_in_process("inspect", "m.joblib", "--data", "rows.csv", "--json", *arguments)
    assert json.loads(process.stdout)["size"]["nodes"] == len(pd.read_csv(tmp_path / "n.csv")) == 15
    assert all((tmp_path / name).stat().st_size for name in files.values())
    process = run_cli_in_process("explain", "m.joblib", "rows.csv", "--row", 4, "--json")
    assert json.loads(process.stdout)["leaf"] == model[-1].apply(model[0].transform(X))[4]
    process = run_cli_subprocess(
        "inspect", "m.joblib", cwd=tmp_path, env={**os.environ, "PYTHONIOENCODING": "ascii"}
    )
    assert r"Z\xfcrich" in process.stdout


def test_bin_rules_omit_bounds_implied_by_ancestors():
    X = np.arange(40.0)[:, None]
    bins = KBinsDiscretizer(4, strategy="uniform", encode="onehot-dense")
    model = make_pipeline(bins, tree.DecisionTreeRegressor())
    model.fit(X, np.repeat([100, 10, 0, 1], 10))
    rules = treec.inspect(model).nodes()["rule"][1:]
    assert sorted(rules) == sorted(
        f"x0 {op} {threshold}" for op in ("<", ">=") for threshold in (9.75, 19.5, 29.25)
    )


def test_hashed_categories_are_named_from_data(tmp_path):
    pytest.importorskip("catboost")
    model, X = get_fitted_model("catboost-combinations")
    X.to_csv(tmp_path / "rows.csv", index=False)
    assert re.search("sex is #[0-9a-f]{8} ", treec.inspect(model).rules())
    explanation = treec.explain(model, tmp_path / "rows.csv", 1)
    assert not any("#" in step.rule for step in explanation.path)
    assert explanation.raw == [model.predict(X[1:2], prediction_type="RawFormulaVal")[0]]
    scored = treec.predict(model, tmp_path / "rows.csv", output="raw")
    assert scored["raw"].tolist() == model.predict(X, prediction_type="RawFormulaVal").tolist()


def test_row_of_units_is_rejected(tmp_path):
    model = tree.DecisionTreeRegressor().fit(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), [0, 1])
    (tmp_path / "rows.csv").write_text("a,b\nmm,mm\n1,3\n2,4\n")
    with pytest.raises(treec.TreecError, match=r"line 2 .* has 'mm'"):
        treec.explain(model, tmp_path / "rows.csv", 1)
