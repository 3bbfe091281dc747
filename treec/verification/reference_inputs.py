"""The forms in which rows can be passed to the source model, the caller's own object first."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from treec.data.rows import Rows
from treec.data.schema import ExtensionType, build_container, get_storage_dtype, is_arrow_frame
from treec.ir import Model

# Maps row indices to a copy of those rows, since a step with copy=False writes into its input.
SelectRows = Callable[[np.ndarray], Any]


def list_source_inputs(rows: Rows, model: Model) -> list[SelectRows]:
    """Return the caller's own object, and then increasingly converted forms of it.

    The converted forms are for rows that treec accepts and the source does not: a file, other
    columns than in training, or strings where a booster needs pandas categories.
    """
    metadata = model.metadata
    inputs: list[SelectRows] = []
    get_adapted_rows = cache(
        lambda: _mask_missing(rows.select_model_columns(model), metadata.missing)
    )
    original = rows.data if rows.original is None else rows.original
    if rows.table is None and metadata.missing is None and not _is_in_training_format(rows, model):
        inputs.append(partial(_select_rows, original))
    if is_arrow_frame(metadata.schema) and not (rows.is_untyped or metadata.categories):
        inputs.append(lambda indices: _to_arrow_frame(get_adapted_rows()[indices], model))
    if metadata.missing is not None and rows.layout == "array":
        inputs.append(lambda indices: _select_rows(get_adapted_rows().data, indices))
    extension_indices = _find_numeric_extension_columns(model)
    if not (extension_indices and is_arrow_frame(metadata.schema)):
        inputs.append(lambda indices: _to_training_format(get_adapted_rows()[indices], model))
    if extension_indices:
        get_widened_rows = cache(lambda: _widen_columns(get_adapted_rows(), extension_indices))
        inputs.append(lambda indices: _to_training_format(get_widened_rows()[indices], model))
    return inputs


def _find_numeric_extension_columns(model: Model) -> list[int]:
    """Return the Arrow, Polars and nullable columns that scikit-learn scales in float64."""
    return [
        index
        for index, column_type in enumerate(model.metadata.schema.column_types)
        if isinstance(column_type, ExtensionType)
        and not column_type.is_categorical
        and get_storage_dtype(column_type).kind in ("fiub" if column_type.uses_na else "f")
    ]


def _widen_columns(rows: Rows, indices: list[int]) -> Rows:
    """Convert columns to float64, for a step that rejects their container or pd.NA."""
    if rows.layout != "frame":
        return rows
    frame = rows.data.copy()
    for index in indices:
        values = frame.iloc[:, index]
        if values.dtype != object:
            frame.isetitem(index, values.to_numpy(np.float64, na_value=np.nan))
    return replace(rows, data=frame)


def _is_in_training_format(rows: Rows, model: Model) -> bool:
    """Return whether the next form equals the caller's object, which saves one attempt."""
    metadata = model.metadata
    if rows.original is not None or metadata.categories or is_arrow_frame(metadata.schema):
        return False
    if rows.layout == "array":
        return model.layout != "frame"
    is_default_index = isinstance(rows.data.index, pd.RangeIndex)
    return is_default_index and list(rows.data.columns) == model.names


def _select_rows(data: Any, indices: np.ndarray) -> Any:
    if isinstance(data, pd.DataFrame):
        return data.iloc[indices].copy()
    if sparse.issparse(data):
        return data.tocsr()[indices].asformat(data.format)
    if isinstance(data, list | tuple):
        return [data[index] for index in indices]
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.take(indices)
    return data[indices]


def _mask_missing(rows: Rows, missing: float | None) -> Rows:
    """Replace the value of the `missing` option with NaN."""
    if missing is None:
        return rows
    if rows.layout == "frame":
        return replace(rows, data=rows.data.mask(rows.data == missing))
    data = rows.data.toarray() if rows.layout == "sparse" else rows.data
    return Rows(np.where(data == missing, np.nan, data), "array")


def _to_arrow_frame(rows: Rows, model: Model) -> Any:
    columns = [np.asarray(values) for _, values in rows.data.items()]
    return build_container(model.metadata.schema, columns, model.names)


def _to_training_format(rows: Rows, model: Model) -> Any:
    data = rows.data.copy()
    if rows.layout == "frame":
        data = data.reset_index(drop=True)
    elif rows.layout == "array" and (model.naming, model.layout) == ("stored", "frame"):
        data = pd.DataFrame(data, columns=model.names, dtype=data.dtype)
    for index, categories in model.metadata.categories.items():
        data.isetitem(index, _to_categorical(data.iloc[:, index], categories))
    return data


def _to_categorical(values: pd.Series, categories: list[Any]) -> pd.Categorical:
    """Return the values in their training dtype, with an unknown category only if it occurs."""
    object_values = values.astype(object)
    unknown = (
        object_values[object_values.notna() & ~object_values.isin(categories)].unique().tolist()
    )
    return pd.Categorical(object_values, categories=[*categories, *unknown])
