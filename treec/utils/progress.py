"""A progress bar on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

ProgressCallback = Callable[[float | None], None]

_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def show_progress(title: str, enabled: bool = True) -> Iterator[ProgressCallback]:
    """Yield a callback that takes the completed fraction, or None if that is unknown.

    A bar that starts while another runs is shown below it.
    """
    if not (enabled and (_display.get() or sys.stderr.isatty())):  # a display replaces stderr
        yield lambda fraction: None
        return
    with ExitStack() as stack:
        display = _display.get()
        if display is None:
            display = stack.enter_context(_create_display())
            stack.callback(_display.reset, _display.set(display))
        task = display.add_task(title, total=None, stage="")
        yield lambda fraction: display.update(
            task, total=None if fraction is None else 1, completed=fraction
        )
        display.refresh()
        display.remove_task(task)


def report_stage(stage: str) -> None:
    """Show the name of `stage` beside the newest bar, if there is one."""
    display = _display.get()
    if display is not None:
        display.update(display.task_ids[-1], stage=stage, refresh=True)


def _create_display() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[stage]}"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
