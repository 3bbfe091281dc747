"""The `treec predict` command."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import treec
from treec.cli.options import (
    MODEL_OPTIONS,
    TABLE_OPTIONS,
    DataArgument,
    ModelArgument,
    OptionSpec,
    add_options,
    define_group,
    normalize_options,
)
from treec.cli.printing import print_notes

SCORING_OPTIONS = define_group(
    "Scoring",
    keep=OptionSpec(list[str], "A column to copy to the output. May be repeated.", "COLUMN"),
    output=OptionSpec(str, "prediction (default), or raw for the raw score."),
    on_invalid=OptionSpec(str, "For a row that the model rejects: raise (default), or null."),
    threads=OptionSpec(int, "Default: one per core, up to 4."),
    verbatim=OptionSpec(bool, "Do not prefix ' to strings that a spreadsheet would run."),
)


@add_options(SCORING_OPTIONS, MODEL_OPTIONS, TABLE_OPTIONS)
def run_predict(
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help=".csv, .tsv or .parquet. Default: print CSV."),
    ] = None,
    **options: Any,
) -> None:
    """Score a table of any size with the native kernel."""
    options = normalize_options(options)
    progress = out is not None or not sys.stdout.isatty()  # a bar would garble printed rows
    scored = treec.predict(model, data, out or sys.stdout.buffer, progress=progress, **options)
    notes = list(scored.notes)
    if out is not None:
        notes.append(f"Wrote {scored.rows:,} row(s) to {out}")
    print_notes(notes)
