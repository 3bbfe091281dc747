"""Identifiers from user-supplied strings."""

import re
import unicodedata
from collections.abc import Iterable


def to_identifier(text: str, fallback: str) -> str:
    """Return the nearest ASCII identifier, prefixed with `fallback` unless a letter starts it."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    identifier = re.sub(r"[^A-Za-z0-9]+", "_", ascii_text).strip("_")
    return identifier if identifier[:1].isalpha() else f"{fallback}_{identifier}".rstrip("_")


class NameAllocator:
    """Allocates distinct names, adding a numeric suffix to one that is in use."""

    def __init__(self, reserved: Iterable[str] = (), *, ignore_case: bool = False) -> None:
        self._key = str.lower if ignore_case else str
        self._used_keys = set(map(self._key, reserved))
        self._last_suffix: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._used_keys

    def allocate(self, preferred_name: str) -> str:
        name = preferred_name
        while not name or name in self:
            self._last_suffix[preferred_name] = self._last_suffix.get(preferred_name, 0) + 1
            name = f"{preferred_name}_{self._last_suffix[preferred_name]}"
        self._used_keys.add(self._key(name))
        return name
