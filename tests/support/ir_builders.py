"""Build small IR models directly, without a source library or a reader."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treec.ir import Column, Forest, IntervalSet, Model, SplitConditions, evaluate
from treec.ir.expressions import read_accumulators
from treec.ir.floats import FLOAT64
from treec.ir.forest import LEAF
from treec.ir.model import EstimatorMetadata

FLOAT64_COLUMNS = (Column("a", FLOAT64), Column("b", FLOAT64), Column("c", FLOAT64))


@dataclass(frozen=True)
class Split:
    """A split node. A child is another `Split`, or a number that is the value of a leaf."""

    column: int
    thresholds: tuple[float, ...]
    left: "Split | float" = 1.0
    right: "Split | float" = 2.0
    missing_left: bool = True


def build_model(*trees: Split | float, columns: Sequence[Column] = FLOAT64_COLUMNS) -> Model:
    """Return a regressor that sums `trees`. Nodes and conditions are numbered in preorder."""
    splits = []
    condition_index, left, right, values = [], [], [], []

    def add_node(node):
        index = len(condition_index)
        is_split = isinstance(node, Split)
        condition_index.append(len(splits) if is_split else LEAF)
        values.append(0.0 if is_split else float(node))
        left.append(index)
        right.append(index)
        if is_split:
            splits.append(node)
            left[index] = add_node(node.left)
            right[index] = add_node(node.right)
        return index

    roots = np.array([add_node(tree) for tree in trees])
    node_count = len(condition_index)
    forest = Forest(
        base_score=np.zeros(1),
        accumulate_float32=np.zeros(1, bool),
        roots=roots,
        output_offset=np.zeros_like(roots),
        condition_index=np.array(condition_index),
        left=np.array(left),
        right=np.array(right),
        value=np.array(values)[:, None],
        source_node=np.arange(node_count) - np.repeat(roots, np.diff([*roots, node_count])),
        samples=np.full(node_count, np.nan),
        impurity=np.full(node_count, np.nan),
    )
    conditions = SplitConditions.from_interval_sets(
        [split.column for split in splits],
        [IntervalSet(split.thresholds, has_missing=split.missing_left) for split in splits],
    )
    return Model(
        columns=tuple(columns),
        conditions=conditions,
        forest=forest,
        prediction=read_accumulators(1),
        raw=read_accumulators(1),
        proba=None,
        classes=(),
        description="test model",
        layout="array",
        naming="stored",
        metadata=EstimatorMetadata(),
    )


def predict_rows(model: Model, X: np.ndarray) -> np.ndarray:
    """Return the reference evaluator's prediction for each row of `X`."""
    return evaluate.accumulate_leaves(model, evaluate.find_leaves(model, X))[:, 0]
