"""Save small models with the installed XGBoost, with that release's own predictions.

    uv run --no-project --python 3.13 --with xgboost-cpu==3.5.1 --with pandas --with scikit-learn \
        tests/support/xgboost_releases/generate.py

It writes VERSION.tar.xz beside itself, or into the directory that is its argument. Releases 1.x
and 2.0 are in the package `xgboost`, and need Python 3.11, "numpy<2", "pandas<2",
"scikit-learn<1.4" and "setuptools<70". The data is synthetic.
"""

import json
import pickle
import re
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

VERSION = tuple(map(int, re.findall(r"\d+", xgb.__version__)[:3]))
TRAIN_ROW_COUNT, TEST_ROW_COUNT = 300, 60
DEFAULTS = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1, "random_state": 0}


def create_datasets():
    """Return the inputs by name, and a target."""
    rng = np.random.RandomState(0)
    row_count = TRAIN_ROW_COUNT + TEST_ROW_COUNT
    numeric_features = rng.normal(size=(row_count, 3)).round(2)
    codes = rng.randint(6, size=row_count)
    target = (
        numeric_features[:, 0]
        + numeric_features[:, 1] * numeric_features[:, 2]
        + 2 * (codes % 3 == 0)
        - 0.7
    )
    numeric_features[::7, 0], numeric_features[::5, 1] = np.nan, 0
    with_codes = np.c_[numeric_features, codes]
    with_codes[::4, 3] = np.where(codes[::4] == 3, np.nan, codes[::4])
    with_codes[-12:, 3] = [-1, 6, 31, 32, 64, 1000, 2**24, 0.5, 3.5, -0.5, np.nan, 33]

    is_missing = (codes == 1) & (rng.rand(row_count) < 0.5)

    def create_frame(categories):
        column = pd.Categorical.from_codes(np.where(is_missing, -1, codes), categories)
        return pd.DataFrame({"x": numeric_features[:, 0], "c": column})

    return {
        "array": numeric_features,
        "frame": pd.DataFrame(numeric_features, columns=["x0", "x1", "x2"]),
        "codes": with_codes,
        "ascii": create_frame(["b", "a", "", "ab", "B", "c d"]),
        "utf8": create_frame(["Zürich", "Zz", "東京", "a", "é", "Z"]),
    }, target


