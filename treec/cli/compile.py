"""The `treec compile` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import treec
from treec.cli.options import (
    COMPILE_OPTIONS,
    TARGET_HELP,
    ModelArgument,
    add_options,
    normalize_options,
)
from treec.cli.printing import print_lines
from treec.utils.progress import show_progress


@add_options(COMPILE_OPTIONS)
def run_compile(
    model: ModelArgument,
    target: Annotated[list[str], Option("--target", "-t", metavar="TARGET", help=TARGET_HELP)],
    out: Annotated[
        Path, Option("--out", "-o", metavar="DIR", help="The output directory.")
    ] = Path(),
    **options: Any,
) -> None:
    """Generate code for a model."""
    with show_progress("Compiling"):
        artifact = treec.compile(model, target, **normalize_options(options))
    for path in artifact.save(out):
        print_lines([f"Wrote {path} ({path.stat().st_size:,} bytes)"])
    print_lines([*artifact.notes, *artifact.assumptions])
