"""The graph's outputs: typed labels and scores. An invalid row gets a sentinel label and NaN."""

from functools import cached_property
from typing import Any

import numpy as np

from treec.ir import Expr, Model
from treec.ir.conditions import compute_offsets, expand_ranges
from treec.ir.floats import FLOAT32, FLOAT64
from treec.options import Options
from treec.targets.common.names import NameAllocator
from treec.targets.common.summary import get_builtin_labels
from treec.targets.onnx.expressions import ExpressionLowering, is_all_nan
from treec.targets.onnx.graph import GraphBuilder, make_value_info

_INT64 = np.dtype(np.int64)


def list_output_names(model: Model, options: Options) -> list[str]:
    names = list(_select_scores(model, options))
    if _has_labels(model, options):
        names.append("label")
    return names


def _select_scores(model: Model, options: Options) -> dict[str, Expr]:
    """Return the expression of each floating-point output, by output name."""
    if options.output == "raw":
        return {"raw": model.raw}
    if not model.classes:
        return {"variable": model.prediction}
    if options.skl2onnx_io and model.metadata.offset:  # an outlier detector's decision function
        return {"scores": model.raw - model.metadata.offset}
    return {"probabilities": model.proba} if model.proba else {}


def _has_labels(model: Model, options: Options) -> bool:
    return bool(model.classes) and options.output != "raw"


class OutputBuilder:
    def __init__(self, graph: GraphBuilder, accumulators: str, nan_mask: np.ndarray) -> None:
        """`nan_mask` marks the accumulators that are NaN for an invalid row."""
        self._graph = graph
        self._accumulators = accumulators
        self._nan_mask = nan_mask
        self._lowering = ExpressionLowering(graph, accumulators)

    def add_outputs(self, model: Model, options: Options) -> None:
        scores = _select_scores(model, options)
        if _has_labels(model, options):
            self._add_labels(model, options, is_column_vector="scores" in scores)
        dtype = FLOAT32 if options.skl2onnx_io else FLOAT64
        for name, expr in scores.items():
            is_stacked = options.skl2onnx_io and name == "probabilities" and len(model.classes) > 1
            self._add_scores(name, expr, dtype, _count_classes(model) if is_stacked else None)

    @cached_property
    def _invalid_row_mask(self) -> str:
        first_accumulator = self._accumulators
        if len(self._nan_mask) > 1:
            first_accumulator = self._graph.select_column(self._accumulators, 0)
        return self._graph.add_node("IsNaN", first_accumulator)

    def _add_scores(
        self, name: str, expr: Expr, dtype: np.dtype, class_counts: np.ndarray | None
    ) -> None:
        """Add output `name`. With `class_counts`, its shape is [outputs, N, classes]."""
        graph = self._graph
        scores = self._lowering.lower_expression(expr, dtype)
        shape = [None, expr.width]
        if class_counts is not None:
            output_count, max_classes = len(class_counts), int(class_counts.max())
            # An output with fewer classes reads the zero column that Pad appends.
            indices = np.full((output_count, max_classes), expr.width)
            class_positions = expand_ranges(np.arange(output_count) * max_classes, class_counts)
            indices.flat[class_positions] = range(expr.width)
            padded = graph.add_node("Pad", scores, [0, 0, 0, 1])
            scores = graph.add_node("Gather", padded, indices, axis=1)
            scores = graph.add_node("Transpose", scores, perm=[1, 0, 2])
            shape = [output_count, None, max_classes]
        if self._nan_mask.any() and not is_all_nan(expr, self._nan_mask):
            graph.add_node("Where", self._invalid_row_mask, dtype.type(np.nan), scores, output=name)
        else:
            graph.add_node("Identity", scores, output=name)
        graph.outputs.append(make_value_info(name, dtype, *shape))

    def _add_labels(self, model: Model, options: Options, is_column_vector: bool) -> None:
        graph, classes = self._graph, get_builtin_labels(model)
        table = _build_label_table([label for labels in classes for label in labels], options)
        index = self._lowering.lower_expression(model.prediction, _INT64)
        if len(classes) > 1:
            index = graph.add_node("Add", index, compute_offsets(_count_classes(model)))
        if self._nan_mask.any():
            index = graph.add_node("Where", self._invalid_row_mask, len(table) - 1, index)
        if len(classes) == 1 and not is_column_vector:
            graph.add_node("GatherND", table, index, output="label")
            graph.outputs.append(make_value_info("label", table.dtype, None))
        else:
            graph.add_node("Gather", table, index, axis=0, output="label")
            graph.outputs.append(make_value_info("label", table.dtype, None, len(classes)))


def _count_classes(model: Model) -> np.ndarray:
    return np.array([len(labels) for labels in model.classes])


def _build_label_table(labels: list[Any], options: Options) -> np.ndarray:
    """Return `labels` followed by the sentinel for an invalid row.

    Booleans become integers, since the sentinel needs a third value.
    """
    if isinstance(labels[0], str):
        return np.array([*labels, NameAllocator(labels).allocate("refused")], dtype=object)
    is_float = isinstance(labels[0], float)
    if is_float and not (options.skl2onnx_io and all(label.is_integer() for label in labels)):
        return np.array([*labels, np.nan])
    sentinel = -1
    while sentinel in labels:
        sentinel -= 1
    return np.array([*labels, sentinel], dtype=np.int64)
