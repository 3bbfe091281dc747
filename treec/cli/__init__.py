"""The command line. Exit status: 0 success, 1 `verify` found a mismatch, 2 bad usage or input.

Each command has a module here, which imports the compiler only when the command runs.
"""

import gc
import io
import sys
from typing import Annotated, NoReturn

import typer

import treec
from treec.cli.compile import run_compile
from treec.cli.demo import run_demo
from treec.cli.explain import run_explain
from treec.cli.inspect import run_inspect
from treec.cli.predict import run_predict
from treec.cli.printing import print_lines
from treec.cli.train import run_train
from treec.cli.verify import run_verify
from treec.errors import TreecError
from treec.utils.option_names import use_flags

app = typer.Typer(
    help="Compile fitted tree models to exact, dependency-free Python, C, SQL and ONNX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("compile")(run_compile)
app.command("verify")(run_verify)
app.command("train")(run_train)
app.command("inspect")(run_inspect)
app.command("explain")(run_explain)
app.command("predict")(run_predict)
app.command("demo")(run_demo)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"treec {treec.__version__}")
        raise typer.Exit


@app.callback()
def _add_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", metavar="", callback=_print_version, help="Print the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Importing scikit-learn creates many objects and little garbage. Scanning them for cycles,
    # during the run and again at exit, would take a quarter of a short command's time.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the console's encoding may lack a character
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with use_flags():
                app()
        finally:
            sys.stdout.flush()
    except TreecError as error:
        _exit_with_error(str(error))
    except MemoryError:
        _exit_with_error("Out of memory. Use a smaller model or fewer rows, or a larger machine.")
    except OSError as error:  # for example, stdout is redirected to a full disk
        sys.stdout = io.StringIO()  # otherwise the interpreter flushes stdout again at exit
        _exit_with_error(f"{error.filename or 'Cannot write'}: {error.strerror or error}.")
    finally:
        gc.freeze()


def _exit_with_error(message: str) -> NoReturn:
    print_lines([f"treec: {message}"], sys.stderr)
    sys.exit(2)
