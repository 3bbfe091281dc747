"""Encode a categorical feature as the index of its hash among the hashes that the model stores.

CatBoost stores no category names, so they come from the example. A category that remains unnamed is
never treated as unknown: its column becomes a string column, which generated code has to hash.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from treec.errors import AmbiguousInputError, TreecError
from treec.frontend.builder import ModelBuilder
from treec.frontend.folding.transforms import OBJECT, FeatureTransform
from treec.ir.hashing import CITY_HASH
from treec.utils.option_names import format_option

# Candidates for the integer categories that the example lacks.
_COMMON_INTEGER_CATEGORIES = range(-1, 1024)
_HASH_COLLISION_ASSUMPTION = (
    "The model knows its levels by 32-bit hashes, so about one unseen value in 2**32 passes for "
    "each level. Python and C reproduce that in text columns; elsewhere the value stays unseen."
)


class CategoricalFeature:
    """One of a model's `cat_features`. `stored_categories` are further candidate category names."""

    def __init__(
        self,
        transform: FeatureTransform,
        dtype: np.dtype,
        builder: ModelBuilder,
        stored_categories: Sequence[str],
    ) -> None:
        self._transform = transform
        self._builder = builder
        self._stored_categories = stored_categories
        self._is_raw = transform.parent is None
        has_integer_dtype = dtype.kind in "iub"
        self._accepts_strings = self._is_raw or (
            not has_integer_dtype and _try_transform(transform, ["text"]) == ["text"]
        )
        values = _try_transform(transform, builder.get_example_values(transform.column))
        values += _try_transform(transform, [np.nan])
        self._example_values = [value for value in values if not pd.isna(value)]
        if self._is_raw and self._example_values:
            self._is_integer = all(
                isinstance(value, Integral | np.bool_) for value in self._example_values
            )
        else:
            self._is_integer = has_integer_dtype or not self._accepts_strings

    @cached_property
    def categories_by_hash(self) -> dict[int, list[Any]]:
        """The values that are known to have each hash."""
        candidates = _COMMON_INTEGER_CATEGORIES if self._is_integer else self._stored_categories
        categories_by_hash: dict[int, list[Any]] = {}
        for category in dict.fromkeys(map(_to_category, [*self._example_values, *candidates])):
            if category is not None:
                categories_by_hash.setdefault(_compute_signed_hash(category), []).append(category)
        return categories_by_hash

    def encode(self, hashes: np.ndarray) -> FeatureTransform:
        """Return a transform to a category's index in `hashes`, or `len(hashes)` if unknown."""
        transform, builder = self._transform, self._builder
        unnamed_hashes = [
            hash_value
            for hash_value in hashes.tolist()
            if hash_value not in self.categories_by_hash
        ]
        codes = {
            category: code
            for code, hash_value in enumerate(hashes.tolist())
            for category in self.categories_by_hash.get(hash_value, ())
        }
        fits_float64 = all(isinstance(category, str) or abs(category) < 2**53 for category in codes)
        is_string = bool(unnamed_hashes) or not (self._is_integer and fits_float64)
        if not is_string:
            if self._is_raw:
                builder.integer_columns.add(transform.column)
        elif self._accepts_strings:
            preimages = [
                CITY_HASH.find_preimage(hash_value % 2**32) for hash_value in unnamed_hashes
            ]
            builder.string_columns.add(transform.column)
            builder.hash_functions[transform.column] = CITY_HASH
            builder.synthetic_categories.update(preimages)
            codes = {str(category): code for category, code in codes.items()}
            unnamed_codes = np.searchsorted(hashes, unnamed_hashes).tolist()
            codes.update(zip(preimages, unnamed_codes, strict=True))
        else:
            raise AmbiguousInputError(
                f"A feature in cat_features has {len(unnamed_hashes):,} categories that the model "
                "stores only as hashes. Pass rows that contain them, such as the training rows, "
                f"with {format_option('example')}."
            )

        builder.assumptions[_HASH_COLLISION_ASSUMPTION] = None

        def look_up_codes(values: np.ndarray) -> np.ndarray:
            # An imputer may insert a number into a string column.
            keys = [str(_to_category(value)) for value in values] if is_string else values.tolist()
            return np.array([codes.get(key, len(hashes)) for key in keys], dtype=np.float64)

        builder.input_checks.append(transform.compose(lambda values: np.asarray(pd.isna(values))))
        breakpoints = list(codes)
        if is_string and self._is_raw:
            # In a Pipeline, CatBoost rejects None with a built-in error, and NaN with its own.
            breakpoints.append(None)
        encoded = transform.compose(look_up_codes, breakpoints)
        builder.encoder_inputs.append(encoded)
        return encoded


def _try_transform(transform: FeatureTransform, raw_values: Iterable[Any]) -> list[Any]:
    """Apply the preceding steps to `raw_values`. Return an empty list if they reject them."""
    with suppress(TreecError, TypeError, ValueError):
        return list(transform(np.array(list(raw_values), dtype=OBJECT)).tolist())
    return []


def _to_category(value: Any) -> str | int | None:
    """Return `value` as a string or an integer, or None if it is neither."""
    if isinstance(value, str):
        return str(value)
    is_number = isinstance(value, Real | np.bool_)
    return int(value) if is_number and value % 1 == 0 else None


def _compute_signed_hash(category: str | int) -> int:
    return (CITY_HASH.hash_category(category) + 2**31) % 2**32 - 2**31
