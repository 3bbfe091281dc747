"""The reader for FunctionTransformer, with the numpy functions that are piecewise monotone."""

import reprlib
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from treec.data.schema import get_stacked_dtype, get_storage_dtypes, is_arrow_frame, is_list
from treec.errors import UnsupportedModelError
from treec.frontend.context import ReaderContext
from treec.frontend.folding.transforms import OBJECT, FeatureTransform, SymbolicMatrix, to_float64
from treec.frontend.readers.sklearn.compose import require_plain_float32
from treec.frontend.registry import PICKLE_ALLOWLIST, STEPS, register_reader
from treec.ir.floats import FLOAT32, FLOAT64, cast
from treec.ir.model import Layout

# IEEE 754 fixes these results. The last bits of the others depend on the math library.
_EXACT_FUNCTIONS = "absolute ceil fabs floor negative positive rint sign sqrt square trunc".split()
INEXACT_FUNCTIONS = "arcsinh arctan cbrt exp exp2 expm1 log log10 log1p log2 sinh tanh".split()
_SUPPORTED_KEYWORDS = {
    "around": {"decimals"},
    "clip": {"a_min", "a_max", "min", "max"},
    "nan_to_num": {"nan", "posinf", "neginf"},
    "round": {"decimals"},
}
SUPPORTED_FUNCTIONS = (*_EXACT_FUNCTIONS, *INEXACT_FUNCTIONS, *_SUPPORTED_KEYWORDS)
PICKLE_ALLOWLIST["numpy"] = PICKLE_ALLOWLIST["numpy._core._multiarray_umath"] = " ".join(
    [*SUPPORTED_FUNCTIONS, "reciprocal"]
)
_BREAKPOINTS = (-np.inf, -1, 0, np.inf)  # where any function changes direction or domain
_INT64 = np.dtype(np.int64)


@register_reader(STEPS, "sklearn", "FunctionTransformer")
def read_function_transformer(
    transformer: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> SymbolicMatrix:
    """Read a FunctionTransformer. A fitted "passthrough" is one with func=None."""
    if transformer.validate:
        context.builder.require_finite(matrix.transforms, allow_nan=False)
        layout: Layout = "sparse" if matrix.layout == "sparse" else "array"
        matrix = SymbolicMatrix.with_dtype(
            matrix.transforms, FLOAT64 if matrix.dtype == OBJECT else matrix.dtype, layout
        )
    if transformer.func is None:
        return matrix
    name, keywords = _get_supported_function_name(transformer), transformer.kw_args or {}
    if name == "nan_to_num" and matrix.layout != "sparse":  # it converts a DataFrame to an array
        context.builder.reads_by_position |= matrix.has_unchecked_labels
        matrix = SymbolicMatrix.with_dtype(matrix.transforms, matrix.query(get_stacked_dtype))
    elif matrix.query(is_arrow_frame) or matrix.query(is_list):  # every function converts these
        context.builder.reads_by_position |= (
            matrix.has_unchecked_labels and matrix.layout == "frame"
        )
        matrix = SymbolicMatrix.with_dtype(matrix.transforms, matrix.query(get_stacked_dtype))
    require_plain_float32(matrix, name)
    supports_sparse = name not in _SUPPORTED_KEYWORDS and hasattr(sparse.csr_array, name)
    if matrix.layout == "sparse" and not supports_sparse:
        raise UnsupportedModelError(
            f"treec cannot fold {name} over sparse input. Refit on dense input."
        )
    context.builder.mark_dtype_sensitive(matrix.transforms, fitted_on_float32=None)
    if name not in (
        *INEXACT_FUNCTIONS,
        "fabs",
        "rint",
        "sqrt",
    ):  # the others map integers to integers
        context.builder.mark_integer_sensitive(matrix.transforms)

    def compose_function(transform: FeatureTransform, dtype: np.dtype) -> FeatureTransform:
        precision = FLOAT32 if dtype == FLOAT32 else FLOAT64

        def call_function(values: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                return cast(
                    transformer.func(cast(to_float64(values), precision), **keywords), FLOAT64
                )

        if name in INEXACT_FUNCTIONS:
            return transform.compose_inexact(call_function, _BREAKPOINTS, precision)
        return transform.compose(call_function, _BREAKPOINTS)

    input_dtypes = matrix.query(get_storage_dtypes)
    output_dtype_by_input = {
        dtype: _get_output_dtype(name, dtype, matrix.layout) for dtype in set(input_dtypes)
    }
    dtypes = [output_dtype_by_input[dtype] for dtype in input_dtypes]
    transforms = list(map(compose_function, matrix.transforms, dtypes))
    context.builder.mark_sparsity_preserving(matrix, transforms)
    return matrix.with_columns(transforms, dtypes)


def find_function_name(function: Any) -> str | None:
    return next((name for name in SUPPORTED_FUNCTIONS if getattr(np, name) is function), None)


def _get_supported_function_name(transformer: Any) -> str:
    """Return the name of `func`, having checked that it and `kw_args` are supported."""
    name = find_function_name(transformer.func)
    if name is None:
        function_name = getattr(transformer.func, "__name__", transformer.func)
        raise UnsupportedModelError(
            f"treec cannot fold the function {function_name} in func. "
            "Refit without it or, if it is monotone in each column, declare it with treec.register."
        )
    for keyword, value in (transformer.kw_args or {}).items():
        if keyword not in _SUPPORTED_KEYWORDS.get(name, ()) or not isinstance(value, Real | None):
            raise UnsupportedModelError(
                f"treec cannot fold {name} with {keyword}={reprlib.repr(value)} in kw_args. "
                "Refit without it."
            )
    return name


def _get_output_dtype(name: str, dtype: np.dtype, layout: Layout) -> np.dtype:
    """Return the output dtype. Reject a `dtype` that can overflow, or computes unlike floats."""
    if dtype == OBJECT:
        is_supported, output_dtype = False, dtype
    elif name in _SUPPORTED_KEYWORDS:
        # pandas widens a float32 column or not, depending on the values in the batch.
        is_supported = dtype in (FLOAT64, _INT64) or (dtype == FLOAT32 and layout != "frame")
        output_dtype = dtype
    else:
        output_dtype = getattr(np, name)(np.ones(1, dtype)).dtype
        is_supported = output_dtype in (FLOAT32, FLOAT64) or (
            output_dtype == _INT64 and name != "square"
        )
    if not is_supported:
        raise UnsupportedModelError(
            f"treec cannot fold {name} over {dtype} values. Convert them to float64, and refit."
        )
    return output_dtype
