"""Lowers split conditions to `feature <= threshold`, and adds the features that this requires.

A runtime traverses trees fastest when every node has the same mode and most rows take the false
branch. The rarer child is therefore the true branch, using a negated copy of the matrix if needed.
A set of categories becomes a feature from a lookup table. ONNX's BRANCH_MEMBER mode is unusable:
onnxruntime 1.21 copies the subtree for each member, and onnx.reference misreads it.
"""

from dataclasses import dataclass

import numpy as np

from treec.ir import Forest, Model, SplitConditions
from treec.ir.conditions import group_indices
from treec.ir.floats import next_up, round_down
from treec.targets.onnx.graph import GraphBuilder
from treec.targets.onnx.inputs import GraphInputs, list_category_codes
from treec.targets.onnx.lookup_features import add_searchsorted, append_lookup_features

# Limits on a column's single-category conditions. Above the first, a lookup table is too large for
# the file. Above the second there are too many features, so == is used although it mixes modes.
_MAX_TABLE_CATEGORIES = 48
_MAX_CATEGORY_FEATURES = 1024
_MAX_NEGATED_COLUMNS_PER_TREE = 4  # above this, negating the matrix costs more time than it saves


@dataclass(frozen=True)
class LoweredSplits:
    """A feature matrix, and arrays indexed by node. The entries of a leaf are unused."""

    feature_matrix: str
    feature: np.ndarray
    threshold: np.ndarray
    is_equality: np.ndarray
    missing_is_true: np.ndarray
    true_child: np.ndarray
    false_child: np.ndarray


