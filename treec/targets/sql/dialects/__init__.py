"""The SQL dialects. Each module defines the dialect of its name, and lists only its differences."""

import importlib
import pkgutil

from treec.targets.sql.dialects.base import Dialect


def _load_dialect(name: str) -> Dialect:
    module = importlib.import_module(f"{__name__}.{name}")
    dialect_class = next(
        member
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, Dialect)
        and member.__module__ == module.__name__
    )
    return dialect_class()


def discover_dialects() -> dict[str, Dialect]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: _load_dialect(name) for name in names if name != "base"}


DIALECTS = discover_dialects()
