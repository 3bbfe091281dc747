"""Lookup features as three CTEs: bucket indices, keys, and the values that the keys map to."""

from treec.ir import KeyComponent, LookupFeature, Model
from treec.targets.common.lowering import lower_key_component
from treec.targets.sql.case_expressions import (
    MAX_CASE_BRANCHES,
    format_search_case,
    split_into_chunks,
)
from treec.targets.sql.conditions import SqlConditions
from treec.targets.sql.ctes import CteBuilder
from treec.targets.sql.dialects import Dialect


def add_lookup_features(builder: CteBuilder, model: Model, conditions: SqlConditions) -> None:
    """Compute each lookup feature, and add its column to `conditions.variables`."""
    variables, features = conditions.variables, model.derived_features
    bucket_columns = builder.add_columns(
        "digits",
        [
            (f"digit_{index}", _format_bucket_index(component, conditions))
            for index, component in enumerate(model.key_components)
        ],
        [variables[component.column] for component in model.key_components],
    )
    keys = [_format_key(feature, bucket_columns, builder.dialect) for feature in features]
    unique_keys = list(dict.fromkeys(keys))  # statistics of one column combination share a key
    key_columns = builder.add_columns(
        "keys", [(f"key_{index}", key) for index, key in enumerate(unique_keys)], bucket_columns
    )
    column_by_key = dict(zip(unique_keys, key_columns, strict=True))
    lookups = [
        (feature.name, _format_table_lookup(feature, column_by_key[key]))
        for feature, key in zip(features, keys, strict=True)
    ]
    feature_columns = builder.add_columns("derived", lookups, key_columns, quote_names=True)
    variables.update(enumerate(feature_columns, len(model.columns)))


def _format_bucket_index(component: KeyComponent, conditions: SqlConditions) -> str:
    variable = conditions.variables[component.column]
    bucket_map = lower_key_component(component)
    default_bucket = bucket_map.default_bucket
    if conditions.model.columns[component.column].is_string:
        mapping = {
            conditions.format_category(component.column, code): bucket
            for code, bucket in bucket_map.buckets_by_code.items()
        }
        expression = conditions.dialect.format_lookup(variable, mapping, default_bucket)
    else:
        bounds = list(map(conditions.format_number, bucket_map.thresholds))
        expression = format_search_case(variable, bounds, [*bucket_map.buckets, default_bucket])
    if not bucket_map.needs_missing_check:
        return expression
    is_missing = conditions.format_missing_check(component.column, False)
    return f"CASE WHEN {is_missing} THEN {bucket_map.missing_bucket} ELSE {expression} END"


def _format_key(feature: LookupFeature, bucket_columns: list[str], dialect: Dialect) -> str:
    terms = []
    for index, stride in zip(feature.component_indices, feature.strides, strict=True):
        term = bucket_columns[index]
        if feature.key_count >= 2**31:
            term = f"CAST({term} AS {dialect.bigint_type})"
        terms.append(f"{stride} * {term}" if stride > 1 else term)
    return " + ".join(terms)


def _format_table_lookup(feature: LookupFeature, key_column: str) -> str:
    entries = list(zip(feature.keys.tolist(), feature.values.tolist(), strict=True))
    cases, max_keys = [], []
    for chunk in split_into_chunks(entries, MAX_CASE_BRANCHES):
        clauses = " ".join(f"WHEN {key} THEN {value}" for key, value in chunk)
        cases.append(f"CASE {key_column} {clauses} ELSE {feature.default} END")
        max_keys.append(str(chunk[-1][0]))
    return format_search_case(key_column, max_keys[:-1], cases)
