"""A tree as the lines of an if / else-if / else statement, within a limit on nesting.

One child of each split nests under the condition, and the other continues the chain. Nesting the
shallower child every time needs a depth of at most log2(leaves), so that is the fallback wherever
the more readable choice would exceed the limit.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from treec.ir import Model
from treec.ir.expressions import evaluate_expr
from treec.ir.forest import LEAF
from treec.ir.model import Output
from treec.targets.common.conditions import Condition, ConditionFormatter


class Line(NamedTuple):
    depth: int
    kind: Literal["if", "elif", "else", "end", "leaf"]
    condition: str = ""
    leaf: int = LEAF  # the node index


class BranchBuilder:
    def __init__(self, model: Model, conditions: ConditionFormatter, max_nesting: int) -> None:
        forest = model.forest
        min_nesting = np.zeros(len(forest.condition_index), dtype=np.int64)
        for splits in map(forest.select_splits, reversed(forest.nodes_by_depth)):
            left, right = min_nesting[forest.left[splits]], min_nesting[forest.right[splits]]
            min_nesting[splits] = np.maximum(np.maximum(left, right), np.minimum(left, right) + 1)
        self._min_nesting = min_nesting.tolist()  # per node: the depth that its subtree needs
        self._leaf_count = forest.leaf_count.tolist()
        self._condition_index = forest.condition_index.tolist()
        self._left, self._right = forest.left.tolist(), forest.right.tolist()
        self._conditions, self._max_nesting = conditions, max_nesting
        self._condition_cache: dict[int, tuple[Condition, Condition]] = {}

    def build_lines(self, root: int) -> Iterator[Line]:
        stack: list[Line | tuple[int, int, bool]] = [(root, 0, False)]
        while stack:
            item = stack.pop()
            if isinstance(item, Line):
                yield item
                continue
            node, depth, is_chained = item
            if self._condition_index[node] != LEAF:
                condition, nested_child, chained_child = self._order_children(node, depth)
                yield Line(depth, "elif" if is_chained else "if", condition)
                stack += [(chained_child, depth, True), (nested_child, depth + 1, False)]
            elif is_chained:
                yield Line(depth, "else")
                stack += [Line(depth, "end"), (node, depth + 1, False)]
            else:
                yield Line(depth, "leaf", leaf=node)

    def _get_conditions(self, node: int) -> tuple[Condition, Condition]:
        """Return the conditions that lead to the left and the right child of `node`."""
        index = self._condition_index[node]
        if index not in self._condition_cache:
            format_split = self._conditions.format_split
            self._condition_cache[index] = format_split(index, True), format_split(index, False)
        return self._condition_cache[index]

    def _order_children(self, node: int, depth: int) -> tuple[str, int, int]:
        """Return the condition to write, the child that nests under it, and the other child."""
        left, right = self._left[node], self._right[node]
        candidates = zip(self._get_conditions(node), (left, right), (right, left), strict=True)
        condition, nested_child, chained_child = min(
            candidates,
            key=lambda candidate: (
                max(depth + 1 + self._min_nesting[candidate[1]], self._max_nesting),
                candidate[0].complexity,
                self._leaf_count[candidate[1]] > 1,
            ),
        )
        return condition.text, nested_child, chained_child


def compute_node_outputs(model: Model, output: Output) -> np.ndarray:
    """Return the `output` of a single-tree model for a row that ends at each node."""
    forest = model.forest
    accumulators = np.tile(forest.base_score, (len(forest.condition_index), 1))
    forest.accumulate_tree(accumulators, 0, np.arange(len(accumulators)))
    return evaluate_expr(model.outputs[output], accumulators)


def compute_leaf_labels(model: Model) -> dict[int, str]:
    """Return the class that each leaf predicts, if one tree determines one label."""
    if len(model.forest.roots) > 1 or len(model.classes) != 1:
        return {}
    class_indices = compute_node_outputs(model, "prediction")[:, 0].astype(int)
    labels = model.classes[0]
    return {leaf: str(labels[class_indices[leaf]]) for leaf in model.forest.leaves.tolist()}
