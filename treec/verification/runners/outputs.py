"""The batches that runners return, and conversions between the IR's arrays and Python values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treec.data.encoding import decode_column
from treec.ir import Model
from treec.ir.model import Output


@dataclass(frozen=True)
class OutputBatch:
    """One output for every row, as computed by one function."""

    function_name: str
    output: Output
    values: np.ndarray  # [rows, width]; a classifier's prediction is the labels, as objects
    is_rejected: np.ndarray  # [rows]; whether the row was rejected as invalid
    is_computed: np.ndarray | None = None  # [rows, width]; None if the target computed every value

    @staticmethod
    def from_rows(
        function_name: str, output: Output, model: Model, rows: Sequence[Sequence[Any] | None]
    ) -> "OutputBatch":
        """Build a batch from a flat list of values for each row, or None for a rejected row."""
        fill_value = None if is_label_output(model, output) else np.nan
        values = np.full((len(rows), model.outputs[output].width), fill_value)
        for index, row in enumerate(rows):
            if row is not None:
                values[index] = row
        is_rejected = np.array([row is None for row in rows], dtype=bool)
        return OutputBatch(function_name, output, values, is_rejected)


def is_label_output(model: Model, output: Output) -> bool:
    """Return whether `output` holds class labels rather than numbers."""
    return output == "prediction" and bool(model.classes)


def decode_labels(model: Model, class_indices: np.ndarray) -> np.ndarray:
    """Return the labels for `class_indices`, of shape [rows, outputs], as objects."""
    label_columns = [
        classes.astype(object)[indices]
        for classes, indices in zip(model.classes, class_indices.astype(int).T, strict=True)
    ]
    return np.stack(label_columns, axis=1)


def to_python_columns(model: Model, feature_matrix: np.ndarray) -> list[list[Any]]:
    """Return each column as a list of Python values, with None for a missing value."""
    return [
        [None if value != value else value for value in decode_column(values, column).tolist()]
        for values, column in zip(feature_matrix.T, model.columns, strict=True)
    ]
