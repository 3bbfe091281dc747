"""Validate a generated ONNX graph, and run it in onnxruntime."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from treec.data.encoding import decode_column
from treec.errors import InvalidOptionError, import_optional
from treec.ir import Model
from treec.ir.floats import cast
from treec.ir.model import Output
from treec.options import Options
from treec.targets import Files
from treec.verification.runners.onnx_threads import compute_output_range, compute_sum_bounds
from treec.verification.runners.outputs import OutputBatch

_OUTPUT_BY_TENSOR_NAME: dict[str, Output] = {"probabilities": "proba", "raw": "raw"}
_THREAD_COUNT = 3  # fixed, so that a machine with one core checks threads too
_ROWS_PER_RUN = 4096  # a graph's memory use grows with its batch size
_LOG_SEVERITY_ERROR = 3


def run(
    files: Files, model: Model, options: Options, feature_matrix: np.ndarray
) -> Iterator[OutputBatch]:
    """Yield each output of the graph. A regressor runs on one thread, and again on several."""
    inputs = build_inputs(model, options, feature_matrix)
    graph_bytes = files[f"{options.name}.onnx"]
    batches = list(to_output_batches(model, run_graph(graph_bytes, inputs, model)))
    yield from batches
    if not model.classes:
        threaded_batches = to_output_batches(
            model, run_graph(graph_bytes, inputs, model, _THREAD_COUNT)
        )
        for batch, threaded_batch in zip(batches, threaded_batches, strict=True):
            yield _apply_error_bound(model, feature_matrix, batch, threaded_batch)


def _apply_error_bound(
    model: Model, feature_matrix: np.ndarray, serial: OutputBatch, threaded: OutputBatch
) -> OutputBatch:
    """Return `threaded`, with `serial`'s value wherever the order of additions explains it."""
    values = threaded.values.copy()
    row_indices = np.flatnonzero((values != serial.values).any(axis=1) & ~serial.is_rejected)
    for chunk in np.split(row_indices, range(_ROWS_PER_RUN, len(row_indices), _ROWS_PER_RUN)):
        sums, bounds = compute_sum_bounds(model, feature_matrix[chunk])
        limits = compute_output_range(model.outputs[serial.output], sums, bounds)
        lower, upper = (cast(limit, values.dtype) for limit in limits)
        is_within_bound = (lower <= values[chunk]) & (values[chunk] <= upper)
        values[chunk] = np.where(is_within_bound, serial.values[chunk], values[chunk])
    function_name = f"{threaded.function_name} with {_THREAD_COUNT} threads"
    return replace(threaded, function_name=function_name, values=values)


def build_inputs(model: Model, options: Options, feature_matrix: np.ndarray) -> list[np.ndarray]:
    """Return `feature_matrix` as one array for each input of the graph."""
    import_optional("onnx", "onnx")
    from treec.targets.onnx.inputs import get_input_dtype, has_matrix_input, select_input_columns

    inputs = []
    for index in select_input_columns(model, options):
        column = model.columns[index]
        values = decode_column(feature_matrix[:, index], column)
        if column.is_string:
            values[np.isnan(feature_matrix[:, index])] = options.missing_text
        inputs.append(cast(values, get_input_dtype(column))[:, None])
    return [np.hstack(inputs)] if has_matrix_input(model) else inputs


def open_session(graph_bytes: str | bytes, thread_count: int = 1) -> Any:
    """Return an onnxruntime session for a serialized graph."""
    onnxruntime = import_optional("onnxruntime", "onnx")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = thread_count
    settings.log_severity_level = _LOG_SEVERITY_ERROR
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph_bytes, settings, providers=["CPUExecutionProvider"])


def run_graph(
    graph_bytes: str | bytes,
    inputs: list[np.ndarray],
    model: Model,
    thread_count: int | None = None,
) -> dict[str, Any]:
    """Run a serialized graph on `inputs`, and return its output tensors by name.

    By default a regressor runs on one thread, since more can change its last bits.
    """
    onnx = import_optional("onnx", "onnx")
    onnx.checker.check_model(graph_bytes)
    default_thread_count = _THREAD_COUNT if model.classes else 1
    session = open_session(graph_bytes, thread_count or default_thread_count)
    input_names = [graph_input.name for graph_input in session.get_inputs()]
    if len(input_names) != len(inputs):
        raise InvalidOptionError(
            f"The graph has {len(input_names)} inputs, but {len(inputs)} were expected. "
            "Give verify the options that the graph was compiled with."
        )
    dtypes = [
        onnx.helper.tensor_dtype_to_np_dtype(graph_input.type.tensor_type.elem_type)
        for graph_input in onnx.load_from_string(graph_bytes).graph.input
    ]
    feed = {
        name: cast(values, dtype)
        for name, values, dtype in zip(input_names, inputs, dtypes, strict=True)
    }
    results = []
    for start in range(0, max(len(inputs[0]), 1), _ROWS_PER_RUN):
        chunk_feed = {name: values[start : start + _ROWS_PER_RUN] for name, values in feed.items()}
        results.append(session.run(None, chunk_feed))
    tensors = {}
    for graph_output, chunks in zip(session.get_outputs(), zip(*results, strict=True), strict=True):
        row_axis = 1 if chunks[0].ndim == 3 else 0
        tensors[graph_output.name] = np.concatenate(chunks, axis=row_axis)
    return tensors


def to_output_batches(model: Model, tensors: Mapping[str, np.ndarray]) -> Iterator[OutputBatch]:
    """Convert each of a graph's output `tensors` to an OutputBatch."""
    for name, values in tensors.items():
        if values.ndim == 3:  # skl2onnx's [outputs, rows, classes]
            pairs = zip(values, model.classes, strict=True)
            values = np.hstack([matrix[:, : len(labels)] for matrix, labels in pairs])
        elif values.ndim == 1:
            values = values[:, None]
        if name == "label":
            values = values.astype(object)
            is_rejected = ~np.isin(values[:, 0], model.classes[0].astype(object))
        else:
            is_rejected = np.isnan(values).all(axis=1)
        if name == "scores":
            offset = np.float32(model.metadata.offset)
            yield OutputBatch(name, "raw", values + offset, is_rejected)
        else:
            output = _OUTPUT_BY_TENSOR_NAME.get(name, "prediction")
            yield OutputBatch(name, output, values, is_rejected)
