"""Scores any number of rows into numpy arrays with the source model's shapes and dtypes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any, Literal, NamedTuple

import numpy as np

from treec.data.encoding import decode_column, encode_rows
from treec.data.rows import Rows
from treec.errors import InvalidRowError
from treec.ir import Model
from treec.ir.floats import FLOAT32, FLOAT64, cast
from treec.ir.model import Output
from treec.runtime.checks import build_invalid_row_error
from treec.runtime.kernel import Kernel
from treec.targets.c.bit_slicing import BLOCK_ROWS

OutputKind = Output | Literal["leaves"]

_VALUES_PER_CHUNK = 1 << 20  # bounds the memory for encoded rows and their results
_MIN_TRAVERSALS_PER_THREAD = 1 << 20  # rows × trees; less work does not pay for starting a thread
_ROW_OVERHEAD_IN_TREES = 20  # the fixed cost of a row, in tree traversals


class RowSource(NamedTuple):
    """The caller's rows, which are encoded one chunk at a time."""

    row_count: int
    encode_range: Callable[[int, int], np.ndarray]  # the feature matrix of rows [start, stop)
    get_row: Callable[[int], Rows]  # one row as the caller passed it, for an error message


class _OutputFormat(NamedTuple):
    """What the kernel writes for one row, and how that is converted to the source's output."""

    output_index: int
    shape: tuple[int, ...]
    dtype: np.dtype
    convert: Callable[[np.ndarray], np.ndarray] | None


