"""Build the unfitted encoder and estimator that the training settings describe."""

from collections.abc import Mapping
from math import ceil, isfinite, log2
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, tree
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from treec.errors import InvalidOptionError
from treec.frontend.trained_pipeline import FIRST_STEP
from treec.options import check_choice
from treec.training.settings import TrainingSettings, make_option_error
from treec.utils.option_names import format_option

MAX_CATEGORIES = 50  # the rarest categories of a column share the last one-hot column
_DEFAULT_DEPTH = 5  # of a single tree: deeper trees are hard to read, and seldom better
_ESTIMATORS = {
    "tree": (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
    "forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    "boosting": (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
}
_CRITERIA = {
    "classification": ("gini", "entropy"),
    "regression": ("squared_error", "absolute_error"),
}
# For each option, the candidate names of the estimator's parameter.
_PARAMETER_NAMES = {
    "criterion": ("criterion", "loss"),
    "max_depth": ("max_depth",),
    "max_leaves": ("max_leaf_nodes",),
    "min_samples_leaf": ("min_samples_leaf",),
    "min_samples_split": ("min_samples_split",),
    "max_features": ("max_features",),
    "splitter": ("splitter",),
    "class_weight": ("class_weight",),
    "trees": ("n_estimators", "max_iter"),
}


def build_encoder(X: pd.DataFrame, categorical_columns: list[str]) -> ColumnTransformer:
    """One-hot encode `categorical_columns`. Numbers pass through, since the trees handle NaN."""
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        max_categories=MAX_CATEGORIES,
        sparse_output=False,  # trees reject NaN in a sparse matrix
        dtype=np.float32,
    )
    numeric_columns = X.columns.difference(categorical_columns, sort=False).tolist()
    return ColumnTransformer(
        [("categorical", one_hot, categorical_columns), ("numbers", "passthrough", numeric_columns)]
    )


def build_pipeline(encoder: ColumnTransformer, estimator: Any) -> Pipeline:
    return Pipeline([(FIRST_STEP, encoder), ("model", estimator)])


def build_estimator(settings: TrainingSettings, task: str, y: pd.Series, feature_count: int) -> Any:
    """Return an unfitted estimator. `feature_count` is the number of encoded columns."""
    classifier_class, regressor_class = _ESTIMATORS[settings.model]
    estimator_class = regressor_class if task == "regression" else classifier_class
    estimator = estimator_class(random_state=settings.seed)
    if settings.prune and settings.model != "tree":
        raise InvalidOptionError(
            f"{format_option('prune', True)} is for one tree. Use "
            f"{format_option('tune', True)}, or {format_option('model', 'tree')}."
        )
    if settings.criterion not in (None, *_CRITERIA[task]):
        raise make_option_error(
            "criterion", settings.criterion, f"{' or '.join(_CRITERIA[task])} for {task}"
        )
    has_size_limit = settings.max_leaves or settings.prune
    if settings.model == "tree" and not has_size_limit:
        class_count = y.nunique() if task == "classification" else 1
        estimator.set_params(max_depth=max(_DEFAULT_DEPTH, 2 * ceil(log2(class_count))))
    for option in _PARAMETER_NAMES:
        value = getattr(settings, option)
        if value is None:
            continue
        name = find_parameter_name(estimator, option)
        if name is None:
            raise InvalidOptionError(
                f"{format_option(option)} does not apply to {settings.model} {task}. Omit it."
            )
        if option == "max_depth":
            value = value or None
        elif option == "max_features":
            value = _parse_max_features(
                value, feature_count, as_fraction=settings.model == "boosting"
            )
        elif option == "class_weight":
            value = _parse_class_weight(value, y)
        estimator.set_params(**{name: value})
    return estimator


def find_parameter_name(estimator: Any, option: str) -> str | None:
    """Return the name that `estimator` has for `option`, or None if the option does not apply."""
    if isinstance(estimator, ensemble.HistGradientBoostingClassifier) and option == "criterion":
        return None
    return next((name for name in _PARAMETER_NAMES[option] if name in estimator.get_params()), None)


def get_reported_parameters(estimator: Any) -> dict[str, Any]:
    """Return the parameters that an option or a search can set, by their scikit-learn names."""
    names = [find_parameter_name(estimator, option) for option in _PARAMETER_NAMES]
    parameters = estimator.get_params()
    reported_names = [*names, "learning_rate", "ccp_alpha", "random_state"]
    return {name: parameters[name] for name in reported_names if name and name in parameters}


def _parse_max_features(
    option_value: str | float, feature_count: int, as_fraction: bool
) -> str | float:
    """Convert `max_features` for scikit-learn. Set `as_fraction` for boosting, which needs one."""
    named_counts = {
        "sqrt": np.sqrt(feature_count),
        "log2": np.log2(feature_count),
        "all": feature_count,
    }
    value: Any = option_value
    if isinstance(option_value, str) and option_value not in named_counts:
        try:
            value = int(option_value) if option_value.isdecimal() else float(option_value)
        except ValueError:
            value = 0  # rejected below
    if value in named_counts:
        fraction = max(int(named_counts[value]), 1) / feature_count
        return fraction if as_fraction or value == "all" else value
    if not 0 < value <= (1 if isinstance(value, float) else feature_count):
        expected = f"sqrt, log2, all, a fraction, or a count up to {feature_count}"
        raise make_option_error("max_features", option_value, expected)
    return value / feature_count if as_fraction and not isinstance(value, float) else value


def _parse_class_weight(
    option_value: str | Mapping[Any, float], y: pd.Series
) -> str | dict[Any, float]:
    if option_value == "balanced":
        return "balanced"
    expected = "balanced, or positive weights like yes=4,no=1"
    labels = {str(label).strip(): label for label in sorted(y.unique().tolist())}
    pairs: list[tuple[Any, Any]]
    if isinstance(option_value, str):
        assignments = (item.rpartition("=") for item in option_value.split(","))
        pairs = [(label, weight) for label, _, weight in assignments]
    else:
        pairs = list(option_value.items())
    weights = dict.fromkeys(labels.values(), 1.0)
    for label, weight in pairs:
        try:
            number = float(weight)
        except ValueError:
            raise make_option_error("class_weight", option_value, expected) from None
        if not (isfinite(number) and number > 0):
            raise make_option_error("class_weight", option_value, expected)
        weights[labels[check_choice("class", str(label).strip(), labels)]] = number
    return weights
