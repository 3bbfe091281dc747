"""Validation helpers for the parsers of the boosting libraries' native formats."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from treec.errors import InvalidModelError, UnsupportedModelError

# The exceptions that a parser raises on a corrupt file.
PARSE_ERRORS = (
    AttributeError,
    LookupError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
)


@contextmanager
def translate_parse_errors(library: str) -> Iterator[None]:
    """Convert each of PARSE_ERRORS to an `InvalidModelError` that names `library`."""
    try:
        yield
    except PARSE_ERRORS as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)
        raise InvalidModelError(
            f"The {library} model is corrupt or truncated ({cause.strip()[:100]}). Save it again."
        ) from None


def check_format(condition: object, message: str) -> None:
    """Raise ValueError, for `translate_parse_errors` to convert, unless `condition` is true."""
    if not condition:
        raise ValueError(message)


def check_known_fields(fields: Iterable[str], known_fields: str) -> None:
    """Reject a field outside the space-separated `known_fields`, as it may change predictions."""
    unknown_fields = sorted(set(fields).difference(known_fields.split()))
    if unknown_fields:
        raise UnsupportedModelError(
            f"The model has a field that treec does not know: {unknown_fields[0][:60]!r}. "
            "Upgrade treec."
        )
