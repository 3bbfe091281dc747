"""Calls the reader of each estimator, after the checks that all readers need."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from treec.data.schema import (
    InputSchema,
    get_column_types,
    get_container,
    has_float32_extension_type,
)
from treec.errors import InvalidModelError, TreecError, UnsupportedModelError, summarize_error
from treec.frontend.builder import EstimatorOutputs, ModelBuilder
from treec.frontend.folding.transforms import FeatureTransform, SymbolicMatrix
from treec.frontend.known_options import check_options
from treec.frontend.private_imports import get_output_container
from treec.frontend.registry import (
    MODELS,
    REJECTION_ATTRIBUTE,
    STEPS,
    adapt_estimator,
    find_declaration,
    format_class_name,
    get_class_key,
    is_supported_model,
)

# These call one model, once. Any other estimator may pass the same memory to several members.
_SINGLE_MEMBER_SUFFIXES = ("Pipeline", "SearchCV", "FrozenEstimator", "TransformedTargetRegressor")
# Of the steps that can return a sparse matrix, these return CSC, and these keep the input's format.
_CSC_OUTPUT_STEPS = ("MissingIndicator", "QuantileTransformer", "SimpleImputer")
_FORMAT_PRESERVING_STEPS = ("Binarizer", "FunctionTransformer", "MaxAbsScaler", "RobustScaler")
# These store the feature names, but pass the frame to their members without validating it.
_DELEGATING_PREFIXES = (
    "Calibrated",
    "FixedThreshold",
    "GridSearch",
    "Halving",
    "MultiOutput",
    "OneVsRest",
    "RandomizedSearch",
    "Stacking",
    "TransformedTarget",
    "TunedThreshold",
    "Voting",
)
# These hold no fitted state of their own.
_STATELESS_CLASSES = {
    "imblearn.Pipeline",
    "sklearn.Binarizer",
    "sklearn.FeatureUnion",
    "sklearn.FixedThresholdClassifier",  # it may be given a fitted classifier
    "sklearn.FrozenEstimator",
    "sklearn.FunctionTransformer",
    "sklearn.Pipeline",
}

# Error → the estimator that caused it, and those that contain that estimator. They are not stored
# on the error, which would then need a picklable model to cross a process boundary.
_FAILED_ESTIMATORS: WeakKeyDictionary[TreecError, list[Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class ReaderContext:
    """A reader's position in the model, and the builder that it writes into."""

    builder: ModelBuilder
    step_path: tuple[str, ...] = ()
    # The columns whose memory another branch or ensemble member also reads.
    shared_transforms: frozenset[FeatureTransform] = frozenset()

    def read_model(
        self, estimator: Any, matrix: SymbolicMatrix, name: str = ""
    ) -> EstimatorOutputs:
        """Read a predictor whose input is `matrix`. `name`, if any, extends `step_path`."""
        estimator = adapt_estimator(estimator)
        class_key = get_class_key(estimator)
        with self._enter_step(name, estimator) as context:
            if class_key not in MODELS:
                raise _build_unsupported_model_error(estimator)
            _check_estimator(estimator, matrix)
            if not class_key.endswith(_SINGLE_MEMBER_SUFFIXES):
                context = replace(
                    context, shared_transforms=context.shared_transforms.union(matrix.transforms)
                )
            if matrix.has_unchecked_labels and class_key.startswith("catboost."):
                self.builder.findings.label_names = tuple(estimator.feature_names_ or ())
            if _has_label_check(estimator):
                matrix = replace(matrix, has_unchecked_labels=False)
            outputs = MODELS[class_key](estimator, matrix, context)
            self._end_step(matrix)
            return outputs

    def read_step(self, step: Any, matrix: SymbolicMatrix, name: str) -> SymbolicMatrix:
        """Read a transformer whose input is `matrix`, and return its output."""
        if step is None or (isinstance(step, str) and step == "passthrough"):
            return matrix
        with self._enter_step(name, step) as context:
            if getattr(step, "copy", True) is False and self.shared_transforms.intersection(
                matrix.transforms
            ):
                raise UnsupportedModelError(
                    "With copy=False, the step overwrites input that another branch or ensemble "
                    "member reads. Refit with copy=True."
                )
            if reader := find_declaration(step):
                output = reader(step, matrix, context)
            else:
                output = context._read_builtin_step(step, matrix)
            self._end_step(matrix)
            return output

    def _read_builtin_step(self, step: Any, matrix: SymbolicMatrix) -> SymbolicMatrix:
        class_key = get_class_key(step)
        if class_key not in STEPS:
            raise _build_unsupported_step_error(step)
        _check_estimator(step, matrix)
        if _has_label_check(step):
            matrix = replace(matrix, has_unchecked_labels=False)
        output = STEPS[class_key](step, matrix, self)
        keeps_csc = matrix.is_csc and class_key.endswith(_FORMAT_PRESERVING_STEPS)
        if output.layout == "sparse" and (keeps_csc or class_key.endswith(_CSC_OUTPUT_STEPS)):
            output = replace(output, is_csc=True)
        return _apply_set_output(step, output)

    def _end_step(self, matrix: SymbolicMatrix) -> None:
        self.builder.dependencies.end_step(transform.column for transform in matrix.transforms)

    @contextmanager
    def _enter_step(self, name: str, estimator: object) -> Iterator["ReaderContext"]:
        """Yield the context for `estimator`, and add its location to any error."""
        context = replace(self, step_path=(*self.step_path, name)) if name else self
        try:
            yield context
        except TreecError as error:
            _add_location(error, estimator, context.step_path)
            raise
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as cause:
            state_error = InvalidModelError(
                f"The fitted state is corrupt or incomplete ({summarize_error(cause)}). "
                "Fit and save the model again."
            )
            _add_location(state_error, estimator, context.step_path)
            raise state_error from cause


