"""Compare treec's Python module with m2cgen's on one row, a batch, and import cost.

Usage: python benchmarks/generated_python.py [KEYWORD...]   (needs: pip install '.[bench]')
TREEC_DATA names the directory of public datasets. Keywords select models, and BENCHMARK_CACHE may
name a directory that caches the fitted models and m2cgen's code.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import importlib.util
import subprocess
import sys
import tempfile
import time
from copy import deepcopy
from pathlib import Path

import joblib
import m2cgen
import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from public_data import DATASETS, load_encoded_dataset
from sklearn.base import is_classifier
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import treec

ROW_COUNT, ROUND_COUNT = 4_000, 7
LIGHTGBM_PARAMS = {"verbose": -1, "n_jobs": 1}
# m2cgen needs an explicit XGBoost base_score.
TUNING_MODELS = {
    "One tree of depth 10; diamonds": DecisionTreeRegressor(max_depth=10),
    "Forest of depth 8; diamonds": RandomForestRegressor(max_depth=8),
    "Default forest; churn": RandomForestClassifier(),
    "LightGBM, 500 trees; diamonds": LGBMRegressor(n_estimators=500, **LIGHTGBM_PARAMS),
    "LightGBM, 100 trees; 28 continuous": LGBMClassifier(**LIGHTGBM_PARAMS),
    "LightGBM, 26 classes, 10 rounds; letter": LGBMClassifier(n_estimators=10, **LIGHTGBM_PARAMS),
    "XGBoost, 100 trees; 28 continuous": XGBClassifier(n_estimators=100, base_score=0.5),
}
HELD_OUT_MODELS = {
    "One tree of depth 4; churn": DecisionTreeClassifier(max_depth=4),
    "Forest, 10 trees of depth 6; adult": RandomForestClassifier(10, max_depth=6),
    "Forest of depth 8, 26 classes; letter": RandomForestClassifier(max_depth=8),
    "Default forest; ames": RandomForestRegressor(),
    "Extra trees, 30 of depth 12; california": ExtraTreesRegressor(30, max_depth=12),
    "LightGBM, 300 trees of 63 leaves; california": LGBMRegressor(
        n_estimators=300, num_leaves=63, **LIGHTGBM_PARAMS
    ),
    "LightGBM, 100 trees; ames": LGBMRegressor(**LIGHTGBM_PARAMS),
    "XGBoost, 300 trees; adult": XGBClassifier(n_estimators=300, base_score=0.5),
    "XGBoost, 200 trees of depth 3; diamonds": XGBRegressor(
        n_estimators=200, max_depth=3, base_score=0.5
    ),
}
# Linux only: a child's ru_maxrss would start from this process's size.
IMPORT_SCRIPT = """
import time
start = time.process_time()
import {module}
{module}.{function}({row})
seconds = time.process_time() - start
print(seconds, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def load_data(name):
    """Return shuffled X and y. m2cgen supports neither strings nor NaN, so both become codes."""
    if name not in DATASETS:
        return make_classification(30_000, int(name.split()[0]), n_informative=20, random_state=0)
    X, y = load_encoded_dataset(name)
    return X.fillna(-1).to_numpy(float), y.to_numpy()


def prepare_case(model, dataset_name):
    """Return the model fitted on up to 25,000 rows, ROW_COUNT test rows, and m2cgen's code."""
    X, y = load_data(dataset_name)
    train_row_count = min(25_000, len(X) * 3 // 4)
    model.set_params(random_state=0).fit(X[:train_row_count], y[:train_row_count])
    sys.setrecursionlimit(10_000)  # m2cgen recurses once for each tree
    return (
        model,
        np.resize(X[train_row_count:], (ROW_COUNT, X.shape[1])),
        m2cgen.export_to_python(model),
    )


def measure_import(path, function, row):
    """Return the milliseconds and peak megabytes to import and predict in a new interpreter."""
    script = IMPORT_SCRIPT.format(module=path.stem, function=function, row=row)
    argv = [sys.executable, "-E", "-S", "-c", script]
    seconds, kilobytes = subprocess.check_output(argv, cwd=path.parent).split()
    return 1e3 * float(seconds), int(kilobytes) / 1e3


def import_module_from_path(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def time_functions(functions):
    """Return each function's output and best microseconds per row, over interleaved rounds."""
    outputs, times_by_round = [], []
    for _ in range(ROUND_COUNT):
        outputs, times = [], []
        for function in functions:
            start = time.process_time()
            outputs.append(function())
            times.append(1e6 * (time.process_time() - start) / ROW_COUNT)
        times_by_round.append(times)
    return outputs, np.min(times_by_round, axis=0)


def measure_case(model, X, baseline_code, directory, optimize):
    """Return the values for a row of the timing table, and for a row of the import table."""
    method = "predict_proba" if is_classifier(model) else "predict"
    baseline_path, treec_path = directory / "baseline.py", directory / "model.py"
    baseline_path.write_text(baseline_code)
    treec.compile(model, "python", optimize=optimize).save(directory)
    rows = X.tolist()
    cold_import, cached_import = (
        np.array(
            [
                measure_import(baseline_path, "score", rows[0]),
                measure_import(treec_path, method, rows[0]),
            ]
        )
        for _ in range(2)
    )
    baseline_predict = import_module_from_path(baseline_path).score
    treec_module = import_module_from_path(treec_path)
    predict_row = getattr(treec_module, method)
    predict_batch = getattr(treec_module, f"{method}_batch")
    outputs, (baseline_time, row_time, batch_time) = time_functions(
        [
            lambda: list(map(baseline_predict, rows)),
            lambda: list(map(predict_row, rows)),
            lambda: predict_batch(rows),
        ]
    )

    expected = getattr(model, method)(X)
    # Sums are bit-identical, but math libraries differ in the last bits of exp.
    rtol, atol = 0, 0
    if isinstance(model, LGBMClassifier | XGBClassifier):
        rtol, atol = (1e-6, 2e-7) if expected.dtype == np.float32 else (1e-12, 1e-15)
    for actual in outputs[1:]:
        np.testing.assert_allclose(actual, expected, rtol, atol)
    is_close = np.isclose(outputs[0], expected, rtol=1e-4, atol=1e-6)
    is_mismatch = ~is_close.reshape(ROW_COUNT, -1).all(axis=1)

    timings = [
        f"{baseline_time:.3g}",
        *(f"{elapsed:.3g} ({baseline_time / elapsed:.2f}x)" for elapsed in (row_time, batch_time)),
    ]
    file_sizes = [path.stat().st_size / 1e3 for path in (baseline_path, treec_path)]
    pairs = [file_sizes, *cold_import.T, *cached_import.T]
    import_costs = [f"{baseline:,.0f} / {actual:,.0f}" for baseline, actual in pairs]
    return [*timings, str(is_mismatch.sum())], import_costs


def format_row(*values):
    return f"| {' | '.join(values)} |"


def main(*keywords):
    cached_prepare = joblib.Memory(os.environ.get("BENCHMARK_CACHE"), verbose=0).cache(prepare_case)
    import_rows = []
    print(
        format_row("Model", "m2cgen, µs a row", "One row", "Batch", "Rows that m2cgen gets wrong")
    )
    print("|---|--:|--:|--:|--:|")
    for name, model in (TUNING_MODELS | HELD_OUT_MODELS).items():
        for optimize in [None, "speed"] if name.startswith("Default") else [None]:
            title = f"{name}; `--optimize speed`" if optimize else name
            if name in HELD_OUT_MODELS:
                title += " †"
            if all(keyword in title for keyword in keywords):
                case = cached_prepare(deepcopy(model), name.partition("; ")[2])
                with tempfile.TemporaryDirectory() as directory:
                    timings, import_costs = measure_case(*case, Path(directory), optimize)
                print(format_row(title, *timings), flush=True)
                import_rows.append(format_row(title, *import_costs))
    print("\n† Not used in tuning.")
    print("\nEach cell is m2cgen / treec.\n")
    print(
        format_row("Model", "File, kB", "First import, ms", "Peak MB", "From .pyc, ms", "Peak MB")
    )
    print("|---|--:|--:|--:|--:|--:|", *import_rows, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
