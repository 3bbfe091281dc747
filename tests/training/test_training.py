import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_score
from support.checks import run_cli_subprocess
from support.models import make_mixed_data

import treec


@pytest.fixture(scope="module")
def table():
    X, score = make_mixed_data()
    return X.assign(score=np.asarray(score), left=np.where(score > 0.5, "yes", "no"))[:300]


@pytest.fixture
def write_csv(tmp_path):
    def write_frame(frame, **options):
        frame.to_csv(tmp_path / "rows.csv", index=False, **options)
        return tmp_path / "rows.csv"

    return write_frame


def test_classification_report_matches_sklearn_metrics(table):
    training = treec.train(table, "left", drop="score")
    y_true, y_predicted, report = (
        training.y_test,
        training.model.predict(training.X_test),
        training.report,
    )
    assert report["rows"] == {"train": 225, "test": 75}
    assert report["scores"]["test"] == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y_true, y_predicted),
            "macro_f1": metrics.f1_score(y_true, y_predicted, average="macro"),
        }
    )
    assert report["confusion"] == metrics.confusion_matrix(y_true, y_predicted).tolist()
    per_class_metrics = [
        [class_report[key] for class_report in report["per_class"]]
        for key in ("precision", "recall", "f1", "rows")
    ]
    np.testing.assert_allclose(
        per_class_metrics, metrics.precision_recall_fscore_support(y_true, y_predicted)
    )
    assert report["scores"]["baseline"]["accuracy"] == (y_true == table["left"].mode()[0]).mean()
    assert report["columns"]["gaps"]["age"] == table["age"].isna().sum() > 0


def test_regression_report_matches_sklearn_metrics(table):
    training = treec.train(table, "score", drop="left", criterion="absolute_error")
    true_and_predicted = training.y_test, training.model.predict(training.X_test)
    assert training.report["scores"]["test"] == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(*true_and_predicted),
            "mae": metrics.mean_absolute_error(*true_and_predicted),
            "r2": metrics.r2_score(*true_and_predicted),
        }
    )
    assert "Chose regression" in str(training)


@pytest.mark.parametrize("label", ["left", "score"])
@pytest.mark.parametrize("model_type", ["tree", "forest", "boosting"])
def test_every_model_compiles_exactly(model_type, label, table, write_csv):
    tree_count = None if model_type == "tree" else 5
    training = treec.train(
        write_csv(table), label, model=model_type, trees=tree_count, max_features="sqrt"
    )
    assert treec.verify(training.model, "python", training.X_test, probes=300).ok


def test_options_are_passed_to_estimator(table):
    options = {"criterion": "entropy", "max_depth": 3, "min_samples_leaf": 4, "splitter": "random"}
    options |= {"min_samples_split": 9, "max_features": 2}
    training = treec.train(
        table, "left", max_leaves=6, class_weight="yes=4", seed=7, test_size=0.1, **options
    )
    options |= {"max_leaf_nodes": 6, "class_weight": {"no": 1, "yes": 4}, "random_state": 7}
    assert training.model[-1].get_params().items() >= options.items()
    assert training.report["parameters"].items() >= options.items()
    assert len(training.X_test) == 30


@pytest.mark.parametrize("model_type", ["tree", "boosting"])
def test_class_weight_shifts_predictions(model_type, table):
    def compute_positive_fraction(weights):
        options = {"model": model_type, "max_depth": 2, "class_weight": weights}
        model = treec.train(table, "left", drop="score", **options).model
        return (model.predict(table) == "yes").mean()

    assert (
        compute_positive_fraction("no=30")
        < compute_positive_fraction(None)
        < compute_positive_fraction("yes=30")
    )


@pytest.mark.parametrize(("option", "report_key"), [("tune", "tuning"), ("prune", "pruning")])
def test_searches_choose_the_best_cross_validated_score(option, report_key, table):
    options = {option: True, "folds": 3, "test_size": 0, "criterion": "gini", "min_samples_leaf": 5}
    training = treec.train(table, "left", drop="score", **options)
    search_report = training.report[report_key]
    assert training.model[-1].get_params().items() >= search_report["chosen"].items()
    assert "criterion" not in search_report["chosen"]
    assert search_report["score"] == max(
        candidate["score"] for candidate in search_report["candidates"]
    )
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    X = table[training.model.feature_names_in_]
    expected_scores = cross_val_score(clone(training.model), X, table["left"], cv=folds)
    assert search_report["score"] == pytest.approx(expected_scores.mean())


