"""Every target must match the source model on the cases in support.fault_cases.

Bugs specific to a database server or a microcontroller are tested with that target.
"""

import itertools
import sqlite3
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.lib.recfunctions import append_fields
from sklearn.ensemble import GradientBoostingClassifier as GBC
from sklearn.ensemble import RandomForestRegressor
from support.checks import (
    ENGINES,
    SLOW_ENGINES,
    assert_exact,
    compile_python_module,
    parametrize_default_engines,
    require_executable,
)
from support.fault_cases import (
    CASES,
    CORE_CASES,
    LIGHTGBM_PARAMS,
    REGRESSORS,
    SLOW_CASES,
    TreeClassifier,
    build_case,
    build_column,
    draw_noise,
    enumerate_tree_shapes,
    fit_tree_of_shape,
)
from support.toolchains import require_toolchain

import treec


def iter_case_params():
    engines = [engine for engine in ENGINES if engine not in SLOW_ENGINES]
    for name, engine in itertools.product(CASES, engines):
        is_core = name in CORE_CASES or (engine == "python" and name not in SLOW_CASES)
        yield pytest.param(name, engine, marks=[] if is_core else [pytest.mark.full])


@pytest.mark.parametrize(("name", "engine"), list(iter_case_params()))
def test_target_matches_source_on_fault_case(name, engine):
    model, X = build_case(name)
    assert assert_exact(model, engine, X, probes=40).data_rows == len(X)


@parametrize_default_engines
def test_penguin_row_on_threshold_is_exact(engine, data_directory):
    X = pd.read_csv(data_directory / "penguins_classification.csv")
    model = TreeClassifier().fit(X.drop(columns="Species"), X.pop("Species"))
    assert_exact(model, engine, pd.DataFrame([[45.6, 19.4]], columns=X.columns), probes=40)


@parametrize_default_engines
def test_titanic_rows_with_missing_age_are_exact(engine, data_directory):
    frame = pd.read_csv(data_directory / "titanic.csv")
    X = frame[["Pclass", "Age", "Fare"]]
    assert_exact(
        TreeClassifier(max_depth=6).fit(X, frame.Survived), engine, X[X.Age.isna()], probes=40
    )


def test_none_and_nan_are_missing_but_empty_string_is_not():
    model, X = build_case("an_encoders_special_codes")
    module, expected = compile_python_module(model), model.predict(X.replace("new", "")).tolist()
    assert module.predict_batch([["a"], [None], ["nan"], ["None"], [""]]) == expected
    assert module.predict([np.nan]) == expected[1] != module.predict(["nan"])


def test_onnx_is_exact_for_small_tree_shapes_at_each_index():
    rng = np.random.default_rng(0)
    trees = [
        fit_tree_of_shape(shape, rng)
        for leaf_count in range(1, 6)
        for shape in enumerate_tree_shapes(leaf_count)
    ]
    X = np.array(list(itertools.product([0.0, 1.0], repeat=4)))
    forest = RandomForestRegressor(1).fit(X, X[:, 0])
    assert len(trees) == 23
    for first_index in range(len(trees)):
        forest.estimators_ = [trees[first_index], trees[first_index - 1], trees[first_index - 9]]
        assert_exact(forest, "onnx", X, probes=0)


@pytest.mark.full
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O0", "-O3 -march=native -ffp-contract=fast"])
@pytest.mark.parametrize("library", ["xgboost", "catboost"])
def test_accumulation_is_exact_under_compiler_flags(
    library, flags, compiler, tmp_path, monkeypatch
):
    # `flags` come last, so that they override the flags that treec passes.
    script = tmp_path / "cc"
    script.write_text(f'#!/bin/sh\nexec {require_executable(compiler)} "$@" {flags}\n')
    script.chmod(0o755)
    monkeypatch.setenv("CC", str(script))
    model, X = build_case(f"sum_drifts-{library}")
    assert_exact(model, "c", X, probes=40)


@pytest.mark.full
def test_readable_c_for_deep_tree_stays_within_nesting_limit():
    source = treec.compile(build_case("a_chain_1500_deep")[0], "c", optimize="readable").files[
        "model.c"
    ]
    depth_changes = [{"{": 1, "(": 1, "}": -1, ")": -1}.get(character, 0) for character in source]
    assert max(itertools.accumulate(depth_changes)) < 128


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="limits memory with ulimit")
def test_gcc_compiles_large_forest_within_one_gigabyte(tmp_path):
    X = draw_noise(1000, 8)
    model = RandomForestRegressor(500, max_depth=10, max_features=1, random_state=0)
    treec.compile(model.fit(X, draw_noise(1000, seed=1)), "c").save(tmp_path)
    command = f"ulimit -v {2**20}; {require_executable('gcc')} -O2 -c model.c"
    subprocess.run(["sh", "-c", command], cwd=tmp_path, check=True)


