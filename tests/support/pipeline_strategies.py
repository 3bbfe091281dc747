"""Draws random training data, a pipeline with random options, and rows to score."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import feature_selection
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import all_estimators
from xgboost import XGBClassifier, XGBRegressor

from support.library_versions import excludes_installed_release
from treec.frontend.readers.sklearn.functions import SUPPORTED_FUNCTIONS
from treec.frontend.readers.sklearn.stacking import FINAL_ESTIMATORS

_BOOSTER_CLASSES = [CatBoostClassifier, LGBMClassifier, XGBClassifier]
_BOOSTER_CLASSES += [CatBoostRegressor, LGBMRegressor, XGBRegressor]
ESTIMATOR_CLASSES = dict(all_estimators()) | {
    booster.__name__: booster for booster in _BOOSTER_CLASSES
}
HAS_CATEGORICAL_TREES = not excludes_installed_release("sklearn>=1.10")
TRAIN_ROW_COUNT, TEST_ROW_COUNT = 90, 40
BOOLEANS = [True, False]
BOOSTER_PREFIXES = ["LGBM", "XGB", "XGB", "CatBoost"]
COPY_VALUES = [True] * 4 + [False]
FLOAT_DTYPES = [np.float64, np.float32]
MISSING_VALUES = [np.nan] * 6 + [0, -1, 0.05, pd.NA]

_GROWTH_OPTIONS = {
    "max_depth": [3, 1, 5, None],
    "min_samples_split": [2, 9],
    "min_samples_leaf": [1, 4],
    "min_weight_fraction_leaf": [0.0, 0.05],
    "max_features": [None, "sqrt", 0.6],
    "max_leaf_nodes": [None, 7],
    "min_impurity_decrease": [0.0, 0.001],
    "ccp_alpha": [0.0, 0.002],
}
_CLASSIFIER_OPTIONS = {
    "criterion": ["gini", "entropy", "log_loss"],
    "class_weight": [None, "balanced"],
}
_REGRESSOR_OPTIONS = {"criterion": ["squared_error", "absolute_error", "poisson"]}
_TREE_OPTIONS = {**_GROWTH_OPTIONS, "splitter": ["best", "random"]}
_FOREST_OPTIONS = {**_GROWTH_OPTIONS, "n_estimators": [3, 1, 6], "bootstrap": BOOLEANS}
_GB_OPTIONS = {
    **_GROWTH_OPTIONS,
    "n_estimators": [3, 1, 8],
    "learning_rate": [0.1, 1, 0.0, np.float32(0.3)],
    "subsample": [1.0, 0.7],
    "n_iter_no_change": [None, 1],
}
_HGB_OPTIONS = {
    "max_iter": [3, 1],
    "learning_rate": [0.1, 1],
    "max_leaf_nodes": [31, 4],
    "max_depth": [None, 2],
    "min_samples_leaf": [3, 20],
    "l2_regularization": [0, 2.0],
    "max_features": [1.0, 0.6],
    "max_bins": [255, 12],
    "interaction_cst": [None, "pairwise"],
    "early_stopping": ["auto", "auto", True],
}
_BAGGING_OPTIONS = {
    "n_estimators": [3, 1, 5],
    "max_samples": [1.0, 0.15],
    "max_features": [1.0, 0.6],
    "bootstrap": BOOLEANS,
    "bootstrap_features": BOOLEANS,
}
_LIGHTGBM_OPTIONS = {
    "n_estimators": [3, 1],
    "min_child_samples": [3],
    "zero_as_missing": [False, False, True],
    "verbose": [-1],
}
_XGBOOST_OPTIONS = {"n_estimators": [3, 1], "max_depth": [3], "missing": [np.nan, np.nan, 0, -1]}
_CATBOOST_OPTIONS = {
    "iterations": [3],
    "depth": [2],
    "silent": [True],
    "allow_writing_files": [False],
}
_ADABOOST_OPTIONS = {"n_estimators": [4, 1, 9], "learning_rate": [1.0, 0.3]}
_INFREQUENT_OPTIONS = {"min_frequency": [None, None, 12, 0.2], "max_categories": [None, None, 3]}
_SCORE_FUNC_OPTIONS = {"score_func": [feature_selection.f_classif, feature_selection.f_regression]}
_FINAL_INSTANCES = [ESTIMATOR_CLASSES[name]() for name in FINAL_ESTIMATORS]
_FINAL_CLASSIFIERS = [estimator for estimator in _FINAL_INSTANCES if is_classifier(estimator)]
_FINAL_REGRESSORS = [estimator for estimator in _FINAL_INSTANCES if not is_classifier(estimator)]
_RESPONSE_OPTIONS = {"response_method": ["auto", "auto", "predict_proba", "decision_function"]}

# The values of each option. Those that depend on columns or hold estimators are drawn later.
ESTIMATOR_OPTION_VALUES = {
    "DecisionTreeClassifier": _TREE_OPTIONS | _CLASSIFIER_OPTIONS,
    "ExtraTreeClassifier": _TREE_OPTIONS | _CLASSIFIER_OPTIONS,
    "DecisionTreeRegressor": _TREE_OPTIONS | _REGRESSOR_OPTIONS,
    "ExtraTreeRegressor": _TREE_OPTIONS | _REGRESSOR_OPTIONS,
    "RandomForestClassifier": _FOREST_OPTIONS | _CLASSIFIER_OPTIONS,
    "ExtraTreesClassifier": _FOREST_OPTIONS | _CLASSIFIER_OPTIONS,
    "RandomForestRegressor": _FOREST_OPTIONS | _REGRESSOR_OPTIONS,
    "ExtraTreesRegressor": _FOREST_OPTIONS | _REGRESSOR_OPTIONS,
    "GradientBoostingClassifier": _GB_OPTIONS
    | {
        "loss": ["log_loss", "log_loss", "exponential"],
        "init": [None, "zero", DummyClassifier(strategy="uniform")],
    },
    "GradientBoostingRegressor": _GB_OPTIONS
    | {
        "loss": ["squared_error", "absolute_error", "huber", "quantile"],
        "alpha": [0.9, 0.2],
        "init": [None, "zero", DummyRegressor(strategy="median")],
    },
    "HistGradientBoostingClassifier": _HGB_OPTIONS
    | {"loss": ["log_loss"], "class_weight": [None, "balanced"]},
    "HistGradientBoostingRegressor": _HGB_OPTIONS
    | {
        "loss": ["squared_error", "absolute_error", "gamma", "poisson", "quantile"],
        "quantile": [0.3],
    },
    "LGBMClassifier": _LIGHTGBM_OPTIONS,
    "LGBMRegressor": _LIGHTGBM_OPTIONS | {"objective": ["l2", "poisson"]},
    "XGBClassifier": _XGBOOST_OPTIONS,
    "XGBRegressor": _XGBOOST_OPTIONS | {"objective": ["reg:squarederror", "reg:gamma"]},
    "CatBoostClassifier": _CATBOOST_OPTIONS,
    "CatBoostRegressor": _CATBOOST_OPTIONS,
    "IsolationForest": {
        "n_estimators": [3, 1],
        "max_samples": ["auto", 8, 2, 0.5],
        "contamination": ["auto", 0.1, 0.5],
        "max_features": [1.0, 0.6],
        "bootstrap": BOOLEANS,
    },
    "AdaBoostClassifier": _ADABOOST_OPTIONS,
    "AdaBoostRegressor": _ADABOOST_OPTIONS | {"loss": ["linear", "square", "exponential"]},
    "BaggingClassifier": _BAGGING_OPTIONS,
    "BaggingRegressor": _BAGGING_OPTIONS,
    "VotingClassifier": {"voting": ["hard", "soft"]},
    "StackingClassifier": {
        "final_estimator": [None, LogisticRegression(fit_intercept=False), *_FINAL_CLASSIFIERS],
        "stack_method": ["auto", "auto", "predict", "predict_proba", "decision_function"],
        "passthrough": [False] * 9 + [True],
    },
    "StackingRegressor": {
        "final_estimator": [None, *_FINAL_REGRESSORS],
        "passthrough": [False] * 9 + [True],
    },
    "CalibratedClassifierCV": {
        "method": ["sigmoid", "isotonic", "temperature"],
        "ensemble": BOOLEANS,
    },
    "FixedThresholdClassifier": _RESPONSE_OPTIONS | {"threshold": ["auto", 0.5, 1 / 3, 0, 1]},
    "TunedThresholdClassifierCV": _RESPONSE_OPTIONS
    | {"scoring": ["balanced_accuracy", "f1"], "thresholds": [20, [0.0, 0.25, 0.5, 1.0]]},
    "StandardScaler": {"with_mean": BOOLEANS, "with_std": BOOLEANS, "copy": COPY_VALUES},
    "MinMaxScaler": {"feature_range": [(0, 1), (-3, 0.1)], "clip": BOOLEANS, "copy": COPY_VALUES},
    "MaxAbsScaler": {"clip": BOOLEANS, "copy": COPY_VALUES},
    "RobustScaler": {
        "with_centering": BOOLEANS,
        "with_scaling": BOOLEANS,
        "quantile_range": [(25, 75), (1, 60)],
        "unit_variance": BOOLEANS,
        "copy": COPY_VALUES,
    },
    "Binarizer": {"threshold": [0.0, 0.1, 2, np.float64(0.1)], "copy": COPY_VALUES},
    "KBinsDiscretizer": {
        "n_bins": [5, 2],
        "encode": ["ordinal", "onehot", "onehot-dense"],
        "strategy": ["quantile", "uniform", "kmeans"],
        "quantile_method": ["averaged_inverted_cdf", "linear"],
        "dtype": [None, *FLOAT_DTYPES],
    },
    "QuantileTransformer": {
        "n_quantiles": [20, 2, 90],
        "output_distribution": ["uniform", "normal"],
        "ignore_implicit_zeros": BOOLEANS,
        "copy": COPY_VALUES,
    },
    "PowerTransformer": {
        "method": ["yeo-johnson", "yeo-johnson", "box-cox"],
        "standardize": BOOLEANS,
        "copy": COPY_VALUES,
    },
    "FunctionTransformer": {
        "func": [None, *(getattr(np, name) for name in SUPPORTED_FUNCTIONS)],
        "validate": [False, False, True],
        "accept_sparse": BOOLEANS,
        "feature_names_out": ["one-to-one", None],
    },
    "SimpleImputer": {
        "missing_values": MISSING_VALUES,
        "strategy": ["mean", "median", "most_frequent", "constant"],
        "fill_value": [None, -1, 0.1],
        "add_indicator": BOOLEANS,
        "keep_empty_features": BOOLEANS,
        "copy": COPY_VALUES,
    },
    "MissingIndicator": {
        "missing_values": MISSING_VALUES,
        "features": ["all", "missing-only"],
        "sparse": ["auto", *BOOLEANS],
        "error_on_new": BOOLEANS,
    },
    "OneHotEncoder": _INFREQUENT_OPTIONS
    | {
        "drop": [None, "first", "if_binary"],
        "sparse_output": [False, True],
        "dtype": [*FLOAT_DTYPES, np.int8, bool],
        "handle_unknown": ["ignore", "error", "infrequent_if_exist", "warn"],
    },
    "OrdinalEncoder": _INFREQUENT_OPTIONS
    | {"dtype": [*FLOAT_DTYPES, np.int64], "encoded_missing_value": [np.nan, -2, 99]},
    "TargetEncoder": {"target_type": ["auto", "continuous"], "smooth": ["auto", 0.0, 7.0]},
    "VarianceThreshold": {"threshold": [0.0, 0.1]},
    "SelectKBest": _SCORE_FUNC_OPTIONS | {"k": [2, 1, "all"]},
    "SelectPercentile": _SCORE_FUNC_OPTIONS | {"percentile": [70]},
    "SelectFpr": _SCORE_FUNC_OPTIONS | {"alpha": [0.7]},
    "SelectFdr": _SCORE_FUNC_OPTIONS | {"alpha": [0.7]},
    "SelectFwe": _SCORE_FUNC_OPTIONS | {"alpha": [0.9]},
    "GenericUnivariateSelect": _SCORE_FUNC_OPTIONS
    | {"mode": ["k_best", "percentile"], "param": [2, 60]},
    "SelectFromModel": {"threshold": [None, "median", "0.1*mean"], "max_features": [None, 1]},
    "RFE": {"n_features_to_select": [None, 1], "step": [1, 3]},
    "RFECV": {"step": [3], "min_features_to_select": [1, 2]},
    "SequentialFeatureSelector": {"n_features_to_select": [1], "direction": ["forward"]},
    "ColumnTransformer": {
        "sparse_threshold": [0.3, 0, 1],
        "verbose_feature_names_out": [True, "{feature_name}/{transformer_name}"],
    },
}
CONTEXT_DEPENDENT_OPTIONS = (
    "categorical_features categories estimator estimators func handle_unknown inverse_func kw_args "
    "monotonic_cst pos_label regressor remainder steps transformer transformer_list "
    "transformer_weights transformers unknown_value weights"
).split()

_SCALERS = ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"]
_NONLINEAR_TRANSFORMERS = ["QuantileTransformer", "PowerTransformer", "FunctionTransformer"]
_SELECTORS = [
    name for name in ESTIMATOR_OPTION_VALUES if "Select" in name or name[:3] in ("RFE", "Var")
]
_SEARCHES = ["GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"]
_CLASSIFIER_WRAPPERS = ["CalibratedClassifierCV", "CalibratedClassifierCV", "OneVsRestClassifier"]
_FUNCTION_KW_ARGS = {
    np.clip: [{"a_min": -1, "a_max": 50.5}, {"a_min": 0.1, "a_max": None}],
    np.round: [None, {"decimals": 1}, {"decimals": -1}],
    np.nan_to_num: [None, {"nan": -1.5, "posinf": 0}],
}
_INVERSE_PAIRS = [(np.log, np.exp), (np.log1p, np.expm1), (np.sqrt, np.square), (np.log2, np.exp2)]
_CATEGORIES = np.array(["a", "B", "it's", "é", "nan", "0", "rare"], dtype=object)
_COLUMN_GENERATORS = {
    "cents": lambda rng, size: rng.normal(0, 1, size).round(2),
    "positive": lambda rng, size: rng.gamma(2, 20, size).round(2) + 0.05,
    "offset": lambda rng, size: rng.normal(1e6, 3, size).round(2),
    "tiny": lambda rng, size: rng.normal(0, 1e-6, size),
    "zeros": lambda rng, size: rng.exponential(3, size).round(1) * (rng.random(size) < 0.4),
    "constant": lambda rng, size: np.full(size, 0.1),
    "counts": lambda rng, size: rng.integers(-1, 5, size).astype(float),
    "flag": lambda rng, size: rng.integers(0, 2, size).astype(float),
    "text": lambda rng, size: rng.choice(
        _CATEGORIES, size, p=[0.3, 0.2, 0.2, 0.1, 0.1, 0.08, 0.02]
    ),
}
_EDGE_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0, 0.05, 0.1, 2.5, 1e-40, 3e38, -1e39]


class PipelineCase:
    """An unfitted `model`, its training data `X` and `y`, and held-out `rows`."""

    def __init__(self, random):
        self.choose = random.choice
        self.rng = np.random.default_rng(random.randrange(1000))
        self.task = self.choose(["binary", "multiclass", "regression"] * 3 + ["labels", "targets"])
        self.layout = self.choose(["frame", "frame", "frame", "array", "array", "sparse"])
        self.has_missing_values = self.layout != "sparse" and self.choose(BOOLEANS)
        self._draw_table()
        self.model = self._draw_pipeline()

    def _draw_table(self):
        kinds = [kind for kind in _COLUMN_GENERATORS if kind != "text" or self.layout != "sparse"]
        self.column_kinds = [self.choose(kinds) for _ in range(self.choose([3, 1, 2, 5]))]
        self.X = pd.concat([self._draw_column(kind) for kind in self.column_kinds], axis=1)
        self.X.columns = [f"{kind} {index}" for index, kind in enumerate(self.column_kinds)]
        ranks = [
            pd.factorize(values, sort=True)[0] for _, values in self.X[:TRAIN_ROW_COUNT].items()
        ]
        score = sum(np.sin(5 * rank / max(1, rank.max())) for rank in ranks) + self.rng.normal(
            0, 0.3, TRAIN_ROW_COUNT
        )
        class_index = np.digitize(score, np.quantile(score, [0.3, 0.7]))
        labels = np.array(self.choose([[0, 1, 2], [0, 1, 2], [7, -1, 1], ["b", "a", "c"]]))
        self.y = {
            "binary": labels[class_index % 2],
            "multiclass": labels[class_index],
            "regression": np.exp(score / 2).astype(self.choose(FLOAT_DTYPES)),
            "labels": np.c_[class_index % 2, class_index // 2],
            "targets": np.c_[np.exp(score), class_index + 1],
        }[self.task]
        if self.layout != "frame":
            with np.errstate(over="ignore"):
                self.X = self.X.to_numpy(
                    object if "text" in self.column_kinds else self.choose(FLOAT_DTYPES)
                )
        if self.layout == "sparse":
            self.X = self.choose([sparse.csr_matrix, sparse.csr_array])(self.X)
        self.X, self.rows = self.X[:TRAIN_ROW_COUNT], self.X[TRAIN_ROW_COUNT:]

    def _draw_column(self, kind):
        values = _COLUMN_GENERATORS[kind](self.rng, TRAIN_ROW_COUNT + TEST_ROW_COUNT)
        dtypes = {"text": ["str", object, "category"], "flag": [bool], "counts": ["int64", "int16"]}
        dtype = self.choose(dtypes.get(kind, []) + ([] if kind == "text" else FLOAT_DTYPES))
        if kind == "text" or dtype in FLOAT_DTYPES:
            if self.has_missing_values and self.choose(BOOLEANS):
                values[self.rng.random(len(values)) < 0.15] = np.nan
            edge_values = np.array(["new", np.nan], object) if kind == "text" else _EDGE_VALUES
            values[self.rng.integers(TRAIN_ROW_COUNT, len(values), 4)] = self.rng.choice(
                edge_values, 4
            )
        with np.errstate(over="ignore"):
            return pd.Series(values, dtype=values.dtype).astype(dtype)

    def _draw_estimator(self, name, *args, **overrides):
        """Construct the estimator `name` with random options, apart from `overrides`."""
        random_options = {
            option: self.choose(values)
            for option, values in ESTIMATOR_OPTION_VALUES.get(name, {}).items()
        }
        estimator = ESTIMATOR_CLASSES[name](*args, **random_options | overrides)
        fixed_options = {"random_state": 0, "cv": 2}
        if name == "TargetEncoder":
            return estimator.set_params(
                cv=[(np.arange(TRAIN_ROW_COUNT), np.arange(TRAIN_ROW_COUNT))]
            )
        parameters = estimator.get_params(deep=False)
        return estimator.set_params(
            **{key: fixed_options[key] for key in fixed_options.keys() & parameters.keys()}
        )

    def _draw_pipeline(self):
        if HAS_CATEGORICAL_TREES and self.layout != "sparse" and self.choose(range(8)) == 7:
            return self._draw_categorical_trees()
        steps = self._draw_preprocessing()
        model = self._draw_model(self.task, self.choose([0, 0, 1, 1, 2]), not steps)
        if not steps:
            return model
        named_steps = [(f"step{index}", step) for index, step in enumerate([*steps, model])]
        if self.task == "binary" and self.choose(range(9)) == 8 and find_spec("imblearn"):
            from imblearn import pipeline as imbalanced
            from imblearn.under_sampling import RandomUnderSampler

            return imbalanced.Pipeline(
                [("fewer", RandomUnderSampler(random_state=0)), *named_steps]
            )
        pipeline = Pipeline(named_steps)
        output = self.choose([None] * 7 + ["pandas", "pandas", "polars"])
        if output:
            for step in steps:
                step.set_output(transform=output)
        return pipeline

    def _draw_categorical_trees(self):
        estimator_type = "Regressor" if self.task in ("regression", "targets") else "Classifier"
        families = ["ExtraTree", "ExtraTrees"]
        overrides = {"criterion": "squared_error"} if estimator_type == "Regressor" else {}
        if self.task in ("binary", "regression"):  # the best splitter supports no other task
            families += ["DecisionTree", "RandomForest"]
        family = self.choose(families)
        if family == "ExtraTree":
            overrides["splitter"] = "random"
        mask = [kind == "text" or self.choose(BOOLEANS) for kind in self.column_kinds]
        choices = [mask, np.flatnonzero(mask)]
        if "text" not in self.column_kinds:
            choices.append("from_dtype")
        return self._draw_estimator(
            family + estimator_type, categorical_features=self.choose(choices), **overrides
        )

    def _draw_preprocessing(self):
        is_categorical = [kind in ("text", "counts", "flag") for kind in self.column_kinds]
        if all(is_categorical) and self.layout != "sparse" and self.choose(BOOLEANS):
            first_steps = self._draw_encoding_steps(range(len(self.column_kinds)))
        elif "text" in self.column_kinds or self.choose([False, False, True]):
            first_steps = [self._draw_column_transformer(is_categorical)]
        else:
            first_steps = self._draw_numeric_steps()
        if self.choose(range(5)) == 4:
            first_steps.append(self._draw_selector())
        return first_steps + self._draw_numeric_steps([0, 0, 1])

    def _draw_column_transformer(self, is_categorical):
        categorical_indices = [
            index for index, flag in enumerate(is_categorical) if flag and self.layout != "sparse"
        ]
        numeric_indices = [index for index, kind in enumerate(self.column_kinds) if kind != "text"]
        branches = [
            (
                "levels",
                categorical_indices,
                self._draw_encoding_steps(categorical_indices) if categorical_indices else [],
            ),
            ("numbers", numeric_indices[: self.choose([9, 1, 2])], self._draw_numeric_steps()),
            ("again", self.choose([[], numeric_indices[::-2]]), self._draw_numeric_steps()),
        ]
        by_name = self.layout == "frame" and self.choose(BOOLEANS)
        return self._draw_estimator(
            "ColumnTransformer",
            [
                (name, _chain_steps(steps), list(self.X.columns[indices]) if by_name else indices)
                for name, indices, steps in branches
            ],
            remainder=self.choose(["drop", "passthrough", self._draw_estimator("MaxAbsScaler")]),
            transformer_weights=self.choose([None, None, {"numbers": -0.3, "levels": 2}]),
        )

    def _draw_encoding_steps(self, column_indices):
        steps, name = [], self.choose(["OneHotEncoder", "OrdinalEncoder", "TargetEncoder"])
        overrides = {}
        if self.choose([False, False, True]):
            strategy = self.choose(["most_frequent", "constant"])
            steps.append(self._draw_estimator("SimpleImputer", strategy=strategy, fill_value=None))
        elif self.choose([False, False, True]):
            string_categories, integer_categories = (
                [*_CATEGORIES[::-1], "never", np.nan],
                [*range(-1, 7), np.nan],
            )
            overrides["categories"] = [
                string_categories if self.column_kinds[index] == "text" else integer_categories
                for index in column_indices
            ]
        if name == "OrdinalEncoder" and self.choose(BOOLEANS):
            overrides.update(
                handle_unknown="use_encoded_value", unknown_value=self.choose([-7, np.nan])
            )
        return [*steps, self._draw_estimator(name, **overrides)]

    def _draw_numeric_steps(self, step_counts=(0, 1, 1, 2, 3)):
        step_count = self.choose(step_counts)
        has_imputer = self.has_missing_values and step_count and self.choose(BOOLEANS)
        first_steps = (
            [self._draw_estimator("SimpleImputer", missing_values=np.nan)] if has_imputer else []
        )
        return first_steps + [self._draw_numeric_step() for _ in range(step_count)]

    def _draw_numeric_step(self):
        others = ["Binarizer", "KBinsDiscretizer", "SimpleImputer", "FeatureUnion"]
        name = self.choose([*_SCALERS, *_NONLINEAR_TRANSFORMERS, "FunctionTransformer", *others])
        if name == "FeatureUnion":
            second = self.choose([self._draw_estimator("MissingIndicator"), "passthrough", "drop"])
            weights = self.choose([None, {"first": 0.7}])
            branches = [("first", self._draw_numeric_step()), ("second", second)]
            return self._draw_estimator(name, branches, transformer_weights=weights)
        step = self._draw_estimator(name)
        if name == "FunctionTransformer":
            step.set_params(kw_args=self.choose(_FUNCTION_KW_ARGS.get(step.func, [None])))
        return step

    def _draw_selector(self):
        name = self.choose(_SELECTORS)
        if "estimator" not in ESTIMATOR_CLASSES[name]._get_param_names():
            return self._draw_estimator(name)
        estimator_type = "Regressor" if self.task in ("regression", "targets") else "Classifier"
        return self._draw_estimator(name, self._draw_estimator(f"DecisionTree{estimator_type}"))

    def _draw_model(self, task, depth, is_first_step=False):
        """Draw a model inside `depth` meta-estimators. `is_first_step` means no preprocessing."""
        estimator_type = "Regressor" if task in ("regression", "targets") else "Classifier"
        if not depth:
            return self._draw_tree_model(task, estimator_type, is_first_step)
        single_output_task = {"labels": "binary", "targets": "regression"}.get(task, task)

        def draw_member(task=single_output_task):
            estimator = self._draw_model(task, depth - 1)
            return (
                _chain_steps([self._draw_numeric_step(), estimator])
                if self.choose(range(6)) == 5
                else estimator
            )

        names = (
            ["MultiOutput"]
            if task != single_output_task
            else ["AdaBoost", "Bagging", "Voting", "Stacking"]
        )
        names = [name + estimator_type for name in names] + [self.choose(_SEARCHES)]
        names += {
            "binary": [
                *_CLASSIFIER_WRAPPERS,
                "FixedThresholdClassifier",
                "TunedThresholdClassifierCV",
            ],
            "multiclass": _CLASSIFIER_WRAPPERS,
            "labels": ["OneVsRestClassifier"],
        }.get(task, ["TransformedTargetRegressor"] * 2)
        name = self.choose(names)
        if name.startswith(("Voting", "Stacking")):
            members = [
                ("a", draw_member()),
                ("b", self.choose(["drop", draw_member()])),
                ("c", draw_member()),
            ]
            weights = {"weights": self.choose([None, [1, 5, 1], [0.1, 0.2, 0.3]])}
            return self._draw_estimator(
                name, members, **weights if name.startswith("Voting") else {}
            )
        if name in _SEARCHES:
            return self._draw_estimator(name, draw_member(task), {})
        if name == "TransformedTargetRegressor":
            func, inverse = self.choose(_INVERSE_PAIRS)
            transformer = self._draw_estimator(
                self.choose([*_SCALERS, *_NONLINEAR_TRANSFORMERS[:2]]), copy=True
            )
            transform_options = self.choose(
                [{"func": func, "inverse_func": inverse}, {"transformer": transformer}]
            )
            return self._draw_estimator(name, draw_member(task), **transform_options)
        if name == "FixedThresholdClassifier" and depth == 1:
            return self._draw_estimator(
                name, draw_member(), pos_label=self.choose([None, self.y.flat[0]])
            )
        return self._draw_estimator(
            name, draw_member("binary" if name == "OneVsRestClassifier" else single_output_task)
        )

    def _draw_tree_model(self, task, estimator_type, is_first_step):
        families = ["DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"]
        if task not in ("labels", "targets"):
            families += ["GradientBoosting", "HistGradientBoosting", "HistGradientBoosting"]
            families += BOOSTER_PREFIXES
        name, overrides = self.choose(families) + estimator_type, {}
        if task == "binary" and self.choose(range(12)) == 11:
            return self._draw_estimator("IsolationForest")
        if name == "GradientBoostingClassifier" and task == "multiclass":
            overrides["loss"] = "log_loss"
        if is_first_step and name.startswith("Hist") and self.choose(BOOLEANS):
            overrides["categorical_features"] = [
                kind in ("counts", "flag") for kind in self.column_kinds
            ]
        elif (
            is_first_step
            and ("Tree" in name or "Forest" in name)
            and self.choose([False, False, True])
        ):
            overrides["monotonic_cst"] = [self.choose([0, 1, -1]) for _ in self.column_kinds]
        return self._draw_estimator(name, **overrides)


def _chain_steps(steps):
    if len(steps) < 2:
        return steps[0] if steps else "passthrough"
    return Pipeline([(f"part{index}", step) for index, step in enumerate(steps)])
