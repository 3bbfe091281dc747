"""The builds of one model, for the input schemas on which its predictions differ."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from treec.data.checks import check_column_types
from treec.data.dependencies import compute_schema_key
from treec.data.rows import Rows
from treec.data.schema import InputSchema, get_null_marker, get_storage_dtype
from treec.ir import Model
from treec.ir.floats import FLOAT32
from treec.options import Options
from treec.runtime.snapshot import Snapshot

MAX_BUILDS = 8
MAX_SCHEMAS = 64


class HasModel(Protocol):
    model: Model


class IrBuilder(Protocol):
    """The driver's `build_ir`. It must be picklable, and unpickle without scikit-learn."""

    def __call__(
        self, estimator: Any, options: Options, allow_ambiguity: bool = False
    ) -> Model: ...


Build = TypeVar("Build", bound=HasModel)


class Variants(Generic[Build]):
    """A thread-safe, picklable cache of builds, each made by `compile_model` from an IR.

    A schema here has one type for each model column.
    """

    def __init__(
        self,
        estimator: Any,
        options: Options,
        build_ir: IrBuilder,
        compile_model: Callable[[Model], Build],
    ) -> None:
        self._options = replace(options, example=None)
        self._build_ir = build_ir
        self._compile_model = compile_model
        self._lock = threading.Lock()
        model = build_ir(estimator, options, allow_ambiguity=True)  # the first rows may resolve it
        self._snapshot = Snapshot(estimator)
        self.model = replace(model, forest=model.forest.drop_nodes())
        self._builds: list[tuple[Any, Build]] = []  # each with its schema key, oldest first
        if not model.ambiguities:
            self._builds.append((model.metadata.schema_key, compile_model(model)))
        self._build_by_schema: dict[InputSchema, Build] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @property
    def initial_build(self) -> Build | None:
        """The build for the schema that the options describe, unless they leave it ambiguous."""
        return None if self.model.ambiguities else self._builds[0][1]

    def get_build(self, schema: InputSchema, get_example: Callable[[], Rows]) -> Build:
        """Return a build for this schema. `get_example` is called only for a new build."""
        build = self._build_by_schema.get(schema)
        if build is None:
            with self._lock:
                build = self._find_build(schema) or self._add_build(schema, get_example())
                check_column_types(dict(enumerate(schema.column_types)), build.model)
                if len(self._build_by_schema) >= MAX_SCHEMAS:
                    self._build_by_schema.clear()
                self._build_by_schema[schema] = build
        return build

    def is_equivalent(self, build: Build, schema: InputSchema, other: InputSchema) -> bool:
        """Return whether the two schemas agree on everything that `build` depends on."""
        queries = dict(build.model.metadata.schema_queries)
        return compute_schema_key(queries, schema) == compute_schema_key(queries, other)

    def _find_build(self, schema: InputSchema) -> Build | None:
        for key, build in self._builds:
            queries = dict(build.model.metadata.schema_queries)
            if _can_represent(build.model, schema) and compute_schema_key(queries, schema) == key:
                return build
        return None

    def _add_build(self, schema: InputSchema, example: Rows) -> Build:
        initial_model = self.model
        names = initial_model.names if initial_model.naming != "numbered" else ()
        options = replace(self._options, example=replace(example, is_sample=True), columns=names)
        model = self._build_ir(self._snapshot.load_estimator(), options)
        columns = tuple(
            replace(column, name=name)
            for column, name in zip(model.columns, initial_model.names, strict=True)
        )
        build = self._compile_model(replace(model, columns=columns, naming=initial_model.naming))
        if len(self._builds) >= MAX_BUILDS:
            del self._builds[1]  # the oldest after the initial one
            self._build_by_schema.clear()
        key = compute_schema_key(dict(model.metadata.schema_queries), schema)
        self._builds.append((key, build))
        return build


def _can_represent(model: Model, schema: InputSchema) -> bool:
    """Return whether the model's columns can represent every value and null of the schema."""
    for index in model.used_columns:
        column, column_type = model.columns[index], schema.column_types[index]
        if column.dtype == FLOAT32 and not np.can_cast(get_storage_dtype(column_type), FLOAT32):
            return False
        if get_null_marker(column_type, schema.container) in dict(column.other_nulls):
            return False
    return True
