"""Parse and validate the pandas categories that an XGBoost document stores under `cats`."""

from itertools import pairwise
from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.libraries import Version
from treec.frontend.readers.format_checks import check_format, check_known_fields
from treec.frontend.readers.xgboost import versions
from treec.frontend.readers.xgboost.fields import read_integers

# The numpy dtype for each value of a numeric column's `type` field.
_CATEGORY_DTYPES = {9: "i1", 10: "u1", 11: "i2", 12: "u2", 13: "i4", 14: "u4", 15: "i8", 16: "u8"}


def parse_categories(
    fields: dict[str, Any] | None, feature_count: int, version: Version
) -> dict[int, np.ndarray]:
    """Return the categories of each categorical column, in code order."""
    if fields is None or not len(fields["enc"]):
        return {}
    columns = [_parse_column(encoding, version) for encoding in fields["enc"]]
    sorted_indices = [
        index
        for categories, encoding in zip(columns, fields["enc"], strict=True)
        for index in _argsort_categories(categories, is_signed="utf8_bytes" not in encoding)
    ]
    check_format(
        len(columns) == feature_count,
        f"cats has {len(columns)} columns, but num_feature={feature_count}",
    )
    check_format(
        np.array_equal(fields["feature_segments"], np.cumsum([0, *map(len, columns)]))
        and np.array_equal(fields["sorted_idx"], sorted_indices),
        "feature_segments or sorted_idx does not match the categories",
    )
    check_format(
        all(len(np.unique(categories)) == len(categories) for categories in columns),
        "cats repeats a category",
    )
    return {index: categories for index, categories in enumerate(columns) if len(categories)}


def _argsort_categories(categories: np.ndarray, is_signed: bool) -> list[int]:
    """Return XGBoost's order. It compares strings by UTF-8 bytes, which are signed before 3.5."""
    keys = categories.tolist()
    if categories.dtype == object:
        dtype = np.int8 if is_signed else np.uint8
        keys = [np.frombuffer(key.encode(), dtype).tolist() for key in keys]
    return sorted(range(len(keys)), key=keys.__getitem__)


def _parse_column(encoding: dict[str, Any], version: Version) -> np.ndarray:
    check_known_fields(encoding, "offsets type utf8_bytes values")
    if "offsets" not in encoding:
        return read_integers(encoding, "values").astype(_CATEGORY_DTYPES[encoding["type"]])
    byte_values = read_integers(encoding, "utf8_bytes" if "utf8_bytes" in encoding else "values")
    check_format(
        ((byte_values >= -128) & (byte_values < 256)).all(), "a category has an invalid byte"
    )
    buffer = byte_values.astype(np.uint8).tobytes()
    offsets = read_integers(encoding, "offsets").tolist()
    names = [buffer[start:stop] for start, stop in pairwise(offsets)]
    check_format(
        not offsets or offsets == np.cumsum([0, *map(len, names)]).tolist(),
        "the offsets of a column's categories are invalid",
    )
    # A later release that saves an older model again keeps its incorrect offsets.
    is_utf8 = all(name.decode(errors="ignore").encode() == name for name in names)
    if not buffer.isascii() and (version < versions.STORES_UTF8_CATEGORIES or not is_utf8):
        raise UnsupportedModelError(
            "XGBoost before 3.4 stores categories that are not ASCII incorrectly, and can then "
            "mispredict. Refit with XGBoost 3.4 or later, or rename the categories in ASCII."
        )
    return np.array([name.decode() for name in names], dtype=object)
