"""The ONNX target. Its inputs and outputs follow skl2onnx's graph with `zipmap=False`.

inputs ─▶ features ─▶ ensembles, including input checks ─▶ accumulators ─▶ expressions ─▶ outputs
"""

import json

from onnx import ModelProto, helper

from treec.errors import UnsupportedModelError
from treec.ir import Model
from treec.options import Options
from treec.targets.common.render import SIGNATURE
from treec.targets.common.result import EmitResult
from treec.targets.common.summary import format_header_lines, get_builtin_labels
from treec.targets.onnx.accumulators import add_accumulators
from treec.targets.onnx.graph import LOCAL_DOMAIN, ML_DOMAIN, GraphBuilder, Opsets
from treec.targets.onnx.inputs import GraphInputs
from treec.targets.onnx.outputs import OutputBuilder, list_output_names
from treec.targets.onnx.protobuf import encode_field
from treec.version import __version__

_MAX_FILE_BYTES = 2**31 - 1


def emit(model: Model, options: Options) -> dict[str, str | bytes]:
    """Return the serialized ONNX model, keyed by its file name."""
    opsets = Opsets.from_option(options.opset)
    graph = GraphBuilder(opsets, reserved_names=list_output_names(model, options))
    inputs = GraphInputs(graph, model, options)
    accumulators, nan_mask = add_accumulators(graph, inputs, model, is_raw=options.output == "raw")
    OutputBuilder(graph, accumulators, nan_mask).add_outputs(model, options)

    header = _build_header(model, graph)
    body = encode_field(ModelProto.GRAPH_FIELD_NUMBER, graph.serialize(options.name))
    for function in graph.functions:
        body += encode_field(ModelProto.FUNCTIONS_FIELD_NUMBER, function)
    byte_count = header.ByteSize() + len(body)
    if byte_count > _MAX_FILE_BYTES:
        raise UnsupportedModelError(
            f"The graph needs {byte_count:,} bytes, which exceeds ONNX's limit of 2 GB. "
            "Use the C target."
        )
    files: dict[str, str | bytes] = {f"{options.name}.onnx": header.SerializeToString() + body}
    return EmitResult(files, *_list_diagnostics(opsets))


def _build_header(model: Model, graph: GraphBuilder) -> ModelProto:
    """Return a ModelProto with every field except the graph and the functions."""
    versions = {"": graph.opsets.main, ML_DOMAIN: graph.opsets.ml}
    if graph.functions:
        versions[LOCAL_DOMAIN] = 1
    header = ModelProto(
        ir_version=graph.opsets.ir_version,
        opset_import=[helper.make_opsetid(domain, version) for domain, version in versions.items()],
        producer_name="treec",
        producer_version=__version__,
        doc_string="\n".join(
            [f"{SIGNATURE}: {model.description}.", "", *format_header_lines(model)]
        ),
    )
    metadata = {
        "columns": model.names,
        "classes": get_builtin_labels(model),
        "libraries": dict(model.libraries),
    }
    helper.set_model_props(header, {key: json.dumps(value) for key, value in metadata.items()})
    return header


def _list_diagnostics(opsets: Opsets) -> list[str]:
    if opsets.ml == Opsets.from_option(None).ml:
        return []
    return [
        f"The graph uses opset {opsets.main} and ai.onnx.ml {opsets.ml}. Splits and labels are "
        "exact, and the bound on the sums' error is 0: they are added outside the ensemble."
    ]
