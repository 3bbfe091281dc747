"""Split conditions and input checks as bit records that index one table of thresholds.

A threshold is stored as a key: its bits as a signed integer, mapped so that keys sort as floats do.
"""

from itertools import groupby

import numpy as np

from treec.ir import Model
from treec.ir.conditions import compute_offsets, expand_ranges, group_indices
from treec.ir.floats import round_down
from treec.ir.forest import LEAF
from treec.passes.precision import find_min_precision
from treec.targets.c.packed.bits import BitRecords, BitStream, compute_bit_width


class ThresholdTable:
    def __init__(self, model: Model, stream: BitStream) -> None:
        self._model, self._stream, self._dtype = model, stream, find_min_precision(model)
        self._run_offsets: dict[tuple[float, ...], int] = {}
        self.constants = {"KEY_BITS": 8 * self._dtype.itemsize}
        self.keys = self._compute_keys(np.empty(0))
        self.condition_records = self._pack_conditions()
        self._pack_input_checks()

    def add_run(self, thresholds: tuple[float, ...]) -> int:
        """Store `thresholds` contiguously, unless already stored so, and return their offset."""
        if thresholds not in self._run_offsets:
            self._run_offsets[thresholds] = len(self.keys)
            self.keys = np.append(self.keys, self._compute_keys(np.array(thresholds)))
        return self._run_offsets[thresholds]

    def _compute_keys(self, thresholds: np.ndarray) -> np.ndarray:
        rounded = round_down(thresholds, self._dtype) + 0  # + 0 turns -0.0 into 0.0
        bits = rounded.view(f"i{self._dtype.itemsize}")
        return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)

    def _pack_conditions(self) -> BitRecords:
        conditions, forest = self._model.conditions, self._model.forest
        # A condition that only checks for missing values gets a threshold that nothing exceeds.
        threshold_counts = np.maximum(conditions.threshold_count, 1)
        thresholds = np.full(threshold_counts.sum(), np.inf)
        thresholds[expand_ranges(compute_offsets(threshold_counts), conditions.threshold_count)] = (
            conditions.thresholds
        )
        use_counts = np.bincount(
            forest.condition_index[forest.condition_index != LEAF], minlength=len(conditions)
        )
        index_records = self._deduplicate_keys(
            self._compute_keys(thresholds),
            *np.repeat([conditions.column, use_counts], threshold_counts, axis=1),
        )

        has_sets, has_more = bool((threshold_counts > 1).any()), np.ones(len(thresholds), bool)
        has_more[np.cumsum(threshold_counts) - 1] = False
        allows_missing = np.array(
            [column.valid_range.has_missing for column in self._model.with_derived_features.columns]
        )
        missing_sides = set((~conditions.missing_left[allows_missing[conditions.column]]).tolist())
        # The column index is read together with four flag bits.
        column_bits = compute_bit_width(16 * conditions.column.max(initial=0) + 15) - 4
        self.constants |= {
            "COLUMN_BITS": column_bits,
            "MISSING_BITS": len(missing_sides) > 1,
            "MISSING_IS_RIGHT": missing_sides == {True},
            "HAS_SETS": has_sets,
        }
        return BitRecords.concatenate_fields(
            BitRecords.from_fields(~conditions.missing_left, len(missing_sides) > 1),
            BitRecords.from_fields(conditions.column, column_bits),
            BitRecords.concatenate_fields(
                index_records, BitRecords.from_fields(has_more, has_sets)
            ).merge_runs(threshold_counts),
        )

    def _deduplicate_keys(
        self, keys: np.ndarray, column: np.ndarray, use_counts: np.ndarray
    ) -> BitRecords:
        """Store the distinct keys, per column or globally, and return each key's index."""
        global_keys, global_indices = np.unique(keys, return_inverse=True)
        global_bits = compute_bit_width(global_indices)
        keys_by_column = [keys[:0]] * (column.max(initial=0) + 1)
        column_indices = np.zeros(len(keys), np.int64)
        for index, positions in group_indices(column):
            keys_by_column[index], column_indices[positions] = np.unique(
                keys[positions], return_inverse=True
            )
        counts = np.array(list(map(len, keys_by_column)))
        offsets = compute_offsets(counts)
        widths = np.array([compute_bit_width(count - 1) for count in counts])
        column_records = BitRecords.concatenate_fields(
            BitRecords.from_fields(offsets, compute_bit_width(offsets)),
            BitRecords.from_fields(widths, compute_bit_width(widths)),
        )

        key_bits = 8 * keys.itemsize
        per_column_bits = (
            counts.sum() * key_bits + widths[column] @ use_counts + column_records.bit_lengths.sum()
        )
        if len(global_keys) * key_bits + global_bits * use_counts.sum() <= per_column_bits:
            self.keys, self.constants["THRESHOLD_INDEX_BITS"] = global_keys, global_bits
            return BitRecords.from_fields(global_indices, global_bits)
        self.keys = np.concatenate(keys_by_column)
        self.constants |= {
            "COLUMNS_OFFSET": self._stream.add(column_records),
            "FIRST_THRESHOLD_BITS": compute_bit_width(offsets),
            "INDEX_WIDTH_BITS": compute_bit_width(widths),
        }
        return BitRecords.from_fields(column_indices, widths[column])

    def _pack_input_checks(self) -> None:
        """Append a record for each run of columns that have the same valid range."""
        fields, start = [], 0
        for valid_range, run in groupby(column.valid_range for column in self._model.columns):
            end = start + len(list(run))
            if valid_range.thresholds or not (valid_range.has_lowest and valid_range.has_missing):
                offset = self.add_run(valid_range.thresholds)
                reject_flags = (not valid_range.has_lowest) + 2 * (not valid_range.has_missing)
                fields += [start, end, offset, offset + len(valid_range.thresholds), reject_flags]
            start = end
        self.constants |= {
            "CHECK_COUNT": len(fields) // 5,
            "CHECKS_OFFSET": self._stream.add(
                BitRecords.from_fields(fields, compute_bit_width(fields))
            ),
            "CHECK_FIELD_BITS": compute_bit_width(fields),
        }
