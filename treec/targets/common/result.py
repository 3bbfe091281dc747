"""The files that a target emits, and its diagnostics about them."""

from collections.abc import Mapping


class EmitResult(dict[str, str | bytes]):
    """Files by name, with lines for `treec compile` to print."""

    def __init__(self, files: Mapping[str, str | bytes], *notes: str) -> None:
        super().__init__(files)
        self.notes = notes