def format_location(estimator: object, step_path: tuple[str, ...]) -> str:
    """Return a phrase such as `PCA at 'prepare' > 'pca'`."""
    class_name = format_class_name(estimator)
    return f"{class_name} at {' > '.join(map(repr, step_path))}" if step_path else class_name


def is_error_source(estimator: object, error: TreecError) -> bool:
    """Return whether `error` was raised while reading `estimator`, or an estimator inside it."""
    return any(estimator is failed for failed in _FAILED_ESTIMATORS.get(error, ()))


def _add_location(error: TreecError, estimator: object, step_path: tuple[str, ...]) -> None:
    if error.step_path is None:  # only the innermost estimator names itself
        error.args = (f"Cannot compile {format_location(estimator, step_path)}. {error}",)
        error.step_path = step_path
    _FAILED_ESTIMATORS.setdefault(error, []).append(estimator)


def _build_unsupported_model_error(source: Any) -> TreecError:
    if isinstance(source, dict | list | tuple):
        items = source.items() if isinstance(source, dict) else enumerate(source)
        for key, value in items:
            if is_supported_model(value):
                return InvalidModelError(
                    f"The container holds a model at [{key!r}]. Save that model alone, with its "
                    "preprocessing steps if it has any."
                )
    error_class = UnsupportedModelError if hasattr(type(source), "fit") else InvalidModelError
    return error_class(
        "The object is not a tree model that treec reads. Use one of those in docs/models.md."
    )


def _build_unsupported_step_error(step: Any) -> UnsupportedModelError:
    if get_class_key(step).startswith("sklearn."):
        hint = "Refit without it."
    else:
        hint = (
            "If it is monotone in each column or maps categories, declare it with treec.register."
        )
    return UnsupportedModelError(f"treec cannot fold this step into the splits. {hint}")


def _apply_set_output(step: Any, output: SymbolicMatrix) -> SymbolicMatrix:
    container: Any = get_output_container(step)
    if container == "default" or output.query(get_container) == container:
        return output
    if output.query(has_float32_extension_type):
        raise UnsupportedModelError(
            f"set_output(transform={container!r}) converts float32 columns from another data frame "
            "library. Convert them to float64, or pass the kind of frame that set_output names."
        )
    # Only the query's result matters to later steps, and the log must hold it.
    output.query(get_column_types)
    schema = InputSchema(container, tuple(output.dtypes))
    return replace(output, layout="frame", source_schema=schema, dependencies=None)


def _has_label_check(estimator: Any) -> bool:
    """Return whether scikit-learn rejects or reorders a frame whose labels differ from training."""
    class_key = get_class_key(estimator)
    if not class_key.startswith("sklearn.") or "feature_names_in_" not in vars(estimator):
        return False
    if class_key == "sklearn.FunctionTransformer":
        return bool(estimator.validate)
    return not type(estimator).__name__.startswith(_DELEGATING_PREFIXES)


def is_fitted(estimator: Any) -> bool:
    if get_class_key(estimator) in _STATELESS_CLASSES:
        return True
    if hasattr(type(estimator), "__sklearn_is_fitted__"):
        return bool(estimator.__sklearn_is_fitted__())
    return any(name.endswith("_") for name in getattr(estimator, "__dict__", ()))


def check_supported_state(estimator: Any) -> None:
    """Reject an estimator that loading could not migrate, or that sets an unknown option."""
    if REJECTION_ATTRIBUTE in vars(estimator):
        raise UnsupportedModelError(vars(estimator)[REJECTION_ATTRIBUTE])
    if get_class_key(estimator).startswith(("sklearn.", "imblearn.")):
        check_options(estimator)


def _check_estimator(estimator: Any, matrix: SymbolicMatrix) -> None:
    """Check that `estimator` is supported, unmodified, and fitted on the columns of `matrix`."""
    check_supported_state(estimator)
    for name in vars(estimator):
        if callable(getattr(type(estimator), name, None)):
            raise UnsupportedModelError(
                f"The method {name} was replaced on this instance. Compile the unmodified object."
            )
    if get_class_key(estimator) in _STATELESS_CLASSES:
        return
    if not is_fitted(estimator):
        raise InvalidModelError("The estimator is not fitted. Call fit first.")
    if getattr(estimator, "n_features_in_", len(matrix)) != len(matrix):
        raise InvalidModelError(
            f"The estimator was fitted on {estimator.n_features_in_} columns (n_features_in_), but "
            f"receives {len(matrix)}. Fit all steps of the pipeline together."
        )
