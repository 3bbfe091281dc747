"""Compute a model's predictions on a grid over two columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import ceil

import numpy as np
from scipy import sparse

from treec.errors import InvalidDataError
from treec.ir import Column, Model, evaluate, expressions

MAX_SAMPLE_ROWS = 3000
# The unit of cost is one traversal of one tree by one row.
_MAX_TOTAL_COST = 2_000_000
_MAX_CHUNK_COST = 1 << 18
_VALUES_PER_TRAVERSAL = 20  # copying this many values of a row costs one unit
_MIN_CHUNK_SIZE = 150
_MIN_NEIGHBORS, _MAX_NEIGHBORS = 15, 1001  # rows that vote in one grid cell
_MIN_RESOLUTION, _MAX_RESOLUTION = 12, 300  # bounds on the maximum intervals along an axis
_MAX_DISTANCE = 2.0  # to another category or a missing value; exceeds any difference in quantiles
_MAX_TICKS = 40  # categories or integers along an axis


@dataclass(frozen=True)
class PredictionGrid:
    """The prediction is constant in each cell, unless there are too many thresholds to show."""

    edges: list[np.ndarray]  # per axis; a category lies at its index among those displayed
    predictions: np.ndarray  # [y, x]; a value or a class index, and NaN for invalid input
    agreement: np.ndarray  # [y, x]; the fraction of the cell's rows that get that class
    has_other_columns: bool  # whether the model uses columns besides the two axes


def compute_grid(
    model: Model, axis_columns: list[int], feature_matrix: np.ndarray
) -> PredictionGrid:
    """Return the predictions over the range that `axis_columns` have in `feature_matrix`.

    If the model uses other columns, a cell holds the majority or mean over the rows in or near it.
    Distant rows would mislead, since the other columns are correlated with the axes.
    """
    has_other_columns = bool(set(model.used_columns) - set(axis_columns))
    row_budget = _MAX_TOTAL_COST / _estimate_row_cost(model)
    max_cell_count = row_budget / (_MIN_NEIGHBORS if has_other_columns else 1)
    resolution = int(np.clip(np.sqrt(max_cell_count), _MIN_RESOLUTION, _MAX_RESOLUTION))
    edges, axis_centers = [], []
    for index in axis_columns:
        axis_edges = _compute_edges(model, index, feature_matrix[:, index], resolution)
        edges.append(axis_edges)
        if model.columns[index].is_string:
            axis_centers.append(select_frequent_codes(feature_matrix[:, index]))
        else:
            axis_centers.append((axis_edges[:-1] + axis_edges[1:]) / 2)
    center_x, center_y = np.meshgrid(*axis_centers)
    shape, cell_count = center_x.shape, center_x.size

    valid_rows = feature_matrix[~evaluate.find_invalid_values(model, feature_matrix).any(axis=1)]
    if len(valid_rows) == 0:
        raise InvalidDataError("The model rejects every row of the data. Give other rows.")
    sample = valid_rows[np.random.default_rng(0).permutation(len(valid_rows))[:MAX_SAMPLE_ROWS]]
    if has_other_columns:
        distances = [
            _compute_distances(
                model.columns[index], feature_matrix[:, index], sample[:, index], axis_edges
            )
            for index, axis_edges in zip(axis_columns, edges, strict=True)
        ]
        max_neighbors = int(np.clip(row_budget / cell_count, _MIN_NEIGHBORS, _MAX_NEIGHBORS))
        neighbors = list(_find_neighbors(distances, max_neighbors))
    else:
        neighbors = [np.zeros(1, int)] * cell_count

    # Predict each of a cell's neighbors, with the axis columns moved to the cell's center.
    row_counts = np.array(list(map(len, neighbors)))
    cell_indices = np.repeat(np.arange(cell_count), row_counts)
    row_indices = np.concatenate(neighbors)
    centers = np.stack([center_x.ravel(), center_y.ravel()], axis=1)
    row_predictions = np.empty(len(row_indices))
    chunk_size = _compute_chunk_size(model)
    for start in range(0, len(row_indices), chunk_size):
        chunk = slice(start, start + chunk_size)
        rows = sample[row_indices[chunk]]
        rows[:, axis_columns] = centers[cell_indices[chunk]]
        row_predictions[chunk] = predict_rows(model, rows)

    if model.classes:
        labels, label_indices = np.unique(row_predictions, return_inverse=True)
        votes = sparse.csr_array((np.ones(len(row_predictions)), (cell_indices, label_indices)))
        predictions = labels[np.ravel(votes.argmax(axis=1))]
    else:
        predictions = np.bincount(cell_indices, row_predictions) / row_counts
    agreement = np.bincount(cell_indices, row_predictions == predictions[cell_indices]) / row_counts
    return PredictionGrid(
        edges, predictions.reshape(shape), agreement.reshape(shape), has_other_columns
    )


def _compute_distances(
    column: Column, values: np.ndarray, sample: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """Return [intervals, sample rows]: 0 within the interval, else the difference in quantiles."""
    if column.is_string:
        return (select_frequent_codes(values)[:, None] != sample) * _MAX_DISTANCE
    ordered = np.sort(values[~np.isnan(values)])
    ranks = (ordered.searchsorted(sample, "left") + ordered.searchsorted(sample, "right")) / 2
    edge_ranks = ordered.searchsorted(edges, "right")[:, None]
    distances = np.maximum(edge_ranks[:-1] - ranks, ranks - edge_ranks[1:]).clip(0) / len(ordered)
    return np.where(np.isnan(sample), _MAX_DISTANCE, distances)


def _find_neighbors(distances: list[np.ndarray], max_count: int) -> Iterator[np.ndarray]:
    """Yield each grid cell's rows, y by x: those within it, and the nearest if they are too few."""
    x_distances, y_distances = distances
    for y_distance, x_distance in product(y_distances, x_distances):
        distance = x_distance + y_distance
        row_count = min(max((distance == 0).sum(), _MIN_NEIGHBORS), max_count, len(distance))
        yield np.argpartition(distance, row_count - 1)[:row_count].copy()


