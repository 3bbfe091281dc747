"""`treec explain`: the decision path and column contributions behind one row's prediction."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from treec.data.batches import Batch, BatchStream
from treec.driver import build_ir, load_estimator
from treec.errors import InvalidRowError
from treec.inspection import descriptions
from treec.inspection.contributions import compute_contributions, format_contributions
from treec.inspection.nodes import (
    Node,
    decode_prediction,
    describe_node,
    format_class,
    format_details,
)
from treec.inspection.overview import check_index
from treec.inspection.statistics import NodeStatistics
from treec.ir import Model, evaluate, expressions
from treec.ir.forest import LEAF
from treec.options import check_keywords, collect_options
from treec.runtime.batch import describe_invalid_row
from treec.utils.docstrings import fill_docstring
from treec.utils.formatting import escape_unprintable, format_number, format_table

_MAX_PROBABILITIES = 10


@dataclass(frozen=True)
class Step:
    """One split on a row's decision path."""

    node: int  # as the source library numbers it
    column: str
    value: Any  # None if missing
    rule: str  # of the branch that the row takes


@dataclass(frozen=True, repr=False)
class Explanation:
    """The result of `treec.explain`.

    `baseline`, the `contributions` and `remainder` add up to `raw`, element by element.
    """

    row: int
    prediction: Any
    probabilities: dict[Any, float] | None
    values: dict[str, Any]
    tree: int  # the tree that `path` and `leaf` belong to
    path: list[Step]
    leaf: int
    raw: list[float]
    baseline: list[float]
    contributions: dict[str, list[float]]
    remainder: list[float]  # only rounding error, unless the raw score is nonlinear in the trees
    notes: list[str]
    text: str

    def __repr__(self) -> str:
        return self.text

    @property
    def nodes(self) -> list[int]:
        """The nodes of the decision path, from the root to the leaf."""
        return [*(step.node for step in self.path), self.leaf]

    def to_dict(self) -> dict[str, Any]:
        """Return every field except `text`."""
        return {key: value for key, value in asdict(self).items() if key != "text"}


@check_keywords
@fill_docstring
def explain(
    model: Any,
    data: Any,
    row: int = 0,
    *,
    tree: int | None = None,
    trust: bool = False,
    example: Any = None,
    input_dtype: DTypeLike | None = None,
    columns: Sequence[str] | None = None,
    category_columns: Sequence[str] | None = None,
    missing: float | None = None,
    from_step: str | None = None,
    decimal: str | None = None,
    na: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    strip: bool | None = None,
) -> Explanation:
    """Explain a model's prediction for one row.

    Parameters
    ----------
    {model}
    data : DataFrame, array or path
        The table that holds the row. It is also the default for `example`.
    row : int, default=0
        The index of the row, from 0.
    tree : int, optional
        The index of the tree whose decision path is returned. By default it is the first tree,
        and the text for an ensemble omits the path.
    {options}

    Returns
    -------
    Explanation
        The prediction, the decision path, and each column's contribution to the raw score.
    """
    options = collect_options(locals())
    tree_index = tree or 0
    with BatchStream(data, options.table_options) as stream:
        ir = build_ir(load_estimator(model, options), stream.add_example(options))
        check_index("tree", tree_index, len(ir.forest.roots), "model")
        batch = _find_batch(stream, ir, row)
    offset = int(row) - batch.row_indices.start
    feature_matrix = stream.encode_batch(batch, ir, row_slice=slice(offset, offset + 1))
    if evaluate.find_invalid_values(ir, feature_matrix).any():
        reason = describe_invalid_row(stream, batch, offset, ir, feature_matrix[0])
        raise InvalidRowError(f"{reason} Correct the value.")
    values = {
        ir.columns[index].name: batch.get_input_value(offset, index, ir, feature_matrix[0, index])
        for index in ir.used_columns
    }

    accumulators = evaluate.accumulate_leaves(ir, evaluate.find_leaves(ir, feature_matrix))
    encoded_prediction = expressions.evaluate_expr(ir.prediction, accumulators)[0]
    predictions = decode_prediction(ir, encoded_prediction)
    probabilities = _compute_probabilities(ir, accumulators)
    statistics = NodeStatistics(ir)
    extended_matrix = evaluate.append_derived_features(ir, feature_matrix)
    edges = evaluate.trace_row(ir, extended_matrix)
    contributions = compute_contributions(statistics, edges, accumulators)
    steps, leaf = _describe_path(statistics, edges, tree_index, extended_matrix[0], values)

    prediction_text = ", ".join(
        format_class(value) if ir.classes else format_number(value, 6) for value in predictions
    )
    lines = [f"{stream.describe_row(row)}: the prediction is {prediction_text}."]
    if probabilities:
        lines.append(f"Probabilities: {_format_probabilities(probabilities)}")
    is_ensemble = len(ir.forest.roots) > 1
    if tree is not None or not is_ensemble:
        tree_name = f"tree {tree}" if is_ensemble else "the tree"
        lines += ["", f"Its path through {tree_name}:", *_format_path(steps, leaf)]
    if is_ensemble:
        lines += ["", *format_contributions(ir, contributions, encoded_prediction, values)]
    return Explanation(
        row=int(row),
        prediction=predictions[0] if len(predictions) == 1 else predictions,
        probabilities=probabilities,
        values=values,
        tree=tree_index,
        path=steps,
        leaf=leaf.source_id,
        raw=contributions.raw.tolist(),
        baseline=contributions.baseline.tolist(),
        contributions={
            ir.columns[index].name: contributions.by_column[index].tolist()
            for index in ir.used_columns
        },
        remainder=contributions.remainder.tolist(),
        notes=[*ir.assumptions, *stream.notes],
        text="\n".join(map(escape_unprintable, lines)),
    )


