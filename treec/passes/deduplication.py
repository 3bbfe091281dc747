"""Deduplicate rows of values, such as leaves, for targets that minimize size."""

import numpy as np


def deduplicate_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bitwise distinct float64 rows, most frequent first, and each row's index there."""
    bits = np.ascontiguousarray(rows, np.float64).view(np.uint64)
    # Sorting one hash per row is many times faster than sorting the rows, which is the fallback
    # after a hash collision.
    multipliers = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64) | 1
    row_hashes = (bits ^ bits >> 32) @ multipliers
    row_bytes = bits.view(f"V{8 * bits.shape[1]}")[:, 0]
    for keys in (row_hashes, row_bytes):
        _, group_index, group_sizes = np.unique(keys, return_inverse=True, return_counts=True)
        representatives = np.empty(len(group_sizes), np.int64)
        representatives[group_index] = np.arange(len(group_index))
        if (bits[representatives[group_index]] == bits).all():
            break
    order = np.argsort(-group_sizes, kind="stable")
    return bits[representatives[order]].view(np.float64), np.argsort(order)[group_index]
