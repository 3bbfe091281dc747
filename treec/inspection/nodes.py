"""One tree as a flat list of described nodes, from which every view of it is built."""

from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np

from treec.inspection.descriptions import (
    PathConstraints,
    Rule,
    add_constraint,
    build_rule,
    get_branch,
)
from treec.inspection.statistics import NodeStatistics
from treec.ir import Model, expressions
from treec.ir.forest import LEAF
from treec.utils.formatting import (
    escape_unprintable,
    format_count,
    format_number,
    format_percent,
    format_signed_number,
)

_MAX_PROBABILITIES = 4


@dataclass(frozen=True)
class Node:
    """A node's statistics, and the text that describes it."""

    index: int  # in the IR
    source_id: int  # in the source library
    parent: int | None  # an index into the list of nodes
    depth: int
    rule: Rule | None  # of the branch from the parent to this node
    is_leaf: bool
    hidden_leaf_count: int  # nonzero if the tree is truncated at this node
    samples: float
    impurity: float
    values: np.ndarray
    predicted_class: int | None  # a class index, if `values` are probabilities
    prediction_text: str  # "Adelie", "152.1" or "adds +0.03"
    probability_text: str  # "Adelie: 64%, Gentoo: 36%"
    support_text: str  # "891 samples, gini 0.4730"

    @property
    def title(self) -> str:
        return str(self.rule or "All rows")

    @property
    def is_terminal(self) -> bool:
        """Whether the node is displayed without children."""
        return self.is_leaf or self.hidden_leaf_count > 0

    @property
    def truncation_text(self) -> str:
        return f"{self.hidden_leaf_count:,} leaves below" if self.hidden_leaf_count else ""


def list_class_names(model: Model, output_index: int = 0) -> list[str]:
    return list(map(format_class, model.classes[output_index].tolist()))


def format_class(label: Any) -> str:
    """Format a label. A number gets a prefix, to set it apart from probabilities and counts."""
    is_number = isinstance(label, int | float) and not isinstance(label, bool)
    return f"class {label}" if is_number else escape_unprintable(str(label))


def decode_prediction(model: Model, prediction: np.ndarray) -> list[Any]:
    """Return each output's label or value, for one row of the `Model.prediction` expression."""
    if not model.classes:
        return list(prediction.tolist())
    return [
        labels.tolist()[int(class_index)]
        for labels, class_index in zip(model.classes, prediction, strict=True)
    ]


def list_nodes(
    statistics: NodeStatistics, tree_index: int, max_depth: int | None, exact: bool = False
) -> list[Node]:
    """Return a tree's nodes down to `max_depth`, in preorder."""
    model, forest = statistics.model.with_derived_features, statistics.model.forest
    nodes: list[Node] = []
    stack: list[tuple[int, int | None, Rule | None, PathConstraints]] = [
        (forest.roots[tree_index], None, None, {})
    ]
    while stack:
        index, parent, rule, constraints = stack.pop()
        depth = 0 if parent is None else nodes[parent].depth + 1
        node = describe_node(statistics, index, parent, depth, rule, depth == max_depth)
        nodes.append(node)
        if node.is_terminal:
            continue
        children = []
        for child, is_left in ((forest.left[index], True), (forest.right[index], False)):
            column_index, branch = get_branch(model, forest.condition_index[index], is_left)
            child_rule = build_rule(model, column_index, branch, constraints, exact)
            child_constraints = add_constraint(constraints, column_index, branch)
            children.append((child, len(nodes) - 1, child_rule, child_constraints))
        # The left child is popped first, except that "is France" precedes "is not France".
        _, _, left_rule, _ = children[0]
        stack += children if left_rule.condition.startswith("is not") else children[::-1]
    return nodes


