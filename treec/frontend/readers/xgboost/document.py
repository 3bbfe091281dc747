"""A parser for XGBoost's JSON and UBJSON documents. It needs no library.

XGBoost does not bounds-check a file's indices, so everything that it will read is validated here.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treec.errors import InvalidModelError, UnsupportedModelError
from treec.frontend.libraries import Version
from treec.frontend.readers.format_checks import (
    check_format,
    check_known_fields,
    translate_parse_errors,
)
from treec.frontend.readers.xgboost import ubjson
from treec.frontend.readers.xgboost.categories import parse_categories
from treec.frontend.readers.xgboost.fields import read_integers
from treec.frontend.readers.xgboost.trees import parse_tree
from treec.frontend.readers.xgboost.wrapper import Wrapper, identify_wrapper
from treec.frontend.tree_arrays import TreeArrays
from treec.ir.floats import FLOAT32, cast

_LEARNER_FIELDS = """attributes feature_names feature_types gradient_booster learner_model_param
    objective"""
_LEARNER_PARAM_FIELDS = "base_score boost_from_average num_class num_feature num_target"
_BOOSTER_FIELDS = "gbtree model name weight_drop"
_MODEL_FIELDS = "cats gbtree_model_param iteration_indptr tree_info trees weight_drop"


@dataclass(frozen=True)
class Document:
    """The contents of a saved XGBoost model.

    Attributes:
        version: The release that saved the model.
        feature_count: The number of input features.
        feature_names: Their names, or an empty list.
        categories: The categories of each pandas categorical column, in code order.
        objective: The name of the objective.
        base_score: Per output, the stored base score, before the objective's inverse link.
        wrapper: The scikit-learn wrapper's attributes, or None for a Booster.
        trees: All trees, including those after the best iteration.
        dart_weights: Per tree, its weight. Empty unless the booster is dart.
        best_tree_count: The number of trees up to and including the best iteration.
        parallel_tree_count: The number of trees per iteration and output.
    """

    version: Version
    feature_count: int
    feature_names: list[str]
    categories: dict[int, np.ndarray]
    objective: str
    base_score: np.ndarray
    wrapper: Wrapper | None
    trees: list[TreeArrays]
    dart_weights: np.ndarray
    best_tree_count: int
    parallel_tree_count: int

    @property
    def is_dart(self) -> bool:
        return bool(self.dart_weights.size)

    def concatenate_trees(self, base_margin: np.ndarray, round_through_base: bool) -> TreeArrays:
        """Return the weighted trees: up to the best iteration for a wrapper, all for a Booster.

        With `round_through_base`, `base_margin` is added to each dart leaf and subtracted again.
        """
        trees = self.trees[: self.best_tree_count] if self.wrapper else list(self.trees)
        for index, (tree, weight) in enumerate(zip(trees, self.dart_weights, strict=False)):
            values = tree.value.astype(FLOAT32)
            offset = tree.output_offset[0]
            tree_margin = base_margin[offset : offset + values.shape[1]]
            with np.errstate(over="ignore", invalid="ignore"):
                if round_through_base:
                    values = (values + tree_margin) - tree_margin
                trees[index] = replace(tree, value=(values * weight).astype(float))
        return TreeArrays.concatenate(trees)


def parse_document(content: bytes, check_version: Callable[[Version], None]) -> Document:
    """Parse `content`. `check_version` runs first, since a newer format may look corrupt."""
    with translate_parse_errors("XGBoost"):
        root = parse_root(content)
        version = read_version(root)
        check_version(version)
        return _parse_learner(root["learner"], version)


def parse_root(content: bytes) -> dict[str, Any]:
    """Decode the top-level object of a JSON or UBJSON document."""
    loads = ubjson.loads if content.startswith(b"{L") else json.loads
    return dict(loads(content))


def read_version(root: dict[str, Any]) -> Version:
    version = tuple(read_integers(root, "version").tolist())
    check_format(len(version) == 3 and version >= (1,), f"version={version} is invalid")
    return version


def _parse_learner(learner: dict[str, Any], version: Version) -> Document:
    booster, params = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] not in ("gbtree", "dart"):
        raise UnsupportedModelError(
            f"The model has booster={booster['name']!r}, which is not a tree booster. "
            "Refit with booster='gbtree'."
        )
    model = booster["gbtree"]["model"] if booster["name"] == "dart" else booster["model"]
    check_known_fields(learner, _LEARNER_FIELDS)
    check_known_fields(params, _LEARNER_PARAM_FIELDS)
    check_known_fields(booster, _BOOSTER_FIELDS)
    check_known_fields(model, _MODEL_FIELDS)
    if not len(model["trees"]):
        raise InvalidModelError("The model has no trees. Train it for at least one iteration.")

    feature_count = int(params["num_feature"])
    feature_names = list(learner.get("feature_names", []))
    output_count = max(int(params["num_class"]), int(params.get("num_target", 1)), 1)
    trees = _parse_trees(model, feature_count, output_count, version)
    check_format(
        all(isinstance(name, str) for name in feature_names)
        and len(set(feature_names)) == len(feature_names),
        "feature_names are not distinct strings",
    )
    for name in ("feature_names", "feature_types"):
        check_format(
            len(learner.get(name, [])) in (0, feature_count),
            f"the length of {name} is not num_feature={feature_count}",
        )
    TreeArrays.concatenate(trees).validate(feature_count)
    dart_weights = np.empty(0)
    if booster["name"] == "dart" or "weight_drop" in booster:
        dart_weights = cast(booster["weight_drop"], FLOAT32).reshape(len(trees))
    elif "weight_drop" in model:  # since 3.4
        dart_weights = cast(model["weight_drop"], FLOAT32).reshape(len(trees))
    attributes = learner["attributes"]
    wrapper_attributes = json.loads(attributes.get("scikit_learn", "{}"))
    parallel_tree_count = _read_parallel_tree_count(model, attributes, wrapper_attributes)
    base_score = cast(json.loads(params["base_score"]), FLOAT32)
    return Document(
        version=version,
        feature_count=feature_count,
        feature_names=feature_names,
        categories=parse_categories(model.get("cats"), feature_count, version),
        objective=str(learner["objective"]["name"]),
        base_score=np.broadcast_to(base_score, output_count),
        wrapper=identify_wrapper(wrapper_attributes, version),
        trees=trees,
        dart_weights=dart_weights,
        best_tree_count=_count_best_trees(
            model, attributes.get("best_iteration"), output_count * parallel_tree_count
        ),
        parallel_tree_count=parallel_tree_count,
    )


def _parse_trees(
    model: dict[str, Any], feature_count: int, output_count: int, version: Version
) -> list[TreeArrays]:
    output_offsets = read_integers(model, "tree_info").tolist()
    trees = [
        parse_tree(fields, output_offset, feature_count, version)
        for fields, output_offset in zip(model["trees"], output_offsets, strict=True)
    ]
    check_format(
        [fields["id"] for fields in model["trees"]] == list(range(len(trees)))
        and int(model["gbtree_model_param"]["num_trees"]) == len(trees),
        f"num_trees or a tree's id does not match the {len(trees)} trees",
    )
    outputs = {
        tree.output_offset[0] + index for tree in trees for index in range(tree.value.shape[1])
    }
    check_format(
        min(outputs) == 0 and max(outputs) + 1 == len(outputs) == output_count,
        f"tree_info does not match the {output_count} output(s)",
    )
    return trees


def _read_parallel_tree_count(
    model: dict[str, Any], attributes: dict[str, str], wrapper_attributes: dict[str, Any]
) -> int:
    """Return `num_parallel_tree`, which the model does not store before 1.6."""
    if "num_parallel_tree" in model["gbtree_model_param"]:
        return int(model["gbtree_model_param"]["num_parallel_tree"])
    if "best_ntree_limit" in attributes:
        return int(attributes["best_ntree_limit"]) // max(int(attributes["best_iteration"]) + 1, 1)
    return int(wrapper_attributes.get("num_parallel_tree") or 1)


def _count_best_trees(
    model: dict[str, Any], best_iteration: str | None, trees_per_iteration: int
) -> int:
    """Return the number of trees up to and including `best_iteration`."""
    tree_count = len(model["trees"])
    if "iteration_indptr" in model:
        indptr = read_integers(model, "iteration_indptr")
    else:
        indptr = np.array(range(0, tree_count + 1, trees_per_iteration))
    check_format(
        indptr[0] == 0 and indptr[-1] == tree_count and (np.diff(indptr) > 0).all(),
        f"the iterations do not partition the {tree_count} trees",
    )
    if best_iteration is None:
        return tree_count
    iteration = int(best_iteration)
    check_format(0 <= iteration < len(indptr) - 1, f"best_iteration={iteration} is out of range")
    return int(indptr[iteration + 1])