def test_two_headers_coexist_in_c_and_cpp(tmp_path):
    for name, case_name in (("first", "index_for_label-quoted"), ("second", "ties-2")):
        treec.compile(build_case(case_name)[0], "c", name=name).save(tmp_path)
    (tmp_path / "main.c").write_text("""
        #include "first.h"
        #include "second.h"
        int main(void) {
            const double row[] = {2, 0, 0};
            int a = 0, b = -1;
            return first_predict(row, &a) || second_predict(row, &b) || first_classes[a][0] != 92;
        }
    """)
    gcc = require_executable("gcc")
    require_toolchain(gcc, "-x", "c++")
    subprocess.run([gcc, "-c", "first.c", "second.c"], cwd=tmp_path, check=True)
    for language in ("c", "c++"):
        arguments = [gcc, "first.o", "second.o", "-x", language, "main.c", "-lm"]
        subprocess.run(arguments, cwd=tmp_path, check=True)
        subprocess.run([tmp_path / "a.out"], check=True)


# Modelled on Arduino.h, which also includes the standard headers first.
ARDUINO_MACROS = """
    #include <math.h>
    #include <stdlib.h>
    #include <string.h>
    #define min(a, b) ((a) < (b) ? (a) : (b))
    #define max(a, b) ((a) > (b) ? (a) : (b))
    #define abs(x) ((x) > 0 ? (x) : -(x))
    #define round(x) ((long)((x) + 0.5))
    #define bit(b) (1UL << (b))
    #define word(...) makeWord(__VA_ARGS__)
    #undef memcpy
    #define memcpy(to, from, size) memmove((to), (from), (size))
"""


@pytest.mark.parametrize("optimize", ["readable", "size", "speed"])
def test_c_is_exact_when_common_names_are_macros(optimize, tmp_path, monkeypatch):
    (tmp_path / "board.h").write_text(ARDUINO_MACROS)
    script = tmp_path / "cc"
    script.write_text(
        f'#!/bin/sh\nexec {require_executable("gcc")} -include {tmp_path}/board.h "$@"\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("CC", str(script))
    X = pd.DataFrame(draw_noise(60, 3), columns=["min", "abs", "memcpy"])
    model = GBC(n_estimators=2).fit(X, np.digitize(X.sum(axis=1), [-1, 1]))
    assert_exact(model, "c", X, probes=40, optimize=optimize)


@pytest.mark.parametrize("column_type", ["INTEGER", "REAL", "DOUBLE", "DECIMAL(9, 2)"])
@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_sql_constants_are_not_read_as_decimal(dialect, column_type):
    model, X = build_case("leaves_of_every_size")
    connection = {"duckdb": duckdb, "sqlite": sqlite3}[dialect].connect(":memory:")
    connection.execute(f"CREATE TABLE data (x0 {column_type}, x1 {column_type})")
    connection.executemany("INSERT INTO data VALUES (?, ?)", X.tolist())
    query = treec.compile(model, "sql", dialect=dialect).files["model.sql"]
    assert [value for (value,) in connection.execute(query).fetchall()] == model.predict(X).tolist()


@pytest.mark.parametrize("target", ["python", "c", "sql", "onnx"])
def test_linear_leaves_are_rejected(target):
    X = draw_noise(100, 2)
    model = LGBMRegressor(linear_tree=True, **LIGHTGBM_PARAMS).fit(X, X[:, 0])
    with pytest.raises(treec.TreecError, match="linear_tree=False"):
        treec.compile(model, target)


@pytest.mark.parametrize("target", ["python", "c", "sql", "onnx"])
def test_unknown_node_field_is_rejected(target):
    model = REGRESSORS["hgb"]().fit(build_column(0, 1, 2), [0, 1, 2])
    tree = model._predictors[0][0]
    tree.nodes = append_fields(tree.nodes, "slope", np.ones(len(tree.nodes)), usemask=False)
    with pytest.raises(treec.TreecError, match="slope"):
        treec.compile(model, target)
