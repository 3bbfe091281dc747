"""What readers write into: trees whose splits still test transforms, and the input checks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treec.data.dependencies import SchemaDependencies, Sensitivity
from treec.errors import InvalidModelError
from treec.frontend.folding.transforms import FeatureTransform, SymbolicMatrix, to_float64
from treec.frontend.tree_arrays import TreeArrays
from treec.ir import Expr, expressions
from treec.ir.floats import FLOAT32, invert_float32_cast
from treec.ir.forest import LEAF
from treec.ir.hashing import HashFunction
from treec.ir.model import EstimatorMetadata

MAX_FLOAT64 = float(np.finfo(np.float64).max)
MAX_FLOAT32 = float(invert_float32_cast(np.array([np.finfo(FLOAT32).max]))[0])


@dataclass(frozen=True)
class EstimatorOutputs:
    """The outputs that an estimator computes from its trees' accumulators."""

    prediction: Expr
    raw: Expr
    proba: Expr | None = None
    classes: tuple[np.ndarray, ...] = ()
    metadata: EstimatorMetadata = field(default_factory=EstimatorMetadata)
    predict_raw: Callable[[Any], Any] | None = None  # the estimator's method for the raw score

    def with_metadata(self, **changes: Any) -> "EstimatorOutputs":
        return replace(self, metadata=replace(self.metadata, **changes))


@dataclass(frozen=True)
class ExampleRows:
    """The first rows of the example, on which custom transformers are probed."""

    is_empty: bool = True  # also if there is no example
    get_column_values: Callable[[int], list[Any]] = lambda column: []


@dataclass
class StepFindings:
    """What the fitted steps show about the input. Columns are raw column indices."""

    float32_columns: set[int] = field(default_factory=set)  # a step was fitted on float32
    dtype_sensitive_columns: set[int] = field(default_factory=set)  # outputs differ in float32
    # As in EstimatorMetadata:
    has_custom_step: bool = False
    label_names: tuple[str, ...] = ()


