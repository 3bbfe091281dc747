"""Lowers the trees and their accumulators.

Each CTE adds a batch of trees to the previous CTE's accumulators. That keeps the source model's
summation order, and limits the depth of each expression.
"""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np

from treec.ir import Model
from treec.ir.conditions import compute_offsets, group_indices
from treec.targets.common.branches import BranchBuilder
from treec.targets.sql.bitmasks import BitmaskLowering
from treec.targets.sql.case_expressions import format_indexed_case, format_tree_case
from treec.targets.sql.conditions import SqlConditions
from treec.targets.sql.ctes import CteBuilder
from treec.targets.sql.dialects.base import TERM_SEPARATOR

MAX_TREE_COPIES = 6  # readable SQL repeats a tree per output, to show values beside conditions
_MIN_BATCH_SIZE = 100  # trees per accumulator in one CTE, unless an engine limit is lower
_TARGET_CTE_COUNT = 40
_LOOKUP_OPERANDS_PER_LEAF = 3  # its index, its value, and its part of the enclosing CASEs
_MAX_BITMASK_BATCHES = 10  # each takes several CTEs

# The value expressions of each tree, and the columns that they read.
_TreeValues = tuple[list[list[str]], list[str]]


class TreeLowering:
    def __init__(
        self,
        builder: CteBuilder,
        model: Model,
        conditions: SqlConditions,
        is_indented: bool,
        is_case_only: bool,
    ) -> None:
        """With `is_case_only`, the query uses CASE even where arrays would be faster."""
        self._builder, self._dialect = builder, builder.dialect
        self._model, self._conditions = model, conditions
        self._forest = forest = model.forest
        self._is_indented = is_indented
        self._is_case_only = is_case_only
        self._is_optimized = not is_indented and not builder.is_inline
        self._branch_builder = BranchBuilder(model, conditions, self._dialect.max_nesting)
        leaf_offsets = compute_offsets(forest.leaf_count[forest.roots])
        self._leaves_by_tree = np.split(forest.leaves, leaf_offsets[1:])
        self.input_columns = list(conditions.variables.values())
        if self._is_optimized or builder.declares_variables:
            self._add_columns = builder.add_expensive_columns
        else:
            self._add_columns = builder.add_columns

    def format_tree(
        self, tree: int, node_values: np.ndarray, format_value: Callable[[Any], str]
    ) -> str:
        """Return a CASE expression for the reached leaf's entry in `node_values`."""
        return format_tree_case(
            self._branch_builder.build_lines(int(self._forest.roots[tree])),
            lambda leaf: format_value(node_values[leaf].item()),
            self._is_indented,
            self._dialect.max_nesting,
        )

    def add_leaf_indices(
        self, trees: Sequence[int], node_values: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Add a 1-based index column for each tree. Return the unique leaf values by column."""
        leaf_indices = np.zeros(len(node_values), dtype=np.int64)
        columns, tables = [], []
        for tree in trees:
            leaves = self._leaves_by_tree[tree]
            table, inverse = np.unique(node_values[leaves], axis=0, return_inverse=True)
            # A CASE compares the indices in order, so the most frequent leaves come first.
            order = np.argsort(-np.bincount(inverse, self._forest.samples[leaves]), kind="stable")
            leaf_indices[leaves] = np.argsort(order)[inverse] + 1
            tables.append(table[order])
            columns.append((f"leaf_{tree}", self.format_tree(tree, leaf_indices, str)))
        leaf_columns = self._add_columns("leaves", columns, self.input_columns)
        return dict(zip(leaf_columns, tables, strict=True))

    def add_accumulators(self) -> list[str]:
        """Add the CTEs that sum the trees, and return the SQL that refers to each accumulator."""
        forest, dialect = self._forest, self._dialect
        accumulators = list(map(dialect.format_number, forest.base_score.tolist()))
        batches = self._split_into_batches()
        may_use_bitmasks = (
            dialect.uses_bitmasks and self._is_optimized and len(batches) <= _MAX_BITMASK_BATCHES
        )
        for batch_index, trees in enumerate(batches):
            reference = dialect.accumulator_reference if batch_index > 0 else "{0}"
            terms = [[reference.format(accumulator)] for accumulator in accumulators]
            tree_values, dependencies = self._add_tree_values(trees, may_use_bitmasks)
            for tree, values in zip(trees, tree_values, strict=True):
                for index, value in enumerate(values, forest.output_offset[tree]):
                    terms[index].append(value)
            columns = []
            for index, addends in enumerate(terms):
                if forest.accumulate_float32[index] and len(addends) > 1:
                    columns.append((f"sum_{index}", dialect.sum_float32(addends)))
                else:
                    columns.append((f"sum_{index}", TERM_SEPARATOR.join(addends)))
            is_last = batch_index == len(batches) - 1
            accumulators = self._add_columns(
                "sums", columns, [*dependencies, *accumulators], is_deep=not is_last
            )
        return accumulators

    def _split_into_batches(self) -> list[list[int]]:
        """Return the trees of each CTE: the next few, in order, of every accumulator."""
        forest, dialect, builder = self._forest, self._dialect, self._builder
        iterations = np.zeros(len(forest.roots), dtype=np.int64)  # the index in its accumulator
        output_groups = group_indices(forest.output_offset)
        for _, trees in output_groups:
            iterations[trees] = np.arange(len(trees))
        batch_size = dialect.max_terms
        if not builder.is_inline:
            ctes_per_batch = 2 if forest.width > 1 or dialect.uses_tree_columns else 1
            iteration_count = int(iterations.max()) + 1
            preferred_size = ceil(ctes_per_batch * iteration_count / _TARGET_CTE_COUNT)
            batch_size = min(batch_size, max(_MIN_BATCH_SIZE, preferred_size))
        if forest.width > 1:
            batch_size = max(1, min(batch_size, dialect.max_columns // 2 // len(output_groups)))
        if dialect.max_operands and (builder.declares_variables or not builder.is_inline):
            # Each column of a select list takes up to two operands besides its trees.
            capacity = dialect.max_operands - 2 * dialect.max_columns
            operands_per_iteration = int(np.bincount(iterations, self._count_operands()).max())
            batch_size = max(1, min(batch_size, capacity // operands_per_iteration))
        return [trees.tolist() for _, trees in group_indices(iterations // batch_size)]

    def _count_operands(self) -> list[int]:
        """Return for each tree an upper bound on the operands that it adds to one expression."""
        forest, dialect = self._forest, self._dialect
        counts = []
        for tree, leaves in enumerate(self._leaves_by_tree):
            case = self.format_tree(tree, forest.value[:, 0], dialect.format_number)
            case_count = dialect.count_operands(case)
            lookup_count = _LOOKUP_OPERANDS_PER_LEAF * len(leaves)
            if self._builder.is_inline:
                counts.append(case_count)
            elif self._is_case_only:
                counts.append(forest.width * max(case_count, lookup_count))
            else:
                counts.append(max(case_count, forest.width * lookup_count))
        return counts

    def _add_tree_values(self, trees: list[int], may_use_bitmasks: bool) -> _TreeValues:
        builder, forest = self._builder, self._forest
        if may_use_bitmasks:
            bitmasks = BitmaskLowering(self._model.with_derived_features, trees)
            if bitmasks.is_profitable():
                return self._add_leaf_lookups(self._add_bitmask_indices(trees, bitmasks))
        max_copies = MAX_TREE_COPIES if self._is_case_only else 1
        if forest.width > max_copies and not builder.is_inline:
            return self._add_leaf_lookups(self.add_leaf_indices(trees, forest.value))
        return self._add_case_values(trees)

    def _add_case_values(self, trees: list[int]) -> _TreeValues:
        forest, dialect = self._forest, self._dialect
        cases = [
            [self.format_tree(tree, values, dialect.format_number) for values in forest.value.T]
            for tree in trees
        ]
        if not (dialect.uses_tree_columns and forest.width == 1 and self._is_optimized):
            return cases, self.input_columns
        columns = [(f"tree_{tree}", case) for tree, (case,) in zip(trees, cases, strict=True)]
        tree_columns = self._add_columns("trees", columns, self.input_columns)
        return [[column] for column in tree_columns], tree_columns

    def _add_bitmask_indices(
        self, trees: list[int], bitmasks: BitmaskLowering
    ) -> dict[str, np.ndarray]:
        """Like `add_leaf_indices`, with bitmasks instead of CASE."""
        leaf_indices, dependencies = bitmasks.add_leaf_indices(self._builder, self._conditions)
        columns = [(f"leaf_{tree}", leaf_indices.get(tree, "1")) for tree in trees]
        tables = [self._forest.value[self._leaves_by_tree[tree]] for tree in trees]
        return dict(zip(self._add_columns("leaves", columns, dependencies), tables, strict=True))

    def _add_leaf_lookups(self, tables: dict[str, np.ndarray]) -> _TreeValues:
        """Select the row of each leaf value table in `tables` by its index column."""
        dialect = self._dialect
        arrays = {column: table.T.tolist() for column, table in tables.items()}
        if dialect.array_element and not self._is_case_only:
            return self._builder.add_array_lookups("values", arrays, dialect.format_number_array)
        values = [
            [
                format_indexed_case(column, list(map(dialect.format_number, array)))
                for array in group
            ]
            for column, group in arrays.items()
        ]
        return values, list(arrays)
