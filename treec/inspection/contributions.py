"""Attribute one row's raw score to its columns, and format the result as a table."""

from math import floor, log10
from typing import Any, NamedTuple

import numpy as np

from treec.errors import UnsupportedModelError
from treec.inspection.descriptions import format_value
from treec.inspection.nodes import list_class_names
from treec.inspection.statistics import NodeStatistics
from treec.ir import Model, expressions
from treec.utils.formatting import format_table

_MAX_SCORES = 4  # with more classes, only the predicted class's score is displayed
_MAX_COLUMNS = 40
_SIGNIFICANT_DIGITS = 6
_REMAINDER_RTOL = 1e-5  # float32 accumulation leaves this much that no column accounts for


class Contributions(NamedTuple):
    """A decomposition in which `raw == baseline + by_column.sum(axis=0) + remainder`."""

    raw: np.ndarray  # [scores]
    baseline: np.ndarray  # [scores]
    by_column: np.ndarray  # [columns, scores]
    remainder: np.ndarray  # [scores]


def compute_contributions(
    statistics: NodeStatistics, edges: np.ndarray, accumulators: np.ndarray
) -> Contributions:
    """Decompose the raw score of a row, whose paths consist of the (split, child) `edges`.

    Each edge changes its tree's expected value, and the change is attributed to the split's column.
    A column's contribution is what the raw score would lose without its changes.
    """
    model, forest = statistics.model, statistics.model.forest
    splits, children = edges.T
    accumulator_indices = forest.output_offset[:, None] + np.arange(forest.width)  # per tree
    changes = np.zeros((len(edges), len(forest.base_score)))
    np.put_along_axis(
        changes,
        accumulator_indices[forest.tree_index[splits]],
        statistics.value[children] - statistics.value[splits],
        axis=1,
    )
    column_changes = statistics.sum_by_column(forest.condition_index[splits], changes)
    expected_accumulators = forest.base_score.astype(float)
    np.add.at(expected_accumulators, accumulator_indices, statistics.value[forest.roots])
    raw, baseline, *raw_without_column = expressions.evaluate_expr(
        model.raw, np.vstack([accumulators, expected_accumulators, accumulators - column_changes])
    )
    by_column = raw - np.array(raw_without_column)
    if not np.isfinite([baseline, *by_column]).all():
        raise UnsupportedModelError(
            "This model's raw score is undefined once a column's contribution is removed, so it "
            "cannot be decomposed. Explain one of the models that it combines."
        )
    return Contributions(raw, baseline, by_column, raw - baseline - by_column.sum(axis=0))


def format_contributions(
    model: Model, contributions: Contributions, prediction: np.ndarray, values: dict[str, Any]
) -> list[str]:
    """Return the lines of a table of the largest contributions, beside the row's `values`."""
    raw, baseline, by_column, remainder = contributions
    heading, titles = _choose_headings(model, len(raw))
    score_indices = list(range(len(raw)))
    if _has_score_per_class(model, len(raw)) and len(raw) > _MAX_SCORES:
        score_indices = [int(prediction[0])]

    # Every number has the same decimal places, so that a reader can add up a column.
    magnitudes = np.abs([raw, baseline, *by_column])
    decimals = _SIGNIFICANT_DIGITS - 1 - floor(log10(magnitudes[:, score_indices].max() or 1.0))
    number_format = f",.{max(decimals, 0)}f" if abs(decimals) < 12 else f".{_SIGNIFICANT_DIGITS}g"

    def format_row(title: str, value: str, scores: np.ndarray, sign: str = "+") -> list[str]:
        # Adding 0 turns -0.0 into 0.0.
        numbers = (f"{scores[index] + 0:{sign}{number_format}}" for index in score_indices)
        return [title, value, *numbers]

    order = np.argsort(-np.abs(by_column[:, score_indices]).sum(axis=1), kind="stable")
    order = order[by_column[order].any(axis=1)]
    rows = [
        ["Column", "Value", *(titles[index] for index in score_indices)],
        format_row("(baseline)", "", baseline, sign=""),
    ]
    for index in order[:_MAX_COLUMNS]:
        name = model.columns[index].name
        rows.append(format_row(name, format_value(values[name]), by_column[index]))
    omitted = order[_MAX_COLUMNS:]
    if omitted.size:
        rows.append(format_row(f"({len(omitted):,} more)", "", by_column[omitted].sum(axis=0)))
    has_interactions = np.abs(remainder).max() > _REMAINDER_RTOL * magnitudes.max()
    if has_interactions:
        rows.append(format_row("(together)", "", remainder))
    rows.append(format_row("(total)", "", raw, sign=""))
    lines = [f"{heading}:", *format_table(rows, left_aligned_count=2)]
    if has_interactions:
        lines.append(
            "  This score is not a plain sum of trees: (together) is what the columns add only "
            "in combination."
        )
    return lines


def _has_score_per_class(model: Model, score_count: int) -> bool:
    return len(model.classes) == 1 and len(model.classes[0]) == score_count


def _choose_headings(model: Model, score_count: int) -> tuple[str, list[str]]:
    """Return the table's heading, and the title of each score."""
    heading = "What each column adds to the raw score"
    if _has_score_per_class(model, score_count):
        if model.proba is model.raw:
            heading = "What each column adds to the probabilities"
        return heading, list_class_names(model)
    if score_count > 1:
        return heading, [f"Score {index}" for index in range(score_count)]
    if len(model.classes) == 1 and len(model.classes[0]) == 2:
        heading += f" of {list_class_names(model)[1]}"
    return heading, ["Contribution"]
