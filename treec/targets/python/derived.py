"""Hashed categories and derived features as Python dictionaries and lookups."""

import inspect
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from treec.ir import Model
from treec.targets.common.names import NameAllocator
from treec.targets.common.program import BucketMap, Program


class Hashing(NamedTuple):
    function_name: str
    function_source: str
    entries: dict[int, list[str]]  # per hashed column: the dictionary from hash to category


class TableLiteral(NamedTuple):
    items: list[str]
    brackets: str  # "[]" or "{}"


@dataclass
class DerivedCode:
    assignments: list[tuple[str, str]] = field(default_factory=list)  # variable and expression
    tables: dict[str, TableLiteral] = field(default_factory=dict)
    helpers: set[str] = field(default_factory=set)


def format_hashing(model: Model, program: Program) -> Hashing | None:
    """Return the code that identifies categories by hash, or None if no input is hashed."""
    entries, hash_function = {}, None
    for index, table in program.category_tables.items():
        if table.categories_by_hash is not None:
            hash_function = model.columns[index].hash_function
            categories = table.categories_by_hash.items()
            entries[index] = [f"{key:#010x}: {category!r}" for key, category in categories]
    if hash_function is None:
        return None
    source = inspect.getsource(hash_function.function).replace("def ", "def _", 1).rstrip()
    return Hashing(f"_{hash_function.name}", source, entries)


def format_derived_features(program: Program, names: NameAllocator) -> DerivedCode:
    code = DerivedCode()
    bucket_variables = []
    for index, bucket_map in enumerate(program.bucket_maps):
        bucket_variables.append(names.allocate(f"bucket_{index}"))
        expression = _format_bucket_index(program, bucket_map, index, code)
        code.assignments.append((bucket_variables[index], expression))
    for index, feature in enumerate(program.derived_features):
        key = " + ".join(
            f"{stride} * {bucket_variables[term]}" if stride > 1 else bucket_variables[term]
            for term, stride in feature.key_terms
        )
        # The values are floats, since CPython compares two floats fastest.
        entries = [f"{stored}: {float(value)}" for stored, value in feature.values_by_key.items()]
        table = f"_LOOKUP_{index}"
        code.tables[table] = TableLiteral(entries, "{}")
        code.assignments.append((feature.variable, f"{table}.get({key}, {float(feature.default)})"))
    return code


def _format_bucket_index(
    program: Program, bucket_map: BucketMap, index: int, code: DerivedCode
) -> str:
    """Return the expression for the bucket index, and add the tables that it reads to `code`."""
    variable, default = program.variables[bucket_map.column], bucket_map.default_bucket
    table = f"_BUCKETS_{index}"
    if bucket_map.column in program.category_tables:
        categories = program.category_tables[bucket_map.column].categories
        buckets = bucket_map.buckets_by_code.items()
        entries = [f"{categories[category_code]!r}: {bucket}" for category_code, bucket in buckets]
        if bucket_map.needs_missing_check:
            entries.append(f"None: {bucket_map.missing_bucket}")
        code.tables[table] = TableLiteral(entries, "{}")
        return f"{table}.get({variable}, {default})"
    if len(bucket_map.buckets) == 1:
        condition = f"{variable} <= {bucket_map.thresholds[0]!r}"
        expression = f"{bucket_map.buckets[0]} if {condition} else {default}"
    else:
        starts = [repr(math.nextafter(threshold, math.inf)) for threshold in bucket_map.thresholds]
        code.tables[table] = TableLiteral(list(map(str, [*bucket_map.buckets, default])), "[]")
        code.tables[f"_STARTS_{index}"] = TableLiteral(starts, "[]")
        code.helpers.add("bisect_right")
        expression = f"{table}[bisect_right(_STARTS_{index}, {variable})]"
    if bucket_map.needs_missing_check:
        return f"{bucket_map.missing_bucket} if isnan({variable}) else {expression}"
    return expression
