"""Scores rows into Arrow arrays, which are the result columns of the SQL target.

`treec predict` and the UDFs share it, and it is all that a Spark executor runs.
"""

import pickle
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treec.data.encoding import encode_columns
from treec.errors import AmbiguousInputError, InvalidRowError, UnavailableError
from treec.ir import Model, expressions
from treec.options import Options
from treec.runtime.checks import build_invalid_row_error
from treec.runtime.kernel import Kernel, NumpyKernel
from treec.targets.common.summary import get_builtin_labels
from treec.targets.sql.naming import select_outputs
from treec.utils.option_names import format_option


class ArrowScorer:
    """A thread-safe scorer for one IR. Once pickled, it runs on any CPU without a compiler."""

    def __init__(self, model: Model, options: Options, null_on_invalid: bool) -> None:
        # With all results concatenated as its raw score, the kernel traverses the trees only once.
        results = expressions.concat(
            [model.outputs[output] for output in select_outputs(model, options)]
        )
        self.model = replace(model, raw=results)
        self._kernel: Kernel | NumpyKernel = Kernel(self.model)
        self._labels_by_output: list[pa.Array] = []
        if options.output != "raw":
            self._labels_by_output = [pa.array(labels) for labels in get_builtin_labels(model)]
        self._null_on_invalid = null_on_invalid
        label_types = [labels.type for labels in self._labels_by_output]
        score_count = results.width - len(label_types)
        self.result_types = label_types + [pa.float64()] * score_count

    def __getstate__(self) -> dict[str, Any]:
        """Keep only what `NumpyKernel` needs of the forest, and pickle the kernel separately."""
        forest, empty = self.model.forest, np.empty(0)
        compact_forest = replace(
            forest,
            condition_index=forest.condition_index.astype(np.int32),
            left=forest.left.astype(np.int32),
            right=forest.right.astype(np.int32),
            source_node=empty,
            samples=empty,
            impurity=empty,
        )
        model = replace(self.model, forest=compact_forest)
        return vars(self) | {"model": model, "_kernel": pickle.dumps(self._kernel)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        try:
            self._kernel = pickle.loads(state["_kernel"])
        except UnavailableError:
            warnings.warn(
                "No build of the model fits this machine, which has no C compiler, so treec "
                "scores far more slowly. Install its `cc` extra here.",
                stacklevel=1,
            )
            self._kernel = NumpyKernel(self.model)

    def score_columns(
        self, columns: Sequence[Any], row_count: int, non_null_indices: Sequence[int] = ()
    ) -> list[pa.Array]:
        """Return the result columns, given one Arrow array for each of `model.used_columns`.

        `non_null_indices` are the indices in `columns` of those that must not contain a null.
        """
        model = self.model
        for index in non_null_indices:
            if columns[index].null_count:
                raise AmbiguousInputError(
                    f"Column {model.names[model.used_columns[index]]!r} has the type "
                    f"{columns[index].type} and a null, so it is unclear whether the model should "
                    f"compute in float32 or float64. Give {format_option('example')} with rows in "
                    "the dtypes that it should compute in."
                )
        with np.errstate(over="ignore"):
            simplified = [_simplify_type(column) for column in columns]
            feature_matrix = encode_columns(simplified, row_count, model, model.precision, 0)

        def build_error(row_index: int) -> InvalidRowError:
            def get_input_value(index: int) -> Any:
                return columns[model.used_columns.index(index)][row_index].as_py()

            feature_row = feature_matrix[row_index]
            return build_invalid_row_error("A row", model, feature_row, get_input_value)

        results = self.score_matrix(feature_matrix, build_error)
        label_count = len(self._labels_by_output)
        label_columns = [column.dictionary_decode() for column in results[:label_count]]
        return [*label_columns, *results[label_count:]]

    def score_matrix(
        self, feature_matrix: np.ndarray, build_error: Callable[[int], InvalidRowError]
    ) -> list[pa.Array]:
        """Return the result columns, with dictionary-encoded labels.

        `build_error` returns the exception for the index of an invalid row.
        """
        values = np.empty((len(feature_matrix), len(self.result_types)))
        status = np.empty(len(feature_matrix), np.uint8)
        is_invalid = None
        if self._kernel.score_rows(feature_matrix, "raw", values, status):
            is_invalid = status != 0
            if not self._null_on_invalid:
                raise build_error(int(is_invalid.argmax()))
            values[is_invalid] = 0  # NaN cannot be cast to a class index
        results = []
        for labels, class_indices in zip(self._labels_by_output, values.T, strict=False):
            indices = pa.array(class_indices.astype(np.int32), mask=is_invalid)
            results.append(pa.DictionaryArray.from_arrays(indices, labels))
        for scores in np.ascontiguousarray(values.T[len(self._labels_by_output) :]):
            results.append(pa.array(scores, mask=is_invalid))
        return results


def _simplify_type(column: Any) -> Any:
    """Cast `column` to a type that converts to numpy without a Python object for each value."""
    arrow_type = column.type
    if pa.types.is_dictionary(arrow_type):
        return _simplify_type(column.cast(arrow_type.value_type))
    if pa.types.is_decimal(arrow_type):  # Arrow's direct cast is not always correctly rounded
        return column.cast(pa.string()).cast(pa.float64())
    if arrow_type == pa.bool8():
        return pc.not_equal(column.cast(pa.int8()), 0).cast(pa.float64())
    if pa.types.is_boolean(arrow_type):
        return column.cast(pa.float64())
    return column
