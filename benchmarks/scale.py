"""Measure the time and memory of each stage on a model of typical size, and at ten times that.

python benchmarks/scale.py [CASE...] [--stage STAGE]... [--keep DIR] [--profile]

Each measurement runs in a separate process. Times are CPU seconds, including the C compiler's.
A stage is killed after MAX_CPU_SECONDS.
"""

import argparse
import cProfile
import importlib
import multiprocessing
import os
import pstats
import resource
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

import treec
from treec import targets
from treec.api.verify import run_target
from treec.data.rows import Rows
from treec.driver import build_ir, build_ir_with_reference, load_estimator
from treec.options import Options
from treec.targets.registry import TARGETS
from treec.verification.verifier import Verifier

PROBE_COUNT, MAX_CPU_SECONDS = 300, 150
STAGES = ["load", "read", *TARGETS, *(f"verify {target}" for target in TARGETS)]
PRELOADED_MODULES = ["onnx", "onnxruntime"] + [
    f"treec.{stage}.{target}" for stage in ("targets", "verification.runners") for target in TARGETS
]
LIGHTGBM_PARAMS = {"verbose": -1, "n_jobs": 1, "min_child_samples": 1}


def make_noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(len(shape)).normal(size=shape).round(3)


def fit_many_trees(size: int) -> Any:
    model = GradientBoostingRegressor(n_estimators=size, learning_rate=0.01, subsample=0.2)
    return model.set_params(random_state=0).fit(make_noise(1000, 10), make_noise(1000))


def fit_deep_tree(size: int) -> Any:
    """Fit a tree of depth `size`. With alternating labels, each split separates one row."""
    x = np.arange(size + 1)
    return DecisionTreeClassifier().fit(x[:, None], x % 2)


