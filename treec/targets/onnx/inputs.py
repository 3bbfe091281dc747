"""The graph's inputs, and the feature matrix that is built from them."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from treec.errors import InvalidOptionError
from treec.ir import Column, Model
from treec.ir.floats import FLOAT32
from treec.options import Options
from treec.targets.onnx.graph import ML_DOMAIN, GraphBuilder, make_value_info
from treec.utils.option_names import format_option


def has_matrix_input(model: Model) -> bool:
    """Return whether the graph takes a single matrix, rather than one input per column."""
    return model.layout != "frame" and not any(column.is_string for column in model.columns)


def select_input_columns(model: Model, options: Options) -> list[int]:
    """Return the indices of the graph's input columns: at least one, to provide the row count."""
    if has_matrix_input(model) or options.skl2onnx_io:
        return list(range(len(model.columns)))
    return model.used_columns or [0]


def get_input_dtype(column: Column) -> np.dtype:
    return column.dtype if column.is_string or column.dtype.kind != "O" else column.precision


def list_category_codes(column: Column) -> np.ndarray:
    """Return the code of each category, then that of an unknown category, then NaN for missing."""
    return np.append(np.arange(len(column.codes) + 1.0), np.nan)


class GraphInputs:
    """Declares the inputs of `graph`, and converts them to numeric features."""

    def __init__(self, graph: GraphBuilder, model: Model, options: Options) -> None:
        self._graph = graph
        self._model = model
        self._missing_text = options.missing_text
        self.columns = select_input_columns(model, options)
        if has_matrix_input(model):
            self._matrix = graph.names.allocate("X")
            self._matrix_dtype = np.result_type(*map(get_input_dtype, model.columns))
            graph.inputs.append(
                make_value_info(self._matrix, self._matrix_dtype, None, len(self.columns))
            )
            return
        self._input_names = {}
        for index in self.columns:
            column = model.columns[index]
            name = column.name
            if options.skl2onnx_io:
                name = _make_skl2onnx_name(name, graph, options)
            self._input_names[index] = name = graph.names.allocate(name)
            graph.inputs.append(make_value_info(name, get_input_dtype(column), None, 1))

    def add_matrix(self, columns: Collection[int], dtype: np.dtype) -> tuple[str, list[int]]:
        """Return a matrix that includes `columns`, and its column order. Strings become codes."""
        graph = self._graph

        def convert_dtype(tensor: str, source_dtype: np.dtype) -> str:
            return tensor if source_dtype == dtype else graph.add_cast(tensor, dtype)

        if has_matrix_input(self._model):
            return convert_dtype(self._matrix, self._matrix_dtype), self.columns
        groups: dict[np.dtype, dict[int, str]] = {}  # dtype → column index → tensor
        for index in sorted(columns):
            column = self._model.columns[index]
            if column.is_string:
                codes = self.encode_categories(index, list_category_codes(column).tolist())
                groups.setdefault(FLOAT32, {})[index] = codes
            else:
                groups.setdefault(get_input_dtype(column), {})[index] = self._input_names[index]
        submatrices = [graph.add_concat(list(group.values())) for group in groups.values()]
        matrix = graph.add_concat(list(map(convert_dtype, submatrices, groups)))
        return matrix, [index for group in groups.values() for index in group]

    def encode_categories(self, index: int, values: Sequence[float]) -> str:
        """Map string column `index` to `values`, which align with `list_category_codes`."""
        column = self._model.columns[index]
        if self._missing_text in column.codes:
            raise InvalidOptionError(
                f"The ONNX graph reads {self._missing_text!r} as a missing value, but that is a "
                f"category of column {column.name!r}. "
                f"Set another marker with {format_option('missing_text')}."
            )
        *category_values, unknown_value, missing_value = values
        keys = [*column.codes, self._missing_text]
        full_mapping = dict(zip(keys, [*category_values, missing_value], strict=True))
        mapping = {key: value for key, value in full_mapping.items() if value != unknown_value}
        mapping = mapping or full_mapping  # LabelEncoder needs at least one key
        type_name = "float" if isinstance(unknown_value, float) else "int64"
        attributes: dict[str, Any] = {
            "keys_strings": list(mapping),
            f"values_{type_name}s": list(mapping.values()),
            f"default_{type_name}": unknown_value,
        }
        return self._graph.add_node(
            "LabelEncoder", self._input_names[index], domain=ML_DOMAIN, **attributes
        )


def _make_skl2onnx_name(name: str, graph: GraphBuilder, options: Options) -> str:
    """Return skl2onnx's input name for a column. Up to 1.20, it replaces some characters."""
    stem = name if options.keep_names else re.sub(r"^(?=[0-9])|[^\w+]", "_", name)
    candidate, suffix = stem, 0
    while candidate in graph.names:
        suffix += 1
        candidate = f"{stem}{suffix}"
    return candidate
