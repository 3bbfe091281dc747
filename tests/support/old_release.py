"""A worker script for the interpreter of an earlier scikit-learn.

It reads pickled requests from stdin to fit and save a model or call one of its methods, and
writes pickled responses to stdout. Requests rebuild their objects with the functions below.
"""

import importlib
import pickle
import sys
import warnings

import joblib
import numpy as np
import pandas as pd
from scipy import sparse


def rebuild_estimator(package, name, options, output_config):
    instance = getattr(importlib.import_module(package), name)(**options)
    if output_config:
        instance._sklearn_output_config = output_config
    return instance


def rebuild_frame(columns):
    return pd.DataFrame({name: pd.Series(values, dtype=dtype) for name, dtype, values in columns})


def rebuild_sparse_matrix(dense):
    return sparse.csr_matrix(dense)


def rebuild_numpy_object(name, *args):
    return getattr(np, name)(*args) if args else getattr(np, name)


def serve_requests():
    import sklearn.experimental.enable_halving_search_cv  # noqa: F401

    while request := pickle.load(sys.stdin.buffer):
        try:
            method, *args = pickle.loads(request)
            if method == "fit":
                model, X, y, path = args
                response = joblib.dump(model.fit(X, y), path)
            else:
                response = getattr(model, method)(*args)
        except Exception as error:
            response = ValueError(repr(error))
        pickle.dump(response, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    serve_requests()
