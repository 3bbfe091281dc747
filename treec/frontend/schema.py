"""Infer what a model file does not record about its input: names, dtypes and layout."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from treec.data.dependencies import SchemaDependencies
from treec.data.parsing import has_non_numeric_strings
from treec.data.rows import Rows
from treec.data.schema import (
    DEFAULT_CONTAINERS,
    ColumnType,
    Container,
    ExtensionType,
    InputSchema,
    get_null_marker,
    get_sparse_format,
    get_storage_dtype,
    get_value_dtype,
)
from treec.errors import InvalidDataError, InvalidOptionError
from treec.frontend.builder import ModelBuilder
from treec.frontend.folding.transforms import (
    OBJECT,
    FeatureTransform,
    SymbolicMatrix,
    UnsupportedPreprocessingError,
)
from treec.frontend.limits import check_limit
from treec.frontend.readers.sklearn.compose import (
    PIPELINE_CLASS_KEYS,
    get_active_steps,
    unwrap_estimator,
)
from treec.frontend.registry import (
    adapt_estimator,
    find_declaration,
    get_class_key,
    iter_nested_objects,
)
from treec.ir import Column
from treec.ir.floats import FLOAT32, FLOAT64
from treec.ir.model import Layout, Naming, NullMarker
from treec.options import Options
from treec.utils.option_names import format_option

_NAME_REWRITING_PREFIXES = ("lightgbm.", "treec.LightGBM")  # these store the name "a b" as "a_b"


@dataclass(frozen=True)
class InputSpec:
    """The raw columns that a model is compiled for."""

    names: Sequence[str]
    naming: Naming
    layout: Layout
    explicit_dtypes: Sequence[np.dtype | None]  # from the example or the options
    inferred_dtypes: Sequence[np.dtype]  # from the fitted steps
    string_columns: frozenset[int] = (
        frozenset()
    )  # the columns that hold strings, by the example or a step
    container: Container | None = None  # of a typed example
    column_types: Mapping[int, ColumnType] = field(default_factory=dict)  # overrides `dtypes`

    @staticmethod
    def from_estimator(source: Any, options: Options) -> "InputSpec":
        """Return what the first estimator of `source`, the options and the example specify."""
        estimator = adapt_estimator(find_first_estimator(source))
        column_count = getattr(estimator, "n_features_in_", 0)
        check_limit("columns", column_count)
        stored_names = [str(name) for name in getattr(estimator, "feature_names_in_", ())]
        # A custom transformer need not record the columns that it was fitted on.
        lacks_columns = not column_count and find_declaration(estimator) is not None
        example = None
        if options.example is not None and (column_count or lacks_columns):
            example = Rows.from_data(options.example)
        if lacks_columns:
            column_count = _count_custom_columns(estimator, options, example)
        caller_names = options.columns or (() if example is None else example.names)
        stored_names = _restore_names(estimator, stored_names, caller_names)
        names, naming = _resolve_names(stored_names, options.columns, column_count, example)

        is_frame = stored_names or (lacks_columns and naming == "given")
        layout: Layout = "frame" if is_frame else "array"
        option_dtype = np.dtype(options.input_dtype) if options.input_dtype else None
        explicit_dtypes = [option_dtype] * column_count
        inferred_dtypes = [FLOAT64] * column_count
        if example is None:
            return InputSpec(names, naming, layout, explicit_dtypes, inferred_dtypes)

        if example.layout != "array" and not example.is_untyped:
            layout = example.layout
        column_types = example.get_column_types(names, naming)
        for index, column_type in column_types.items():
            explicit_dtypes[index] = get_value_dtype(column_type)
        return InputSpec(
            names,
            naming,
            layout,
            explicit_dtypes,
            inferred_dtypes,
            container=None if example.is_untyped else example.get_schema().container,
            string_columns=frozenset(_find_string_columns(example, names, naming)),
            column_types=column_types,
        )

    def with_findings(self, builder: ModelBuilder) -> "InputSpec":
        """Return a copy that includes what the readers recorded in `builder`."""
        column_count = len(self.names)
        float32_columns = builder.findings.float32_columns
        inferred_dtypes = [
            FLOAT32 if index in float32_columns else FLOAT64 for index in range(column_count)
        ]
        explicit_dtypes = list(self.explicit_dtypes)
        column_types = dict(self.column_types)
        for index, column_type in self.column_types.items():
            holds_objects = get_storage_dtype(column_type) == OBJECT
            if index in builder.string_columns:
                if not holds_objects:  # as when all of the example's values are missing
                    del column_types[index]
            elif holds_objects and isinstance(column_type, ExtensionType):
                # The model reads no string from this column.
                explicit_dtypes[index] = column_types[index] = FLOAT64
        for index in builder.string_columns:
            explicit_dtypes[index] = OBJECT
        for index in builder.object_columns - builder.string_columns:
            if index not in self.column_types:  # such as booleans with a missing value
                column_types[index] = OBJECT
        if self.layout == "array":  # an array has a single dtype
            if builder.string_columns:
                explicit_dtypes = [OBJECT] * column_count
                column_types = {}
            elif float32_columns:
                inferred_dtypes = [FLOAT32] * column_count
        return replace(
            self,
            explicit_dtypes=explicit_dtypes,
            inferred_dtypes=inferred_dtypes,
            string_columns=self.string_columns | builder.string_columns,
            column_types=column_types,
        )

    @property
    def dtypes(self) -> list[np.dtype]:
        return [
            inferred if explicit is None else explicit
            for explicit, inferred in zip(self.explicit_dtypes, self.inferred_dtypes, strict=True)
        ]

    @property
    def schema(self) -> InputSchema:
        column_types = (
            self.column_types.get(index, dtype) for index, dtype in enumerate(self.dtypes)
        )
        return InputSchema(self.container or DEFAULT_CONTAINERS[self.layout], tuple(column_types))

    def is_assumed_float64(self, index: int) -> bool:
        """Return whether the column at `index` is float64 only because that is the default."""
        return self.explicit_dtypes[index] is None and self.inferred_dtypes[index] != FLOAT32

    def build_matrix(self, dependencies: SchemaDependencies) -> SymbolicMatrix:
        """Return the symbolic input of the first estimator."""
        has_names = self.naming != "numbered"
        transforms = [
            FeatureTransform(
                index, name=name if has_names else "", has_strings=index in self.string_columns
            )
            for index, name in enumerate(self.names)
        ]
        matrix = SymbolicMatrix(
            transforms,
            self.dtypes,
            self.layout,
            source_schema=self.schema,
            dependencies=dependencies,
            has_unchecked_labels=True,
        )
        return replace(matrix, is_csc=matrix.query(get_sparse_format) == "csc")

    def find_null_markers(
        self, example: Rows | None, builder: ModelBuilder
    ) -> dict[int, NullMarker]:
        """Return the null marker of each column where it can matter, and the example shows it."""
        if example is None or example.is_untyped:
            return {}
        example_indices = example.find_column_indices(self.names, self.naming)
        schema = self.schema
        markers: dict[int, NullMarker] = {}
        for index in builder.null_sensitive_columns:
            example_index = example_indices[index]
            if example_index is None:
                continue
            marker = get_null_marker(schema.column_types[index], schema.container)
            marker = marker or example.find_null_marker(example_index)
            if marker:
                markers[index] = marker
        return markers

    def build_columns(
        self, builder: ModelBuilder, null_markers: Mapping[int, NullMarker]
    ) -> list[Column]:
        return [
            Column(
                name,
                dtype,
                categories=() if index in builder.string_columns else None,
                null_marker=null_markers.get(index, "NaN"),
            )
            for index, (name, dtype) in enumerate(zip(self.names, self.dtypes, strict=True))
        ]


def find_first_estimator(source: Any) -> Any:
    """Return the estimator that receives the raw rows.

    A Pipeline's `feature_names_in_` is unavailable if its first step is "passthrough".
    """
    while True:
        source = unwrap_estimator(source)
        if get_class_key(source) in PIPELINE_CLASS_KEYS:
            steps = get_active_steps(source)
        elif get_class_key(source) == "sklearn.FeatureUnion":
            steps = source.transformer_list
        elif get_class_key(source) == "sklearn.FixedThresholdClassifier":
            steps = [("", vars(source).get("estimator_", source.estimator))]
        else:
            return source
        source = next((step for _, step in steps if not isinstance(step, str | None)), None)


def _count_custom_columns(transformer: Any, options: Options, example: Rows | None) -> int:
    column_count = len(options.columns) or (0 if example is None else example.data.shape[1])
    if not column_count:
        raise UnsupportedPreprocessingError(
            f"{type(transformer).__name__} does not record its columns (n_features_in_). "
            f"Name them with {format_option('columns')}, or show them with "
            f"{format_option('example')}."
        )
    return int(column_count)


def _restore_names(
    estimator: Any, stored_names: list[str], caller_names: Sequence[str]
) -> list[str]:
    """Return `stored_names`, with the caller's spaces restored where LightGBM replaced them."""
    exact_names = set(caller_names)
    names_by_rewritten = defaultdict(list)
    for name in caller_names:
        names_by_rewritten[name.replace(" ", "_")].append(name)
    original_names = []
    for name in stored_names:
        matches = [name] if name in exact_names else names_by_rewritten[name]
        if len(matches) > 1:
            raise InvalidDataError(
                f"The model's column {name!r} could be {matches[0]!r} or {matches[1]!r}. "
                "Remove one of them."
            )
        original_names.append(matches[0] if matches else name)
    if original_names != stored_names and any(
        get_class_key(nested).startswith(_NAME_REWRITING_PREFIXES)
        for nested in iter_nested_objects(estimator)
    ):
        return original_names
    return stored_names


