"""Generated C on real compilers: warnings, C++ and linking."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support.checks import assert_exact, require_executable
from support.models import get_fitted_model
from support.toolchains import require_toolchain

import treec

STRICT_FLAGS = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-O2"]
CORE_MODELS = ["encoder-small-tree", "gb-multiclass", "RandomForest-regression"]
FULL_MODELS = [
    "encoder-float32-tree",
    "hgb-categories",
    "ExtraTrees-two_labels",
    "imputer-sentinel",
    "StandardScaler()-float32",
    "labels-single",
]


def run_and_get_stdout(*arguments, cwd):
    if not arguments[0].startswith("./"):
        require_toolchain(*arguments)
    process = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "name", [*CORE_MODELS, *(pytest.param(name, marks=pytest.mark.full) for name in FULL_MODELS)]
)
def test_compiles_without_warnings_as_c99_and_as_cpp(name, compiler, tmp_path):
    model, X = get_fitted_model(name)
    for optimize, flags in [
        ("readable", ["-std=c99"]),
        ("readable", ["-x", "c++"]),
        ("speed", ["-std=c99"]),
        ("speed", ["-std=c99", "-Dmodel_PORTABLE"]),
        ("speed", ["-std=c99", "-march=x86-64-v4"]),
        ("speed", ["-x", "c++", "-march=x86-64-v4"]),
    ]:
        treec.compile(model, "c", optimize=optimize, example=X).save(tmp_path)
        run_and_get_stdout(
            require_executable(compiler), *STRICT_FLAGS, *flags, "-c", "model.c", cwd=tmp_path
        )


def test_ziglang_is_the_fallback_compiler(monkeypatch, tmp_path):
    pytest.importorskip("ziglang")
    from treec.runtime.compiler import find_compiler

    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_compiler() == [sys.executable, "-m", "ziglang", "cc"]
    model, X = get_fitted_model("gb-multiclass")
    assert_exact(model, "c", X)
    np.testing.assert_array_equal(treec.native(model).predict(X), model.predict(X))


@pytest.mark.parametrize("language", ["c", "c++"])
def test_two_models_link_into_one_program(language, tmp_path):
    first_model, X = get_fitted_model("gb-huber")
    second_model, _ = get_fitted_model("ExtraTree-regression")
    treec.compile(first_model, "c", name="first").save(tmp_path)
    treec.compile(second_model, "c", name="second").save(tmp_path)
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include "first.h"
        #include "second.h"
        int main(void) {{
            const double row[] = {{{", ".join(map(repr, X[0].tolist()))}}};
            double a, b;
            int status = first_predict(row, &a) | second_predict(row, &b);
            printf("%.17g %.17g", a, b);
            return status;
        }}
    """)
    gcc = require_executable("gcc")
    run_and_get_stdout(gcc, "-c", "first.c", "second.c", cwd=tmp_path)
    run_and_get_stdout(
        gcc, "first.o", "second.o", "-x", language, "main.c", "-lm", "-o", "both", cwd=tmp_path
    )
    actual = list(map(float, run_and_get_stdout("./both", cwd=tmp_path).split()))
    assert actual == [first_model.predict(X[:1])[0], second_model.predict(X[:1])[0]]


@pytest.mark.parametrize(
    "name", ["encoder-small-tree", "hgb-categories", "RandomForest-regression"]
)
def test_symbols_are_prefixed_with_no_heap_or_mutable_globals(name, tmp_path):
    treec.compile(get_fitted_model(name)[0], "c", name="churn").save(tmp_path)
    run_and_get_stdout(
        require_executable("gcc"),
        "-O2",
        "-fno-pic",
        "-fno-stack-protector",
        "-c",
        "churn.c",
        cwd=tmp_path,
    )
    symbols = re.findall(
        r" (\w) (\w+)", run_and_get_stdout(require_executable("nm"), "churn.o", cwd=tmp_path)
    )
    allowed_imports = {"exp", "memcpy", "memmove", "memset", "strcmp"}
    assert {symbol for symbol_type, symbol in symbols if symbol_type == "U"} <= allowed_imports
    assert all(
        symbol_type in "TtRr" and symbol.startswith("churn_")
        for symbol_type, symbol in symbols
        if symbol_type != "U"
    )


def test_fast_math_fails_the_build(monkeypatch):
    monkeypatch.setenv("CC", f"{require_executable('gcc')} -ffast-math")
    with pytest.raises(treec.TreecError, match="Fast-math"):
        treec.native(get_fitted_model("gb-huber")[0])


def test_small_tree_emits_if_statements_on_named_columns():
    source = treec.compile(get_fitted_model("encoder-small-tree")[0], "c").files["model.c"]
    assert re.search(r"if \(sex == model_sex_is_(fe)?male\)", source)
    assert re.search(r"if \(age [<>]", source)
