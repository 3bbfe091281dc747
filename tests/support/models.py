"""Model fixtures with held-out rows. The core fixtures always run, and the rest with --full."""

import functools
import importlib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import ensemble, tree
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from support.library_versions import excludes_installed_release

ROW_COUNT, FIXTURE_TRAIN_ROW_COUNT = 700, 450
FIXTURE_DEFINITIONS = {}  # fixture name -> (estimator, task, function that returns X and a score)
CORE_FIXTURES = set()
READER_ONLY_FIXTURES = set()
FACTORY_FIXTURES = set()


def make_numeric_data(gaps=False, dtype=np.float64):
    """Return five numeric columns and a score. With `gaps`, two columns have missing values.

    The columns differ in magnitude and have two decimals, so many values equal a threshold.
    """
    rng = np.random.default_rng(1)
    X = (rng.normal(size=(ROW_COUNT, 5)) * [1, 10, 0.1, 3, 1] + [0, 50, 0, 1e6, -2]).round(2)
    score = X[:, 0] + (X[:, 1] - 50) / 10 * np.sign(X[:, 2]) + (X[:, 3] - 1e6) / 3
    if gaps:
        X[rng.random(X.shape) < [0.15, 0, 0.1, 0, 0]] = np.nan
    return X.astype(dtype), score + rng.normal(0, 0.5, ROW_COUNT)


def make_mixed_data(gaps=True, dtype=np.float64):
    """Return a frame of numeric and string columns, and a score. `gaps` adds missing values."""
    rng = np.random.default_rng(2)
    X = pd.DataFrame(
        {
            "age": rng.uniform(1, 80, ROW_COUNT).round(1).astype(dtype),
            "town": rng.choice(
                ["Oslo", "Zürich", "St. John's", "東京", "rare"],
                ROW_COUNT,
                p=[0.4, 0.3, 0.2, 0.08, 0.02],
            ),
            "fare": rng.gamma(2, 20, ROW_COUNT).round(2).astype(dtype),
            "deck": rng.integers(1, 6, ROW_COUNT).astype(dtype),
            "note": rng.choice(["a", "b"], ROW_COUNT),
            "sex": rng.choice(["female", "male"], ROW_COUNT),
        }
    )
    score = (
        (X.sex == "female") * 1.5 - X.age / 40 + X.town.isin(["Oslo", "東京"]) + X.deck % 2 - 0.8
    )
    score += X.fare / 100 + rng.normal(0, 0.4, ROW_COUNT)
    if gaps:
        for column in ("age", "town", "deck"):
            X.loc[rng.random(ROW_COUNT) < 0.1, column] = np.nan
    return X, score.to_numpy()


# Each function converts a dataset's continuous score to the target `y`.
TARGET_FUNCTIONS = {
    "regression": lambda score: score,
    "positive": lambda score: np.exp(score / 3),
    "binary": lambda score: (score > 0).astype(int),
    "multiclass": lambda score: np.array(["low", "mid", "high"])[np.digitize(score, [-0.5, 0.7])],
    "two_targets": lambda score: np.c_[score, -score, np.full(len(score), 100)],
    "two_labels": lambda score: np.c_[score > 0, np.digitize(score, [-1, 0, 1]) * 7],
}


def register_fixture(
    name, model, task, make_data=make_numeric_data, core=False, all_targets=True, requires=None
):
    """Register a fixture. `task` is a key of the task table, or a function from score to `y`.

    Pass `all_targets=False` for a model that only exercises a reader: the Python target covers it.
    With `requires`, such as "sklearn>=1.10", `model` is a factory function, and the fixture does
    not exist under other releases.
    """
    if requires and excludes_installed_release(requires):
        return
    assert name not in FIXTURE_DEFINITIONS
    FIXTURE_DEFINITIONS[name] = (model, task, make_data)
    if core:
        CORE_FIXTURES.add(name)
    if not all_targets:
        READER_ONLY_FIXTURES.add(name)
    if requires:
        FACTORY_FIXTURES.add(name)


@functools.cache
def get_fitted_model(name):
    """Return the fitted estimator of the fixture `name`, and its held-out rows."""
    _import_fixture_modules()
    model, task, make_data = FIXTURE_DEFINITIONS[name]
    model = model() if name in FACTORY_FIXTURES else model
    X, score = make_data()
    model.set_params(**{key: 0 for key in model.get_params() if key.endswith("random_state")})
    with warnings.catch_warnings(action="ignore"):
        model.fit(
            X[:FIXTURE_TRAIN_ROW_COUNT],
            TARGET_FUNCTIONS.get(task, task)(score)[:FIXTURE_TRAIN_ROW_COUNT],
        )
    return model, X[FIXTURE_TRAIN_ROW_COUNT:]


