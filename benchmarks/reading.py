"""Time building the IR of a large forest after a scaler, against loading it and predicting once.

python benchmarks/reading.py [--profile]
"""

import argparse
import cProfile
import os
import pstats
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import joblib
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from treec.driver import build_ir, load_estimator
from treec.options import Options

ROW_COUNT, COLUMN_COUNT, ROUND_COUNT = 24_000, 10, 5


def time_call(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_case(path: Path, decimals: int | None, profile: bool) -> None:
    X, y = make_friedman1(ROW_COUNT, COLUMN_COUNT, noise=1, random_state=0)
    X = 100 * X if decimals is None else (100 * X).round(decimals)
    if not path.exists():
        forest = RandomForestRegressor(max_features=3, random_state=0)
        joblib.dump(make_pipeline(StandardScaler(), forest).fit(X, y), path)

    def load_and_predict() -> object:
        return joblib.load(path).predict(X)

    def load_and_build_ir() -> object:
        return build_ir(load_estimator(path, Options()), Options())

    model = build_ir(load_estimator(path, Options()), Options())
    timings = [
        (time_call(load_and_predict), time_call(load_and_build_ir)) for _ in range(ROUND_COUNT)
    ]
    baseline_seconds, treec_seconds = map(min, zip(*timings, strict=True))
    print(
        f"| {'continuous' if decimals is None else f'{decimals} decimals'} "
        f"| {len(model.forest.condition_index):,} | {len(model.conditions):,} "
        f"| {baseline_seconds:.2f} s | {treec_seconds:.2f} s "
        f"| {treec_seconds / baseline_seconds:.1f} |"
    )
    if profile:
        with cProfile.Profile() as profiler:
            load_and_build_ir()
        pstats.Stats(profiler).sort_stats("cumulative").print_stats(45)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="store_true", help="show where reading spends its time")
    parser.add_argument("--keep", type=Path, help="a directory that caches the fitted forests")
    arguments = parser.parse_args()
    print("| Columns | Nodes | Distinct splits | Load and predict | File to IR | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for decimals in (None, 2):
            path = (arguments.keep or Path(temporary_directory)) / f"forest-{decimals}.joblib"
            measure_case(path, decimals, arguments.profile)


if __name__ == "__main__":
    main()
