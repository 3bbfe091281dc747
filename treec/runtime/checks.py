"""The errors that every way of scoring shares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treec.errors import AmbiguousInputError, InvalidRowError
from treec.ir import Model
from treec.targets.common.summary import describe_invalid_value
from treec.utils.option_names import format_option


def check_unambiguous(model: Model) -> None:
    """Reject a model whose predictions depend on a fact that no option has settled."""
    if model.ambiguities:
        raise AmbiguousInputError(" ".join(model.ambiguities))


def build_invalid_row_error(
    location: str, model: Model, feature_row: np.ndarray, get_input_value: Callable[[int], Any]
) -> InvalidRowError:
    """Return the error for a row that fails an input check.

    `location` starts the message, as "Row 3" does. `get_input_value` returns the row's value in a
    model column as the caller passed it, before encoding.
    """
    cause = describe_invalid_value(location, model, feature_row, get_input_value)
    return InvalidRowError(
        f"{cause} Correct the value, or pass {format_option('on_invalid', 'null')}."
    )
