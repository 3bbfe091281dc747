"""The `treec train` command."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import treec
from treec.cli.options import (
    TABLE_OPTIONS,
    DataArgument,
    JsonFlag,
    OptionSpec,
    add_options,
    define_group,
    normalize_options,
)
from treec.cli.printing import print_json, print_lines
from treec.errors import OutputError
from treec.utils.atomic_write import check_output_path
from treec.utils.progress import show_progress

COLUMN_OPTIONS = define_group(
    "Columns",
    task=OptionSpec(str, "classification or regression. Default: by the label's values."),
    drop=OptionSpec(list[str], "Leave a column out. May be repeated.", "COLUMN"),
    use=OptionSpec(list[str], "Keep a column that looks like an identifier or a date.", "COLUMN"),
    text=OptionSpec(
        list[str], "Treat every non-empty value as a category, even 12 or NA.", "COLUMN"
    ),
)
ESTIMATOR_OPTIONS = define_group(
    "The model",
    model=OptionSpec(str, "tree (default), forest or boosting."),
    criterion=OptionSpec(str, "gini or entropy; squared_error or absolute_error."),
    max_depth=OptionSpec(int, "0 is no limit. Default for one tree: 5, or more for many classes."),
    max_leaves=OptionSpec(int, "The maximum number of leaves in a tree."),
    min_samples_leaf=OptionSpec(int, "The minimum number of rows in a leaf."),
    min_samples_split=OptionSpec(int, "The minimum number of rows to split a node."),
    max_features=OptionSpec(str, "Tried at each split: sqrt, log2, all, a count or a fraction."),
    splitter=OptionSpec(str, "For one tree: best (default) or random."),
    class_weight=OptionSpec(str, "balanced, or weights like yes=4,no=1."),
    trees=OptionSpec(int, "The number of trees, or of boosting rounds. Default: 100."),
)
EVALUATION_OPTIONS = define_group(
    "Testing and tuning",
    test_size=OptionSpec(float, "The fraction of rows held out, or 0. Default: 0.25."),
    seed=OptionSpec(int, "For the split, the folds and the model. Default: 0."),
    tune=OptionSpec(bool, "Search a grid over the parameters that are not given."),
    prune=OptionSpec(bool, "Choose one tree's cost-complexity alpha."),
    folds=OptionSpec(int, "Cross-validation folds for --tune and --prune. Default: 5."),
)


@add_options(COLUMN_OPTIONS, ESTIMATOR_OPTIONS, EVALUATION_OPTIONS, TABLE_OPTIONS)
def run_train(
    data: DataArgument,
    label: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[
        Path, Option("--out", "-o", metavar="FILE", help="Where to save the Pipeline.")
    ] = Path("model.joblib"),
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Fit a scikit-learn Pipeline to a table, and report its scores."""
    from treec.training import is_trained_pipeline_file

    check_output_path(out, [data])
    if out.exists() and not is_trained_pipeline_file(out):
        raise OutputError(
            f"{out} exists, and treec train did not write it. Give another -o, or remove the file."
        )
    with show_progress("Training"):
        training = treec.train(data, label, progress=True, **normalize_options(options))
        training.save(out)
    if as_json:
        print_json(training.report)
    else:
        print(training)
        print_lines([f"Wrote {out}. Next: treec inspect {shlex.quote(str(out))}"])
