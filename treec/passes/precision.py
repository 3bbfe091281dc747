"""Find the narrowest input dtype that changes no prediction, for targets that minimize size."""

import numpy as np

from treec.ir import Model
from treec.ir.floats import FLOAT32, FLOAT64, cast, next_up


def find_min_precision(model: Model) -> np.dtype:
    """Return float32 unless a threshold separates two float64 inputs that round to one float32."""
    float64_columns = [
        index
        for index, column in enumerate(model.columns)
        if not column.is_string and column.precision == FLOAT64
    ]
    conditions = model.conditions
    is_float64_condition = np.isin(conditions.column, float64_columns)
    thresholds = np.concatenate(
        [
            conditions.thresholds[np.repeat(is_float64_condition, conditions.threshold_count)],
            *(model.columns[index].valid_range.thresholds for index in float64_columns),
            *(
                component.thresholds
                for component in model.key_components
                if component.column in float64_columns
            ),
        ]
    )
    is_rounding_boundary = cast(thresholds, FLOAT32) != cast(next_up(thresholds), FLOAT32)
    return FLOAT32 if model.precision == FLOAT32 or is_rounding_boundary.all() else FLOAT64
