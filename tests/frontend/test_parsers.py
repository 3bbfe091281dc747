"""A corrupt file or node array either matches its library's predictions or raises a TreecError.

Set TREEC_FUZZ to the number of files for a longer run.
"""

import contextlib
import copy
import json
import os
import random
import re

import numpy as np
import pytest
from support.models import get_fitted_model, get_fixture_params

import treec
from treec.driver import load_estimator
from treec.frontend.read import read_estimator
from treec.frontend.readers.xgboost import ubjson
from treec.frontend.registry import iter_nested_objects
from treec.ir import evaluate
from treec.options import Options
from treec.verification import reference
from treec.verification.compare import find_equal_rows, predict_from_leaves
from treec.verification.probes import ProbeGenerator

get_fixture_params()
VARIANT_COUNT = int(os.environ.get("TREEC_FUZZ", 60))
MODEL_FILES = [
    ("lightgbm-categories", "txt"),
    ("lightgbm-codes", "txt"),
    ("xgboost-categories", "json"),
    ("xgboost-categories", "ubj"),
    ("xgboost-vector-leaves", "json"),
    ("xgboost-dart", "ubj"),
    ("catboost-multiclass", "json"),
    ("catboost-one-tree", "json"),
]
NODE_ARRAY_MODELS = ["DecisionTree-multiclass", "gb-huber", "hgb-categories", "isolation-subsets"]
EDGE_INDICES = [0, 1, 2, -1, -2, -3, 5, 255, 2**31, 2**32 + 1, -(2**63)]
EDGE_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, -2.0, 5e-324, 1e39, 1.7e308]
NUMBER_PATTERN = re.compile(rb"-?\d+(\.\d+)?([eE][-+]?\d+)?")
EDGE_LITERALS = (
    b"0 1 -1 2 3 -2 7 64 -99 0.5 1E39 2147483647 4294967296 99999999999999999999 NaN".split()
)


def serialize_model(name, suffix, directory):
    model, _ = get_fitted_model(name)
    if suffix == "txt":
        return model.booster_.model_to_string(num_iteration=1).encode()
    path = directory / f"original.{suffix}"
    if name.startswith("xgboost"):
        model.get_booster()[:2].save_model(path)
        return path.read_bytes()
    model.save_model(path, format="json")
    document = json.loads(path.read_bytes())
    # Most of the file is training metadata, which is dropped.
    model_info = {key: document["model_info"][key] for key in ("class_params", "params")}
    model_info["params"] = {"loss_function": model_info["params"]["loss_function"]}
    return json.dumps({**document, "model_info": model_info}, separators=",:").encode()


def corrupt_bytes(content, rng):
    end = content.find(b"[boosting:")  # LightGBM's training parameters are not read
    offset = rng.randrange(len(content) if end < 0 or rng.random() < 0.1 else end)
    size, number = rng.choice([1, 1, 2, 8, 40]), NUMBER_PATTERN.search(content, offset)
    match rng.randrange(8):
        case 0:
            return content[:offset]
        case 1:
            return content[:offset] + content[offset + size :]
        case 2:
            return content[: offset + size] + content[offset:]
        case 3 | 4 | 5 if number and not content.startswith(b"{L"):
            return content[: number.start()] + rng.choice(EDGE_LITERALS) + content[number.end() :]
    byte = rng.choice([rng.randrange(256), content[offset] ^ 1 << rng.randrange(8), 0, 1, 255])
    return content[:offset] + bytes([byte]) + content[offset + 1 :]


def corrupt_node_arrays(model, rng):
    model = copy.deepcopy(model)
    owner = rng.choice(
        [
            candidate
            for candidate in iter_nested_objects(model)
            if {"tree_", "nodes"} & vars(candidate).keys()
        ]
    )
    is_cart = hasattr(owner, "tree_")
    state = copy.deepcopy(owner.tree_.__getstate__()) if is_cart else vars(owner)
    nodes = state["nodes"]
    for _ in range(rng.choice([1, 1, 2, 4])):
        field_name = rng.choice(
            [*nodes.dtype.names, "values" if is_cart else "raw_left_cat_bitsets"]
        )
        array = (state[field_name] if field_name in state else nodes[field_name]).flat
        if not len(array):
            continue
        index, other_index = rng.randrange(len(array)), rng.randrange(len(array))
        if rng.random() < 0.3:  # swapping children can make a cycle in which each has one parent
            array[index], array[other_index] = array[other_index], array[index]
        else:
            values = (
                EDGE_FLOATS
                if array.base.dtype.kind == "f"
                else [*EDGE_INDICES, index, len(nodes), other_index]
            )
            with np.errstate(over="ignore"):
                array[index] = np.array(rng.choice(values)).astype(array.base.dtype)
    if is_cart:
        if rng.random() < 0.1:
            state[rng.choice(["node_count", "max_depth"])] = rng.choice(
                [*EDGE_INDICES, len(nodes) - 2]
            )
        tree_class, arguments, _ = owner.tree_.__reduce__()
        owner.tree_ = tree_class(*arguments)
        owner.tree_.__setstate__(state)
    return model


