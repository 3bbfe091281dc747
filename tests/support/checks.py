"""Assertions that compare compiled code with its estimator, and helpers that run treec."""

import os
import shutil
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest

import treec
from support import servers
from support.tolerances import EXACT, assert_within_declared
from treec.options import Options
from treec.verification.runners.sql import open_engine

ENGINES = {
    "python": {"target": "python"},
    "c": {"target": "c"},
    "duckdb": {"target": "sql", "dialect": "duckdb"},
    "sqlite": {"target": "sql", "dialect": "sqlite"},
    "postgres": {"target": "sql", "dialect": "postgres"},
    "mysql": {"target": "sql", "dialect": "mysql"},
    "clickhouse": {"target": "sql", "dialect": "clickhouse"},
    "spark": {"target": "sql", "dialect": "spark"},
    "onnx": {"target": "onnx"},
}
SLOW_ENGINES = ["postgres", "mysql", "clickhouse", "spark"]  # test_sql_*.py runs these
SQL_ENGINES = [name for name, options in ENGINES.items() if options["target"] == "sql"]


def parametrize_engines(*names):
    """Parametrize a test by `engine`. Spark tests share one worker, as the JVM starts slowly."""
    marks = {"spark": [pytest.mark.xdist_group("spark")]}
    return pytest.mark.parametrize(
        "engine", [pytest.param(name, marks=marks.get(name, [])) for name in names]
    )


parametrize_default_engines = parametrize_engines(
    *(name for name in ENGINES if name not in SLOW_ENGINES)
)
parametrize_sql_engines = parametrize_engines(*SQL_ENGINES)


def assert_exact(model, engine, data=None, probes=1500, tolerances=None, **options):
    """Assert that `verify` passes on `engine`, within `tolerances` if given. Return the report."""
    options = {**ENGINES[engine], "connect": servers.get_engine_url(engine), **options}
    report = treec.verify(model, data=data, probes=probes, **options)
    assert report.ok, str(report)
    if tolerances is not None:
        assert_within_declared(report, tolerances)
    return report


def open_sql_session(engine):
    """Open a session on the SQL engine, for use as a context manager."""
    return open_engine(Options(dialect=engine, connect=servers.get_engine_url(engine)))


def compile_to_sql(model, engine, **options):
    """Return the SQL for `model` in the dialect of `engine`."""
    (source,) = treec.compile(model, "sql", dialect=engine, **options).files.values()
    return source


def assert_native_matches_estimator(model, X, tolerances, **options):
    """Assert that `treec.native(model)` has the same methods and outputs as `model` on `X`."""
    predictor = treec.native(model, example=X, **options)
    for method in ("predict", "predict_proba", "decision_function", "score_samples", "apply"):
        assert hasattr(predictor, method) == hasattr(model, method), method
        if not hasattr(model, method):
            continue
        actual, expected = getattr(predictor, method)(X), getattr(model, method)(X)
        assert type(actual) is type(expected)
        if not isinstance(actual, list):  # a multi-output classifier returns one array per output
            actual, expected = [actual], [expected]
        for actual_array, expected_array in zip(actual, expected, strict=True):
            assert actual_array.shape == expected_array.shape, method
            output = {"predict": "prediction", "predict_proba": "proba"}.get(method, "raw")
            if method == "predict":
                assert actual_array.dtype == expected_array.dtype
            if tolerances[output] == EXACT or actual_array.dtype.kind != "f":
                np.testing.assert_array_equal(actual_array, expected_array)
            else:
                np.testing.assert_allclose(actual_array, expected_array, *tolerances[output])


def compile_python_module(model, **options):
    """Compile `model` to Python, and return the executed module."""
    module = ModuleType("model")
    exec(treec.compile(model, "python", **options).files["model.py"], vars(module))
    return module


def run_cli_subprocess(*arguments, cwd=None, env=None):
    """Run the treec CLI in a subprocess, and return the `CompletedProcess`."""
    argv = [sys.executable, "-m", "treec", *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, text=True, cwd=cwd, env=env)


def require_executable(name):
    """Return the path of the executable `name`, or skip the test if it is not installed."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def get_chromium_command(directory):
    """Return the command for a headless browser that resolves no host but 127.0.0.1."""
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    resolver_rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return [
        require_executable("chromium"),
        *flags,
        f"--user-data-dir={directory / 'profile'}",
        resolver_rules,
    ]
