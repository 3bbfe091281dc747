"""C for small flash memories: the model as one bit stream, traversed with integer arithmetic.

row ──input checks──▶ traverse.c ──▶ a leaf per tree ──▶ sums ──numbers.c──▶ the output buffer
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from treec.ir import Column, Model
from treec.ir.conditions import compute_offsets
from treec.ir.model import Output
from treec.targets.c import syntax
from treec.targets.c.packed import arithmetic, derived, trees
from treec.targets.c.packed.bits import BitRecords, BitStream
from treec.targets.c.packed.thresholds import ThresholdTable
from treec.targets.common import labels
from treec.targets.common.lowering import lower_outputs
from treec.targets.common.program import OutputFunction

# The functions in numbers.c, each before those that it calls.
_CALLEES = {
    "exp": "multiply divide_by_int subtract greater to_int from_int",
    "log": "multiply divide divide_by_int subtract from_int",
    "find_clear_argmax": "argmax subtract greater",
    "max": "argmax",
    "argmax": "greater",
    "searchsorted": "read_entry greater_equal",
    "read_entry": "read_wide_bits",
    "greater_equal": "greater equal",
    "sum_values": "add",
    "float32": "add",
    "subtract": "add",
    "divide_by_int": "divide_mantissa unpack",
    "divide_mantissa": "round",
    "from_int": "round",
    "add": "round unpack",
    "multiply": "round unpack",
    "divide": "round unpack",
}
_FRAME_BYTES = 320  # of the deepest chain of calls at -Os, besides its arrays
_MAX_VOTING_TREES = 2**15


@dataclass(frozen=True)
class StringTable:
    """A list of names in one array, so that the linker can drop each list separately."""

    literals: list[str]
    offsets: list[int]


@dataclass(frozen=True)
class Plan:
    form: ClassVar[str] = "packed"
    scratch_bytes: ClassVar[int] = 1  # unused, but a C array cannot be empty

    constants: dict[str, int]
    stream_bytes: bytes
    threshold_keys: list[int]
    offset_type: str
    category_offsets: dict[int, int]  # per string column, in bits
    functions: dict[Output, OutputFunction | None]  # None if the vote determines it
    calls: set[str]  # the optional C functions to include
    is_vote: bool
    has_softmax: bool
    feature_names: StringTable
    class_names: StringTable
    table_bytes: int
    stack_bytes: int


def lower(model: Model, name: str) -> Plan:
    forest, stream = model.forest, BitStream()
    category_offsets = {
        index: stream.add(_pack_categories(column))
        for index, column in enumerate(model.columns)
        if column.categories
    }
    thresholds = ThresholdTable(model, stream)
    constants = thresholds.constants | trees.pack(forest, thresholds.condition_records, stream)
    constants |= {"SUM_COUNT": len(forest.base_score), "LEAF_WIDTH": forest.width}
    calls = {"add", "divide_mantissa" if "DISTRIBUTION_COUNT" in constants else "read_wide_bits"}
    if model.derived_features:
        constants |= derived.pack(model, thresholds, stream)
        calls.add("read_wide_bits")
    if forest.base_score.any():
        constants["BASE_SCORE_OFFSET"] = stream.add_doubles(forest.base_score)
        calls.add("read_entry")
    if forest.accumulate_float32.any():
        calls.add("float32")

    is_classifier = bool(model.classes)
    is_vote = (
        is_classifier
        and "DISTRIBUTION_COUNT" in constants
        and not (forest.base_score.any() or forest.accumulate_float32.any())
        and len(forest.roots) < _MAX_VOTING_TREES
        and labels.is_vote(model.prediction)
    )
    has_softmax = is_classifier and bool(labels.match_softmax_scores(model.prediction))
    soft_float_syntax = arithmetic.build_syntax(name, stream)
    outputs: dict[Output, OutputFunction | None] = {
        **lower_outputs(model, soft_float_syntax, arithmetic.use_short_division)
    }
    if is_classifier and is_vote and len(forest.roots) == 1:
        outputs["prediction"] = None
    functions = [function for function in outputs.values() if function]
    calls.update(*(function.helpers for function in functions))
    if has_softmax:
        calls.add("find_clear_argmax")
    for caller, callees in _CALLEES.items():
        if caller in calls:
            calls.update(callees.split())

    content = stream.to_bytes()
    variable_count = max(
        sum(assignment.target.width for assignment in function.assignments)
        for function in functions
    )
    bytes_per_sum = 12 if is_vote else 8
    array_bytes = 8 * variable_count + bytes_per_sum * len(forest.base_score)
    if model.derived_features:
        array_bytes += model.precision.itemsize * len(model.with_derived_features.columns)
        array_bytes += 4 * len(model.key_components)
    return Plan(
        constants={key: int(value) for key, value in constants.items()},
        stream_bytes=content,
        threshold_keys=thresholds.keys.tolist() or [0],
        offset_type="uint_fast16_t" if stream.bit_length < 2**16 else "uint32_t",
        category_offsets=category_offsets,
        functions=outputs,
        calls=calls,
        is_vote=is_vote,
        has_softmax=has_softmax,
        feature_names=_build_string_table(model.names),
        class_names=_build_string_table([str(label) for group in model.classes for label in group]),
        table_bytes=len(content) + thresholds.keys.nbytes,
        stack_bytes=_FRAME_BYTES + array_bytes,
    )


def describe_memory_use(plan: Plan) -> str:
    return (
        f"The tables take {plan.table_bytes:,} bytes of flash, "
        f"and a prediction at most {plan.stack_bytes:,} bytes of stack at -Os."
    )


def _pack_categories(column: Column) -> BitRecords:
    """Pack each category as a NUL-terminated string or as its hash, in order of code."""
    if column.hash_function:
        return BitRecords.from_fields(
            [column.hash_function.hash_category(category) for category in column.codes], 32
        )
    text = "".join(f"{category}\0" for category in column.codes)
    return BitRecords.from_fields(np.frombuffer(text.encode(), np.uint8), 8)


def _build_string_table(strings: list[str]) -> StringTable:
    sizes = np.array([len(text.encode()) + 1 for text in strings], np.int64)
    literals = [syntax.format_string(f"{text}\0") for text in strings]
    return StringTable(literals, compute_offsets(sizes).tolist())
