"""Models fitted on public data sets, verified through the command line."""

import joblib
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support.checks import run_cli_subprocess


def fit_titanic_model(frame):
    preprocessor = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["Pclass", "Sex", "Cabin", "Embarked"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["Age", "Fare", "SibSp", "Parch"]),
    )
    pipeline = make_pipeline(preprocessor, DecisionTreeClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"decisiontreeclassifier__max_depth": [4, 8, None]})
    return search.fit(frame.drop(columns="Survived"), frame["Survived"])


def fit_bank_churn_model(frame):
    X = frame.drop(columns=["RowNumber", "CustomerId", "Exited"])
    preprocessor = make_column_transformer(
        (OneHotEncoder(), ["Geography", "Gender"]), remainder="passthrough"
    )
    return make_pipeline(preprocessor, RandomForestClassifier(random_state=0)).fit(
        X, frame["Exited"]
    )


def fit_adult_model(frame):
    X = frame.drop(columns="class")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return HistGradientBoostingClassifier(random_state=0).fit(X, frame["class"])


@pytest.mark.parametrize(
    ("file_name", "fit_model"),
    [
        ("titanic.csv", fit_titanic_model),
        pytest.param("adult.csv.gz", fit_adult_model, marks=pytest.mark.full),
        pytest.param("bank_churn.csv", fit_bank_churn_model, marks=pytest.mark.full),
    ],
    ids=["titanic.csv-titanic", "adult.csv.gz-adult", "bank_churn.csv-bank_churn"],
)
def test_public_data_model_verifies_on_every_target(file_name, fit_model, data_directory, tmp_path):
    training_frame, _ = train_test_split(pd.read_csv(data_directory / file_name), random_state=0)
    joblib.dump(fit_model(training_frame), tmp_path / "model.joblib")
    for options, target_count in (([], 4), (["--target", "sql", "--dialect", "sqlite"], 1)):
        process = run_cli_subprocess(
            "verify", tmp_path / "model.joblib", "--data", data_directory / file_name, *options
        )
        assert process.returncode == 0, process.stdout + process.stderr
        assert process.stdout.count(": exact") == target_count
