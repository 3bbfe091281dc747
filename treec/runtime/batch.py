"""Streams a table through the native kernel, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from treec.data.batches import Batch, BatchStream
from treec.data.writing import decode_dictionary
from treec.errors import InvalidRowError
from treec.ir import Model
from treec.options import Options, ScoringOptions
from treec.runtime.arrow_scorer import ArrowScorer
from treec.runtime.checks import build_invalid_row_error
from treec.targets.common.summary import describe_invalid_value
from treec.targets.sql.dialects import DIALECTS
from treec.targets.sql.naming import list_result_names
from treec.utils.progress import ProgressCallback

EncodedBatch = TypeVar("EncodedBatch")


class StreamScorer:
    """Scores a stream once. `row_count` and `notes` are final after the last batch."""

    def __init__(
        self,
        model: Model,
        stream: BatchStream,
        options: Options,
        scoring_options: ScoringOptions,
        report_progress: ProgressCallback,
    ) -> None:
        self._model = model
        self._stream = stream
        self._threads = scoring_options.threads
        self._report_progress = report_progress
        self._kept_columns = list(dict.fromkeys(options.keep))
        stream.match_columns(model)
        options = replace(options, keep=self._kept_columns)
        self.column_names = [
            *self._kept_columns,
            *list_result_names(model, options, DIALECTS["duckdb"]),
        ]
        self._scorer = ArrowScorer(model, options, scoring_options.null_on_invalid)
        self.row_count = 0
        self._invalid_row_counts: list[int] = []  # a list, since appending is thread-safe

    @property
    def notes(self) -> list[str]:
        notes = [*self._model.assumptions, *self._stream.notes]
        invalid_row_count = sum(self._invalid_row_counts)
        if invalid_row_count:
            notes.append(f"The results are null for {invalid_row_count:,} invalid row(s).")
        return notes

    def score_to_frame(self) -> pd.DataFrame:
        """Score every batch, and return the results as one DataFrame."""

        def to_table(columns: list[pa.Array]) -> pa.Table:
            return pa.table(list(map(decode_dictionary, columns)), self.column_names)

        tables = self.score_batches(to_table)
        return pa.concat_tables(tables, promote_options="default").to_pandas()

    def score_batches(
        self, encode: Callable[[list[pa.Array]], EncodedBatch]
    ) -> Iterator[EncodedBatch]:
        """Yield `encode(columns)` for each batch, in input order.

        The calling thread reads, while the worker threads score and encode.
        """
        model, stream = self._model, self._stream

        def score_and_encode(batch: Batch, feature_matrix: np.ndarray) -> EncodedBatch:
            return encode(self._score_batch(batch, feature_matrix))

        pending: deque[Future[EncodedBatch]] = deque()
        with ThreadPoolExecutor(self._threads) as pool:
            for batch in stream.iter_batches(
                model, self._kept_columns, len(self._scorer.result_types)
            ):
                feature_matrix = stream.encode_batch(batch, model, model.precision)
                pending.append(pool.submit(score_and_encode, batch, feature_matrix))
                self.row_count += len(feature_matrix)
                self._report_progress(batch.fraction_read)
                if len(pending) > self._threads:
                    yield pending.popleft().result()
            for future in pending:
                yield future.result()

    def _score_batch(self, batch: Batch, feature_matrix: np.ndarray) -> list[pa.Array]:
        def build_error(row_index: int) -> InvalidRowError:
            feature_row = feature_matrix[row_index]
            location = self._stream.describe_row(batch.row_indices[row_index])
            get_input_value = _make_value_getter(batch, row_index, self._model, feature_row)
            return build_invalid_row_error(location, self._model, feature_row, get_input_value)

        results = self._scorer.score_matrix(feature_matrix, build_error)
        if results[0].null_count:
            self._invalid_row_counts.append(results[0].null_count)
        if len(self._model.forest.roots) == 1:
            # One tree has few distinct outputs, and formatting a number is the slowest step.
            results = [column.dictionary_encode() for column in results]
        return [*batch.kept_columns, *results]


def describe_invalid_row(
    stream: BatchStream, batch: Batch, row_index: int, model: Model, feature_row: np.ndarray
) -> str:
    """Return a sentence that says which input check a row of `batch` fails."""
    location = stream.describe_row(batch.row_indices[row_index])
    get_input_value = _make_value_getter(batch, row_index, model, feature_row)
    return describe_invalid_value(location, model, feature_row, get_input_value)


def _make_value_getter(
    batch: Batch, row_index: int, model: Model, feature_row: np.ndarray
) -> Callable[[int], Any]:
    """Return a function from a model column's index to the row's value before encoding."""
    return lambda index: batch.get_input_value(row_index, index, model, feature_row[index])
