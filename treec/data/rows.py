"""A uniform view of the input data: a DataFrame, an array, a sparse matrix or a file."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from treec.data import matching, parsing
from treec.data.frames import Frame
from treec.data.schema import (
    DEFAULT_CONTAINERS,
    NULL_VALUES,
    OBJECT,
    ColumnType,
    Container,
    InputSchema,
    find_null_masks,
    is_arrow_frame,
)
from treec.data.table_files import open_table
from treec.data.tables import Table
from treec.errors import InvalidDataError
from treec.ir import Column, Model
from treec.ir.floats import cast
from treec.ir.model import Layout, Naming, NullMarker
from treec.options import TableOptions

_MAX_FIRST_VALUES = 10_000


@dataclass(frozen=True)
class Rows:
    data: Any
    layout: Layout
    is_untyped: bool = False  # every value is still a string, as in a CSV file
    table: Table | None = None  # the file that the rows come from
    original: Any = None  # the caller's object, if `data` is a conversion of it
    schema: InputSchema | None = None  # of all the rows, if `data` does not show it
    is_sample: bool = False  # the model must also fit later rows, with other null markers
    more_values: "Rows | None" = None  # other rows, which may hold categories that these lack

    @staticmethod
    def from_data(data: Any, table_options: TableOptions | None = None) -> "Rows":
        if isinstance(data, Rows):
            return data
        if isinstance(data, str | os.PathLike):
            table = open_table(data, table_options)
            return Rows.from_table(table, table.read_frame())
        if isinstance(data, pd.DataFrame):
            return Rows(data, "frame")
        if sparse.issparse(data):
            container: Container = "csc" if data.format == "csc" else "csr"
            schema = InputSchema(container, (data.dtype,) * data.shape[-1])
            return Rows(_convert_to_csr(data), "sparse", original=data, schema=schema)
        if frame := Frame.from_data(data):
            return Rows(frame.to_pandas(), "frame", original=data, schema=frame.get_schema())
        matrix = _convert_to_matrix(data)
        if isinstance(data, list | tuple):
            schema = InputSchema("list", (matrix.dtype,) * matrix.shape[1])
            return Rows(matrix, "array", original=data, schema=schema)
        return Rows(matrix, "array")

    @staticmethod
    def from_table(table: Table, frame: pd.DataFrame) -> "Rows":
        schema = table.get_schema(frame.columns)
        return Rows(frame, "frame", table.is_untyped, table, schema=schema, is_sample=True)

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        data = self.data.iloc[rows] if self.layout == "frame" else self.data[rows]
        return replace(self, data=data, original=None, schema=self.get_schema())

    def get_schema(self) -> InputSchema:
        """Return the schema of all columns. That of a text file is irrelevant."""
        if self.schema is not None:
            return self.schema
        if self.layout == "frame":
            return Frame.from_data(self.data).get_schema()  # type: ignore[union-attr]
        return InputSchema(DEFAULT_CONTAINERS[self.layout], (self.data.dtype,) * self.data.shape[1])

    @property
    def keeps_null_markers(self) -> bool:
        """Whether None and NaN in `data` are the caller's own, and not a conversion's."""
        return self.table is None and not (self.schema and is_arrow_frame(self.schema))

    def describe_row(self, row: int) -> str:
        """Return how a message refers to the row at position `row`."""
        return self.table.describe_row(self.data.index[row]) if self.table else f"Row {row}"

    def _get_input_columns(self) -> matching.InputColumns:
        labels = list(self.data.columns) if self.layout == "frame" else None
        column_count = self.data.shape[1]
        if self.table is not None:
            column_count -= len(self.table.index_names.intersection(labels or ()))
        return matching.InputColumns(labels, column_count, self.table is not None)

    @property
    def names(self) -> list[str]:
        """The column labels if all are strings, or else an empty list."""
        return self._get_input_columns().names if self.layout == "frame" else []

    def find_column_indices(self, names: Sequence[str], naming: Naming) -> Sequence[int | None]:
        """Return the index of each of a model's column `names`, or None for one that is absent."""
        return matching.find_column_indices(self._get_input_columns(), names, naming)

    def find_named_column(self, name: str, purpose: str) -> int:
        """Return the index of a column that the user named. `purpose` is for the error message."""
        return matching.find_named_column(self._get_input_columns(), name, purpose)

    def match_columns(self, model: Model) -> Sequence[int | None]:
        """Return the index of each model column, and check that the source model reads the same."""
        columns = self._get_input_columns()
        indices = matching.find_required_columns(columns, model)
        matching.check_column_order(columns, indices, model)
        return indices

    def find_required_columns(self, model: Model) -> Sequence[int | None]:
        """Return the index of each model column. Raise if a used column is absent."""
        return matching.find_required_columns(self._get_input_columns(), model)

    def get_column_types(self, names: Sequence[str], naming: Naming) -> dict[int, ColumnType]:
        """Return the type of each model column that is present."""
        indices = self.find_column_indices(names, naming)
        if self.is_untyped:
            return {}
        column_types = self.get_schema().column_types
        return {i: column_types[index] for i, index in enumerate(indices) if index is not None}

    def find_null_marker(self, index: int) -> NullMarker | None:
        """Return the marker that all nulls in an object column have, if there is one."""
        if self.is_sample:
            return None
        values = np.asarray(self._get_column(index), dtype=OBJECT)
        markers = [marker for marker, mask in find_null_masks(values).items() if mask.any()]
        return markers[0] if len(markers) == 1 else None

    def get_first_values(self, index: int | None) -> list[Any]:
        """Return the first values of a column, with NaN for a null."""
        if index is None or self.layout == "sparse":
            return []
        values = np.asarray(self._get_column(index)[:_MAX_FIRST_VALUES], dtype=OBJECT)
        is_null = pd.isna(values)
        if self.is_untyped and self.table:
            is_null |= np.isin(values, list(parsing.get_na_values(self.table)))
        return list(np.where(is_null, np.nan, values).tolist())

    def _get_column(self, index: int) -> Any:
        return self.data.iloc[:, index].array if self.layout == "frame" else self.data[:, index]

    def get_unique_values(self, index: int | None) -> list[Any]:
        """Return a column's unique values. A text file gives integers if all parse as such."""
        if index is None or self.layout == "sparse":
            return []
        column = self.data.iloc[:, index] if self.layout == "frame" else self.data[:, index]
        if isinstance(column.dtype, pd.CategoricalDtype):
            return list(column.cat.categories.tolist())
        values: list[Any] = pd.unique(column).tolist()
        if not self.is_untyped:
            return values
        if all(re.fullmatch(r"\s*(0|-?[1-9][0-9]*)\s*", text) for text in values):
            return list(map(int, values))
        return [*values, *map(parsing.normalize_string, values)]

    def select_model_columns(self, model: Model) -> "Rows":
        """Return only the model's columns, in its order. A text file's strings are parsed."""
        indices = self.match_columns(model)
        if self.layout != "frame":
            return self
        columns = {
            i: self.data.iloc[:, index] for i, index in enumerate(indices) if index is not None
        }
        if self.is_untyped:
            columns = self._parse_columns({i: columns[i] for i in model.used_columns}, model)
        elif not self.keeps_null_markers:
            columns = {i: _restore_nulls(values, model.columns[i]) for i, values in columns.items()}
        for index, column in enumerate(model.columns):
            if index not in columns:  # the column is unused, so its values do not matter
                fill_value = column.unknown_category if column.is_string else 0.0
                columns[index] = pd.Series(fill_value, self.data.index)
        frame = pd.concat([columns[index] for index in range(len(indices))], axis=1)
        return Rows(frame.set_axis(model.names, axis=1), "frame", table=self.table)

    def _parse_columns(self, columns: dict[int, pd.Series], model: Model) -> dict[int, pd.Series]:
        """Parse `columns` as the source model takes them: numbers, or strings of object dtype."""
        assert self.table is not None
        numeric_indices = [index for index in columns if not model.columns[index].is_string]
        numbers = parsing.parse_numeric_series(
            [columns[index] for index in numeric_indices], self.table
        )
        parsed = {
            index: pd.Series(_cast_to_column_dtype(values, model.columns[index]), self.data.index)
            for index, values in zip(numeric_indices, numbers, strict=True)
        }
        for index in columns.keys() - parsed.keys():
            column = model.columns[index]
            categorical = parsing.parse_categorical(columns[index], column, self.table)
            # The code of a missing value is -1, which selects the null marker.
            categories = np.array(
                [*categorical.categories, NULL_VALUES[column.null_marker]], OBJECT
            )
            parsed[index] = pd.Series(categories[categorical.codes], self.data.index, OBJECT)
        return parsed


