"""The benchmark's models, each saved in every format that a backend reads."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

import catboost
import joblib
import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import treelite
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, tree
from sklearn.datasets import make_classification

from benchmarks.public_data import DATASETS, get_data_path, load_encoded_dataset

ROW_COUNT = 25_000


@dataclass(frozen=True)
class Case:
    group: str
    model: str
    dataset: str
    make_model: Callable | None  # None for a published LightGBM model, which `dataset` names
    dtype: str = "float32"
    is_held_out: bool = False

    @property
    def name(self):
        return f"{self.model}; {self.dataset}"

    @property
    def directory_name(self):
        return re.sub(r"\W+", "-", self.name)


def _define_lightgbm(tree_count, leaf_count, estimator_class=lightgbm.LGBMRegressor):
    make_model = functools.partial(
        estimator_class, n_estimators=tree_count, num_leaves=leaf_count, n_jobs=1, verbose=-1
    )
    return f"LightGBM, {tree_count} trees of {leaf_count} leaves", make_model


def _define_xgboost(round_count, estimator_class=xgboost.XGBRegressor):
    make_model = functools.partial(estimator_class, n_estimators=round_count, learning_rate=0.1)
    return f"XGBoost, {round_count} rounds of depth 6", make_model


def _define_catboost(tree_count, estimator_class=catboost.CatBoostRegressor):
    make_model = functools.partial(
        estimator_class, iterations=tree_count, verbose=0, allow_writing_files=False
    )
    return f"CatBoost, {tree_count} trees of depth 6", make_model


def _define_hist_boosting(
    round_count, leaf_count=31, estimator_class=ensemble.HistGradientBoostingRegressor, **options
):
    make_model = functools.partial(
        estimator_class,
        max_iter=round_count,
        max_leaf_nodes=leaf_count,
        early_stopping=False,
        **options,
    )
    return f"HistGB, {round_count} rounds of {leaf_count} leaves", make_model


def _define_forest(depth, estimator_class=ensemble.RandomForestRegressor):
    depth_label = f"depth {depth}" if depth else "full depth"
    title = f"Forest, 100 trees of {depth_label}"
    return title, functools.partial(estimator_class, max_depth=depth)


def _define_cases():
    hist_classifier = ensemble.HistGradientBoostingClassifier
    categorical_boosting = _define_hist_boosting(
        100, estimator_class=hist_classifier, categorical_features=[1, 3, 5, 6, 7, 8, 9, 13]
    )
    published = "LightGBM, published", None
    single_tree = (
        "One tree of depth 10",
        functools.partial(tree.DecisionTreeRegressor, max_depth=10),
    )
    tuned = [
        ("boosted", _define_hist_boosting(100), "diamonds"),
        ("boosted", _define_hist_boosting(100), "28 continuous"),
        (
            "boosted",
            _define_hist_boosting(20, estimator_class=hist_classifier),
            "letter",
            "float64",
        ),
        ("boosted", _define_lightgbm(500, 31), "diamonds"),
        ("boosted", _define_lightgbm(100, 255), "28 continuous", "float64"),
        ("boosted", _define_lightgbm(300, 31), "500 continuous"),
        ("boosted", _define_xgboost(300, xgboost.XGBClassifier), "28 continuous"),
        ("boosted", _define_catboost(500), "diamonds"),
        ("boosted", published, "airline", "float64"),
        ("depth 8", _define_forest(8), "diamonds"),
        ("depth 8", _define_forest(8), "28 continuous"),
        ("full depth", _define_forest(None), "diamonds"),
        ("full depth", _define_forest(None), "28 continuous"),
        ("one tree", single_tree, "diamonds"),
    ]
    held_out = [
        ("boosted", categorical_boosting, "adult", "float64"),
        ("boosted", _define_hist_boosting(100, 127), "100 continuous"),
        ("boosted", _define_lightgbm(500, 31, lightgbm.LGBMClassifier), "28 continuous"),
        ("boosted", _define_lightgbm(300, 63), "california", "float64"),
        ("boosted", _define_xgboost(20, xgboost.XGBClassifier), "letter"),
        ("boosted", _define_xgboost(300), "ames"),
        ("boosted", _define_catboost(500, catboost.CatBoostClassifier), "28 continuous"),
        ("boosted", published, "mtpl2", "float64"),
        ("boosted", published, "NYC_taxi", "float64"),
        ("depth 8", _define_forest(8), "california", "float64"),
        ("depth 8", _define_forest(8), "ames"),
        ("full depth", _define_forest(None), "california"),
        ("full depth", _define_forest(None, ensemble.RandomForestClassifier), "letter"),
        ("one tree", single_tree, "letter"),
    ]  # fmt: skip
    return [
        Case(group, title, dataset, make_model, *dtype, is_held_out=suite is held_out)
        for suite in (tuned, held_out)
        for group, (title, make_model), dataset, *dtype in suite
    ]


CASES = _define_cases()


def load_data(name):
    """Return shuffled features, with strings as integer codes, and the labels."""
    if name not in DATASETS:
        column_count = int(name.split()[0])
        informative_count = column_count * 5 // 7
        return make_classification(
            2 * ROW_COUNT, column_count, n_informative=informative_count, random_state=0
        )
    X, y = load_encoded_dataset(name)
    return X.drop(columns="ocean_proximity", errors="ignore").to_numpy(), y.to_numpy()


def _generate_rows(booster):
    """Return rows whose values are near split thresholds, as a published model has no data."""
    rng = np.random.default_rng(0)
    splits = booster.trees_to_dataframe().dropna(subset="threshold")
    feature_infos = booster.dump_model(num_iteration=1)["feature_infos"]
    columns = []
    for name, info in feature_infos.items():
        if info["values"]:
            columns.append(rng.choice([code for code in info["values"] if code >= 0], ROW_COUNT))
        else:
            thresholds = splits["threshold"][splits["split_feature"] == name].tolist() or [0]
            columns.append(rng.choice(thresholds, ROW_COUNT) + rng.choice([-0.25, 0.25], ROW_COUNT))
    return np.stack(columns, axis=1)


def prepare_case(case, directory):
    """Fit the model, and save it with held-out rows and its predictions for them."""
    if case.make_model:
        X, y = load_data(case.dataset)
        X, train_row_count = X.astype(case.dtype), min(ROW_COUNT, len(X) // 2)
        model = case.make_model(random_state=0).fit(X[:train_row_count], y[:train_row_count])
        X = np.resize(X[train_row_count:], (ROW_COUNT, X.shape[1]))
    else:
        model_path = get_data_path(f"models/lleaves/{case.dataset}/model.txt")
        model = lightgbm.Booster(model_file=model_path)
        X = _generate_rows(model).astype(case.dtype)
    expected = getattr(model, "predict_proba", model.predict)(X)
    _export_model(model, X, directory)
    joblib.dump(model, directory / "model.joblib")
    np.save(directory / "rows.npy", X)
    np.save(directory / "expected.npy", expected)


def _export_model(model, X, directory):
    library = type(model).__module__.partition(".")[0]
    inputs = [("X", FloatTensorType([None, X.shape[1]]))]
    if library == "catboost":
        model.save_model(directory / "model.cbm")
        model.save_model(directory / "model.onnx", format="onnx")
        return
    if library == "lightgbm":
        getattr(model, "booster_", model).save_model(directory / "model.txt")
        treelite_model = treelite.frontend.load_lightgbm_model(directory / "model.txt")
        convert_to_onnx = functools.partial(
            onnxmltools.convert_lightgbm, initial_types=inputs, zipmap=False
        )
    elif library == "xgboost":
        model.save_model(directory / "model.json")
        treelite_model = treelite.frontend.load_xgboost_model(directory / "model.json")
        convert_to_onnx = functools.partial(onnxmltools.convert_xgboost, initial_types=inputs)
    else:
        ensemble_model = model
        if isinstance(model, tree.DecisionTreeRegressor):  # treelite imports only ensembles
            ensemble_model = ensemble.RandomForestRegressor(1).fit(X[:2], [0, 1])
            ensemble_model.estimators_ = [model]
        treelite_model = treelite.sklearn.import_model(ensemble_model)
        options = {"zipmap": False} if hasattr(model, "classes_") else None
        convert_to_onnx = functools.partial(
            skl2onnx.to_onnx, X=X[:1].astype("float32"), options=options
        )
    treelite_model.serialize(directory / "model.treelite")
    (directory / "model.onnx").write_bytes(convert_to_onnx(model).SerializeToString())
