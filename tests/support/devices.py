"""Builds size-optimized C into firmware, runs it on an emulated chip, and checks its output."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from support.checks import require_executable
from support.tolerances import EXACT
from support.toolchains import require_toolchain
from treec import targets
from treec.data.rows import Rows
from treec.driver import build_ir_with_reference
from treec.ir.floats import cast
from treec.options import Options
from treec.verification.compare import get_tolerance
from treec.verification.runners.outputs import OutputBatch, decode_labels, to_python_columns
from treec.verification.verifier import Verifier

FIRMWARE_DIRECTORY = Path(__file__).parent / "firmware"
COMPILER_FLAGS = (
    "-Os -std=c99 -Wall -Wextra -Werror -ffunction-sections -fdata-sections -Wl,--gc-sections"
)
ARM_COMPILER = (
    f"arm-none-eabi-gcc -mthumb -nostartfiles -Wl,-e,main -T {FIRMWARE_DIRECTORY / 'cortex-m.ld'}"
)
QEMU_COMMAND = (
    "qemu-system-arm -display none -monitor none -serial none -semihosting -kernel a.out -M"
)
HOST_COMMAND = "env ./a.out"  # runs the program without an emulator


class Chip(NamedTuple):
    compiler: str
    emulator: str
    int_dtype: str = "<i4"
    double_dtype: str = "<f8"


CHIPS = {
    "cortex-m0": Chip(f"{ARM_COMPILER} -mcpu=cortex-m0", f"{QEMU_COMMAND} microbit"),
    "cortex-m4": Chip(f"{ARM_COMPILER} -mcpu=cortex-m4", f"{QEMU_COMMAND} mps2-an386"),
    "avr": Chip("avr-gcc -mmcu=atmega644", "simavr -m atmega644 -f 16000000 a.out", "<i2", "<f4"),
    "large-avr": Chip(
        "avr-gcc -mmcu=atmega1284", "simavr -m atmega1284 -f 16000000 a.out", "<i2", "<f4"
    ),
    "sanitized": Chip("gcc -fsanitize=address,undefined -fno-sanitize-recover=all", HOST_COMMAND),
    "fused": Chip("gcc -march=native -ffp-contract=fast", HOST_COMMAND),
}


def run_toolchain_command(command, *arguments, cwd, check=True):
    """Run `command` with `arguments`, and return its stdout followed by its stderr."""
    name, *flags = command.split()
    require_toolchain(name, *flags, *arguments)
    process = subprocess.run(
        [require_executable(name), *flags, *arguments], cwd=cwd, capture_output=True, text=True
    )
    assert not (check and process.returncode), process.stdout + process.stderr
    return process.stdout + process.stderr


def compile_for_chip(chip, *arguments, cwd, check=True):
    """Run the compiler of `chip` with warnings as errors, and return its output."""
    return run_toolchain_command(
        f"{CHIPS[chip].compiler} {COMPILER_FLAGS}", *arguments, cwd=cwd, check=check
    )


def run_firmware(chip, directory):
    """Run the firmware in `directory`, and decode the hexadecimal lines that it prints."""
    output = re.sub(r"\x1b\[\d+m", "", run_toolchain_command(CHIPS[chip].emulator, cwd=directory))
    return bytes.fromhex("".join(re.findall(r"^([0-9a-f]+)\.*$", output, re.MULTILINE)))


def assert_exact_on_chip(chip, estimator, X, tolerances, directory, probes=150, link_arguments=()):
    """Assert that the firmware for `estimator` reproduces its outputs on `chip`.

    Where `double` has 32 bits, the expected values are rounded to float32.
    """
    options = Options(optimize="size", example=Rows.from_data(X))
    model, reference = build_ir_with_reference(estimator, options)
    verifier = Verifier(reference, model, options.example, probes)
    files = targets.emit(model, "c", options)
    for name, text in files.items():
        (directory / name).write_text(text)
    chip_config = CHIPS[chip]
    input_dtype = np.dtype(
        "<f4" if "typedef float" in files["model.h"] else chip_config.double_dtype
    )

    calls, fields = [], []
    for output, expression in model.outputs.items():
        is_index = output == "prediction" and bool(model.classes)
        function_name = "model_predict" if output == "prediction" else f"model_predict_{output}"
        calls.append((function_name, "int" if is_index else "double", expression.width))
        output_dtype = chip_config.int_dtype if is_index else chip_config.double_dtype
        fields += [(f"{output} status", "u1"), (output, output_dtype, (expression.width,))]
    main_source = jinja2.Template((FIRMWARE_DIRECTORY / "main.c.jinja").read_text()).render(
        rows=_serialize_rows(model, verifier.feature_matrix, input_dtype),
        is_string=[int(column.is_string) for column in model.columns],
        calls=calls,
    )
    (directory / "main.c").write_text(main_source)
    compile_for_chip(chip, "main.c", *link_arguments, "model.c", cwd=directory)
    output_bytes = run_firmware(chip, directory)

    results, batches = np.frombuffer(output_bytes[:-2], fields), []
    assert len(results) == len(verifier.feature_matrix)
    for output in model.outputs:
        actual, expected = results[output], verifier.expected[output]
        is_rejected = results[f"{output} status"] != 0
        if actual.dtype == np.float32:
            np.testing.assert_array_equal(is_rejected, expected.is_rejected)
            max_ulps = 0 if tolerances[output] == EXACT else 4
            expected_float32 = cast(expected.values[~is_rejected], np.float32)
            np.testing.assert_array_max_ulp(actual[~is_rejected], expected_float32, max_ulps)
        else:
            values = decode_labels(model, actual) if actual.dtype.kind == "i" else actual
            batches.append(OutputBatch(output, output, values, is_rejected))
            assert get_tolerance(model, output) <= tolerances[output]
    result = verifier.compare_outputs(chip, batches)
    assert result.ok, "\n".join(map(str, result.mismatches))
    (declared_stack_bytes,) = re.findall(r"model_STACK_BYTES (\d+)", files["model.h"])
    used_stack_bytes = int.from_bytes(output_bytes[-2:], "little")
    if chip_config.emulator != HOST_COMMAND:
        assert 0 < used_stack_bytes <= int(declared_stack_bytes)


def _serialize_rows(model, feature_matrix, input_dtype):
    """Serialize the rows in the format that firmware/main.c.jinja reads."""
    columns = to_python_columns(model, feature_matrix)
    content = bytearray()
    for index, row in enumerate(cast(feature_matrix, input_dtype)):
        for column, values, feature_value in zip(model.columns, columns, row, strict=True):
            if not column.is_string:
                content += feature_value.tobytes()
            elif values[index] is None:
                content += b"\0"
            else:
                content += f"\1{values[index]}\0".encode()
    return content
