"""Build generated C and call its public functions."""

import ctypes
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from treec.ir import Model
from treec.ir.floats import cast
from treec.options import Options
from treec.runtime.compiler import build_library, load_library
from treec.targets import Files
from treec.verification.runners.outputs import (
    OutputBatch,
    decode_labels,
    is_label_output,
    to_python_columns,
)


def run(
    files: Files, model: Model, options: Options, feature_matrix: np.ndarray
) -> Iterator[OutputBatch]:
    """Yield each output twice: from the single-row function, and from the batch function."""
    name = options.name
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as build_directory:
        library = load_library(build_library(files, f"{name}.c", Path(build_directory)), "TMPDIR")
    header = str(files[f"{name}.h"])
    is_float32 = f"typedef float {name}_real" in header
    rows = np.array(cast(feature_matrix, np.float32 if is_float32 else np.float64), order="C")
    encode = library[f"{name}_encode"]
    encode.restype = ctypes.c_float if is_float32 else ctypes.c_double
    for index, column_values in enumerate(to_python_columns(model, feature_matrix)):
        if model.columns[index].is_string:
            rows[:, index] = [
                encode(index, None if value is None else value.encode()) for value in column_values
            ]
    (scratch_bytes,) = re.findall(rf"#define {name}_SCRATCH_BYTES (\d+)", header)
    scratch = ctypes.create_string_buffer(int(scratch_bytes))

    for output, expression in model.outputs.items():
        row_function = f"{name}_predict" if output == "prediction" else f"{name}_predict_{output}"
        is_label = is_label_output(model, output)
        for function_name in (row_function, f"{row_function}_batch"):
            predict = library[function_name]
            results = np.zeros((len(rows), expression.width), np.intc if is_label else np.float64)
            status = np.zeros(len(rows), np.uint8)
            if function_name == row_function:
                status[:] = [
                    predict(row.ctypes, result.ctypes)
                    for row, result in zip(rows, results, strict=True)
                ]
            else:
                row_count = ctypes.c_size_t(len(rows))
                predict(rows.ctypes, row_count, results.ctypes, status.ctypes, scratch)
            values = decode_labels(model, results) if is_label else results
            yield OutputBatch(function_name, output, values, status != 0)
