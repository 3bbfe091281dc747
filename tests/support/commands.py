"""Runs the CLI in the test's process, which avoids the interpreter's startup time."""

import io
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest import mock

import pytest

from treec.cli import main


def run_cli_in_process(*arguments, terminal=False):
    """Run the CLI and return a `CompletedProcess`. `terminal` is the value of stderr.isatty()."""
    with (
        mock.patch("sys.argv", ["treec", *map(str, arguments)]),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
        pytest.raises(SystemExit) as exit_info,
    ):
        stderr.isatty = lambda: terminal
        main()
    return CompletedProcess(
        arguments, exit_info.value.code or 0, stdout.getvalue(), stderr.getvalue()
    )
