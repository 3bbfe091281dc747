"""Each distinct leaf as a bit record: the counts behind its probabilities, or its values."""

from fractions import Fraction
from math import lcm

import numpy as np

from treec.targets.c.packed.bits import BitRecords, compute_bit_width

MAX_DIVISOR = 2**16 - 1
_MAX_DISTRIBUTIONS = 256


def pack(leaves: np.ndarray) -> tuple[BitRecords, dict[str, int]]:
    return _pack_as_counts(leaves) or _pack_as_values(leaves)


def _pack_as_counts(leaves: np.ndarray) -> tuple[BitRecords, dict[str, int]] | None:
    """Pack a denominator, then (index, count) pairs. Return None if that is not exact."""
    if leaves.shape[1] == 1 or not ((leaves >= 0) & (leaves <= 1)).all():
        return None
    distribution_count = round(leaves[0].sum())  # one for each output
    index_bits = compute_bit_width(leaves.shape[1] - 1)
    fractions: dict[float, Fraction] = {}
    fields, field_counts = [], []
    for leaf in leaves:
        indices = np.flatnonzero(leaf)
        probabilities = leaf[indices].tolist()
        for probability in set(probabilities) - fractions.keys():
            fractions[probability] = Fraction(probability).limit_denominator(MAX_DIVISOR)
        denominator = lcm(*(fractions[probability].denominator for probability in probabilities))
        counts = [int(fractions[probability] * denominator) for probability in probabilities]
        if (
            [count / denominator for count in counts] != probabilities
            or sum(counts) != distribution_count * denominator
            or denominator > MAX_DIVISOR
            or not 0 < distribution_count <= _MAX_DISTRIBUTIONS
        ):
            return None
        top_bit = denominator.bit_length() - 1
        fields += [(top_bit, 4), (denominator - (1 << top_bit), top_bit)]
        remaining = distribution_count * denominator
        for count, index in sorted(zip(counts, indices.tolist(), strict=True), reverse=True):
            fields += [(index, index_bits), (count - 1, compute_bit_width(remaining - 1))]
            remaining -= count
        field_counts.append(2 + 2 * len(counts))
    records = BitRecords.from_fields(*np.array(fields).T).merge_runs(np.array(field_counts))
    return records, {"DISTRIBUTION_COUNT": distribution_count, "CLASS_INDEX_BITS": index_bits}


def _pack_as_values(leaves: np.ndarray) -> tuple[BitRecords, dict[str, int]]:
    """Pack the bits in which the doubles differ. In sparse leaves, a zero is one clear flag."""
    values = leaves.ravel()
    magnitudes = np.abs(values).view(np.uint64)
    is_nonzero = magnitudes != 0
    used_bits = int(np.bitwise_or.reduce(magnitudes)) or 1
    shift = (used_bits & -used_bits).bit_length() - 1
    magnitude_offset = int(magnitudes[is_nonzero].min()) - (1 << shift) if is_nonzero.any() else 0
    magnitudes = np.where(
        is_nonzero, (magnitudes - np.uint64(magnitude_offset)) >> np.uint64(shift), 0
    )
    magnitude_bits, is_signed = int(magnitudes.max()).bit_length(), bool((values < 0).any())
    is_sparse = leaves.shape[1] > 1 and (~is_nonzero).sum() * magnitude_bits > len(values)
    is_stored = is_nonzero | (not is_sparse)
    records = BitRecords.concatenate_fields(
        BitRecords.from_fields(is_nonzero, is_sparse),
        BitRecords.from_fields(magnitudes, magnitude_bits * is_stored),
        BitRecords.from_fields(values < 0, is_signed * is_stored),
    )
    constants = {
        "IS_SPARSE": is_sparse,
        "MAGNITUDE_BITS": magnitude_bits,
        "MAGNITUDE_SHIFT": shift,
        "MAGNITUDE_BIAS": magnitude_offset,
        "SIGN_BITS": is_signed,
    }
    return records.merge_runs(np.full(len(leaves), leaves.shape[1])), constants
