"""Run a generated Python module."""

from collections.abc import Callable, Iterator
from itertools import compress, islice
from types import ModuleType
from typing import Any

import numpy as np

from treec.errors import InvalidOptionError
from treec.ir import Model
from treec.options import Options
from treec.targets import Files
from treec.verification.runners.outputs import OutputBatch, to_python_columns

# Defined in templates/python/bit_slicing.py.jinja: smaller batches skip the bit-sliced code.
# The second name is in files that treec 0.1.0 generated.
_MIN_SLICED_ROWS_NAMES = ("_MIN_SLICED_ROWS", "_FEWEST_ROWS")


def run(
    files: Files, model: Model, options: Options, feature_matrix: np.ndarray
) -> Iterator[OutputBatch]:
    """Yield each output twice: from the single-row function, and from the batch function."""
    module = ModuleType(options.name)
    exec(compile(files[f"{options.name}.py"], f"{options.name}.py", "exec"), vars(module))
    _force_bit_slicing(module)
    rows = list(zip(*to_python_columns(model, feature_matrix), strict=True))
    for output in model.outputs:
        function_name = "predict" if output == "prediction" else f"predict_{output}"
        function = getattr(module, function_name)
        # Every other row is passed as a mapping, with NaN rather than None for a missing value.
        results = [
            _try_predict(function, _to_mapping(model, row) if index % 2 else row)
            for index, row in enumerate(rows)
        ]
        yield OutputBatch.from_rows(function_name, output, model, results)
        is_valid = [result is not None for result in results]
        results = _predict_batches(getattr(module, f"{function_name}_batch"), rows, is_valid)
        yield OutputBatch.from_rows(f"{function_name}_batch", output, model, results)


def _force_bit_slicing(module: ModuleType) -> None:
    """Make batches of every size use the module's bit-sliced code, so that a few rows check it."""
    namespace = vars(module)
    if names := namespace.keys() & _MIN_SLICED_ROWS_NAMES:
        namespace.update(dict.fromkeys(names, 0))
    # Only a module with bit-sliced code imports islice, and no rename in a template affects that.
    elif any(value is islice for value in namespace.values()):
        raise InvalidOptionError(
            f"{module.__name__}.py has bit-sliced code but no {_MIN_SLICED_ROWS_NAMES[0]}, "
            "so verify cannot check that code. Compile the model again with this version of treec."
        )


def _predict_batches(
    function: Callable[[Any], Any], rows: list[tuple[Any, ...]], is_valid: list[bool]
) -> list[list[Any] | None]:
    """Predict the valid rows in one batch, and each invalid row in its own, since it raises."""
    valid_rows = list(compress(rows, is_valid))
    valid_results = map(_flatten_output, function(valid_rows))
    # With NaN in place of None, a batch takes the path that packs rows without converting them.
    prefix = [_replace_none(row) for row in valid_rows[:1]]

    def predict_last(row: tuple[Any, ...]) -> Any:
        return function([*prefix, _replace_none(row)])[-1]

    return [
        next(valid_results) if is_row_valid else _try_predict(predict_last, row)
        for row, is_row_valid in zip(rows, is_valid, strict=True)
    ]


def _replace_none(row: tuple[Any, ...]) -> list[Any]:
    return [np.nan if value is None else value for value in row]


def _to_mapping(model: Model, row: tuple[Any, ...]) -> dict[str, Any]:
    return {
        model.columns[index].name: np.nan if row[index] is None else row[index]
        for index in model.used_columns
    }


def _try_predict(function: Callable[[Any], Any], row: Any) -> list[Any] | None:
    """Return the flattened output of `function`, or None if it rejects `row`."""
    try:
        return _flatten_output(function(row))
    except ValueError:
        return None


def _flatten_output(result: Any) -> list[Any]:
    if not isinstance(result, list):
        return [result]
    if isinstance(result[0], list):  # one list for each output
        return [value for output_values in result for value in output_values]
    return result