class SplitLowering:
    def __init__(
        self,
        graph: GraphBuilder,
        inputs: GraphInputs,
        model: Model,
        conditions: SplitConditions,
        forest: Forest,
        dtype: np.dtype,
    ) -> None:
        """`conditions` and `forest` are those of `model`, with the input checks appended."""
        self._graph, self._inputs, self._model = graph, inputs, model
        self._conditions, self._forest, self._dtype = conditions, forest, dtype
        self._submatrices: list[str] = []
        self._feature_count = 0
        # These arrays are indexed by condition. The extra last entry is the one that LEAF indexes.
        size = len(conditions) + 1
        first_thresholds = np.append(conditions.thresholds, 0)[conditions.threshold_offset]
        thresholds = np.where(conditions.threshold_count == 1, first_thresholds, np.inf)
        self._threshold = round_down(np.append(thresholds, np.inf), dtype)
        self._feature = np.zeros(size, np.int64)
        self._true_is_right = np.zeros(size, bool)
        self._is_equality = np.zeros(size, bool)
        self._is_encoded = np.zeros(size, bool)  # reads a computed feature that is never NaN

    def lower_splits(self) -> LoweredSplits:
        conditions, forest = self._conditions, self._forest
        columns = self._model.with_derived_features.columns
        is_string = np.array([column.is_string for column in columns])[conditions.column]
        categorical = np.flatnonzero(is_string)
        for column_index, group in group_indices(conditions.column[categorical]):
            self._lower_categorical(column_index, categorical[group])
        matrix, matrix_offset, matrix_width = self._add_input_matrix()
        multi_threshold = np.flatnonzero((conditions.threshold_count > 1) & ~is_string)
        for _, group in group_indices(conditions.column[multi_threshold]):
            self._lower_multi_threshold(multi_threshold[group], matrix, matrix_offset)

        node_condition = forest.condition_index
        missing_left = np.append(conditions.missing_left, False)[node_condition]
        feature, threshold = self._feature[node_condition], self._threshold[node_condition]
        true_is_right = self._true_is_right[node_condition]
        if 0 < matrix_width <= _MAX_NEGATED_COLUMNS_PER_TREE * len(forest.roots):
            left_samples, right_samples = forest.samples[forest.left], forest.samples[forest.right]
            is_negated = left_samples > right_samples
            is_negated |= ~(left_samples < right_samples) & missing_left
            can_negate = np.append(conditions.threshold_count == 1, False) & ~self._is_encoded
            is_negated &= can_negate[node_condition]
            negated_matrix = self._graph.add_node("Neg", matrix)
            negated_offset = self._append_features(negated_matrix, matrix_width)
            feature = np.where(is_negated, feature + (negated_offset - matrix_offset), feature)
            threshold = np.where(is_negated, -next_up(threshold), threshold)
            true_is_right = true_is_right | is_negated

        allows_missing = np.array([column.valid_range.has_missing for column in columns])
        may_be_missing = allows_missing[conditions.column]
        may_be_missing[len(self._model.conditions) :] = True  # input checks see invalid rows too
        may_read_nan = (np.append(may_be_missing, False) & ~self._is_encoded)[node_condition]
        return LoweredSplits(
            feature_matrix=self._graph.add_concat(self._submatrices),
            feature=feature,
            threshold=threshold,
            is_equality=self._is_equality[node_condition],
            missing_is_true=may_read_nan & (missing_left != true_is_right),
            true_child=np.where(true_is_right, forest.right, forest.left),
            false_child=np.where(true_is_right, forest.left, forest.right),
        )

    def _append_features(self, submatrix: str, width: int) -> int:
        """Append `submatrix` to the feature matrix, and return the index of its first feature."""
        offset = self._feature_count
        self._submatrices.append(submatrix)
        self._feature_count += width
        return offset

    def _add_input_matrix(self) -> tuple[str, int, int]:
        """Add the columns that unencoded conditions read. Return the matrix, offset and width."""
        model = self._model
        pending = np.flatnonzero(~self._is_encoded[:-1])
        pending_columns = self._conditions.column[pending]
        required = set(np.flatnonzero(np.bincount(pending_columns)[: len(model.columns)]).tolist())
        required.update(component.column for component in model.key_components)
        if self._submatrices and not required:
            return "", 0, 0
        matrix, order = self._inputs.add_matrix(required or self._inputs.columns[:1], self._dtype)
        column_count = len(model.with_derived_features.columns)
        if model.derived_features:
            matrix = append_lookup_features(self._graph, matrix, order, model, self._dtype)
            order = [*order, *range(len(model.columns), column_count)]
        matrix_index = np.zeros(column_count, np.int64)
        matrix_index[order] = np.arange(len(order))
        offset = self._append_features(matrix, len(order))
        self._feature[pending] = offset + matrix_index[pending_columns]
        return matrix, offset, len(order)

    def _lower_categorical(self, column_index: int, indices: np.ndarray) -> None:
        """Lower the conditions at `indices`, which all read string column `column_index`."""
        conditions = self._conditions
        if (conditions.threshold_count[indices] <= 1).all():
            return
        intervals = indices[conditions.threshold_count[indices] == 2]
        offsets = conditions.threshold_offset[intervals]
        low = np.floor(conditions.thresholds[offsets])
        high = np.floor(conditions.thresholds[offsets + 1])
        is_single_category = high - low == 1
        is_one_hot = is_single_category & conditions.missing_left[intervals]
        if is_single_category.sum() > _MAX_CATEGORY_FEATURES:
            equalities = intervals[is_single_category]
            self._threshold[equalities] = high[is_single_category]
            self._is_equality[equalities] = True
            self._true_is_right[equalities] = True
            is_pending = (conditions.threshold_count[indices] > 1) & ~self._is_equality[indices]
            indices = indices[is_pending]
        elif is_one_hot.sum() > _MAX_TABLE_CATEGORIES:
            self._add_distance_features(column_index, intervals[is_one_hot], high[is_one_hot])
            indices = indices[~self._is_encoded[indices]]
        if indices.size:
            codes = list_category_codes(self._model.columns[column_index])
            table, rows = np.unique(self._build_table(indices, codes), axis=0, return_inverse=True)
            row_index = self._inputs.encode_categories(column_index, rows.ravel().tolist())
            self._add_table_features(table, row_index)

    def _add_distance_features(
        self, column_index: int, indices: np.ndarray, codes: np.ndarray
    ) -> None:
        """Add a feature for each of `codes`, which is 0 for that category and else positive."""
        graph = self._graph
        unique_codes, inverse = np.unique(codes.astype(np.int64), return_inverse=True)
        # One ordinal for each category, for an unknown category and for a missing value.
        ordinals = np.full(len(self._model.columns[column_index].codes) + 2, -1.0)
        ordinals[unique_codes] = np.arange(len(unique_codes))
        ordinal = self._inputs.encode_categories(column_index, ordinals.tolist())
        differences = graph.add_node(
            "Sub", graph.add_cast(ordinal, self._dtype), ordinals[unique_codes].astype(self._dtype)
        )
        offset = self._append_features(graph.add_node("Abs", differences), len(unique_codes))
        self._feature[indices] = offset + inverse
        self._threshold[indices] = 0
        self._is_encoded[indices] = True
        self._true_is_right[indices] = True

    def _lower_multi_threshold(self, indices: np.ndarray, matrix: str, matrix_offset: int) -> None:
        """Lower the conditions at `indices`, which have several thresholds on a numeric column."""
        graph, conditions = self._graph, self._conditions
        values = graph.select_column(matrix, int(self._feature[indices[0]]) - matrix_offset)
        # A threshold with one excluded interval, such as an imputer's sentinel, reads a copy of the
        # column in which that interval is replaced by an infinity.
        copied_features: dict[tuple[float, ...], int] = {}
        has_exception = conditions.threshold_count[indices] == 3
        for index in indices[has_exception].tolist():
            thresholds = np.array(conditions.get_interval_set(index).thresholds)
            first, second, third = round_down(thresholds, self._dtype).tolist()
            if second - first < third - second:
                exception, self._threshold[index] = (first, second, np.inf), third
            else:
                exception, self._threshold[index] = (second, third, -np.inf), first
            if exception not in copied_features:
                low, high, replacement = np.array(exception, self._dtype)
                is_inside = graph.add_node(
                    "And",
                    graph.add_node("Greater", values, low),
                    graph.add_node("LessOrEqual", values, high),
                )
                replaced = graph.add_node("Where", is_inside, replacement, values)
                copied_features[exception] = self._append_features(replaced, 1)
            self._feature[index] = copied_features[exception]
        remaining = indices[~has_exception]
        if remaining.size:
            thresholds = np.unique(conditions.take(remaining).thresholds)
            table = self._build_table(remaining, np.append(thresholds, [np.inf, np.nan]))
            row_index = add_searchsorted(graph, values, thresholds, self._dtype)
            self._add_table_features(table, row_index)

    def _build_table(self, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Assign features to the conditions at `indices`, and return one row for each of `values`.

        Conditions whose true sets are nested form a chain, and share one feature.
        """
        forest = self._forest
        nodes = np.flatnonzero(np.isin(forest.condition_index, indices))
        left_excess = np.nan_to_num(
            forest.samples[forest.left[nodes]] - forest.samples[forest.right[nodes]]
        )
        node_positions = np.searchsorted(indices, forest.condition_index[nodes])
        true_is_right = np.bincount(node_positions, left_excess, len(indices)) > 0
        goes_left = self._conditions.goes_left(
            np.repeat(indices, len(values)), np.tile(values, len(indices))
        )
        is_true = goes_left.reshape(len(indices), -1) != true_is_right[:, None]

        largest_sets: list[int] = []  # per chain, as a bitset over `values`
        chain_lengths: list[int] = []
        false_counts: list[np.ndarray] = []  # per chain and value: the number of sets that lack it
        for position in np.argsort(is_true.sum(axis=1), kind="stable").tolist():
            true_set = int.from_bytes(np.packbits(is_true[position]).tobytes())
            chain = next(
                (i for i, largest in enumerate(largest_sets) if largest & true_set == largest), None
            )
            if chain is None:
                chain = len(largest_sets)
                largest_sets.append(0)
                chain_lengths.append(0)
                false_counts.append(np.zeros(len(values), np.int32))
            self._feature[indices[position]] = self._feature_count + chain
            self._threshold[indices[position]] = chain_lengths[chain]
            largest_sets[chain] = true_set
            chain_lengths[chain] += 1
            false_counts[chain] += ~is_true[position]
        self._is_encoded[indices] = True
        self._true_is_right[indices] = true_is_right
        table_dtype = np.uint8 if max(chain_lengths) < 256 else np.int32
        return np.stack(false_counts, axis=1).astype(table_dtype)

    def _add_table_features(self, table: np.ndarray, row_index: str) -> None:
        graph = self._graph
        float_table = graph.add_cast(graph.add_constant(table), self._dtype)
        self._append_features(graph.add_node("GatherND", float_table, row_index), table.shape[1])
