"""Finds every unsupported step of a model, so that one error message can name them all."""

from collections.abc import Iterator
from typing import Any

from treec.errors import TreecError
from treec.frontend.context import format_location, is_error_source
from treec.frontend.readers.sklearn.compose import (
    PIPELINE_CLASS_KEYS,
    get_active_steps,
    unwrap_estimator,
)
from treec.frontend.readers.sklearn.functions import find_function_name
from treec.frontend.registry import STEPS, find_declaration, get_class_key, is_supported_model


def format_other_unsupported_steps(source: Any, error: TreecError) -> str:
    """Return a sentence about the unsupported steps other than the one that raised `error`."""
    if error.step_path is None:
        return ""
    locations = [
        format_location(step, step_path)
        for step_path, step in _iter_unsupported_steps(source, ())
        if not is_error_source(step, error)
    ]
    return f" Also unsupported: {'; '.join(locations)}." if locations else ""


def _iter_unsupported_steps(
    estimator: Any, step_path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(estimator, str | None) or find_declaration(estimator):  # "drop" or "passthrough"
        return
    estimator = unwrap_estimator(estimator)
    class_key = get_class_key(estimator)
    if class_key == "sklearn.FunctionTransformer":
        is_supported = estimator.func is None or find_function_name(estimator.func) is not None
    else:
        is_supported = class_key in STEPS or is_supported_model(estimator)
    if not is_supported:
        yield step_path, estimator
    for name, child in _list_children(estimator):
        yield from _iter_unsupported_steps(child, (*step_path, name))


def _list_children(estimator: Any) -> list[tuple[str, Any]]:
    class_key = get_class_key(estimator)
    if class_key in PIPELINE_CLASS_KEYS:
        return get_active_steps(estimator)
    if class_key == "sklearn.FeatureUnion":
        return list(estimator.transformer_list)
    if class_key == "sklearn.ColumnTransformer":
        indices = getattr(estimator, "_transformer_to_input_indices", {})
        branches = getattr(estimator, "transformers_", ())
        return [(name, step) for name, step, _ in branches if len(indices.get(name, ()))]
    if class_key.startswith(("sklearn.Voting", "sklearn.Stacking")):
        return list(getattr(estimator, "named_estimators_", {}).items())
    return []
