"""Migrate a model from an earlier scikit-learn, so that it predicts as it did in that release.

The installed release loads many such files without an error, and then predicts differently. Each
migration names the release that changed a class, and either restores the earlier behaviour or marks
the estimator as unsupported.
"""

import functools
import inspect
from typing import Any

import sklearn
from sklearn.base import BaseEstimator

from treec.frontend.libraries import SAVED_VERSION_ATTRIBUTE

# Importing these modules registers their migrations.
from treec.frontend.loading.migrations import meta_estimators, transformers, trees  # noqa: F401
from treec.frontend.loading.migrations.base import MIGRATIONS
from treec.frontend.loading.versions import format_version_hint, format_version_mismatch
from treec.frontend.readers.sklearn import parse_release
from treec.frontend.readers.sklearn.functions import INEXACT_FUNCTIONS
from treec.frontend.registry import REJECTION_ATTRIBUTE, get_class_key, iter_nested_objects


def migrate_model(model: Any, saved_version: str, is_from_numpy_1: bool) -> None:
    """Migrate each scikit-learn object inside `model`, in place."""
    estimators = [
        nested
        for nested in iter_nested_objects(model)
        if get_class_key(nested).startswith("sklearn.")
    ]
    for estimator in estimators:
        _add_missing_parameters(estimator)
        vars(estimator)[SAVED_VERSION_ATTRIBUTE] = saved_version
    # The `transformer_` of a TransformedTargetRegressor runs after the trees, so it moves no split.
    target_transformer_ids = {id(vars(estimator).get("transformer_")) for estimator in estimators}
    for estimator in estimators:
        _apply_migrations(estimator, saved_version)
        if (
            is_from_numpy_1
            and id(estimator) not in target_transformer_ids
            and _is_sensitive_to_numpy_rounding(estimator)
        ):
            reason = "the file is from numpy 1, whose log and exp round differently"
            _mark_unsupported(estimator, saved_version, reason)


def _apply_migrations(estimator: Any, saved_version: str) -> None:
    saved_release = parse_release(saved_version)
    installed_release = parse_release(sklearn.__version__)
    for changed_in, migrate in MIGRATIONS.get(type(estimator).__name__, ()):
        if not saved_release < changed_in <= installed_release:
            continue
        try:
            reason = migrate(estimator, saved_release)
        except (AttributeError, IndexError, KeyError, TypeError, ValueError):
            reason = "the fitted attributes have a different layout"
        if reason:
            _mark_unsupported(estimator, saved_version, reason)


def _mark_unsupported(estimator: Any, saved_version: str, reason: str) -> None:
    """Store an error message for the reader to raise, since `predict` may never use `estimator`."""
    message = (
        f"The estimator was saved by {format_version_mismatch(saved_version)}: {reason}. "
        f"{format_version_hint(saved_version)}"
    )
    vars(estimator).setdefault(REJECTION_ATTRIBUTE, message)


def _is_sensitive_to_numpy_rounding(estimator: Any) -> bool:
    """Return whether the last bit of a numpy function such as `log` can change a prediction."""
    class_key = get_class_key(estimator)
    if class_key == "sklearn.GradientBoostingClassifier":
        return getattr(estimator, "n_classes_", 0) > 2 and not isinstance(estimator.init_, str)
    if class_key == "sklearn.IsolationForest":
        return bool(estimator.contamination != "auto")  # then `offset_` is a training row's score
    if class_key == "sklearn.FunctionTransformer":
        return getattr(estimator.func, "__name__", "") in INEXACT_FUNCTIONS
    return False


def _add_missing_parameters(estimator: Any) -> None:
    """Set each constructor parameter that a later release added to its default."""
    if isinstance(estimator, BaseEstimator):
        for name, default in _get_parameter_defaults(estimator.__class__).items():
            vars(estimator).setdefault(name, default)


@functools.cache
def _get_parameter_defaults(estimator_class: type) -> dict[str, Any]:
    return {
        name: parameter.default
        for name, parameter in inspect.signature(estimator_class).parameters.items()
        if parameter.default is not parameter.empty
    }
