"""Records of bit fields, and the stream that they are written to, least significant bit first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from treec.errors import UnsupportedModelError
from treec.ir.conditions import compute_offsets, expand_ranges
from treec.utils.option_names import format_option

_MAX_READ_BITS = 25  # a four-byte load yields this many bits at any bit offset


def compute_bit_width(values: ArrayLike) -> int:
    """Return the width of a field that can hold all of `values`. One read must fetch it."""
    width = int(np.asarray(values).max(initial=0)).bit_length()
    if width > _MAX_READ_BITS:
        raise UnsupportedModelError(
            f"The model is too large to pack: a field needs {width} bits, and the limit is "
            f"{_MAX_READ_BITS}. Use {format_option('optimize', 'speed')}."
        )
    return width


@dataclass(frozen=True)
class BitRecords:
    values: np.ndarray  # the fields of all records, concatenated
    widths: np.ndarray
    counts: np.ndarray  # the number of fields in each record

    @staticmethod
    def from_fields(values: ArrayLike, widths: ArrayLike) -> "BitRecords":
        """Create a record for each of `values`. A field of width 0 stores nothing."""
        widths = np.broadcast_to(widths, np.shape(values)).astype(np.int64)
        values = np.asarray(values).astype(np.uint64) * (widths > 0)
        return BitRecords(values, widths, np.ones(len(values), np.int64))

    @staticmethod
    def concatenate(parts: Sequence["BitRecords"]) -> "BitRecords":
        return BitRecords(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.widths for part in parts]),
            np.concatenate([part.counts for part in parts]),
        )

    @staticmethod
    def concatenate_fields(*parts: "BitRecords") -> "BitRecords":
        """Return records of which the i-th has the fields of record i of each of `parts`."""
        count = len(parts[0].counts)
        order = np.arange(count * len(parts)).reshape(len(parts), count).T.ravel()
        return BitRecords.concatenate(parts).take(order).merge_runs(np.full(count, len(parts)))

    @cached_property
    def bit_lengths(self) -> np.ndarray:
        return _sum_runs(self.widths, self.counts)

    def take(self, records: np.ndarray) -> "BitRecords":
        fields = expand_ranges(compute_offsets(self.counts)[records], self.counts[records])
        return BitRecords(self.values[fields], self.widths[fields], self.counts[records])

    def merge_runs(self, counts: np.ndarray) -> "BitRecords":
        """Merge each run of `counts[i]` consecutive records into one record."""
        return BitRecords(self.values, self.widths, _sum_runs(self.counts, counts))


def _sum_runs(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.diff(np.append(0, np.cumsum(values))[np.append(0, np.cumsum(counts))])


class BitStream:
    def __init__(self) -> None:
        self._parts: list[BitRecords] = []
        self.bit_length = 0

    def add(self, records: BitRecords) -> int:
        """Append `records`, and return the bit offset at which they start."""
        self._parts.append(records)
        start, self.bit_length = self.bit_length, self.bit_length + int(records.widths.sum())
        return start

    def add_doubles(self, values: ArrayLike) -> int:
        return self.add(BitRecords.from_fields(np.array(values, np.float64).view(np.uint64), 64))

    def to_bytes(self) -> bytes:
        """Return the stream, padded so that four bytes can be read at any offset."""
        fields = BitRecords.concatenate(self._parts)
        word, bit = np.divmod(compute_offsets(fields.widths), 64)
        shift = bit.astype(np.uint64)
        words = np.zeros(self.bit_length // 64 + 2, "<u8")
        np.add.at(words, word, fields.values << shift)
        np.add.at(words, word + 1, fields.values >> 1 >> (63 - shift))
        return words.tobytes()[: self.bit_length // 8 + 4]
