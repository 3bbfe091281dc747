"""`--approximate`: skl2onnx converts the steps that cannot be folded, and exact trees follow them.

raw row ──head, by skl2onnx──▶ features ──tail, by treec──▶ outputs
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from treec import targets
from treec.data import parsing
from treec.data.rows import Rows
from treec.driver import build_ir_with_reference
from treec.errors import (
    InvalidDataError,
    InvalidOptionError,
    TreecError,
    UnsupportedModelError,
    UntrustedModelError,
    import_optional,
    summarize_error,
)
from treec.frontend.from_step import iter_pipeline_steps
from treec.frontend.placeholder import Placeholder
from treec.frontend.registry import iter_nested_objects
from treec.frontend.schema import InputSpec
from treec.ir import Model
from treec.options import Options
from treec.targets.artifact import Artifact
from treec.targets.common.render import SIGNATURE
from treec.targets.common.result import EmitResult
from treec.targets.registry import Target
from treec.utils.option_names import format_option
from treec.verification.reference import ReferenceModel
from treec.verification.runners import onnx as runner
from treec.verification.runners.outputs import OutputBatch
from treec.verification.verifier import Verifier

_MAX_HEAD_ML_OPSET = 3


@dataclass(frozen=True)
class SplitPipeline:
    """A Pipeline split into a head that skl2onnx converts and a tail that treec compiles."""

    head: Pipeline
    tail: Pipeline
    tail_model: Model
    tail_reference: ReferenceModel
    inputs: InputSpec  # of the head
    options: Options

    @property
    def _file_name(self) -> str:
        return f"{self.options.name}.onnx"

    def build_artifact(self) -> Artifact:
        """Generate one ONNX graph that runs the head and then the tail."""
        model = self.tail_model
        tail_files = targets.emit(model, "onnx", self.options)
        # These need onnx, so they follow `emit`, which reports a missing installation.
        from treec.targets.onnx.inputs import has_matrix_input, select_input_columns
        from treec.targets.onnx.preprocessing import prepend_preprocessor

        step_names = [type(step).__name__ for _, step in self.head.steps if step is not None]
        note = (
            f"Not exact: skl2onnx converted {', '.join(step_names)}, and a row near a threshold "
            "may take the other side. Run verify with --approximate and --data to count such rows."
        )
        tail_columns = (
            None if has_matrix_input(model) else select_input_columns(model, self.options)
        )
        metadata = {"columns": list(self.inputs.names), "approximate": True}
        tail_graph = tail_files[self._file_name]
        assert isinstance(tail_graph, bytes) and isinstance(tail_files, EmitResult)
        graph = prepend_preprocessor(self._convert_head(), tail_graph, tail_columns, metadata)
        graph.doc_string = f"{SIGNATURE}: {model.description}. {note}"
        files: targets.Files = {self._file_name: graph.SerializeToString()}
        return Artifact(files, notes=(*tail_files.notes, note))

    def build_verifier(self, rows: Rows, probe_count: int | None) -> Verifier:
        """Return a verifier for the tail, whose data is scikit-learn's transform of `rows`."""
        head_input = _to_head_input(rows, self.inputs)
        features = _apply_step(self.head, head_input, hint="Remove or fix those rows.")
        return Verifier(self.tail_reference, self.tail_model, Rows.from_data(features), probe_count)

    def run_graph(
        self, verifier: Verifier, rows: Rows, files: targets.Files
    ) -> Iterator[OutputBatch]:
        """Yield the outputs of the entire graph for `rows`, then of the tail for the probe rows."""
        model, options = self.tail_model, self.options
        data_inputs = _to_onnx_inputs(self._fill_missing_strings(_to_head_input(rows, self.inputs)))
        data_outputs = runner.run_graph(files[self._file_name], data_inputs, model)
        data_batches = runner.to_output_batches(model, data_outputs)

        tail_graph = targets.emit(model, "onnx", options)[self._file_name]
        probe_inputs = runner.build_inputs(model, options, verifier.probes.feature_matrix)
        probe_batches = runner.to_output_batches(
            model, runner.run_graph(tail_graph, probe_inputs, model)
        )
        for data_batch, probe_batch in zip(data_batches, probe_batches, strict=True):
            yield replace(
                data_batch,
                values=np.vstack([data_batch.values, probe_batch.values]),
                is_rejected=np.append(data_batch.is_rejected, probe_batch.is_rejected),
            )

    def _fill_missing_strings(self, X: Any) -> Any:
        """Replace missing strings with `missing_text`, since an ONNX string cannot be null."""
        if not isinstance(X, pd.DataFrame):
            return X
        string_columns = [self.inputs.names[index] for index in self.inputs.string_columns]
        return X.fillna(dict.fromkeys(string_columns, self.options.missing_text))

    def _convert_head(self) -> Any:
        """Return the head as an ONNX graph that onnxruntime can load."""
        from treec.targets.onnx.graph import ML_DOMAIN, Opsets
        from treec.targets.onnx.preprocessing import cast_inputs

        opsets = Opsets.from_option(self.options.opset)
        skl2onnx = import_optional("skl2onnx", "approximate")
        sample = self._fill_missing_strings(_build_sample_row(self.inputs, self.options))
        target_opset = {"": opsets.main, ML_DOMAIN: min(opsets.ml, _MAX_HEAD_ML_OPSET)}
        # Some skl2onnx graphs load only with float32 inputs, such as an encoder beside numbers.
        for X in (sample, _cast_to_float32(sample)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    graph = skl2onnx.to_onnx(self.head, X, target_opset=target_opset)
                runner.open_session(graph.SerializeToString())
            except Exception as error:  # its converters raise many exception types
                cause = summarize_error(error)
            else:
                return cast_inputs(graph, [array.dtype for array in _to_onnx_inputs(sample)])
        first_tail_step, _ = self.tail.steps[0]
        raise UnsupportedModelError(
            f"skl2onnx cannot convert the first steps either ({cause}). "
            f"Run them yourself, and compile with {format_option('from_step', first_tail_step)}."
        )


def split_pipeline(
    estimator: Any, selected_targets: Sequence[Target], options: Options
) -> SplitPipeline | None:
    """Split a Pipeline before the earliest step from which treec can compile the rest.

    Return None if the entire estimator compiles, or if no tail does.
    """
    if [target.name for target in selected_targets] != ["onnx"]:
        raise InvalidOptionError(
            f"{format_option('approximate', True)} is only for ONNX. Give "
            f"{format_option('target', 'onnx')}, or leave it out."
        )
    steps = list(iter_pipeline_steps(estimator))
    if len(steps) < 2 or _try_build_ir(estimator, options):
        return None
    for nested_object in iter_nested_objects(estimator):
        if isinstance(nested_object, Placeholder):
            raise UntrustedModelError(
                f"The model needs {nested_object.qualified_name}. {nested_object.hint}"
            )
    inputs = InputSpec.from_estimator(estimator, options)
    features = _build_sample_row(inputs, options)
    hint = f"Give a few valid rows with {format_option('example')}."
    for split_index in range(1, len(steps)):
        _, last_head_step = steps[split_index - 1]
        features = _apply_step(last_head_step, features, hint)
        tail = Pipeline(steps[split_index:])
        result = _try_build_ir(tail, Options(example=features, missing=options.missing))
        if result is not None:
            tail_model, tail_reference = result
            head = Pipeline(steps[:split_index])
            return SplitPipeline(head, tail, tail_model, tail_reference, inputs, options)
    return None


def _try_build_ir(estimator: Any, options: Options) -> tuple[Model, ReferenceModel] | None:
    try:
        return build_ir_with_reference(estimator, options)
    except TreecError:
        return None


def _build_sample_row(inputs: InputSpec, options: Options) -> Any:
    """Return the first row of `options.example`, or else a row of ones."""
    if options.example is not None:
        return _to_head_input(Rows.from_data(options.example, options.table_options), inputs)[:1]
    ones = np.ones((1, len(inputs.names)), inputs.dtypes[0])
    return pd.DataFrame(ones, columns=inputs.names) if inputs.layout == "frame" else ones


def _to_head_input(rows: Rows, inputs: InputSpec) -> Any:
    """Convert `rows` to the container, column order and dtypes that the first step takes."""
    if rows.layout != "frame":
        return rows.data.toarray() if rows.layout == "sparse" else rows.data
    columns = {}
    for index, data_index in enumerate(rows.find_column_indices(inputs.names, inputs.naming)):
        name, is_string = inputs.names[index], index in inputs.string_columns
        if data_index is None:
            raise InvalidDataError(f"The data has no column {name!r}. Add it.")
        values = rows.data.iloc[:, data_index]
        if rows.table and rows.is_untyped:
            if is_string:
                values = values.astype(object).mask(values.isin(parsing.get_na_values(rows.table)))
            else:
                values = pd.Series(
                    parsing.parse_numeric_series([values], rows.table)[0], values.index
                )
        columns[name] = values.astype(object if is_string else inputs.dtypes[index])
    frame = pd.DataFrame(columns)
    return frame if inputs.naming == "stored" or inputs.string_columns else frame.to_numpy()


def _to_onnx_inputs(X: Any) -> list[np.ndarray]:
    """Return one array for each column of a DataFrame, or the single array `X`."""
    return [X[[name]].to_numpy() for name in X] if isinstance(X, pd.DataFrame) else [X]


def _cast_to_float32(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.astype(dict.fromkeys(X.select_dtypes(["number", "bool"]), np.float32))
    return X if X.dtype == object else X.astype(np.float32)


def _apply_step(step: Any, X: Any, hint: str) -> Any:
    """Return `step.transform(X)`. `hint` ends the error message if that fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return X if step is None else step.transform(X)
    except (TypeError, ValueError) as error:
        raise InvalidDataError(
            f"The first steps reject the rows ({summarize_error(error)}). {hint}"
        ) from None
