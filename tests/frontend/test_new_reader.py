"""One new reader module is enough to add support for a model and a transformer."""

import sys

import joblib
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from support.checks import assert_exact
from support.models import make_numeric_data

import treec
from treec.frontend import registry
from treec.frontend.readers import sklearn as sklearn_readers

READER_SOURCE = """
import numpy as np

from treec.frontend.builder import EstimatorOutputs
from treec.frontend.folding.transforms import SymbolicMatrix, to_float64
from treec.frontend.registry import MODELS, PICKLE_ALLOWLIST, STEPS, register_reader
from treec.frontend.tree_arrays import TreeArrays
from treec.ir.forest import LEAF

PICKLE_ALLOWLIST["test_new_reader"] = "Shift"


@register_reader(STEPS, "test_new_reader", "Shift")
def read_shift(step, matrix, context):
    transforms = [
        transform.compose(lambda values, offset=offset: to_float64(values) - offset)
        for transform, offset in zip(matrix.transforms, step.offsets_)
    ]
    return SymbolicMatrix.with_dtype(transforms, float)


@register_reader(MODELS, "sklearn", "DummyRegressor")
def read_constant(model, matrix, context):
    zero = np.zeros(1, int)
    leaf = TreeArrays(
        zero + 1, zero, zero + LEAF, zero * 1.0, zero > 0, zero, zero, model.constant_
    )
    value = context.builder.add_trees(model, leaf, matrix, np.zeros(1))
    return EstimatorOutputs(prediction=value, raw=value)
"""


class Shift(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.n_features_in_, self.offsets_ = X.shape[1], X[0]
        return self

    def transform(self, X):
        return X - self.offsets_


@pytest.fixture
def added_reader_module(tmp_path):
    (tmp_path / "added.py").write_text(READER_SOURCE)
    registry.import_readers()
    tables = registry.MODELS, registry.STEPS, registry.PICKLE_ALLOWLIST
    original_tables = [table.copy() for table in tables]
    sklearn_readers.__path__.append(str(tmp_path))
    registry.import_readers()
    yield
    sklearn_readers.__path__.pop()
    del sys.modules["treec.frontend.readers.sklearn.added"]
    for table, original_table in zip(tables, original_tables, strict=True):
        table.clear()
        table.update(original_table)


def test_added_model_and_step_load_from_file_and_run_on_every_target(added_reader_module, tmp_path):
    X, y = make_numeric_data()
    members = [("mean", DummyRegressor()), ("tree", DecisionTreeRegressor(max_depth=3))]
    joblib.dump(make_pipeline(Shift(), VotingRegressor(members)).fit(X, y), tmp_path / "model")
    for engine in ("python", "c", "sqlite", "onnx"):
        assert_exact(tmp_path / "model", engine, X[:50], probes=50)


def test_option_not_declared_by_the_reader_is_rejected(added_reader_module):
    with pytest.raises(treec.TreecError, match="does not know the option strategy"):
        treec.compile(DummyRegressor(strategy="median").fit(*make_numeric_data()), "python")
