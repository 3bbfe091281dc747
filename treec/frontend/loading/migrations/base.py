"""The registry of migrations, and the means to override one estimator's methods."""

import functools
from collections.abc import Callable
from typing import Any

from treec.frontend.readers.sklearn import Release

# Takes an estimator and the release that saved it. Migrates the estimator in place and returns
# None, or returns the reason why that is impossible.
Migration = Callable[[Any, Release], str | None]

# Class name → its migrations in order of registration, each with the release that made the change.
MIGRATIONS: dict[str, list[tuple[Release, Migration]]] = {}


def register_migration(changed_in: Release, *class_names: str) -> Callable[[Migration], Migration]:
    """Return a decorator that registers a migration for files saved before `changed_in`."""

    def register(migration: Migration) -> Migration:
        for class_name in class_names:
            MIGRATIONS.setdefault(class_name, []).append((changed_in, migration))
        return migration

    return register


def override_methods(estimator: Any, **methods: Any) -> None:
    """Change the class of `estimator` to a subclass that defines `methods`."""
    estimator.__class__ = _make_subclass(estimator.__class__, **methods)


@functools.cache
def _make_subclass(base: type, **methods: Any) -> type:
    """Create a subclass with the name and module of `base`, so that it has the same reader."""
    return type(base.__name__, (base,), {"__module__": base.__module__, **methods})