def _import_fixture_modules():
    for path in sorted(Path(__file__).parent.glob("models_*.py")):
        importlib.import_module(f"support.{path.stem}")


def get_fixture_params(everywhere=True):
    """Return pytest parameters for the fixtures that run on all targets, or else for the rest."""
    _import_fixture_modules()
    names = [
        name for name in FIXTURE_DEFINITIONS if (name not in READER_ONLY_FIXTURES) == everywhere
    ]
    return [
        pytest.param(name, marks=[] if name in CORE_FIXTURES else [pytest.mark.full])
        for name in names
    ]


make_data_with_nan = functools.partial(make_numeric_data, gaps=True)
make_complete_mixed_data = functools.partial(make_mixed_data, gaps=False)
make_float32_data = functools.partial(make_numeric_data, dtype=np.float32)

for family in ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"):
    if family.endswith("Tree"):
        module, size_options = tree, {"max_depth": 6}
    else:
        module, size_options = ensemble, {"n_estimators": 7}
    for task in ("regression", "two_targets", "binary", "multiclass", "two_labels"):
        estimator_type = "Regressor" if task in ("regression", "two_targets") else "Classifier"
        core = (family, task) in {
            ("DecisionTree", "multiclass"),
            ("DecisionTree", "two_labels"),
            ("ExtraTree", "regression"),
            ("RandomForest", "binary"),
            ("RandomForest", "regression"),
            ("ExtraTrees", "two_targets"),
            ("ExtraTrees", "two_labels"),
        }
        register_fixture(
            f"{family}-{task}",
            getattr(module, family + estimator_type)(**size_options),
            task,
            make_data_with_nan,
            core=core,
        )
for criterion in ("absolute_error", "poisson"):
    register_fixture(
        f"tree-{criterion}",
        tree.DecisionTreeRegressor(criterion=criterion, max_depth=5),
        "positive",
    )
register_fixture(
    "tree-best-first",
    tree.DecisionTreeClassifier(max_leaf_nodes=9, class_weight="balanced"),
    "binary",
)
register_fixture(
    "extra-tree-best", tree.ExtraTreeRegressor(splitter="best", max_depth=4), "regression"
)
register_fixture(
    "forest-jobs", ensemble.RandomForestRegressor(12, max_depth=5, n_jobs=2), "regression"
)
register_fixture(
    "forest-monotone", ensemble.RandomForestClassifier(5, monotonic_cst=[1, 0, 0, 0, -1]), "binary"
)

GBR, GBC = ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier
HGBR, HGBC = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
for loss in ("squared_error", "absolute_error", "huber", "quantile"):
    register_fixture(
        f"gb-{loss}", GBR(loss=loss, n_estimators=15), "regression", core=loss == "huber"
    )
register_fixture("gb-binary", GBC(n_estimators=130, max_depth=2), "binary", core=True)
register_fixture("gb-exponential", GBC(loss="exponential", n_estimators=15), "binary")
register_fixture("gb-multiclass", GBC(n_estimators=10), "multiclass", core=True)
register_fixture("gb-zero-init", GBC(n_estimators=5, init="zero"), "multiclass")
register_fixture(
    "gb-early-stop", GBR(n_iter_no_change=2, learning_rate=0.5, subsample=0.6), "regression"
)
for loss in ("squared_error", "absolute_error", "poisson", "gamma", "quantile"):
    model = HGBR(loss=loss, max_iter=12, quantile=0.8 if loss == "quantile" else None)
    register_fixture(f"hgb-{loss}", model, "positive", make_data_with_nan, core=loss == "poisson")
register_fixture("hgb-binary", HGBC(max_iter=15, early_stopping=True), "binary", make_data_with_nan)
register_fixture("hgb-multiclass", HGBC(max_iter=9), "multiclass", make_data_with_nan)
register_fixture(
    "hgb-64-leaves", HGBR(max_iter=6, max_leaf_nodes=60, min_samples_leaf=2), "regression"
)
register_fixture(
    "hgb-200-leaves", HGBR(max_iter=5, max_leaf_nodes=200, min_samples_leaf=1), "regression"
)
CATEGORICAL_COLUMNS = ["town", "deck", "note", "sex"]
register_fixture(
    "hgb-categories",
    HGBC(max_iter=15, categorical_features=CATEGORICAL_COLUMNS),
    "multiclass",
    make_mixed_data,
    core=True,
)


def make_category_dtype_data():
    X, score = make_mixed_data()
    return X.astype(dict.fromkeys(CATEGORICAL_COLUMNS, "category")), score


register_fixture("hgb-category-dtype", HGBR(max_iter=15), "regression", make_category_dtype_data)

