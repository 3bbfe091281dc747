"""Migrations of scalers, imputers, encoders, feature selectors and ColumnTransformer."""

from typing import Any

import pandas as pd
from sklearn.feature_selection import SelectorMixin
from sklearn.preprocessing import RobustScaler
from sklearn.utils.validation import validate_data

from treec.frontend.folding.transforms import is_nan
from treec.frontend.loading.migrations.base import override_methods, register_migration
from treec.frontend.private_imports import get_output_container
from treec.frontend.readers.sklearn import Release
from treec.frontend.readers.sklearn.selectors import SELECTORS
from treec.frontend.registry import get_class_key


def _scale_in_float64(self: Any, X: Any, copy: bool | None = None) -> Any:
    """Transform `X` with a RobustScaler, which computes as StandardScaler did before 1.8."""
    scaler = RobustScaler(with_centering=self.with_mean, with_scaling=self.with_std, copy=self.copy)
    fitted_attributes = {name: value for name, value in vars(self).items() if name.endswith("_")}
    vars(scaler).update(
        fitted_attributes, center_=self.mean_, _sklearn_output_config={"transform": "default"}
    )
    return scaler.transform(X)


@register_migration((1, 8), "StandardScaler")
def _restore_float64_scaling(scaler: Any, release: Release) -> None:
    override_methods(scaler, transform=_scale_in_float64)


@register_migration((1, 9), "PowerTransformer")
def _check_power_method(transformer: Any, release: Release) -> str | None:
    if transformer.method != "box-cox":
        return "the Yeo-Johnson formula rounded differently"
    return None


@register_migration((1, 8), "SimpleImputer")
def _restore_fill_behaviour(imputer: Any, release: Release) -> None:
    if hasattr(imputer, "statistics_"):
        imputer._fill_dtype = imputer.statistics_.dtype
        imputer.keep_empty_features |= imputer.strategy == "constant"


@register_migration((1, 8), "OneHotEncoder")
def _replace_warn_with_ignore(encoder: Any, release: Release) -> None:
    if encoder.handle_unknown == "warn":
        encoder.handle_unknown = "ignore"


@register_migration((1, 10), "OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
def _check_nan_category_is_last(encoder: Any, release: Release) -> str | None:
    """Check that NaN is the last category. 1.10 looks only there, and 1.3 allowed any index."""
    for categories in getattr(encoder, "categories_", ()):
        if is_nan(categories[:-1]).any():
            return "categories_ lists NaN before its last entry"
    return None


@register_migration((1, 9), "ColumnTransformer")
def _migrate_fitted_transformers(transformer: Any, release: Release) -> None:
    fitted_passthrough = getattr(transformer, "_name_to_fitted_passthrough", {})
    for index, (name, step, columns) in enumerate(getattr(transformer, "transformers_", ())):
        if get_class_key(columns) == "sklearn._RemainderColsList":  # loaded as a placeholder
            columns = columns.state["data"]
        transformer.transformers_[index] = (name, fitted_passthrough.get(name, step), columns)


def _select_without_finite_check(self: Any, X: Any) -> Any:
    if get_output_container(self) == "default" or not isinstance(X, pd.DataFrame):
        return SelectorMixin.transform(self, X)
    return self._transform(validate_data(self, X, skip_check_array=True, reset=False))


def _call_transform(self: Any, X: Any) -> Any:
    return self.transform(X)


@register_migration((1, 10), *SELECTORS)
def _restore_frame_handling(selector: Any, release: Release) -> None:
    """Skip the NaN check for DataFrame output, and pass an array to the estimator of an RFE."""
    override_methods(
        selector, transform=_select_without_finite_check, _transform_for_estimator=_call_transform
    )
