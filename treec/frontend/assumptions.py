"""What the front end assumed about the input, and what it could not safely assume."""

from collections.abc import Collection, Iterator

from treec.frontend.builder import ModelBuilder
from treec.frontend.schema import InputSpec
from treec.ir import Model
from treec.ir.floats import FLOAT32, FLOAT64
from treec.options import Options
from treec.utils.option_names import format_option

_MAX_LISTED_COLUMNS = 20


def get_missing_sentinel(options: Options) -> float | None:
    """Return the number that `options.missing` declares to be missing, unless it is NaN."""
    is_nan = options.missing != options.missing
    return None if is_nan else options.missing


def list_assumptions(
    model: Model, inputs: InputSpec, builder: ModelBuilder, options: Options
) -> Iterator[str]:
    """Yield each assumption with the columns that it affects. They go into generated files."""
    numeric_columns = {index for index in model.used_columns if not model.columns[index].is_string}
    assumed_columns = [
        index
        for index in builder.findings.dtype_sensitive_columns & numeric_columns
        if inputs.explicit_dtypes[index] is None
    ]
    for dtype in (FLOAT32, FLOAT64):
        columns = [index for index in assumed_columns if inputs.inferred_dtypes[index] == dtype]
        if columns:
            yield (
                f"The dtype is taken to be {dtype} in {_format_columns(model, columns)}. "
                "Predictions can differ in another dtype; set it with --input-dtype or --example."
            )
    columns = list(builder.zero_sensitive_columns & numeric_columns)
    if columns:
        yield (
            f"Zero is taken for a value in {_format_columns(model, columns)}. If the model was "
            "fitted on a sparse matrix, add --missing 0."
        )
    if get_missing_sentinel(options) is not None:
        yield f"In numeric columns, {options.missing!r} is a missing value."
    yield from builder.assumptions


def list_ambiguities(model: Model, inputs: InputSpec, builder: ModelBuilder) -> Iterator[str]:
    """Yield an error message for each fact that only an option can determine."""
    candidates = builder.likely_float32_columns - builder.string_columns
    columns = [index for index in candidates if inputs.is_assumed_float64(index)]
    if columns:
        yield (
            f"A StandardScaler was fitted on float32 values in {_format_columns(model, columns)}, "
            "and it rounds float32 and float64 input differently. Give a few rows in the dtypes "
            f"that you will predict on with {format_option('example')}, or choose "
            f"{format_option('input_dtype', 'float32')} or "
            f"{format_option('input_dtype', 'float64')}."
        )
    yield from builder.ambiguities


def _format_columns(model: Model, indices: Collection[int]) -> str:
    names = [repr(model.names[index]) for index in sorted(indices)[:_MAX_LISTED_COLUMNS]]
    noun = "columns" if len(indices) > 1 else "column"
    suffix = f" and {len(indices) - len(names):,} more" if len(indices) > len(names) else ""
    return f"{noun} {', '.join(names)}{suffix}"
