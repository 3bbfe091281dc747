"""The registries that map classes and file formats to their readers.

A class is identified by its key, "package.ClassName". So a lookup imports no library, and a
subclass, which may predict differently, never matches its parent.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from treec.frontend.builder import EstimatorOutputs
from treec.frontend.folding.transforms import SymbolicMatrix

# The arguments are the estimator, its input, and a ReaderContext, whose module imports this one.
ModelReader = Callable[[Any, SymbolicMatrix, Any], EstimatorOutputs]
StepReader = Callable[[Any, SymbolicMatrix, Any], SymbolicMatrix]
Reader = TypeVar("Reader")

MODELS: dict[str, ModelReader] = {}
STEPS: dict[str, StepReader] = {}
# A library's native file format → a function of the path and its first bytes, which returns the
# model, or None if the file has another format.
FORMATS: dict[str, Callable[[Path, bytes], Any]] = {}
# A class without scikit-learn's methods → a function that wraps it in an object that has them.
ADAPTERS: dict[str, Callable[[Any], Any]] = {}
# Module → the names in it that a pickle of a library's models needs, and that run no other code.
PICKLE_ALLOWLIST: dict[str, str] = {}
# A custom class, or a FunctionTransformer's function → the reader that `treec.register` created.
DECLARATIONS: dict[Any, StepReader] = {}

# The attribute in which loading stores the reason why an object must not be compiled.
REJECTION_ATTRIBUTE = "_treec_refusal"


def import_readers() -> None:
    """Import every module under `readers`, which fills the registries."""
    readers = importlib.import_module("treec.frontend.readers")
    for module in pkgutil.walk_packages(readers.__path__, f"{readers.__name__}."):
        importlib.import_module(module.name)


def register_reader(
    registry: dict[str, Reader], package: str, *class_names: str
) -> Callable[[Reader], Reader]:
    """Return a decorator that adds a reader to `registry`, for each of `class_names`."""

    def add_reader(reader: Reader) -> Reader:
        registry.update({f"{package}.{name}": reader for name in class_names})
        return reader

    return add_reader


def format_class_key(module: str, name: str) -> str:
    return f"{module.partition('.')[0]}.{name}"


def get_class_key(instance: object) -> str:
    return format_class_key(type(instance).__module__, type(instance).__name__)


def format_class_name(estimator: object) -> str:
    """Return the class name, with its module unless treec reads that package."""
    module, name = type(estimator).__module__, type(estimator).__name__
    packages = {key.partition(".")[0] for key in (*MODELS, *STEPS)} | {"builtins"}
    return name if module.partition(".")[0] in packages else f"{module}.{name}"


def is_supported_model(estimator: object) -> bool:
    """Return whether the class of `estimator` has a model reader, or an adapter."""
    class_key = get_class_key(estimator)
    return class_key in MODELS or class_key in ADAPTERS


def adapt_estimator(estimator: Any) -> Any:
    """Return `estimator`, wrapped in its adapter if it has one."""
    adapter = ADAPTERS.get(get_class_key(estimator))
    return estimator if adapter is None else adapter(estimator)


def find_declaration(step: Any) -> StepReader | None:
    """Return the reader that `treec.register` created for `step`, if any."""
    target = step.func if get_class_key(step) == "sklearn.FunctionTransformer" else type(step)
    return next((reader for declared, reader in DECLARATIONS.items() if declared is target), None)


def iter_nested_objects(root: Any) -> Iterator[Any]:
    """Yield every object with attributes that is reachable from `root`, including `root`."""
    stack, visited_ids = [root], set()
    while stack:
        value = stack.pop()
        if isinstance(value, str | Number | type) or id(value) in visited_ids:
            continue
        visited_ids.add(id(value))
        if isinstance(value, dict):
            stack += value.values()
        elif isinstance(value, list | tuple):
            stack += value
        elif isinstance(value, np.ndarray):
            if value.dtype == object:
                stack += list(value.flat)
        elif hasattr(value, "__dict__") and not isinstance(value, ModuleType):
            yield value
            stack += vars(value).values()
