"""Numbers, strings and identifiers in the common subset of C99 and C++."""

import re
from math import isinf, isnan

import numpy as np

from treec.ir import Model
from treec.ir.floats import FLOAT32, FLOAT64
from treec.targets.common.names import NameAllocator, to_identifier
from treec.utils.formatting import escape_unprintable

# Keywords of C and C++, lower-case macros, and the names that a tree's function uses itself.
_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq
    complex errno i386 linux math_errhandling mips sparc stderr stdin stdout sun unix
    fabs isnan row std
"""
_MACRO_PATTERN = re.compile(r"[A-Z]([A-Z0-9_].*)?")


def format_number(value: float, dtype: np.dtype = FLOAT64) -> str:
    if isnan(value):
        return "NAN"
    if isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return f"{np.float32(value)!s}f" if dtype == FLOAT32 else repr(value)


def format_string(text: str) -> str:
    """Return a string literal. Octal escapes avoid encodings, trigraphs and line breaks."""
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(characters)}"'


def escape_comment(text: str) -> str:
    """Escape `text` so that it cannot close a comment, open one or form a trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", escape_unprintable(text)).rstrip(
        "\\"
    )


def select_unsigned_type(max_value: int) -> str:
    return f"{np.min_scalar_type(int(max_value))}_t"


def name_variables(model: Model, prefix: str) -> dict[int, str]:
    """Name a local variable for each used column, avoiding macros and the model's symbols."""
    names = NameAllocator(_RESERVED.split())
    variables = {}
    for index in model.used_columns:
        name = to_identifier(model.columns[index].name, "column")
        may_collide = _MACRO_PATTERN.fullmatch(name) or name.startswith(f"{prefix}_")
        variables[index] = names.allocate(f"{name}_" if may_collide else name)
    return variables
