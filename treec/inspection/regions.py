"""Draw a model's decision regions over two columns, with the data as a scatter plot."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treec.data import parsing
from treec.data.encoding import encode_rows
from treec.data.rows import Rows
from treec.errors import InvalidDataError, InvalidOptionError, UnsupportedModelError
from treec.inspection import style
from treec.inspection.descriptions import list_category_names
from treec.inspection.grid import (
    MAX_SAMPLE_ROWS,
    PredictionGrid,
    compute_grid,
    find_integer_ticks,
    predict_rows,
    select_frequent_codes,
)
from treec.inspection.nodes import list_class_names
from treec.ir import Column, IntervalSet, Model, SplitConditions
from treec.options import check_choice
from treec.utils.formatting import escape_unprintable, format_count
from treec.utils.option_names import format_option

_MAX_LEGEND_CLASSES = 40
_MAX_UNKNOWN_LABEL_FRACTION = 0.1  # in a column that is inferred to hold the labels
_MARKERS = "o^sDvP<X>p"


def draw_regions(model: Model, rows: Rows, axis_names: list[str], label: str | None) -> Any:
    """Return a matplotlib figure. Points are colored by the `label` column, or by prediction."""
    if model.prediction.width > 1:
        raise UnsupportedModelError(
            f"Regions show one output, and this model has {model.prediction.width}. "
            "Draw a tree instead."
        )
    if len(axis_names) != 2 or axis_names[0] == axis_names[1]:
        raise InvalidOptionError(
            f"Regions need two different columns. Name them with {format_option('x')} and "
            f"{format_option('y')}."
        )
    axis_columns = [
        model.names.index(check_choice("column", name, model.names)) for name in axis_names
    ]
    feature_matrix = _encode_with_axes(model, rows, axis_columns)
    grid = compute_grid(model, axis_columns, feature_matrix)

    rng = np.random.default_rng(0)
    x_column, y_column = axis_columns
    x, x_ticks = _compute_coordinates(model.columns[x_column], feature_matrix[:, x_column], rng)
    y, y_ticks = _compute_coordinates(model.columns[y_column], feature_matrix[:, y_column], rng)
    points = np.stack([x, y], axis=1)
    row_indices = rng.permutation(np.flatnonzero(np.isfinite(points).all(axis=1)))[:MAX_SAMPLE_ROWS]
    points = points[row_indices]
    if label is None:
        label_index = _infer_label_column(model, rows)
    else:
        label_index = rows.find_named_column(label, f"for {format_option('label')}")
    if label_index is None:
        point_values = predict_rows(model, feature_matrix[row_indices])
        legend_title = "predicted"
    else:
        point_values = _read_labels(model, rows, label_index)[row_indices]
        legend_title = escape_unprintable(rows.names[label_index])

    with style.create_figure() as figure:
        figure.set(layout_engine="constrained", size_inches=(8, 5.5))
        axes = figure.add_subplot()
        plot_predictions = _plot_classes if model.classes else _plot_values
        plot_predictions(axes, model, grid, points, point_values, legend_title)
        x_name, y_name = axis_names
        for axis, name, ticks in ((axes.xaxis, x_name, x_ticks), (axes.yaxis, y_name, y_ticks)):
            axis.set_label_text(escape_unprintable(name))
            if ticks:
                axis.set_ticks(list(ticks), list(ticks.values()))
        if model.columns[x_column].is_string and len(x_ticks) > 6:
            axes.tick_params("x", labelrotation=90)
        axes.set(xlim=grid.edges[0][[0, -1]], ylim=grid.edges[1][[0, -1]])
        axes.spines[["top", "right"]].set_visible(False)
        figure.suptitle(f"Predictions of {model.description}", x=0.01, ha="left", weight="bold")
        caption = _format_caption(model, grid.has_other_columns, len(row_indices), len(rows))
        axes.set_title(caption, loc="left", size=8, color=style.MUTED_COLOR, wrap=True)
    return figure


def _encode_with_axes(model: Model, rows: Rows, axis_columns: list[int]) -> np.ndarray:
    """Encode `rows`, including an axis column that no split uses, as in a tree of one split."""
    # Only used columns are encoded, so each axis gets a placeholder condition.
    placeholders = SplitConditions.from_interval_sets(
        axis_columns, [IntervalSet()] * len(axis_columns)
    )
    model = replace(model, conditions=SplitConditions.concatenate([model.conditions, placeholders]))
    return encode_rows(rows.select_model_columns(model) if rows.is_untyped else rows, model)


def _compute_coordinates(
    column: Column, values: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, dict[float, str]]:
    """Return the coordinates of `values` on an axis, and its tick labels by coordinate.

    Discrete values are jittered around their tick.
    """
    jitter = rng.uniform(-0.3, 0.3, len(values))
    if not column.is_string:
        ticks = find_integer_ticks(values).tolist()
        return values + jitter if ticks else values, {tick: f"{tick:.0f}" for tick in ticks}
    codes = select_frequent_codes(values)
    names = [*list_category_names(column), "(other)"]
    coordinates = np.where(np.isin(values, codes), np.searchsorted(codes, values), np.nan)
    return coordinates + jitter, {
        index: escape_unprintable(names[int(code)]) for index, code in enumerate(codes)
    }


def _infer_label_column(model: Model, rows: Rows) -> int | None:
    """Return the index of the only non-feature column whose values are nearly all classes."""
    if not model.classes:
        return None
    extra_columns = set(range(len(rows.names))) - set(rows.match_columns(model))
    sample = rows[:MAX_SAMPLE_ROWS]
    candidates = [
        index
        for index in extra_columns
        if np.isnan(_read_labels(model, sample, index)).mean() < _MAX_UNKNOWN_LABEL_FRACTION
    ]
    return candidates[0] if len(candidates) == 1 else None


def _read_labels(model: Model, rows: Rows, column_index: int) -> np.ndarray:
    """Return a column as class indices, with NaN for an unknown label, or else as numbers."""
    series = rows.data.iloc[:, column_index]
    if model.classes:
        classes = model.classes[0].tolist()
        index_by_label = {_normalize_label(label): index for index, label in enumerate(classes)}
        indices = [index_by_label.get(_normalize_label(value), np.nan) for value in series.tolist()]
        return np.array(indices, dtype=float)
    if rows.is_untyped and rows.table:
        return parsing.parse_numeric_series([series], rows.table)[0]
    if not pd.api.types.is_numeric_dtype(series):
        raise InvalidDataError(
            f"{format_option('label', series.name)} names a column of dtype {series.dtype}. "
            "Choose a numeric column."
        )
    return np.asarray(series.to_numpy(dtype=float, na_value=np.nan))


def _normalize_label(label: Any) -> str:
    text = parsing.normalize_string(str(label)).removesuffix(".0")
    return text.lower() if text.lower() in ("true", "false") else text


def _get_scatter_style(points: np.ndarray) -> dict[str, Any]:
    return {"s": 30 if len(points) < 1000 else 12, "edgecolors": "white", "linewidths": 0.4}


def _plot_classes(
    axes: Any,
    model: Model,
    grid: PredictionGrid,
    points: np.ndarray,
    point_values: np.ndarray,
    legend_title: str,
) -> None:
    from matplotlib.colors import to_rgb
    from matplotlib.markers import MarkerStyle

    names = list_class_names(model)
    colors = style.get_class_colors(len(names))
    rgb_colors = np.array([*map(to_rgb, colors), (1, 1, 1)])  # white for invalid input
    cell_colors = rgb_colors[np.nan_to_num(grid.predictions, nan=-1).astype(int)]
    chance = 1 / len(names)  # the agreement of random votes
    opacity = 0.06 + 0.26 * (grid.agreement[..., None] - chance).clip(0) / (1 - chance or 1)
    axes.pcolormesh(*grid.edges, 1 - opacity * (1 - cell_colors), rasterized=True)

    class_indices = np.nan_to_num(point_values, nan=len(names)).astype(int)
    class_counts = np.bincount(class_indices, minlength=len(names))
    names = [*names, "(none of these)"]
    colors = [*colors, style.LINE_COLOR]
    markers = [_MARKERS[index % len(_MARKERS)] for index in range(len(names))]
    marker_paths = {
        marker: MarkerStyle(marker).get_path().transformed(MarkerStyle(marker).get_transform())
        for marker in _MARKERS
    }
    # A single collection keeps the rows' random order, so that no class hides the others.
    point_colors = [colors[index] for index in class_indices]
    collection = axes.scatter(*points.T, c=point_colors, **_get_scatter_style(points))
    collection.set_paths([marker_paths[markers[index]] for index in class_indices])

    legend_classes = np.sort(np.argsort(-class_counts, kind="stable")[:_MAX_LEGEND_CLASSES])
    axes.legend(
        [
            axes.scatter([], [], 40, colors[index], marker=markers[index], lw=0)
            for index in legend_classes
        ],
        [names[index] for index in legend_classes],
        title=legend_title,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=2 if len(legend_classes) > 20 else 1,
    )


def _plot_values(
    axes: Any,
    model: Model,
    grid: PredictionGrid,
    points: np.ndarray,
    point_values: np.ndarray,
    legend_title: str,
) -> None:
    all_values = np.append(grid.predictions, point_values)
    color_scale = {"cmap": "viridis", "vmin": np.nanmin(all_values), "vmax": np.nanmax(all_values)}
    mesh = axes.pcolormesh(*grid.edges, grid.predictions, rasterized=True, **color_scale)
    axes.scatter(*points.T, c=point_values, **color_scale, **_get_scatter_style(points))
    axes.figure.colorbar(mesh, label=legend_title).outline.set_visible(False)


def _format_caption(model: Model, has_other_columns: bool, point_count: int, row_count: int) -> str:
    caption = f"{format_count(point_count, 'row')} shown"
    caption += f" of {row_count:,}." if point_count < row_count else "."
    if not has_other_columns:
        return caption
    if model.classes:
        meaning = "commonest prediction for the rows in or nearest it, paler where fewer agree"
    else:
        meaning = "mean prediction for the rows in or nearest it"
    return f"{caption} Other columns count too, so a region shows the {meaning}."