def _find_string_columns(example: Rows, names: Sequence[str], naming: Naming) -> Iterator[int]:
    if example.layout == "sparse":
        return
    data = example.data.iloc if example.layout == "frame" else example.data
    for index, example_index in enumerate(example.find_column_indices(names, naming)):
        if example_index is None:
            continue
        values = data[:, example_index]
        if example.is_untyped:
            has_strings = has_non_numeric_strings(values)
        elif isinstance(values.dtype, pd.StringDtype | pd.CategoricalDtype):
            has_strings = any(isinstance(value, str) for value in values.unique())
        else:
            value_types = (
                set(map(type, np.asarray(values, object))) if values.dtype.kind in "OU" else ()
            )
            has_strings = any(issubclass(value_type, str) for value_type in value_types)
        if has_strings:
            yield index


def _resolve_names(
    stored_names: Sequence[str], names: Sequence[str], column_count: int, example: Rows | None
) -> tuple[Sequence[str], Naming]:
    """Return the column names and their origin. `names` is the `columns` option."""
    if stored_names:
        if names and list(names) != list(stored_names):
            raise InvalidOptionError(
                f"The model stores its own column names. Remove {format_option('columns')}."
            )
        return stored_names, "stored"
    if names and column_count and len(names) != column_count:
        raise InvalidOptionError(
            f"{format_option('columns')} gives {len(names)} names, "
            f"but the model has {column_count} columns."
        )
    error_class = InvalidOptionError if names else InvalidDataError
    if not names and example is not None and len(example.names) == column_count:
        names = example.names
    for name, count in Counter(names).items():
        if count > 1:
            raise error_class(f"Two columns are named {name!r}. Give each a unique name.")
    if names:
        return names, "given"
    return [f"x{index}" for index in range(column_count)], "numbered"
