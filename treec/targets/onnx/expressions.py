"""Output expressions as ONNX nodes, on float64 tensors of shape [N, width]."""

import numpy as np

from treec.ir import Expr
from treec.ir.expressions import sort_topologically
from treec.ir.floats import FLOAT32, FLOAT64
from treec.ir.operations import Kind
from treec.targets.onnx.graph import GraphBuilder


class ExpressionLowering:
    def __init__(self, graph: GraphBuilder, accumulators: str) -> None:
        self._graph = graph
        self._accumulators = accumulators
        # Each expression's tensor by dtype: first the operator's result, then any casts of it.
        self._tensors: dict[Expr, dict[np.dtype, str]] = {}

    def lower_expression(self, root: Expr, dtype: np.dtype = FLOAT64) -> str:
        """Return `root` as a tensor with N rows. A constant expression is broadcast."""
        graph = self._graph
        subexpressions = sort_topologically([root])
        for expr in subexpressions:
            if expr not in self._tensors:
                tensor, result_type = self._lower_operation(expr)
                self._tensors[expr] = {np.dtype(result_type): tensor}
        if any(expr.op == "accumulators" for expr in subexpressions):
            return self._get_tensor(root, dtype)
        row_count = graph.add_node("Gather", graph.add_node("Shape", self._accumulators), [0])
        shape = graph.add_node("Concat", row_count, [root.width], axis=0)
        return graph.add_node("Expand", self._get_tensor(root, dtype), shape)

    def _get_tensor(self, expr: Expr, dtype: np.dtype = FLOAT64) -> str:
        """Return the tensor of a lowered `expr`, adding a cast to `dtype` on first use."""
        tensors = self._tensors[expr]
        if dtype not in tensors:
            tensors[dtype] = self._graph.add_cast(next(iter(tensors.values())), dtype)
        return tensors[dtype]

    def _lower_operation(self, expr: Expr) -> tuple[str, type]:
        """Add the nodes for `expr`, and return the result and its element type."""
        graph, op = self._graph, expr.op
        match op:
            case "accumulators":
                return self._accumulators, float
            case "constant":
                return graph.add_constant(expr.value), float
            case "concat":
                return graph.add_concat([self.lower_expression(arg) for arg in expr.args]), float
            case "float32":
                rounded = self._get_tensor(expr.args[0], FLOAT32)
                if graph.opsets.ml < 5:
                    # Old onnxruntimes remove adjacent casts that cancel, so separate them.
                    rounded = graph.add_node("Sum", rounded)
                return rounded, np.float32
            case "where":
                condition = self._get_tensor(expr.args[0], np.dtype(bool))
                branches = [self._get_tensor(arg) for arg in expr.args[1:]]
                return graph.add_node(expr.operation.onnx, condition, *branches), float
            case "gather":
                index = self._get_tensor(expr.args[0], np.dtype(np.int64))
                return graph.add_node("Gather", expr.table, index), float
            case "divide" if expr.args[1].op == "constant" and expr.args[1].value == 1:
                return self._get_tensor(expr.args[0]), float
        operands = [self._get_tensor(arg) for arg in expr.args]
        match op:
            case "slice":
                stop = expr.start + expr.width
                return graph.add_node("Slice", operands[0], [expr.start], [stop], [1]), float
            case "searchsorted":
                is_reached = graph.add_node("GreaterOrEqual", operands[0], expr.table)
                count = graph.add_node("ReduceSum", graph.add_cast(is_reached, FLOAT32), [1])
                return count, np.float32
            case "sum":
                return graph.select_column(graph.add_node("CumSum", operands[0], 1), -1), float
            case "max" if graph.opsets.main < 18:
                return graph.add_node("ReduceMax", operands[0], axes=[1]), float
            case "max":
                return graph.add_node("ReduceMax", operands[0], [1]), float
            case "argmax":
                return graph.add_node("ArgMax", operands[0], axis=1), np.int64
        result_type = bool if expr.operation.is_comparison else float
        return graph.add_node(expr.operation.onnx, *operands), result_type


def is_all_nan(root: Expr, nan_mask: np.ndarray) -> bool:
    """Return whether NaN in the accumulators of `nan_mask` reaches every element of `root`."""
    masks: dict[Expr, np.ndarray] = {}
    for expr in sort_topologically([root]):
        arg_masks = [masks[arg] for arg in expr.args]
        mask = np.zeros(expr.width, bool)
        if expr.op == "accumulators":
            mask = nan_mask
        elif expr.op == "concat":
            mask = np.concatenate(arg_masks)
        elif expr.op == "slice":
            mask = arg_masks[0][expr.start : expr.start + expr.width]
        elif expr.operation.propagates_nan and expr.operation.kind is Kind.REDUCTION:
            mask |= arg_masks[0].any()
        elif expr.operation.propagates_nan:
            for arg_mask in arg_masks:
                mask |= arg_mask
        masks[expr] = mask
    return bool(masks[root].all())
