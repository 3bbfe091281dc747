"""Compile models to ONNX and run the graphs on onnxruntime."""

import numpy as np
import onnxruntime
from sklearn.ensemble import RandomForestClassifier

import treec


def create_small_forest():
    return RandomForestClassifier(4, max_depth=4, random_state=0)


def compile_to_onnx(model, **options):
    return treec.compile(model, "onnx", **options).files["model.onnx"]


def run_graph(graph, X, input_names=None, threads=1):
    """Return the session and its outputs by name.

    `input_names` stands for the names that serving code hard-codes. The default is the graph's.
    """
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, session_options)
    inputs = [X] if isinstance(X, np.ndarray) else [X[[name]].to_numpy() for name in X]
    input_names = input_names or [tensor.name for tensor in session.get_inputs()]
    outputs = session.run(None, dict(zip(input_names, inputs, strict=True)))
    output_names = [tensor.name for tensor in session.get_outputs()]
    return session, dict(zip(output_names, outputs, strict=True))
