"""Compare the outputs of generated code with the source model's, on data rows and probe rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from treec.data.checks import check_rows
from treec.data.encoding import encode_rows
from treec.data.rows import Rows
from treec.ir import Model, evaluate
from treec.ir.model import Output
from treec.utils.progress import report_stage
from treec.verification.compare import find_mismatched_rows, predict_from_leaves
from treec.verification.divergence import find_divergent_split
from treec.verification.probes import ProbeGenerator
from treec.verification.reference import ReferenceModel, build_source_rows, predict_reference
from treec.verification.report import Mismatch, Result
from treec.verification.runners.outputs import OutputBatch, to_python_columns

_MAX_REPORTED_MISMATCHES = 3
# Limits on the default number of probe rows. A row's values are its features and its raw scores.
_MAX_PROBE_ROWS = 10_000
_MAX_PROBE_VALUES = 5_000_000


class Verifier:
    """Rows and the source model's outputs for them.

    `feature_matrix` holds the data rows and then the probe rows. `expected` has their outputs.
    """

    def __init__(
        self, reference: ReferenceModel, model: Model, data: Rows | None, probe_rows: int | None
    ) -> None:
        self.model = model
        if probe_rows is None:
            values_per_row = len(model.columns) + model.raw.width
            probe_rows = min(_MAX_PROBE_ROWS, _MAX_PROBE_VALUES // values_per_row)
        report_stage("Generating probe rows")
        self.probes = ProbeGenerator(model).generate_probes(probe_rows)
        probe_matrix = self.probes.feature_matrix
        datasets = [(build_source_rows(model, probe_matrix), probe_matrix)]
        if data is not None:
            datasets.insert(0, (data, _encode_data(model, data)))
        self.feature_matrix = np.vstack([matrix for _, matrix in datasets])
        self.data_row_count = len(self.feature_matrix) - len(probe_matrix)

        report_stage(f"Running the source model on {len(self.feature_matrix):,} rows")
        self.expected = _predict_datasets(reference, model, datasets)
        if "raw" not in self.expected:
            self.expected["raw"] = self._infer_raw_output()

    def _infer_raw_output(self) -> OutputBatch:
        """Return the expected raw score of a source model that has no method for it.

        Either it is identical to another output, or the source exposes it only through the link
        function, and then the IR supplies it.
        """
        model = self.model
        is_rejected = self.expected["prediction"].is_rejected
        for output, batch in self.expected.items():
            if model.outputs[output] is model.raw:
                return OutputBatch(batch.function_name, "raw", batch.values, is_rejected)
        leaves = evaluate.find_leaves(model, self.feature_matrix)
        return OutputBatch("raw", "raw", predict_from_leaves(model, "raw", leaves), is_rejected)

    def compare_outputs(self, target: str, batches: Iterable[OutputBatch]) -> Result:
        """Compare each of a target's `batches` with the expected output."""
        batch_by_row: dict[int, OutputBatch] = {}  # for the mismatched rows only
        for batch in batches:
            is_different = find_mismatched_rows(self.model, self.expected[batch.output], batch)
            for row_index in np.flatnonzero(is_different).tolist():
                # Scores replace labels, since they locate the divergent split better.
                previous = batch_by_row.get(row_index)
                if previous is None or previous.values.dtype == object:
                    batch_by_row[row_index] = batch
        mismatches = tuple(
            self._build_mismatch(row_index, batch_by_row[row_index])
            for row_index in sorted(batch_by_row)[:_MAX_REPORTED_MISMATCHES]
        )
        return Result(target, len(batch_by_row), mismatches)

    def _build_mismatch(self, row_index: int, actual: OutputBatch) -> Mismatch:
        model = self.model
        expected = self.expected[actual.output]
        row = self.feature_matrix[row_index]
        if expected.is_rejected[row_index] or actual.is_rejected[row_index]:
            split: str | None = "before the trees, on whether the row is valid"
        else:
            split = find_divergent_split(
                model, actual.output, row, expected.values[row_index], actual.values[row_index]
            )
        columns = to_python_columns(model, row[None])
        is_data_row = row_index < self.data_row_count
        return Mismatch(
            origin=f"data row {row_index} (from 0)" if is_data_row else "a probe row",
            row={model.columns[index].name: columns[index][0] for index in model.used_columns},
            function=actual.function_name,
            expected=None
            if expected.is_rejected[row_index]
            else expected.values[row_index].tolist(),
            found=None if actual.is_rejected[row_index] else actual.values[row_index].tolist(),
            split=split,
        )


def _encode_data(model: Model, data: Rows) -> np.ndarray:
    """Validate the caller's rows, and return their feature matrix."""
    data.match_columns(model)
    check_rows(data, model)
    typed_rows = data.select_model_columns(model) if data.is_untyped else data
    # Generated code has one missing value, whichever null marker the caller's rows hold.
    columns = tuple(replace(column, other_nulls=()) for column in model.columns)
    return encode_rows(typed_rows, replace(model, columns=columns))


def _predict_datasets(
    reference: ReferenceModel, model: Model, datasets: list[tuple[Rows, np.ndarray]]
) -> dict[Output, OutputBatch]:
    """Return the source model's outputs for each (rows, feature matrix) pair, concatenated."""
    outputs = [output for output in model.outputs if output != "raw" or reference.predict_raw]
    results = []
    for rows, feature_matrix in datasets:
        invalid_row_mask = evaluate.find_invalid_values(model, feature_matrix).any(axis=1)
        results.append(predict_reference(reference, model, rows, outputs, invalid_row_mask))
    return {
        output: OutputBatch(
            results[0][output].function_name,
            output,
            np.vstack([result[output].values for result in results]),
            np.concatenate([result[output].is_rejected for result in results]),
        )
        for output in outputs
    }