@dataclass
class ModelBuilder:
    """Collects what the readers find. Every `set[int]` holds raw column indices."""

    # The trees. Their output offsets index `base_score`, and their features index `features`.
    ensembles: list[TreeArrays] = field(default_factory=list)
    features: list[FeatureTransform] = field(default_factory=list)
    base_score: list[float] = field(default_factory=list)
    accumulate_float32: list[bool] = field(default_factory=list)
    estimator_names: list[str] = field(default_factory=list)  # class names

    # The example and the options, which readers only read.
    example_rows: ExampleRows = ExampleRows()
    get_example_values: Callable[[int], list[Any]] = lambda column: []  # the distinct values
    example_category_columns: frozenset[int] = frozenset()  # its categorical and string columns
    has_typed_example: bool = False  # not a text file, so it shows the container and dtypes
    has_matrix_example: bool = (
        False  # the example is a numeric matrix, so categories are passed as codes
    )
    has_stored_names: bool = False
    has_missing_option: bool = False

    # Transforms with a special role.
    input_checks: list[FeatureTransform] = field(default_factory=list)  # true for an invalid row
    # The inputs of encoders, with the categories as breakpoints.
    encoder_inputs: list[FeatureTransform] = field(default_factory=list)
    # In a sparse matrix, these have a stored entry wherever their parents do.
    sparsity_preserving: set[FeatureTransform] = field(default_factory=set)
    float_transforms: set[FeatureTransform] = field(default_factory=set)  # for any input dtype

    # What the columns hold.
    string_columns: set[int] = field(default_factory=set)
    integer_columns: set[int] = field(default_factory=set)  # the source model rejects floats
    code_columns: set[int] = field(default_factory=set)  # codes of categories that are not stored
    object_columns: set[int] = field(default_factory=set)  # numeric, but objects in training
    categories: dict[int, Any] = field(default_factory=dict)  # of pandas categorical columns
    hash_functions: dict[int, HashFunction] = field(
        default_factory=dict
    )  # only the hashes are stored
    synthetic_categories: set[str] = field(default_factory=set)  # each replaces an unnamed hash

    # How predictions depend on the representation of the input.
    findings: StepFindings = field(default_factory=StepFindings)
    dependencies: SchemaDependencies = field(default_factory=SchemaDependencies)
    likely_float32_columns: set[int] = field(default_factory=set)  # as fitted statistics suggest
    recorded_dtype_columns: set[int] = field(
        default_factory=set
    )  # a step stores the training dtype
    null_sensitive_columns: set[int] = field(
        default_factory=set
    )  # a step may distinguish None from NaN
    zero_sensitive_columns: set[int] = field(
        default_factory=set
    )  # zero would be missing in sparse input

    # As in EstimatorMetadata.
    dtype_dependent_columns: set[int] = field(default_factory=set)
    order_sensitive: set[int] = field(default_factory=set)
    implicit_zero_is_missing: bool = False
    requires_csr_matrix: bool = False
    reads_by_position: bool = False

    # As in Model. The dicts serve as ordered sets.
    assumptions: dict[str, None] = field(default_factory=dict)
    ambiguities: dict[str, None] = field(default_factory=dict)

    _finite_checks: set[tuple[FeatureTransform, bool, float]] = field(default_factory=set)

    def add_trees(
        self,
        estimator: object,
        trees: TreeArrays,
        matrix: SymbolicMatrix,
        base: np.ndarray,
        narrow: bool = False,
    ) -> Expr:
        """Add `trees`, which read `matrix`, and return their new accumulators.

        The accumulators start at `base`, and add in float32 if `narrow` is true.
        """
        trees.validate(len(matrix))
        output_count = trees.output_offset.max(initial=0) + trees.value.shape[1]
        if output_count > len(base):
            raise InvalidModelError(
                f"The trees write {output_count} outputs, but base_score has length {len(base)}. "
                "Fit and save the model again."
            )
        first_output = len(self.base_score)
        feature = np.where(trees.feature == LEAF, LEAF, trees.feature + len(self.features))
        self.ensembles.append(
            replace(trees, feature=feature, output_offset=trees.output_offset + first_output)
        )
        self.features += matrix.transforms
        self.base_score += base.astype(np.float64).tolist()
        self.accumulate_float32 += [narrow] * len(base)
        self.estimator_names.append(type(estimator).__name__)
        return expressions.read_accumulators(len(base), first_output)

    def require_finite(
        self,
        transforms: Sequence[FeatureTransform],
        *,
        allow_nan: bool,
        largest: float = MAX_FLOAT64,
    ) -> None:
        """Add input checks that reject a magnitude above `largest`, and NaN unless allowed."""

        def is_invalid(values: np.ndarray) -> np.ndarray:
            magnitudes = np.abs(to_float64(values))
            return magnitudes > largest if allow_nan else ~(magnitudes <= largest)

        for transform in transforms:
            key = (transform, allow_nan, largest)
            if key not in self._finite_checks:  # another ensemble member may have added it
                self._finite_checks.add(key)
                self.input_checks.append(transform.compose(is_invalid, (-largest, largest)))

    def mark_sparsity_preserving(
        self, matrix: SymbolicMatrix, transforms: Sequence[FeatureTransform]
    ) -> None:
        """Record a step that keeps a sparse matrix's entries, even those that it sets to zero."""
        if matrix.layout == "sparse":
            self.sparsity_preserving.update(transforms)

    def mark_dtype_sensitive(
        self, transforms: Sequence[FeatureTransform], fitted_on_float32: bool | None
    ) -> None:
        """Record a step whose output differs in float32.

        `fitted_on_float32` is None if the step does not store its training dtype.
        """
        columns = {transform.column for transform in transforms}
        if fitted_on_float32:
            self.findings.float32_columns |= columns - self.recorded_dtype_columns
        if fitted_on_float32 is not None:
            self.recorded_dtype_columns |= columns
        self.findings.dtype_sensitive_columns |= columns
        self.dependencies.mark_sensitive(columns, Sensitivity.PRECISION)

    def mark_integer_sensitive(self, transforms: Sequence[FeatureTransform]) -> None:
        """Record a step whose output for integers can differ from that for the same floats."""
        columns = (transform.column for transform in transforms)
        self.dependencies.mark_sensitive(columns, Sensitivity.INTEGER)
