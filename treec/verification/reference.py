"""Compute the source model's predictions, which are the expected values of every comparison."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import joblib
import numpy as np

from treec.data.encoding import decode_column
from treec.data.rows import Rows
from treec.data.schema import (
    NULL_VALUES,
    OBJECT,
    InputSchema,
    build_container,
    get_storage_dtype,
    get_value_dtype,
    is_decimal_type,
)
from treec.errors import SelfCheckError, TreecError, summarize_error
from treec.ir import Model
from treec.ir.floats import FLOAT64
from treec.ir.model import Output
from treec.verification.reference_inputs import SelectRows, list_source_inputs
from treec.verification.runners.outputs import OutputBatch

_INPUT_TEST_ROW_COUNT = 256  # rows on which each form of the input is tried
_MAX_UNEXPECTED_FAILURES = 20  # rows that the IR accepts and the source model rejects
_METHOD_NAMES: dict[Output, str] = {"prediction": "predict", "proba": "predict_proba", "raw": "raw"}


class ReferenceModel(NamedTuple):
    """The source model, against which the IR and generated code are compared."""

    estimator: Any
    predict_raw: Callable[[Any], Any] | None  # None if it has no method for the raw score


def build_source_rows(model: Model, feature_matrix: np.ndarray) -> Rows:
    """Return `feature_matrix` in the container and dtypes that the source model is called with."""
    schema = model.metadata.schema
    if model.metadata.categories:  # only pandas can hold the training categories
        schema = InputSchema("pandas", tuple(column.dtype for column in model.columns))
    elif any(not column.is_string and column.null_marker == "None" for column in model.columns):
        schema = _replace_decimals(schema)
    columns = []
    for values, column, column_type in zip(
        feature_matrix.T, model.columns, schema.column_types, strict=True
    ):
        if get_storage_dtype(column_type) == OBJECT:
            null = NULL_VALUES[column.null_marker]
            values = np.where(np.isnan(values), null, decode_column(values, column).astype(OBJECT))
        columns.append(values)
    return Rows.from_data(build_container(schema, columns, model.names))


def _replace_decimals(schema: InputSchema) -> InputSchema:
    """Return a pandas schema in which decimals are objects, as scikit-learn converts them.

    A decimal type cannot hold arbitrary probe values, and a float column cannot hold None.
    """
    if not any(map(is_decimal_type, schema.column_types)):
        return schema
    dtypes = (OBJECT if is_decimal_type(t) else get_value_dtype(t) for t in schema.column_types)
    return InputSchema("pandas", tuple(FLOAT64 if dtype.kind == "f" else dtype for dtype in dtypes))


def predict_reference(
    reference: ReferenceModel,
    model: Model,
    rows: Rows,
    outputs: list[Output],
    invalid_row_mask: np.ndarray,
) -> dict[Output, OutputBatch]:
    """Return each of `outputs` as the source model computes it for `rows`.

    A library rejects a whole batch for one invalid row. So each row in `invalid_row_mask` is
    predicted alone, and any other batch that fails is bisected.
    """
    results: dict[Output, list[Any]] = {output: [None] * len(rows) for output in outputs}
    valid_indices = np.flatnonzero(~invalid_row_mask)
    batches = [valid_indices, *np.flatnonzero(invalid_row_mask)[:, None]]
    select_rows = _choose_input(reference, model, rows, valid_indices[:_INPUT_TEST_ROW_COUNT])
    unexpected_failure_count = 0
    while batches:
        batch = batches.pop()
        if len(batch) == 0:
            continue
        try:
            predictions = [
                _predict_output(reference, output, model, select_rows(batch), len(batch))
                for output in outputs
            ]
        except (AttributeError, LookupError, MemoryError, TreecError):
            raise
        except Exception as error:  # each library has its own error type for an invalid row
            if len(batch) > 1:
                batches += np.array_split(batch, 2)
            elif not invalid_row_mask[batch[0]]:
                unexpected_failure_count += 1
                if unexpected_failure_count > _MAX_UNEXPECTED_FAILURES:
                    raise SelfCheckError(
                        f"The model's own predict fails on more than {_MAX_UNEXPECTED_FAILURES} "
                        f"rows that treec considers valid: {summarize_error(error)}"
                    ) from None
            continue
        for output, values in zip(outputs, predictions, strict=True):
            for row_index, value in zip(batch.tolist(), values, strict=True):
                results[output][row_index] = value
    return {
        output: OutputBatch.from_rows(_METHOD_NAMES[output], output, model, results[output])
        for output in outputs
    }


def _choose_input(
    reference: ReferenceModel, model: Model, rows: Rows, indices: np.ndarray
) -> SelectRows:
    """Return the form of the rows that is closest to the caller's, and that the source accepts."""
    *preferred_inputs, fallback = list_source_inputs(rows, model)
    if len(indices) == 0:
        return fallback
    for select_rows in preferred_inputs:
        try:
            _predict_output(reference, "prediction", model, select_rows(indices), len(indices))
        except (MemoryError, TreecError):
            raise
        except Exception:  # treec accepts more than the source does, such as extra columns
            continue
        return select_rows
    return fallback


def _predict_output(
    reference: ReferenceModel, output: Output, model: Model, data: Any, row_count: int
) -> np.ndarray:
    """Call the source model's method for `output`, and return an array of shape [rows, width]."""
    if output == "raw":
        predict = reference.predict_raw
    else:
        predict = getattr(reference.estimator, _METHOD_NAMES[output])
    assert predict is not None
    with (
        # With several jobs, a forest adds its trees in whatever order they finish.
        joblib.parallel_config(backend="sequential"),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        result = predict(data)
    result = np.hstack(result) if isinstance(result, list) else np.asarray(result)
    if output == "proba" and model.metadata.is_multilabel:
        result = np.stack([1 - result, result], axis=2)
    return result.reshape(row_count, -1).astype(object if output == "prediction" else np.float64)
