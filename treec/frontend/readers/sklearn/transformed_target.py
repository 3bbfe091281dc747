"""The reader for TransformedTargetRegressor, which inverts a transform after the trees."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from treec.errors import UnsupportedModelError
from treec.frontend.builder import EstimatorOutputs
from treec.frontend.context import ReaderContext, check_supported_state
from treec.frontend.folding.transforms import SymbolicMatrix
from treec.frontend.readers.ensembles import build_constant_vector, round_to_dtype
from treec.frontend.readers.sklearn.interpolation import build_interpolation
from treec.frontend.readers.sklearn.normal_cdf import build_normal_cdf
from treec.frontend.registry import MODELS, PICKLE_ALLOWLIST, STEPS, get_class_key, register_reader
from treec.ir import Expr, expressions
from treec.ir.expressions import apply, constant, where
from treec.ir.floats import FLOAT32

_INVERSE_FUNCTIONS: dict[Any, Callable[[Expr], Expr]] = {
    None: lambda y: y,
    np.exp: lambda y: apply("exp", y),
    np.expm1: lambda y: apply("exp", y) - 1,
    np.exp2: lambda y: apply("exp", y * np.log(2)),
    np.sinh: lambda y: (apply("exp", y) - apply("exp", -y)) / 2,
    np.square: lambda y: y * y,
    np.negative: lambda y: -y,
    np.reciprocal: lambda y: constant(1) / y,
    special.exp10: lambda y: apply("exp", y * np.log(10)),
    special.expit: expressions.sigmoid,
}
PICKLE_ALLOWLIST["scipy.special._ufuncs"] = PICKLE_ALLOWLIST["scipy.special._special_ufuncs"] = (
    "exp10 expit"
)
_QUANTILE_BOUND = 1e-7  # a probability this close to 0 or 1 maps to the extreme quantile
_SCALERS = ("StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler")


@register_reader(MODELS, "sklearn", "TransformedTargetRegressor")
def read_transformed_target(
    estimator: Any, matrix: SymbolicMatrix, context: ReaderContext
) -> EstimatorOutputs:
    regressor_outputs = context.read_model(estimator.regressor_, matrix, "regressor_")
    if regressor_outputs.classes:
        raise UnsupportedModelError(
            f"The regressor, {type(estimator.regressor_).__name__}, is a classifier. "
            "Refit with a regressor."
        )
    dtype = regressor_outputs.metadata.dtype
    value = round_to_dtype(
        _invert_transformer(estimator.transformer_, regressor_outputs.prediction, dtype), dtype
    )
    outputs = EstimatorOutputs(value, raw=regressor_outputs.raw)
    return outputs.with_metadata(dtype=dtype, has_column_output=estimator._training_dim == 2)


def _invert_transformer(transformer: Any, y: Expr, dtype: np.dtype) -> Expr:
    """Return `transformer.inverse_transform(y)`, for predictions of `dtype`."""
    class_name = get_class_key(transformer).removeprefix("sklearn.")
    if get_class_key(transformer) in STEPS:
        check_supported_state(transformer)
    if class_name == "FunctionTransformer":
        function = transformer.inverse_func
        if function in _INVERSE_FUNCTIONS and not transformer.inv_kw_args:
            return _INVERSE_FUNCTIONS[function](y)
        supported_names = ", ".join(
            supported.__name__ for supported in _INVERSE_FUNCTIONS if supported
        )
        raise UnsupportedModelError(
            f"treec cannot compute the inverse_func, {getattr(function, '__name__', function)}. "
            f"Use one of {supported_names}, or compile regressor_ and apply the inverse yourself."
        )
    if class_name in _SCALERS:
        return _invert_scaler(transformer, class_name, y, dtype)
    if class_name == "Pipeline":
        for _, step in reversed(transformer.steps):
            if step not in (None, "passthrough"):
                y = round_to_dtype(_invert_transformer(step, y, dtype), dtype)
        return y
    if class_name == "PowerTransformer" and dtype != FLOAT32:
        y = _invert_transformer(transformer._scaler, y, dtype) if transformer.standardize else y
        invert = _invert_box_cox if transformer.method == "box-cox" else _invert_yeo_johnson
        return expressions.concat(
            [invert(y.slice(output, 1), power) for output, power in enumerate(transformer.lambdas_)]
        )
    if class_name == "QuantileTransformer":
        quantiles_by_output = transformer.quantiles_.T.astype(float)
        return expressions.concat(
            [
                _invert_quantiles(transformer, y.slice(output, 1), quantiles)
                for output, quantiles in enumerate(quantiles_by_output)
            ]
        )
    raise UnsupportedModelError(
        f"treec cannot invert the transformer, {class_name}, within the exactness guarantee. "
        "Compile regressor_, and apply the inverse yourself."
    )


def _invert_scaler(scaler: Any, class_name: str, y: Expr, dtype: np.dtype) -> Expr:
    if class_name == "MinMaxScaler":
        return round_to_dtype(
            y - build_constant_vector(scaler.min_), dtype
        ) / build_constant_vector(scaler.scale_)
    scale, center = scaler.scale_, getattr(scaler, "center_", None)
    if class_name == "StandardScaler":
        scale = scaler.scale_.astype(dtype) if scaler.with_std else None
        center = scaler.mean_.astype(dtype) if scaler.with_mean else None
    y = y if scale is None else round_to_dtype(y * build_constant_vector(scale), dtype)
    return y if center is None else y + build_constant_vector(center)


def _invert_quantiles(transformer: Any, y: Expr, quantiles: np.ndarray) -> Expr:
    if transformer.output_distribution == "uniform":
        return build_interpolation(y, transformer.references_, quantiles)
    probability = build_normal_cdf(y).with_name("share")
    interpolated = build_interpolation(probability, transformer.references_, quantiles)
    clipped_above = where(
        apply("greater", probability + _QUANTILE_BOUND, 1), quantiles[-1], interpolated
    )
    return where(apply("greater", _QUANTILE_BOUND, probability), quantiles[0], clipped_above)


def _invert_box_cox(y: Expr, power: float) -> Expr:
    if power == 0:
        return apply("exp", y)
    # Compute log1p(x), which keeps the precision that 1 + x loses for a small x.
    x = y * power
    x_plus_one = x + 1
    is_one = apply("equal", x_plus_one, 1)
    log1p = where(is_one, x, apply("log", x_plus_one) * (x / where(is_one, 1, x_plus_one - 1)))
    return apply("exp", log1p / power)


def _invert_yeo_johnson(y: Expr, power: float) -> Expr:
    def invert(magnitude: Expr, power: float) -> Expr:
        if abs(power) < np.spacing(1.0):
            return apply("exp", magnitude) - 1
        return apply("exp", apply("log", magnitude * power + 1) * (1 / power)) - 1

    is_nonnegative = apply("greater_equal", y, 0)
    return where(is_nonnegative, invert(y, power), constant(0) - invert(-y, 2 - power))