def is_consistent_with_library(model_or_path):
    """Return whether the IR predicts like the source model on random rows.

    This skips the self-check of `compile`, which would turn a reader bug into a TreecError.
    """
    source = load_estimator(model_or_path, Options())
    model, predict_raw = read_estimator(source, Options())
    reference_model = reference.ReferenceModel(source, predict_raw)
    feature_matrix = ProbeGenerator(model).sample_random_rows(24)
    rows = reference.build_source_rows(model, feature_matrix)
    if predict_raw:
        output = "raw"
    elif model.proba:
        output = "proba"
    else:
        output = "prediction"
    actual = predict_from_leaves(model, output, evaluate.find_leaves(model, feature_matrix))
    expected = reference.predict_reference(
        reference_model, model, rows, [output], np.zeros(len(feature_matrix), bool)
    )[output]
    is_equal = find_equal_rows(model, output, expected.values, actual)
    is_nan_in_both = np.isnan(actual).any(axis=1) & np.isnan(expected.values).any(axis=1)
    return (is_equal | is_nan_in_both).all()


def assert_exact_or_rejected(make_variant):
    accepted_count = 0
    for seed in range(VARIANT_COUNT):
        with contextlib.suppress(treec.TreecError):
            assert is_consistent_with_library(make_variant(random.Random(seed))), f"seed {seed}"
            accepted_count += 1
    assert 0 < accepted_count < VARIANT_COUNT


@pytest.mark.parametrize(("name", "suffix"), MODEL_FILES)
def test_corrupt_file_is_read_exactly_or_rejected(name, suffix, tmp_path):
    content, path = serialize_model(name, suffix, tmp_path), tmp_path / "model"

    def make_variant(rng):
        path.write_bytes(corrupt_bytes(content, rng))
        return path

    assert_exact_or_rejected(make_variant)


@pytest.mark.parametrize("name", NODE_ARRAY_MODELS)
def test_corrupt_node_arrays_are_read_exactly_or_rejected(name):
    assert_exact_or_rejected(lambda rng: corrupt_node_arrays(get_fitted_model(name)[0], rng))


@pytest.mark.parametrize(("name", "suffix"), MODEL_FILES[1:4])
def test_truncated_file_is_rejected(name, suffix, tmp_path):
    content, path = serialize_model(name, suffix, tmp_path), tmp_path / "model"
    # LightGBM's CLI ends a file after the parameters, and older ones after the trees.
    valid_lengths = range(content.find(b"end of trees"), content.find(b"\nparameters:") + 12)
    for end in {*range(40, len(content) - 3, 37), len(content) - 3}.difference(valid_lengths):
        path.write_bytes(content[:end])
        if not content[:end].rstrip().endswith(b"end of parameters"):
            with pytest.raises(treec.TreecError, match="truncated"):
                load_estimator(path, Options())


def test_ubjson_decodes_to_the_same_document_as_json():
    def normalize_value(value):
        if isinstance(value, dict):
            return {key: normalize_value(item) for key, item in value.items()}
        if isinstance(value, list | np.ndarray):
            return list(map(normalize_value, value))
        return np.float32(value) if isinstance(value, float) else value

    booster = get_fitted_model("xgboost-categories")[0].get_booster()
    binary, text = bytes(booster.save_raw("ubj")), booster.save_raw("json")
    np.testing.assert_equal(
        normalize_value(ubjson.loads(binary)), normalize_value(json.loads(text))
    )


@pytest.mark.parametrize(
    ("name", "suffix", "original", "replacement"),
    [
        ("lightgbm-codes", "txt", b"\nshrinkage=", b"\nleaf_bias=1\nshrinkage="),
        ("lightgbm-codes", "txt", b"\nlabel_index=", b"\nleaf_bias=1\nlabel_index="),
        ("lightgbm-codes", "txt", b"objective=regression", b"objective=expectile"),
        ("lightgbm-codes", "txt", b"version=v4", b"version=v5"),
        ("xgboost-categories", "json", b'"parents"', b'"leaf_bias":[],"parents"'),
        ("xgboost-categories", "json", b'"tree_info"', b'"leaf_bias":[],"tree_info"'),
        ("xgboost-categories", "json", b"binary:logistic", b"binary:probit"),
    ],
)
def test_unknown_field_objective_or_version_is_rejected(
    name, suffix, original, replacement, tmp_path
):
    (tmp_path / "model").write_bytes(
        serialize_model(name, suffix, tmp_path).replace(original, replacement)
    )
    with pytest.raises(treec.TreecError, match="Upgrade treec"):
        treec.compile(tmp_path / "model", "python")
