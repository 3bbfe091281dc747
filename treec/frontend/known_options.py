"""The constructor options that the scikit-learn readers were written against.

A later release may add one that changes `predict`. Such an option must have its default value.
"""

import functools
import inspect
import reprlib
from typing import Any

from treec.errors import UnsupportedModelError

_COMMON_OPTIONS = "copy cv estimator estimators n_jobs random_state scoring verbose warm_start"
_TREE_OPTIONS = (
    "ccp_alpha class_weight criterion max_depth max_features max_leaf_nodes min_impurity_decrease "
    "min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst"
)
_BOOSTING_OPTIONS = "learning_rate loss n_iter_no_change tol validation_fraction"
_BAGGING_OPTIONS = "bootstrap max_features max_samples n_estimators"
_ENCODER_OPTIONS = "categories dtype handle_unknown max_categories min_frequency"
_SEARCH_OPTIONS = "error_score param_distributions param_grid refit return_train_score"
_UNION_OPTIONS = "transformer_weights verbose_feature_names_out"
# Class names, without "Classifier" and "Regressor" → their options.
_OPTIONS_BY_FAMILY = {
    "DecisionTree ExtraTree": f"{_TREE_OPTIONS} categorical_features splitter",
    "RandomForest ExtraTrees": f"{_TREE_OPTIONS} {_BAGGING_OPTIONS} categorical_features oob_score",
    "GradientBoosting": f"{_TREE_OPTIONS} {_BOOSTING_OPTIONS} alpha init n_estimators subsample",
    "HistGradientBoosting": f"{_TREE_OPTIONS} {_BOOSTING_OPTIONS} categorical_features "
    "early_stopping interaction_cst l2_regularization max_bins max_iter quantile",
    "AdaBoost": "learning_rate loss n_estimators",
    "Bagging": f"{_BAGGING_OPTIONS} bootstrap_features oob_score",
    "IsolationForest": f"{_BAGGING_OPTIONS} contamination",
    "Voting": "flatten_transform voting weights",
    "Stacking": "final_estimator passthrough stack_method",
    "FrozenEstimator MultiOutput OneVsRest": "",
    "CalibratedCV": "ensemble method",
    "FixedThreshold": "pos_label response_method threshold",
    "TunedThresholdCV": "refit response_method store_cv_results thresholds",
    "TransformedTarget": "check_inverse func inverse_func regressor transformer",
    "GridSearchCV RandomizedSearchCV": f"{_SEARCH_OPTIONS} n_iter pre_dispatch",
    "HalvingGridSearchCV HalvingRandomSearchCV": f"{_SEARCH_OPTIONS} aggressive_elimination "
    "factor max_resources min_resources n_candidates resource",
    "Pipeline": "memory steps transform_input",
    "ColumnTransformer": f"{_UNION_OPTIONS} remainder sparse_threshold transformers",
    "FeatureUnion": f"{_UNION_OPTIONS} transformer_list",
    "StandardScaler": "with_mean with_std",
    "MinMaxScaler MaxAbsScaler": "clip feature_range",
    "RobustScaler": "quantile_range unit_variance with_centering with_scaling",
    "Binarizer VarianceThreshold": "threshold",
    "KBinsDiscretizer": "dtype encode n_bins quantile_method strategy subsample",
    "QuantileTransformer": "ignore_implicit_zeros n_quantiles output_distribution subsample",
    "PowerTransformer": "method standardize",
    "FunctionTransformer": "accept_sparse check_inverse feature_names_out func inv_kw_args "
    "inverse_func kw_args validate",
    "SimpleImputer": "add_indicator fill_value keep_empty_features missing_values strategy",
    "MissingIndicator": "error_on_new features missing_values sparse",
    "OneHotEncoder": f"{_ENCODER_OPTIONS} drop feature_name_combiner sparse_output",
    "OrdinalEncoder": f"{_ENCODER_OPTIONS} encoded_missing_value unknown_value",
    "TargetEncoder": "categories shuffle smooth target_type",
    "GenericUnivariateSelect SelectFdr SelectFpr SelectFwe SelectKBest SelectPercentile": "alpha k "
    "mode param percentile score_func",
    "SelectFromModel": "importance_getter max_features norm_order prefit threshold",
    "RFE RFECV": "importance_getter min_features_to_select n_features_to_select step",
    "SequentialFeatureSelector": "direction n_features_to_select tol",
}
_KNOWN_OPTIONS = {
    family: {*options.split(), *_COMMON_OPTIONS.split()}
    for families, options in _OPTIONS_BY_FAMILY.items()
    for family in families.split()
}


@functools.cache
def find_unknown_options(estimator_class: type) -> dict[str, Any]:
    """Return each constructor option that is not listed here, with its default value."""
    family = estimator_class.__name__.replace("Classifier", "").replace("Regressor", "")
    known_options = _KNOWN_OPTIONS.get(family, ())
    return {
        name: parameter.default
        for name, parameter in inspect.signature(estimator_class).parameters.items()
        if name not in known_options
    }


def check_options(estimator: Any) -> None:
    """Reject an estimator that sets an unknown option to a value other than its default."""
    estimator_class: type = type(estimator)
    for name, default in find_unknown_options(estimator_class).items():
        value = vars(estimator).get(name, default)
        if repr(value) != repr(default):
            raise UnsupportedModelError(
                f"treec does not know the option {name}={reprlib.repr(value)}. Upgrade treec, or "
                "refit without the option."
            )
