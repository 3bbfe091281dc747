"""Fit the models that the Arduino, WebAssembly and browser examples run.

python examples/iris_model.py
"""

import json
from pathlib import Path

import joblib
import numpy as np
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier

iris = load_iris()
X = iris.data

forest = RandomForestClassifier(20, max_depth=4, random_state=0)
joblib.dump(forest.fit(X, iris.target_names[iris.target]), "iris.joblib")

# A second model estimates a petal's width from the other three measurements.
petal = GradientBoostingRegressor(n_estimators=30, max_depth=2, random_state=0)
joblib.dump(petal.fit(X[:, :3], X[:, 3]), "petal.joblib")

rows = X.astype(np.float32)
answers = {"rows": rows, "labels": forest.predict(rows), "proba": forest.predict_proba(rows)}
Path("iris.json").write_text(json.dumps({key: value.tolist() for key, value in answers.items()}))
print("Saved iris.joblib, petal.joblib, and the forest's own answers in iris.json")
