"""The root of the IR: a model's raw columns, its trees and its output expressions.

The "source model" is the fitted estimator from which the IR was read.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from treec.ir.conditions import ALL_VALUES, IntervalSet, SplitConditions
from treec.ir.expressions import Expr
from treec.ir.features import KeyComponent, LookupFeature
from treec.ir.floats import FLOAT32, FLOAT64
from treec.ir.forest import Forest
from treec.ir.hashing import HASH_FUNCTIONS, HashFunction

Layout = Literal["frame", "array", "sparse"]
# Column names are stored in the model, passed by the user, or generated as x0, x1 and so on.
Naming = Literal["stored", "given", "numbered"]
Output = Literal["prediction", "proba", "raw"]
NullMarker = Literal["NaN", "None", "pd.NA"]


@dataclass(frozen=True)
class Column:
    """A raw input column, before any preprocessing.

    Every feature value in the IR is a float, and a missing value is NaN. A string is represented by
    its code: its index in `categories`, or `len(categories)` for an unknown category.

    Attributes:
        name: The column name.
        dtype: The dtype in which the source model receives the column.
        categories: The sorted categories of a string column, or None for a numeric column.
        valid_range: The accepted values. The source model rejects a row with any other value.
        null_marker: The object that the source model receives for a missing value.
        other_nulls: For each other marker that the source model treats differently, the feature
            value that gives the same predictions, or None if there is no such value.
        hash_name: A key of `HASH_FUNCTIONS`, if the model identifies categories by hash. Any string
            with a category's hash then counts as that category.
        unnamed_count: The number of categories that are synthetic strings with the correct hash.
        is_code: Whether the column holds category codes whose categories the model does not store.
        is_stripped: Whether the model was fitted on a table file's strings with their surrounding
            whitespace removed.
    """

    name: str
    dtype: np.dtype
    categories: tuple[str, ...] | None = None
    valid_range: IntervalSet = ALL_VALUES
    null_marker: NullMarker = "NaN"
    other_nulls: tuple[tuple[NullMarker, float | None], ...] = ()
    hash_name: str | None = None
    unnamed_count: int = 0
    is_code: bool = False
    is_stripped: bool = False

    @property
    def is_string(self) -> bool:
        return self.categories is not None

    @property
    def hash_function(self) -> HashFunction | None:
        return None if self.hash_name is None else HASH_FUNCTIONS[self.hash_name]

    @property
    def precision(self) -> np.dtype:
        """The float dtype in which the column's values are compared."""
        return FLOAT32 if self.dtype == FLOAT32 else FLOAT64

    @cached_property
    def codes(self) -> dict[str, int]:
        """The code of each category."""
        return {category: code for code, category in enumerate(self.categories or ())}

    @cached_property
    def hash_codes(self) -> dict[int, int]:
        """The code of each category, keyed by its hash. Empty unless the column is hashed."""
        if self.hash_function is None:
            return {}
        return {
            self.hash_function.hash_category(category): code
            for category, code in self.codes.items()
        }

    def get_code(self, value: Any) -> int:
        """Return the code of a non-missing value of a string column."""
        if self.hash_function is None or value in self.codes:
            return self.codes.get(value, len(self.codes))
        return self.hash_codes.get(self.hash_function.hash_category(value), len(self.codes))

    def __contains__(self, value: object) -> bool:
        return self.get_code(value) < len(self.codes)

    @cached_property
    def unknown_category(self) -> str:
        """A string that matches none of the categories."""
        candidate = "unseen"
        while candidate in self:
            candidate += "?"
        return candidate


