"""Readers for single trees, random forests and extra trees."""

from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.builder import MAX_FLOAT32, EstimatorOutputs
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.sklearn.cart import read_cart
from treec.frontend.registry import MODELS, register_reader
from treec.ir import expressions
from treec.ir.conditions import compute_offsets
from treec.ir.floats import FLOAT32
from treec.ir.model import EstimatorMetadata

_CLASS_PREFIXES = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")


@register_reader(
    MODELS,
    "sklearn",
    *(prefix + task for prefix in _CLASS_PREFIXES for task in ("Classifier", "Regressor")),
)
def read_forest(estimator: Any, matrix: SymbolicMatrix, context: ReaderContext) -> EstimatorOutputs:
    members = getattr(estimator, "estimators_", [estimator])
    classes: tuple[np.ndarray, ...] = ()
    if hasattr(estimator, "classes_"):
        classes = tuple(estimator.classes_) if estimator.n_outputs_ > 1 else (estimator.classes_,)
    output_widths = [len(labels) for labels in classes] or [1] * estimator.n_outputs_

    matrix, category_counts = _encode_categories(estimator, matrix, context)
    trees = read_cart(members, np.zeros(len(members), dtype=int), output_widths, category_counts)
    mean = context.builder.add_trees(estimator, trees, matrix, np.zeros(sum(output_widths)))
    allow_nan = matrix.layout != "sparse" and members[0].__sklearn_tags__().input_tags.allow_nan
    context.builder.require_finite(matrix.transforms, allow_nan=allow_nan, largest=MAX_FLOAT32)

    if len(members) > 1:
        mean = (mean / len(members)).with_name("mean")
    metadata = EstimatorMetadata(
        leaf_shape=(len(members),) if hasattr(estimator, "estimators_") else ()
    )
    if not classes:
        return EstimatorOutputs(prediction=mean, raw=mean, metadata=metadata)
    offsets = compute_offsets(np.array(output_widths)).tolist()
    predictions = [
        mean.slice(offset, width).reduce("argmax")
        for offset, width in zip(offsets, output_widths, strict=True)
    ]
    return EstimatorOutputs(expressions.concat(predictions), mean, mean, classes, metadata)


def _encode_categories(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> tuple[SymbolicMatrix, dict[int, int]]:
    """Replace each categorical feature by its ordinal code, and count each one's categories.

    An unknown category is encoded as NaN, so it goes where a missing value goes.
    """
    if getattr(estimator, "is_categorical_", None) is None:
        return matrix, {}
    if estimator._preprocessor is None:
        raise UnsupportedModelError(
            "The tree is a member of a forest with categorical_features, and only the forest "
            "stores the categories. Compile the forest."
        )
    if matrix.layout == "sparse":
        raise UnsupportedModelError(
            "An estimator with categorical_features does not accept sparse input. Pass dense rows."
        )
    indices = np.flatnonzero(estimator.is_categorical_).tolist()
    encoder = estimator._preprocessor.named_transformers_["categorical"]
    codes = context.read_step(encoder, matrix.take(indices), "categories")
    transforms, category_counts = list(matrix.transforms), {}
    for index, code, categories in zip(indices, codes.transforms, encoder.categories_, strict=True):
        transforms[index] = code
        category_counts[index] = len(categories)
    return SymbolicMatrix.with_dtype(transforms, FLOAT32), category_counts
