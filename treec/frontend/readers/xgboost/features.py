"""The transforms that XGBoost applies to each input column before its trees test it."""

from dataclasses import replace
from functools import partial

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.builder import ModelBuilder
from treec.frontend.folding.transforms import (
    ColumnFunction,
    FeatureTransform,
    SymbolicMatrix,
    to_float64,
)
from treec.frontend.readers.categories import (
    UNKNOWN_CODE,
    build_code_transforms,
    encode_pandas_categories,
    has_category_lookup,
)
from treec.frontend.readers.xgboost import versions
from treec.frontend.readers.xgboost.document import Document
from treec.frontend.tree_arrays import TreeArrays
from treec.ir.floats import FLOAT32, cast, invert_float32_cast, next_down, next_up

# A NaN payload that arithmetic never produces. It marks an implicit zero of a sparse matrix.
_IMPLICIT_ZERO_BITS = np.uint64(0x7FF8_0000_0000_0001)
_IMPLICIT_ZERO = _IMPLICIT_ZERO_BITS.view(np.float64)


def read_inputs(
    document: Document, matrix: SymbolicMatrix, builder: ModelBuilder
) -> list[FeatureTransform]:
    """Return each column's transform, with pandas categories as codes and missing values as NaN."""
    missing = document.wrapper.missing if document.wrapper else np.nan
    transforms = list(matrix.transforms)
    has_categories = has_category_lookup(document.categories, matrix, builder)
    categories_by_column = document.categories if has_categories else {}
    for index, categories in categories_by_column.items():
        if matrix.layout != "frame":
            raise UnsupportedModelError(
                f"The model has pandas categories for feature {index}, but its input has no column "
                "names. Name the columns, and refit."
            )
        transforms[index] = encode_pandas_categories(transforms[index], categories, builder)
        builder.input_checks.append(transforms[index].compose(lambda codes: codes == UNKNOWN_CODE))
    if matrix.layout == "sparse":
        builder.implicit_zero_is_missing = True
        transforms = [_mask_implicit_zeros(transform, builder) for transform in transforms]
    if np.isnan(missing):
        return transforms

    missing_float32 = cast([missing], FLOAT32)
    # The ends of the float64 interval that rounds to `missing_float32`.
    breakpoints = (
        next_up(invert_float32_cast(next_down(missing_float32)))[0],
        invert_float32_cast(missing_float32)[0],
    )

    def mask_missing(values: np.ndarray) -> np.ndarray:
        return np.where(_round_to_float32(values) == missing_float32, np.nan, to_float64(values))

    are_categories_exempt = document.version >= versions.MISSING_SKIPS_CATEGORIES
    exempt_columns = set(categories_by_column) if are_categories_exempt else set()
    for index, categories in categories_by_column.items():
        if index not in exempt_columns and missing in range(len(categories)):
            builder.order_sensitive.add(transforms[index].column)
    return [
        transform if index in exempt_columns else transform.compose(mask_missing, breakpoints)
        for index, transform in enumerate(transforms)
    ]


def _mask_implicit_zeros(transform: FeatureTransform, builder: ModelBuilder) -> FeatureTransform:
    """Map to NaN the values that were zero when the sparse matrix was created.

    A zero that a later step computes is stored, and so is not missing.
    """
    later_transforms = []
    while transform.parent and transform in builder.sparsity_preserving:
        later_transforms.append(transform)
        transform = transform.parent
    masked = transform.compose(
        lambda values: np.where(values == 0, _IMPLICIT_ZERO, to_float64(values)), (0,)
    )
    for later_transform in reversed(later_transforms):
        function = partial(_apply_to_stored_values, later_transform.function)
        masked = replace(later_transform, parent=masked, function=function)
    return masked


def _apply_to_stored_values(function: ColumnFunction, values: np.ndarray) -> np.ndarray:
    is_implicit_zero = values.view(np.uint64) == _IMPLICIT_ZERO_BITS
    return np.where(is_implicit_zero, _IMPLICIT_ZERO, function(values))


def encode_categorical_splits(
    trees: TreeArrays, transforms: list[FeatureTransform]
) -> tuple[TreeArrays, SymbolicMatrix]:
    """Return the trees and their inputs, with added transforms that read columns as codes."""
    float32_transforms = [transform.compose(_round_to_float32) for transform in transforms]
    feature, code_transforms = build_code_transforms(trees, float32_transforms, lowest=0.0)
    matrix = SymbolicMatrix.with_dtype([*transforms, *code_transforms], FLOAT32)
    return replace(trees, feature=feature), matrix


def _round_to_float32(values: np.ndarray) -> np.ndarray:
    return cast(to_float64(values), FLOAT32).astype(float)
