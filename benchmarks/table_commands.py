"""Measure train, inspect, explain and predict at a typical size, and at ten times that.

    python benchmarks/table_commands.py [DIMENSION]...

Each command runs in a forked process, so its CPU time excludes Python's startup, and its peak
memory includes the loaded libraries. The time of `predict` excludes the C compiler. Linux only.
"""

import os
import sys
import tempfile
import time
import traceback
from contextlib import chdir

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import joblib
import matplotlib.figure  # noqa: F401
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

from treec import explain, inspect, predict, train

TYPICAL_SIZES = {
    "rows": 100_000,
    "trees": 1000,
    "depth": 150,
    "columns": 500,
    "levels": 5000,
    "classes": 100,
}


def make_table(dimension, size):
    rng = np.random.default_rng(0)
    row_counts = {
        "rows": size,
        "trees": 200,
        "depth": size + 1,
        "columns": 2000,
        "levels": 3 * size,
    }
    row_count = row_counts.get(dimension, 20_000)
    X = pd.DataFrame(rng.normal(size=(row_count, size if dimension == "columns" else 8)).round(3))
    X = X.add_prefix("c")
    y = (X["c0"] + X["c1"] + rng.normal(size=row_count) > 0) * 1
    if dimension == "depth":  # with alternating labels, each split separates one row
        X, y = pd.DataFrame({"c0": np.arange(row_count) + 0.5, "c1": 0.5}), np.arange(row_count) % 2
    if dimension == "levels":
        X["c1"] = [f"level {row % size}" for row in range(row_count)]
    if dimension == "classes":
        y = pd.qcut(X["c0"].rank(method="first"), size, labels=False)
    return X.assign(y=np.char.add("k", np.asarray(y).astype(str)))


def save_table(dimension, size):
    pyarrow.csv.write_csv(pa.table(make_table(dimension, size)), "rows.csv")


def run_train(dimension, size):
    options = {
        "trees": {"model": "forest", "trees": size, "max_depth": 4},
        "depth": {"max_depth": 0, "test_size": 0},
    }
    trained = train("rows.csv", "y", **options.get(dimension, {}))
    str(trained)
    trained.save("model.joblib")


def save_model_with_all_categories(dimension, size):
    """Save a model that encodes all categories, since `train` merges the infrequent ones."""
    rows = make_table(dimension, size)
    encoder = make_column_transformer((OrdinalEncoder(), ["c1"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier(max_depth=6, random_state=0))
    joblib.dump(model.fit(rows.drop(columns="y"), rows["y"]), "model.joblib")


def run_inspect(*_):
    inspection = inspect("model.joblib", "rows.csv")
    str(inspection)
    inspection.save(nodes="nodes.csv")
    inspection.html("report.html", "c0", "c1")


def run_explain(dimension, size):
    explain("model.joblib", "rows.csv", size - 1 if dimension in ("rows", "depth") else 0)


def run_predict(*_):
    predict("model.joblib", "rows.csv", "scored.csv")


def measure_forked(job, *arguments):
    """Run `job` in a forked process, and format its CPU seconds and peak megabytes."""
    read_fd, write_fd = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            job(*arguments)
            os.write(write_fd, str(time.process_time()).encode())
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    _, status, usage = os.wait4(pid, 0)
    if status:
        sys.exit(f"{job.__name__} failed")
    return f"{float(os.read(read_fd, 100)):.1f} s, {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"


if __name__ == "__main__":
    print("| Size | train | inspect | explain | predict |\n|---" + "|--:" * 4 + "|", flush=True)
    for dimension in sys.argv[1:] or TYPICAL_SIZES:
        for size in (TYPICAL_SIZES[dimension], 10 * TYPICAL_SIZES[dimension]):
            with tempfile.TemporaryDirectory() as directory, chdir(directory):
                measure_forked(save_table, dimension, size)
                measurements = [measure_forked(run_train, dimension, size)]
                if dimension == "levels":
                    measure_forked(save_model_with_all_categories, dimension, size)
                for job in (run_inspect, run_explain, run_predict):
                    measurements.append(measure_forked(job, dimension, size))
            print(f"| {size:,} {dimension} | {' | '.join(measurements)} |", flush=True)
