"""Size-optimized C on emulated Cortex-M and AVR chips, compared with the source model."""

import re
import runpy
import shutil
import subprocess
from contextlib import chdir

import joblib
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import train_test_split
from support.checks import require_executable
from support.devices import assert_exact_on_chip, compile_for_chip, run_toolchain_command
from support.models import get_fitted_model, get_fixture_params
from support.paths import ROOT
from support.tolerances import get_declared_tolerances

import treec

get_fixture_params()
EXAMPLES_DIRECTORY = ROOT / "examples"
full = pytest.mark.full
# Together, these models cover every branch of the templates.
MODEL_NAMES = [
    "RandomForest-binary",
    "encoder-float32-tree",
    "gb-multiclass",
    "catboost-text-float32",
    *(
        pytest.param(name, marks=full)
        for name in [
            "DecisionTree-multiclass",
            "ExtraTrees-two_labels",
            "ExtraTrees-two_targets",
            "StandardScaler()-float32",
            "adaboost-regression",
            "calibrated-isotonic-forest-multiclass",
            "calibrated-temperature-forest-multiclass",
            "labels-single",
            "lightgbm-multiclass",
            "mixed-voting",
            "forest-weighted",
            "xgboost-binary:logistic",
            "xgboost-multi:softprob",
        ]
    ),
]


def cast_to_float32(X):
    if isinstance(X, np.ndarray):
        return X.astype(np.float32)
    return X.astype(dict.fromkeys(X.select_dtypes("float64"), np.float32))


@pytest.mark.parametrize(
    "chip",
    [
        "cortex-m4",
        "avr",
        "sanitized",
        *(pytest.param(name, marks=full) for name in ["cortex-m0", "fused"]),
    ],
)
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_packed_c_is_exact_on_emulated_chip(name, chip, tmp_path):
    model, X = get_fitted_model(name)
    tolerances = get_declared_tolerances(name)
    if chip == "avr":  # the AVR emulator is slow
        assert_exact_on_chip(chip, model, cast_to_float32(X[:15]), tolerances, tmp_path, probes=40)
    else:
        assert_exact_on_chip(chip, model, X[:60], tolerances, tmp_path)


def test_avr_reads_tables_beyond_64_kilobytes_of_flash(tmp_path):
    padding = '.section .progmem.padding,"a"\n.global padding\npadding: .fill 66000, 1, 0xa5\n'
    (tmp_path / "padding.s").write_text(padding)
    model, X = get_fitted_model("encoder-float32-tree")
    tolerances = get_declared_tolerances("encoder-float32-tree")
    assert_exact_on_chip(
        "large-avr", model, X[:20], tolerances, tmp_path, 20, ["padding.s", "-Wl,-u,padding"]
    )
    (address,) = re.findall(
        r"(\w+) t model_bit_stream", run_toolchain_command("avr-nm a.out", cwd=tmp_path)
    )
    assert int(address, 16) > 2**16


def save_packed_c(model, directory, **options):
    artifact = treec.compile(model, "c", **{"optimize": "size", **options})
    artifact.save(directory)
    return artifact


def fit_forest_too_large_for_avr():
    rng = np.random.default_rng(0)
    return RandomForestRegressor(3, random_state=0).fit(rng.random((2000, 2)), rng.random(2000))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("hgb-poisson", {}, "--input-dtype float32"),
        ("RandomForest-regression", {}, "Define model_ROUND_SCORES"),
        ("RandomForest-binary", {"optimize": "speed"}, "needs 64-bit doubles"),
        (None, {}, "Fit fewer or shallower trees"),
    ],
)
def test_avr_build_fails_for_models_it_cannot_run_exactly(name, options, message, tmp_path):
    save_packed_c(
        get_fitted_model(name)[0] if name else fit_forest_too_large_for_avr(), tmp_path, **options
    )
    (tmp_path / "main.c").write_text('#include "model.h"\n')
    compiler_output = compile_for_chip(
        "avr", "-fsyntax-only", "main.c", "model.c", cwd=tmp_path, check=False
    )
    assert re.search(f"error: #error .*{message}", compiler_output)


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_fails_the_build(flag, tmp_path):
    save_packed_c(get_fitted_model("RandomForest-binary")[0], tmp_path)
    compiler_output = run_toolchain_command(
        f"arm-none-eabi-gcc {flag} -c model.c", cwd=tmp_path, check=False
    )
    assert 'error: #error "Fast-math' in compiler_output


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_packed_c_is_c99_and_cpp_and_needs_only_memcpy_and_strlen(name, tmp_path):
    model, X = get_fitted_model(name)
    save_packed_c(model, tmp_path, example=X, name="churn")
    strict_flags = "-Wall -Wextra -pedantic -Werror -fno-pic -fno-stack-protector -c churn.c"
    for compiler in ["clang -x c++", "gcc -x c++", "clang -std=c99", "gcc -std=c99"]:
        run_toolchain_command(f"{compiler} {strict_flags}", cwd=tmp_path)
    symbols = re.findall(r" (\w) (\w+)", run_toolchain_command("nm churn.o", cwd=tmp_path))
    assert {symbol for symbol_type, symbol in symbols if symbol_type == "U"} <= {"memcpy", "strlen"}
    assert all(
        symbol_type in "TtRr" and symbol.startswith("churn_")
        for symbol_type, symbol in symbols
        if symbol_type != "U"
    )


