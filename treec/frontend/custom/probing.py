"""Searches for counterexamples to a `treec.register` declaration.

Each probe of a column returns its breakpoints, and a sample of values that the step accepts.
"""

from typing import Any

import numpy as np

from treec.errors import UnsupportedModelError
from treec.frontend.custom.transformer import CustomColumn, CustomTransformer
from treec.frontend.folding.bisection import bisect_crossings
from treec.frontend.folding.transforms import MAX_ERROR_ULPS, OBJECT, is_nan
from treec.ir.floats import FLOAT64, cast, next_down, next_up

# The outcomes of a step for one value. A segment is a range of values with the same outcome.
_NUMBER, _NAN, _RAISES = range(3)
_MAX_SEGMENTS = 6
_SENTINELS = [sign * (10**digits - 1) for sign in (-1, 1) for digits in range(1, 10)]
_UNKNOWN_CATEGORIES = ["unseen", "unseen?", "", " Other ", "ZZ top", "0", "é"]
_MIN_ROWS = 64
_MAX_ROWS = 4096
_ROWS_PER_CANDIDATE = 8
_SINGLE_ROW_INDICES = list(range(0, 2 * _MIN_ROWS, 8))  # these are also transformed one by one


def _build_violation_error(reason: str, hint: str = "Do not register it.") -> UnsupportedModelError:
    return UnsupportedModelError(
        f"The step violates its treec.register declaration: {reason}. {hint}"
    )


def probe_strings(column: CustomColumn) -> tuple[list[Any], np.ndarray]:
    """Check that the step keeps all undeclared strings, or maps them to a single value."""
    variants = [
        variant
        for value in column.special_values[:50]
        for variant in (value.upper(), value.lower(), value.title(), f" {value} ", value + "x")
    ]
    constants = column.select_compatible(column.transformer.constants)
    candidates = dict.fromkeys(
        [*_UNKNOWN_CATEGORIES, *column.example_values, *constants, *variants]
    )
    declared = set(column.special_values)
    undeclared = np.array([value for value in candidates if value not in declared], OBJECT)
    outputs, is_rejected = column.evaluate(undeclared)
    outputs = outputs.astype(OBJECT)
    expected = undeclared if outputs[0] == undeclared[0] else outputs[:1]
    mismatches = np.flatnonzero(~_is_equal(outputs, expected) | (is_rejected != is_rejected[0]))
    if mismatches.size:
        raise _build_violation_error(
            f"in {column.description}, it treats {undeclared[mismatches[0]]!r} unlike "
            f"{undeclared[0]!r}",
            "List in levels= every string that it treats specially.",
        )
    sample = np.array([*column.special_values, *undeclared[:3], np.nan], OBJECT)
    return column.special_values, sample[~column.is_rejected(sample)]


def probe_numbers(column: CustomColumn) -> tuple[list[Any], np.ndarray]:
    """Check that the step is monotone on each of a few segments, apart from its special values."""
    boundaries, segment_outcomes = _find_segments(column)
    points = [
        *column.select_compatible(column.transformer.constants),
        *column.example_values[:2000],
        *column.special_values,
        *_SENTINELS,
    ]
    magnitudes = [np.geomspace(1e-38, 1e38, 600), np.arange(1, 400), np.arange(0.013, 12, 0.05)]
    grid = _build_grid(column, np.concatenate(magnitudes), points)
    expected = segment_outcomes[np.searchsorted(boundaries, grid)]
    is_probed = (expected != _RAISES) | np.isin(grid, column.example_values[:100])
    grid, expected = grid[is_probed], expected[is_probed]
    mismatches = np.flatnonzero(_compute_outcomes(column, grid) != expected)
    if mismatches.size:
        raise _build_violation_error(
            f"in {column.description}, it special-cases {grid[mismatches[0]].item()!r}",
            "List in levels= every such value.",
        )
    for segment in np.flatnonzero(segment_outcomes == _NUMBER):
        _check_monotone(column, grid[np.searchsorted(boundaries, grid) == segment])

    sample = np.array([*grid[expected != _RAISES], *column.special_values, np.nan], FLOAT64)
    if column.is_integer:
        sample = sample[(np.abs(sample) < 2**53) & (sample == np.floor(sample))]
        sample = sample[sample.astype(column.input_dtype) == sample]
    sample = sample[~column.is_rejected(sample)]
    if column.is_integer:
        integer_outputs, _ = column.evaluate(sample, keep_integers=True)
        if not _is_equal(integer_outputs, column(sample)).all():
            raise _build_violation_error(
                f"in {column.description}, its output differs between integers and floats",
                "Make it convert its input to float64.",
            )
    return [*column.special_values, *boundaries.tolist(), -np.inf, np.inf], sample