def _restore_nulls(values: pd.Series, column: Column) -> pd.Series:
    """Give an object or string column the null marker for which the model was read."""
    if values.dtype.kind != "O" or isinstance(values.dtype, pd.CategoricalDtype):
        return values
    objects = np.where(values.isna(), NULL_VALUES[column.null_marker], values.astype(OBJECT))
    return pd.Series(objects, values.index, OBJECT)


def _convert_to_csr(matrix: Any) -> Any:
    csr = matrix.tocsr()
    if not csr.has_canonical_format:
        canonical = csr.copy()
        canonical.sum_duplicates()
        if canonical.nnz != csr.nnz:
            raise InvalidDataError(
                "The sparse matrix stores some entries twice, and a model may read either or "
                "their sum. Call sum_duplicates() first."
            )
    return csr


def _cast_to_column_dtype(numbers: np.ndarray, column: Column) -> Any:
    """Cast `numbers` to the column's precision, or to integers if the model was fitted on those."""
    non_missing = numbers[~np.isnan(numbers)]
    if (
        column.dtype.kind != "i"
        or not (np.abs(non_missing) < 2**53).all()
        or (non_missing % 1).any()
    ):
        return cast(numbers, column.precision)
    if len(non_missing) == len(numbers):
        return numbers.astype(np.int64)
    return pd.array(numbers, "Int64").to_numpy(object, na_value=np.nan)


def _convert_to_matrix(data: Any) -> np.ndarray:
    try:
        matrix = np.asarray(data)
    except ValueError:
        raise InvalidDataError("The rows differ in length. Give every row every column.") from None
    if (
        matrix.dtype.kind == "U"
    ):  # numpy turns a list's numbers into strings if any value is a string
        matrix = np.array(data, dtype=object)
    if matrix.ndim != 2:
        raise InvalidDataError(
            f"The data must have two dimensions, rows and columns, but has {matrix.ndim}. "
            "Pass one row as [row]."
        )
    if np.ma.is_masked(data):
        raise InvalidDataError("The data is a masked array. Fill the masked values with NaN.")
    return matrix
