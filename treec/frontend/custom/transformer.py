"""Wraps a custom transformer as one function per column, which is the form that folding calls."""

import warnings
from collections.abc import Iterator, Sequence
from numbers import Real
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from treec.errors import TreecError, UnsupportedModelError
from treec.frontend.folding.transforms import (
    OBJECT,
    SymbolicMatrix,
    UnsupportedPreprocessingError,
    to_float64,
)
from treec.frontend.registry import iter_nested_objects
from treec.ir.floats import FLOAT32, FLOAT64, cast
from treec.ir.model import Layout
from treec.utils.option_names import format_option

_MAX_CONSTANTS = 2000


class CustomTransformer:
    def __init__(
        self,
        step: Any,
        matrix: SymbolicMatrix,
        names: Sequence[str],
        special_values: Sequence[list[Any]],
        example_values: Sequence[list[Any]],
    ) -> None:
        """Wrap `step`, and call it once to find the layout and dtypes of its output.

        Per column, `special_values` are those declared in `levels`, and `example_values` are those
        in the example.
        """
        self._step = step
        self._matrix = matrix
        self._labels = list(names) if all(names) else range(len(names))
        self.constants = list(dict.fromkeys(_iter_constants(step)))[:_MAX_CONSTANTS]
        self.columns = [
            CustomColumn(
                self,
                index,
                name,
                matrix.dtypes[index],
                special_values[index],
                example_values[index],
            )
            for index, name in enumerate(names)
        ]
        baseline_row = [column.baseline_value for column in self.columns]
        X = self._build_input(
            [np.array([value] * 2, OBJECT) for value in baseline_row], keep_integers=True
        )
        X_original = X.copy()
        try:
            output = self._call_step(X)
        except Exception as error:
            raise UnsupportedModelError(
                f"The step fails on the row {baseline_row} ({type(error).__name__}: {error}). "
                f"Give some training rows with {format_option('example')}."
            ) from error
        if not isinstance(output, pd.DataFrame | np.ndarray) or output.shape != X.shape:
            raise UnsupportedModelError(
                "A registered step must return an array or a pandas DataFrame, with one column "
                "for each input column."
            )
        self.modifies_input = output is X or np.shares_memory(output, X)
        self.modifies_input |= not pd.DataFrame(X_original).equals(pd.DataFrame(X))
        self.output_layout: Layout = "frame" if isinstance(output, pd.DataFrame) else "array"
        frame = pd.DataFrame(output, dtype=None if self.output_layout == "frame" else output.dtype)
        self.output_dtypes = [
            dtype if isinstance(dtype, np.dtype) else OBJECT for dtype in frame.dtypes
        ]
        for column, name in zip(self.columns, frame.columns, strict=True):
            column.output_name = name if isinstance(name, str) else ""

    def transform_columns(
        self, columns: Sequence[np.ndarray], *, keep_integers: bool, selection: slice = slice(None)
    ) -> np.ndarray:
        """Return the output columns in `selection`, as floats if they are numeric, else objects."""
        output = self._call_step(self._build_input(columns, keep_integers))
        expected_shape = (len(columns[0]), len(columns))
        if output.shape != expected_shape:
            raise UnsupportedPreprocessingError(
                f"The step returns shape {output.shape} for an input of shape {expected_shape}, "
                "so it cannot be folded. Make it keep every row and column."
            )
        indexer = output.iloc if self.output_layout == "frame" else output
        values = np.asarray(indexer[:, selection])
        if values.dtype.kind in "biuf":
            return values.astype(FLOAT64)
        return np.where(pd.isna(values), np.nan, values.astype(OBJECT))

    def _build_input(self, columns: Sequence[np.ndarray], keep_integers: bool) -> Any:
        """Return the step's input. Integer columns become float64 unless `keep_integers`."""
        dtypes = []
        for column in self.columns:
            if column.is_string:
                dtypes.append(OBJECT)
            elif column.is_integer and not keep_integers:
                dtypes.append(FLOAT64)
            else:
                dtypes.append(column.input_dtype)
        if self._matrix.layout != "frame":
            common_dtype = np.result_type(*dtypes)
            return np.array([cast(values, common_dtype) for values in columns]).T
        series = [
            pd.Series(cast(values, dtype), dtype=dtype)
            for values, dtype in zip(columns, dtypes, strict=True)
        ]
        return pd.DataFrame(dict(enumerate(series))).set_axis(self._labels, axis=1)

    def _call_step(self, X: Any) -> Any:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return self._step.transform(X)


