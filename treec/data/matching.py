"""Match a model's columns to the columns of the input, by name or by position."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from treec.data.parsing import normalize_string
from treec.errors import AmbiguousInputError, InvalidDataError
from treec.ir import Model
from treec.ir.model import Naming


class InputColumns(NamedTuple):
    """The properties of the input that column matching depends on."""

    labels: list[Any] | None  # None for a matrix
    column_count: int  # without a saved frame's index, whose labels come last
    is_from_file: bool

    @property
    def names(self) -> list[str]:
        """The labels if all are strings, or else an empty list."""
        labels = self.labels or []
        return labels if all(isinstance(label, str) for label in labels) else []

    @property
    def label_strings(self) -> list[str]:
        return list(map(str, self.labels or ()))


def find_column_indices(
    columns: InputColumns, model_names: Sequence[str], naming: Naming
) -> Sequence[int | None]:
    """Return the input index of each of `model_names`, or None for one that is absent."""
    input_names = columns.names
    if not input_names and naming == "stored" and set(model_names) <= set(columns.label_strings):
        input_names = columns.label_strings  # the boosting libraries store str(label)
    indices = {name: index for index, name in enumerate(input_names)}
    if len(indices) < len(input_names):
        _check_duplicate_names(input_names, model_names)
    if input_names and naming != "numbered":
        if not indices.keys() >= set(model_names):
            indices |= _match_normalized_names(columns, model_names)
        # Position may substitute for names that the user gave, but must never contradict them.
        is_reordered = any(indices.get(name, i) != i for i, name in enumerate(model_names))
        if naming == "stored" or is_reordered or indices.keys() >= set(model_names):
            return [indices.get(name) for name in model_names]
    if columns.column_count != len(model_names):
        raise InvalidDataError(
            f"The model takes {len(model_names)} columns, matched by position, but the data has "
            f"{columns.column_count}. Pass just the training columns, in training order."
        )
    return range(len(model_names))


def _check_duplicate_names(input_names: Sequence[str], model_names: Sequence[str]) -> None:
    name_counts = Counter(input_names)
    for name in model_names:
        if name_counts[name] > 1:
            raise InvalidDataError(f"The data has two columns named {name!r}. Remove one.")


def _match_normalized_names(columns: InputColumns, model_names: Sequence[str]) -> dict[str, int]:
    """Return the index of each absent name that equals exactly one extra name, once normalized."""

    def normalize_name(name: str) -> str:
        # LightGBM stores "a b" as "a_b". A file's header may also differ in case and padding.
        return re.sub(
            r"\s", "_", normalize_string(name).casefold() if columns.is_from_file else name
        )

    expected, actual = set(model_names), columns.names
    extra = [(normalize_name(name), i) for i, name in enumerate(actual) if name not in expected]
    absent = [(normalize_name(name), name) for name in expected.difference(actual)]
    key_counts = Counter(key for key, _ in extra + absent)
    indices = dict(extra)
    return {name: indices[key] for key, name in absent if key in indices and key_counts[key] == 2}


def find_named_column(columns: InputColumns, name: str, purpose: str) -> int:
    """Return the index of a column that the user named. `purpose` goes into the error message."""
    input_names = columns.names
    index = find_column_indices(columns, [name], "stored")[0] if input_names else None
    if index is not None:
        return index
    suggestions = difflib.get_close_matches(name, input_names, n=1)
    if suggestions:
        hint = f"Did you mean {suggestions[0]!r}?"
    elif input_names:
        hint = f"The columns are: {', '.join(input_names[:20])}."
    else:
        hint = "The columns have no names."
    raise InvalidDataError(f"The data has no column {name!r} {purpose}. {hint}")


def find_required_columns(columns: InputColumns, model: Model) -> Sequence[int | None]:
    """Return the input index of each model column. Raise if a used column is absent."""
    indices = find_column_indices(columns, model.names, model.naming)
    absent = [model.columns[i].name for i in model.used_columns if indices[i] is None]
    if not absent:
        return indices
    model_names = set(model.names)
    extra_names = {name.casefold(): name for name in columns.names if name not in model_names}
    suggestions = difflib.get_close_matches(absent[0].casefold(), extra_names, n=1)
    hint = f"Is it {extra_names[suggestions[0]]!r}? Rename it." if suggestions else "Add it."
    others = f" (nor {len(absent) - 1} more that the model needs)" if len(absent) > 1 else ""
    raise InvalidDataError(f"The data has no column {absent[0]!r}{others}. {hint}")


def check_column_order(columns: InputColumns, indices: Sequence[int | None], model: Model) -> None:
    """Reject a frame in which the source model might read other columns than `indices`."""
    if columns.labels is None or columns.column_count != len(indices):
        return  # the source model matches by name or raises
    metadata, labels = model.metadata, columns.label_strings
    reordered = [index for index in model.used_columns if indices[index] != index]
    if reordered:
        if metadata.reads_by_position or not (columns.names or metadata.label_names):
            index = reordered[0]
            raise InvalidDataError(
                f"The model ignores column names, so its predict would read {labels[index]!r} as "
                f"{model.names[index]!r}. Put the columns in training order."
            )
    elif model.naming != "stored":
        training_labels = list(metadata.label_names)
        if training_labels != labels and sorted(training_labels) == sorted(labels):
            raise AmbiguousInputError(
                f"The columns are labelled {', '.join(labels[:10])}, and the model may match them "
                "by label or by position. Put them in training order."
            )
