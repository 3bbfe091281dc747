"""The `treec verify` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import treec
from treec.cli.options import (
    COMPILE_OPTIONS,
    TARGET_HELP,
    ModelArgument,
    add_options,
    normalize_options,
)
from treec.utils.progress import show_progress

if TYPE_CHECKING:
    from treec.verification.report import Report


@add_options(COMPILE_OPTIONS)
def run_verify(
    model: ModelArgument,
    target: Annotated[
        list[str] | None, Option("--target", "-t", metavar="TARGET", help=TARGET_HELP)
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to check besides the probes.")
    ] = None,
    files: Annotated[
        Path | None, Option(metavar="DIR", help="Check the files in DIR instead of new code.")
    ] = None,
    probes: Annotated[
        int | None,
        Option(min=0, metavar="N", help="The number of probe rows. Default: up to 10,000."),
    ] = None,
    connect: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Check the SQL on this server, in a temporary table.",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Run the generated code against the model's own predict."""
    options = normalize_options({**options, "connect": connect})
    with show_progress("Verifying"):
        report = treec.verify(model, target or "all", data, files=files, probes=probes, **options)
    print(report)
    exit_with_status([report])


def exit_with_status(reports: list["Report"]) -> None:
    """Exit with 1 after a mismatch, 2 if a target did not run, and otherwise 0."""
    if any(report.mismatches for report in reports):
        raise typer.Exit(1)
    raise typer.Exit(0 if all(reports) else 2)
