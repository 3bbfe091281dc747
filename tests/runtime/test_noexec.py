"""A directory from which compiled code cannot be loaded, as on a file system mounted noexec."""

from unittest import mock

import pytest
from support.models import get_fitted_model

import treec


@pytest.fixture
def model(monkeypatch):
    estimator = get_fitted_model("gb-huber")[0]
    error = OSError("failed to map segment from shared object")
    monkeypatch.setattr("treec.runtime.compiler.ctypes", mock.Mock(**{"CDLL.side_effect": error}))
    return estimator


def test_native_error_suggests_treec_cache(model):
    with pytest.raises(treec.TreecError, match="noexec, set TREEC_CACHE"):
        treec.native(model)


def test_verify_error_suggests_tmpdir(model):
    (result,) = treec.verify(model, "c", probes=0).results
    assert "noexec, set TMPDIR" in result.not_run
