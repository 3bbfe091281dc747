"""Fold preprocessing into the splits: from conditions on transforms to those on raw columns."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treec.errors import TreecError
from treec.frontend.builder import ModelBuilder
from treec.frontend.folding.lookups import (
    build_derived_features,
    build_rank_conditions,
    build_rank_lookup,
    fold_component,
)
from treec.frontend.folding.nulls import find_null_observers
from treec.frontend.folding.partition import ColumnPartition, FoldedConditions
from treec.frontend.folding.transforms import BucketTransform, FeatureTransform, LookupTransform
from treec.frontend.tree_arrays import TreeArrays
from treec.ir import Column, Forest, KeyComponent, LookupFeature, SplitConditions
from treec.ir.conditions import compute_offsets, group_indices
from treec.ir.floats import FLOAT64
from treec.ir.forest import LEAF


class FoldResult(NamedTuple):
    columns: tuple[Column, ...]
    conditions: SplitConditions
    forest: Forest
    key_components: tuple[KeyComponent, ...]
    derived_features: tuple[LookupFeature, ...]


def fold_preprocessing(
    builder: ModelBuilder, columns: Sequence[Column], known_null_columns: Container[int]
) -> FoldResult:
    """Rewrite the trees in `builder` to test the raw `columns`.

    `known_null_columns` holds the indices of the columns whose null marker the example shows.
    """
    return _SplitRewriter(builder, columns, known_null_columns).fold_columns()


class _SplitRewriter:
    """Folds the splits column by column. Each lookup is an extra column, after the raw ones."""

    def __init__(
        self, builder: ModelBuilder, columns: Sequence[Column], known_null_columns: Container[int]
    ) -> None:
        self._builder = builder
        self._columns = columns
        self._known_null_columns = known_null_columns
        self._trees = TreeArrays.concatenate(builder.ensembles)
        self._lookups: list[LookupTransform] = []

        # Per column index:
        self._splits = self._group_splits()
        self._input_checks = _group_by_column(builder.input_checks)
        self._encoder_inputs = _group_by_column(builder.encoder_inputs)
        self._components: dict[int, list[BucketTransform]] = defaultdict(list)
        components = (component for lookup in self._lookups for component in lookup.components)
        for component in dict.fromkeys(components):
            self._components[component.transform.column].append(component)

        # Per node:
        node_count = len(self._trees.feature)
        self._is_set_split = np.zeros(node_count, dtype=bool)
        self._is_set_split[list(self._trees.category_sets)] = True
        self._condition_index = np.full(node_count, LEAF, dtype=np.int64)
        self._is_swapped = np.zeros(node_count, dtype=bool)

        self._conditions: list[SplitConditions] = []
        self._condition_count = 0
        self._key_components: dict[BucketTransform, KeyComponent] = {}
        # Per rank lookup: its column index, the distinct thresholds, and the nodes that test it.
        self._rank_splits: list[tuple[int, np.ndarray, np.ndarray]] = []

    def fold_columns(self) -> FoldResult:
        lookup_columns = [Column(lookup.title, FLOAT64) for lookup in self._lookups]
        folded_columns = []
        for index, column in enumerate([*self._columns, *lookup_columns]):
            try:
                folded_columns.append(self._fold_column(index, column))
            except TreecError as error:
                error.args = (f"Cannot compile column {column.name!r}. {error}",)
                raise
        for index, thresholds, nodes in self._rank_splits:
            self._fold_rank_splits(index, thresholds, nodes)
        return FoldResult(
            tuple(folded_columns[: len(self._columns)]),
            SplitConditions.concatenate(self._conditions),
            self._build_forest(),
            tuple(self._key_components.values()),
            build_derived_features(self._lookups, list(self._key_components), self._columns),
        )

    def _group_splits(self) -> dict[int, list[tuple[FeatureTransform, np.ndarray]]]:
        """Return, per column index, each tested transform and the nodes that test it."""
        features = self._builder.features
        first_indices: dict[FeatureTransform, int] = {}  # an ensemble's members share transforms
        canonical_features = np.array(
            [first_indices.setdefault(feature, index) for index, feature in enumerate(features)],
            int,
        )
        split_nodes = np.flatnonzero(self._trees.feature != LEAF)
        splits = defaultdict(list)
        for feature, indices in group_indices(canonical_features[self._trees.feature[split_nodes]]):
            transform = features[feature]
            if isinstance(transform, LookupTransform):
                transform = FeatureTransform(self._add_lookup(transform))
            splits[transform.column].append((transform, split_nodes[indices]))
        return splits

    def _add_lookup(self, lookup: LookupTransform) -> int:
        """Append `lookup`, and return its column index."""
        self._lookups.append(lookup)
        return len(self._columns) + len(self._lookups) - 1

    def _fold_column(self, index: int, column: Column) -> Column:
        partition = self._partition_column(index, column)
        for transform, nodes in self._splits[index]:
            self._fold_splits(partition, transform, nodes)
        for component in self._components[index]:
            self._key_components[component] = fold_component(partition, component)
        return _apply_reader_requirements(partition.column, index, self._builder)

    def _partition_column(self, index: int, column: Column) -> ColumnPartition:
        used_transforms = [
            *self._encoder_inputs[index],
            *(transform for transform, _ in self._splits[index]),
            *self._input_checks[index],
            *(component.transform for component in self._components[index]),
        ]
        transforms = list(
            dict.fromkeys(step for transform in used_transforms for step in transform.get_chain())
        )
        observers = []
        if index in self._builder.null_sensitive_columns:
            observers = find_null_observers(used_transforms, set(self._encoder_inputs[index]))
        if index not in self._known_null_columns and any(
            value is None for transform in transforms for value in transform.breakpoints
        ):
            column = replace(column, null_marker="None")  # fitting saw None, and never NaN
        return ColumnPartition(index, column, transforms, self._input_checks[index], observers)

    def _fold_splits(
        self, partition: ColumnPartition, transform: FeatureTransform, nodes: np.ndarray
    ) -> None:
        is_set_split = self._is_set_split[nodes]
        if partition.has_many_intervals and not is_set_split.any():
            thresholds = np.unique(self._trees.threshold[nodes])
            rank_table = partition.build_rank_table(transform, thresholds)
            if rank_table is not None:
                lookup = build_rank_lookup(transform, len(thresholds))
                self._key_components[lookup.components[0]] = rank_table
                self._rank_splits.append((self._add_lookup(lookup), thresholds, nodes))
                return
        if not is_set_split.all():
            self._fold_threshold_splits(partition, transform, nodes[~is_set_split])
        if is_set_split.any():
            self._fold_set_splits(partition, transform, nodes[is_set_split])

    def _fold_threshold_splits(
        self, partition: ColumnPartition, transform: FeatureTransform, nodes: np.ndarray
    ) -> None:
        """Fold each distinct pair of threshold and `missing_left` once."""
        thresholds, ranks = np.unique(self._trees.threshold[nodes], return_inverse=True)
        node_keys = 2 * ranks + self._trees.missing_left[nodes]
        is_key_used = np.bincount(node_keys) > 0
        keys = np.flatnonzero(is_key_used)
        folded = partition.fold_thresholds(transform, thresholds[keys // 2], keys % 2 == 1)
        self._add_conditions(folded, nodes, compute_offsets(is_key_used)[node_keys])

    def _fold_set_splits(
        self, partition: ColumnPartition, transform: FeatureTransform, nodes: np.ndarray
    ) -> None:
        """Fold each distinct pair of category set and `missing_left` once."""
        trees = self._trees
        keys = [
            (trees.category_sets[node].tobytes(), trees.missing_left[node])
            for node in nodes.tolist()
        ]
        key_indices: dict[tuple[bytes, bool], int] = {}
        indices = np.array([key_indices.setdefault(key, len(key_indices)) for key in keys])
        first_nodes = nodes[np.unique(indices, return_index=True)[1]]
        category_sets = [trees.category_sets[node] for node in first_nodes.tolist()]
        folded = partition.fold_sets(transform, category_sets, trees.missing_left[first_nodes])
        self._add_conditions(folded, nodes, indices)

    def _fold_rank_splits(self, index: int, thresholds: np.ndarray, nodes: np.ndarray) -> None:
        ranks = thresholds.searchsorted(self._trees.threshold[nodes])
        keys, indices = np.unique(2 * ranks + self._trees.missing_left[nodes], return_inverse=True)
        conditions = build_rank_conditions(index, keys // 2, keys % 2 == 1, len(thresholds))
        folded = FoldedConditions(conditions, is_swapped=np.zeros(len(keys), dtype=bool))
        self._add_conditions(folded, nodes, indices)

    def _add_conditions(
        self, folded: FoldedConditions, nodes: np.ndarray, indices: np.ndarray
    ) -> None:
        """Append `folded`, and assign its condition `indices[i]` to `nodes[i]`."""
        self._condition_index[nodes] = self._condition_count + indices
        self._is_swapped[nodes] = folded.is_swapped[indices]
        self._conditions.append(folded.conditions)
        self._condition_count += len(folded.conditions)

    def _build_forest(self) -> Forest:
        trees, is_swapped = self._trees, self._is_swapped
        roots = compute_offsets(trees.node_counts)
        node_roots = np.repeat(roots, trees.node_counts)
        node_count = len(node_roots)
        # Work in place, since allocation costs more than arithmetic does in a large forest.
        left, right = trees.left + node_roots, trees.right + node_roots
        left[is_swapped], right[is_swapped] = right[is_swapped], left[is_swapped]
        is_split = self._condition_index != LEAF
        left *= is_split
        right *= is_split
        source_node = np.arange(node_count)
        source_node -= node_roots
        if trees.source_node is not None:
            is_known = ~np.isnan(trees.source_node)
            np.copyto(source_node, trees.source_node, casting="unsafe", where=is_known)
        return Forest(
            np.array(self._builder.base_score),
            np.array(self._builder.accumulate_float32),
            roots,
            trees.output_offset,
            self._condition_index,
            left,
            right,
            trees.value,
            source_node,
            np.full(node_count, np.nan) if trees.samples is None else trees.samples,
            np.full(node_count, np.nan) if trees.impurity is None else trees.impurity,
        )


def _apply_reader_requirements(column: Column, index: int, builder: ModelBuilder) -> Column:
    """Return `column`, marked as holding codes, integers or hashed strings if a reader said so."""
    column = replace(column, is_code=index in builder.code_columns)
    if index in builder.integer_columns and not column.is_string and column.dtype.kind not in "iub":
        return replace(column, dtype=np.dtype(np.int64))
    if index not in builder.hash_functions:
        return column
    unnamed_count = len(builder.synthetic_categories.intersection(column.categories or ()))
    return replace(
        column, hash_name=builder.hash_functions[index].name, unnamed_count=unnamed_count
    )


def _group_by_column(transforms: Iterable[FeatureTransform]) -> dict[int, list[FeatureTransform]]:
    groups = defaultdict(list)
    for transform in transforms:
        groups[transform.column].append(transform)
    return groups