class ArrayScorer:
    """The kernel of one IR, with the chunking, threading and output conversion around it."""

    def __init__(self, model: Model) -> None:
        self._kernel = Kernel(model)
        self._precision = model.precision
        self._tree_count = len(model.forest.roots)
        self._formats: dict[OutputKind, _OutputFormat] = {
            output: _build_output_format(model, output, index)
            for output, index in self._kernel.output_indices.items()
        }
        max_width = max(len(model.columns), *(expr.width for expr in model.outputs.values()))
        self._chunk_size = max(_VALUES_PER_CHUNK // max_width // BLOCK_ROWS, 1) * BLOCK_ROWS
        row_cost = self._tree_count + _ROW_OVERHEAD_IN_TREES
        self._min_rows_per_thread = max(_MIN_TRAVERSALS_PER_THREAD // row_cost, BLOCK_ROWS)
        # The kernel holds the trees. The rest of the model is small and picklable.
        self.model = replace(model, forest=model.forest.drop_nodes())

    def can_skip_encoding(self, dtype: np.dtype) -> bool:
        """Return whether an array of `dtype` is already a feature matrix, except for a cast."""
        model = self.model
        return dtype in (FLOAT32, FLOAT64) and not any(
            model.columns[index].is_string for index in model.used_columns
        )

    def try_single_call(
        self, feature_matrix: np.ndarray, output: OutputKind, threads: int
    ) -> np.ndarray | None:
        """Score with one call of the kernel, or return None if the rows need `score_rows`.

        This is the one-row path, where each Python operation is a measurable part of the time.
        """
        output_format, row_count = self._formats.get(output), len(feature_matrix)
        if output_format is None or (threads > 1 and row_count >= 2 * self._min_rows_per_thread):
            return None
        output_index, shape, dtype, convert = output_format
        if feature_matrix.dtype is not self._precision and feature_matrix.dtype != self._precision:
            if row_count > BLOCK_ROWS:
                return None
            feature_matrix = cast(feature_matrix, self._precision)
        if convert and row_count > self._chunk_size:
            return None
        out = np.empty((row_count, *shape) if shape else row_count, dtype)
        if self._kernel.call(output_index, feature_matrix, out):
            return None
        return convert(out) if convert else out

    def score_rows(
        self, source: RowSource, output: OutputKind, threads: int, null_on_invalid: bool
    ) -> np.ndarray:
        """Return `output` for every row of `source`, using at most `threads` threads."""
        if source.row_count <= BLOCK_ROWS:
            result = self.try_single_call(source.encode_range(0, source.row_count), output, threads)
            if result is not None:
                return result
        return self._score_in_chunks(source, output, threads, null_on_invalid)

    def _score_in_chunks(
        self, source: RowSource, output: OutputKind, threads: int, null_on_invalid: bool
    ) -> np.ndarray:
        row_count = source.row_count
        _, shape, kernel_dtype, convert = self._formats.get(output) or _get_leaf_format(self.model)
        result_dtype = kernel_dtype
        if convert:
            result_dtype = convert(np.empty((0, *shape), kernel_dtype)).dtype
        result = np.empty((row_count, *shape), result_dtype)
        threads = max(min(threads, row_count // self._min_rows_per_thread), 1)
        chunk_size = self._choose_chunk_size(row_count, output, threads)

        def score_chunk(start: int) -> np.ndarray:
            """Fill one chunk of `result`, and return the indices of its invalid rows."""
            stop = min(start + chunk_size, row_count)
            feature_matrix = source.encode_range(start, stop)
            status = np.empty(stop - start, np.uint8)
            out = np.empty((stop - start, *shape), kernel_dtype) if convert else result[start:stop]
            if output == "leaves":
                self._kernel.find_leaves(feature_matrix, out.reshape(stop - start, -1), status)
            else:
                self._kernel.score_rows(feature_matrix, output, out, status)
            if convert:
                result[start:stop] = convert(out)
            invalid_rows = start + np.flatnonzero(status)
            if len(invalid_rows) and not null_on_invalid:
                raise _build_row_error(self.model, source, invalid_rows[0])
            return invalid_rows

        starts = range(0, row_count, chunk_size)
        if threads > 1:
            with ThreadPoolExecutor(threads) as pool:
                invalid_rows_by_chunk = list(pool.map(score_chunk, starts))
        else:
            invalid_rows_by_chunk = list(map(score_chunk, starts))
        if any(map(len, invalid_rows_by_chunk)):
            return self._set_nulls(result, np.concatenate(invalid_rows_by_chunk), output)
        return result

    def _choose_chunk_size(self, row_count: int, output: OutputKind, threads: int) -> int:
        """Return the rows per chunk: within the memory bound, and at most one thread's part."""
        if output == "leaves":
            max_size = _VALUES_PER_CHUNK // self._tree_count + 1
        else:
            max_size = self._chunk_size
        blocks_per_thread = ceil(row_count / (threads * BLOCK_ROWS))
        return max(min(max_size, blocks_per_thread * BLOCK_ROWS), 1)

    def _set_nulls(
        self, result: np.ndarray, invalid_rows: np.ndarray, output: OutputKind
    ) -> np.ndarray:
        """Mark the labels or leaves of `invalid_rows`. The kernel has set their scores to NaN."""
        if output == "leaves":
            result[invalid_rows] = -1
        elif output == "prediction" and self.model.classes:
            result = result.astype(object)
            result[invalid_rows] = None
        return result


def _build_output_format(model: Model, output: Output, output_index: int) -> _OutputFormat:
    width, metadata = model.outputs[output].width, model.metadata
    is_2d = output == "proba" or (output == "prediction" and metadata.has_column_output)
    shape = () if width == 1 and not is_2d else (width,)
    if output == "prediction" and model.classes:
        to_labels = model.classes[0].take if width == 1 else partial(_take_labels, model.classes)
        return _OutputFormat(output_index, shape, np.dtype(np.intc), to_labels)
    convert = None if metadata.dtype == FLOAT64 else partial(_cast_scores, metadata.dtype)
    return _OutputFormat(output_index, shape, FLOAT64, convert)


def _get_leaf_format(model: Model) -> _OutputFormat:
    return _OutputFormat(0, model.metadata.leaf_shape, np.dtype(np.intp), None)


def _take_labels(classes: tuple[np.ndarray, ...], class_indices: np.ndarray) -> np.ndarray:
    """Convert the class indices of a multi-output classifier to labels."""
    columns = [labels[indices] for labels, indices in zip(classes, class_indices.T, strict=True)]
    return np.stack(columns, axis=1)


def _cast_scores(dtype: np.dtype, scores: np.ndarray) -> np.ndarray:
    return scores.astype(dtype)


def _build_row_error(model: Model, source: RowSource, row_index: int) -> InvalidRowError:
    row = source.get_row(row_index)
    (feature_row,) = encode_rows(row, model)

    def get_input_value(index: int) -> Any:
        column = model.columns[index]
        (value,) = decode_column(feature_row[[index]], column).tolist()
        if column.is_string and value is not None:  # an unknown category cannot be decoded
            return np.asarray(row.data, dtype=object)[0, row.match_columns(model)[index]]
        return value

    return build_invalid_row_error(f"Row {row_index}", model, feature_row, get_input_value)
