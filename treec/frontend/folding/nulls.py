"""Find out how a column's steps treat each null marker, such as NaN, None and pd.NA.

The observers of a column are transforms that determine its effect: two values give the same
predictions if every observer's output is equal for them.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treec.data.schema import NULL_VALUES
from treec.frontend.folding.intervals import ColumnIntervals
from treec.frontend.folding.transforms import OBJECT, FeatureTransform
from treec.ir.model import NullMarker


def find_null_observers(
    transforms: Sequence[FeatureTransform], encoder_inputs: set[FeatureTransform]
) -> list[FeatureTransform]:
    """Return observers that determine `transforms`. An encoder's input replaces its outputs."""
    observers = (
        next((step for step in transform.get_chain() if step in encoder_inputs), transform)
        for transform in transforms
    )
    return list(dict.fromkeys(observers))


def evaluate_null(observers: Sequence[FeatureTransform], marker: NullMarker) -> list[Any] | None:
    """Return each observer's output for `marker`, or None if the source model raises on it."""
    try:
        return [observer(np.array([NULL_VALUES[marker]], OBJECT))[0] for observer in observers]
    except TypeError:  # pd.NA has neither a truth value nor a float value
        return None


def find_other_nulls(
    observers: Sequence[FeatureTransform], intervals: ColumnIntervals, null_marker: NullMarker
) -> Iterator[tuple[NullMarker, float | None]]:
    """Yield each marker that acts unlike `null_marker`, and an equivalent value if there is one."""
    endpoint_outputs = [observer(intervals.endpoints) for observer in observers]
    for marker in NULL_VALUES:
        marker_outputs = evaluate_null(observers, marker)
        if marker_outputs is None or marker == null_marker:
            continue
        is_equivalent = np.ones(len(intervals.endpoints), dtype=bool)
        for outputs, marker_output in zip(endpoint_outputs, marker_outputs, strict=True):
            if pd.isna(marker_output):
                is_equivalent &= pd.isna(outputs)
            else:
                is_equivalent &= pd.Series(outputs).eq(marker_output).to_numpy()
        if not is_equivalent[-1]:
            matches = intervals.bounds[is_equivalent[:-1]]
            yield marker, float(matches[np.abs(matches).argmin()]) if matches.size else None
