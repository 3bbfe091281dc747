"""A decoder for Universal Binary JSON, XGBoost's default format. Typed arrays become ndarrays."""

from typing import Any

import numpy as np

from treec.frontend.readers.format_checks import check_format

_NUMBER_DTYPES = {
    b"i": np.dtype(">i1"),
    b"U": np.dtype(">u1"),
    b"I": np.dtype(">i2"),
    b"l": np.dtype(">i4"),
    b"L": np.dtype(">i8"),
    b"d": np.dtype(">f4"),
    b"D": np.dtype(">f8"),
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(content: bytes) -> Any:
    return _Decoder(content).read_value()


def extract_member(content: bytes, key: str) -> bytes:
    """Return the encoded value of the member `key` of the top-level object."""
    return _Decoder(content).extract_member(key)


class _Decoder:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._position = 0

    def read_value(self) -> Any:
        marker = self._read_bytes(1)
        if marker == b"{":
            members = {}
            while not self._consume_marker(b"}"):
                key = self._read_string()
                members[key] = self.read_value()
            return members
        if marker == b"[":
            return self._read_array()
        if marker == b"S":
            return self._read_string()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        return self._read_numbers(marker, 1).item()

    def extract_member(self, key: str) -> bytes:
        check_format(self._consume_marker(b"{"), "the top-level value is not an object")
        while self._read_string() != key:
            self.read_value()
        start = self._position
        self.read_value()
        return self._content[start : self._position]

    def _read_array(self) -> Any:
        if self._consume_marker(b"$"):
            type_marker = self._read_bytes(1)
            check_format(self._consume_marker(b"#"), "a typed array has no length")
            return self._read_numbers(type_marker, self._read_length())
        if self._consume_marker(b"#"):
            return [self.read_value() for _ in range(self._read_length())]
        items = []
        while not self._consume_marker(b"]"):
            items.append(self.read_value())
        return items

    def _read_numbers(self, marker: bytes, count: int) -> np.ndarray:
        check_format(marker in _NUMBER_DTYPES, "a value has an unknown type marker")
        dtype = _NUMBER_DTYPES[marker]
        return np.frombuffer(self._read_bytes(count * dtype.itemsize), dtype)

    def _read_length(self) -> int:
        check_format(self._consume_marker(b"L"), "a length is not an int64, as XGBoost writes it")
        return int.from_bytes(self._read_bytes(8), "big")

    def _read_string(self) -> str:
        return self._read_bytes(self._read_length()).decode()

    def _consume_marker(self, marker: bytes) -> bool:
        """Skip the one-byte `marker` if it comes next, and return whether it did."""
        is_next = self._content.startswith(marker, self._position)
        if is_next:
            self._position += 1
        return is_next

    def _read_bytes(self, count: int) -> bytes:
        start = self._position
        self._position += count
        check_format(self._position <= len(self._content), "the data ends unexpectedly")
        return self._content[start : self._position]
