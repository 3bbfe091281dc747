"""Build the training set from a table: select the features, and infer the task from the label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from treec.data.rows import Rows
from treec.errors import AmbiguousInputError, InvalidDataError, InvalidOptionError
from treec.training.column_types import convert_columns, describe_identifier_or_date
from treec.training.notes import (
    describe_na_strings,
    describe_read_csv_options,
    describe_similar_categories,
)
from treec.training.settings import TrainingSettings
from treec.utils.formatting import format_count
from treec.utils.option_names import format_option

_MAX_INTEGER_CLASSES = 20  # a label with more unique integers is a regression target
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


class Exclusion(NamedTuple):
    """Why a column is not a feature."""

    reason: str
    is_overridable: bool = False  # a heuristic excluded the column, and `use` would keep it


@dataclass
class Dataset:
    X: pd.DataFrame
    y: pd.Series
    task: str
    categorical_columns: list[str]
    exclusions: dict[str, Exclusion]  # by column name, in table order
    notes: list[str]


def prepare_dataset(rows: Rows, label: str, settings: TrainingSettings) -> Dataset:
    names = rows.names
    if not names:
        raise InvalidDataError("The data needs named columns. Pass a table file or a DataFrame.")
    rows.find_column_indices([name for name in names if name], "stored")  # rejects duplicate names

    def resolve_names(option: str, requested_names: Sequence[str]) -> set[str]:
        purpose = f"for {format_option(option)}"
        return {names[rows.find_named_column(name, purpose)] for name in requested_names}

    (label,) = resolve_names("label", [label])
    drop_names = resolve_names("drop", settings.drop)
    use_names = resolve_names("use", settings.use)
    text_names = resolve_names("text", settings.text)
    if label in drop_names | use_names:
        raise InvalidOptionError(
            f"{label!r} is the label. Leave it out of {format_option('drop')} and "
            f"{format_option('use')}."
        )
    exclusions = {name: Exclusion("as requested") for name in drop_names}
    if "" in names:
        exclusions[""] = Exclusion("it has no name")
    raw_columns = {name: rows.data[name] for name in names if name not in exclusions}
    columns = convert_columns(rows, raw_columns, text_names, label)

    candidate_names = [name for name in raw_columns if name != label]
    for name in candidate_names:
        exclusion = _find_exclusion(name, columns.get(name), name in use_names, name in text_names)
        if exclusion is not None:
            exclusions[name] = exclusion
    exclusions = {name: exclusions[name] for name in names if name in exclusions}
    X = pd.DataFrame({name: columns[name] for name in candidate_names if name not in exclusions})
    if not X.shape[1]:
        raise InvalidDataError(
            f"No column is left to learn {label!r} from. Add columns, or keep one that looks like "
            f"an identifier with {format_option('use')}."
        )
    if label not in columns:
        raise InvalidDataError(f"The label {label!r} holds neither numbers nor text. Convert it.")
    for name, values in [*X.items(), (label, columns[label])]:
        _check_values(rows, str(name), values)

    notes = list(rows.table.notes) if rows.table else []
    has_label = columns[label].notna().to_numpy()
    if not has_label.all():
        notes.append(f"Left out {format_count((~has_label).sum(), 'row')} without a label.")
    X, y = X[has_label], columns[label][has_label]
    task, task_note = _infer_task(y, settings.task)
    if task == "classification" and y.dtype != object:
        y = _cast_class_labels(y, raw_columns[label][has_label])
    categorical_columns = [str(name) for name in X.columns if X[name].dtype == object]
    if rows.is_untyped:
        assert rows.table is not None
        notes += describe_na_strings(raw_columns, X[categorical_columns])
        notes += describe_read_csv_options(rows.table.options, X[categorical_columns])
    notes += describe_similar_categories([y, *(X[name] for name in categorical_columns)])
    return Dataset(X, y, task, categorical_columns, exclusions, [task_note, *notes])


def _find_exclusion(
    name: str, values: pd.Series | None, is_required: bool, is_declared_text: bool
) -> Exclusion | None:
    """Return why a column is not a feature, if so. `values` is None for an unsupported dtype."""
    if values is None or values.isna().all():
        reason = "it holds neither numbers nor text" if values is None else "it is empty"
        if is_required:
            raise InvalidOptionError(
                f"Column {name!r} cannot be used: {reason}. Leave it out of {format_option('use')}."
            )
        return Exclusion(reason)
    if is_required or is_declared_text:
        return None
    description = describe_identifier_or_date(name, values)
    return None if description is None else Exclusion(description, is_overridable=True)


def _check_values(rows: Rows, name: str, values: pd.Series) -> None:
    if values.dtype == object:
        is_invalid = values.isin([text for text in values.dropna().unique() if "\0" in text])
        problem = "with a NUL character. Remove it"
    else:
        is_invalid = values.abs() > _MAX_FLOAT32
        problem = "too large to train on. Correct or remove the value"
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise InvalidDataError(
            f"{rows.describe_row(row)} has {values.tolist()[row]!r} in column {name!r}, {problem}."
        )


def _infer_task(y: pd.Series, requested_task: str | None) -> tuple[str, str]:
    """Return the task for the labels `y`, and a note that gives the reason."""
    name, unique_count = y.name, y.nunique()
    if unique_count < 2:
        raise InvalidDataError(
            f"The label {name!r} has {format_count(unique_count, 'value')}, but needs two or more."
        )
    is_string = y.dtype == object
    is_integer = not is_string and bool((y % 1 == 0).all() and y.abs().max() <= 2**53)
    if requested_task == "regression" and is_string:
        raise InvalidOptionError(
            f"The label {name!r} holds text, so it cannot be {format_option('task', 'regression')}."
        )
    if requested_task == "classification" and not (is_string or is_integer):
        raise InvalidOptionError(
            f"The label {name!r} has non-integer values. To treat them as classes, use "
            f"{format_option('text')}."
        )
    if requested_task:
        return requested_task, f"Chose {requested_task}, as requested."

    if is_string:
        if unique_count > max(len(y) / 2, _MAX_INTEGER_CLASSES):
            raise AmbiguousInputError(
                f"The label {name!r} has {unique_count:,} unique strings in {len(y):,} rows, like "
                f"an identifier. Choose another {format_option('label')}, or confirm it with "
                f"{format_option('task', 'classification')}."
            )
        task, value_kind = "classification", "strings"
    elif is_integer:
        has_few_values = unique_count == 2 or unique_count <= min(_MAX_INTEGER_CLASSES, len(y) / 2)
        task, value_kind = "classification" if has_few_values else "regression", "integers"
    else:
        task, value_kind = "regression", "numbers"
    return task, f"Chose {task}, as {name!r} has {unique_count:,} unique {value_kind}."


def _cast_class_labels(y: pd.Series, raw_labels: pd.Series) -> pd.Series:
    """Cast the float labels `y` to bool if `raw_labels` are true and false, or else to int64."""
    is_boolean = {str(value).strip().lower() for value in raw_labels.unique()} == {"true", "false"}
    return y.astype(bool if is_boolean else np.int64)