def select_frequent_codes(codes: np.ndarray) -> np.ndarray:
    """Return the most frequent category codes that fit on an axis, sorted."""
    unique_codes, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    return np.sort(unique_codes[np.argsort(-counts, kind="stable")[:_MAX_TICKS]])


def find_integer_ticks(values: np.ndarray) -> np.ndarray:
    """Return the unique `values` if they are integers in a small range, or else an empty array."""
    unique_values = np.unique(values[np.isfinite(values)])
    is_small_range = np.ptp(unique_values) < _MAX_TICKS / 2 and np.abs(unique_values).max() < 2**50
    if is_small_range and not (unique_values % 1).any():
        return unique_values
    return np.empty(0)


def _compute_edges(
    model: Model, column_index: int, values: np.ndarray, max_intervals: int
) -> np.ndarray:
    """Return the cell edges along an axis: the column's thresholds, if there are few enough."""
    column = model.columns[column_index]
    values = values[np.isfinite(values)]
    if not values.size:
        raise InvalidDataError(
            f"The data has no values in column {column.name!r}. Choose another column."
        )
    if column.is_string:
        return np.arange(len(select_frequent_codes(values)) + 1) - 0.5
    if find_integer_ticks(values).size:
        # A threshold at an integer must not separate the points that are jittered around it.
        return np.arange(values.min() - 0.5, values.max() + 1)
    margin = np.ptp(values) * 0.04 or 0.5
    lower, upper = values.min() - margin, values.max() + margin
    conditions = model.conditions.take(np.flatnonzero(model.conditions.column == column_index))
    thresholds = np.unique(conditions.thresholds)
    thresholds = thresholds[(lower < thresholds) & (thresholds < upper)]
    if len(thresholds) > max_intervals:
        return np.linspace(lower, upper, max_intervals + 1)
    return np.hstack([lower, thresholds, upper])


def _estimate_row_cost(model: Model) -> int:
    forest = model.forest
    tree_cost = 1 + (len(forest.nodes_by_depth) + forest.width) // _VALUES_PER_TRAVERSAL
    return len(forest.roots) * tree_cost + len(model.columns) // _VALUES_PER_TRAVERSAL


def _compute_chunk_size(model: Model) -> int:
    # Each chunk has a fixed overhead for each tree, however few rows it has.
    return max(_MAX_CHUNK_COST // _estimate_row_cost(model), _MIN_CHUNK_SIZE)


def predict_rows(model: Model, feature_matrix: np.ndarray) -> np.ndarray:
    """Return each row's predicted value or class index, or NaN if the row is invalid."""
    chunk_count = max(ceil(len(feature_matrix) / _compute_chunk_size(model)), 1)
    accumulators = [
        evaluate.accumulate_leaves(model, evaluate.find_leaves(model, chunk))
        for chunk in np.array_split(feature_matrix, chunk_count)
    ]
    predictions = expressions.evaluate_expr(model.prediction, np.vstack(accumulators))[:, 0]
    is_invalid = evaluate.find_invalid_values(model, feature_matrix).any(axis=1)
    return np.where(is_invalid, np.nan, predictions)