@dataclass(frozen=True)
class EstimatorMetadata:
    """The source model's input and output conventions. `native` and `verify` use them; targets
    do not.

    Attributes:
        dtype: The dtype of the source model's scores.
        leaf_shape: The shape in which it returns the leaf indices of one row.
        has_column_output: Whether a single-output prediction has the shape (n, 1).
        is_multilabel: Whether it returns only the positive-class probability of each output.
        offset: The value that its decision function subtracts from the raw score.
        missing: An input value that is replaced with NaN before the source model is called.
        categories: The pandas categories of each categorical column, by column index.
        dtype_dependent_columns: The columns that it treats as categorical or not by their dtype.
        implicit_zero_is_missing: Whether an entry that a sparse matrix does not store is a missing
            value. A stored zero is still an ordinary value.
        requires_csr_matrix: Whether it sums differently for a sparse class other than csr_matrix.
        schema: The `InputSchema` for which the model was read.
        schema_queries: The queries about that schema on which the predictions depend.
        schema_key: The results of those queries.
        assumed_float64: The columns that are assumed to be float64, for lack of evidence.
        order_sensitive: The columns whose input category codes it compares with its `missing`
            parameter, so that the order of the input's categories matters.
        has_custom_step: Whether it runs a custom transformer that the user declared.
        reads_by_position: Whether it ignores a frame's column labels.
        label_names: The names that it matches to a frame's labels of any type, through `str()`.
    """

    dtype: np.dtype = FLOAT64
    leaf_shape: tuple[int, ...] = ()
    has_column_output: bool = False
    is_multilabel: bool = False
    offset: float = 0.0
    missing: float | None = None
    categories: Mapping[int, Any] = field(default_factory=dict)
    dtype_dependent_columns: frozenset[int] = frozenset()
    implicit_zero_is_missing: bool = False
    requires_csr_matrix: bool = False
    schema: Any = None
    schema_queries: Mapping[Any, Any] = field(default_factory=dict)
    schema_key: Any = None
    assumed_float64: frozenset[int] = frozenset()
    order_sensitive: frozenset[int] = frozenset()
    has_custom_step: bool = False
    reads_by_position: bool = False
    label_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Model:
    """A tree model with its preprocessing folded into the split conditions.

    Attributes:
        columns: The raw input columns, in input order.
        conditions: The split conditions, which the nodes of `forest` refer to by index.
        forest: The trees, and the accumulators to which their leaves are added.
        prediction: Per output, the predicted value or the index of the predicted class.
        raw: The raw score, before the link function.
        proba: The class probabilities of all outputs, concatenated, or None if there are none.
        classes: Per output, the class labels. Empty for a regressor.
        description: A short description of the source model.
        layout: The container in which the source model receives its rows.
        naming: The origin of the column names.
        metadata: The source model's input and output conventions.
        assumptions: Messages for the assumptions that can change predictions.
        ambiguities: Error messages for facts that neither the model nor the options determine, and
            that have no safe default. A model with ambiguities must not predict.
        key_components: The components from which the keys of `derived_features` are built.
        derived_features: Features that are computed from raw columns by table lookup. `conditions`
            numbers them after the raw columns.
        libraries: The name and version of each library whose predictions the model reproduces.
    """

    columns: tuple[Column, ...]
    conditions: SplitConditions
    forest: Forest
    prediction: Expr
    raw: Expr
    proba: Expr | None
    classes: tuple[np.ndarray, ...]
    description: str
    layout: Layout
    naming: Naming
    metadata: EstimatorMetadata
    assumptions: tuple[str, ...] = ()
    ambiguities: tuple[str, ...] = ()
    key_components: tuple[KeyComponent, ...] = ()
    derived_features: tuple[LookupFeature, ...] = ()
    libraries: tuple[tuple[str, str | None], ...] = ()

    @property
    def outputs(self) -> dict[Output, Expr]:
        """The expression of each output that the model has."""
        if self.proba is None:
            return {"prediction": self.prediction, "raw": self.raw}
        return {"prediction": self.prediction, "proba": self.proba, "raw": self.raw}

    @cached_property
    def names(self) -> list[str]:
        """The column names."""
        return [column.name for column in self.columns]

    @cached_property
    def checked_columns(self) -> list[int]:
        """The indices of the columns that reject some value."""
        return [i for i, column in enumerate(self.columns) if column.valid_range != ALL_VALUES]

    @cached_property
    def used_columns(self) -> list[int]:
        """The indices of the columns that can affect the result. A caller may omit the others."""
        condition_counts = np.bincount(self.conditions.column)[: len(self.columns)]
        split_columns = np.flatnonzero(condition_counts).tolist()
        key_columns = [component.column for component in self.key_components]
        return sorted({*split_columns, *self.checked_columns, *key_columns})

    @cached_property
    def with_derived_features(self) -> "Model":
        """The model with its derived features as ordinary columns, after the raw columns."""
        if not self.derived_features:
            return self
        derived_columns = [
            Column(feature.name, self.precision) for feature in self.derived_features
        ]
        return replace(
            self, columns=(*self.columns, *derived_columns), key_components=(), derived_features=()
        )

    @cached_property
    def precision(self) -> np.dtype:
        """The narrowest float dtype that holds every feature value of a row."""
        used_columns = [self.columns[index] for index in self.used_columns]
        precisions = {column.precision for column in used_columns if not column.is_string}
        if not precisions:
            precisions = {column.precision for column in self.columns if not column.is_string}
        return FLOAT32 if precisions == {FLOAT32} else FLOAT64
