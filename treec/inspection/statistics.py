"""Statistics that the IR implies for each node: its value, its weight, and its split's gain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treec.ir import Model, expressions
from treec.ir.forest import LEAF


@dataclass(frozen=True)
class NodeStatistics:
    """The statistics of one model, each computed on first use."""

    model: Model

    @cached_property
    def is_average(self) -> bool:
        """Whether each node holds a complete prediction, and the model averages its trees."""
        model, forest = self.model, self.model.forest
        if forest.base_score.any() or forest.output_offset.any() or np.isnan(forest.impurity).any():
            return False
        output = model.proba if model.classes else model.prediction
        if output is None or output.width != forest.width:
            return False
        leaf_values = forest.value[forest.leaves[:8]]
        predictions = expressions.evaluate_expr(output, leaf_values * len(forest.roots))
        return bool(np.allclose(predictions, leaf_values, rtol=1e-9, atol=0))

    @cached_property
    def has_probabilities(self) -> bool:
        """Whether a node's values are the class probabilities of a single output."""
        return self.is_average and len(self.model.classes) == 1

    @cached_property
    def has_sample_counts(self) -> bool:
        """Whether `Forest.samples` counts rows. Some libraries store only their total weight."""
        return not (self.model.forest.samples % 1 > 0).any()

    @cached_property
    def splits(self) -> np.ndarray:
        return np.flatnonzero(self.model.forest.condition_index != LEAF)

    @cached_property
    def _left_fraction(self) -> np.ndarray:
        """Per node: the fraction of its training weight that went to the left child."""
        forest, splits = self.model.forest, self.splits
        left, right = forest.left[splits], forest.right[splits]
        with np.errstate(all="ignore"):
            sample_fraction = forest.samples[left] / (forest.samples[left] + forest.samples[right])
            leaf_fraction = forest.leaf_count[left] / forest.leaf_count[splits]
            fraction = np.where(np.isnan(sample_fraction), leaf_fraction, sample_fraction)
            if self.is_average:
                implied_fraction, is_valid = self._infer_left_fraction()
                fraction = np.where(is_valid, implied_fraction, fraction)
        fraction_by_node = np.zeros(len(forest.condition_index))
        fraction_by_node[splits] = fraction
        return fraction_by_node

    def _infer_left_fraction(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each split's left fraction as its values imply it, and a mask of the valid ones.

        Sample counts ignore class weights and the bootstrap. But a node's value is the weighted
        mean of its children's, which determines the weights.
        """
        forest, splits = self.model.forest, self.splits
        left, right = forest.left[splits], forest.right[splits]
        difference = forest.value[left] - forest.value[right]
        squared_distance = (difference**2).sum(axis=1)
        projection = ((forest.value[splits] - forest.value[right]) * difference).sum(axis=1)
        fraction = projection / squared_distance
        is_valid = (fraction > 0) & (fraction < 1)
        if self.model.classes:
            is_valid &= squared_distance > 1e-18
        else:
            # If the values are medians and not means, the variances do not add up.
            within = fraction * forest.impurity[left] + (1 - fraction) * forest.impurity[right]
            between = fraction * (1 - fraction) * squared_distance / forest.width
            is_valid &= np.isclose(within + between, forest.impurity[splits], rtol=1e-6, atol=0)
        return fraction, is_valid

    @cached_property
    def weight(self) -> np.ndarray:
        """Per node: its fraction of its tree's training weight."""
        forest = self.model.forest
        weight = np.ones(len(forest.condition_index))
        for splits in map(forest.select_splits, forest.nodes_by_depth):
            weight[forest.left[splits]] = weight[splits] * self._left_fraction[splits]
            weight[forest.right[splits]] = weight[splits] - weight[forest.left[splits]]
        return weight

    @cached_property
    def value(self) -> np.ndarray:
        """Per node: its value if it were a leaf. Boosted models store this only for leaves."""
        forest = self.model.forest
        if self.is_average:
            return forest.value
        value = forest.value.astype(float)
        for splits in map(forest.select_splits, reversed(forest.nodes_by_depth)):
            left, right = forest.left[splits], forest.right[splits]
            fraction = self._left_fraction[splits, None]
            value[splits] = fraction * value[left] + (1 - fraction) * value[right]
        return value

    @cached_property
    def impurity_name(self) -> str:
        forest = self.model.forest
        if self.has_probabilities:
            probabilities, impurity = forest.value[forest.roots], forest.impurity[forest.roots]
            if np.allclose(1 - (probabilities**2).sum(axis=1), impurity):
                return "gini"
            log_probabilities = np.log2(np.where(probabilities, probabilities, 1))
            if np.allclose(-(probabilities * log_probabilities).sum(axis=1), impurity):
                return "entropy"
        return "impurity"

    @cached_property
    def importances(self) -> np.ndarray:
        """Per column: its fraction of the impurity decrease, or else of the leaves' variance."""
        forest, splits = self.model.forest, self.splits
        left, right = forest.left[splits], forest.right[splits]
        fraction = self._left_fraction[splits]
        if self.is_average:
            impurity = forest.impurity
            child_impurity = fraction * impurity[left] + (1 - fraction) * impurity[right]
            gain = self.weight[splits] * (impurity[splits] - child_impurity)
            tree_indices = forest.tree_index[splits]
            tree_gain = np.bincount(tree_indices, gain, len(forest.roots))[tree_indices]
            gain = gain / np.where(tree_gain > 0, tree_gain, 1)
        else:
            squared_distance = ((self.value[left] - self.value[right]) ** 2).sum(axis=1)
            gain = self.weight[splits] * fraction * (1 - fraction) * squared_distance
        totals = self.sum_by_column(forest.condition_index[splits], gain[:, None])[:, 0]
        return totals / (totals.sum() or 1)

    def sum_by_column(self, condition_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Sum `values`, which has a row for each of `condition_indices`, by input column.

        A derived feature's total is divided equally among the columns that it is computed from.
        """
        model = self.model
        column_count = len(model.columns)
        totals = np.zeros((column_count + len(model.derived_features), values.shape[1]))
        np.add.at(totals, model.conditions.column[condition_indices], values)
        for feature, total in zip(model.derived_features, totals[column_count:], strict=True):
            columns = {model.key_components[index].column for index in feature.component_indices}
            totals[sorted(columns)] += total / len(columns)
        return totals[:column_count]
