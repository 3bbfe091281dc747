"""A builder for ONNX graphs. Tensors are referred to by name."""

import copy
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
)
from onnx.numpy_helper import from_array

from treec.errors import InvalidOptionError
from treec.targets.common.names import NameAllocator
from treec.targets.onnx.protobuf import encode_field, encode_varints
from treec.utils.option_names import format_option

ML_DOMAIN = "ai.onnx.ml"
LOCAL_DOMAIN = "treec"  # the domain of model-local functions
_MAX_SHARED_CONSTANT_SIZE = 15  # in elements; larger constants are not deduplicated


class Opsets(NamedTuple):
    """The versions of the main opset, the ai.onnx.ml opset and the file format."""

    main: int
    ml: int
    ir_version: int

    @staticmethod
    def from_option(opset: int | None) -> "Opsets":
        """Return the newest versions that every onnxruntime with `opset` loads.

        `opset` is a version of either the main domain or ai.onnx.ml.
        """
        oldest, newest = _RELEASES[0], _RELEASES[-1]
        if opset is None:
            return newest
        if oldest.ml <= opset <= newest.ml:
            return next(release for release in _RELEASES if release.ml == opset)
        if opset < oldest.main:
            raise InvalidOptionError(
                f"{format_option('opset', opset)} is not supported. Give the runtime's main opset, "
                f"from {oldest.main} up, or its ai.onnx.ml opset, from {oldest.ml} to {newest.ml}."
            )
        return next(
            release for release in reversed(_RELEASES) if _MIN_RUNTIME_OPSET[release.ml] <= opset
        )


_RELEASES = [Opsets(13, 2, 7), Opsets(16, 3, 8), Opsets(19, 4, 9), Opsets(21, 5, 10)]
# Per ml opset: the main opset from which every onnxruntime implements it. That lags the standard:
# 1.11 has main 16 with ml 2, 1.16 has 19 with 3, and 1.20 has 21 with 4.
_MIN_RUNTIME_OPSET = {2: 13, 3: 17, 4: 20, 5: 22}


class GraphBuilder:
    """Collects serialized nodes. A method that adds a tensor returns the tensor's name."""

    def __init__(self, opsets: Opsets, reserved_names: Iterable[str]) -> None:
        self.opsets = opsets
        self.names = NameAllocator(reserved_names)
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        self.functions: list[bytes] = []
        self._nodes: list[bytes] = []
        self._initializers: list[TensorProto] = []
        self._node_ids = itertools.count()
        self._shared_constants: dict[bytes, str] = {}  # serialized tensor → name

    def add_node(
        self, op_type: str, *inputs: Any, output: str = "", domain: str = "", **attributes: Any
    ) -> str:
        """Add a node. An input that is not a tensor name becomes a constant."""
        input_names = [
            value if isinstance(value, str) else self.add_constant(value) for value in inputs
        ]
        output = output or self.names.allocate(op_type.lower())
        # When onnxruntime 1.21 fuses unnamed nodes, it generates names that collide.
        attributes["name"] = str(next(self._node_ids))
        node = _serialize_node(op_type, input_names, output, domain, attributes)
        self._nodes.append(encode_field(GraphProto.NODE_FIELD_NUMBER, node))
        return output

    def add_constant(self, values: Any) -> str:
        tensor = make_tensor(values)
        key = tensor.SerializeToString() if np.size(values) <= _MAX_SHARED_CONSTANT_SIZE else None
        if key is not None and key in self._shared_constants:
            return self._shared_constants[key]
        tensor.name = self.names.allocate("c")
        self._initializers.append(tensor)
        if key is not None:
            self._shared_constants[key] = tensor.name
        return tensor.name

    def add_concat(self, tensors: list[str], axis: int = 1) -> str:
        return tensors[0] if len(tensors) == 1 else self.add_node("Concat", *tensors, axis=axis)

    def add_cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.add_node("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def select_column(self, matrix: str, index: int) -> str:
        """Return column `index` of `matrix`, with shape [N, 1]."""
        return self.add_node("Gather", matrix, [index], axis=1)

    def define_function(
        self,
        name: str,
        op_type: str,
        domain: str,
        parameter_types: dict[str, Any],
        **attributes: Any,
    ) -> None:
        """Define a single-node function in LOCAL_DOMAIN.

        `attributes` are stored once. Each call supplies the attributes in `parameter_types`.
        """
        imports = [helper.make_opsetid(domain, self.opsets.ml if domain else self.opsets.main)]
        header = helper.make_function(
            LOCAL_DOMAIN, name, ["x"], ["y"], [], imports, list(parameter_types)
        )
        references = [
            AttributeProto(name=parameter, ref_attr_name=parameter, type=attribute_type)
            for parameter, attribute_type in parameter_types.items()
        ]
        node = _serialize_node(op_type, ["x"], "y", domain, attributes)
        node += NodeProto(attribute=references).SerializeToString()
        body = encode_field(FunctionProto.NODE_FIELD_NUMBER, node)
        self.functions.append(header.SerializeToString() + body)

    def create_subgraph(self) -> "GraphBuilder":
        """Return a builder for a branch of an If, which shares this graph's names and constants."""
        subgraph = copy.copy(self)
        subgraph._nodes = []
        return subgraph

    def serialize_subgraph(self, output: str, width: int) -> bytes:
        """Serialize a branch of an If whose `output` is a float64 tensor of shape [N, width]."""
        signature = helper.make_graph([], output, [], [make_value_info(output, float, None, width)])
        return b"".join([*self._nodes, signature.SerializeToString()])

    def serialize(self, name: str) -> bytes:
        other_fields = helper.make_graph([], name, self.inputs, self.outputs, self._initializers)
        return b"".join([*self._nodes, other_fields.SerializeToString()])


def _serialize_node(
    op_type: str, inputs: list[str], output: str, domain: str, attributes: dict[str, Any]
) -> bytes:
    """Serialize a node. An array attribute becomes packed integers, and bytes become a subgraph."""
    custom = {
        name: value for name, value in attributes.items() if isinstance(value, np.ndarray | bytes)
    }
    standard = {name: value for name, value in attributes.items() if name not in custom}
    node = helper.make_node(op_type, inputs, [output], domain=domain or None, **standard)
    chunks = [node.SerializeToString()]
    for name, value in custom.items():
        if isinstance(value, bytes):
            header = AttributeProto(name=name, type=AttributeProto.GRAPH)
            body = encode_field(AttributeProto.G_FIELD_NUMBER, value)
        else:
            header = AttributeProto(name=name, type=AttributeProto.INTS)
            body = encode_field(AttributeProto.INTS_FIELD_NUMBER, encode_varints(value))
        attribute = header.SerializeToString() + body
        chunks.append(encode_field(NodeProto.ATTRIBUTE_FIELD_NUMBER, attribute))
    return b"".join(chunks)


def make_tensor(values: Any) -> TensorProto:
    return from_array(np.asarray(values))


def make_value_info(name: str, dtype: DTypeLike, *shape: int | None) -> ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)
