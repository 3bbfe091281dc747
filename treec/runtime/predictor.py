"""scikit-learn's prediction methods on top of the C kernel.

rows ──▶ the ArrayScorer for their schema ──▶ feature matrix, in chunks ──▶ kernel ──▶ output
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treec.data.checks import check_rows
from treec.data.encoding import encode_columns, encode_rows
from treec.data.frames import Frame
from treec.data.rows import Rows
from treec.data.schema import InputSchema, get_column_type
from treec.ir.conditions import compute_offsets
from treec.ir.floats import FLOAT64
from treec.options import Options, ScoringOptions
from treec.runtime.array_scorer import ArrayScorer, OutputKind, RowSource
from treec.runtime.checks import check_unambiguous
from treec.runtime.variants import MAX_SCHEMAS, IrBuilder, Variants

_OPTIONAL_METHODS = ("predict_proba", "decision_function", "score_samples", "apply")
_MAX_EXAMPLE_ROWS = 1024


class Predictor:
    """Reproduces the source model's predictions, shapes and labels. `treec.native` creates it.

    It is thread-safe and picklable. It has `predict_proba`, `decision_function`, `score_samples`
    and `apply` only if the source model does.

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : numpy.ndarray
        The column names, if the source model stores them.
    classes_ : numpy.ndarray or list of numpy.ndarray
        The labels of a classifier, with one array for each output if it has several.
    """

    def __init__(
        self, estimator: Any, options: Options, scoring_options: ScoringOptions, build_ir: IrBuilder
    ) -> None:
        self._threads = scoring_options.threads
        self._null_on_invalid = scoring_options.null_on_invalid
        self._variants = Variants(estimator, options, build_ir, ArrayScorer)
        self._model = model = self._variants.model
        self._source_methods = {name for name in _OPTIONAL_METHODS if hasattr(estimator, name)}
        # For float arrays, which need at most a cast.
        self._scorer_by_dtype: dict[np.dtype, ArrayScorer] = {}
        # For frames: the index in the frame of each model column.
        self._indices_by_labels: dict[tuple[Any, ...], Sequence[int | None]] = {}
        self.n_features_in_ = len(model.columns)
        if model.naming == "stored":
            self.feature_names_in_ = np.array(model.names, dtype=object)
        if model.classes:
            classes = [labels.copy() for labels in model.classes]
            self.classes_ = classes[0] if len(classes) == 1 else classes

    def __repr__(self) -> str:
        return f"<treec predictor: {self._model.description}>"

    def predict(self, X: Any) -> np.ndarray:
        """Predict the label or value of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        numpy.ndarray
            The predictions, in the source model's shape and dtype.
        """
        return self._compute_output(X, "prediction")

    def predict_raw(self, X: Any) -> np.ndarray:
        """Compute the raw score of each row, before any link function.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input rows.

        Returns
        -------
        numpy.ndarray of shape (n_samples,) or (n_samples, n_scores)
            The raw scores.
        """
        return self._compute_output(X, "raw")

    @property
    def score_samples(self) -> Callable[[Any], Any]:
        """The method that returns each row's anomaly score."""
        return self._require_source_method("score_samples", self.predict_raw)

    @property
    def predict_proba(self) -> Callable[[Any], Any]:
        """The method that returns each row's class probabilities."""
        return self._require_source_method("predict_proba", self._predict_proba)

    @property
    def decision_function(self) -> Callable[[Any], Any]:
        """The method that returns each row's decision scores."""
        offset = self._model.metadata.offset
        return self._require_source_method(
            "decision_function", lambda X: self.predict_raw(X) - offset
        )

    @property
    def apply(self) -> Callable[[Any], Any]:
        """The method that returns each row's leaf index in every tree."""
        return self._require_source_method("apply", lambda X: self._compute_output(X, "leaves"))

    def _require_source_method(
        self, name: str, method: Callable[[Any], Any]
    ) -> Callable[[Any], Any]:
        """Return `method`, or raise AttributeError so that `hasattr` agrees with the source."""
        if name not in self._source_methods:
            raise AttributeError(f"The source model has no {name}, so neither has its predictor.")
        return method

    def _predict_proba(self, X: Any) -> np.ndarray | list[np.ndarray]:
        probabilities = self._compute_output(X, "proba")
        model = self._model
        if model.metadata.is_multilabel:
            return probabilities[:, 1::2]
        if len(model.classes) == 1:
            return probabilities
        class_counts = np.array([len(labels) for labels in model.classes])
        return np.split(probabilities, compute_offsets(class_counts)[1:], axis=1)

    def _compute_output(self, X: Any, output: OutputKind) -> np.ndarray:
        if type(X) is np.ndarray and X.ndim == 2:
            scorer = self._scorer_by_dtype.get(X.dtype)
            if scorer is not None:
                result = scorer.try_single_call(X, output, self._threads)
                if result is not None:
                    return result
        frame = Frame.from_data(X)
        if frame:
            scorer, source = self._prepare_frame(frame)
        else:
            scorer, source = self._prepare_rows(Rows.from_data(X))
        return scorer.score_rows(source, output, self._threads, self._null_on_invalid)

    def _prepare_frame(self, frame: Frame) -> tuple[ArrayScorer, RowSource]:
        indices = self._indices_by_labels.get(frame.labels)
        if indices is None:
            indices = Rows.from_data(frame.to_pandas(0, 0)).match_columns(self._model)
            if len(self._indices_by_labels) < MAX_SCHEMAS:
                self._indices_by_labels[frame.labels] = indices
        columns = [None if index is None else frame.get_column(index) for index in indices]
        # An absent column is one that the model does not use, so any type will do.
        column_types = [
            FLOAT64 if column is None else get_column_type(column) for column in columns
        ]

        def get_example() -> Rows:
            return Rows(frame.to_pandas(0, _MAX_EXAMPLE_ROWS), "frame", schema=frame.get_schema())

        schema = InputSchema(frame.container, tuple(column_types))
        scorer = self._variants.get_build(schema, get_example)
        model = scorer.model
        # The build for another dtype can use more columns, for example by adding an input check.
        if model.used_columns != self._model.used_columns:
            Rows.from_data(frame.to_pandas(0, 0)).find_required_columns(model)
        used_columns: list[Any] = [columns[index] for index in model.used_columns]

        def encode_range(start: int, stop: int) -> np.ndarray:
            if stop - start == frame.row_count:
                slices = used_columns
            else:
                slices = [column[start:stop] for column in used_columns]
            return encode_columns(slices, stop - start, model, model.precision, start)

        def get_row(index: int) -> Rows:
            return Rows.from_data(frame.to_pandas(index, index + 1))

        return scorer, RowSource(frame.row_count, encode_range, get_row)

    def _prepare_rows(self, rows: Rows) -> tuple[ArrayScorer, RowSource]:
        scorer = self._get_scorer(rows)
        model = scorer.model
        check_rows(rows, model)
        if rows.is_untyped:
            rows = rows.select_model_columns(model)
        is_array = rows.layout == "array" and rows.original is None
        if is_array and scorer.can_skip_encoding(rows.data.dtype):
            self._scorer_by_dtype[rows.data.dtype] = scorer

        def encode_range(start: int, stop: int) -> np.ndarray:
            chunk = rows if stop - start == len(rows) else rows[start:stop]
            return encode_rows(chunk, model, model.precision, start)

        return scorer, RowSource(len(rows), encode_range, lambda index: rows[index : index + 1])

    def _get_scorer(self, rows: Rows) -> ArrayScorer:
        indices = rows.match_columns(self._model)
        if rows.is_untyped:  # a text file records no dtypes
            check_unambiguous(self._model)
            assert self._variants.initial_build is not None
            return self._variants.initial_build
        schema = rows.get_schema()
        column_types = [
            FLOAT64 if index is None else schema.column_types[index] for index in indices
        ]
        schema = InputSchema(schema.container, tuple(column_types))
        return self._variants.get_build(schema, lambda: rows[:_MAX_EXAMPLE_ROWS])
