"""Fit a three-leaf tree on Fisher's iris data, explain one prediction, and run a grid search.

python examples/iris.py
"""

from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier

import treec

iris = load_iris(as_frame=True)
species = iris.target_names[iris.target]
X, X_test, y, y_test = train_test_split(iris.data, species, random_state=0)

tree = DecisionTreeClassifier(max_leaf_nodes=3, random_state=0).fit(X, y)
print(treec.inspect(tree))
print(f"\nAccuracy: {tree.score(X, y):.4f} train, {tree.score(X_test, y_test):.4f} test\n")
print(treec.explain(tree, X_test, row=0))

param_grid = {
    "max_depth": [2, 3, 4, 5, 6],
    "max_leaf_nodes": [3, 4, 5, 7, 10],
    "min_samples_leaf": [10, 5, 1],
}
search = GridSearchCV(DecisionTreeClassifier(random_state=0), param_grid).fit(X, y)
print(f"\nThe grid picks {search.best_params_}: {search.score(X_test, y_test):.4f} test\n")

treec.compile(search, "all", name="iris").save("build")
report = treec.verify(search, data=X_test, name="iris", files="build")
print(report)
assert report.ok
