"""Format a training report as plain text."""

from collections.abc import Collection
from typing import Any

from treec.utils.formatting import (
    escape_unprintable,
    format_count,
    format_list,
    format_number,
    format_table,
)

_METRIC_TITLES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
}
_MAX_CONFUSION_MATRIX_CLASSES = 30


def format_report(report: dict[str, Any], overridable_columns: Collection[str]) -> str:
    """Return `report` as text. `overridable_columns` are the excluded ones that `use` can keep."""
    rows, size = report["rows"], report["size"]
    test_summary = f"and tested on {rows['test']:,}" if rows["test"] else "with none held out"
    lines = [
        f"Trained a {report['estimator']} for {report['label']!r} on {rows['train']:,} rows, "
        f"{test_summary}.",
        f"The model has {format_count(size['trees'], 'tree')}, "
        f"{format_count(size['leaves'], 'leaf', 'leaves')} "
        f"and depth {size['depth']}.",
        "",
        *(f"- {line}" for line in _format_column_notes(report, overridable_columns)),
        "",
        *_format_scores(report),
    ]
    if "classes" in report:
        lines += ["", *_format_class_scores(report)]
    lines.append("")
    for step in ("tuning", "pruning"):
        search = report[step]
        if search:
            chosen = _format_parameters(search["chosen"]) or "nothing new"
            candidate_count = format_count(len(search["candidates"]), "candidate")
            lines.append(
                f"{step.capitalize()} chose {chosen} among "
                f"{candidate_count}: {search['metric']} "
                f"{format_number(search['score'])} over {search['folds']} folds."
            )
    lines.append(f"Parameters: {_format_parameters(report['parameters'])}")
    return "\n".join(map(escape_unprintable, lines))


def _format_column_notes(report: dict[str, Any], overridable_columns: Collection[str]) -> list[str]:
    columns = report["columns"]
    lines = list(report["notes"])
    if columns["numeric"]:
        lines.append(f"Numbers: {format_list(columns['numeric'])}.")
    if columns["text"]:
        lines.append(f"Text, one-hot encoded: {format_list(columns['text'])}.")
    missing_counts = [
        f"{name} ({missing_count:,})" for name, missing_count in columns["gaps"].items()
    ]
    if missing_counts:
        lines.append(f"Kept the rows with missing values in {format_list(missing_counts)}.")
    for name, reason in columns["left_out"].items():
        hint = " --use keeps it." if name in overridable_columns else ""
        lines.append(f"Left out {name!r}: {reason}.{hint}")
    return lines


def _format_scores(report: dict[str, Any]) -> list[str]:
    scores = {subset: metrics for subset, metrics in report["scores"].items() if metrics}
    baseline = report["baseline_prediction"]
    baseline_text = repr(baseline) if "classes" in report else format_number(baseline)
    rows = [["", *map(str.capitalize, scores)]]
    for metric in scores["train"]:
        values = [metrics[metric] for metrics in scores.values()]
        format_value = format_number if metric in ("rmse", "mae") else _format_score
        rows.append([_METRIC_TITLES[metric], *map(format_value, values)])
    return [*format_table(rows), f"  The baseline always predicts {baseline_text}."]


def _format_class_scores(report: dict[str, Any]) -> list[str]:
    subset = "test" if report["rows"]["test"] else "training"
    rows = [["Class", "Precision", "Recall", "F1", "Rows"]]
    for metrics in report["per_class"]:
        scores = (_format_score(metrics[name]) for name in ("precision", "recall", "f1"))
        rows.append([metrics["class"], *scores, f"{metrics['rows']:,}"])
    lines = [f"On the {subset} rows:", *format_table(rows), ""]
    classes = report["classes"]
    if len(classes) > _MAX_CONFUSION_MATRIX_CLASSES:
        return [*lines, "The confusion matrix is too wide to print. --json has it."]
    matrix = [[label, *row] for label, row in zip(classes, report["confusion"], strict=True)]
    title = "Confusion matrix (true class down, predicted across):"
    return [*lines, title, *format_table([["", *classes], *matrix])]


def _format_score(value: float | None) -> str:
    return "-" if value is None else f"{round(value, 4) + 0:.4f}"


def _format_parameters(values: dict[str, Any]) -> str:
    assignments = []
    for name, value in values.items():
        rounded = float(f"{value:.6g}") if isinstance(value, float) else value
        assignments.append(f"{name}={rounded}")
    return ", ".join(assignments)
