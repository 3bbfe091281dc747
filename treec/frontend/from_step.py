"""The `from_step` option: slice a Pipeline at one step, and suggest doing so after an error."""

from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline

from treec.errors import InvalidOptionError, TreecError
from treec.frontend.context import is_error_source, is_fitted
from treec.frontend.folding.transforms import UnsupportedPreprocessingError
from treec.frontend.read import read_estimator
from treec.frontend.readers.sklearn.compose import (
    PIPELINE_CLASS_KEYS,
    get_active_steps,
    unwrap_estimator,
)
from treec.frontend.registry import format_class_name, get_class_key, is_supported_model
from treec.options import Options, check_choice
from treec.utils.option_names import format_option

_SKIPPED_STEPS_ATTRIBUTE = "_treec_skipped_steps"


def slice_pipeline(source: Any, step_name: str) -> Pipeline:
    """Return the Pipeline of the steps of `source`, starting at the one named `step_name`."""
    steps = list(iter_pipeline_steps(source))
    if not steps:
        raise InvalidOptionError(
            f"{format_option('from_step')} needs a Pipeline, and the model is a "
            f"{format_class_name(unwrap_estimator(source))}. Remove the option."
        )
    start = _find_step_index(steps, step_name)
    pipeline = Pipeline(steps[start:])
    skipped_names = [name for name, step in steps[:start] if step is not None]
    vars(pipeline)[_SKIPPED_STEPS_ATTRIBUTE] = skipped_names
    return pipeline


def _find_step_index(steps: list[tuple[str, Any]], step_name: str) -> int:
    """Match `step_name` to a step or a nested Pipeline, by its full path or a unique suffix."""
    start_indices: dict[str, int] = {}
    for index, (path, _) in enumerate(steps):
        names = path.split("__")
        for depth in range(1, len(names) + 1):
            start_indices.setdefault("__".join(names[:depth]), index)
    if step_name not in start_indices:
        matches = [path for path in start_indices if path.endswith(f"__{step_name}")]
        if len(matches) > 1:
            raise InvalidOptionError(
                f"Several steps are named {step_name!r}. Choose from: {', '.join(matches)}."
            )
        if matches:
            return start_indices[matches[0]]
    return start_indices[check_choice("step", step_name, start_indices)]


def describe_skipped_steps(source: Any) -> list[str]:
    """Return the header line for a Pipeline that `slice_pipeline` created, if it skips steps."""
    skipped_names = getattr(source, "__dict__", {}).get(_SKIPPED_STEPS_ATTRIBUTE)
    if not skipped_names:
        return []
    return [
        "--from-step leaves out the Pipeline's first steps: "
        f"{', '.join(map(repr, skipped_names))}. "
        "The columns are their output, so run them before this code."
    ]


def format_from_step_hint(source: Any, error: TreecError) -> str:
    """Return a hint that names the first step from which all steps are supported, or ""."""
    steps = [(path, step) for path, step in iter_pipeline_steps(source) if step is not None]
    if len(steps) < 2 or not is_supported_model(steps[-1][1]):
        return ""
    start = 0
    while True:
        failed_index = _find_failed_step(steps[start:-1], error)
        if failed_index is None:
            break
        start += failed_index + 1
        if start == len(steps) - 1:
            break
        try:
            read_estimator(Pipeline(steps[start:]), Options())
            break
        except TreecError as next_error:
            error = next_error
    if start == 0 or not is_fitted(steps[-1][1]):
        return ""
    return (
        f" For ONNX, {format_option('approximate', True)} gives an inexact graph. Or run the "
        f"earlier steps yourself, and compile the rest with "
        f"{format_option('from_step', steps[start][0])}."
    )


def _find_failed_step(steps: list[tuple[str, Any]], error: TreecError) -> int | None:
    """Return the index of the step that caused `error`, or 0 if any of them may have."""
    if error.step_path is None:
        return 0 if isinstance(error, UnsupportedPreprocessingError) else None
    for index, (_, step) in enumerate(steps):
        if is_error_source(step, error):
            return index
    return None


def iter_pipeline_steps(source: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a Pipeline's (path, step) pairs in order. A nested step's path is outer__inner."""
    source = unwrap_estimator(source)
    if get_class_key(source) in PIPELINE_CLASS_KEYS:
        for name, step in get_active_steps(source):
            yield from iter_pipeline_steps(step, f"{prefix}__{name}" if prefix else name)
    elif prefix:
        yield prefix, source