class CustomColumn:
    """One column of a custom transformer, with the other columns held at their baseline values."""

    def __init__(
        self,
        transformer: CustomTransformer,
        index: int,
        name: str,
        dtype: np.dtype,
        special_values: list[Any],
        example_values: list[Any],
    ) -> None:
        self.transformer = transformer
        self._index = index
        self.description = f"column {name or index!r}"
        self.output_name = ""
        self.is_string = any(isinstance(value, str) for value in example_values or special_values)
        self.is_integer = dtype.kind in "iub"
        self.input_dtype = dtype
        self.float_dtype = FLOAT32 if dtype == FLOAT32 else FLOAT64
        self.special_values = self.select_compatible(special_values)
        self.example_values = self.select_compatible(example_values)
        self.baseline_value = [*self.example_values, *self.special_values, 1.0][0]
        self._rejected_values: list[Any] = []

    def select_compatible(self, values: Sequence[Any]) -> list[Any]:
        """Return those of `values` that this column can hold, in its dtype."""
        if self.is_string:
            return [str(value) for value in values if isinstance(value, str)]
        numbers = [value for value in values if not isinstance(value, str)]
        return list(cast(np.array(numbers, FLOAT64), self.float_dtype).tolist())

    def __call__(self, values: np.ndarray) -> np.ndarray:
        outputs, _ = self.evaluate(values)
        if outputs.dtype != OBJECT or not any(isinstance(value, str) for value in outputs):
            return outputs.astype(FLOAT64)
        if not self.is_string:
            raise UnsupportedPreprocessingError(
                f"The step converts the numbers of {self.description} into strings. "
                "Make it return numbers."
            )
        return outputs

    def is_rejected(self, values: np.ndarray) -> np.ndarray:
        """Return the mask of the values on which the step raises."""
        return self.evaluate(values)[1]

    def evaluate(
        self, values: np.ndarray, keep_integers: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the output for each value, and whether the step raises on it, which gives NaN."""
        values = np.asarray(values, OBJECT) if self.is_string else to_float64(np.asarray(values))
        outputs = np.full(len(values), np.nan)
        is_rejected = pd.Index(values, dtype=values.dtype).isin(self._rejected_values)
        batches = [np.flatnonzero(~is_rejected)]
        while batches:
            batch = batches.pop()
            if not batch.size:
                continue
            columns = [
                np.full(len(batch), column.baseline_value, OBJECT if column.is_string else FLOAT64)
                for column in self.transformer.columns
            ]
            columns[self._index] = values[batch]
            selection = slice(self._index, self._index + 1)
            try:
                batch_outputs = self.transformer.transform_columns(
                    columns, keep_integers=keep_integers, selection=selection
                )[:, 0]
                outputs = outputs.astype(np.result_type(outputs, batch_outputs), copy=False)
                outputs[batch] = batch_outputs
            except TreecError:
                raise
            except Exception:  # the user's code may reject a value with any exception
                if len(batch) > 1:
                    batches += np.array_split(batch, 2)
                else:
                    is_rejected[batch] = True
                    self._rejected_values += values[batch].tolist()
        return outputs, is_rejected


def _iter_constants(step: Any) -> Iterator[Any]:
    """Yield the strings and numbers in the state and code of `step`: likely special values."""
    stack: list[Any] = [vars(nested).values() for nested in iter_nested_objects(step)]
    functions: list[Any] = [getattr(step, "func", None), *vars(type(step)).values()]
    for function in functions:
        if hasattr(function, "__code__"):
            function = getattr(function, "__wrapped__", function)
            stack.append(function.__code__)
            stack += [function.__globals__.get(name) for name in function.__code__.co_names]
            stack += [cell.cell_contents for cell in function.__closure__ or ()]
    visited = {}  # holds the objects, so that their IDs are not reused
    while stack:
        value = stack.pop()
        if isinstance(value, str | Real):
            yield value
        elif id(value) not in visited:
            visited[id(value)] = value
            if isinstance(value, CodeType):
                stack += value.co_consts
            elif isinstance(value, dict | pd.Series):
                stack += [item for pair in value.items() for item in pair][:_MAX_CONSTANTS]
            elif isinstance(value, np.ndarray | pd.Index):
                stack += np.ravel(value)[:_MAX_CONSTANTS].tolist()
            elif isinstance(value, set | frozenset):
                stack += sorted(value, key=repr)
            elif isinstance(value, list | tuple | type({}.values())):
                stack += value
