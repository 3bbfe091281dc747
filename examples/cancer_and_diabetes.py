"""Limit tree size with `treec.train`, by `max_depth` and by cost-complexity pruning.

    python examples/cancer_and_diabetes.py

Both data sets come with scikit-learn.
"""

import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes

import treec

tumours = load_breast_cancer(as_frame=True)
table = tumours.data.assign(diagnosis=tumours.target_names[tumours.target])
cancer = treec.train(table, "diagnosis", max_depth=3)
print(cancer)
treec.inspect(cancer.model).draw("cancer.png")
print("Drew cancer.png\n")

diabetes = treec.train(load_diabetes(as_frame=True, scaled=False).frame, "target", prune=True)
print(diabetes)
pruning = diabetes.report["pruning"]
pruning_path = pd.DataFrame(pruning["candidates"]).rename(columns={"score": pruning["metric"]})
chosen_alpha = pruning["chosen"]["ccp_alpha"]
pruning_path[""] = [
    "chosen" if alpha == chosen_alpha else "" for alpha in pruning_path["ccp_alpha"]
]
print(f"\nThe pruning path:\n{pruning_path.round(2).to_string(index=False)}")
treec.inspect(diabetes.model).draw("diabetes.png")
print("Drew diabetes.png\n")

for name, training in {"cancer": cancer, "diabetes": diabetes}.items():
    treec.compile(training.model, "all", name=name).save("build")
    report = treec.verify(training.model, data=training.X_test, name=name, files="build")
    print(report)
    assert report.ok