def _find_segments(column: CustomColumn) -> tuple[np.ndarray, np.ndarray]:
    """Return the boundaries between the segments, and each segment's outcome.

    The grid is coarse, since each value that raises costs a separate call of the step.
    """
    grid = _build_grid(column, np.geomspace(1e-6, 1e12, 19), [column.baseline_value])
    outcomes = _compute_outcomes(column, grid)
    change_indices = np.flatnonzero(np.diff(outcomes))
    if len(change_indices) >= _MAX_SEGMENTS:
        raise _build_violation_error(
            f"in {column.description}, it alternates {len(change_indices)} times between numbers, "
            "NaN and errors as the input grows"
        )
    boundaries = [_find_boundary(column, grid[index], grid[index + 1]) for index in change_indices]
    return np.array(boundaries, column.float_dtype), outcomes[[0, *(change_indices + 1)]]


def _build_grid(column: CustomColumn, magnitudes: np.ndarray, points: list[float]) -> np.ndarray:
    """Return `magnitudes` with both signs, and `points` with their neighbors, in ascending order.

    The column's special values are left out.
    """
    dtype = column.float_dtype
    centers = cast(np.array(points, FLOAT64), dtype)
    magnitudes = cast(np.array([*magnitudes, 0, np.finfo(dtype).max, np.inf]), dtype)
    grid = np.unique(
        np.concatenate([magnitudes, -magnitudes, centers, next_down(centers), next_up(centers)])
    )
    return grid[~np.isnan(grid) & ~np.isin(grid, column.special_values)]


def _compute_outcomes(column: CustomColumn, values: np.ndarray) -> np.ndarray:
    is_rejected = column.is_rejected(values)
    return np.where(is_rejected, _RAISES, np.where(np.isnan(column(values)), _NAN, _NUMBER))


def _find_boundary(column: CustomColumn, low: Any, high: Any) -> Any:
    """Return the last value in [low, high) that has the same outcome as `low`."""
    low_outcome = _compute_outcomes(column, np.array([low]))[0]

    def has_changed(values: np.ndarray) -> np.ndarray:
        return (_compute_outcomes(column, values) != low_outcome).astype(FLOAT64)

    return bisect_crossings(
        has_changed, np.zeros(1), np.array([low]), np.array([high]), values_per_call=1
    )[0]


def _check_monotone(column: CustomColumn, values: np.ndarray) -> None:
    outputs = column(values)
    with np.errstate(all="ignore"):
        differences = np.where(outputs[1:] == outputs[:-1], 0, np.diff(outputs))
    magnitudes = np.minimum(np.abs(outputs[1:]), np.abs(outputs[:-1]))
    tolerances = MAX_ERROR_ULPS * np.finfo(column.float_dtype).eps * magnitudes
    rising_values = values[:-1][differences > tolerances]
    falling_values = values[:-1][differences < -tolerances]
    if rising_values.size and falling_values.size:
        raise _build_violation_error(
            f"{column.description} rises after {_select_readable_value(rising_values):.6g}, "
            f"and falls after {_select_readable_value(falling_values):.6g}",
            "If it treats some values specially, list them in levels=.",
        )


