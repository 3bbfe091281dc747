"""Validate CatBoost files. CatBoost does not bounds-check them, so a corrupt one can crash it."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from treec.frontend.readers.catboost.ctrs import CtrTable
from treec.frontend.readers.format_checks import check_format

# Only a crash counts. The caller reports exceptions, and models that `export_document` rejects.
_LOAD_SCRIPT = """
import os, sys
try:
    import catboost
    model = catboost.CatBoost().load_model(sys.argv[1])
    if model._object._is_oblivious() or model._object._has_leaf_weights_in_model():
        model.save_model(os.devnull, format="json")
finally:
    os._exit(0)
"""


@contextmanager
def validate_in_subprocess(path: Path) -> Iterator[None]:
    """Load a binary file in a subprocess while the `with` body runs. Only CatBoost can parse it."""
    command = [sys.executable, "-P", "-c", _LOAD_SCRIPT, str(path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        yield
    check_format(process.returncode == 0, "CatBoost crashes on it")


def validate_json(content: bytes) -> tuple[str, ...]:
    """Validate a JSON model, and return the category names that it lists."""
    document = json.loads(
        content.decode(), parse_constant=_parse_finite_float, parse_float=_parse_finite_float
    )
    features_info = document["features_info"]
    split_count = _validate_features(features_info)
    _validate_trees(document, split_count)
    for table in (document.get("ctr_data") or {}).values():
        check_format(table["hash_stride"] > 1, "a table in ctr_data has a hash_stride below 2")
        CtrTable.from_json(table)
    return tuple(entry["value"] for entry in features_info.get("cat_features_hash") or ())


def _parse_finite_float(literal: str) -> float:
    number = float(literal)
    check_format(abs(number) <= sys.float_info.max, "a number is not finite")
    return number


def _is_index(value: Any, length: int) -> bool:
    return type(value) is int and 0 <= value < length


def _validate_features(features_info: dict[str, Any]) -> int:
    """Validate `features_info`, and return the number of splits that it defines."""
    float_features = features_info.get("float_features", [])
    categorical_features = features_info.get("categorical_features", [])
    ctrs = features_info.get("ctrs", [])
    flat_indices = [
        feature["flat_feature_index"] for feature in [*float_features, *categorical_features]
    ]
    for features in (float_features, categorical_features):
        indices = [feature["feature_index"] for feature in features]
        check_format(indices == list(range(len(features))), "feature_index does not count from 0")
    check_format(
        sorted(flat_indices) == list(range(len(flat_indices))),
        "a flat_feature_index is repeated or out of range",
    )
    for ctr in ctrs:
        check_format(ctr["elements"], "a CTR has no elements")
        for element in ctr["elements"]:
            if element["combination_element"] == "float_feature":
                is_valid = _is_index(element["float_feature_index"], len(float_features))
            else:
                is_valid = _is_index(element["cat_feature_index"], len(categorical_features))
            check_format(is_valid, "a CTR uses a feature that does not exist")
        check_format(_is_index(ctr["target_border_idx"], 256), "target_border_idx is out of range")
    border_lists = [feature["borders"] or [] for feature in [*float_features, *ctrs]]
    check_format(
        all(borders == sorted(borders) for borders in border_lists),
        "a feature's borders are out of order",
    )
    one_hot_count = sum(len(feature.get("values") or ()) for feature in categorical_features)
    return sum(map(len, border_lists)) + one_hot_count


def _validate_trees(document: dict[str, Any], split_count: int) -> None:
    splits: list[dict[str, Any]] = []
    leaf_widths = set()
    for tree in document.get("oblivious_trees", ()):
        tree_splits = tree["splits"] or ()
        splits += tree_splits
        leaf_widths.add(len(tree["leaf_values"]) / 2 ** len(tree_splits))
    nodes = [] if "oblivious_trees" in document else list(document["trees"])
    for node in nodes:  # grows during the loop, as a breadth-first queue
        if "value" in node:
            leaf_widths.add(len(node["value"]) if isinstance(node["value"], list) else 1)
        else:
            splits.append(node["split"])
            nodes += [node["left"], node["right"]]
    check_format(
        all(_is_index(split["split_index"], split_count) for split in splits),
        "a split_index refers to a border that does not exist",
    )
    check_format(
        len(leaf_widths) == 1 and min(leaf_widths) >= 1 and min(leaf_widths) % 1 == 0,
        "a tree has the wrong number of leaf values",
    )