def fit_many_columns(size: int) -> Any:
    forest = RandomForestRegressor(size // 50, max_features=1, random_state=0)
    return make_pipeline(StandardScaler(), forest).fit(make_noise(200, size), make_noise(200))


def make_categorical_data(size: int) -> tuple[pd.DataFrame, np.ndarray]:
    codes = np.arange(2 * size) % size
    X = pd.DataFrame({"shop": [f"shop {code}" for code in codes], "x": make_noise(len(codes))})
    return X, make_noise(size)[codes] + X.x


def fit_encoded_categories(encoder: Any, size: int) -> Any:
    preprocessor = make_column_transformer((encoder, ["shop"]), remainder="passthrough")
    forest = RandomForestRegressor(
        20, max_depth=12, max_features=1, max_samples=500, random_state=0
    )
    return make_pipeline(preprocessor, forest).fit(*make_categorical_data(size))


def fit_native_categories(size: int) -> Any:
    X, y = make_categorical_data(size)
    model = LGBMRegressor(n_estimators=20, min_data_per_group=1, cat_smooth=1, **LIGHTGBM_PARAMS)
    return model.fit(X.astype({"shop": "category"}), y)


def fit_many_classes(model: Any, size: int) -> Any:
    return model.fit(make_noise(3 * size, 10), np.arange(3 * size) % size)


# Case name -> (function that fits a model of a given size, typical size).
CASES: dict[str, tuple[Callable[[int], Any], int]] = {
    "trees": (fit_many_trees, 1000),
    "depth": (fit_deep_tree, 150),
    "columns": (fit_many_columns, 500),
    "one-hot": (partial(fit_encoded_categories, OneHotEncoder(handle_unknown="ignore")), 5000),
    "target-encoded": (partial(fit_encoded_categories, TargetEncoder()), 5000),
    "categories": (fit_native_categories, 5000),
    "forest-classes": (
        partial(fit_many_classes, RandomForestClassifier(10, max_leaf_nodes=32, random_state=0)),
        100,
    ),
    "boosted-classes": (
        partial(fit_many_classes, LGBMClassifier(n_estimators=3, num_leaves=4, **LIGHTGBM_PARAMS)),
        100,
    ),
    "rows": (lambda size: fit_many_trees(100), 10_000),
}


def get_resource_usage() -> tuple[float, float]:
    """Return the CPU seconds so far, and the peak megabytes of this process or any child."""
    usages = [
        resource.getrusage(scope) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    ]
    return sum(usage.ru_utime + usage.ru_stime for usage in usages), max(
        usage.ru_maxrss for usage in usages
    ) / 1024


def run_forked(function: Callable[[], Any]) -> Any:
    """Return the result of `function` from a forked process, or None if that process dies."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=lambda: sender.send(function()))
    process.start()
    process.join()
    return receiver.recv() if receiver.poll() else None


def measure_stage(function: Callable[[], Any], profile: bool) -> tuple[str, str]:
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))
    profiler = cProfile.Profile()
    try:
        if profile:
            profiler.runcall(function)
        else:
            function()
    except treec.TreecError as error:
        print(error, file=sys.stderr)
        return "rejected", "rejected"
    seconds, megabytes = get_resource_usage()  # a forked process starts with zero CPU time
    if profile:
        pstats.Stats(profiler).sort_stats("cumulative").print_stats(30)
    return f"{seconds:.2f}", f"{megabytes:,.0f}"


def measure_stages(path: Path, row_count: int, stages: list[str], profile: bool) -> list[Any]:
    options = Options()
    estimator = load_estimator(path, options)
    model, reference = build_ir_with_reference(estimator, options)

    def verify_target(target: str) -> None:
        """Run the same checks as `treec.verify`, without building the IR again."""
        data = Rows.from_data(make_noise(row_count, 10)) if row_count else None
        verifier = Verifier(reference, model, data, PROBE_COUNT)
        assert verifier.compare_outputs(target, run_target(verifier, TARGETS[target], options)).ok

    stage_functions = {
        "load": partial(load_estimator, path, options),
        "read": partial(build_ir, estimator, options),
    }
    stage_functions |= {target: partial(targets.emit, model, target, options) for target in TARGETS}
    stage_functions |= {f"verify {target}": partial(verify_target, target) for target in TARGETS}
    return [
        run_forked(partial(measure_stage, stage_functions[stage], profile)) or ("killed",) * 2
        for stage in stages
    ]


def measure_case(case: str, stages: list[str], directory: Path, profile: bool) -> list[str]:
    """Return one row for the time table and one for the memory table."""
    fit_model, typical_size = CASES[case]
    measurements = []
    for size in (typical_size, 10 * typical_size):
        path, row_count = directory / f"{case}-{size}.joblib", size if case == "rows" else 0
        if not path.exists():
            run_forked(lambda size=size, path=path: joblib.dump(fit_model(size), path))
        measurements.append(
            run_forked(
                partial(measure_stages, path, row_count, stages, profile and size > typical_size)
            )
        )
    return [
        f"| {case}, {typical_size:,} → {10 * typical_size:,} | "
        + " | ".join(
            f"{small[metric_index]} → {large[metric_index]}"
            for small, large in zip(*measurements, strict=True)
        )
        + " |"
        for metric_index in (0, 1)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--stage", action="append", choices=STAGES)
    parser.add_argument("--keep", type=Path, help="a directory that caches the fitted models")
    parser.add_argument("--profile", action="store_true", help="profile the larger size")
    arguments = parser.parse_args()
    for module in PRELOADED_MODULES:
        importlib.import_module(module)
    stages, memory_rows = arguments.stage or STAGES, []
    header = f" | {' | '.join(stages)} |\n|---|{'--:|' * len(stages)}"
    print(f"| CPU seconds{header}", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["TREEC_CACHE"] = temporary_directory
        for case in arguments.cases or CASES:
            time_row, memory_row = measure_case(
                case, stages, arguments.keep or Path(temporary_directory), arguments.profile
            )
            print(time_row, flush=True)
            memory_rows.append(memory_row)
    print(f"\n| Peak MB{header}", *memory_rows, sep="\n")


if __name__ == "__main__":
    main()
