"""The `skl2onnx_io` option: declare the inputs that skl2onnx's graph of the same model has."""

from dataclasses import replace
from typing import Any

from treec.data.rows import Rows
from treec.frontend.folding.transforms import OBJECT
from treec.frontend.registry import MODELS, adapt_estimator, get_class_key
from treec.frontend.schema import InputSpec, find_first_estimator
from treec.ir import Model


def match_skl2onnx_inputs(
    model: Model, source: Any, inputs: InputSpec, example: Rows | None
) -> Model:
    """Return `model` with skl2onnx's input types.

    An unused string column is still a string input. A model without preprocessing takes a matrix.
    """
    columns = list(model.columns)
    for index in inputs.string_columns.difference(model.used_columns):
        categories = columns[index].categories or ()
        columns[index] = replace(columns[index], dtype=OBJECT, categories=categories)
    first_estimator = adapt_estimator(find_first_estimator(source))
    is_bare_model = get_class_key(first_estimator) in MODELS and not model.metadata.categories
    has_array_example = example is not None and example.layout == "array"
    has_one_numeric_dtype = (
        len({column.dtype for column in columns}) == 1 and not inputs.string_columns
    )
    is_matrix = has_one_numeric_dtype and (is_bare_model or has_array_example)
    return replace(model, columns=tuple(columns), layout="array" if is_matrix else model.layout)
