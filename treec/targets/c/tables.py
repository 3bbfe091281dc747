"""An ensemble as constant tables, and the choice among the kernels in `templates/c/kernels/`.

           small trees                                          large or few trees
a batch    bit_slice.c: every split, for 512 rows at once       traverse_block.c
one row    simd_row.c with AVX2 or AVX-512, or traverse_row.c   traverse_row.c

The choices use rough costs in cycles, measured on one processor. They affect only the speed.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from treec.ir import Forest, Model
from treec.ir.conditions import compute_offsets
from treec.ir.floats import FLOAT32, FLOAT64, cast
from treec.ir.forest import LEAF
from treec.passes.quantize import QuantizedModel, quantize_model
from treec.targets.c import bit_slicing, input_checks, rank_search, simd_row, traversal
from treec.targets.c.arrays import Tables, build_struct_array

_MAX_BIT_SLICED_CROSSINGS = 1 << 18
_TRAVERSAL_BLOCK_BYTES = 1 << 19  # of ordinals and sums: they fit in the L2 cache beside a tree
_TRAVERSAL_BYTES_PER_ROW = 21  # a row's cursor, leaf code and status

_CYCLES_PER_BATCH_LEVEL = 2  # one tree level for one row of a batch
_CYCLES_PER_ROW_LEVEL = 4.5  # one tree level for a single row; nearly double in unbalanced trees
_CYCLES_PER_SEARCH_LEVEL = 4  # one level of a value's rank search, for a single row
_CYCLES_PER_RANK = 2  # ranking one value in a batch
_CYCLES_PER_BITSET_STEP = 3.5  # one split or one bitset, for a block of rows
_CYCLES_PER_SIMD_BYTE = 0.025


@dataclass(frozen=True)
class Plan:
    form: ClassVar[str] = "tables"

    tables: Tables
    forest: Forest  # with its trees and nodes numbered as in `tables`
    types: dict[str, np.dtype]
    scratch_bytes: int


@dataclass(frozen=True)
class _Costs:
    """Estimated costs in cycles."""

    row_search: float  # ranking a single row
    row_traversal: float  # traversing every tree for a single row
    batch_traversal: float  # traversing every tree for one row of a batch
    bit_sliced_block: float  # one bit-sliced block, whatever its row count


@dataclass(frozen=True)
class _BatchLayout:
    """The part of the plan that depends on the batch kernel."""

    forest: Forest
    tables: Tables
    column_fields: dict[str, np.ndarray]
    leaf_values: np.ndarray
    leaf_offset: np.ndarray  # per tree
    leaf_code: np.ndarray  # per node: the index of a leaf's values, from its tree's `leaf_offset`
    block_rows: int
    scratch_bytes: int  # of the kernel's workspace without the sums; the C code checks this


def lower(model: Model) -> Plan:
    model = model.with_derived_features
    ranked = quantize_model(model, model.precision)
    costs, search_depths = _estimate_costs(ranked), ranked.rank_bits
    # Comparing the values' bit patterns needs no rank search, but makes the nodes larger.
    larger_node_cost = costs.batch_traversal * model.precision.itemsize / 12
    compares_bits = not ranked.is_set.any() and costs.row_search > larger_node_cost
    rank_dtype = np.min_scalar_type((1 << int(search_depths.max())) - 1)
    ordinal_dtype = np.dtype(f"u{model.precision.itemsize}") if compares_bits else rank_dtype
    sum_dtype = FLOAT32 if model.forest.accumulate_float32.all() else FLOAT64
    ordinals_per_row = len(model.columns) if compares_bits else len(search_depths)
    sum_bytes = sum_dtype.itemsize * len(model.forest.base_score)

    is_bit_sliced = _is_bit_slicing_faster(ranked, costs, compares_bits)
    if is_bit_sliced:
        layout = _plan_bit_slicing(ranked, costs, rank_dtype, compares_bits)
    else:
        layout = _plan_traversal(ranked, ordinals_per_row * ordinal_dtype.itemsize, sum_bytes)
    forest = layout.forest
    unchecked_depths, is_unbalanced = traversal.compute_unchecked_depths(forest)

    tables = input_checks.lower(model) | layout.tables
    tables |= traversal.lower(
        replace(ranked, forest=forest), layout.leaf_code, ordinal_dtype, compares_bits
    )
    column_fields = {"feature_index": np.array(ranked.columns), **layout.column_fields}
    if is_bit_sliced or not compares_bits:
        search_tables, search_fields = rank_search.lower(ranked)
        tables |= search_tables
        column_fields |= search_fields
    tree_fields = {
        "root": forest.roots,
        "first_leaf": layout.leaf_offset,
        "leaf_count": forest.leaf_count[forest.roots],
        "unchecked_depth": unchecked_depths,
        "output_offset": forest.output_offset,
    }
    tables.arrays |= {
        "columns": build_struct_array(column_fields),
        "trees": build_struct_array(tree_fields),
        "leaves": cast(layout.leaf_values, sum_dtype),
    }
    tables.constants |= {
        "ROW_LENGTH": len(model.columns),
        "SPLIT_COLUMNS": len(search_depths),
        "ROW_ORDINALS": ordinals_per_row,
        "TREE_COUNT": len(forest.roots),
        "BLOCK_ROWS": layout.block_rows,
        "REAL_BYTES": model.precision.itemsize,
        "RANK_BYTES": rank_dtype.itemsize,
        "SUM_BYTES": sum_dtype.itemsize,
        "IS_MIXED_PRECISION": int(
            forest.accumulate_float32.any() != forest.accumulate_float32.all()
        ),
        "IS_BIT_SLICED": int(is_bit_sliced),
        "IS_UNBALANCED": int(is_unbalanced),
        "COMPARES_BITS": int(compares_bits),
    }
    types = {"rank": rank_dtype, "ordinal": ordinal_dtype, "sum": sum_dtype}
    return Plan(tables, forest, types, layout.scratch_bytes + layout.block_rows * sum_bytes + 256)


def _estimate_costs(ranked: QuantizedModel) -> _Costs:
    depths, is_unbalanced = traversal.compute_unchecked_depths(ranked.forest)
    split_count = len(ranked.forest.condition_index) / 2
    step_count = split_count + len(ranked.crossings) / 3 + ranked.bound_counts.sum()
    block_overhead = 100 * (len(depths) + len(ranked.columns))
    return _Costs(
        row_search=_CYCLES_PER_SEARCH_LEVEL * ranked.rank_bits.sum(),
        row_traversal=_CYCLES_PER_ROW_LEVEL * depths.sum() * (1.8 if is_unbalanced else 1) + 50,
        batch_traversal=_CYCLES_PER_BATCH_LEVEL * (depths + (2 if is_unbalanced else 0)).sum(),
        bit_sliced_block=_CYCLES_PER_BITSET_STEP * step_count + block_overhead,
    )


def _is_bit_slicing_faster(ranked: QuantizedModel, costs: _Costs, compares_bits: bool) -> bool:
    forest = ranked.forest
    if (
        forest.leaf_count[forest.roots].max() > bit_slicing.MAX_LEAVES
        or len(ranked.crossings) > _MAX_BIT_SLICED_CROSSINGS
        or ranked.bound_counts.max() >= 2**16
    ):
        return False
    # Ranking is an extra cost only if the traversal does not need the ranks too.
    ranking_cost = _CYCLES_PER_RANK * len(ranked.columns) if compares_bits else 0
    row_cost = ranking_cost + costs.bit_sliced_block / bit_slicing.BLOCK_ROWS
    return bool(row_cost < costs.batch_traversal)


def _plan_bit_slicing(
    ranked: QuantizedModel, costs: _Costs, rank_dtype: np.dtype, compares_bits: bool
) -> _BatchLayout:
    ranked = replace(ranked, forest=bit_slicing.group_into_passes(ranked.forest))
    encoding = bit_slicing.encode_leaves(ranked.forest)
    tables, column_fields = bit_slicing.lower(ranked, encoding)
    tree_count, leaf_capacity = encoding.leaf_by_code.shape
    node_count = len(ranked.forest.condition_index)

    # A small batch is faster row by row, with the SIMD kernel if that beats the traversal.
    traversal_cost = costs.row_traversal + (0 if compares_bits else costs.row_search)
    block_cost = costs.bit_sliced_block
    if encoding.is_symmetric:  # each repeated condition is evaluated once
        block_cost -= _CYCLES_PER_BITSET_STEP * (node_count / 2 - len(encoding.condition_index))
    tables.constants["MIN_BLOCK_ROWS_SCALAR"] = 2 + int(block_cost / traversal_cost)
    simd_tables = simd_row.lower(ranked, encoding, rank_dtype)
    if simd_tables is not None:
        split_bytes = simd_tables.arrays["simd_splits"].nbytes
        simd_cost = _CYCLES_PER_SIMD_BYTE * split_bytes + costs.row_search + 3 * tree_count
        if simd_cost < traversal_cost:
            tables |= simd_tables
            tables.constants["MIN_BLOCK_ROWS_SIMD"] = 2 + int(block_cost / simd_cost)

    leaf_code = np.zeros(node_count + 1, dtype=np.int64)  # the index LEAF selects the last entry
    leaf_code[encoding.leaf_by_code] = np.arange(leaf_capacity)
    block_rows = bit_slicing.BLOCK_ROWS
    pass_bitset_count = bit_slicing.TREES_PER_PASS * (leaf_capacity + 1 + 8)
    bitset_count = tables.constants["BITSET_COUNT"] + pass_bitset_count
    rank_bytes = (block_rows + 64) * len(ranked.columns) * rank_dtype.itemsize
    return _BatchLayout(
        forest=ranked.forest,
        tables=tables,
        column_fields=column_fields,
        leaf_values=bit_slicing.gather_leaf_values(ranked.forest, encoding),
        leaf_offset=np.arange(tree_count) * leaf_capacity,
        leaf_code=leaf_code[:-1],
        block_rows=block_rows,
        scratch_bytes=bitset_count * block_rows // 8 + rank_bytes + block_rows,
    )


def _plan_traversal(ranked: QuantizedModel, ordinal_bytes: int, sum_bytes: int) -> _BatchLayout:
    """Plan the block traversal. `ordinal_bytes` and `sum_bytes` are sizes per row."""
    forest = ranked.forest
    leaves = np.flatnonzero(forest.condition_index == LEAF)
    leaf_offset = compute_offsets(forest.leaf_count[forest.roots])
    leaf_code = np.zeros(len(forest.condition_index), dtype=np.int64)
    leaf_code[leaves] = np.arange(len(leaves)) - leaf_offset[forest.tree_index[leaves]]
    # A single tree gains nothing from a large block, and a small block fits in the L1 cache.
    block_bytes = _TRAVERSAL_BLOCK_BYTES if len(forest.roots) > 1 else _TRAVERSAL_BLOCK_BYTES // 64
    block_rows = int(np.clip(block_bytes // (ordinal_bytes + sum_bytes) // 64, 1, 256)) * 64
    min_block_rows = 4 if len(forest.roots) < traversal.CURSOR_COUNT else 48
    cursor_bytes = (block_rows + traversal.CURSOR_COUNT) * _TRAVERSAL_BYTES_PER_ROW
    return _BatchLayout(
        forest=forest,
        tables=Tables(constants={"MIN_BLOCK_ROWS_SCALAR": min_block_rows}),
        column_fields={},
        leaf_values=forest.value[leaves].ravel(),
        leaf_offset=leaf_offset,
        leaf_code=leaf_code,
        block_rows=block_rows,
        scratch_bytes=(block_rows + 129) * ordinal_bytes + cursor_bytes,
    )