for name, make_labels in {
    "bool": lambda score: score > 0,
    "float": lambda score: np.digitize(score, [-1, 1]) * 2.0,
    "scattered": lambda score: np.array([7, -1, 300])[np.digitize(score, [-1, 1])],
    "digits": lambda score: np.where(score > 0, "10", "9").astype(object),
    "quoted": lambda score: np.array(["it's", 'é "b" */', ""])[np.digitize(score, [-1, 1])],
    "single": lambda score: np.full(len(score), "only"),
}.items():
    register_fixture(
        f"labels-{name}",
        ensemble.RandomForestClassifier(3, max_depth=3),
        make_labels,
        core=name in ("bool", "quoted"),
    )
    register_fixture(f"labels-{name}-tree", tree.DecisionTreeClassifier(max_depth=2), make_labels)


def make_forest():
    return ensemble.RandomForestClassifier(6, max_depth=7)


for scaler in (
    StandardScaler(),
    StandardScaler(with_mean=False, copy=False),
    MinMaxScaler(),
    MinMaxScaler((-1, 3), clip=True),
    RobustScaler(),
    RobustScaler(with_centering=False, unit_variance=True),
    MaxAbsScaler(),
    MaxAbsScaler(clip=True),
):
    for dtype in (np.float64, np.float32):
        name = f"{scaler!r}-{dtype.__name__}".replace(" ", "")
        if "copy=False" in name and dtype is np.float32:
            continue
        make_data = functools.partial(make_numeric_data, gaps=True, dtype=dtype)
        register_fixture(
            name,
            make_pipeline(type(scaler)(**scaler.get_params()), make_forest()),
            "binary",
            make_data,
            core=name.startswith("StandardScaler()"),
        )
register_fixture(
    "two-scalers-hgb",
    make_pipeline(SimpleImputer(), RobustScaler(), MinMaxScaler(), HGBR(max_iter=8)),
    "regression",
    make_data_with_nan,
)

for strategy in ("mean", "median", "most_frequent", "constant"):
    imputer = SimpleImputer(strategy=strategy, add_indicator=True)
    register_fixture(
        f"imputer-{strategy}",
        make_pipeline(imputer, GBC(n_estimators=12)),
        "binary",
        make_data_with_nan,
    )


def make_sentinel_data():
    X, score = make_numeric_data(gaps=True)
    return np.nan_to_num(X, nan=0.05), score


def make_data_with_empty_column():
    X, score = make_numeric_data(gaps=True)
    X[:FIXTURE_TRAIN_ROW_COUNT, 1] = np.nan
    return X, score


register_fixture(
    "imputer-sentinel",
    make_pipeline(
        SimpleImputer(
            missing_values=0.05, add_indicator=True, strategy="constant", fill_value=-1.5
        ),
        StandardScaler(),
        make_forest(),
    ),
    "binary",
    make_sentinel_data,
    core=True,
)
register_fixture(
    "imputer-drops-column",
    make_pipeline(SimpleImputer(), make_forest()),
    "binary",
    make_data_with_empty_column,
)
register_fixture(
    "imputer-keeps-column",
    make_pipeline(SimpleImputer(keep_empty_features=True), make_forest()),
    "binary",
    make_data_with_empty_column,
)
register_fixture(
    "scaler-empty-column",
    make_pipeline(StandardScaler(), make_forest()),
    "binary",
    make_data_with_empty_column,
)


def make_preprocessor(encoder, numeric_transformer=None, **options):
    numeric_transformer = numeric_transformer or make_pipeline(
        SimpleImputer(strategy="median"), StandardScaler()
    )
    transformers = [
        ("levels", encoder, ["town", "sex", "deck"]),
        ("numbers", numeric_transformer, ["age", "fare"]),
    ]
    return ColumnTransformer(transformers, **options)


for name, encoder in {
    "ignore": OneHotEncoder(handle_unknown="ignore"),
    "error": OneHotEncoder(),
    "drop-first": OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False),
    "drop-binary": OneHotEncoder(drop="if_binary", dtype=np.int8),
    "infrequent": OneHotEncoder(min_frequency=60, handle_unknown="infrequent_if_exist"),
    "warn": OneHotEncoder(max_categories=3, handle_unknown="warn", drop="first"),
    "ordinal": OrdinalEncoder(),
    "ordinal-codes": OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-7, encoded_missing_value=99
    ),
    "ordinal-infrequent": OrdinalEncoder(
        max_categories=3, handle_unknown="use_encoded_value", unknown_value=np.nan
    ),
    "imputed": make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    ),
    "ordinal-scaled": make_pipeline(
        OrdinalEncoder(dtype=np.float32), SimpleImputer(), StandardScaler()
    ),
    "one-hot-scaled": make_pipeline(
        OneHotEncoder(handle_unknown="ignore"), StandardScaler(with_mean=False)
    ),
}.items():
    core = name in ("error", "infrequent", "ordinal-codes", "imputed")
    register_fixture(
        f"encoder-{name}",
        make_pipeline(make_preprocessor(encoder), make_forest()),
        "multiclass",
        make_mixed_data,
        core=core,
    )
