"""A worker process for one backend, which loads and times saved cases on JSON requests.

Each backend has a separate process, since lleaves and tl2cgen need older libraries than the rest.
A `prepare_*` function returns a function that builds a single-threaded predictor, or None if the
backend does not support the model. The build returns the predictor and its fastest input dtype.
"""

import json
import os
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

BATCH_SIZES = (1, 10, 100, 1000, 25_000)
SECONDS_PER_SIZE = 0.03
# For a larger treelite file, tl2cgen's build takes many minutes.
MAX_TL2CGEN_MODEL_BYTES = 8 << 20


def _find_file(case_directory, *names):
    return next(
        (str(case_directory / name) for name in names if (case_directory / name).exists()), None
    )


def _load_model(case_directory):
    import joblib

    return joblib.load(case_directory / "model.joblib")


def prepare_source_library(case_directory, build_directory, X):
    model = _load_model(case_directory)
    predict = getattr(model, "predict_proba", model.predict)
    if _find_file(case_directory, "model.txt"):
        booster = getattr(model, "booster_", model)
        return lambda: (lambda rows: booster.predict(rows, num_threads=1), X.dtype)
    if _find_file(case_directory, "model.json"):
        return lambda: (model.get_booster().inplace_predict, X.dtype)
    if _find_file(case_directory, "model.cbm"):
        return lambda: (lambda rows: predict(rows, thread_count=1), X.dtype)
    return lambda: (predict, X.dtype)


def prepare_onnxruntime(case_directory, build_directory, X):
    import onnxruntime

    def build():
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(path, options)
        name, outputs = session.get_inputs()[0].name, [session.get_outputs()[-1].name]
        return lambda rows: session.run(outputs, {name: rows})[0], "float32"

    path = _find_file(case_directory, "model.onnx")
    return build if path else None


def prepare_onedal(case_directory, build_directory, X):
    import daal4py
    import treelite

    daal4py.daalinit(1)
    model = _load_model(case_directory)
    if type(model).__module__.startswith("sklearn"):
        model = treelite.Model.deserialize(case_directory / "model.treelite")
    try:
        converted = daal4py.mb.convert_model(model)
    except (TypeError, NotImplementedError, ValueError):  # oneDAL has no categorical splits
        return None
    return lambda: (
        converted.predict_proba if converted.is_classifier_ else converted.predict,
        X.dtype,
    )


def prepare_lleaves(case_directory, build_directory, X):
    import lleaves

    def build():
        model = lleaves.Model(path)
        # The default fblocksize of 34 suits 31 leaves. lleaves advises less for larger trees.
        max_leaf_count = max(
            map(int, re.findall(r"^num_leaves=(\d+)", Path(path).read_text(), re.M))
        )
        model.compile(
            cache=str(build_directory / "lleaves.o"), fblocksize=34 * 31 // max(max_leaf_count, 31)
        )
        return lambda rows: model.predict(rows, n_jobs=1), "float64"

    path = _find_file(case_directory, "model.txt")
    return build if path else None


def prepare_tl2cgen(case_directory, build_directory, X):
    import tl2cgen
    import treelite

    def build():
        library, annotation_path = build_directory / "tl2cgen.so", build_directory / "branches.json"
        model = treelite.Model.deserialize(path)
        if not library.exists():
            tl2cgen.annotate_branch(model, tl2cgen.DMatrix(X[:5000]), annotation_path, nthread=1)
            options = {"quantize": 1, "annotate_in": str(annotation_path), "parallel_comp": 8}
            tl2cgen.export_lib(model, "gcc", library, options, nthread=1)
        predictor = tl2cgen.Predictor(library, nthread=1)
        return lambda rows: predictor.predict(tl2cgen.DMatrix(rows)), predictor.threshold_type

    path = _find_file(case_directory, "model.treelite")
    if path is None or Path(path).stat().st_size > MAX_TL2CGEN_MODEL_BYTES:
        return None
    return build


def prepare_lignum(case_directory, build_directory, X):
    import lignum

    def build():
        model = lignum.load(path)
        if not path.endswith(".cbm"):  # lignum only interprets CatBoost models
            model.compile(work_dir=str(build_directory))
            if len(X) > 1:  # a timed build gets one row, and skips autotuning
                model.autotune(X[:4096].astype("float64"), n_jobs=1)
        return lambda rows: model.predict(rows, n_jobs=1), "float64"

    path = _find_file(case_directory, "model.txt", "model.json", "model.cbm")
    return build if path else None


