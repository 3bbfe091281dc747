"""Time `treec predict` against a pandas script on two million rows, and compare their outputs.

    TREEC_DATA=DIRECTORY python benchmarks/predict.py [CASE]...

Each time covers a process from start to exit. The directory holds bank_churn.csv and
diamonds.csv.gz, whose rows are sampled with replacement. A CASE is DATASET-MODEL, such as
churn-tree or diamonds-boosting. Linux only.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROW_COUNT, ROUND_COUNT = 2_000_000, 3
DATASETS = {"churn": ("bank_churn.csv", "Exited"), "diamonds": ("diamonds.csv.gz", "price")}
MAX_DEPTHS = {"tree": 8, "boosting": 0, "forest": 10}  # --max-depth by --model
DEFAULT_CASES = ["churn-tree", "diamonds-tree", "churn-boosting"]
TREEC_COMMAND = [sys.executable, "-m", "treec"]

# Sampling and comparison also run in subprocesses, as a child's peak memory includes its parent's.
SAMPLE_SCRIPT = """
import sys, pandas, pyarrow.csv
rows = pandas.read_csv(sys.argv[1]).sample(int(sys.argv[2]), replace=True, random_state=0)
options = pyarrow.csv.WriteOptions(quoting_style="none")
pyarrow.csv.write_csv(pyarrow.Table.from_pandas(rows, preserve_index=False), sys.argv[3], options)
"""
# The baseline writes the same columns as treec, and calls the model only once.
PANDAS_SCRIPT = """
import sys, joblib, pandas
model = joblib.load(sys.argv[1])
rows = pandas.read_csv(sys.argv[2], usecols=model.feature_names_in_)
if hasattr(model, "classes_"):
    out = pandas.DataFrame(model.predict_proba(rows), columns=model.classes_).add_prefix("proba_")
    out.insert(0, "prediction", model.classes_[out.to_numpy().argmax(axis=1)])
else:
    out = pandas.DataFrame({"prediction": model.predict(rows)})
out.to_csv(sys.argv[3], index=False)
"""
COMPARE_SCRIPT = """
import sys, pandas
actual, expected = (pandas.read_csv(path, engine="pyarrow") for path in sys.argv[1:])
pandas.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-12, atol=1e-15)
assert (actual["prediction"] == expected["prediction"]).all()
"""


def run_process(*argv, **environment):
    """Run a process, and return its elapsed seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, argv)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env={**os.environ, **environment},
    )
    stderr = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(stderr)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def summarize_runs(runs):
    """Return the median seconds and the largest peak megabytes of `runs`."""
    seconds, megabytes = zip(*runs, strict=True)
    return statistics.median(seconds), max(megabytes)


def measure_case(case, directory):
    dataset_name, model_type = case.split("-")
    file_name, label = DATASETS[dataset_name]
    source_path = Path(os.environ["TREEC_DATA"], file_name)
    data_path, model_path = directory / f"{dataset_name}.csv", directory / "model.joblib"
    treec_output, pandas_output = directory / "treec.csv", directory / "pandas.csv"
    if not data_path.exists():
        run_process(sys.executable, "-c", SAMPLE_SCRIPT, source_path, ROW_COUNT, data_path)
    options = "--label", label, "--model", model_type, "--max-depth", MAX_DEPTHS[model_type]
    run_process(*TREEC_COMMAND, "train", source_path, *options, "-o", model_path)

    treec_command = [*TREEC_COMMAND, "predict", model_path, data_path, "-o", treec_output]
    pandas_command = [sys.executable, "-c", PANDAS_SCRIPT, model_path, data_path, pandas_output]
    cache_directory = str(directory / case)
    cold_seconds, cold_megabytes = run_process(*treec_command, TREEC_CACHE=cache_directory)
    treec_runs, pandas_runs = [], []
    for _ in range(ROUND_COUNT):
        treec_runs.append(run_process(*treec_command, TREEC_CACHE=cache_directory))
        pandas_runs.append(run_process(*pandas_command))
    run_process(sys.executable, "-c", COMPARE_SCRIPT, treec_output, pandas_output)
    treec_seconds, treec_megabytes = summarize_runs(treec_runs)
    pandas_seconds, pandas_megabytes = summarize_runs(pandas_runs)
    print(
        f"| {case} | {pandas_seconds:.1f} s, {pandas_megabytes:,.0f} MB "
        f"| {treec_seconds:.2f} s, {treec_megabytes:.0f} MB "
        f"| {pandas_seconds / treec_seconds:.1f}x "
        f"| {cold_seconds:.2f} s, {cold_megabytes:.0f} MB "
        f"| {pandas_seconds / cold_seconds:.1f}x |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Case | pandas | treec | Ratio | treec, empty cache | Ratio |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as directory:
        for case in sys.argv[1:] or DEFAULT_CASES:
            measure_case(case, Path(directory))
