"""The list of targets. To add a target, write its emitter and runner, and add an entry here."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from treec.errors import InvalidOptionError
from treec.options import CodeOptions, OnnxOptions, SqlOptions, check_choice
from treec.utils.option_names import format_option


@dataclass(frozen=True)
class Target:
    """An output format. Its modules are imported on first use, since runners are a higher layer."""

    name: str
    suffixes: tuple[str, ...]  # of the generated files
    options_type: type[CodeOptions]
    emitter: str  # the module that defines `emit(model, options)`
    runner: str  # the module that defines `run(files, model, options, feature_matrix)`
    is_binary: bool = False  # the files are bytes, not text
    can_hash_strings: bool = True
    has_separate_raw_file: bool = False  # the raw score needs a file generated with output="raw"

    @property
    def is_sql(self) -> bool:
        return issubclass(self.options_type, SqlOptions)

    def import_emitter(self) -> Callable[..., Any]:
        return importlib.import_module(self.emitter).emit

    def import_runner(self) -> Callable[..., Any]:
        return importlib.import_module(self.runner).run


TARGETS = {
    target.name: target
    for target in (
        Target(
            name="python",
            suffixes=(".py",),
            options_type=CodeOptions,
            emitter="treec.targets.python",
            runner="treec.verification.runners.python",
        ),
        Target(
            name="c",
            suffixes=(".h", ".c"),
            options_type=CodeOptions,
            emitter="treec.targets.c",
            runner="treec.verification.runners.c",
        ),
        Target(
            name="sql",
            suffixes=(".sql",),
            options_type=SqlOptions,
            emitter="treec.targets.sql",
            runner="treec.verification.runners.sql",
            can_hash_strings=False,
            has_separate_raw_file=True,
        ),
        Target(
            name="onnx",
            suffixes=(".onnx",),
            options_type=OnnxOptions,
            emitter="treec.targets.onnx",
            runner="treec.verification.runners.onnx",
            is_binary=True,
            can_hash_strings=False,
            has_separate_raw_file=True,
        ),
    )
}


def select_targets(names: str | Sequence[str]) -> list[Target]:
    """Return the targets with these names, in registry order. "all" selects every target."""
    choices = (*TARGETS, "all")
    names = [names] if isinstance(names, str) else names
    selected = {check_choice("target", name, choices) for name in names}
    if not selected:
        raise InvalidOptionError(
            f"{format_option('target')} is empty. Choose from: {', '.join(choices)}."
        )
    return [target for name, target in TARGETS.items() if name in selected or "all" in selected]
