"""`treec inspect`: load a model and its data, and validate the options of its views."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from numpy.typing import DTypeLike

from treec.data.rows import Rows
from treec.driver import build_ir, load_estimator
from treec.errors import InvalidOptionError
from treec.inspection.views import Inspection
from treec.options import check_keywords, collect_options
from treec.utils.atomic_write import select_paths
from treec.utils.docstrings import fill_docstring
from treec.utils.formatting import format_count
from treec.utils.option_names import format_option


@check_keywords
@fill_docstring
def inspect(
    model: Any,
    data: Any = None,
    *,
    label: str | None = None,
    tree: int = 0,
    depth: int | None = None,
    exact: bool = False,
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
) -> Inspection:
    """Describe a model's columns, importances and rules.

    Parameters
    ----------
    {model}
    data : DataFrame, array or path, optional
        The rows to plot on the decision regions. They are also the default for `example`.
    label : str, optional
        The column of `data` that holds the true labels, which color the plotted rows.
    tree : int, default=0
        The index of the tree to show, from 0.
    depth : int, optional
        The depth at which to truncate the tree. By default each view shows what fits.
    exact : bool, default=False
        Whether to show every digit of each threshold.
    {options}

    Returns
    -------
    Inspection
        The views of the model: text, a table of nodes, figures and an HTML page.
    """
    options = collect_options(locals())
    input_paths = select_paths(model, data, options.example)
    rows = None if data is None else Rows.from_data(data, options.table_options)
    estimator = load_estimator(model, options)
    if rows is not None and options.example is None:
        options = replace(options, example=rows)
    ir = build_ir(estimator, options)
    check_index("tree", tree, len(ir.forest.roots), "model")
    if depth is not None and (not isinstance(depth, Integral) or depth < 1):
        raise InvalidOptionError(
            f"{format_option('depth', depth)} is invalid. Give an integer from 1 up."
        )
    return Inspection(ir, rows, label, tree, depth, exact, input_paths)


def check_index(option: str, index: Any, length: int, container: str) -> None:
    """Raise an error unless `index`, the value of `option`, is an integer in `range(length)`."""
    if not isinstance(index, Integral) or not 0 <= int(index) < length:
        raise InvalidOptionError(
            f"There is no {option} {index!r}: the {container} has {format_count(length, option)}. "
            f"Give {format_option(option)} from 0 to {length - 1}."
        )
