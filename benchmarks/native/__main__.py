"""Time treec.native against other libraries on one thread, and check every prediction.

    TREEC_DATA=... python -m benchmarks.native [--work DIRECTORY] [--only PATTERN] [--chart FILE]

The work directory caches the fitted models and the baselines' builds, which dominate a first run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"))

from benchmarks.native import backends, cases, interfaces, report

ROUND_COUNT = 3
LEGACY_BACKENDS = {"lleaves", "tl2cgen"}
LEGACY_REQUIREMENTS = ["lleaves", "tl2cgen", "llvmlite<0.45", "numpy<2", "treelite<5"]
COMPILING_BACKENDS = ["treec", "lignum", "lleaves", "tl2cgen"]
COLD_BUILD_CASE = "LightGBM, 500 trees of 31 leaves; diamonds"


class Worker:
    """A subprocess that runs one backend. Calling it sends a request and returns the response."""

    def __init__(self, python, name):
        command = [python, backends.__file__, name]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __call__(self, *request):
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def get_legacy_python(work_directory):
    """Return the interpreter of a virtual environment for the baselines that need numpy 1."""
    python = work_directory / "old-peers/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", work_directory / "old-peers"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *LEGACY_REQUIREMENTS], check=True)
    return python


def time_backends(workers, case_directory, round_count):
    """Return each backend's results. Rounds interleave, so that system load affects all alike."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # loading is not timed
        futures = {
            name: pool.submit(worker, "load", case_directory) for name, worker in workers.items()
        }
    mismatches_by_backend = {name: future.result() for name, future in futures.items()}
    results = {
        name: mismatch_counts | {"seconds": {}}
        for name, mismatch_counts in mismatches_by_backend.items()
        if mismatch_counts
    }
    for _ in range(round_count):
        for name, result in results.items():
            for batch_size, seconds in workers[name]("time_round").items():
                result["seconds"][batch_size] = min(
                    seconds, result["seconds"].get(batch_size, seconds)
                )
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/benchmark"))
    parser.add_argument("--only", help="time only the cases whose name or group matches this regex")
    parser.add_argument(
        "--build-only", action="store_true", help="fill the work directory and exit"
    )
    parser.add_argument("--chart", type=Path, help="draw the batch figures into this SVG file")
    arguments = parser.parse_args()
    work_directory = arguments.work.resolve()
    workers = {
        name: Worker(
            get_legacy_python(work_directory) if name in LEGACY_BACKENDS else sys.executable, name
        )
        for name in backends.BACKENDS
    }
    round_count = 0 if arguments.build_only else ROUND_COUNT
    results = {}
    for case in cases.CASES:
        if re.search(arguments.only or "", f"{case.group} {case.name}"):
            print(case.name, file=sys.stderr)
            if not (work_directory / case.directory_name / "expected.npy").exists():
                (work_directory / case.directory_name).mkdir(parents=True, exist_ok=True)
                cases.prepare_case(case, work_directory / case.directory_name)
            results[case] = time_backends(
                workers, work_directory / case.directory_name, round_count
            )
    if arguments.build_only:
        return
    (work_directory / "results.json").write_text(
        json.dumps({case.name: result for case, result in results.items()})
    )
    print(report.format_tables(results))
    if arguments.save_chart:
        report.save_chart(results, arguments.save_chart)
    if not arguments.only:
        (cold_directory,) = (
            work_directory / case.directory_name for case in results if case.name == COLD_BUILD_CASE
        )
        build_seconds = {
            name: workers[name]("time_cold_build", cold_directory) for name in COMPILING_BACKENDS
        }
        print(
            "\nCold build:",
            ", ".join(f"{name} {seconds:.2f} s" for name, seconds in build_seconds.items()),
        )
        interfaces.main()
    if any(
        result[name]["inexact"] for result in results.values() for name in report.TREEC_BACKENDS
    ):
        sys.exit("treec's predictions differ from the source library's by more than the tolerance.")


main()
