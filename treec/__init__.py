"""Compile fitted tree models to exact, dependency-free Python, C, SQL and ONNX."""

import importlib
from typing import TYPE_CHECKING, Any

from treec.errors import (
    AmbiguousInputError,
    BuildError,
    InvalidDataError,
    InvalidModelError,
    InvalidOptionError,
    InvalidRowError,
    OutputError,
    SelfCheckError,
    TreecError,
    UnavailableError,
    UnsupportedModelError,
    UntrustedModelError,
)
from treec.version import __version__

if TYPE_CHECKING:
    from treec.api.compile import compile
    from treec.api.native import native
    from treec.api.predict import Scored, predict
    from treec.api.register_duckdb import register_duckdb
    from treec.api.score_spark import score_spark
    from treec.api.verify import verify
    from treec.frontend.custom.declarations import register
    from treec.inspection import Explanation, Inspection, explain, inspect
    from treec.runtime.predictor import Predictor
    from treec.targets.artifact import Artifact
    from treec.training import Training, train
    from treec.verification.report import Report

__all__ = [
    "AmbiguousInputError",
    "Artifact",
    "BuildError",
    "Explanation",
    "Inspection",
    "InvalidDataError",
    "InvalidModelError",
    "InvalidOptionError",
    "InvalidRowError",
    "OutputError",
    "Predictor",
    "Report",
    "Scored",
    "SelfCheckError",
    "Training",
    "TreecError",
    "UnavailableError",
    "UnsupportedModelError",
    "UntrustedModelError",
    "__version__",
    "compile",
    "explain",
    "inspect",
    "native",
    "predict",
    "register",
    "register_duckdb",
    "score_spark",
    "train",
    "verify",
]

# These are imported on first use, so that `treec --help` does not wait for scikit-learn.
_MODULE_BY_NAME = {
    "Artifact": "treec.targets.artifact",
    "Explanation": "treec.inspection",
    "Inspection": "treec.inspection",
    "Predictor": "treec.runtime.predictor",
    "Report": "treec.verification.report",
    "Scored": "treec.api.predict",
    "Training": "treec.training",
    "compile": "treec.api.compile",
    "explain": "treec.inspection",
    "inspect": "treec.inspection",
    "native": "treec.api.native",
    "predict": "treec.api.predict",
    "register": "treec.frontend.custom.declarations",
    "register_duckdb": "treec.api.register_duckdb",
    "score_spark": "treec.api.score_spark",
    "train": "treec.training",
    "verify": "treec.api.verify",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(importlib.import_module(_MODULE_BY_NAME[name]), name)
    raise AttributeError(f"module 'treec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