@pytest.mark.parametrize(
    ("load_dataset", "max_flash_bytes"), [(load_digits, 13_500), (load_breast_cancer, 4_836)]
)
def test_forest_fits_flash_budget_and_reported_table_size_is_correct(
    load_dataset, max_flash_bytes, tmp_path
):
    X, _, y, _ = train_test_split(*load_dataset(return_X_y=True), random_state=0)
    forest = RandomForestClassifier(30, max_depth=8, random_state=0).fit(X, y)
    (note,) = save_packed_c(forest, tmp_path, input_dtype="float32").notes
    compile_for_chip("cortex-m4", "model.c", "-Wl,-e,model_predict", cwd=tmp_path)
    assert (
        int(run_toolchain_command("arm-none-eabi-size a.out", cwd=tmp_path).split()[6])
        <= max_flash_bytes
    )
    symbols = run_toolchain_command("arm-none-eabi-nm -S -t d a.out", cwd=tmp_path)
    table_bytes = sum(
        map(int, re.findall(r"(\d+) \w model_(?:bit_stream|thresholds)$", symbols, re.M))
    )
    assert f"tables take {table_bytes:,} bytes" in note


@pytest.fixture(scope="module")
def sketch_directory(tmp_path_factory):
    directory = shutil.copytree(
        EXAMPLES_DIRECTORY / "arduino", tmp_path_factory.mktemp("iris") / "arduino"
    )
    with chdir(directory):
        runpy.run_path(str(EXAMPLES_DIRECTORY / "iris_model.py"))
    for name in ("iris", "petal"):
        save_packed_c(directory / f"{name}.joblib", directory, input_dtype="float32")
    return directory


def test_arduino_sketch_runs_two_models_on_an_uno(sketch_directory, tmp_path):
    hardware_flags = "-hardware /usr/share/arduino/hardware -hardware /usr/share/arduino-builder"
    board_flags = (
        "-tools /usr/bin -fqbn arduino:avr:uno -prefs compiler.cpp.extra_flags=-DDECIMAL_DIG=9"
    )
    run_toolchain_command(
        f"arduino-builder {hardware_flags} {board_flags} -build-path",
        tmp_path,
        "arduino.ino",
        cwd=sketch_directory,
    )
    arguments = [
        require_executable("simavr"),
        "-m",
        "atmega328p",
        "-f",
        "16000000",
        "arduino.ino.elf",
    ]
    with subprocess.Popen(
        ["timeout", "300", *arguments], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as emulator:
        serial_output = "".join(emulator.stderr.readline() for _ in range(3))
        emulator.terminate()
    flowers = np.float32([[5.1, 3.5, 1.4], [5.7, 2.8, 4.1], [6.9, 3.1, 5.4]])
    widths = joblib.load(sketch_directory / "petal.joblib").predict(flowers)
    species = joblib.load(sketch_directory / "iris.joblib").predict(np.c_[flowers, widths])
    assert len(set(species)) == 3
    for label, width in zip(species, widths, strict=True):
        assert f"{label}, petal width {width:.3f}" in serial_output


def test_packed_c_runs_as_webassembly_under_node(sketch_directory):
    flags = "--target=wasm32 -Os -nostdlib -mbulk-memory -Wl,--no-entry,--export-all"
    run_toolchain_command(f"clang {flags} iris.c -o iris.wasm", cwd=sketch_directory)
    assert "150 rows: the same" in run_toolchain_command(
        "node", EXAMPLES_DIRECTORY / "webassembly/check.mjs", cwd=sketch_directory
    )
