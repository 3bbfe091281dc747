"""Lookup features: a MatMul computes keys from bucket indices, and a LabelEncoder maps them."""

import numpy as np

from treec.ir import KeyComponent, Model
from treec.ir.conditions import compute_offsets
from treec.ir.floats import round_down
from treec.targets.onnx.graph import ML_DOMAIN, GraphBuilder

# Comparing each value with every threshold takes memory proportional to rows × thresholds.
_MAX_LINEAR_SEARCH_THRESHOLDS = 256


def append_lookup_features(
    graph: GraphBuilder, matrix: str, columns: list[int], model: Model, dtype: np.dtype
) -> str:
    """Return `matrix`, which holds the input `columns`, with the lookup features appended."""

    def add_bucket_index(component: KeyComponent) -> str:
        values = graph.select_column(matrix, columns.index(component.column))
        if model.columns[component.column].is_string:
            missing_index = dtype.type(len(component.bucket_indices))
            index = graph.add_node("Where", graph.add_node("IsNaN", values), missing_index, values)
            index = graph.add_cast(index, np.int64)
        else:
            index = add_searchsorted(graph, values, component.thresholds, dtype)
        table = np.append(component.bucket_indices, component.missing_bucket)
        return graph.add_node("Gather", table, index, axis=0)

    features = model.derived_features
    buckets = [add_bucket_index(component) for component in model.key_components]
    strides = np.zeros((len(buckets), len(features)), np.int64)
    for feature_strides, feature in zip(strides.T, features, strict=True):
        np.add.at(feature_strides, list(feature.component_indices), feature.strides)
    # The features share one LabelEncoder. Each has a separate key range, and its values are
    # shifted so that all features have the same default.
    key_offsets = compute_offsets(np.array([feature.key_count for feature in features]))
    table_keys = [
        feature.keys + offset for feature, offset in zip(features, key_offsets, strict=True)
    ]
    table_values = [feature.values - feature.default for feature in features]
    defaults = np.array([feature.default for feature in features])
    keys = graph.add_node("MatMul", graph.add_concat(buckets), strides)
    shifted_values = graph.add_node(
        "LabelEncoder",
        graph.add_node("Add", keys, key_offsets),
        domain=ML_DOMAIN,
        keys_int64s=np.concatenate(table_keys),
        values_int64s=np.concatenate(table_values) + defaults.max(),
        default_int64=int(defaults.max()),
    )
    feature_values = graph.add_node("Add", shifted_values, defaults - defaults.max())
    return graph.add_concat([matrix, graph.add_cast(feature_values, dtype)])


def add_searchsorted(
    graph: GraphBuilder, values: str, thresholds: np.ndarray, dtype: np.dtype
) -> str:
    """Count the `thresholds` below each value, as int64. NaN gets `len(thresholds) + 1`."""
    if len(thresholds) > _MAX_LINEAR_SEARCH_THRESHOLDS:
        return _add_binary_search(graph, values, thresholds, dtype)
    bounds = round_down(np.append(thresholds, np.inf), dtype)
    is_within = graph.add_node("LessOrEqual", values, bounds)
    count = graph.add_node("ReduceSum", graph.add_cast(is_within, np.float32), [1])
    return graph.add_node("Sub", len(thresholds) + 1, graph.add_cast(count, np.int64))


def _add_binary_search(
    graph: GraphBuilder, values: str, thresholds: np.ndarray, dtype: np.dtype
) -> str:
    bit_count = len(thresholds).bit_length()
    padded = np.full(2**bit_count + len(thresholds) + 1, np.inf)
    padded[: len(thresholds)] = thresholds
    table = graph.add_constant(round_down(padded, dtype))
    # NaN starts at its final count, and exceeds no threshold.
    is_nan = graph.add_cast(graph.add_node("IsNaN", values), np.int64)
    count = graph.add_node("Mul", is_nan, len(thresholds) + 1)
    for bit in reversed(range(bit_count)):
        pivot = graph.add_node("Gather", table, graph.add_node("Add", count, 2**bit - 1), axis=0)
        is_greater = graph.add_cast(graph.add_node("Greater", values, pivot), np.int64)
        count = graph.add_node("Add", count, graph.add_node("Mul", is_greater, 2**bit))
    return count
