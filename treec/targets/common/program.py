"""A model as a typed program: plain data, which a source language's template only prints.

    inputs ─▶ input checks ─▶ derived features ─▶ trees ─▶ accumulators ─▶ output functions

Conditions and values are text in the language's syntax. `lower_model` builds a program.
"""

from dataclasses import dataclass

from treec.ir.model import Output
from treec.ir.operations import ValueType
from treec.targets.common.branches import Line
from treec.targets.common.syntax import Variable


@dataclass(frozen=True)
class Input:
    """A used column. `variable` holds its value, and `name` is the user's name for it."""

    index: int
    name: str
    variable: str
    type: ValueType


@dataclass(frozen=True)
class InputCheck:
    """The row is invalid if the boolean `condition` holds."""

    input: Input
    condition: str


@dataclass(frozen=True)
class CategoryTable:
    """A string input's categories in code order and, if it is hashed, each hash's category."""

    categories: tuple[str, ...]
    categories_by_hash: dict[int, str] | None
    unknown_category: str


@dataclass(frozen=True)
class BucketMap:
    """A map from one input to the bucket index that it contributes to derived features' keys.

    Attributes:
        column: The index of the input.
        thresholds: The inclusive upper bound of each interval but the last.
        buckets: The bucket of each of those intervals. For a string input, of each category code.
        default_bucket: The bucket of the last interval, or of an unknown category.
        missing_bucket: The bucket of a missing value.
    """

    column: int
    thresholds: list[float]
    buckets: list[int]
    default_bucket: int
    missing_bucket: int

    @property
    def buckets_by_code(self) -> dict[int, int]:
        """The bucket of each category that does not have the default one."""
        entries = enumerate(self.buckets)
        return {code: bucket for code, bucket in entries if bucket != self.default_bucket}

    @property
    def needs_missing_check(self) -> bool:
        """A missing value satisfies no comparison, so without a check it has the default bucket."""
        return self.missing_bucket != self.default_bucket


@dataclass(frozen=True)
class DerivedFeature:
    """`variable` is `values_by_key.get(key, default)`. The key is the sum of stride * bucket."""

    variable: str
    key_terms: list[tuple[int, int]]  # an index into `Program.bucket_maps`, and its stride
    values_by_key: dict[int, int]
    default: int


@dataclass(frozen=True)
class Accumulator:
    base_score: float
    is_float32: bool  # whether it is rounded after each addition


@dataclass(frozen=True)
class Tree:
    lines: list[Line]
    columns: list[int]  # those that its splits read
    output_offset: int


@dataclass(frozen=True)
class Segment:
    """Consecutive elements of a variable. More than one are assigned in a loop.

    Attributes:
        start: The index of the first element.
        width: The number of elements.
        value: The expression for one element.
        helpers: The functions that the expressions need.
        iterable: The vector over whose elements the loop runs, or None for a loop over indices.
        condition: If set, `value` applies where this boolean holds, and `else_value` elsewhere.
    """

    start: int
    width: int
    value: str
    helpers: frozenset[str] = frozenset()
    iterable: str | None = None
    condition: str | None = None
    else_value: str | None = None


@dataclass(frozen=True)
class Assignment:
    target: Variable
    segments: tuple[Segment, ...]


@dataclass(frozen=True)
class OutputFunction:
    """The computation of one output from the accumulators."""

    assignments: tuple[Assignment, ...]
    result: Assignment
    reads_accumulators: bool
    is_identity: bool  # whether the result is the accumulators themselves

    @property
    def helpers(self) -> set[str]:
        return {
            helper
            for assignment in (*self.assignments, self.result)
            for segment in assignment.segments
            for helper in segment.helpers
        }


@dataclass(frozen=True)
class Program:
    description: str
    column_names: list[str]
    inputs: list[Input]
    input_checks: list[InputCheck]
    category_tables: dict[int, CategoryTable]  # by column index
    bucket_maps: list[BucketMap]
    derived_features: list[DerivedFeature]
    variables: dict[int, str]  # of the inputs and the derived features, by column index
    split_columns: list[int]  # those that any split reads
    accumulators: list[Accumulator]
    tree_count: int
    trees: list[Tree]  # empty if the language stores the trees as tables
    leaf_width: int
    leaf_values: dict[int, list[float]]  # by node, for the leaves of `trees`
    outputs: dict[Output, OutputFunction]
