"""Determine the columns to which a LightGBM model's pandas categories belong.

The model lists the categories of each such column, in column order, but not the columns. They need
not be its categorical features: an ordered category is split as a number, and a column of plain
integers can be declared categorical.
"""

from typing import Any

import numpy as np

from treec.frontend.builder import ModelBuilder
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.lightgbm.parser import ParsedModel
from treec.utils.option_names import format_option


def match_category_columns(
    model: ParsedModel, matrix: SymbolicMatrix, builder: ModelBuilder
) -> dict[int, list[Any]]:
    """Return the categories by column index, or record an ambiguity and return none."""
    category_lists = model.pandas_categories
    known_columns = {
        index
        for index, transform in enumerate(matrix.transforms)
        if transform.parent is None and transform.column in builder.example_category_columns
    }
    if len(known_columns) == len(category_lists):
        candidates = [{index} for index in sorted(known_columns)]
    else:
        candidates = [
            _find_candidates(categories, model, matrix, builder) for categories in category_lists
        ]
    if matrix.layout == "frame":
        matches = _find_matches(candidates, known_columns, len(matrix))
        if len(matches) > 1 and _has_only_strings(category_lists):
            # Usually every category occurs in training. A wrong choice of string columns could not
            # go unnoticed, so one that is the only full match, and is as declared, is safe.
            full = [
                {index for index in columns if _get_max_code(model, index) == len(categories) - 1}
                for columns, categories in zip(candidates, category_lists, strict=True)
            ]
            full_matches = _find_matches(full, known_columns, len(matrix))
            if full_matches == [tuple(model.max_category_codes)]:
                matches = full_matches
        if len(matches) == 1:
            categories_by_column = dict(zip(matches[0], category_lists, strict=True))
            if all(
                model.max_category_codes.get(index, -1) < len(categories)
                for index, categories in categories_by_column.items()
            ):
                return categories_by_column
    message = (
        f"This LightGBM model does not record which {len(category_lists)} column(s) had pandas "
        f"categories. Name them with {format_option('category_columns')}, or give a few training "
        f"rows with {format_option('example')}, as a DataFrame or a Parquet file."
    )
    builder.ambiguities[message] = None
    return {}


def _has_only_strings(category_lists: list[list[Any]]) -> bool:
    return all(isinstance(value, str) for categories in category_lists for value in categories)


def _get_max_code(model: ParsedModel, index: int) -> float:
    """Return the largest training value of a column, or -1 if the model does not store it."""
    if index in model.max_category_codes:
        return model.max_category_codes[index]
    return model.feature_ranges[index][1] if index in model.feature_ranges else -1


def _find_candidates(
    categories: list[Any], model: ParsedModel, matrix: SymbolicMatrix, builder: ModelBuilder
) -> set[int]:
    """Return the columns whose training and example values are consistent with `categories`."""
    has_strings = any(isinstance(category, str) for category in categories)
    category_names = set(map(str, categories))
    candidates = set()
    for index, transform in enumerate(matrix.transforms):
        is_raw = transform.parent is None
        if index in model.max_category_codes:
            is_candidate = model.max_category_codes[index] < len(categories)
        else:
            is_candidate = is_raw and _can_hold_codes(model, index, len(categories))
        if is_candidate and has_strings and is_raw and not transform.has_strings:
            example_names = [
                str(value)
                for value in builder.get_example_values(transform.column)
                if value == value and value not in ("", None)  # not missing
            ]
            is_candidate = not example_names or not category_names.isdisjoint(example_names)
        if is_candidate:
            candidates.add(index)
    return candidates


def _can_hold_codes(model: ParsedModel, index: int, category_count: int) -> bool:
    """Return whether numeric feature `index` may have held codes below `category_count`."""
    if index not in model.feature_ranges:
        return True  # LightGBM stores nothing about a column that it cannot split
    low, high = model.feature_ranges[index]
    # A threshold lies halfway between two training values, or next to zero.
    thresholds = model.trees.threshold[model.trees.feature == index]
    doubled = 2 * thresholds[np.abs(thresholds) < category_count]
    are_midpoints = np.allclose(doubled, np.round(doubled), rtol=0, atol=1e-9)
    return low >= 0 and high < category_count and low % 1 == high % 1 == 0 and are_midpoints


def _find_matches(
    candidates: list[set[int]], required_columns: set[int], column_count: int
) -> list[tuple[int, ...]]:
    """Return up to two ascending tuples of one column from each set of `candidates`.

    Each tuple includes all of `required_columns`.
    """
    # prefixes[n] holds the matches for the first n sets, among the columns visited so far.
    prefixes: list[list[tuple[int, ...]]] = [[()], *([] for _ in candidates)]
    for index in range(column_count):
        extended = [[] if index in required_columns else list(matches) for matches in prefixes]
        for length, columns in enumerate(candidates):
            if index in columns:
                extended[length + 1] += [(*prefix, index) for prefix in prefixes[length]]
        prefixes = [matches[:2] for matches in extended]
    return prefixes[-1]
