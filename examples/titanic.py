"""Predict Titanic survival with a tuned Pipeline, and score it inside SQLite.

    python examples/titanic.py train.csv

The file is the training set of kaggle.com/c/titanic.
"""

import sqlite3
import sys

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import treec

if len(sys.argv) < 2:
    sys.exit(__doc__)

passengers = pd.read_csv(sys.argv[1])
columns = ["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]
complete_rows = passengers.dropna(subset=columns)
X, X_test, y, y_test = train_test_split(
    complete_rows[columns], complete_rows["Survived"], random_state=100
)

param_grid = {
    "criterion": ["gini", "entropy"],
    "max_depth": [2, 4, 6, 8, 10, None],
    "max_features": ["sqrt", 0.6, 0.8, None],
    "splitter": ["best", "random"],
}
search = GridSearchCV(DecisionTreeClassifier(random_state=0), param_grid)
encoder = make_column_transformer((OneHotEncoder(), ["Sex", "Embarked"]), remainder="passthrough")
model = make_pipeline(encoder, search).fit(X, y)
print(f"The grid picks {search.best_params_}\n")
print(treec.inspect(model, depth=2).rules())
print(f"\nAccuracy in scikit-learn: {model.score(X_test, y_test):.4f}")

connection = sqlite3.connect(":memory:")
X_test.assign(Survived=y_test).to_sql("passengers", connection, index=False)
artifact = treec.compile(model, "sql", dialect="sqlite", table="passengers", keep=["Survived"])
predictions = pd.read_sql(artifact.files["model.sql"], connection)
connection.close()
print(f"Accuracy in SQLite: {(predictions['prediction'] == predictions['Survived']).mean():.4f}\n")

treec.compile(model, "all", name="titanic", dialect="sqlite", example=X).save("build")
report = treec.verify(model, data=X_test, name="titanic", dialect="sqlite", files="build")
print(report)
assert report.ok
