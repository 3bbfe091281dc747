"""`deduplicate_rows` stores each bitwise distinct row once, most frequent first."""

import numpy as np
import pytest
from support.ir_builders import Split, build_model

from treec.passes.deduplication import deduplicate_rows


def assert_deduplicated(rows, expected_count):
    distinct_rows, indices = deduplicate_rows(rows)
    assert distinct_rows.dtype == np.float64
    assert distinct_rows.shape == (expected_count, rows.shape[1])
    assert distinct_rows[indices].tobytes() == rows.astype(np.float64).tobytes()


def test_leaf_values_are_ordered_by_descending_frequency():
    forest = build_model(Split(0, (0.0,), 5, 7), Split(1, (0.0,), 7, 9), 7.0, 9.0).forest
    distinct_rows, indices = deduplicate_rows(forest.value[forest.leaves])
    assert distinct_rows.tolist() == [[7], [9], [5]]
    assert indices.tolist() == [2, 0, 0, 1, 0, 1]


@pytest.mark.parametrize(
    ("rows", "expected_count"),
    [
        pytest.param(np.array([[0.0], [-0.0], [0.0]]), 2, id="signed-zero"),
        pytest.param(np.array([[np.nan], [1.0], [np.nan]]), 2, id="nan"),
        pytest.param(np.array([[1.0], [np.nextafter(1.0, 2.0)]]), 2, id="one-ulp"),
        pytest.param(np.array([[1.0, 2.0], [2.0, 1.0], [1.0, 2.0]]), 2, id="permuted"),
        pytest.param(np.array([[0.1, 2], [0.1, 2]], np.float32), 1, id="float32"),
        pytest.param(np.array([[1.0, 3.0, 1.0], [2.0, 4.0, 2.0]]).T, 2, id="column-major"),
        pytest.param(np.empty((0, 2)), 0, id="empty"),
    ],
)
def test_rows_are_compared_and_restored_bitwise(rows, expected_count):
    assert_deduplicated(rows, expected_count)


def test_rows_with_colliding_hashes_stay_distinct():
    # These bits become 2**63 in `bits ^ bits >> 32`. Two such terms with odd multipliers sum to
    # 0 modulo 2**64, which is also the hash of a row of zeros.
    bits = 2**63 + 2**31
    rows = np.array([[bits, bits], [0, 0], [0, 0]], np.uint64).view(np.float64)
    assert_deduplicated(rows, expected_count=2)
