"""Compare the IR with the source model, before anything is generated from it."""

import numpy as np

from treec.data.checks import check_rows
from treec.data.encoding import encode_rows
from treec.data.rows import Rows
from treec.errors import SelfCheckError, TreecError, UnavailableError
from treec.ir import Model, evaluate
from treec.ir.model import Output
from treec.verification.compare import (
    EXACT,
    find_mismatched_rows,
    get_tolerance,
    predict_from_leaves,
)
from treec.verification.probes import ProbeGenerator
from treec.verification.reference import ReferenceModel, build_source_rows, predict_reference
from treec.verification.runners.outputs import OutputBatch, is_label_output

# A large model gets fewer rows, since each row tests every tree and every column.
_MIN_RANDOM_ROWS = 64
_MAX_RANDOM_ROWS = 512
_TARGET_COST = 100_000  # rows * (trees + columns + raw scores)
_SPLIT_COUNT = 24
_MAX_EXAMPLE_ROWS = 256
# Probe rows are extreme, and cancellation there can magnify the last bit of exp or log.
_TOLERANCE_MARGIN = 8
_OUTPUT_NAMES = {"prediction": "predict", "proba": "predict_proba", "raw": "the raw score"}


def run_self_check(reference: ReferenceModel, model: Model, example: Rows | None) -> None:
    """Raise SelfCheckError if the IR differs from the source, as after a change in its library.

    Every output is compared. Labels and accumulated sums must be equal in every bit.
    """
    cost_per_row = len(model.forest.roots) + len(model.columns) + model.raw.width
    row_count = int(np.clip(_TARGET_COST // cost_per_row, _MIN_RANDOM_ROWS, _MAX_RANDOM_ROWS))
    feature_matrix = ProbeGenerator(model).sample_valid_rows(row_count, _SPLIT_COUNT)
    try:
        probe_rows = build_source_rows(model, feature_matrix)
        _check_outputs(reference, model, probe_rows, feature_matrix, "probe")
        if example is not None and model.metadata.has_custom_step:
            _check_example(reference, model, example)
    except UnavailableError:
        return  # a library's native model file can be compiled without the library
    except (AttributeError, IndexError, KeyError) as error:
        raise SelfCheckError(
            f"The model's own predict fails ({error}). Fit and save it again."
        ) from error


def _check_example(reference: ReferenceModel, model: Model, example: Rows) -> None:
    if example.is_untyped:
        return
    rows = example[:_MAX_EXAMPLE_ROWS]
    try:
        check_rows(rows, model)
        feature_matrix = encode_rows(rows, model)
    except TreecError:
        return  # an invalid value is reported when its row is scored
    is_valid = ~evaluate.find_invalid_values(model, feature_matrix).any(axis=1)
    valid_rows = rows[np.flatnonzero(is_valid)]
    _check_outputs(reference, model, valid_rows, feature_matrix[is_valid], "example")


def _check_outputs(
    reference: ReferenceModel, model: Model, rows: Rows, feature_matrix: np.ndarray, origin: str
) -> None:
    """Compare every output on `rows`, all of which are valid. `origin` names them in the error."""
    outputs = _list_outputs(reference, model)
    invalid_row_mask = np.zeros(len(feature_matrix), dtype=bool)
    expected = predict_reference(reference, model, rows, outputs, invalid_row_mask)
    leaves = evaluate.find_leaves(model, feature_matrix)
    for output in outputs:
        values = predict_from_leaves(model, output, leaves)
        actual = OutputBatch("IR", output, values, invalid_row_mask)
        is_different = find_mismatched_rows(model, expected[output], actual)
        tolerance = get_tolerance(model, output)
        rtol = _TOLERANCE_MARGIN * tolerance.rtol
        atol = _TOLERANCE_MARGIN * tolerance.atol
        if is_label_output(model, output):
            is_different &= ~_find_near_ties(model, leaves)
        elif tolerance != EXACT:
            is_different &= ~np.isclose(values, expected[output].values, rtol, atol).all(axis=1)
        if is_different.any():
            raise SelfCheckError(
                f"Self-check failed: {_OUTPUT_NAMES[output]} differs from treec's IR on "
                f"{is_different.sum():,} of {len(feature_matrix):,} {origin} rows "
                f"(rtol={rtol:g}), so the model is not compiled. "
                "Upgrade treec, and report the model's steps if that does not help."
            )


def _list_outputs(reference: ReferenceModel, model: Model) -> list[Output]:
    """Return the outputs that the source has a method for, without duplicates."""
    outputs: list[Output] = ["prediction", "proba"] if model.proba else ["prediction"]
    is_raw_distinct = all(model.outputs[output] is not model.raw for output in outputs)
    if reference.predict_raw and is_raw_distinct:
        outputs.append("raw")
    return outputs


def _find_near_ties(model: Model, leaves: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose label depends on the last bits of an inexact probability."""
    if model.prediction.is_exact or model.proba is None or len(model.classes) > 1:
        return np.zeros(len(leaves), dtype=bool)
    probabilities = np.sort(predict_from_leaves(model, "proba", leaves), axis=1)
    second_largest, largest = probabilities[:, -2:].T
    return np.asarray(largest - second_largest <= 2 * get_tolerance(model, "proba").rtol)
