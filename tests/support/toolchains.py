"""Skips a test whose compiler is installed without a component, such as clang without wasm-ld."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.checks import require_executable

_COMPILER = re.compile(r"cc|clang|(.*-)?gcc")
# The flags that select a front end, a processor, a linker or a runtime library.
_TOOLCHAIN_FLAG = re.compile(r"-c|-m.*|-fsanitize=.*|--target=.*|-nost.*|-static|-Wl,--no-entry.*")
_ARDUINO_CORE = Path("/usr/share/arduino/hardware/arduino/avr")


def require_toolchain(*command):
    """Skip unless the command's program exists and, if a compiler, builds an empty program."""
    name, *arguments = map(str, command)
    path, name = require_executable(name), Path(name).name
    if name == "arduino-builder" and not _ARDUINO_CORE.is_dir():
        pytest.skip("arduino-core-avr is not installed")
    if name == "arduino-builder":
        require_toolchain("avr-gcc", "-mmcu=atmega328p")
    if _COMPILER.fullmatch(name):
        flags = list(filter(_TOOLCHAIN_FLAG.fullmatch, arguments))
        if "-fsyntax-only" in arguments:
            flags.append("-c")
        flags += ["-x", "c++" if "c++" in arguments else "c"]
        if error := _get_build_error(path, *flags):
            pytest.skip(f"{name} {' '.join(flags)} is not usable: {error}")


@functools.cache
def _get_build_error(*command):
    headers = "" if "-nostdlib" in command else "#include <math.h>\n#include <string.h>\n"
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "empty.c").write_text(headers + "int main(void) { return 0; }\n")
        process = subprocess.run(
            [*command, "empty.c"], cwd=directory, capture_output=True, text=True
        )
    if process.returncode == 0:
        return None
    return " ".join(process.stderr.split())[:300] or "no message"