def _select_readable_value(values: np.ndarray) -> float:
    """Return the value whose magnitude is closest to 1, to quote in an error message."""
    return float(values[np.abs(np.abs(values) - 1).argmin()])


def probe_independence(
    transformer: CustomTransformer, samples: list[np.ndarray], example_rows: list[list[Any]]
) -> None:
    """Check that an output value depends neither on the rest of its row, nor on the other rows.

    `samples` and `example_rows` hold values for each column. The latter are aligned by row.
    """
    inputs = _build_probe_columns(transformer, samples)
    if all(example_rows):
        inputs = _append_example_rows(transformer, inputs, example_rows)
    try:
        batch_outputs = transformer.transform_columns(inputs, keep_integers=True)
        row_outputs = np.vstack(
            [
                transformer.transform_columns(
                    [values[[row]] for values in inputs], keep_integers=True
                )
                for row in _SINGLE_ROW_INDICES
            ]
        )
    except Exception as error:
        raise _build_violation_error(
            f"it fails on a row whose values it accepts one at a time ({error})"
        ) from error
    if not _is_equal(batch_outputs[_SINGLE_ROW_INDICES], row_outputs).all():
        raise _build_violation_error("a row's output depends on the other rows in the batch")
    for index, (column, values) in enumerate(zip(transformer.columns, inputs, strict=True)):
        isolated_outputs, _ = column.evaluate(values)
        if not _is_equal(batch_outputs[:, index], isolated_outputs).all():
            raise _build_violation_error(f"{column.description} depends on other columns")


def _build_probe_columns(
    transformer: CustomTransformer, samples: list[np.ndarray]
) -> list[np.ndarray]:
    """Return columns in which each candidate meets several values of every other column."""
    candidates = [
        _list_candidates(column, sample)
        for column, sample in zip(transformer.columns, samples, strict=True)
    ]
    row_count = min(max(_MIN_ROWS, _ROWS_PER_CANDIDATE * max(map(len, candidates))), _MAX_ROWS)
    rng = np.random.default_rng(0)
    columns = []
    for sample, values in zip(samples, candidates, strict=True):
        random_values = rng.choice(sample, _MIN_ROWS)
        shuffled_candidates = rng.permutation(np.resize(values, row_count))
        columns.append(np.concatenate([random_values, shuffled_candidates], dtype=OBJECT))
    return columns


def _list_candidates(column: CustomColumn, sample: np.ndarray) -> np.ndarray:
    """Return the accepted values of `column` that are most likely to affect another column."""
    if not sample.size:
        raise UnsupportedModelError(
            f"The step fails on every probed value in {column.description}. "
            "List in levels= the values that it accepts."
        )
    # Code that reads another column usually compares it with a constant, or tests a flag.
    constants = column.select_compatible([0, 1, *column.transformer.constants])
    if not column.is_string:
        constants = sample[np.isin(sample, constants)].tolist()
    # The sample's last value is the missing value, if the step accepts that.
    values = np.array(
        [*column.example_values[:_MIN_ROWS], *column.special_values, *constants, sample[-1]], OBJECT
    )
    return values[~column.is_rejected(values)]


def _append_example_rows(
    transformer: CustomTransformer, inputs: list[np.ndarray], example_rows: list[list[Any]]
) -> list[np.ndarray]:
    """Return `inputs`, extended by the example's rows in which the step accepts every value."""
    example_columns = [np.array(values, OBJECT) for values in example_rows]
    rejection_masks = [
        column.is_rejected(values)
        for column, values in zip(transformer.columns, example_columns, strict=True)
    ]
    is_valid_row = ~np.any(rejection_masks, axis=0)
    return [
        np.append(values, example_values[is_valid_row])
        for values, example_values in zip(inputs, example_columns, strict=True)
    ]


def _is_equal(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Compare elementwise, with NaN equal to NaN."""
    return np.asarray((actual == expected) | (is_nan(actual) & is_nan(expected)), bool)
