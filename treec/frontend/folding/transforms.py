"""Feature transforms: what a pipeline computes from one raw column, as a callable.

A reader does not copy a step's arithmetic. It wraps the step in a `FeatureTransform`, and folding
calls the transform to find the raw values at which a split changes sides.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from treec.data.dependencies import SchemaDependencies, SchemaQuery
from treec.data.schema import DEFAULT_CONTAINERS, InputSchema, get_common_dtype, get_float_dtype
from treec.errors import UnsupportedModelError
from treec.ir.floats import FLOAT64
from treec.ir.model import Layout

OBJECT = np.dtype(object)
MAX_ERROR_ULPS = 64  # math libraries stay within 4 ULPs, and a step may chain a few calls

Result = TypeVar("Result")

# Numbers are passed as float64, even when they hold float32 values, and strings as objects.
ColumnFunction = Callable[[np.ndarray], np.ndarray]


class UnsupportedPreprocessingError(UnsupportedModelError):
    """The preprocessing cannot be folded, so the final estimator alone may still compile.

    This error can arise outside any reader, as when folding calls a transform. It then has no
    `step_path`.
    """


@dataclass(frozen=True, eq=False)
class FeatureTransform:
    """A function of one raw column, applied to the output of `parent`.

    `function` must be monotone, in either direction, between any two adjacent `breakpoints`.
    """

    column: int
    parent: "FeatureTransform | None" = None  # None for the raw column itself
    function: ColumnFunction = np.asarray
    # The parent's values that `function` treats specially: numbers, strings or None.
    breakpoints: Sequence[Any] = ()
    # Rounding may keep `function` from being monotone, by this fraction of its value.
    relative_error: float = 0.0
    name: str = ""  # the column's name in a DataFrame, if known
    has_strings: bool = False  # this raw column is known to hold strings
    # If set, `function` returns 1 for these values of the parent, and 0 for all others.
    indicator_values: np.ndarray | None = None

    def compose(
        self, function: ColumnFunction, breakpoints: Sequence[Any] = ()
    ) -> "FeatureTransform":
        """Return the transform that applies `function` to this transform's output."""
        return FeatureTransform(self.column, self, function, breakpoints)

    def compose_inexact(
        self, function: ColumnFunction, breakpoints: Sequence[Any], dtype: np.dtype
    ) -> "FeatureTransform":
        """Compose with a function, such as a logarithm, that has rounding errors in `dtype`."""
        relative_error = MAX_ERROR_ULPS * float(np.finfo(dtype).eps)
        return FeatureTransform(self.column, self, function, breakpoints, relative_error)

    def compose_indicator(self, indicator_values: np.ndarray) -> "FeatureTransform":
        """Return a transform that is 1 where this one is in `indicator_values`, and 0 elsewhere.

        This transform must be constant between breakpoints.
        """

        def compute_indicator(values: np.ndarray) -> np.ndarray:
            if len(indicator_values) == 1:
                return (values == indicator_values).astype(FLOAT64)
            return np.isin(values, indicator_values).astype(FLOAT64)

        return FeatureTransform(
            self.column, self, compute_indicator, indicator_values=indicator_values
        )

    @cached_property
    def indicator(self) -> "FeatureTransform | None":
        """The first transform in the chain that `compose_indicator` created."""
        if self.parent is not None and self.parent.indicator is not None:
            return self.parent.indicator
        return None if self.indicator_values is None else self

    def get_chain(self) -> list["FeatureTransform"]:
        """Return the transforms from the raw column to this one."""
        chain = [self]
        while chain[-1].parent is not None:
            chain.append(chain[-1].parent)
        return chain[::-1]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        for transform in self.get_chain():
            values = transform.function(values)
        return values


class BucketTransform(NamedTuple):
    """One component of a lookup key: a transform that returns an index below `bucket_count`."""

    transform: FeatureTransform  # constant between breakpoints, if `bucket_count` exceeds 2
    bucket_count: int


@dataclass(frozen=True, eq=False, kw_only=True)
class LookupTransform(FeatureTransform):
    """An integer feature that is looked up by bucket indices, which may read several columns."""

    column: int = -1
    title: str
    components: Sequence[BucketTransform]
    entries: np.ndarray  # a row of bucket indices for each of `values`
    values: np.ndarray
    default: int


@dataclass(frozen=True)
class SymbolicMatrix:
    """The matrix that one step passes to the next: a transform and a dtype for each column."""

    transforms: Sequence[FeatureTransform]
    dtypes: Sequence[np.dtype]
    layout: Layout
    is_csc: bool = False  # the matrix is sparse, and stored column by column
    source_schema: InputSchema | None = None  # if `dtypes` and `layout` do not describe it fully
    dependencies: SchemaDependencies | None = None  # while it is still the caller's container
    has_unchecked_labels: bool = False  # no step has compared its labels with the training labels

    @staticmethod
    def with_dtype(
        transforms: Sequence[FeatureTransform], dtype: Any, layout: Layout = "array"
    ) -> "SymbolicMatrix":
        return SymbolicMatrix(transforms, [np.dtype(dtype)] * len(transforms), layout)

    def __len__(self) -> int:
        return len(self.transforms)

    def take(self, indices: Sequence[int]) -> "SymbolicMatrix":
        """Return the matrix of the columns at `indices`."""
        return replace(
            self,
            transforms=[self.transforms[index] for index in indices],
            dtypes=[self.dtypes[index] for index in indices],
            source_schema=self.source_schema and self.source_schema.select(indices),
            has_unchecked_labels=False,
        )

    def with_columns(
        self, transforms: Sequence[FeatureTransform], dtypes: Sequence[np.dtype]
    ) -> "SymbolicMatrix":
        """Return the result of an elementwise operation, which keeps the container."""
        schema = InputSchema(self._get_schema().container, tuple(dtypes))
        return replace(
            self, transforms=transforms, dtypes=dtypes, source_schema=schema, dependencies=None
        )

    def query(self, function: Callable[[InputSchema], Result]) -> Result:
        """Apply a function of `treec.data.schema`, and log that the model depends on its result."""
        if self.dependencies is not None:
            columns = tuple(transform.column for transform in self.transforms)
            self.dependencies.add_query(SchemaQuery(function, columns))
        return function(self._get_schema())

    def _get_schema(self) -> InputSchema:
        if self.source_schema is not None:
            return self.source_schema
        container = "csc" if self.is_csc else DEFAULT_CONTAINERS[self.layout]
        return InputSchema(container, tuple(self.dtypes))

    @property
    def dtype(self) -> np.dtype:
        """The common dtype of all columns, once scikit-learn has validated the matrix."""
        return self.query(get_common_dtype)

    @property
    def float_dtype(self) -> np.dtype:
        """The dtype in which a step that preserves float32 computes."""
        dtype = self.query(get_float_dtype)
        if dtype == np.float16:
            raise UnsupportedModelError(
                "The step would compute in float16. Use float32 or float64, and refit."
            )
        return dtype


def to_float64(values: np.ndarray) -> np.ndarray:
    """Return `values` as a numeric step sees them: None becomes NaN."""
    if values.dtype == OBJECT and any(isinstance(value, str) for value in values):
        raise UnsupportedPreprocessingError(
            "The column's strings reach a numeric step. Encode the column in every branch."
        )
    return values.astype(FLOAT64, copy=False)


def is_nan(values: np.ndarray) -> np.ndarray:
    """Return the mask of NaN values. Unlike `np.isnan`, this accepts object arrays."""
    return np.asarray(values != values, dtype=bool)
