"""Converts tensors to and from JSON. As a script, runs a directory's feeds in onnxruntime."""

import base64
import json
import sys
from pathlib import Path

import numpy as np


def to_json(values):
    if values.dtype.kind in "OU":
        return {"type": "string", "dims": values.shape, "data": values.ravel().tolist()}
    data = base64.b64encode(values.tobytes()).decode()
    return {"type": values.dtype.name, "dims": values.shape, "data": data}


def from_json(tensor):
    if tensor["type"] == "string":
        return np.array(tensor["data"], dtype=object).reshape(tensor["dims"])
    return np.frombuffer(base64.b64decode(tensor["data"]), tensor["type"]).reshape(tensor["dims"])


def run_graph(graph_path, feed):
    import onnxruntime

    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        str(graph_path), session_options, providers=["CPUExecutionProvider"]
    )
    outputs = session.run(None, {name: from_json(tensor) for name, tensor in feed.items()})
    return {
        output_info.name: to_json(values)
        for output_info, values in zip(session.get_outputs(), outputs, strict=True)
    }


if __name__ == "__main__":
    import onnxruntime

    directory = Path(sys.argv[1])
    feeds = json.loads((directory / "feeds.json").read_text())
    outputs_by_file = {
        file_name: run_graph(directory / file_name, feed) for file_name, feed in feeds.items()
    }
    print(json.dumps({"version": onnxruntime.__version__, "answers": outputs_by_file}))
