"""The front end's entry point: read a fitted estimator, fold its preprocessing, build the IR."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from treec.data.dependencies import Sensitivity, compute_schema_key
from treec.data.rows import Rows
from treec.data.schema import InputSchema, get_storage_dtypes, is_categorical
from treec.errors import UnsupportedModelError
from treec.frontend.assumptions import get_missing_sentinel, list_ambiguities, list_assumptions
from treec.frontend.builder import EstimatorOutputs, ExampleRows, ModelBuilder
from treec.frontend.context import ReaderContext
from treec.frontend.fold import fold_preprocessing
from treec.frontend.folding.transforms import FeatureTransform, SymbolicMatrix
from treec.frontend.libraries import find_library_versions
from treec.frontend.registry import import_readers
from treec.frontend.schema import InputSpec
from treec.frontend.skl2onnx_inputs import match_skl2onnx_inputs
from treec.ir import Column, Model, expressions
from treec.ir.floats import FLOAT32, cast
from treec.ir.model import EstimatorMetadata
from treec.options import Options, check_choice

import_readers()


def read_estimator(source: Any, options: Options) -> tuple[Model, Callable[[Any], Any] | None]:
    """Return the IR of `source`, and its method for the raw score if it has one."""
    if options.example is not None:
        options = replace(options, example=Rows.from_data(options.example, options.table_options))
    assumed_inputs = InputSpec.from_estimator(source, options)
    builder, outputs = _run_readers(source, assumed_inputs, options)
    # A booster does not read a matrix as it would a frame, whatever it was fitted on.
    is_booster_matrix = builder.has_matrix_example and builder.dtype_dependent_columns
    layout = options.example.layout if is_booster_matrix else assumed_inputs.layout
    inputs = replace(assumed_inputs, layout=layout).with_findings(builder)
    if _compute_reader_key(inputs) != _compute_reader_key(assumed_inputs):
        builder, outputs = _run_readers(source, inputs, options)
    model = _build_model(source, builder, outputs, inputs, options)
    model = replace(
        model,
        assumptions=tuple(list_assumptions(model, inputs, builder, options)),
        ambiguities=tuple(list_ambiguities(model, inputs, builder)),
    )
    _check_strings(model)
    if options.skl2onnx_io:
        model = match_skl2onnx_inputs(model, source, inputs, options.example)
    return model, outputs.predict_raw


def _compute_reader_key(inputs: InputSpec) -> tuple[Any, ...]:
    """Return the parts of `inputs` on which the readers' result depends."""
    return inputs.layout, inputs.dtypes, repr(inputs.schema)


def _run_readers(
    source: Any, inputs: InputSpec, options: Options
) -> tuple[ModelBuilder, EstimatorOutputs]:
    builder = ModelBuilder(
        example_category_columns=_find_category_columns(inputs, options),
        has_stored_names=inputs.naming == "stored",
        has_missing_option=options.missing is not None,
    )
    matrix = inputs.build_matrix(builder.dependencies)
    if options.example is not None:
        _attach_example(builder, options.example, inputs)
    sentinel = get_missing_sentinel(options)
    if sentinel is not None:
        matrix = _mask_sentinel(matrix, sentinel, builder)
    outputs = ReaderContext(builder).read_model(source, matrix)
    if builder.integer_columns:  # CatBoost's integer categories, which it also accepts as strings
        matrix.take(sorted(builder.integer_columns)).query(get_storage_dtypes)
    return builder, outputs


def _find_category_columns(inputs: InputSpec, options: Options) -> frozenset[int]:
    if options.category_columns:
        names = [check_choice("column", name, inputs.names) for name in options.category_columns]
        return frozenset(map(list(inputs.names).index, names))
    categorical = (index for index, dtype in inputs.column_types.items() if is_categorical(dtype))
    return inputs.string_columns.union(categorical)


def _attach_example(builder: ModelBuilder, example: Rows, inputs: InputSpec) -> None:
    find_indices = cache(partial(example.find_column_indices, inputs.names, inputs.naming))
    builder.example_rows = ExampleRows(
        is_empty=len(example) == 0,
        get_column_values=lambda column: example.get_first_values(find_indices()[column]),
    )

    def get_example_values(column: int) -> list[Any]:
        values = example.get_unique_values(find_indices()[column])
        if (more := example.more_values) is not None:
            index = more.find_column_indices(inputs.names, inputs.naming)[column]
            values += more.get_unique_values(index)
        return values

    builder.get_example_values = get_example_values
    builder.has_typed_example = len(example) > 0 and not example.is_untyped
    builder.has_matrix_example = example.layout != "frame" and not inputs.string_columns


