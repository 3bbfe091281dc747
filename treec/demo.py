"""`treec demo`: train, compile and verify a model on synthetic data."""

import numpy as np
import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from treec.api.compile import compile
from treec.api.verify import verify
from treec.targets.registry import TARGETS
from treec.verification.report import Report

_TRAIN_ROWS, _TEST_ROWS = 2000, 500
_EMBEDDED_DIALECTS = ("duckdb", "sqlite")  # these need no server


def customers(count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Generate a synthetic churn data set, with a string column and missing values.

    Parameters
    ----------
    count : int
        The number of rows.

    Returns
    -------
    X : pandas.DataFrame
        The columns `plan`, `months` and `spend`.
    y : numpy.ndarray
        The labels, "leaves" or "stays".
    """
    rng = np.random.default_rng(0)
    plan = rng.choice(["basic", "family", "premium"], count)
    months = rng.integers(1, 72, count).astype(float)
    spend = rng.gamma(4, 12, count).round(2)
    plan_risk = np.where(plan == "basic", 1.5, 0.0)
    risk = plan_risk - months / 15 + spend / 40 + rng.normal(0, 0.7, count)
    spend[rng.random(count) < 0.1] = np.nan
    X = pd.DataFrame({"plan": plan, "months": months, "spend": spend})
    return X, np.where(risk > 0, "leaves", "stays")


def run_demo() -> list[Report]:
    """Print a table of each target's files and verification result, and return the reports."""
    console = Console(highlight=False)
    X, y = customers(_TRAIN_ROWS + _TEST_ROWS)
    X_test, y_test = X[_TRAIN_ROWS:], y[_TRAIN_ROWS:]
    model = _build_pipeline().fit(X[:_TRAIN_ROWS], y[:_TRAIN_ROWS])
    console.print(
        "Trained a Pipeline (one-hot encoder, imputer, scaler, 20-tree forest) on synthetic "
        f"customers. Held-out accuracy: {model.score(X_test, y_test):.1%}."
    )
    table = Table("Target", "Files", "Size", "Verification")
    reports = []
    with console.status("Compiling and verifying"):
        for target in TARGETS.values():
            for dialect in _EMBEDDED_DIALECTS if target.is_sql else (None,):
                report = verify(model, target.name, X_test, name="churn", dialect=dialect)
                reports.append(report)
                (result,) = report.results
                files = {}
                if not result.not_run:
                    files = compile(model, target.name, name="churn", dialect=dialect).files
                size = f"{sum(map(len, files.values())) / 1000:,.0f} kB"
                verdict = Text(result.verdict, "green" if result.ok else "red")
                table.add_row(result.target, ", ".join(files), size, verdict)
    console.print(table)
    console.print(f"Each target ran on {reports[0].coverage}.")
    for report in reports:
        for mismatch in report.mismatches:
            print(mismatch)
    console.print("Next: treec compile your_model.joblib --target c")
    return reports


def _build_pipeline() -> Pipeline:
    return make_pipeline(
        make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), ["plan"]),
            (make_pipeline(SimpleImputer(), StandardScaler()), ["months", "spend"]),
        ),
        RandomForestClassifier(20, max_depth=5, random_state=0),
    )
