"""The results that `treec.verify` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from treec.ir.model import Output


@dataclass(frozen=True)
class Mismatch:
    """A row on which generated code differs from the source model."""

    origin: str  # such as "data row 17" or "a probe row"
    row: dict[str, Any]
    function: str  # the generated function or output that differs
    expected: Any  # the source model's output, or None if it rejected the row
    found: Any  # the generated code's output, or None if it rejected the row
    split: str | None  # where the two diverge, if a single split explains it

    def __str__(self) -> str:
        return "\n".join(
            [
                f"{self.function} differs on {self.origin}",
                f"  row:       {self.row!r}",
                f"  source:    {_format_output(self.expected)}",
                f"  generated: {_format_output(self.found)}",
                f"  split:     {self.split or 'no single split explains the difference'}",
            ]
        )


def _format_output(output: Any) -> str:
    return "row rejected" if output is None else repr(output)


@dataclass(frozen=True)
class Result:
    """The outcome of verifying one target."""

    target: str
    wrong_rows: int = 0
    mismatches: tuple[Mismatch, ...] = ()  # the first few
    not_run: str | None = None  # the reason, if a compiler or engine is missing

    @property
    def ok(self) -> bool:
        return self.not_run is None and self.wrong_rows == 0

    @property
    def verdict(self) -> str:
        if self.not_run:
            return f"not run: {self.not_run}"
        return "exact" if self.ok else f"differs on {self.wrong_rows:,} of the rows"


@dataclass(frozen=True)
class Report:
    """The outcome for all targets. Its truth value is whether every target ran and is exact."""

    results: tuple[Result, ...]
    data_rows: int
    probe_rows: int
    splits_probed: int
    splits: int
    tolerances: Mapping[Output, tuple[float, float]]  # (rtol, atol) for each output; zero is exact

    @property
    def ok(self) -> bool:
        return all(result.ok for result in self.results)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def mismatches(self) -> list[Mismatch]:
        return [mismatch for result in self.results for mismatch in result.mismatches]

    @property
    def coverage(self) -> str:
        data_text = f"{self.data_rows:,} data rows and " if self.data_rows else ""
        probed_text = "all" if self.splits_probed == self.splits else f"{self.splits_probed:,} of"
        return f"{data_text}{self.probe_rows:,} probe rows, at {probed_text} {self.splits:,} splits"

    def __str__(self) -> str:
        lines = [f"Checked {self.coverage}."]
        for result in self.results:
            lines += [f"{result.target}: {result.verdict}", *map(str, result.mismatches)]
        return "\n".join(lines)
