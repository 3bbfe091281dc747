"""Load LightGBM's text files, and adapt its Booster to the scikit-learn interface."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from treec.errors import InvalidModelError, import_optional
from treec.frontend.readers.lightgbm.parser import parse_model
from treec.frontend.registry import ADAPTERS, FORMATS, PICKLE_ALLOWLIST


class LightGBMBooster:
    """A Booster or its text, with the attributes of a scikit-learn regressor."""

    def __init__(self, text: str | bytes, booster: Any = None) -> None:
        self._booster = booster
        self.parsed_ = parse_model(text)
        names = self.parsed_.feature_names
        self.n_features_in_ = len(names)
        if names != [f"Column_{index}" for index in range(len(names))]:
            self.feature_names_in_ = names

    @cached_property
    def booster(self) -> Any:
        text = self.parsed_.minimal_text
        return self._booster or import_optional("lightgbm", "lightgbm").Booster(model_str=text)

    def predict(self, X: Any, raw_score: bool = False) -> Any:
        return self.booster.predict(X, raw_score=raw_score)


def _load_file(path: Path, header: bytes) -> LightGBMBooster | None:
    if re.match(rb'\s*\{\s*"name"\s*:\s*"tree"', header):
        raise InvalidModelError(
            f"{path} is the output of LightGBM's dump_model, which is not exact. "
            "Save the model with save_model."
        )
    if not re.match(rb"(\xef\xbb\xbf)?tree\r?\n", header):
        return None
    return LightGBMBooster(path.read_bytes())


FORMATS["LightGBM text"] = _load_file
ADAPTERS["lightgbm.Booster"] = lambda booster: LightGBMBooster(booster.model_to_string(), booster)
PICKLE_ALLOWLIST["lightgbm.basic"] = "Booster"
PICKLE_ALLOWLIST["lightgbm.sklearn"] = "LGBMClassifier LGBMModel LGBMRanker LGBMRegressor"
