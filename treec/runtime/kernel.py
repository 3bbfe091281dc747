"""A model's C kernel, built for this machine and loaded into the process.

The C compiler sees only the code. The tables are passed from numpy to the kernel as bytes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from treec.ir import Model, evaluate, expressions
from treec.ir.model import Output
from treec.runtime.library import Library
from treec.targets import c
from treec.targets.c import tables
from treec.targets.c.arrays import allocate_aligned_bytes

_LEAVES_OUTPUT_INDEX = -1  # selects leaf indices instead of one of the model's outputs
_UNSUPPORTED_LAYOUT = -1  # the kernel's return code for a buffer that it cannot read
_TRAVERSALS_PER_CHUNK = 1 << 20  # rows × trees; bounds the memory of `NumpyKernel`


class Kernel:
    """The compiled kernel of one model.

    `call(output_index, feature_matrix, out)` is the C function itself, without a Python wrapper.
    It returns 0 if it scored every row.
    """

    def __init__(self, model: Model) -> None:
        plan = tables.lower(model)
        files = c.render_files(replace(model, assumptions=()), "model", plan, is_native=True)
        self._library = Library(files)
        self._tables = plan.tables.to_struct_bytes()
        self.call = self._library.bind_tables(self._tables)
        self.output_indices = {output: index for index, output in enumerate(model.outputs)}

        # The kernel may sort its trees by output offset, and add padding trees that do nothing.
        forest = plan.forest
        real_trees = np.flatnonzero(forest.source_node[forest.roots] >= 0)
        kernel_order = np.argsort(forest.output_offset[real_trees], kind="stable")
        model_order = np.argsort(model.forest.output_offset, kind="stable")
        # For each tree of the model, its index in the kernel.
        self._kernel_tree_indices = real_trees[kernel_order][np.argsort(model_order)]
        self._source_node = forest.source_node.astype(np.int32)
        self._tree_count = len(forest.roots)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "call"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        unaligned_tables = self._tables
        self._tables = allocate_aligned_bytes(len(unaligned_tables))
        self._tables[:] = unaligned_tables
        self.call = self._library.bind_tables(self._tables)

    def score_rows(
        self, feature_matrix: np.ndarray, output: Output, out: np.ndarray, status: np.ndarray
    ) -> int:
        """Fill `out` and `status`, with the GIL released. Return nonzero if any row is invalid."""
        return self._call_any_layout(self.output_indices[output], feature_matrix, out, status)

    def find_leaves(self, feature_matrix: np.ndarray, out: np.ndarray, status: np.ndarray) -> int:
        """Like `score_rows`, but write each tree's leaf index, as the source library numbers it."""
        nodes = np.empty((len(feature_matrix), self._tree_count), np.uint32)
        return_code = self._call_any_layout(_LEAVES_OUTPUT_INDEX, feature_matrix, nodes, status)
        out[:] = self._source_node[nodes[:, self._kernel_tree_indices]]
        return return_code

    def _call_any_layout(
        self, output_index: int, feature_matrix: np.ndarray, out: np.ndarray, status: np.ndarray
    ) -> int:
        return_code = self.call(output_index, feature_matrix, out, status)
        if return_code == _UNSUPPORTED_LAYOUT:  # unaligned, or with a negative stride
            return_code = self.call(output_index, feature_matrix.copy(), out, status)
        assert return_code != _UNSUPPORTED_LAYOUT, "feature_matrix has the wrong width or dtype"
        return return_code


class NumpyKernel:
    """A slow replacement for `Kernel.score_rows`, for a machine without a C compiler."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def score_rows(
        self, feature_matrix: np.ndarray, output: Output, out: np.ndarray, status: np.ndarray
    ) -> int:
        model = self._model
        chunk_size = _TRAVERSALS_PER_CHUNK // len(model.forest.roots) + 1
        for start in range(0, len(feature_matrix), chunk_size):
            chunk = slice(start, start + chunk_size)
            X = feature_matrix[chunk].astype(np.float64)
            accumulators = evaluate.accumulate_leaves(model, evaluate.find_leaves(model, X))
            out[chunk] = expressions.evaluate_expr(model.outputs[output], accumulators)
            status[chunk] = evaluate.find_invalid_values(model, X).any(axis=1)
        return int(status.any())
