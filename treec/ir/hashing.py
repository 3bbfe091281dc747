"""Hash functions by which a model identifies its categories, and their preimages."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


# The Python target copies this function into generated modules, so it must be self-contained.
def city_hash_32(data: bytes) -> int:
    """Return the low 32 bits of CityHash64, in its first version."""
    k0, k1 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273
    k2, k3 = 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
    size, mask = len(data), 2**64 - 1

    def read_word(offset: int, width: int = 8) -> int:
        return int.from_bytes(data[offset : offset + width], "little")

    def rotate(value: int, bits: int) -> int:
        return (value & mask) >> bits | value << (64 - bits) & mask

    def shift_mix(value: int) -> int:
        return value & mask ^ (value & mask) >> 47

    def hash_16(low: int, high: int) -> int:
        factor = 0x9DDFEA08EB382D69
        return shift_mix((high ^ shift_mix((low ^ high) * factor)) * factor) * factor

    def hash_half(start: int, offset: int, last: int) -> tuple[int, int]:
        middle = start + read_word(offset)
        end = middle + read_word(offset + 8)
        mixed = rotate(start + last, 52) + rotate(start, 37) + rotate(middle, 7) + rotate(end, 31)
        return end + last, mixed

    def hash_32(offset: int, first: int, second: int) -> tuple[int, int]:
        start, last = first + read_word(offset), read_word(offset + 24)
        end = start + read_word(offset + 8) + read_word(offset + 16)
        return end + last & mask, rotate(second + start + last, 21) + rotate(end, 44) + start & mask

    if size == 0:
        result = k2
    elif size < 4:
        result = shift_mix((data[0] + 256 * data[size // 2]) * k2 ^ (size + 4 * data[-1]) * k3) * k2
    elif size <= 8:
        result = hash_16(size + 8 * read_word(0, 4), read_word(size - 4, 4))
    elif size <= 16:
        tail = read_word(size - 8)
        result = hash_16(read_word(0), rotate(tail + size, size)) ^ tail
    elif size <= 32:
        head, tail = read_word(0) * k1, read_word(size - 8) * k2
        low = rotate(head - read_word(8), 43) + rotate(tail, 30) + read_word(size - 16) * k0
        result = hash_16(low, head + rotate(read_word(8) ^ k3, 20) - tail + size)
    elif size <= 64:
        v = hash_half(read_word(0) + (size + read_word(size - 16)) * k0, 8, read_word(24))
        w = hash_half(read_word(16) + read_word(size - 32), size - 24, read_word(size - 8))
        result = shift_mix(shift_mix((v[0] + w[1]) * k2 + (w[0] + v[1]) * k0) * k0 + v[1]) * k2
    else:
        y = read_word(size - 16) ^ k1
        v, w = hash_32(size - 64, size, y), hash_32(size - 32, size * k1, k0)
        z = (read_word(size - 56) ^ k0) + shift_mix(v[1]) * k1
        x, y = rotate(z + read_word(0), 39) * k1, rotate(y, 33) * k1
        for offset in range(0, size - 64, 64):
            mixed = rotate(x + y + v[0] + read_word(offset + 16), 37) * k1 ^ w[1]
            y = rotate(y + v[1] + read_word(offset + 48), 42) * k1 ^ v[0]
            x, z = rotate(z ^ w[0], 33), mixed
            v, w = hash_32(offset, v[1] * k1, z + w[0]), hash_32(offset + 32, x + w[1], y)
        result = hash_16(hash_16(v[0], w[0]) + shift_mix(y) * k1 + z, hash_16(v[1], w[1]) + x)
    return result & 0xFFFFFFFF


def _find_city_hash_preimage(hash_value: int) -> str:
    """Return a printable 16-byte string whose `city_hash_32` is `hash_value`.

    For 16 bytes every step is invertible, so fix the last eight and solve for the first eight.
    """
    suffix = f"{hash_value:08x}"
    last_word = int.from_bytes(suffix.encode(), "little")
    rotated_word = np.uint64(((last_word + 16) >> 16 | (last_word + 16) << 48) % 2**64)
    inverse_factor, shift = np.uint64(pow(0x9DDFEA08EB382D69, -1, 2**64)), np.uint64(47)
    # The upper 32 bits of the hash are unconstrained, and 1 choice in 3,000 is printable.
    upper_bits = np.arange(4096, dtype=np.uint64) << np.uint64(32)
    while True:
        words = (upper_bits ^ np.uint64(hash_value ^ last_word)) * inverse_factor
        words = (words ^ words >> shift) * inverse_factor ^ rotated_word
        words = (words ^ words >> shift) * inverse_factor ^ rotated_word
        prefixes = words.astype("<u8").view(np.uint8).reshape(-1, 8)
        unprintable = ((prefixes <= 32) | (prefixes >= 127)).view(np.uint64)
        if not unprintable.all():
            return str(prefixes[unprintable.argmin()].tobytes().decode() + suffix)
        upper_bits += np.uint64(len(upper_bits) << 32)


class HashFunction(NamedTuple):
    """A 32-bit string hash.

    Attributes:
        function: Maps a UTF-8 encoded string to its unsigned hash.
        find_preimage: Maps a hash to some string that has it.
    """

    function: Callable[[bytes], int]
    find_preimage: Callable[[int], str]

    @property
    def name(self) -> str:
        return self.function.__name__

    def hash_category(self, category: str | bytes | int) -> int:
        """Return the hash of `category`. An integer is hashed as its decimal string."""
        if isinstance(category, bytes):
            return self.function(category)
        string = category if isinstance(category, str) else str(int(category))
        return self.function(string.encode(errors="surrogatepass"))


CITY_HASH = HashFunction(city_hash_32, _find_city_hash_preimage)
HASH_FUNCTIONS = {CITY_HASH.name: CITY_HASH}
