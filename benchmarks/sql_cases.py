"""The models that the SQL benchmarks time, and orbital's SQL for them."""

import functools

import numpy as np
import pandas as pd
from public_data import load_dataset
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

MODEL_TYPES = ("regression forest", "binary booster", "3-class forest")
# The dataset for each model type. treec's SQL was tuned on the first suite only.
SUITES = {
    "tuning": ["diamonds", "churn", "diamonds"],
    "held-out": ["california", "adult", "letter"],
}
TRAIN_ROW_COUNT = 10_000


def fit_case(suite, model_type):
    """Return a fitted model and its features. Drop rows with NaN, which orbital cannot score."""
    X, y = load_dataset(SUITES[suite][MODEL_TYPES.index(model_type)], pd.DataFrame.dropna)
    X = X.drop(columns=["RowNumber", "CustomerId"], errors="ignore").reset_index(drop=True)
    X.columns = X.columns.str.lower().str.replace(r"\W", "_", regex=True)
    string_columns = list(X.select_dtypes(exclude="number"))
    if model_type == "binary booster":
        preprocessor = make_column_transformer(
            (StandardScaler(), [name for name in X if name not in string_columns]),
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), string_columns),
        )
        model = make_pipeline(preprocessor, GradientBoostingClassifier(random_state=0))
        y = pd.factorize(y, sort=True)[0]
    else:
        X = X.assign(**{name: pd.factorize(X[name], sort=True)[0] for name in string_columns})
        string_columns = []
        if model_type == "regression forest":
            model = make_pipeline(RandomForestRegressor(30, max_depth=6, random_state=0))
        else:
            model = make_pipeline(RandomForestClassifier(30, max_depth=5, random_state=0))
            y = pd.qcut(y.rank(method="min"), 3, labels=False)
    X = X.astype({name: float for name in X if name not in string_columns})
    return model.fit(X[:TRAIN_ROW_COUNT], y[:TRAIN_ROW_COUNT]), X


def repeat_rows(X, row_count):
    return X.iloc[np.arange(row_count) % len(X)].reset_index(drop=True)


def export_orbital_sql(model, X, dialect, separate_trees):
    """Return orbital's query over the table `data`, and its output column names."""
    import orbital
    import orbital.types

    column_types = {True: orbital.types.DoubleColumnType, False: orbital.types.StringColumnType}
    parsed = orbital.parse_pipeline(
        model, {name: column_types[X[name].dtype == float]() for name in X}
    )
    dialect = "databricks" if dialect == "spark" else dialect  # orbital's pyspark export fails
    query = orbital.export_sql("data", parsed, dialect, separate_trees=separate_trees)
    if not hasattr(model, "classes_"):
        return query, ["variable"]
    return query, ["output_label", *(f"output_probability.{label}" for label in model.classes_)]


def export_case_sql(suite, model_type, dialect, separate_trees):
    return export_orbital_sql(*fit_case_cached(suite, model_type), dialect, separate_trees)


fit_case_cached = functools.cache(fit_case)
