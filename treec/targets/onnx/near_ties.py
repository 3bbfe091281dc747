"""Sums a boosted classifier's trees in any order, then again sequentially for rows near a tie.

Threads change a sum only by its rounding error, so no other row's label depends on the order.
"""

from dataclasses import dataclass

import numpy as np

from treec.ir import Model
from treec.ir.conditions import group_indices
from treec.ir.expressions import sort_topologically
from treec.ir.forest import LEAF
from treec.targets.common.labels import find_decision_threshold, is_vote, match_softmax_scores
from treec.targets.onnx.ensembles import EnsembleBuilder
from treec.targets.onnx.graph import GraphBuilder

_MIN_TREES = 16  # with fewer trees, sequential summation is just as fast
_LABEL_ATOL = 2.0**-40  # covers the rounding error between the accumulators and the label


@dataclass(frozen=True)
class NearTieCheck:
    tolerance: float
    decision_threshold: float | None  # of the single accumulator; None if the label is an argmax

    @staticmethod
    def from_model(model: Model) -> "NearTieCheck | None":
        """Return the check, if the label is a threshold or an argmax and scores may be inexact."""
        forest, label = model.forest, model.prediction
        if (
            not model.proba
            or model.proba.is_exact
            or forest.width > 1
            or len(forest.roots) < _MIN_TREES
            or forest.accumulate_float32.any()
            or any(expr.op == "float32" for expr in sort_topologically([label, model.proba]))
        ):
            return None
        tree_bounds = np.zeros(len(forest.roots))
        is_leaf = forest.condition_index == LEAF
        np.maximum.at(tree_bounds, forest.tree_index[is_leaf], np.abs(forest.value[is_leaf, 0]))
        sum_bound = np.bincount(forest.output_offset, tree_bounds).max()
        sum_bound += np.abs(forest.base_score).max()
        term_count = np.bincount(forest.output_offset).max() + 1
        tolerance = float(2.0**-50 * term_count * sum_bound + 2 * _LABEL_ATOL)
        if is_vote(label) or match_softmax_scores(label):
            return NearTieCheck(tolerance, None)
        threshold = find_decision_threshold(label, _LABEL_ATOL)
        return None if threshold is None else NearTieCheck(tolerance, threshold)

    def add_accumulators(self, ensembles: EnsembleBuilder) -> str:
        graph, forest = ensembles.graph, ensembles.forest
        feature_matrix = ensembles.splits.feature_matrix
        width = len(forest.base_score)
        call_trees = ensembles.define_function(forest.value[:, 0])
        sums = call_trees(graph, feature_matrix, forest.output_offset, width)
        tie_indices = graph.add_node("NonZero", self._add_tie_mask(graph, sums))

        # Each tree gets a separate target, adjacent to the other trees of its accumulator.
        max_tree_count = int(np.bincount(forest.output_offset).max())
        targets = np.zeros(len(forest.output_offset), np.int64)
        for offset, trees in group_indices(forest.output_offset):
            targets[trees] = offset * max_tree_count + np.arange(len(trees))

        then_branch, else_branch = graph.create_subgraph(), graph.create_subgraph()
        rows = then_branch.add_node("Transpose", then_branch.add_node("Gather", tie_indices, [0]))
        tie_features = then_branch.add_node("GatherND", feature_matrix, rows)
        terms = call_trees(then_branch, tie_features, targets, width * max_tree_count)
        terms = then_branch.add_node("Reshape", terms, [-1, width, max_tree_count])
        partial_sums = then_branch.add_node("CumSum", terms, 2)
        exact_sums = then_branch.add_node("Gather", partial_sums, -1, axis=2)
        corrected = then_branch.add_node("ScatterND", sums, rows, exact_sums)
        has_ties = graph.add_cast(graph.add_node("Size", tie_indices), bool)
        unchanged = else_branch.add_node("Identity", sums)
        return graph.add_node(
            "If",
            has_ties,
            then_branch=then_branch.serialize_subgraph(corrected, width),
            else_branch=else_branch.serialize_subgraph(unchanged, width),
        )

    def _add_tie_mask(self, graph: GraphBuilder, sums: str) -> str:
        """Return an [N, 1] mask of the rows near a tie. It is unspecified for an invalid row."""
        if self.decision_threshold is not None:
            if abs(self.decision_threshold) < _LABEL_ATOL:
                difference = sums
            else:
                difference = graph.add_node("Sub", sums, self.decision_threshold)
            distance = graph.add_node("Abs", difference)
            return graph.add_node("Less", distance, self.tolerance + _LABEL_ATOL)
        lower_bound = graph.add_node("Sub", graph.add_node("ReduceMax", sums, [1]), self.tolerance)
        is_near_max = graph.add_node("GreaterOrEqual", sums, lower_bound)
        count = graph.add_node("ReduceSum", graph.add_cast(is_near_max, np.float32), [1])
        return graph.add_node("Greater", count, np.float32(1))
