"""Compare treec's `--optimize size` with emlearn on a Cortex-M4: flash size and instructions.

Needs Debian's gcc-arm-none-eabi and libnewlib-arm-none-eabi, and: pip install '.[bench]'
Each image holds one function, which maps a row of floats to a label, and its callees.
"""

import subprocess
import tempfile
from pathlib import Path

import emlearn
import numpy as np
import unicorn
from elftools.elf.elffile import ELFFile
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
from unicorn import arm_const

import treec

COMPILER_FLAGS = "-Os -mcpu=cortex-m4 -mthumb -ffunction-sections -fdata-sections -Wl,--gc-sections"
LINKER_FLAGS = "-nostartfiles -specs=nano.specs -specs=nosys.specs -Wl,-e,label"
MEMORY_BYTES, ROW_ADDRESS, STACK_ADDRESS, EXIT_ADDRESS = 1 << 22, 0x300000, 0x380000, 0x3F0000
MODEL_FACTORIES = {
    "forest": lambda: RandomForestClassifier(30, max_depth=8, random_state=0),
    "boosted": lambda: GradientBoostingClassifier(n_estimators=30, random_state=0),
    "tree": lambda: DecisionTreeClassifier(max_depth=8, random_state=0),
}


def generate_with_treec(model, directory, optimize):
    treec.compile(model, "c", optimize=optimize, input_dtype="float32").save(directory)
    return """
        #include "model.c"
        int label(const float *row) { int index; model_predict(row, &index); return index; }
    """


def generate_with_emlearn(model, directory, method, dtype):
    converted = emlearn.convert(model, method=method, dtype=dtype)
    converted.save(file=str(directory / "model.h"), name="model")
    feature_count = model.n_features_in_
    if method == "loadable":
        call = f"eml_trees_predict(&model, row, {feature_count})"
    else:
        call = f"model_predict(row, {feature_count})"
    return f'#include "model.h"\nint label(const {dtype} *row) {{ return {call}; }}\n'


TOOLS = {
    "treec, size": (generate_with_treec, ["size"], np.float32),
    "emlearn, int16 tables": (generate_with_emlearn, ["loadable", "int16_t"], np.int16),
    "emlearn, int16 inline": (generate_with_emlearn, ["inline", "int16_t"], np.int16),
    "emlearn, float inline": (generate_with_emlearn, ["inline", "float"], np.float32),
}


def build_image(source, directory):
    """Return the path of the linked image, and the size of its text and data sections."""
    (directory / "main.c").write_text(source)
    arguments = [
        *COMPILER_FLAGS.split(),
        *LINKER_FLAGS.split(),
        "-I",
        emlearn.includedir,
        "-w",
        "main.c",
        "-lm",
    ]
    subprocess.run(["arm-none-eabi-gcc", *arguments], cwd=directory, check=True)
    sizes = subprocess.check_output(["arm-none-eabi-size", "a.out"], cwd=directory, text=True)
    return directory / "a.out", sum(map(int, sizes.splitlines()[1].split()[:2]))


def run_in_emulator(image, rows):
    """Return the label of each row, and the mean instruction count per row."""
    emulator = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    emulator.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
    emulator.mem_map(0, MEMORY_BYTES)
    with image.open("rb") as file:
        elf = ELFFile(file)
        for segment in elf.iter_segments("PT_LOAD"):
            emulator.mem_write(segment["p_vaddr"], segment.data())
        entry_address = elf["e_entry"]
    instruction_count, labels = [0], []

    def count_instruction(*_):
        instruction_count[0] += 1

    emulator.hook_add(unicorn.UC_HOOK_CODE, count_instruction)
    for row in rows:
        emulator.mem_write(ROW_ADDRESS, row.tobytes())
        emulator.reg_write(arm_const.UC_ARM_REG_R0, ROW_ADDRESS)
        emulator.reg_write(arm_const.UC_ARM_REG_SP, STACK_ADDRESS)
        emulator.reg_write(arm_const.UC_ARM_REG_LR, EXIT_ADDRESS | 1)
        emulator.emu_start(entry_address, EXIT_ADDRESS)
        labels.append(emulator.reg_read(arm_const.UC_ARM_REG_R0))
    return np.array(labels), instruction_count[0] / len(rows)


def main():
    print("| Model | Tool | Flash, bytes | Wrong labels | Instructions |\n|---|---|--:|--:|--:|")
    for dataset_name, load_dataset in {
        "Digits": load_digits,
        "Breast cancer": load_breast_cancer,
    }.items():
        X, y = load_dataset(return_X_y=True)
        X, X_test, y, _ = train_test_split(X.astype(np.float32), y, random_state=0)
        for model_name, make_model in MODEL_FACTORIES.items():
            model = make_model().fit(X, y)
            for tool, (generate_source, tool_arguments, dtype) in TOOLS.items():
                if model_name == "boosted" and generate_source is generate_with_emlearn:
                    continue  # emlearn does not support boosted models
                with tempfile.TemporaryDirectory() as directory:
                    image, flash_bytes = build_image(
                        generate_source(model, Path(directory), *tool_arguments), Path(directory)
                    )
                    labels, instruction_count = run_in_emulator(image, X_test.astype(dtype))
                mismatches = f"{(labels != model.predict(X_test)).sum()} of {len(labels)}"
                print(
                    f"| {dataset_name} {model_name} | {tool} | {flash_bytes:,} "
                    f"| {mismatches} | {instruction_count:,.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
