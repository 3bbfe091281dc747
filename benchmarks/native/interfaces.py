"""Time the costs outside the kernel: table input, call overhead, threads, and a large build.

python -m benchmarks.native.interfaces
"""

import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import treec

# getrusage would count the memory of the process that started this one, so the peak comes from
# /proc, and the C compiler runs under a memory limit.
BUILD_SCRIPT = """
import os, re, sys, time, treec
os.environ["CC"] = "prlimit --as=400000000 cc"
start = time.perf_counter()
treec.native(sys.argv[1])
peak = int(re.search(r"VmHWM:\\D+(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e9
print(f"{time.perf_counter() - start:.1f} s, {peak:.2f} GB, and under 0.4 GB for the compiler")
"""


def time_functions(*functions, number=1):
    """Return each function's best seconds per call, over seven interleaved rounds."""
    return np.min(
        [
            [timeit.timeit(function, number=number) / number for function in functions]
            for _ in range(7)
        ],
        0,
    )


def measure_pipeline():
    X = pd.read_csv(Path(os.environ["TREEC_DATA"]) / "adult.csv.gz")
    y, numeric_columns = X.pop("class"), X.select_dtypes("number").columns
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    preprocessor = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numeric_columns), remainder=encoder
    )
    model = make_pipeline(preprocessor, HistGradientBoostingClassifier(early_stopping=False)).fit(
        X[:20_000], y[:20_000]
    )
    X = X[20_000:]
    predictor = treec.native(model, example=X)
    for rows, number in ((X, 1), (X[:1], 20)):
        tables = {
            "pandas": rows,
            "Polars": pl.from_pandas(rows),
            "Arrow": pa.Table.from_pandas(rows),
        }
        for table in tables.values():
            np.testing.assert_array_equal(predictor.predict(table), model.predict(rows))
        functions = [
            lambda rows=rows: model.predict(rows),
            *(lambda table=table: predictor.predict(table) for table in tables.values()),
        ]
        baseline_seconds, *treec_timings = time_functions(*functions, number=number)
        ratios = ", ".join(
            f"{library} {baseline_seconds / treec_seconds:.0f}×"
            for library, treec_seconds in zip(tables, treec_timings, strict=True)
        )
        print(
            f"Pipeline.predict on {len(rows):,} rows, {baseline_seconds * 1e3:.1f} ms, "
            f"over treec: {ratios}"
        )


def measure_call_overhead():
    X, y = make_friedman1(100, random_state=0)
    predictor = treec.native(DecisionTreeRegressor(max_depth=1).fit(X, y))
    row = X[:1]
    (seconds,) = time_functions(lambda: predictor.predict(row), number=20_000)
    print(f"One call on a stump: {seconds * 1e6:.2f} µs")


def measure_threads():
    X, y = make_friedman1(1_000_000, random_state=0)
    model = HistGradientBoostingClassifier(max_iter=500, early_stopping=False).fit(
        X[:10_000], y[:10_000] > 14
    )
    one_thread, two_threads = (treec.native(model, threads=thread_count) for thread_count in (1, 2))
    np.testing.assert_array_equal(one_thread.predict_proba(X), two_threads.predict_proba(X))
    one_thread_seconds, two_thread_seconds = time_functions(
        lambda: one_thread.predict_proba(X), lambda: two_threads.predict_proba(X)
    )
    print(f"Two threads on {len(X):,} rows: {one_thread_seconds / two_thread_seconds:.2f}×")


def measure_large_build():
    forest = RandomForestRegressor(max_features=2, random_state=0).fit(
        *make_friedman1(24_000, noise=1, random_state=0)
    )
    node_count = sum(tree.tree_.node_count for tree in forest)
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/forest.joblib"
        joblib.dump(forest, path)
        print(f"A file of {node_count:,} nodes to a loaded library: ", end="", flush=True)
        subprocess.run(
            [sys.executable, "-c", BUILD_SCRIPT, path],
            env=os.environ | {"TREEC_CACHE": directory},
            check=True,
        )


def main():
    for measure in (measure_pipeline, measure_call_overhead, measure_threads, measure_large_build):
        measure()


if __name__ == "__main__":
    main()
