"""Convert CatBoost's symmetric and non-symmetric trees to node arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from treec.frontend.tree_arrays import TreeArrays
from treec.ir.forest import LEAF


class Split(NamedTuple):
    feature: int
    threshold: float
    missing_left: bool = True
    is_set: bool = False  # it tests a set of categories, so its generated code is long


class _NodeArrays(NamedTuple):
    """The nodes of one tree in breadth-first order, so the right child is `left + 1`."""

    splits: np.ndarray  # per node, the fields of its `Split` as floats
    left: np.ndarray
    value: np.ndarray
    samples: np.ndarray


ReadSplit = Callable[[dict[str, Any]], Split]
_NO_SPLIT = Split(LEAF, 0.0)


def read_trees(document: dict[str, Any], read_split: ReadSplit) -> TreeArrays:
    if "oblivious_trees" in document:
        trees = [_read_symmetric_tree(tree, read_split) for tree in document["oblivious_trees"]]
    else:
        trees = [_read_nonsymmetric_tree(tree, read_split) for tree in document["trees"]]
    splits, left, value, samples = map(np.concatenate, zip(*trees, strict=True))
    return TreeArrays(
        node_counts=np.array([len(tree.splits) for tree in trees]),
        output_offset=np.zeros(len(trees), dtype=np.int64),
        feature=splits[:, 0].astype(np.int64),
        threshold=splits[:, 1],
        missing_left=splits[:, 2] != 0,
        left=left,
        right=left + 1,
        value=value,
        samples=samples,
    )


def _read_symmetric_tree(tree: dict[str, Any], read_split: ReadSplit) -> _NodeArrays:
    """Expand a tree with one split per depth. The first split is the leaf index's lowest bit."""
    splits = [read_split(split) for split in reversed(tree["splits"] or ())]
    tree_depth = len(splits)
    leaf_count = 2**tree_depth
    # Any order of splits is equivalent. Sets go near the root, where a split has the fewest copies.
    split_order = sorted(range(tree_depth), key=lambda index: not splits[index].is_set)
    leaf_order = np.arange(leaf_count).reshape([2] * tree_depth).transpose(split_order).ravel()
    values = np.array(tree["leaf_values"], dtype=np.float64).reshape(leaf_count, -1)[leaf_order]
    weights = np.array(tree.get("leaf_weights", [np.nan] * leaf_count), np.float64)[leaf_order]
    splits_by_depth = np.array([*(splits[index] for index in split_order), _NO_SPLIT], np.float64)
    samples_by_depth = [
        weights.reshape(2**depth, -1).sum(axis=1) for depth in range(tree_depth + 1)
    ]
    return _NodeArrays(
        splits=np.repeat(splits_by_depth, 2 ** np.arange(tree_depth + 1), axis=0),
        left=2 * np.arange(2 * leaf_count - 1) + 1,
        value=np.vstack([np.zeros_like(values[1:]), values]),
        samples=np.concatenate(samples_by_depth),
    )


def _read_nonsymmetric_tree(root: dict[str, Any], read_split: ReadSplit) -> _NodeArrays:
    nodes, left = [root], []
    for node in nodes:  # grows during the loop, as a breadth-first queue
        left.append(len(nodes))
        if "split" in node:
            nodes += [node["left"], node["right"]]
    values = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
    samples = np.zeros(len(nodes))
    for index, node in reversed(list(enumerate(nodes))):
        if "split" in node:
            samples[index] = samples[left[index]] + samples[left[index] + 1]
        else:
            values[index] = node["value"]
            samples[index] = node.get("weight", np.nan)
    splits = [read_split(node["split"]) if "split" in node else _NO_SPLIT for node in nodes]
    return _NodeArrays(np.array(splits, dtype=np.float64), np.array(left), values, samples)