def generate_cases(target):
    """Yield (name, dataset name, estimator, y) for each model that this release can train."""
    binary, multiclass = (target > 0) * 1, np.digitize(target, [-0.5, 0.7])

    def make_regressor(**options):
        return xgb.XGBRegressor(**{**DEFAULTS, **options})

    def make_classifier(**options):
        return xgb.XGBClassifier(**{**DEFAULTS, **options})

    dart = {"booster": "dart", "rate_drop": 0.4}
    yield "regression", "frame", make_regressor(), target
    yield "missing", "array", make_regressor(missing=0.0), target
    yield "poisson", "array", make_regressor(objective="count:poisson"), np.exp(target)
    yield (
        "poisson-tiny-base",
        "array",
        make_regressor(objective="count:poisson", base_score=1e-8),
        multiclass,
    )
    yield "binary", "array", make_classifier(), binary
    yield "binary-tiny-base", "array", make_classifier(base_score=1e-8), binary
    yield "logitraw", "array", make_classifier(objective="binary:logitraw"), binary
    yield "softprob", "array", make_classifier(), multiclass
    if VERSION[:2] != (1, 6):  # its predict_proba raises
        yield "softmax", "array", make_classifier(objective="multi:softmax"), multiclass
    yield "dart", "array", make_regressor(**dart), target
    yield "dart-frame", "frame", make_classifier(**dart), multiclass
    yield "forest", "array", xgb.XGBRFRegressor(**DEFAULTS), target
    yield "early-stopping", "array", make_regressor(n_estimators=30, learning_rate=1), target
    if VERSION < (1, 6):
        yield (
            "string-labels",
            "array",
            make_classifier(),
            np.array(["low", "mid", "high"])[multiclass],
        )
        yield "integer-labels", "array", make_classifier(), np.array([7, -1])[binary]
    if VERSION < (2,):
        yield "dart-dmatrix", "array", make_regressor(predictor="cpu_predictor", **dart), target
    categorical = {"enable_categorical": True, "tree_method": "hist"}
    if VERSION >= (1, 7):
        code_options = {"feature_types": list("qqqc"), "max_cat_to_onehot": 9, **categorical}
        yield "codes", "codes", make_regressor(**code_options), target
    if VERSION >= (2,):
        quantiles = {"objective": "reg:quantileerror", "quantile_alpha": [0.48, 0.49, 0.5, 0.51]}
        yield "quantiles", "array", make_regressor(**quantiles), target
    if VERSION >= (3, 2):
        yield "categories", "ascii", make_regressor(**categorical), target
        yield "categories-missing", "ascii", make_regressor(missing=3.0, **categorical), target
        yield "categories-utf8", "utf8", make_regressor(**categorical), target
        vector = {"multi_strategy": "multi_output_tree"}
        yield "vector-leaves", "array", make_classifier(**vector), multiclass
    if VERSION >= (3, 3):
        expectiles = {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.5, 0.9]}
        yield "expectiles", "array", make_regressor(**expectiles), target
        yield "rate-drop", "array", make_regressor(rate_drop=0.4), target
    if VERSION >= (3, 4):
        yield "vector-categories", "ascii", make_classifier(**vector, **categorical), multiclass
        yield "vector-dart", "array", make_classifier(rate_drop=0.4, **vector), multiclass
    if VERSION >= (3, 5):
        yield "normal", "array", make_regressor(objective="reg:normal"), target
        yield "log1p", "array", make_regressor(objective="reg:squaredlog1perror"), np.expm1(target)


def fit_model(name, model, X, y):
    options = {}
    if name == "early-stopping":
        options = {"eval_set": [(X[TRAIN_ROW_COUNT:], y[TRAIN_ROW_COUNT:])], "verbose": False}
        if VERSION < (1, 6):
            options["early_stopping_rounds"] = 3
        else:
            model.set_params(early_stopping_rounds=3)
    model.fit(X[:TRAIN_ROW_COUNT], y[:TRAIN_ROW_COUNT], **options)


def predict_outputs(model, X):
    outputs = {"predict": model.predict(X), "predict_raw": model.predict(X, output_margin=True)}
    if hasattr(model, "predict_proba"):
        outputs["predict_proba"] = model.predict_proba(X)
    return {method: values.tolist() for method, values in outputs.items()}


def save_models(directory):
    datasets, target = create_datasets()
    expected = {}
    for name, dataset, model, y in generate_cases(target):
        fit_model(name, model, datasets[dataset], y)
        (directory / f"{name}.pkl").write_bytes(pickle.dumps(model, protocol=4))
        suffixes = ["json", "ubj"] if VERSION >= (1, 6) else ["json"]
        # Since 2.0, only a pickle stores `missing`.
        for suffix in [] if "missing" in name and VERSION >= (2,) else suffixes:
            model.save_model(str(directory / f"{name}.{suffix}"))
        if name == "dart" and VERSION < (2,):
            model.get_booster().save_model(str(directory / "dart.bin"))
        X = datasets[dataset][TRAIN_ROW_COUNT:]
        rows = X.to_dict("records") if isinstance(X, pd.DataFrame) else X.tolist()
        expected[name] = {"rows": rows, "outputs": predict_outputs(model, X)}
    (directory / "expected.json").write_text(json.dumps(expected))


def main():
    output_directory = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory:
        save_models(Path(directory))
        archive_name = ".".join(map(str, VERSION)) + ".tar.xz"
        with tarfile.open(output_directory / archive_name, "w:xz") as archive:
            archive.add(directory, ".")


if __name__ == "__main__":
    main()
