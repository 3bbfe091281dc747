"""Constant tables as numpy arrays, convertible to C initializers or to the struct's bytes."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from treec.targets.c import syntax

_ALIGNMENT = 64


@dataclass
class Tables:
    """The model data that a kernel reads. The arrays are the members of one struct."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)

    def __or__(self, other: "Tables") -> "Tables":
        return Tables(self.arrays | other.arrays, self.constants | other.constants)

    def to_struct_bytes(self) -> np.ndarray:
        """Return the struct's bytes, as a C compiler would lay them out."""
        members = [np.ascontiguousarray(array).view(np.uint8) for array in self.arrays.values()]
        ends = np.cumsum([len(member) + -len(member) % _ALIGNMENT for member in members]).tolist()
        buffer = allocate_aligned_bytes(ends[-1])
        for member, start in zip(members, [0, *ends], strict=False):
            buffer[start : start + len(member)] = member
        return buffer


def allocate_aligned_bytes(size: int) -> np.ndarray:
    buffer = np.zeros(size + _ALIGNMENT, np.uint8)
    return buffer[-buffer.ctypes.data % _ALIGNMENT :][:size]


def downcast_integers(values: np.ndarray | list[int]) -> np.ndarray:
    """Cast `values` to the smallest integer type. Empty input gives [0], as C requires."""
    values = np.asarray(values) if len(values) else np.zeros(1, int)
    return values.astype(np.min_scalar_type(int(values.max())))


def build_struct_array(
    fields: Mapping[str, np.ndarray], keep_dtype: Container[str] = ()
) -> np.ndarray:
    """Build a struct array, widest field first. Downcast integer fields not in `keep_dtype`."""
    columns = {
        name: values
        if name in keep_dtype or values.dtype.kind == "f"
        else downcast_integers(values)
        for name, values in fields.items()
    }
    names = sorted(columns, key=lambda name: -columns[name].itemsize)
    dtype = np.dtype([(name, columns[name].dtype) for name in names], align=True)
    table = np.zeros(len(columns[names[0]]), dtype)
    for name in names:
        table[name] = columns[name]
    return table


def format_type(dtype: np.dtype) -> str:
    return {"f": "float", "d": "double"}.get(dtype.char, f"{dtype}_t")


def format_initializers(array: np.ndarray) -> Iterable[str]:
    if array.dtype.names:
        struct_format = "{{" + ", ".join(["{}"] * len(array.dtype.names)) + "}}"
        return map(
            struct_format.format, *(format_initializers(array[name]) for name in array.dtype.names)
        )
    if array.dtype.kind == "f":
        return (syntax.format_number(value, array.dtype) for value in array.tolist())
    # A decimal literal has a signed type, which the largest numbers do not fit.
    return map("{}u".format if array.itemsize == 8 else str, array.tolist())
