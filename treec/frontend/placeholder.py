"""The inert substitute for a class or function that a model file names but may not load."""

from typing import Any, ClassVar, TypeGuard

from treec.errors import UntrustedModelError


class Placeholder:
    """Base class of the substitutes. An instance replaces the result of calling the original."""

    qualified_name: ClassVar[str]  # the original's "module.name"
    hint: ClassVar[str]  # the fix, as the last sentences of an error message
    is_loading = True

    def __new__(cls, *args: Any, **kwargs: Any) -> "Placeholder":
        if not cls.is_loading:
            raise UntrustedModelError(
                f"The model needs {cls.qualified_name} to predict. {cls.hint}"
            )
        return super().__new__(cls)

    def __call__(self, *args: Any, **kwargs: Any) -> "Placeholder":
        return type(self)()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def _ignore_arguments(self, *args: Any, **kwargs: Any) -> None:
        """Discard the constructor arguments and container items that the file stores."""

    __init__ = __setitem__ = append = extend = add = _ignore_arguments


def is_placeholder(value: object) -> TypeGuard[Placeholder | type[Placeholder]]:
    """Return whether `value` is a placeholder class, or an instance of one."""
    return issubclass(value if isinstance(value, type) else type(value), Placeholder)
