"""The options of `treec train`, validated before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from treec.errors import InvalidOptionError
from treec.options import check_choice
from treec.utils.option_names import format_option

_CHOICES = {
    "task": ("classification", "regression"),
    "model": ("tree", "forest", "boosting"),
    "criterion": ("gini", "entropy", "squared_error", "absolute_error"),
    "splitter": ("best", "random"),
}
_MIN_VALUES = {
    "max_depth": 0,
    "max_leaves": 2,
    "min_samples_leaf": 1,
    "min_samples_split": 2,
    "trees": 1,
    "seed": 0,
    "folds": 2,
}


@dataclass(frozen=True)
class TrainingSettings:
    """The validated keywords of `treec.train`, which documents them."""

    task: str | None = None
    drop: Sequence[str] = ()
    use: Sequence[str] = ()
    text: Sequence[str] = ()
    model: str = "tree"
    criterion: str | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    min_samples_leaf: int | None = None
    min_samples_split: int | None = None
    max_features: str | float | None = None
    splitter: str | None = None
    class_weight: str | Mapping[Any, float] | None = None
    trees: int | None = None
    test_size: float = 0.25
    seed: int = 0
    tune: bool = False
    prune: bool = False
    folds: int = 5

    @staticmethod
    def from_options(**options: Any) -> "TrainingSettings":
        """Validate `options`. A value of None selects the default."""
        validated = {
            option: _validate_option(option, value)
            for option, value in options.items()
            if value is not None
        }
        return TrainingSettings(**validated)


def _validate_option(option: str, value: Any) -> Any:
    """Return `value` in the type that `TrainingSettings` stores."""
    if option in _CHOICES:
        return check_choice(option, value, _CHOICES[option])
    if option in ("drop", "use", "text"):
        return (value,) if isinstance(value, str) else tuple(value)
    if option in _MIN_VALUES:
        minimum = _MIN_VALUES[option]
        if not isinstance(value, Integral) or not minimum <= int(value) < 2**31:
            raise make_option_error(option, value, f"an integer from {minimum} to 2**31")
        return int(value)
    if option == "test_size" and not (isinstance(value, Real) and 0 <= float(value) < 1):
        expected = "a fraction of the rows, such as 0.25, or 0 for none"
        raise make_option_error(option, value, expected)
    return value


def make_option_error(option: str, value: Any, expected: str) -> InvalidOptionError:
    return InvalidOptionError(f"{format_option(option, value)} is invalid. Give {expected}.")
