"""Fit a single split on two columns of the Palmer penguins, and plot its decision regions.

    python examples/penguins.py penguins_classification.csv

The file is published in the datasets directory of github.com/INRIA/scikit-learn-mooc. Its data
were collected by Kristen Gorman and the Palmer Station LTER.
"""

import sys

import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import treec

if len(sys.argv) < 2:
    sys.exit(__doc__)

penguins = pd.read_csv(sys.argv[1])
culmen_columns = ["Culmen Length (mm)", "Culmen Depth (mm)"]
X, X_test, y, y_test = train_test_split(
    penguins[culmen_columns], penguins["Species"], random_state=0
)

tree = DecisionTreeClassifier(max_depth=1, random_state=0).fit(X, y)
inspection = treec.inspect(tree, penguins, label="Species")
print(inspection.rules())
print(f"\nAccuracy: {tree.score(X_test, y_test):.3f} test\n")
print(treec.explain(tree, pd.DataFrame([[35, 17]], columns=culmen_columns)))
inspection.regions("penguins.png", *culmen_columns)
print("\nDrew penguins.png\n")

treec.compile(tree, "all", name="penguins").save("build")
report = treec.verify(tree, data=X_test, name="penguins", files="build")
print(report)
assert report.ok
