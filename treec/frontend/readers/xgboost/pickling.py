"""Substitutes for XGBoost's classes in a pickle, which keep the saving release's document."""

import functools
import json
from dataclasses import replace
from functools import cached_property
from typing import Any

from treec.errors import UnsupportedModelError, import_optional
from treec.frontend.libraries import PICKLE_SUBSTITUTES, Version
from treec.frontend.readers.format_checks import translate_parse_errors
from treec.frontend.readers.xgboost import ubjson
from treec.frontend.readers.xgboost.document import parse_root, read_version
from treec.frontend.readers.xgboost.loading import XGBoostModel, load_with_xgboost
from treec.frontend.readers.xgboost.wrapper import CLASS_NAMES, Wrapper, read_wrapper
from treec.frontend.registry import ADAPTERS, PICKLE_ALLOWLIST


class PickledBooster:
    """A pickled Booster. Its state holds a complete document, including the saving release."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._snapshot = snapshot = bytes(state["handle"])
        if not snapshot.startswith(b"{"):
            raise UnsupportedModelError(
                "The file holds a model in XGBoost's retired binary format. Unpickle it with the "
                "release that saved it, and save it as .json with save_model."
            )
        with translate_parse_errors("XGBoost"):
            if snapshot.startswith(b"{L"):
                self._content = ubjson.extract_member(snapshot, "Model")
            else:
                self._content = json.dumps(json.loads(snapshot)["Model"]).encode()
            root = parse_root(self._content)
            self._version = read_version(root)
            self._feature_count = int(root["learner"]["learner_model_param"]["num_feature"])
            self.feature_names = list(root["learner"].get("feature_names", ())) or None

    def __getstate__(self) -> dict[str, Any]:
        return {"handle": self._snapshot}

    def get_version(self) -> Version:
        return self._version

    def num_features(self) -> int:
        return self._feature_count

    def create_model(self, wrapper: Wrapper | None = None) -> XGBoostModel:
        model = XGBoostModel(self._content)
        model.document = replace(model.document, wrapper=wrapper)
        return model

    @cached_property
    def _library_booster(self) -> Any:
        return load_with_xgboost("Booster", self._content, self._version)

    def __getattr__(self, name: str) -> Any:
        """Delegate to the installed release, e.g. for a feature selector's importances."""
        if name.startswith("_") or not hasattr(import_optional("xgboost", "xgboost").Booster, name):
            raise AttributeError(name)
        return getattr(self._library_booster, name)


class PickledWrapper:
    """A mixin that makes a pickled scikit-learn wrapper predict from its document."""

    _Booster: PickledBooster

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An earlier release lacks some of the attributes that the installed one reads.
        import_optional("xgboost", "xgboost").XGBModel.__init__(self, enable_categorical=False)
        vars(self).update(state)
        if "_le" in state:  # its class no longer exists, and `classes_` holds the same labels
            vars(self)["_le"] = None

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "saved_model"}
        _, wrapper_class = type(self).__bases__
        return _create_pickled_wrapper, (wrapper_class,), state

    @cached_property
    def saved_model(self) -> XGBoostModel:
        wrapper = read_wrapper(type(self).__name__, vars(self), self._Booster.get_version())
        return self._Booster.create_model(wrapper)

    def predict(self, X: Any, output_margin: bool = False) -> Any:
        return self.saved_model.predict(X, output_margin)


class _PickledClassifier(PickledWrapper):
    def predict_proba(self, X: Any) -> Any:
        return self.saved_model.predict_proba(X)

    @property
    def classes_(self) -> Any:
        if "_le" in vars(self):  # a 1.x classifier with a label encoder
            return vars(self)["classes_"]
        return super().classes_  # type: ignore[misc]


@functools.cache
def _subclass_wrapper(wrapper_class: type) -> type:
    name = wrapper_class.__name__
    mixin = _PickledClassifier if name.endswith("Classifier") else PickledWrapper
    return type(name, (mixin, wrapper_class), {"__module__": wrapper_class.__module__})


def _create_pickled_wrapper(wrapper_class: type) -> Any:
    return object.__new__(_subclass_wrapper(wrapper_class))


ADAPTERS["treec.PickledBooster"] = PickledBooster.create_model
PICKLE_ALLOWLIST["xgboost.core"] = "Booster"
PICKLE_ALLOWLIST["xgboost.sklearn"] = " ".join(CLASS_NAMES)
PICKLE_SUBSTITUTES["xgboost.core"] = lambda booster_class: PickledBooster
PICKLE_SUBSTITUTES["xgboost.sklearn"] = _subclass_wrapper
