"""Hashed string columns as constant tables for `templates/c/hashed.c.jinja`."""

from dataclasses import dataclass

from treec.ir import Model


@dataclass(frozen=True)
class HashedColumn:
    hash_function: str  # the stem of its file in `templates/c/kernels/`
    entries: list[str]  # a `{hash, code}` initializer per category, in ascending order of hash
    unknown_code: int


def lower(model: Model) -> dict[int, HashedColumn]:
    """Return the table of each hashed column, by column index."""
    return {
        index: HashedColumn(
            hash_function=column.hash_function.name,
            entries=[
                f"{{{hash_value:#010x}u, {code}}}"
                for hash_value, code in sorted(column.hash_codes.items())
            ],
            unknown_code=len(column.codes),
        )
        for index, column in enumerate(model.columns)
        if column.hash_function
    }
