"""The `treec explain` command."""

from typing import Annotated, Any

from typer import Option

import treec
from treec.cli.options import (
    MODEL_OPTIONS,
    TABLE_OPTIONS,
    DataArgument,
    JsonFlag,
    ModelArgument,
    add_options,
    normalize_options,
)
from treec.cli.printing import print_json, print_notes
from treec.utils.progress import show_progress


@add_options(MODEL_OPTIONS, TABLE_OPTIONS)
def run_explain(
    model: ModelArgument,
    data: DataArgument,
    row: Annotated[
        int, Option(metavar="N", help="The row index, from 0, excluding the header.")
    ] = 0,
    tree: Annotated[
        int | None, Option(metavar="N", help="Also show the path through this tree of an ensemble.")
    ] = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Explain the prediction for one row."""
    with show_progress("Explaining"):
        explanation = treec.explain(model, data, row, tree=tree, **normalize_options(options))
    if as_json:
        print_json(explanation.to_dict())
    else:
        print(explanation)
    print_notes(explanation.notes)
