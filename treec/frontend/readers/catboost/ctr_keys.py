"""Recover the category hashes from the keys of CatBoost's CTR tables.

A key combines items, which are the 32-bit hashes of some categorical features and the values of
some binary features, by `key = M * (key + M * item)` modulo 2**64. That is a sum of the items with
odd weights. Given all the items but one hash, a key therefore yields that hash, and only the
correct items yield one that fits in 32 bits. CatBoost extends a combination by one feature at a
time, so the smaller combinations supply those items.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from treec.errors import AmbiguousInputError
from treec.ir.conditions import expand_ranges
from treec.utils.option_names import format_option

_MULTIPLIER = 0x4906BA494954CB65
_MAX_CANDIDATES = 1 << 23


class BinaryFeature(NamedTuple):
    """A test of whether a float feature exceeds a border, or a categorical feature has a hash."""

    feature_index: int  # among the features of its type
    value: float  # the border or the hash
    is_one_hot: bool


class Combination(NamedTuple):
    """The features from which a CTR's key is computed."""

    columns: tuple[int, ...]  # indices among the categorical features
    binary_features: tuple[BinaryFeature, ...]


class DecodedKeys(NamedTuple):
    keys: np.ndarray
    items: np.ndarray  # per key, each column's signed hash and then each binary feature's value


def decode_keys(
    keys_by_combination: Mapping[Combination, np.ndarray], known_hashes: Mapping[int, Sequence[int]]
) -> dict[Combination, DecodedKeys]:
    """Decode each combination's distinct keys. `known_hashes` has some hashes of each column."""
    decoder = _KeyDecoder(known_hashes)
    results: dict[Combination, DecodedKeys] = {}
    pending = sorted(
        keys_by_combination,
        key=lambda combination: (len(combination.columns), len(combination.binary_features)),
    )
    while pending:
        for combination in pending:
            decoded = decoder.decode(combination, keys_by_combination[combination])
            if decoded is not None:
                results[combination] = decoded
        if results.keys().isdisjoint(pending):
            raise AmbiguousInputError(
                "The model combines categorical features whose categories it stores only as a "
                f"joint hash. Pass the training rows with {format_option('example')}, or refit "
                "with a lower max_ctr_complexity."
            )
        pending = [combination for combination in pending if combination not in results]
    return results


class _KeyDecoder:
    """Decodes combinations, and reuses the hashes of each result as candidates for the next."""

    def __init__(self, known_hashes: Mapping[int, Sequence[int]]) -> None:
        self._hashes: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(0, np.int64))
        for column, hashes in known_hashes.items():
            self._hashes[column] = np.unique(np.array(hashes, np.int64))
        # For each tuple of columns, the rows of hashes that occur together.
        self._joint_hashes: dict[tuple[int, ...], np.ndarray] = {}

    def decode(self, combination: Combination, keys: np.ndarray) -> DecodedKeys | None:
        """Return the items of all `keys`, or None if some key cannot be decoded yet."""
        columns = combination.columns
        solutions = []
        unsolved_keys = search_keys = keys
        # A large table also has spurious solutions, so those with a new hash are tried last.
        attempts = (
            (allow_new_hash, free_index, candidates)
            for allow_new_hash in (False, True)
            for free_index, candidates in self._generate_candidates(combination)
        )
        for allow_new_hash, free_index, candidates in attempts:
            solution = _solve_for_hash(search_keys, free_index, candidates)
            if not allow_new_hash:
                is_known = np.isin(solution.items[:, free_index], self._hashes[columns[free_index]])
                solution = DecodedKeys(solution.keys[is_known], solution.items[is_known])
            solutions.append(solution)
            unsolved_keys = np.setdiff1d(unsolved_keys, solution.keys)
            if not allow_new_hash:  # a solution with a new hash does not end the search for its key
                search_keys = unsolved_keys
            if not unsolved_keys.size:
                break
        else:
            return None
        decoded = DecodedKeys(*map(np.concatenate, zip(*solutions, strict=True)))
        self._record_hashes(columns, decoded.items[:, : len(columns)])
        return decoded

    def _record_hashes(self, columns: tuple[int, ...], hashes: np.ndarray) -> None:
        known_rows = self._joint_hashes.get(columns, hashes[:0])
        if len(known_rows) < len(hashes):
            self._joint_hashes[columns] = np.unique(np.vstack([known_rows, hashes]), axis=0)
        for column, column_hashes in zip(columns, hashes.T, strict=True):
            self._hashes[column] = np.union1d(self._hashes[column], column_hashes)

    def _generate_candidates(self, combination: Combination) -> Iterator[tuple[int, np.ndarray]]:
        """Yield an item index to solve for, and rows of items with 0 there, most likely first."""
        columns = combination.columns
        binary_factors = [np.array([[0], [1]])] * len(combination.binary_features)
        # For each free index, the arrays whose Cartesian product gives the other columns' hashes.
        joint_factors, independent_factors = {}, {}
        for free_index in range(len(columns)):
            other_columns = columns[:free_index] + columns[free_index + 1 :]
            if other_columns in self._joint_hashes:
                joint_factors[free_index] = [self._joint_hashes[other_columns]]
            independent_factors[free_index] = [
                self._hashes[column][:, None] for column in other_columns
            ]
        for factors_by_index in (joint_factors, independent_factors):
            by_size = sorted(factors_by_index.items(), key=lambda item: _count_product(item[1]))
            for free_index, hash_factors in by_size:
                factors = hash_factors + binary_factors
                if 0 < _count_product(factors) <= _MAX_CANDIDATES:
                    yield free_index, np.insert(_build_product(factors), free_index, 0, axis=1)


def _count_product(factors: list[np.ndarray]) -> int:
    return math.prod(map(len, factors))


def _build_product(factors: list[np.ndarray]) -> np.ndarray:
    """Return the Cartesian product of the rows of `factors`."""
    rows = np.zeros((1, 0), np.int64)
    for factor in factors:
        rows = np.hstack([np.repeat(rows, len(factor), axis=0), np.tile(factor, (len(rows), 1))])
    return rows


def _solve_for_hash(keys: np.ndarray, free_index: int, candidates: np.ndarray) -> DecodedKeys:
    """Return every row of `candidates` that gives one of `keys` with some hash at `free_index`."""
    item_count = candidates.shape[1]
    weights = [pow(_MULTIPLIER, item_count - index + 1, 2**64) for index in range(item_count)]
    inverse_weight = np.uint64(pow(weights[free_index], -1, 2**64))
    partial_sums = candidates.astype(np.uint64) @ np.array(weights, np.uint64) * inverse_weight
    totals = keys * inverse_weight
    # The hash is `total - partial_sum`, so the partial sum lies in a window of 2**32 values around
    # the total. The window may wrap around.
    window_low, window_high = totals - np.uint64(2**31), totals + np.uint64(2**31)
    order = np.argsort(partial_sums)
    sorted_sums = partial_sums[order]
    starts = np.searchsorted(sorted_sums, window_low, "right")
    stops = np.searchsorted(sorted_sums, window_high, "right")
    counts = stops - starts + np.where(window_low > window_high, len(candidates), 0)
    key_indices = np.repeat(np.arange(len(keys)), counts)
    candidate_indices = order[expand_ranges(starts, counts) % len(candidates)]
    items = candidates[candidate_indices]
    items[:, free_index] = (totals[key_indices] - partial_sums[candidate_indices]).view(np.int64)
    return DecodedKeys(keys[key_indices], items)
