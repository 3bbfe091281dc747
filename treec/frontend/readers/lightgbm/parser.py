"""A parser for LightGBM's text format, which every Booster also exports. It needs no library.

LightGBM does not bounds-check a file's indices, so everything that it will read is validated here.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treec.errors import InvalidModelError, UnsupportedModelError
from treec.frontend.readers.categories import find_set_bits
from treec.frontend.readers.format_checks import (
    check_format,
    check_known_fields,
    translate_parse_errors,
)
from treec.frontend.tree_arrays import TreeArrays
from treec.ir.forest import LEAF

# The two lowest bits of a split's decision_type are flags, and the next two are its missing type.
_CATEGORICAL_MASK, _DEFAULT_LEFT_MASK = 1, 2
MISSING_TYPE_NONE, MISSING_TYPE_ZERO, MISSING_TYPE_NAN = 0, 1, 2

_HEADER_FIELDS = """tree version num_class num_tree_per_iteration label_index max_feature_idx
    objective average_output feature_names monotone_constraints feature_infos tree_sizes"""
_TREE_FIELDS = """num_leaves num_cat split_feature split_gain threshold decision_type left_child
    right_child leaf_value leaf_weight leaf_count internal_value internal_weight internal_count
    cat_boundaries cat_threshold is_linear shrinkage"""
_TREE_SECTION = re.compile(r"(?:[a-z_]+=[-+.0-9a-z ]*\n)+\n*")
# Before 2.2 there is no "end of trees" line.
_END_OF_TREES = re.compile(r"\n(?=end of trees\n|feature importances:\n)")


@dataclass(frozen=True)
class ParsedModel:
    """The contents of a LightGBM text model.

    Attributes:
        feature_names: The name of each feature.
        output_count: The number of trees per iteration.
        objective: The objective's name, followed by its parameters.
        average_output: Whether the trees are averaged instead of summed.
        max_category_codes: The highest code of each feature that was declared categorical.
        feature_ranges: The minimum and maximum training value of each numeric feature.
        pandas_categories: The categories of each pandas categorical column, in column order.
        trees: The trees, with LightGBM's thresholds, and its default directions as `missing_left`.
        missing_types: Per node, one of the `MISSING_TYPE_` constants.
        minimal_text: The text without the sections that prediction does not need.
    """

    feature_names: list[str]
    output_count: int
    objective: str
    average_output: bool
    max_category_codes: dict[int, int]
    feature_ranges: dict[int, tuple[float, float]]
    pandas_categories: list[list[Any]]
    trees: TreeArrays
    missing_types: np.ndarray
    minimal_text: str


def parse_model(text: str | bytes) -> ParsedModel:
    """Parse and validate a LightGBM text model."""
    with translate_parse_errors("LightGBM"):
        text = text if isinstance(text, str) else text.decode("utf-8-sig")
        return _parse_text(text.replace("\r\n", "\n"))


def _parse_text(text: str) -> ParsedModel:
    sections = _END_OF_TREES.split(text, maxsplit=1)
    check_format(len(sections) == 2, "'end of trees' is missing")
    body, footer = sections
    if "\nparameters:" in footer:
        check_format("\nend of parameters" in footer, "'end of parameters' is missing")
    header_section, *tree_sections = re.split(r"(?<=\n)Tree=[0-9]+\n", body)
    header = _parse_fields(header_section)
    if header["version"] not in ("v2", "v3", "v4"):
        raise UnsupportedModelError(
            f"The LightGBM model has version={header['version'][:20]!r}, but treec supports v2 to "
            "v4. Upgrade treec."
        )
    check_known_fields(header, _HEADER_FIELDS)
    if not tree_sections:
        raise InvalidModelError("The model has no trees. Train it for at least one iteration.")
    feature_names = header["feature_names"].split(" ")
    feature_infos = header["feature_infos"].split(" ")
    output_count = int(header["num_tree_per_iteration"])
    objective = header.get("objective", "custom")
    feature_count, tree_count = len(feature_names), len(tree_sections)

    check_format(
        len(set(feature_names) - {""}) == feature_count, "a feature name is empty or repeated"
    )
    check_format(
        feature_count == len(feature_infos) == int(header["max_feature_idx"]) + 1,
        "feature_names, feature_infos and max_feature_idx disagree",
    )
    check_format(
        output_count == int(header["num_class"]) > 0,
        "num_tree_per_iteration and num_class are not the same positive number",
    )
    if objective != "custom":
        class_count_match = re.search(r"num_class:(\S*)", objective)
        class_count = int(class_count_match[1]) if class_count_match else 1
        check_format(output_count == class_count, "objective and num_class disagree")
    check_format(
        len(header.get("tree_sizes", "").split()) in (0, tree_count)
        and tree_count % output_count == 0,
        f"the tree count, {tree_count}, does not match tree_sizes or num_tree_per_iteration",
    )

    parsed_trees = [_parse_tree(section) for section in tree_sections]
    trees = replace(
        TreeArrays.concatenate([tree for tree, _ in parsed_trees]),
        output_offset=np.arange(tree_count) % output_count,
    )
    trees.validate(feature_count)

    max_category_codes = _parse_max_category_codes(feature_infos, footer)
    pandas_categories = _parse_pandas_categories(footer)
    # With tree_sizes, LightGBM parses the trees on threads, where any error aborts the process.
    # It also prints a warning to standard output for each obsolete training parameter.
    minimal_body = re.sub(r"\ntree_sizes=.*", "", body, count=1)
    minimal_footer = f"end of trees\n\npandas_categorical:{json.dumps(pandas_categories)}\n"
    return ParsedModel(
        feature_names=feature_names,
        output_count=output_count,
        objective=objective.strip(),
        average_output="average_output" in header,
        max_category_codes=max_category_codes,
        feature_ranges={
            index: _parse_range(info) for index, info in enumerate(feature_infos) if info[0] == "["
        },
        pandas_categories=pandas_categories or [],
        trees=trees,
        missing_types=np.concatenate([missing_types for _, missing_types in parsed_trees]),
        minimal_text=f"{minimal_body}\n{minimal_footer}",
    )


def _parse_max_category_codes(feature_infos: list[str], footer: str) -> dict[int, int]:
    """Return the highest code of each categorical feature, or -1 if no codes are stored."""
    max_codes = {
        index: max(map(int, info.split(":")))
        for index, info in enumerate(feature_infos)
        if info != "none" and info[0] != "["
    }
    parameter = re.search(r"^\[categorical_feature: ([\d,]+)]$", footer, re.MULTILINE)
    if parameter:
        for index in map(int, parameter[1].split(",")):
            if index < len(feature_infos):
                max_codes.setdefault(index, -1)
    return dict(sorted(max_codes.items()))


def _parse_range(feature_info: str) -> tuple[float, float]:
    low, high = feature_info.strip("[]").split(":")
    return float(low), float(high)


def _parse_pandas_categories(footer: str) -> list[list[Any]] | None:
    last_line = footer.rstrip().rpartition("\n")[2]
    check_format(not "pandas_categorical:".startswith(last_line), "the last line is incomplete")
    if not last_line.startswith("pandas_categorical:"):
        check_format(
            "\npandas_categorical:" not in footer, "pandas_categorical is not the last line"
        )
        return None
    category_lists: list[list[Any]] | None = json.loads(last_line.partition(":")[2])
    if category_lists is None:
        return None
    for categories in category_lists:
        are_scalars = all(
            isinstance(category, str | int | float) and category == category  # not NaN
            for category in categories
        )
        check_format(
            isinstance(categories, list) and are_scalars,
            "pandas_categorical has a category that is neither a string nor a number",
        )
        check_format(
            len(set(categories)) == len(categories), "pandas_categorical repeats a category"
        )
    return category_lists


def _parse_fields(section: str) -> dict[str, str]:
    """Parse lines of the form `name=value`."""
    check_format("\r" not in section and "\0" not in section, "the text has a control character")
    lines = [line.partition("=") for line in section.split("\n") if line]
    fields = {name: value for name, _, value in lines}
    check_format(len(fields) == len(lines), "a field is repeated")
    return fields


def _parse_array(fields: dict[str, str], name: str, dtype: type, length: int) -> np.ndarray:
    values: np.ndarray = np.array(fields[name].split() if length else [], dtype=dtype)
    check_format(len(values) == length, f"a tree's {name} has length {len(values)}, not {length}")
    return values


def _parse_tree(section: str) -> tuple[TreeArrays, np.ndarray]:
    """Return a tree and its nodes' missing types. Splits keep their order, and precede leaves."""
    fields = _parse_fields(section)
    if fields.get("is_linear") == "1":
        raise UnsupportedModelError(
            "The model was fitted with linear_tree=True, and treec does not support linear leaves. "
            "Refit with linear_tree=False."
        )
    check_format(
        _TREE_SECTION.fullmatch(section) and fields.get("is_linear", "0") == "0",
        "a tree is malformed",
    )
    check_known_fields(fields, _TREE_FIELDS)
    leaf_count = int(fields["num_leaves"])
    split_count = leaf_count - 1
    node_count = split_count + leaf_count

    def pad_for_leaves(split_values: np.ndarray, fill_value: int = 0) -> np.ndarray:
        return np.concatenate([split_values, np.full(leaf_count, fill_value, split_values.dtype)])

    leaf_values = _parse_array(fields, "leaf_value", float, leaf_count)
    threshold = _parse_array(fields, "threshold", float, split_count)
    decision_type = _parse_array(fields, "decision_type", int, split_count)
    feature = _parse_array(fields, "split_feature", int, split_count)
    left = _parse_array(fields, "left_child", int, split_count)
    right = _parse_array(fields, "right_child", int, split_count)
    missing_types = decision_type >> 2
    is_unknown = (missing_types > MISSING_TYPE_NAN) | (decision_type < 0)
    if is_unknown.any():
        raise UnsupportedModelError(
            f"A split has decision_type={decision_type[is_unknown][0]}, which treec does not know. "
            "Upgrade treec."
        )
    check_format(
        ((left < split_count) & (right < split_count) & (feature >= 0)).all(),
        "left_child, right_child or split_feature is out of range",
    )
    category_sets = _parse_category_sets(fields, decision_type, threshold)
    sample_counts = fields.get("internal_count", "").split() + fields.get("leaf_count", "").split()
    tree = TreeArrays(
        node_counts=np.array([node_count]),
        output_offset=np.zeros(1, int),
        feature=pad_for_leaves(feature, LEAF),
        threshold=pad_for_leaves(threshold),
        missing_left=pad_for_leaves(decision_type & _DEFAULT_LEFT_MASK != 0),
        # A negative child is the bitwise complement of a leaf index.
        left=pad_for_leaves(np.where(left < 0, split_count + ~left, left)),
        right=pad_for_leaves(np.where(right < 0, split_count + ~right, right)),
        value=np.concatenate([np.zeros(split_count), leaf_values])[:, None],
        samples=np.array(sample_counts, dtype=float) if len(sample_counts) == node_count else None,
        category_sets=category_sets,
    )
    return tree, pad_for_leaves(missing_types)


def _parse_category_sets(
    fields: dict[str, str], decision_type: np.ndarray, threshold: np.ndarray
) -> dict[int, np.ndarray]:
    """Return the codes that go left at each categorical split, whose threshold indexes a bitset."""
    bitset_count = int(fields["num_cat"])
    if bitset_count:
        boundaries = _parse_array(fields, "cat_boundaries", int, bitset_count + 1)
        words = _parse_array(fields, "cat_threshold", int, boundaries[-1])
        check_format(
            boundaries[0] == 0 and (np.diff(boundaries) >= 0).all(),
            "cat_boundaries does not ascend from 0",
        )
        check_format(not (words >> 32).any(), "cat_threshold has a value outside the uint32 range")
    category_sets = {}
    for node in np.flatnonzero(decision_type & _CATEGORICAL_MASK).tolist():
        check_format(threshold[node] in range(bitset_count), "a categorical split has no bitset")
        bitset_index = int(threshold[node])
        start, stop = boundaries[bitset_index : bitset_index + 2]
        category_sets[node] = find_set_bits(words[start:stop])
    return category_sets