register_fixture(
    "encoder-small-tree",
    make_pipeline(
        make_preprocessor(OneHotEncoder(handle_unknown="ignore"), "passthrough"),
        tree.DecisionTreeClassifier(max_depth=5),
    ),
    "binary",
    make_mixed_data,
    core=True,
)
register_fixture(
    "encoder-float32-tree",
    make_pipeline(
        make_preprocessor(OneHotEncoder(handle_unknown="ignore")),
        tree.DecisionTreeRegressor(max_depth=6),
    ),
    "regression",
    functools.partial(make_mixed_data, dtype=np.float32),
    core=True,
)
register_fixture(
    "sparse-output",
    make_pipeline(
        make_preprocessor(OneHotEncoder(), "passthrough", sparse_threshold=1),
        MaxAbsScaler(),
        make_forest(),
    ),
    "binary",
    make_complete_mixed_data,
    core=True,
)
register_fixture(
    "weights",
    make_pipeline(
        make_preprocessor(OneHotEncoder(), transformer_weights={"levels": 0.3, "numbers": -2.5}),
        make_forest(),
    ),
    "binary",
    make_mixed_data,
)


def make_data_with_none():
    X, score = make_mixed_data()
    return X.assign(town=X.town.astype(object).where(X.town.notna(), None)), score


def make_mixed_dtype_data(deck_dtype):
    X, score = make_mixed_data(gaps=False, dtype=np.float32)
    return X.drop(columns=["town", "note", "sex"]).astype({"deck": deck_dtype}), score


def make_object_array():
    X, score = make_mixed_data()
    return X.to_numpy(dtype=object), score


def make_sparse_data():
    X, score = make_numeric_data()
    return sparse.csr_matrix(np.where(X > 0, X, 0)), score


register_fixture(
    "none-as-missing",
    make_pipeline(make_preprocessor(OneHotEncoder(handle_unknown="ignore")), make_forest()),
    "binary",
    make_data_with_none,
)
for deck_dtype in ("int64", "int16", "bool"):
    register_fixture(
        f"float32-with-{deck_dtype}",
        make_pipeline(StandardScaler(), make_forest()),
        "binary",
        functools.partial(make_mixed_dtype_data, deck_dtype),
        core=deck_dtype == "int64",
    )
register_fixture(
    "object-array",
    make_pipeline(
        make_column_transformer((OneHotEncoder(), [1, 5]), (StandardScaler(), slice(2, 4))),
        make_forest(),
    ),
    "binary",
    make_object_array,
)
register_fixture(
    "sparse-input",
    make_pipeline(StandardScaler(with_mean=False), make_forest()),
    "binary",
    make_sparse_data,
)

imputation_step = make_column_transformer(
    (
        SimpleImputer(strategy="constant", fill_value="gap"),
        make_column_selector(dtype_exclude="number"),
    ),
    remainder="passthrough",
    verbose_feature_names_out=False,
).set_output(transform="pandas")
encoding_step = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["town", "sex", "deck"]),
    (
        make_pipeline(
            make_column_transformer((MinMaxScaler(), ["deck"]), remainder=RobustScaler())
        ),
        ["deck", "age"],
    ),
    ("drop", ["note"]),
    (StandardScaler(), []),
    remainder="passthrough",
)
inner_search = GridSearchCV(
    Pipeline([("skip", None), ("forest", make_forest())]), {"forest__max_depth": [3, 6]}, cv=2
)
nested_pipeline = Pipeline(
    [
        ("nothing", "passthrough"),
        ("impute", imputation_step),
        ("encode", encoding_step),
        ("search", inner_search),
    ]
)
register_fixture("nested", nested_pipeline, "multiclass", make_mixed_data, core=True)
search_pipeline = make_pipeline(
    make_preprocessor(OneHotEncoder(handle_unknown="ignore")), GBC(n_estimators=8)
)
parameter_distributions = {"gradientboostingclassifier__learning_rate": stats.uniform(0.1, 0.5)}
register_fixture(
    "randomized-search",
    RandomizedSearchCV(search_pipeline, parameter_distributions, n_iter=2, cv=2, scoring="f1"),
    "binary",
    make_mixed_data,
    core=True,
)
