"""Which properties of the input schema a model's predictions depend on.

Readers log each query that they make about the input. Another schema that gives the same results
for the queries that matter gets the same predictions, so the model need not be read again for it.
"""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from treec.data.schema import ExtensionType, InputSchema, get_storage_dtype
from treec.ir.floats import FLOAT64


class Sensitivity(enum.Flag):
    """Which differences between numeric dtypes can change a step's output."""

    NONE = 0
    PRECISION = enum.auto()  # float32 against float64
    INTEGER = enum.auto()  # integers against floats


class SchemaQuery(NamedTuple):
    function: Callable[[InputSchema], Any]
    columns: tuple[int, ...]


@dataclass
class SchemaDependencies:
    queries: dict[SchemaQuery, Sensitivity] = field(default_factory=dict)
    # In order, each set of columns whose dtypes may have been promoted together.
    _history: list[tuple[SchemaQuery | None, frozenset[int]]] = field(default_factory=list)
    _pending: dict[Sensitivity, set[int]] = field(default_factory=dict)

    def add_query(self, query: SchemaQuery) -> None:
        self.queries.setdefault(query, Sensitivity.NONE)
        self._history.append((query, frozenset(query.columns)))

    def mark_sensitive(self, columns: Iterable[int], sensitivity: Sensitivity) -> None:
        """Record that the current step's output depends on the dtype of these columns."""
        self._pending.setdefault(sensitivity, set()).update(columns)

    def end_step(self, columns: Iterable[int]) -> None:
        """Propagate the step's sensitivity to the queries that decided its input dtype."""
        for sensitivity, affected_columns in self._pending.items():
            for query, promoted_columns in reversed(self._history):
                if not affected_columns.isdisjoint(promoted_columns):
                    affected_columns |= promoted_columns
                    if query is not None:
                        self.queries[query] |= sensitivity
        self._pending.clear()
        self._history.append((None, frozenset(columns)))


def compute_schema_key(queries: dict[SchemaQuery, Sensitivity], schema: InputSchema) -> list[Any]:
    """Return a value that is equal for two schemas if they give the same predictions."""
    return [
        _normalize_result(query.function(schema.select(query.columns)), sensitivity)
        for query, sensitivity in queries.items()
    ]


def _normalize_result(result: Any, sensitivity: Sensitivity) -> Any:
    if type(result) is tuple:
        return [_normalize_result(item, sensitivity) for item in result]
    if isinstance(result, ExtensionType):
        storage = _normalize_result(get_storage_dtype(result), sensitivity)
        is_wide = storage in (FLOAT64.name, "object") and not result.is_categorical
        return storage if is_wide else (storage, *result[1:])
    if not isinstance(result, np.dtype):
        return result
    if result.kind in "iub" and Sensitivity.INTEGER in sensitivity:
        return result.name
    # numpy promotes float32 beside an integer of up to 16 bits to float32, and not to float64.
    is_narrow = result.itemsize < (8 if result.kind == "f" else 4)
    if result.kind == "O" or (is_narrow and Sensitivity.PRECISION in sensitivity):
        return result.name
    return FLOAT64.name