def _mask_sentinel(
    matrix: SymbolicMatrix, sentinel: float, builder: ModelBuilder
) -> SymbolicMatrix:
    """Return `matrix` with NaN wherever it equals `sentinel`, rounded to the column's dtype."""
    float32_sentinel = float(cast(sentinel, FLOAT32))
    if float32_sentinel != sentinel:
        builder.dependencies.mark_sensitive(range(len(matrix)), Sensitivity.PRECISION)
    dtypes = matrix.query(get_storage_dtypes)
    builder.dependencies.end_step(())
    transforms = [
        _mask_value(transform, float32_sentinel if dtype == FLOAT32 else sentinel)
        for transform, dtype in zip(matrix.transforms, dtypes, strict=True)
    ]
    return replace(matrix, transforms=transforms)


def _mask_value(transform: FeatureTransform, value: float) -> FeatureTransform:
    return transform.compose(lambda values: np.where(values == value, np.nan, values), (value,))


def _build_model(
    source: Any,
    builder: ModelBuilder,
    outputs: EstimatorOutputs,
    inputs: InputSpec,
    options: Options,
) -> Model:
    null_markers = inputs.find_null_markers(options.example, builder)
    folded = fold_preprocessing(builder, inputs.build_columns(builder, null_markers), null_markers)
    # Each ensemble read its own accumulators. Make those slices of one shared vector.
    accumulators = expressions.read_accumulators(len(folded.forest.base_score))
    prediction, raw, proba = expressions.rewrite_nodes(
        [outputs.prediction, outputs.raw, outputs.proba or outputs.raw],
        lambda node: (
            accumulators.slice(node.start, node.width) if node.op == "accumulators" else node
        ),
    )
    return Model(
        folded.columns,
        folded.conditions,
        folded.forest,
        prediction,
        raw,
        proba if outputs.proba else None,
        tuple(labels.copy() for labels in outputs.classes),
        description=_format_description(builder),
        layout=inputs.layout,
        naming=inputs.naming,
        metadata=_build_metadata(outputs.metadata, builder, inputs, folded.columns, options),
        key_components=folded.key_components,
        derived_features=folded.derived_features,
        libraries=find_library_versions(source, builder.estimator_names),
    )


def _format_description(builder: ModelBuilder) -> str:
    tree_count = sum(len(ensemble.node_counts) for ensemble in builder.ensembles)
    class_name = builder.estimator_names[0] if len(builder.estimator_names) == 1 else "Ensemble"
    noun = "tree" if tree_count == 1 else "trees"
    return f"{class_name} with {tree_count:,} {noun}"


def _build_metadata(
    metadata: EstimatorMetadata,
    builder: ModelBuilder,
    inputs: InputSpec,
    columns: Sequence[Column],
    options: Options,
) -> EstimatorMetadata:
    reads_by_position = builder.reads_by_position or inputs.naming == "given"
    return replace(
        metadata,
        missing=get_missing_sentinel(options),
        categories=builder.categories,
        dtype_dependent_columns=frozenset(builder.dtype_dependent_columns - builder.string_columns),
        implicit_zero_is_missing=builder.implicit_zero_is_missing,
        requires_csr_matrix=builder.requires_csr_matrix,
        schema=_build_reference_schema(inputs, columns),
        schema_queries=builder.dependencies.queries,
        schema_key=compute_schema_key(builder.dependencies.queries, inputs.schema),
        reads_by_position=reads_by_position and not options.columns,
        assumed_float64=frozenset(filter(inputs.is_assumed_float64, range(len(columns)))),
        order_sensitive=frozenset(builder.order_sensitive),
        has_custom_step=builder.findings.has_custom_step,
        label_names=builder.findings.label_names,
    )


def _build_reference_schema(inputs: InputSpec, columns: Sequence[Column]) -> InputSchema:
    """Return the schema for probe rows, in which a reader may have required another dtype."""
    column_types = (
        column_type if column.dtype == dtype else column.dtype
        for column, dtype, column_type in zip(
            columns, inputs.dtypes, inputs.schema.column_types, strict=True
        )
    )
    return inputs.schema._replace(column_types=tuple(column_types))


def _check_strings(model: Model) -> None:
    """Reject a NUL character or an unpaired surrogate, which no target can represent."""
    strings = []
    for column in model.columns:
        strings += [column.name, *(column.categories or ())]
    strings += [label for labels in model.classes for label in labels if isinstance(label, str)]
    for string in strings:
        if "\0" in string or string.encode(errors="replace").decode() != string:
            raise UnsupportedModelError(
                f"{string!r} is not valid text: it contains a NUL character or an unpaired "
                "surrogate. Clean the training data, and refit."
            )
