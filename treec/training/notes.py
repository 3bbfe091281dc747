"""Notes for the training report about categories that may not be read as the user expects."""

import pandas as pd

from treec.data import parsing
from treec.options import TableOptions
from treec.utils.formatting import format_list
from treec.utils.option_names import format_option


def describe_na_strings(raw_columns: dict[str, pd.Series], categorical: pd.DataFrame) -> list[str]:
    """Name the strings that were read as missing but may be categories, like "NA" for Namibia."""
    descriptions = []
    for name, series in categorical.items():
        raw_values = raw_columns[name].loc[series.index[series.isna()]]
        na_strings = set(raw_values.unique()) & parsing.DEFAULT_NA_VALUES
        descriptions += [f"{text!r} in {name}" for text in sorted(na_strings - {""})]
    if not descriptions:
        return []
    return [f"Took {format_list(descriptions)} as missing. --text COLUMN keeps such categories."]


def describe_read_csv_options(options: TableOptions, categorical: pd.DataFrame) -> list[str]:
    """Name the `pd.read_csv` options that reproduce the frame on which the Pipeline was fitted."""
    categories = {name: pd.Series(series.dropna().unique()) for name, series in categorical.items()}
    numeric_names = [
        name for name in categories if not parsing.has_non_numeric_strings(categories[name])
    ]
    na_names = [
        name for name in categories if categories[name].isin(parsing.DEFAULT_NA_VALUES).any()
    ]
    steps = []
    if numeric_names:
        steps.append(f"read {format_list(numeric_names)} with dtype=str")
    if na_names:
        steps.append(f"read {format_list(na_names)} with keep_default_na=False and na_values=['']")
    if options.na:
        steps.append(f"add {list(options.na)} to na_values")
    if options.strip:
        steps.append("strip the strings")
    return [f"To call the Pipeline on a frame from pandas, {'; '.join(steps)}."] if steps else []


def describe_similar_categories(columns: list[pd.Series]) -> list[str]:
    """Name each column's first two categories that differ only in case, padding or Unicode form."""
    notes = []
    for series in columns:
        if series.dtype != object:
            continue
        first_by_key: dict[str, str] = {}
        for category in sorted(series.dropna().unique()):
            first = first_by_key.setdefault(parsing.get_similarity_key(category), category)
            if first == category:
                continue
            is_padding = first.strip() == category.strip()
            hint = f"give {format_option('strip', True)}" if is_padding else "correct the data"
            notes.append(
                f"Column {series.name!r} has both {first!r} and {category!r}, which are different "
                f"categories. To merge them, {hint}."
            )
            break
    return notes