def _find_batch(stream: BatchStream, model: Model, row_index: int) -> Batch:
    """Return the batch that holds row `row_index`."""
    row_count = 0
    for batch in stream.iter_batches(model):
        stream.check_first_row(batch, model)
        row_count = batch.row_indices.stop
        if isinstance(row_index, int | np.integer) and int(row_index) in batch.row_indices:
            return batch
    check_index("row", row_index, row_count, "data")
    raise AssertionError(f"Row {row_index} is within range, but no batch holds it.")


def _compute_probabilities(model: Model, accumulators: np.ndarray) -> dict[Any, float] | None:
    """Return each class's probability, if the model has probabilities and a single output."""
    if model.proba is None or len(model.classes) != 1:
        return None
    probabilities = expressions.evaluate_expr(model.proba, accumulators)[0].tolist()
    return dict(zip(model.classes[0].tolist(), probabilities, strict=True))


def _describe_path(
    statistics: NodeStatistics,
    edges: np.ndarray,
    tree_index: int,
    row: np.ndarray,
    values: dict[str, Any],
) -> tuple[list[Step], Node]:
    """Return the splits and the leaf that `row` visits in one tree. `edges` covers all trees."""
    model, forest = statistics.model.with_derived_features, statistics.model.forest
    steps = []
    node = forest.roots[tree_index]
    constraints: descriptions.PathConstraints = {}
    for split, child in edges[forest.tree_index[edges[:, 0]] == tree_index].tolist():
        is_left = child == forest.left[split]
        column_index, branch = descriptions.get_branch(
            model, forest.condition_index[split], is_left
        )
        exact = descriptions.is_sensitive_to_rounding(branch, row[column_index])
        rule = descriptions.build_rule(model, column_index, branch, constraints, exact)
        constraints = descriptions.add_constraint(constraints, column_index, branch)
        name = model.columns[column_index].name
        value = values.get(name, float(row[column_index]))  # `values` has no derived features
        steps.append(Step(int(forest.source_node[split]), name, value, str(rule)))
        node = child
    assert forest.condition_index[node] == LEAF
    leaf = describe_node(
        statistics, node, parent=None, depth=len(steps), rule=None, is_at_max_depth=False
    )
    return steps, leaf


def _format_path(steps: list[Step], leaf: Node) -> list[str]:
    lines = []
    if steps:
        rows = [
            [step.node, step.column, descriptions.format_value(step.value), step.rule]
            for step in steps
        ]
        lines = format_table(
            [["Node", "Column", "Value", "Condition"], *rows], left_aligned_count=4
        )
    return [*lines, f"  Leaf {leaf.source_id}  ->  {leaf.prediction_text}{format_details(leaf)}"]


def _format_probabilities(probabilities: dict[Any, float]) -> str:
    pairs = list(probabilities.items())
    is_truncated = len(pairs) > _MAX_PROBABILITIES
    if is_truncated:
        pairs = sorted(pairs, key=lambda pair: -pair[1])[:_MAX_PROBABILITIES]
    parts = [f"{format_class(label)}: {probability:.4f}" for label, probability in pairs]
    if is_truncated:
        parts.append("...")
    return ", ".join(parts)
