"""The attributes of XGBoost's scikit-learn wrappers that affect their predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from treec.frontend.libraries import Version
from treec.frontend.readers.format_checks import check_format

CLASS_NAMES = "XGBClassifier XGBModel XGBRanker XGBRegressor XGBRFClassifier XGBRFRegressor".split()
_CLASS_BY_ESTIMATOR_TYPE = {
    "classifier": "XGBClassifier",
    "regressor": "XGBRegressor",
    "ranker": "XGBRanker",
}


@dataclass(frozen=True)
class Wrapper:
    """The prediction settings of an XGBClassifier, XGBRegressor or similar estimator."""

    class_name: str
    missing: float  # the input value that it treats as missing
    labels: np.ndarray | None  # of a 1.x classifier with a label encoder
    predicts_in_place: bool  # without a DMatrix, where the input's type allows it

    @property
    def is_classifier(self) -> bool:
        return self.class_name.endswith("Classifier")


def read_wrapper(class_name: str, attributes: Mapping[str, Any], version: Version) -> Wrapper:
    """Read the settings from the `attributes` of a wrapper that release `version` created."""
    missing = attributes.get("missing")
    labels = None
    predicts_in_place = True
    if version < (2,):
        if "_le" in attributes:
            labels = np.array(attributes["classes_"])
            check_format(labels.ndim == 1, "classes_ is not a list of labels")
        predicts_in_place = _is_in_place_enabled(attributes, version)
    return Wrapper(
        class_name, np.nan if missing is None else float(missing), labels, predicts_in_place
    )


def _is_in_place_enabled(attributes: Mapping[str, Any], version: Version) -> bool:
    """Return whether a 1.x wrapper predicts without a DMatrix."""
    if version < (1, 4):
        return False
    if version < (1, 5):
        return (attributes.get("kwargs") or {}).get("predictor") is None
    if version < (1, 6) and attributes.get("enable_categorical"):
        return False
    return attributes.get("predictor") in ("auto", None)


def identify_wrapper(attributes: Mapping[str, Any], version: Version) -> Wrapper | None:
    """Return the wrapper that saved a file. 1.x stores all its attributes, 2.0 only its type."""
    estimator_type = str(attributes.get("_estimator_type"))
    class_name = _CLASS_BY_ESTIMATOR_TYPE.get(estimator_type, attributes.get("type"))
    if class_name not in CLASS_NAMES:
        return None
    return read_wrapper(class_name, attributes if version < (2,) else {}, version)
