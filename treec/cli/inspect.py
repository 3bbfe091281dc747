"""The `treec inspect` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import treec
from treec.cli.options import (
    MODEL_OPTIONS,
    TABLE_OPTIONS,
    JsonFlag,
    ModelArgument,
    OptionSpec,
    add_options,
    define_group,
    normalize_options,
)
from treec.cli.printing import print_json, print_notes
from treec.errors import InvalidOptionError
from treec.utils.atomic_write import check_output_path, select_paths
from treec.utils.progress import show_progress

TREE_OPTIONS = define_group(
    "The tree",
    tree=OptionSpec(int, "The index of a tree in an ensemble. Default: 0."),
    depth=OptionSpec(int, "The maximum depth to show. Default: what fits each view."),
    exact=OptionSpec(bool, "Print thresholds at full precision."),
)
FILE_OPTIONS = define_group(
    "Files to write",
    nodes=OptionSpec(Path, "The table of nodes: .csv, .tsv or .parquet, or - to print it.", "FILE"),
    draw=OptionSpec(Path, "The tree as an image: .svg or .png.", "FILE"),
    regions=OptionSpec(Path, "Decision regions, with --data on top: .svg or .png.", "FILE"),
    html=OptionSpec(Path, "One page with a collapsible tree and the images.", "FILE"),
)
REGION_OPTIONS = define_group(
    "Decision regions",
    x=OptionSpec(str, "Default: one of the two most important columns.", "COLUMN"),
    y=OptionSpec(str, "Default: the other.", "COLUMN"),
    label=OptionSpec(str, "The true labels in --data, which colour its points.", "COLUMN"),
)


@add_options(TREE_OPTIONS, FILE_OPTIONS, REGION_OPTIONS, MODEL_OPTIONS, TABLE_OPTIONS)
def run_inspect(
    model: ModelArgument,
    data: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to draw on the decision regions.")
    ] = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Show a model's columns, importances and rules, and draw it."""
    options = normalize_options(options)
    output_paths = {
        option.name: options.pop(option.name) for option in FILE_OPTIONS if option.name in options
    }
    prints_nodes = output_paths.get("nodes") == Path("-")
    if prints_nodes:
        del output_paths["nodes"]
    if len({path.resolve() for path in output_paths.values()}) < len(output_paths):
        raise InvalidOptionError(
            "Two of the files to write are the same. Give each a different path."
        )
    for path in output_paths.values():
        check_output_path(path, select_paths(model, data, options.get("example")))
    axes = {axis: options.pop(axis, None) for axis in ("x", "y")}
    with show_progress("Inspecting"):
        inspection = treec.inspect(model, data, **options)
        inspection.save(**output_paths, **axes)
    if as_json:
        print_json(inspection.to_dict())
    else:
        print(inspection.node_table() if prints_nodes else inspection)
    print_notes([*inspection.notes, *(f"Wrote {path}" for path in output_paths.values())])
