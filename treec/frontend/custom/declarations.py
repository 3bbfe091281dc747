"""`treec.register`, and the reader that probes a declared transformer and then folds it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from treec.data.schema import get_column_types
from treec.errors import InvalidOptionError, UnsupportedModelError
from treec.frontend.builder import ModelBuilder
from treec.frontend.context import ReaderContext
from treec.frontend.custom.probing import probe_independence, probe_numbers, probe_strings
from treec.frontend.custom.transformer import CustomColumn, CustomTransformer
from treec.frontend.folding.transforms import OBJECT, FeatureTransform, SymbolicMatrix
from treec.frontend.readers.sklearn.compose import require_plain_float32
from treec.frontend.registry import DECLARATIONS, STEPS, format_class_key, import_readers
from treec.utils.option_names import format_option

Step = TypeVar("Step")
Levels = Mapping[str | int, Iterable[Any]] | Iterable[Any]

import_readers()  # `register` looks up STEPS, and may run before anything is compiled


def register(step: Step, *, levels: Levels | Callable[[Any], Levels] = ()) -> Step:
    """Declare that a custom transformer can be folded into the splits.

    The declaration states that output column i depends only on input column i. Apart from the
    values in `levels`, the step must be monotone in a numeric column. In a string column, it must
    either leave every string unchanged, or map them all to the same value. treec probes the
    declaration when it compiles a model, and rejects the model if it finds a counterexample.

    Parameters
    ----------
    step : type or callable
        A class with a `transform` method, or the `func` of a `FunctionTransformer`.
    levels : iterable, mapping or callable, default=()
        The strings and numbers that the step treats specially, such as the categories that it
        maps. An iterable applies to every column. A mapping gives an iterable for each column name
        or index. A callable takes the fitted step, and returns either of those.

    Returns
    -------
    type or callable
        `step`, unchanged, so that `register` also works as a decorator.

    Raises
    ------
    InvalidOptionError
        If `step` is neither a transformer class nor a function, if treec already supports it, or
        if `levels` is a single string.
    """
    if not callable(step) or (isinstance(step, type) and not hasattr(step, "transform")):
        raise InvalidOptionError(
            f"treec.register cannot take step={step!r}. Pass a class that has a transform method, "
            "or the function of a FunctionTransformer."
        )
    if isinstance(step, type) and format_class_key(step.__module__, step.__name__) in STEPS:
        raise InvalidOptionError(
            f"treec already supports {step.__name__}. There is no need to register it."
        )
    if isinstance(levels, str):
        raise InvalidOptionError(
            f"levels must be a collection, not the string {levels!r}. Write levels=[{levels!r}]."
        )
    if not callable(levels) and not isinstance(levels, Mapping):
        levels = list(levels)  # an iterator could be read only once
    DECLARATIONS[step] = partial(_read_custom_step, levels)
    return step


def _read_custom_step(
    levels: Any, step: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    if matrix.layout == "sparse":
        raise UnsupportedModelError(
            "treec cannot probe a registered step on sparse input. Refit on dense input."
        )
    builder = context.builder
    require_plain_float32(matrix, "a registered step")
    matrix.query(get_column_types)  # the user's code may depend on any dtype
    builder.mark_integer_sensitive(matrix.transforms)
    builder.findings.has_custom_step = True
    if builder.example_rows.is_empty:
        message = (
            "The model has a registered step, and treec checks such a declaration on real rows. "
            f"Give some training rows with {format_option('example')}."
        )
        builder.ambiguities[message] = None

    default_names = [transform.name for transform in matrix.transforms]
    names = list(getattr(step, "feature_names_in_", default_names))
    special_values = _resolve_levels(levels(step) if callable(levels) else levels, names)
    example_values, example_rows = [], []
    for transform, declared_values in zip(matrix.transforms, special_values, strict=True):
        values = _find_example_values(transform, builder)
        example_values.append(values)
        raw_rows = builder.example_rows.get_column_values(transform.column)
        example_rows.append(_transform_values(transform, raw_rows))
        if any(isinstance(value, str) for value in values or declared_values):
            builder.string_columns.add(transform.column)
    transformer = CustomTransformer(step, matrix, names, special_values, example_values)
    if transformer.modifies_input and context.shared_transforms.intersection(matrix.transforms):
        raise UnsupportedModelError(
            "The step overwrites input that another branch reads. Make it copy its input."
        )

    outputs, samples = [], []
    for transform, column in zip(matrix.transforms, transformer.columns, strict=True):
        breakpoints, sample = probe_strings(column) if column.is_string else probe_numbers(column)
        samples.append(sample)
        outputs.append(_compose_column(transform, column, breakpoints, builder))
    probe_independence(transformer, samples, example_rows)
    returns_frame = transformer.output_layout == "frame"
    if matrix.has_unchecked_labels and not returns_frame:
        builder.reads_by_position = True
    return SymbolicMatrix(
        outputs,
        transformer.output_dtypes,
        transformer.output_layout,
        has_unchecked_labels=matrix.has_unchecked_labels and returns_frame,
    )


def _compose_column(
    transform: FeatureTransform, column: CustomColumn, breakpoints: list[Any], builder: ModelBuilder
) -> FeatureTransform:
    """Return the transform that applies `column` after `transform`, and add its input check."""
    step_input = transform.compose(np.asarray, breakpoints)
    builder.input_checks.append(step_input.compose(column.is_rejected))
    if column.is_string:
        output = step_input.compose(column)
        builder.null_sensitive_columns.add(transform.column)
    else:
        output = step_input.compose_inexact(column, (), column.float_dtype)
        builder.mark_dtype_sensitive([transform], fitted_on_float32=None)
    return replace(output, name=column.output_name)


def _find_example_values(transform: FeatureTransform, builder: ModelBuilder) -> list[Any]:
    """Return the outputs of `transform` for the example's distinct values, except missing ones."""
    raw_values = builder.get_example_values(transform.column)
    if not raw_values and transform.get_chain()[0].has_strings:
        raw_values = ["a"]
    return _drop_missing(_transform_values(transform, raw_values))


def _transform_values(transform: FeatureTransform, raw_values: list[Any]) -> list[Any]:
    """Return the output of the earlier steps for some of the example's values."""
    if not raw_values:
        return []
    if transform.get_chain()[0].has_strings:
        return list(transform(np.array(raw_values, OBJECT)).tolist())
    return list(transform(np.array(pd.to_numeric(raw_values, "coerce"), float)).tolist())


def _resolve_levels(levels: Any, names: list[str]) -> list[list[Any]]:
    """Return the special values that `levels` declares for each of the columns `names`."""
    is_per_column = isinstance(levels, Mapping) and all(
        isinstance(values, Iterable) and not isinstance(values, str) for values in levels.values()
    )
    if is_per_column:
        valid_keys = [*names, *range(len(names))]
        for key in levels:
            if key not in valid_keys:
                raise InvalidOptionError(
                    f"The keys of levels= name the column {key!r}, which the step does not "
                    "receive. Use the name or index of one of its input columns."
                )
        values_by_column = [
            list(levels.get(name, levels.get(index, ()))) for index, name in enumerate(names)
        ]
    else:
        values_by_column = [list(levels)] * len(names)
    for values in values_by_column:
        for value in values:
            if not isinstance(value, str | Real | np.bool_ | None):
                raise InvalidOptionError(
                    f"levels= contains {value!r}. Declare only strings and numbers."
                )
    return [_drop_missing(values) for values in values_by_column]


def _drop_missing(values: list[Any]) -> list[Any]:
    """Return `values` without None and NaN."""
    return [value for value in values if value is not None and value == value]