def test_column_types_are_inferred(table, write_csv):
    row_indices = np.arange(len(table))
    extended_table = table.assign(
        customer_id=row_indices * 7 + 1000,
        counter=row_indices,
        email=[f"p{row}@example.org" for row in row_indices],
        joined=[f"{row % 3 + 1} Jan 2024" for row in row_indices],
        blank=None,
        zip=np.where(row_indices % 2, "02134", "10001"),
        salary=row_indices**2 % 10007 * 13,
    )
    column_report = treec.train(write_csv(extended_table), "left").report["columns"]
    assert list(column_report["left_out"]) == ["customer_id", "counter", "email", "joined", "blank"]
    assert column_report["text"] == ["town", "note", "sex", "zip"]
    assert column_report["numeric"] == ["age", "fare", "deck", "score", "salary"]
    training = treec.train(
        write_csv(extended_table), "left", use=["counter", "joined"], text="deck"
    )
    column_report = training.report["columns"]
    assert {"deck", "joined"} < set(column_report["text"])
    assert "counter" in column_report["numeric"]


@pytest.mark.parametrize(
    ("values", "options", "classes"),
    [
        ([1, 2, 3], {}, [1, 2, 3]),
        ([1, 2, 3], {"task": "regression"}, None),
        ([0.5, 1.5], {}, None),
        (["TRUE", "FALSE", ""], {}, [False, True]),
        (["None", "Mild", "NA"], {}, ["Mild", "None"]),
        (["007", "7"], {}, ["007", "7"]),
    ],
)
def test_classes_are_inferred_from_label_column(values, options, classes, write_csv):
    frame = pd.DataFrame({"x": np.arange(30) % 6, "y": values * (30 // len(values))})
    actual = treec.train(write_csv(frame), "y", **options).report.get("classes")
    assert repr(actual) == repr(classes)


def test_dialects_and_formats_give_the_same_model(table, write_csv, tmp_path):
    table = table.round(2)
    expected = treec.train(write_csv(table), "left", drop="score").report
    table.to_parquet(tmp_path / "rows.parquet")
    table.to_excel(tmp_path / "rows.xlsx", index=False)
    european_csv = write_csv(
        table, sep=";", decimal=",", na_rep="NA", encoding="utf-8-sig", quoting=2
    )
    for data in (table, european_csv, tmp_path / "rows.parquet", tmp_path / "rows.xlsx"):
        actual = treec.train(data, "left", drop="score").report
        assert {**actual, "notes": []} == {**expected, "notes": []}


@pytest.mark.parametrize("name", ["job", " job"])
@pytest.mark.parametrize(
    "values",
    [
        [" Private", " Gov", " Self"],
        ["Gov", "Gov ", "gov"],
        ["a b", "a\N{NO-BREAK SPACE}b", " "],
        ["\N{LATIN SMALL LETTER E WITH ACUTE}", "e\N{COMBINING ACUTE ACCENT}", "e"],
        ["NA", " NA", "a"],
        ["1.#IND", "a", "b"],
        ["True", "False", ""],
        ["0.1", " 0.10000001", "None"],
    ],
)
def test_trained_pipeline_agrees_with_predict(values, name, write_csv):
    labels = [" a", "b", "c"] * 10
    path = write_csv(pd.DataFrame({name: values * 10, "label": labels}))
    model = treec.train(path, "label").model
    predictions = treec.predict(model, path)["prediction"].tolist()
    assert model.predict(pd.read_csv(path)).tolist() == predictions
    assert predictions == labels or "0.1" in values  # its two numbers are adjacent in float32


def test_report_names_the_pandas_options_that_the_pipeline_needs(write_csv):
    frame = pd.DataFrame({"zip": ["007", "7", "7"] * 10, "country": ["NA", "NA", ""] * 10})
    path = write_csv(frame.assign(label=["a", "b", "c"] * 10))
    training = treec.train(path, "label", text="country")
    assert "zip, country with dtype=str; read country with keep_default_na" in str(training)
    frame = pd.read_csv(path, dtype={"zip": str}, keep_default_na=False, na_values=[""])
    assert training.model.predict(frame).tolist() == frame["label"].tolist()


def test_pipeline_trained_on_none_predicts_none():
    frame = pd.DataFrame({"job": ["a", "b", None] * 10}, dtype=object)
    frame["label"] = [0, 0, 1] * 10
    assert treec.train(frame, "label").model.predict(frame).tolist() == frame["label"].tolist()


def test_pipeline_from_release_0_1_still_reads_padded_files(write_csv, tmp_path):
    """Release 0.1 stripped the strings, and named its encoder "text"."""
    frame = pd.DataFrame({"job": ["a", "b", "c"] * 10, "label": ["x", "y", "z"] * 10})
    model = treec.train(frame, "label").model
    model[0].transformers[0] = ("text", *model[0].transformers[0][1:])
    joblib.dump(model.fit(frame[["job"]], frame["label"]), tmp_path / "model.joblib")
    path = write_csv(frame.assign(job=" " + frame["job"]))
    predictions = treec.predict(tmp_path / "model.joblib", path)["prediction"]
    assert predictions.tolist() == frame["label"].tolist()


def test_strip_merges_padded_categories(write_csv):
    path = write_csv(pd.DataFrame({"job": ["a", " a", "b "] * 10, "label": ["x", "x ", "y"] * 10}))
    assert "give strip=True" in str(treec.train(path, "label"))
    model = treec.train(path, "label", strip=True).model
    assert treec.predict(model, path, strip=True)["prediction"].tolist() == ["x", "x", "y"] * 10


def test_numbers_with_units_are_not_treated_as_categories(write_csv):
    terms = pd.DataFrame({"term": ["36 months", "60 months"] * 15, "y": ["a", "b"] * 15})
    assert treec.train(write_csv(terms), "y").report["columns"]["text"] == ["term"]
    with pytest.raises(treec.TreecError, match=r"'0\.5 mm' in column 'size', which seems to hold"):
        treec.train(write_csv(terms.assign(size=[f"{row}.5 mm" for row in range(30)])), "y")


def test_missing_value_markers_can_be_categories(write_csv):
    data = write_csv(pd.DataFrame({"country": ["NA", "", "NO"] * 10, "y": ["a", "b", "c"] * 10}))
    assert "Took 'NA' in country as missing" in str(treec.train(data, "y"))
    model = treec.train(data, "y", text="country").model
    assert [treec.explain(model, data, row).prediction for row in range(3)] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "lefd"}, "Did you mean 'left'"),
        ({"task": "regression"}, "holds text"),
        ({"criterion": "squared_error"}, "gini or entropy"),
        ({"model": "forest", "splitter": "random"}, "does not apply"),
        ({"model": "forest", "prune": True}, "for one tree"),
        ({"max_features": "99"}, "a count up to"),
        ({"class_weight": "maybe=2"}, "Unknown class 'maybe'"),
        ({"class_weight": "yes"}, "like yes=4"),
        ({"test_size": 25}, "a fraction of the rows"),
        ({"max_leaves": 1}, "from 2"),
        ({"tune": True, "folds": 200}, "too few for 200 folds"),
    ],
)
def test_invalid_option_is_rejected(options, message, table):
    with pytest.raises(treec.TreecError, match=message):
        treec.train(table, **{"label": "left", **options})


