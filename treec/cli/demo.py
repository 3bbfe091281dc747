"""The `treec demo` command."""

from treec.cli.verify import exit_with_status


def run_demo() -> None:
    """Train a model, compile it to every target and verify each. Writes no files."""
    from treec import demo

    exit_with_status(demo.run_demo())
