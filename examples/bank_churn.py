"""Predict bank customer churn, with class weights that raise the recall of the minority class.

    python examples/bank_churn.py Churn_Modelling.csv

The file is published on kaggle.com as "Churn Modelling".
"""

import sys

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import treec

if len(sys.argv) < 2:
    sys.exit(__doc__)

customers = pd.read_csv(sys.argv[1])
customers = customers.drop(columns=["RowNumber", "CustomerId", "Surname"], errors="ignore")
exited = customers.pop("Exited")
X, X_test, y, y_test = train_test_split(customers, exited, test_size=0.2, random_state=4)

model = make_pipeline(
    make_column_transformer((OrdinalEncoder(), ["Geography", "Gender"]), remainder="passthrough"),
    DecisionTreeClassifier(max_depth=8, class_weight={0: 0.2037, 1: 0.7963}, random_state=0),
).fit(X, y)
print(f"Accuracy: {model.score(X_test, y_test):.4f} test")
print(f"Confusion: {confusion_matrix(y_test, model.predict(X_test)).tolist()}\n")

inspection = treec.inspect(model, depth=3)
print(inspection)
inspection.draw("bank_churn.png")
print("\nDrew bank_churn.png\n")

treec.compile(model, "all", name="bank_churn", example=X).save("build")
report = treec.verify(model, data=X_test, name="bank_churn", files="build")
print(report)
assert report.ok
