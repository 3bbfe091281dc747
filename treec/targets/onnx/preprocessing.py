"""Prepends a preprocessing graph from another converter to a graph from treec.

`onnx.compose.merge_models` does not apply: it requires equal IR and opset versions, and the two
graphs differ in their ai.onnx.ml opset.
"""

import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from onnx import GraphProto, ModelProto, helper, numpy_helper

from treec.targets.common.names import NameAllocator


def prepend_preprocessor(
    preprocessor: ModelProto,
    serialized_model: bytes,
    column_indices: Sequence[int] | None,
    metadata: Mapping[str, object],
) -> ModelProto:
    """Return a model in which the single output of `preprocessor` feeds `serialized_model`.

    Input i receives column `column_indices[i]`, or the full matrix if `column_indices` is None.
    """
    model = ModelProto.FromString(serialized_model)
    head, tail = preprocessor.graph, model.graph
    output_names = [output.name for output in tail.output]
    names = NameAllocator([*output_names, *_iter_tensor_names(head)])
    _rename_tensors(head, {name: names.allocate(name) for name in output_names})
    internal_names = [name for name in _iter_tensor_names(tail) if name not in output_names]
    _rename_tensors(tail, {name: names.allocate(name) for name in internal_names})

    nodes = list(head.node)
    for input_index, tail_input in enumerate(tail.input):
        source = head.output[0].name
        if column_indices is not None:
            index_name, column_name = names.allocate("place"), names.allocate("column")
            index = np.array([column_indices[input_index]])
            tail.initializer.append(numpy_helper.from_array(index, index_name))
            nodes.append(
                helper.make_node("Gather", [source, index_name], [column_name], column_name, axis=1)
            )
            source = column_name
        element_type = tail_input.type.tensor_type.elem_type
        nodes.append(helper.make_node("Cast", [source], [tail_input.name], to=element_type))
    nodes.extend(tail.node)
    initializers = [*head.initializer, *tail.initializer]
    model.graph.CopyFrom(helper.make_graph(nodes, tail.name, head.input, tail.output, initializers))

    domains = {opset.domain for opset in model.opset_import}
    model.opset_import.extend(
        opset for opset in preprocessor.opset_import if opset.domain not in domains
    )
    properties = {entry.key: entry.value for entry in model.metadata_props}
    properties |= {key: json.dumps(value) for key, value in metadata.items()}
    helper.set_model_props(model, properties)
    return model


def cast_inputs(model: ModelProto, dtypes: Sequence[np.dtype]) -> ModelProto:
    """Make `model` accept inputs of `dtypes`, by casting to the original types. Works in place."""
    graph = model.graph
    names = NameAllocator(_iter_tensor_names(graph))
    for graph_input, dtype in zip(graph.input, dtypes, strict=True):
        original_type = graph_input.type.tensor_type.elem_type
        new_type = helper.np_dtype_to_tensor_dtype(dtype)
        if new_type == original_type:
            continue
        input_name = graph_input.name
        cast_name = names.allocate(input_name)
        _rename_tensors(graph, {input_name: cast_name})
        graph.node.insert(0, helper.make_node("Cast", [input_name], [cast_name], to=original_type))
        graph_input.name = input_name
        graph_input.type.tensor_type.elem_type = new_type
    return model


def _iter_tensor_names(graph: GraphProto) -> Iterator[str]:
    for tensor in (*graph.input, *graph.initializer):
        yield tensor.name
    for node in graph.node:
        yield from node.output
    for subgraph in _iter_subgraphs(graph):
        yield from _iter_tensor_names(subgraph)


def _iter_subgraphs(graph: GraphProto) -> Iterator[GraphProto]:
    for node in graph.node:
        yield from (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def _rename_tensors(graph: GraphProto, new_names: Mapping[str, str]) -> None:
    for tensor in (*graph.input, *graph.output, *graph.initializer):
        tensor.name = new_names.get(tensor.name, tensor.name)
    for node in graph.node:
        node.input[:] = [new_names.get(name, name) for name in node.input]
        node.output[:] = [new_names.get(name, name) for name in node.output]
    for subgraph in _iter_subgraphs(graph):
        _rename_tensors(subgraph, new_names)
