"""CatBoost's CTRs (target and frequency statistics of categories), computed for every table key."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from treec.errors import InvalidModelError, UnsupportedModelError
from treec.frontend.readers.catboost.ctr_keys import BinaryFeature, Combination

_EMPTY_BUCKET = 2**64 - 1
_COUNTER_TYPES = ("Counter", "FeatureFreq")
_MEAN_TYPES = ("BinarizedTargetMeanValue", "FloatTargetMeanValue")


@dataclass(frozen=True)
class CtrTable:
    """An entry of the document's `ctr_data`."""

    keys: np.ndarray  # ascending
    counts: np.ndarray  # one row per key, and a final row of zeros for any other key
    counter_denominator: int

    @staticmethod
    def from_json(table: dict[str, Any]) -> "CtrTable":
        entries = np.array(table["hash_map"], dtype=object).reshape(-1, table["hash_stride"])
        keys = np.array([int(key) for key in entries[:, 0]], dtype=np.uint64)
        order = np.argsort(keys)[: np.count_nonzero(keys != _EMPTY_BUCKET)]
        counts = np.pad(entries[order, 1:].astype(np.float64), [(0, 1), (0, 0)])
        return CtrTable(keys[order], counts, table["counter_denominator"])


@dataclass(frozen=True)
class Ctr:
    """An entry of the document's `ctrs`, with its table."""

    params: dict[str, Any]
    table: CtrTable

    @property
    def name(self) -> str:
        """The word for this CTR in the name of a derived feature."""
        return "count" if self.params["ctr_type"] in _COUNTER_TYPES else "target"

    @cached_property
    def combination(self) -> Combination:
        columns, binary_features = [], []
        for element in self.params["elements"]:
            match element["combination_element"]:
                case "cat_feature_value":
                    columns.append(element["cat_feature_index"])
                case "float_feature":
                    index, border = element["float_feature_index"], element["border"]
                    binary_features.append(BinaryFeature(index, border, is_one_hot=False))
                case "cat_feature_exact_value":
                    index, hash_value = element["cat_feature_index"], element["value"]
                    binary_features.append(BinaryFeature(index, hash_value, is_one_hot=True))
                case element_type:
                    raise _create_unsupported_error("combination_element", element_type)
        return Combination(tuple(columns), tuple(binary_features))

    def compute_bins(self, keys: np.ndarray) -> tuple[np.ndarray, int]:
        """Count the borders that the CTR exceeds, for each of `keys` and for an unknown key."""
        params = self.params
        numerator, denominator = (
            np.asarray(term).astype(np.float32) for term in self._compute_fraction()
        )
        with np.errstate(all="ignore"):
            numerator = numerator + np.float32(params["prior_numerator"])
            denominator = denominator + np.float32(params["prior_denomerator"])  # CatBoost's typo
            ratio = numerator / denominator
            values = (ratio + np.float32(params["shift"])) * np.float32(params["scale"])
        bins = (values[:, None] > np.array(params["borders"], np.float32)).sum(axis=1)
        table_keys = self.table.keys
        rows = np.where(
            np.isin(keys, table_keys), np.searchsorted(table_keys, keys), len(table_keys)
        )
        return bins[rows], int(bins[-1])

    def _compute_fraction(self) -> tuple[np.ndarray, np.ndarray | int]:
        """Return the numerator and denominator for each table row, without the prior."""
        counts, border_index = self.table.counts, self.params["target_border_idx"]
        match self.params["ctr_type"]:
            case ctr_type if ctr_type in _COUNTER_TYPES:
                return counts[:, 0], self.table.counter_denominator
            case ctr_type if ctr_type in _MEAN_TYPES:
                return counts[:, 0], counts[:, 1]
            case "Buckets":
                return counts[:, border_index], counts.sum(axis=1)
            case "Borders":
                return counts[:, border_index + 1 :].sum(axis=1), counts.sum(axis=1)
            case ctr_type:
                raise _create_unsupported_error("ctr_type", ctr_type)


def read_ctrs(document: dict[str, Any]) -> list[Ctr]:
    _check_distinct_types(document["model_info"].get("params", {}).get("cat_feature_params", {}))
    ctr_data = document.get("ctr_data") or {}
    tables = {identifier: CtrTable.from_json(table) for identifier, table in ctr_data.items()}
    ctr_params = document["features_info"].get("ctrs", [])
    if any(params["identifier"] not in tables for params in ctr_params):
        raise InvalidModelError(
            "The model was saved without its CTR tables (ctr_data), so CatBoost cannot apply it "
            "either. Refit without final_ctr_computation_mode='Skip'."
        )
    return [Ctr(params, tables[params["identifier"]]) for params in ctr_params]


def _check_distinct_types(cat_feature_params: dict[str, Any]) -> None:
    """Reject two CTRs of one type. Their tables share an identifier, so the JSON has only one."""
    description_lists = [
        cat_feature_params.get("simple_ctrs"),
        cat_feature_params.get("combinations_ctrs"),
        *(cat_feature_params.get("per_feature_ctrs") or {}).values(),
    ]
    for descriptions in description_lists:
        ctr_types = [description["ctr_type"] for description in descriptions or ()]
        for ctr_type in ctr_types:
            if ctr_type not in _COUNTER_TYPES and ctr_types.count(ctr_type) > 1:
                raise UnsupportedModelError(
                    f"The model has two statistics of type {ctr_type} on the same columns, which "
                    "CatBoost does not export separately. Refit with each CTR type listed once, "
                    "with all of its priors."
                )


def _create_unsupported_error(field: str, value: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"A CTR has {field}={value!r}, which treec does not know. Upgrade treec."
    )
