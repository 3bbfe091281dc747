"""Readers for the categorical encoders.

The fitted encoder transforms each category, and one unknown category, into a lookup table.
"""

import copy
import warnings
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from treec.data.schema import get_encoder_dtypes
from treec.errors import UnsupportedModelError
from treec.frontend.builder import ModelBuilder
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import (
    OBJECT,
    ColumnFunction,
    FeatureTransform,
    SymbolicMatrix,
)
from treec.frontend.readers.categories import check_integer_categories
from treec.frontend.registry import STEPS, register_reader
from treec.ir.conditions import compute_offsets
from treec.ir.floats import FLOAT32, FLOAT64
from treec.ir.model import Layout

_NAN_KEY = object()  # the dictionary key for NaN, which is not equal to itself


@register_reader(STEPS, "sklearn", "OrdinalEncoder")
def read_ordinal_encoder(
    encoder: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    index_transforms = _build_index_transforms(encoder, matrix, context)
    codes = _encode_all_categories(encoder).astype(FLOAT64)
    transforms = [
        index.compose(_make_lookup(codes[:, column]))
        for column, index in enumerate(index_transforms)
    ]
    return _build_output(transforms, encoder.dtype, "array", context)


@register_reader(STEPS, "sklearn", "OneHotEncoder")
def read_one_hot_encoder(
    encoder: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    index_transforms = _build_index_transforms(encoder, matrix, context)
    one_hot = _encode_all_categories(encoder, sparse_output=True).tocsc()
    widths = np.array(encoder._n_features_outs)
    transforms = []
    for index, offset, width in zip(index_transforms, compute_offsets(widths), widths, strict=True):
        for output in range(offset, offset + width):
            active_categories = one_hot.indices[one_hot.indptr[output] : one_hot.indptr[output + 1]]
            transforms.append(index.compose_indicator(active_categories))
    return _build_output(
        transforms, encoder.dtype, "sparse" if encoder.sparse_output else "array", context
    )


@register_reader(STEPS, "sklearn", "TargetEncoder")
def read_target_encoder(
    encoder: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    index_transforms = _build_index_transforms(encoder, matrix, context)
    means = _encode_all_categories(encoder)
    width = means.shape[1] // len(index_transforms)  # one output per class, if there are several
    transforms = [
        index_transforms[output // width].compose(_make_lookup(table))
        for output, table in enumerate(means.T)
    ]
    return _build_output(transforms, FLOAT64, "array", context)


def _build_output(
    transforms: list[FeatureTransform], dtype: Any, layout: Layout, context: ReaderContext
) -> SymbolicMatrix:
    if np.dtype(dtype).kind == "f":
        context.builder.float_transforms.update(transforms)
    return SymbolicMatrix.with_dtype(transforms, dtype, layout)


def _make_lookup(table: np.ndarray) -> ColumnFunction:
    return lambda indices: table[indices.astype(int)]


def _build_index_transforms(
    encoder: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> list[FeatureTransform]:
    """Return, for each column, a transform from a value to its index in `categories_`.

    An unknown category maps to the number of categories.
    """
    index_transforms = []
    dtypes = matrix.query(get_encoder_dtypes)
    for transform, dtype, categories in zip(
        matrix.transforms, dtypes, encoder.categories_, strict=True
    ):
        _record_column_type(transform, dtype, categories, context.builder)
        category_list = categories.tolist()
        index = transform.compose(_make_indexer(category_list, dtype == OBJECT), category_list)
        _check_single_missing_category(transform, category_list)
        if getattr(encoder, "handle_unknown", None) == "error":
            is_unknown = index.compose(partial(np.equal, len(category_list)))
            context.builder.input_checks.append(is_unknown)
        index_transforms.append(index)
    context.builder.encoder_inputs += index_transforms
    return index_transforms


def _record_column_type(
    transform: FeatureTransform, dtype: np.dtype, categories: np.ndarray, builder: ModelBuilder
) -> None:
    """Record what `categories` and the input `dtype` imply for the column, or reject its type."""
    values = categories.tolist()
    if categories.dtype == OBJECT:
        builder.object_columns.add(transform.column)
    if dtype == OBJECT:
        builder.null_sensitive_columns.add(transform.column)
    if any(isinstance(value, str) for value in values):
        builder.string_columns.add(transform.column)
        return
    if categories.dtype.kind in "mM" or not all(isinstance(value, Real | None) for value in values):
        raise UnsupportedModelError(
            f"The categories_ of column {transform.column} are neither strings nor numbers "
            f"(such as {categories[0]!r}). Convert the column to strings, and refit."
        )
    check_integer_categories(values, transform.column)
    if dtype != OBJECT:
        builder.require_finite([transform], allow_nan=True)
        if any(isinstance(value, float) and value % 1 > 0 for value in values):
            builder.mark_dtype_sensitive([transform], categories.dtype == FLOAT32)


def _check_single_missing_category(transform: FeatureTransform, categories: list[Any]) -> None:
    """Reject a column in which None is a category, and NaN input maps to a category too."""
    if None not in categories:
        return
    nan_index = _make_indexer(categories, is_object=True)(transform(np.array([np.nan], OBJECT)))
    if nan_index < len(categories):
        raise UnsupportedModelError(
            f"The categories_ of column {transform.column} distinguish None from NaN, and "
            "generated code has one missing value. Replace None by NaN in the training "
            "data, and refit."
        )


def _make_indexer(categories: list[Any], is_object: bool) -> ColumnFunction:
    """Return a function from values to their indices in `categories`."""
    unknown_index = len(categories)
    index_by_key = {
        _NAN_KEY if category != category else category: index
        for index, category in enumerate(categories)
    }
    if not is_object:  # a conversion to numbers turns every null marker into NaN
        index_by_key[None] = index_by_key[pd.NA] = index_by_key.get(_NAN_KEY, unknown_index)

    def get_indices(values: np.ndarray) -> np.ndarray:
        keys = (
            _NAN_KEY if value is not pd.NA and value != value else value
            for value in values.tolist()
        )
        return np.array([index_by_key.get(key, unknown_index) for key in keys], dtype=FLOAT64)

    return get_indices


def _encode_all_categories(encoder: Any, **overrides: Any) -> Any:
    """Transform a matrix whose row i contains each column's category i.

    The rows after a column's last category contain an unknown one, if the encoder accepts that.
    `overrides` replace attributes of the encoder.
    """
    row_count = 1 + max(len(categories) for categories in encoder.categories_)
    X = np.empty((row_count, len(encoder.categories_)), dtype=OBJECT)
    rejects_unknown = getattr(encoder, "handle_unknown", None) == "error"
    for column, categories in zip(X.T, encoder.categories_, strict=True):
        column[:] = categories[0] if rejects_unknown else _find_unknown_category(categories)
        column[: len(categories)] = categories
    encoder_copy = copy.copy(encoder)
    vars(encoder_copy).update(overrides, _sklearn_output_config={"transform": "default"})
    vars(encoder_copy).pop("feature_names_in_", None)
    with warnings.catch_warnings(action="ignore"):
        return encoder_copy.transform(X)


def _find_unknown_category(categories: np.ndarray) -> Any:
    known = set(categories.tolist())
    has_strings = any(isinstance(category, str) for category in known)
    candidates = (str(number) if has_strings else number + 0.5 for number in range(len(known) + 1))
    return next(candidate for candidate in candidates if candidate not in known)