def describe_node(
    statistics: NodeStatistics,
    index: int,
    parent: int | None,
    depth: int,
    rule: Rule | None,
    is_at_max_depth: bool,
) -> Node:
    """Return the Node for the IR's node `index`."""
    model, forest = statistics.model, statistics.model.forest
    values = statistics.value[index]
    is_leaf = bool(forest.condition_index[index] == LEAF)
    samples, impurity = float(forest.samples[index]), float(forest.impurity[index])
    predicted_class, probability_text = None, ""
    if statistics.is_average and model.classes:
        # Use the model's decision rule: a tuned threshold need not choose the likeliest class.
        prediction = expressions.evaluate_expr(model.prediction, values[None] * len(forest.roots))[
            0
        ]
        prediction_text = ", ".join(map(format_class, decode_prediction(model, prediction)))
        if statistics.has_probabilities:
            predicted_class = int(prediction[0])
            probability_text = _format_probabilities(model.classes[0], values)
    elif statistics.is_average:
        prediction_text = ", ".join(map(format_number, values.tolist()))
    else:
        prediction_text = "adds " + ", ".join(map(format_signed_number, values.tolist()))
    return Node(
        index=int(index),
        source_id=int(forest.source_node[index]),
        parent=parent,
        depth=depth,
        rule=rule,
        is_leaf=is_leaf,
        hidden_leaf_count=int(forest.leaf_count[index]) if is_at_max_depth and not is_leaf else 0,
        samples=samples,
        impurity=impurity,
        values=values,
        predicted_class=predicted_class,
        prediction_text=prediction_text,
        probability_text=probability_text,
        support_text=_format_support(statistics, samples, impurity),
    )


def _format_support(statistics: NodeStatistics, samples: float, impurity: float) -> str:
    """Format `samples` and `impurity`. Either is NaN if the model does not store it."""
    parts = []
    if not isnan(samples):
        is_count = statistics.has_sample_counts
        parts.append(
            format_count(samples, "sample") if is_count else f"weight {format_number(samples)}"
        )
    if not isnan(impurity):
        is_class_impurity = statistics.is_average and statistics.model.classes
        impurity_text = f"{abs(impurity):.4f}" if is_class_impurity else format_number(impurity)
        parts.append(f"{statistics.impurity_name} {impurity_text}")
    return ", ".join(parts)


def _format_probabilities(labels: np.ndarray, probabilities: np.ndarray) -> str:
    nonzero = np.flatnonzero(probabilities > 0)
    if len(labels) > _MAX_PROBABILITIES:
        nonzero = nonzero[np.argsort(-probabilities[nonzero], kind="stable")]
    displayed = nonzero[:_MAX_PROBABILITIES]
    pairs = zip(labels[displayed].tolist(), probabilities[displayed], strict=True)
    parts = [
        f"{format_class(label)}: {format_percent(probability)}" for label, probability in pairs
    ]
    if len(nonzero) > _MAX_PROBABILITIES:
        parts.append("...")
    return ", ".join(parts)


def find_max_depth(statistics: NodeStatistics, tree_index: int, max_nodes: int) -> int:
    """Return the greatest depth, at least 1, down to which the tree has at most `max_nodes`."""
    forest = statistics.model.forest
    node_counts = np.array(
        [(forest.tree_index[nodes] == tree_index).sum() for nodes in forest.nodes_by_depth]
    )
    cumulative_counts = np.cumsum(node_counts[node_counts > 0])
    return max(int((cumulative_counts <= max_nodes).sum()) - 1, 1)


def format_details(node: Node) -> str:
    """Return the bracketed statistics that end a node's line, or "" if it has none."""
    details = filter(None, [node.support_text, node.probability_text, node.truncation_text])
    text = "; ".join(details)
    return f"  [{text}]" if text else ""


def format_rules(nodes: list[Node]) -> str:
    """Return one indented line for each node."""
    lines = []
    for node in nodes:
        indent = "|   " * node.depth
        prediction = f"  ->  {node.prediction_text}" if node.is_terminal else ""
        lines.append(f"{indent}{node.title}{prediction}{format_details(node)}")
    return "\n".join(lines)
