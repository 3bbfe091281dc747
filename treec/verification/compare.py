"""Decide whether two outputs are equal, within the tolerance of the exactness guarantee."""

from typing import NamedTuple

import numpy as np

from treec.ir import Model, evaluate
from treec.ir.expressions import evaluate_expr
from treec.ir.floats import FLOAT32, cast
from treec.ir.model import Output
from treec.verification.runners.outputs import OutputBatch, decode_labels, is_label_output


class Tolerance(NamedTuple):
    rtol: float
    atol: float


EXACT = Tolerance(rtol=0.0, atol=0.0)
# These apply only to outputs that pass through exp, log or calibration.
FLOAT64_TOLERANCE = Tolerance(rtol=1e-12, atol=1e-15)
FLOAT32_TOLERANCE = Tolerance(rtol=1e-6, atol=2e-7)


def get_tolerance(model: Model, output: Output) -> Tolerance:
    if is_label_output(model, output) or model.outputs[output].is_exact:
        return EXACT
    return FLOAT32_TOLERANCE if model.forest.accumulate_float32.any() else FLOAT64_TOLERANCE


def find_mismatched_rows(model: Model, expected: OutputBatch, actual: OutputBatch) -> np.ndarray:
    """Return a mask of the rows on which `actual` differs from `expected`."""
    if actual.is_computed is not None:
        # A value that the target could not compute counts as equal.
        values = np.where(actual.is_computed, actual.values, expected.values)
        is_rejected = np.where(
            actual.is_computed.any(axis=1), actual.is_rejected, expected.is_rejected
        )
        actual = OutputBatch(actual.function_name, actual.output, values, is_rejected)
    is_equal = find_equal_rows(model, expected.output, expected.values, actual.values)
    is_expected_null = _find_null_rows(expected)
    is_actual_null = _find_null_rows(actual)
    return np.asarray((is_expected_null != is_actual_null) | (~is_expected_null & ~is_equal))


def _find_null_rows(batch: OutputBatch) -> np.ndarray:
    """Return a mask of the rows that are rejected or all NaN.

    An inverse transform can make the source model itself predict NaN, which is NULL in SQL.
    """
    is_nan = batch.values != batch.values  # np.isnan does not accept labels
    return batch.is_rejected | is_nan.all(axis=1)


def find_equal_rows(
    model: Model, output: Output, expected: np.ndarray, actual: np.ndarray
) -> np.ndarray:
    """Return a mask of the rows whose values are all equal within the tolerance of `output`."""
    is_float32 = actual.dtype == FLOAT32  # the user requested float32 outputs
    if is_float32:
        expected = cast(expected, FLOAT32)
    tolerance = get_tolerance(model, output)
    if tolerance == EXACT:
        return np.asarray((expected == actual).all(axis=1))
    rtol, atol = FLOAT32_TOLERANCE if is_float32 else tolerance
    with np.errstate(all="ignore"):
        max_error = np.maximum(rtol * np.abs(expected), atol)
        is_close = np.isfinite(expected) & (np.abs(expected - actual) <= max_error)
    return np.asarray(((expected == actual) | is_close).all(axis=1))


def predict_from_leaves(model: Model, output: Output, leaves: np.ndarray) -> np.ndarray:
    """Return the IR's value of `output` for rows that reach `leaves`."""
    values = evaluate_expr(model.outputs[output], evaluate.accumulate_leaves(model, leaves))
    return decode_labels(model, values) if is_label_output(model, output) else values
