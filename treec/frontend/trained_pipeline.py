"""Recognizes the Pipelines that `treec train` 0.1.0 fitted on stripped, normalized strings."""

from dataclasses import replace
from typing import Any

from treec.ir import Model

FIRST_STEP = "treec_columns"  # also identifies a file that `treec train` wrote
_STRIPPED_ENCODER_NAME = "text"  # later releases name it "categorical"


def mark_stripped_columns(source: Any, model: Model) -> Model:
    """Return `model`, with `is_stripped` set on every column if `source` is such a Pipeline."""
    transformer = getattr(source, "named_steps", {}).get(FIRST_STEP)
    if _STRIPPED_ENCODER_NAME not in getattr(transformer, "named_transformers_", {}):
        return model
    columns = tuple(replace(column, is_stripped=True) for column in model.columns)
    return replace(model, columns=columns)
