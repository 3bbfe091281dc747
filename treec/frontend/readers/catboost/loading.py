"""Load CatBoost models, adapt them to the scikit-learn interface, and export them as JSON."""

import json
import re
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from treec.errors import InvalidModelError, UnsupportedModelError, import_optional, summarize_error
from treec.frontend.libraries import PICKLE_SUBSTITUTES, check_saved_version, parse_version
from treec.frontend.readers.catboost.validation import validate_in_subprocess, validate_json
from treec.frontend.readers.format_checks import PARSE_ERRORS
from treec.frontend.registry import ADAPTERS, FORMATS, PICKLE_ALLOWLIST

CLASS_NAMES = ("CatBoost", "CatBoostClassifier", "CatBoostRanker", "CatBoostRegressor")
_NEWEST_KNOWN = (1, 2, 10)
_RELEASE_TAG = re.compile(r"Branch: tags/v(\d+\.\d+(?:\.\d+)?)")
_FIRST_JSON_KEY = re.compile(rb'\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"')


class _AdapterMixin:
    """Adds the scikit-learn attributes that CatBoost's classes lack."""

    original: Any
    feature_names_: list[str] | None
    stored_categories: tuple[str, ...]  # the category names that the model's file lists

    def __reduce__(self) -> tuple[Any, ...]:
        return adapt_model, (self.original, self.stored_categories)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.is_fitted())  # type: ignore[attr-defined]

    @property
    def n_features_in_(self) -> int:
        # _n_features_in is 0 in a model that was loaded or unpickled.
        return getattr(self, "_n_features_in", 0) or len(self.feature_names_ or ())

    @property
    def feature_names_in_(self) -> list[str]:
        names = self.feature_names_ or []
        if not all(names) or names == list(map(str, range(len(names)))):
            raise AttributeError("The model was fitted without column names.")
        return names


def adapt_model(model: Any, stored_categories: tuple[str, ...] = ()) -> Any:
    """Return a shallow copy of `model` with `_AdapterMixin`, under the same class name."""
    if isinstance(model, _AdapterMixin):
        return model
    model_class = type(model)
    adapted_class = type(
        model_class.__name__, (_AdapterMixin, model_class), {"__module__": model_class.__module__}
    )
    adapted: Any = object.__new__(adapted_class)
    vars(adapted).update(vars(model), original=model, stored_categories=stored_categories)
    return adapted


def export_document(model: Any) -> dict[str, Any]:
    """Return CatBoost's JSON export of `model`, which is bit-exact."""
    # The export reads the leaf weights of non-symmetric trees without a check, and would crash.
    if not model._object._is_oblivious() and not model._object._has_leaf_weights_in_model():
        raise UnsupportedModelError(
            "The model has non-symmetric trees without leaf weights, as after an import from ONNX, "
            "and CatBoost cannot export those. Compile the original model or its .cbm file."
        )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.json"
        try:
            model.save_model(str(path), format="json")
        except _import_catboost().CatBoostError as error:
            raise InvalidModelError(
                f"CatBoost cannot export the model as JSON ({_summarize_catboost_error(error)}). "
                "Fit and save the model again."
            ) from None
        return dict(json.loads(path.read_bytes().decode(errors="replace")))


def get_loss_name(model: Any) -> str:
    """Return the loss function's name without its parameters. A sum of models may have none."""
    metadata = dict(model.get_metadata())
    training_loss = json.loads(metadata.get("params") or "{}").get("loss_function", {})
    model_loss = json.loads(metadata.get("loss_function") or "{}")
    return str(model_loss.get("type", training_loss.get("type", "")))


def _load_file(path: Path, header: bytes) -> Any:
    is_json = bool(_FIRST_JSON_KEY.match(header))
    if not is_json and not header.startswith(b"CBM1"):
        return None
    try:
        with nullcontext() if is_json else validate_in_subprocess(path):
            catboost = _import_catboost()
        stored_categories = validate_json(path.read_bytes()) if is_json else ()
        generic_model = catboost.CatBoost().load_model(str(path), "json" if is_json else "cbm")
        model = _infer_model_class(generic_model)()
    except (_import_catboost().CatBoostError, RuntimeError, *PARSE_ERRORS) as error:
        raise InvalidModelError(
            f"{path} is not a valid CatBoost model ({_summarize_catboost_error(error)}). "
            "Save it again."
        ) from None
    vars(model).update(vars(generic_model))
    _check_version(model)
    return adapt_model(model, stored_categories)


def _infer_model_class(model: Any) -> Any:
    """Infer the class from the loss, since a file does not record the class that saved it."""
    catboost, loss_name = _import_catboost(), get_loss_name(model)
    has_classes = len(model.classes_) > 0
    if loss_name and catboost.core.is_groupwise_metric(loss_name):
        return catboost.CatBoostRanker
    return catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor


def _check_version(model: Any) -> None:
    """Check the release that trained `model`. An untagged build does not record one."""
    if tag := _RELEASE_TAG.search(dict(model.get_metadata()).get("catboost_version_info", "")):
        installed = parse_version(_import_catboost().__version__)
        check_saved_version("CatBoost", parse_version(tag[1]), _NEWEST_KNOWN, installed)


def _subclass_with_version_check(model_class: type) -> type:
    """Return a class whose unpickled instances become `model_class` and check their version."""

    def restore_state(model: Any, state: dict[str, Any]) -> None:
        model.__class__ = model_class
        model.__setstate__(state)
        if model.is_fitted():
            _check_version(model)

    return type(model_class.__name__, (model_class,), {"__setstate__": restore_state})


def _summarize_catboost_error(error: Exception) -> str:
    """Return the first line of `error`, without its location in CatBoost's source."""
    return re.sub(r"^.*?\.(cpp|h):\d+: ", "", summarize_error(error, None))


def _import_catboost() -> Any:
    return import_optional("catboost", "catboost")


FORMATS["CatBoost"] = _load_file
ADAPTERS.update({f"catboost.{name}": adapt_model for name in CLASS_NAMES})
PICKLE_ALLOWLIST["catboost.core"] = " ".join(CLASS_NAMES)
PICKLE_SUBSTITUTES["catboost.core"] = _subclass_with_version_check
