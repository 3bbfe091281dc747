"""Wrote this directory, with treec at 45a8d93 and scikit-learn 1.9.1. Do not regenerate the files.

Each `NAME.expected.csv` holds that release's own output for the rows of `customers.csv` or
`numbers.csv`.
"""

import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import skops.io
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, IsolationForest, VotingClassifier
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from treec.demo import customers

DIRECTORY = Path(__file__).parent


def write_expected(name, model, X):
    columns = {"prediction": model.predict(X)}
    if hasattr(model, "predict_proba"):
        for label, values in zip(model.classes_, model.predict_proba(X).T, strict=True):
            columns[f"proba_{label}"] = values
    else:
        columns["raw"] = model.score_samples(X)
    pd.DataFrame(columns).to_csv(DIRECTORY / f"{name}.expected.csv", index=False)


def write_trained_model():
    table, outcome = customers(150)
    table.assign(outcome=outcome).to_csv(data := DIRECTORY / "customers.csv", index=False)
    path = DIRECTORY / "trained.joblib"
    arguments = ["train", data, "--label", "outcome", "--max-leaves", "8", "-o", path]
    subprocess.run([sys.executable, "-m", "treec", *arguments], check=True)
    write_expected("trained", joblib.load(path), table)


def write_models_changed_in_1_10():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 3)).round(2), columns=[*"abc"])
    y = (X.a + X.b + rng.normal(size=len(X)) > 0).astype(int)
    incomplete = X.mask(rng.random(X.shape) < 0.15)
    incomplete.to_csv(DIRECTORY / "numbers.csv", index=False)

    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    booster = GradientBoostingClassifier(n_estimators=2, max_depth=2, subsample=0.9, random_state=0)
    members = [
        (f"{method}_{index}", CalibratedClassifierCV(member, method=method, cv=2, ensemble=False))
        for method in ("sigmoid", "isotonic", "temperature")
        for index, member in enumerate([tree, booster])
    ]
    calibrated = VotingClassifier(members, voting="soft").fit(X, y)
    (DIRECTORY / "calibrated.pkl").write_bytes(pickle.dumps(calibrated))
    skops.io.dump(calibrated, DIRECTORY / "calibrated.skops", compression=zipfile.ZIP_DEFLATED)
    write_expected("calibrated", calibrated, incomplete.fillna(0))

    selector = make_pipeline(SelectKBest(k=2), tree).set_output(transform="pandas")
    isolation = IsolationForest(n_estimators=2, max_samples=16, random_state=0)
    for name, model, rows in [
        ("selector", selector.fit(X, y), incomplete),
        ("rfe", RFE(tree, n_features_to_select=2).fit(X, y), incomplete),
        ("isolation", isolation.fit(incomplete.to_numpy()), sparse.csr_matrix(incomplete)),
        ("extra_tree", ExtraTreeClassifier(splitter="best", max_depth=2).fit(X, y), None),
    ]:
        joblib.dump(model, DIRECTORY / f"{name}.joblib", compress=3)
        if rows is not None:
            write_expected(name, model, rows)


if __name__ == "__main__":
    write_trained_model()
    write_models_changed_in_1_10()
