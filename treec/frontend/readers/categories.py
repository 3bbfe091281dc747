"""Categorical features of the boosting libraries: pandas categoricals, or integer codes."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd

from treec.data.schema import is_frame
from treec.errors import UnsupportedModelError
from treec.frontend.builder import ModelBuilder
from treec.frontend.folding.transforms import OBJECT, FeatureTransform, SymbolicMatrix, to_float64
from treec.frontend.tree_arrays import TreeArrays
from treec.ir.conditions import group_indices

UNKNOWN_CODE = -1.0  # the code of an unknown category


def encode_pandas_categories(
    transform: FeatureTransform, categories: list[Any] | np.ndarray, builder: ModelBuilder
) -> FeatureTransform:
    """Return a transform from a value to its code, which is its index in `categories`.

    An unknown category maps to UNKNOWN_CODE, and a missing value to NaN.
    """
    builder.categories[transform.column] = categories
    categories = categories if isinstance(categories, list) else list(categories.tolist())
    has_strings = any(isinstance(category, str) for category in categories)
    if has_strings and not all(isinstance(category, str) for category in categories):
        raise UnsupportedModelError(
            f"The categories of column {transform.column} mix strings and numbers. "
            "Convert them to strings, and refit."
        )
    check_integer_categories(categories, transform.column)
    if has_strings:
        builder.string_columns.add(transform.column)
    index = pd.Index(categories if has_strings else np.array(categories, float), dtype=OBJECT)

    def get_codes(values: np.ndarray) -> np.ndarray:
        return np.where(pd.isna(values), np.nan, index.get_indexer(values.astype(OBJECT)))

    code_transform = transform.compose(get_codes, index.tolist())
    builder.encoder_inputs.append(code_transform)
    return code_transform


def check_integer_categories(categories: list[Any], column: int) -> None:
    """Reject integer categories that float64 may not distinguish."""
    for category in categories:
        if isinstance(category, int) and abs(category) > 2**53:
            raise UnsupportedModelError(
                f"Column {column} has the category {category}, and float64 cannot distinguish "
                "integers beyond 2**53. Convert the column to strings, and refit."
            )


def has_category_lookup(categories: Sized, matrix: SymbolicMatrix, builder: ModelBuilder) -> bool:
    """Return whether a booster encodes categories itself. A numeric matrix holds their codes."""
    if not len(categories):
        return False
    matrix.query(is_frame)  # records that the result depends on the input container
    return not builder.has_matrix_example


def record_code_columns(trees: TreeArrays, matrix: SymbolicMatrix, builder: ModelBuilder) -> None:
    """Record the columns in which the library reads a pandas categorical's code, not its value."""
    if matrix.layout == "frame" or matrix.dependencies is not None:
        builder.dtype_dependent_columns |= {
            transform.column for transform in matrix.transforms if transform.parent is None
        }
    for feature in set(trees.feature[list(trees.category_sets)].tolist()):
        transform = matrix.transforms[feature]
        if transform.parent is None and transform.column not in builder.categories:
            builder.code_columns.add(transform.column)


def build_code_transforms(
    trees: TreeArrays, transforms: Sequence[FeatureTransform], lowest: float
) -> tuple[np.ndarray, list[FeatureTransform]]:
    """Build a transform to integer codes for each feature that has categorical splits.

    Return each node's feature index, and the new transforms, which are numbered after `transforms`.
    A value below `lowest` is an unknown category.
    """
    node_features = trees.feature.copy()
    code_transforms: list[FeatureTransform] = []
    categorical_nodes = np.array(list(trees.category_sets), dtype=np.int64)
    for feature, indices in group_indices(trees.feature[categorical_nodes]):
        nodes = categorical_nodes[indices]
        known_codes = np.unique(
            np.concatenate([trees.category_sets[node] for node in nodes.tolist()])
        )
        node_features[nodes] = len(transforms) + len(code_transforms)
        code_transforms.append(_compose_truncation(transforms[feature], known_codes, lowest))
    return node_features, code_transforms


def _compose_truncation(
    transform: FeatureTransform, known_codes: np.ndarray, min_value: float
) -> FeatureTransform:
    """Truncate values to integers. One below `min_value` or outside `known_codes` is unknown."""

    def truncate_values(values: np.ndarray) -> np.ndarray:
        numbers = to_float64(values)
        codes = np.trunc(numbers)
        is_known = np.isin(codes, known_codes) & (numbers >= min_value)
        return np.where(is_known | np.isnan(numbers), codes, UNKNOWN_CODE)

    breakpoints = [min_value, *np.union1d(known_codes, known_codes + 1).tolist()]
    return transform.compose(truncate_values, breakpoints)


def find_set_bits(words: np.ndarray) -> np.ndarray:
    """Return the indices of the set bits in a bitset of 32-bit words."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))
