"""Wrap an XGBoost file or Booster in an object that keeps the saving release's document."""

import re
import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from treec.errors import InvalidModelError, UnsupportedModelError, import_optional, summarize_error
from treec.frontend.libraries import Version
from treec.frontend.readers.xgboost import releases
from treec.frontend.readers.xgboost.document import Document, parse_document
from treec.frontend.readers.xgboost.wrapper import read_wrapper
from treec.frontend.registry import ADAPTERS, FORMATS

_BINARY_BOOSTER_NAME = re.compile(rb"\x06\0{7}gbtree|\x04\0{7}dart|\x08\0{7}gblinear")


class XGBoostModel:
    """A Booster or a file. A file that a wrapper saved predicts as that wrapper does."""

    def __init__(self, content: bytes, booster: Any = None) -> None:
        self._content, self._booster = content, booster
        self.n_features_in_ = self.document.feature_count
        if self.document.feature_names:
            self.feature_names_in_ = self.document.feature_names

    @cached_property
    def document(self) -> Document:
        document = parse_document(self._content, releases.check_known_version)
        return replace(document, wrapper=None) if self._booster else document

    def get_version(self) -> Version:
        return self.document.version

    @cached_property
    def library_model(self) -> Any:
        """The model as an XGBoost object, if the installed release predicts like the saving one."""
        releases.require_equivalent_release(self.document)
        wrapper = self.document.wrapper
        if wrapper is None:
            return self._booster or load_with_xgboost("Booster", self._content, self.get_version())
        model = load_with_xgboost(wrapper.class_name, self._content, self.get_version())
        model.missing = wrapper.missing
        return model

    def predict(self, X: Any, output_margin: bool = False) -> Any:
        model, wrapper = self.library_model, self.document.wrapper
        if wrapper is None:
            # An array has no feature names, but a Booster that was fitted with names requires them.
            names = None if hasattr(X, "columns") else model.feature_names
            X = import_optional("xgboost", "xgboost").DMatrix(
                X, feature_names=names, enable_categorical=True
            )
        prediction = model.predict(X, output_margin=output_margin)
        if wrapper is None or wrapper.labels is None or output_margin:
            return prediction
        return wrapper.labels[prediction]

    @property
    def predict_proba(self) -> Any:
        if not (self.document.wrapper and self.document.wrapper.is_classifier):
            raise AttributeError("predict_proba")
        return lambda X: self.library_model.predict_proba(X)


def load_with_xgboost(class_name: str, content: bytes, version: Version) -> Any:
    """Load `content`, which release `version` saved, into the installed class `class_name`."""
    xgboost = import_optional("xgboost", "xgboost")
    try:
        with warnings.catch_warnings(action="ignore"):  # about old formats or deprecated classes
            model = getattr(xgboost, class_name)()
            model.load_model(bytearray(content))
    except xgboost.core.XGBoostError as error:
        if version == releases.get_installed_version():
            raise InvalidModelError(
                f"XGBoost cannot load the model ({summarize_error(error)}). Fit and save it again."
            ) from None
        raise releases.create_unavailable_error(version, "cannot load it") from None
    return model


def read_live_document(estimator: Any) -> Document:
    """Return the document of an in-memory wrapper, with the installed release's semantics."""
    document = parse_document(
        _serialize_booster(estimator.get_booster()), releases.check_known_version
    )
    wrapper = read_wrapper(type(estimator).__name__, vars(estimator), document.version)
    return replace(document, wrapper=wrapper)


def _load_file(path: Path, header: bytes) -> XGBoostModel | None:
    if re.match(rb'\s*\{\s*"(learner|version)"|\{L\0{7}\x07', header):
        return XGBoostModel(path.read_bytes())
    if re.match(rb'booster\[0]:|\s*\[\s*\{\s*"nodeid"', header):
        raise InvalidModelError(
            f"{path} is the output of XGBoost's dump_model, which is incomplete. "
            "Save the model with save_model."
        )
    # In the binary format, the booster's name follows a 136-byte header and the objective.
    # A pickle may contain the same bytes.
    if _BINARY_BOOSTER_NAME.search(header, 136, 256) and b"xgboost" not in header[:136]:
        raise UnsupportedModelError(
            f"{path} is in XGBoost's retired binary format. "
            "Load it with XGBoost 3.0 or older, and save it as .json."
        )
    return None


def _serialize_booster(booster: Any) -> bytes:
    return bytes(booster.save_raw("ubj"))


FORMATS["XGBoost JSON and UBJSON"] = _load_file
ADAPTERS["xgboost.Booster"] = lambda booster: XGBoostModel(_serialize_booster(booster), booster)
