"""Binds a model to a table: which columns it reads there, and in which dtypes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from treec.data.rows import Rows
from treec.data.schema import ARROW_NUMERIC_TYPES, OBJECT, InputSchema
from treec.errors import InvalidDataError
from treec.ir import Column
from treec.ir.floats import FLOAT64
from treec.options import Options, ScoringOptions, check_choice
from treec.runtime.arrow_scorer import ArrowScorer
from treec.runtime.checks import check_unambiguous
from treec.runtime.variants import IrBuilder, Variants

_NUMERIC_TYPE_CHECKS = (
    pa.types.is_floating,
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_boolean,
)
_STRING_TYPE_CHECKS = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
_SMALL_INTEGER_TYPES = (pa.bool_(), pa.int8(), pa.uint8(), pa.int16(), pa.uint16())


class Binding(NamedTuple):
    """How to score the rows of one table."""

    scorer: ArrowScorer
    table_indices: list[int]  # the index in the table of each column that the model uses
    non_null_indices: list[int]  # into `table_indices`: a null there changes every row's dtype


class Binder:
    """Creates a `Binding` for each table schema, and builds the model again where one needs it."""

    def __init__(
        self, estimator: Any, options: Options, scoring_options: ScoringOptions, build_ir: IrBuilder
    ) -> None:
        self.options = options
        compile_model = partial(
            ArrowScorer, options=options, null_on_invalid=scoring_options.null_on_invalid
        )
        self._variants = Variants(estimator, options, build_ir, compile_model)
        self.model = self._variants.model
        for name in options.column_map:
            check_choice("model column", name, self.model.names)
        self._uses_table_dtypes = options.example is None and not options.input_dtype
        if not self._uses_table_dtypes:
            check_unambiguous(self.model)

    def get_scorer(self, schema: InputSchema | None = None) -> ArrowScorer:
        """Return the scorer for a table's schema, unless the options determine the dtypes."""
        initial_scorer = self._variants.initial_build
        if initial_scorer is not None and (schema is None or not self._uses_table_dtypes):
            return initial_scorer
        schema = schema or self._build_schema({})
        labels = self.model.names if self.model.naming != "numbered" else None
        empty_frame = pd.DataFrame(np.empty((0, len(self.model.names))), columns=labels)
        return self._variants.get_build(schema, lambda: Rows(empty_frame, "frame", schema=schema))

    def bind_by_name(self, table_schema: pa.Schema) -> Binding:
        """Match columns by name, ignoring case as the engines do.

        A model that has no column names is matched by position.
        """
        model, labels, column_map = self.model, table_schema.names, self.options.column_map
        # The names x0, x1, ... are treec's own, so they count only if the table has all of them
        # among further columns.
        has_every_name = len(labels) > len(model.names) and set(model.names) <= set(
            map(str.casefold, labels)
        )
        if model.naming == "numbered" and not (column_map or has_every_name):
            empty_rows = Rows.from_data(pd.DataFrame(columns=labels))
            positions = list(empty_rows.find_required_columns(model))
            return self._bind_columns(table_schema.types, positions)
        index_by_folded_label = {label.casefold(): index for index, label in enumerate(labels)}
        table_indices: list[int | None] = []
        for name in model.names:
            label = column_map.get(name, name)
            if label in labels:
                index = labels.index(label)
            else:
                index = index_by_folded_label.get(label.casefold())
            if index is not None and labels.count(labels[index]) > 1:
                raise InvalidDataError(
                    f"The data has two columns named {labels[index]!r}. Remove one."
                )
            if index is None and name in column_map:
                check_choice("table column", label, labels)
            table_indices.append(index)
        if any(table_indices[index] is None for index in model.used_columns):
            # `find_required_columns` matches by position, or reports the missing column.
            name_by_index = dict(zip(table_indices, model.names, strict=True))
            header = [name_by_index.get(index, label) for index, label in enumerate(labels)]
            empty_rows = Rows.from_data(pd.DataFrame(columns=header))
            table_indices = list(empty_rows.find_required_columns(model))
        return self._bind_columns(table_schema.types, table_indices)

    def bind_by_position(self, table_types: list[pa.DataType]) -> Binding:
        """Match columns by position. `table_types` must have a type for every model column."""
        names = self.model.names
        if len(table_types) != len(names):
            raise InvalidDataError(
                f"The model takes {len(names)} columns, and got {len(table_types)}. "
                f"Pass an entire row, or else: {', '.join(names)}."
            )
        return self._bind_columns(table_types, list(range(len(table_types))))

    def _bind_columns(self, table_types: list[pa.DataType], table_indices: list[Any]) -> Binding:
        """Bind each model column to its index in `table_indices`, which is None if it is absent."""
        type_by_column = {
            column_index: _get_value_type(table_types[table_index])
            for column_index, table_index in enumerate(table_indices)
            if table_index is not None
        }
        schema = self._build_schema(type_by_column)
        scorer = self.get_scorer(schema)
        used_columns = scorer.model.used_columns
        for index in used_columns:
            _check_column_type(self.model.columns[index], type_by_column.get(index))

        # In pandas, one null makes a small integer column float64, and with it the common dtype.
        small_integer_columns = [
            index for index in used_columns if type_by_column[index] in _SMALL_INTEGER_TYPES
        ]
        other_types = {
            index: arrow_type
            for index, arrow_type in type_by_column.items()
            if index not in small_integer_columns
        }
        schema_with_nulls = self._build_schema(other_types)
        non_null_indices = []
        if self._uses_table_dtypes and not self._variants.is_equivalent(
            scorer, schema, schema_with_nulls
        ):
            non_null_indices = [used_columns.index(index) for index in small_integer_columns]
        return Binding(scorer, [table_indices[index] for index in used_columns], non_null_indices)

    def _build_schema(self, type_by_column: dict[int, pa.DataType]) -> InputSchema:
        """Return the schema of the pandas frame that the engine makes of a table without nulls.

        A numeric column that is not in `type_by_column` is float64.
        """
        dtypes = []
        for index, column in enumerate(self.model.columns):
            if column.is_string:
                dtypes.append(OBJECT)
            else:
                dtypes.append(ARROW_NUMERIC_TYPES.get(type_by_column.get(index), FLOAT64))
        return InputSchema("pandas", tuple(dtypes))


def _get_value_type(arrow_type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(arrow_type):
        return arrow_type.value_type
    return pa.bool_() if arrow_type == pa.bool8() else arrow_type


def _check_column_type(column: Column, arrow_type: pa.DataType | None) -> None:
    if arrow_type is None:
        raise InvalidDataError(f"The data has no column {column.name!r}. Add it.")
    type_checks = [pa.types.is_null]
    type_checks += _STRING_TYPE_CHECKS if column.is_string else _NUMERIC_TYPE_CHECKS
    if column.is_string and column.hash_function:
        type_checks.append(pa.types.is_integer)
    if not any(is_type(arrow_type) for is_type in type_checks):
        raise InvalidDataError(
            f"The model takes {'strings' if column.is_string else 'numbers'} in column "
            f"{column.name!r}, which has the type {arrow_type}. Cast the column."
        )