def test_train_rejects_unknown_keyword(table):
    with pytest.raises(treec.TreecError, match="Did you mean 'max_depth'"):
        treec.train(table, "left", depth=3)


@pytest.mark.parametrize("invalid_value", ["twelve", "$12", "?"])
def test_string_in_numeric_column_is_reported(invalid_value, table, write_csv):
    invalid_table = table.astype({"fare": object})
    invalid_table.loc[17, "fare"] = invalid_value
    with pytest.raises(treec.TreecError, match=r"Row 17 \(line 19 .* in column 'fare'"):
        treec.train(write_csv(invalid_table), "left")
    assert (
        "fare"
        in treec.train(write_csv(invalid_table), "left", na=invalid_value).report["columns"][
            "numeric"
        ]
    )


def test_train_command_overwrites_only_models_that_it_saved(table, write_csv, tmp_path):
    arguments = ["train", write_csv(table), "--label", "left", "--drop", "score", "--json"]
    treec.train(table, "score").save(tmp_path / "model.joblib")
    report = json.loads(run_cli_subprocess(*arguments, cwd=tmp_path).stdout)
    assert report == treec.train(table, "left", drop="score").report
    assert joblib.load(tmp_path / "model.joblib").classes_.tolist() == ["no", "yes"]
    (tmp_path / "model.joblib").write_text("mine")
    assert "did not write it" in run_cli_subprocess(*arguments, cwd=tmp_path).stderr
    assert (tmp_path / "model.joblib").read_text() == "mine"
