"""The packed C's software floating point, compared with hardware floating point."""

import ctypes
import itertools

import numpy as np
import pytest
from support.devices import run_toolchain_command

from treec.targets.common.render import render

EXACT_OPERATIONS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "float32": lambda a, _: a.astype(np.float32).astype(np.float64),
    "divide_by_int": lambda a, _: a / 1023,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "equal": np.equal,
}
C_CALLS = {
    "float32": "t_float32(a)",
    "divide_by_int": "t_divide_by_int(a, 1023)",
    "exp": "t_exp(a)",
    "log": "t_log(a)",
}
C_CALLS |= {
    operation: f"t_from_int(t_{operation}(a, b))"
    for operation in ("greater", "greater_equal", "equal")
}


@pytest.fixture(scope="module")
def apply_operation(tmp_path_factory):
    """Return a function that applies a compiled operation to two arrays, element by element."""
    directory = tmp_path_factory.mktemp("numbers")
    operations = [*EXACT_OPERATIONS, "exp", "log"]
    plan = {"calls": {*operations, "divide_mantissa", "from_int", "to_int"}}
    source_parts = ["#include <float.h>\n#include <stdint.h>"]
    source_parts.append(render("c/packed/numbers.c", name="t", plan=plan))
    source_parts += [
        f"""void apply_{operation}(uint64_t *first, const uint64_t *second, int n) {{
            while (n--) {{
                const uint64_t a = first[n], b = second[n];
                first[n] = {C_CALLS.get(operation, f"t_{operation}(a, b)")};
            }}
        }}"""
        for operation in operations
    ]
    (directory / "numbers.c").write_text("\n".join(source_parts))
    run_toolchain_command("gcc -O1 -shared -fPIC numbers.c -o numbers.so", cwd=directory)
    library = ctypes.CDLL(str(directory / "numbers.so"))

    def call_library(operation, a, b):
        result = a.copy()
        getattr(library, f"apply_{operation}")(result.ctypes, b.ctypes, len(a))
        return result

    return call_library


def generate_operands(pair_count=100_000):
    """Return two operand arrays.

    They hold every pair of special values, random bit patterns, nearly equal values, and values
    with short mantissas, which cause rounding ties.
    """
    rng = np.random.default_rng(0)
    magnitudes = [0, 1, np.inf, np.nan, 709.78, 745.1, 2**0.5, 2.0**-150, 2.0**128 - 2.0**103]
    for limits in (np.finfo(float), np.finfo(np.float32)):
        magnitudes += [limits.max, limits.tiny, limits.smallest_subnormal]
    special = np.array(
        list(itertools.product([*magnitudes, *(-magnitude for magnitude in magnitudes)], repeat=2))
    )
    random_bits = rng.integers(2**64, size=(pair_count, 2), dtype=np.uint64).view(float)
    typical = rng.normal(size=(pair_count, 2)) * 10.0 ** rng.integers(-3, 4, size=(pair_count, 1))
    near_one = 1 + typical * 1e-13
    short_mantissas = np.ldexp(
        rng.integers(2**27, size=(pair_count, 2)), rng.integers(-60, 0, size=(pair_count, 2))
    )
    return np.vstack(
        [special, random_bits, typical, near_one, short_mantissas, short_mantissas * 1e-305]
    ).T.copy()


@pytest.mark.parametrize("operation", EXACT_OPERATIONS)
def test_operation_is_bit_exact(operation, apply_operation):
    a, b = generate_operands()
    with np.errstate(all="ignore"):
        actual = apply_operation(operation, a, b)
        expected = EXACT_OPERATIONS[operation](a, b).astype(float)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("operation", ["exp", "log"])
def test_exp_and_log_are_within_one_ulp(operation, apply_operation):
    a, b = generate_operands()
    with np.errstate(all="ignore"):
        actual = apply_operation(operation, a, b)
        expected = getattr(np, operation)(a.astype(np.longdouble)).astype(float)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
    np.testing.assert_array_max_ulp(actual[is_finite], expected[is_finite], 1)