def prepare_treec(case_directory, build_directory, X):
    from treec import native

    model = _load_model(case_directory)
    os.environ["TREEC_CACHE"] = str(build_directory)

    def build():
        predictor = native(model, example=X)
        return getattr(predictor, "predict_proba", predictor.predict), X.dtype

    return build


def prepare_treec_without_flags(case_directory, build_directory, X):
    # This is the compiler's default. Stating it stops treec from adding a -march flag.
    os.environ["CC"] = "cc -march=x86-64"
    return prepare_treec(case_directory, build_directory, X)


BACKENDS = {
    "own library": prepare_source_library,
    "onnxruntime": prepare_onnxruntime,
    "oneDAL": prepare_onedal,
    "lleaves": prepare_lleaves,
    "tl2cgen": prepare_tl2cgen,
    "lignum": prepare_lignum,
    "treec": prepare_treec,
    "treec, no flags": prepare_treec_without_flags,
}


def time_per_call(predict, batches, call_count):
    start = time.perf_counter()
    for batch in batches[:call_count]:
        predict(batch)
    return (time.perf_counter() - start) / len(batches[:call_count])


def count_mismatches(actual, expected):
    """Count the rows beyond float32 rounding ("wrong") and beyond the tolerance ("inexact")."""
    if isinstance(actual, list):  # CatBoost's ONNX graph returns a dict for each row
        actual = [list(row.values()) for row in actual]
    actual, expected = (
        np.asarray(values).reshape(len(expected), -1) for values in (actual, expected)
    )
    actual, expected = actual[:, -expected.shape[1] :], expected[:, -actual.shape[1] :]
    tolerance = (1e-6, 2e-7) if expected.dtype == np.float32 else (1e-12, 1e-15)
    coarse_atol = 1e-4 * np.abs(expected).max()
    return {
        "wrong": int((np.abs(actual - expected) > coarse_atol).any(axis=1).sum()),
        "inexact": int((~np.isclose(actual, expected, *tolerance)).any(axis=1).sum()),
    }


class Backend:
    def __init__(self, name):
        self._name = name

    def load(self, case_directory):
        """Build the predictor, reusing cached builds, and return its mismatch counts."""
        case_directory, self._batches_by_size = Path(case_directory), {}
        X, build_directory = (
            np.load(case_directory / "rows.npy"),
            case_directory / self._name.replace(" ", ""),
        )
        build_directory.mkdir(mode=0o700, exist_ok=True)
        build = BACKENDS[self._name](case_directory, build_directory, X)
        if not build:
            return None
        self._predict, dtype = build()
        self._X = X.astype(dtype)
        return count_mismatches(self._predict(self._X), np.load(case_directory / "expected.npy"))

    def time_round(self):
        """Return seconds per call by batch size. Rows vary, to defeat branch prediction."""
        seconds, X = {}, self._X
        for batch_size in BATCH_SIZES:
            if batch_size not in self._batches_by_size:
                batches = [
                    X[start : start + batch_size]
                    for start in range(0, len(X) - batch_size + 1, batch_size)
                ]
                estimated_seconds = (
                    time_per_call(self._predict, batches, 2) if len(batches) > 1 else 1
                )
                self._batches_by_size[batch_size] = (
                    batches,
                    max(int(SECONDS_PER_SIZE / estimated_seconds), 1),
                )
            timings = [time_per_call(self._predict, *self._batches_by_size[batch_size])]
            while sum(timings) * len(X) / batch_size < SECONDS_PER_SIZE and batch_size == len(X):
                timings.append(time_per_call(self._predict, *self._batches_by_size[batch_size]))
            seconds[batch_size] = min(timings)
        return seconds

    def time_cold_build(self, case_directory):
        """Return the seconds from a model to a loaded library, with an empty cache."""
        X = np.load(Path(case_directory) / "rows.npy")
        with tempfile.TemporaryDirectory() as build_directory:
            rows = X[:1] if self._name == "lignum" else X
            build = BACKENDS[self._name](Path(case_directory), Path(build_directory), rows)
            start = time.perf_counter()
            build()
            return time.perf_counter() - start


def serve_requests(name):
    warnings.simplefilter("ignore")
    responses = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # some baselines print while building
    backend = Backend(name)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(backend, method)(*arguments)), file=responses, flush=True)


if __name__ == "__main__":
    serve_requests(sys.argv[1])
