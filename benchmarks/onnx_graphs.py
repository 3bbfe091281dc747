"""Compare treec's ONNX with skl2onnx's on one thread: size, latency and conversion time.

    TREEC_DATA=DIRECTORY python benchmarks/onnx_graphs.py [KEYWORD]...

Keywords select models. BENCHMARK_CACHE may name a directory that caches the fitted models.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
import time
from functools import partial

import joblib
import numpy as np
import onnxruntime
import skl2onnx
from public_data import load_dataset
from sklearn import ensemble, tree
from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import treec

ROW_COUNT, SINGLE_ROW_CALL_COUNT = 10_000, 200
MIN_ROUNDS, MIN_SECONDS = 4, 2.5  # per model


def make_one_hot_pipeline(model):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    string_columns = make_column_selector(dtype_exclude="number")
    return make_pipeline(
        make_column_transformer((encoder, string_columns), remainder=StandardScaler()), model
    )


def make_cases():
    """Return (model, dataset name) by case name. Without a pipeline, strings become codes."""
    forest_classifier, hist_classifier = (
        ensemble.RandomForestClassifier,
        ensemble.HistGradientBoostingClassifier,
    )
    forest_regressor, hist_regressor = (
        ensemble.RandomForestRegressor,
        ensemble.HistGradientBoostingRegressor,
    )
    single_tree, gradient_boosting = (
        tree.DecisionTreeClassifier(max_depth=8),
        ensemble.GradientBoostingRegressor(),
    )
    return {
        "diamonds, HistGB": (hist_regressor(early_stopping=False), "diamonds"),
        "diamonds, forest of depth 8": (forest_regressor(max_depth=8), "diamonds"),
        "diamonds, full forest": (forest_regressor(), "diamonds"),
        "diamonds, one tree": (tree.DecisionTreeRegressor(max_depth=10), "diamonds"),
        "adult, HistGB": (hist_classifier(early_stopping=False), "adult"),
        "adult, GradientBoosting": (ensemble.GradientBoostingClassifier(), "adult"),
        "adult, forest of depth 8": (forest_classifier(max_depth=8), "adult"),
        "adult, full forest": (forest_classifier(), "adult"),
        "letter, forest of depth 8": (forest_classifier(max_depth=8), "letter"),
        "letter, full forest": (forest_classifier(), "letter"),
        "adult, one-hot, HistGB": (
            make_one_hot_pipeline(hist_classifier(early_stopping=False)),
            "adult",
        ),
        "adult, one-hot, forest of depth 8": (
            make_one_hot_pipeline(forest_classifier(max_depth=8)),
            "adult",
        ),
        "adult, one-hot, full forest": (make_one_hot_pipeline(forest_classifier(30)), "adult"),
        "adult, one-hot, one tree": (make_one_hot_pipeline(single_tree), "adult"),
        "ames, one-hot, GradientBoosting": (make_one_hot_pipeline(gradient_boosting), "ames"),
        "diamonds, one-hot, HistGB": (
            make_one_hot_pipeline(hist_regressor(early_stopping=False)),
            "diamonds",
        ),
        "titanic, one-hot of all text, forest": (
            make_one_hot_pipeline(forest_classifier()),
            "titanic",
        ),
    }


def fit_case(model, dataset_name):
    """Return the model fitted on up to 25,000 rows, and ROW_COUNT rows sampled from the rest."""
    X, y = load_dataset(dataset_name, lambda frame: frame.replace("", "?"), keep_default_na=False)
    X = X.astype(dict.fromkeys(X.select_dtypes("number"), np.float32))
    if not hasattr(model, "steps"):
        X = X.apply(
            lambda column: column if column.dtype == np.float32 else column.factorize(sort=True)[0]
        )
        X = X.to_numpy(np.float32)
    model.set_params(**{key: 0 for key in model.get_params() if key.endswith("random_state")})
    train_row_count = min(25_000, len(X) * 3 // 4)
    test_indices = np.random.default_rng(0).integers(train_row_count, len(X), ROW_COUNT)
    return model.fit(X[:train_row_count], y[:train_row_count]), X.take(test_indices, axis=0)


def convert_with_skl2onnx(model, X):
    options = {"zipmap": False} if is_classifier(model) else None
    return skl2onnx.to_onnx(model, X[:1], options=options).SerializeToString()


def convert_with_treec(model, X):
    return treec.compile(model, "onnx", example=X[:1], skl2onnx_io=True).files["model.onnx"]


def time_call(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def time_conversion(convert, model, X):
    """Return the graph and the best of three times, or the first time if it is 2 s or more.

    The first call includes imports.
    """
    graph, seconds = time_call(convert, model, X)
    if seconds < 2:
        seconds = min(seconds, *(time_call(convert, model, X)[1] for _ in range(2)))
    return graph, seconds


def open_session(graph):
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, session_options)


def build_feed(session, X):
    inputs = [X] if isinstance(X, np.ndarray) else [X[[name]].to_numpy() for name in X]
    return dict(zip((input_info.name for input_info in session.get_inputs()), inputs, strict=True))


def time_sessions(sessions, feeds):
    """Return each session's best microseconds per row, batched and single, interleaving them."""
    single_rows = [
        [
            {name: values[index : index + 1] for name, values in feed.items()}
            for index in range(SINGLE_ROW_CALL_COUNT)
        ]
        for feed in feeds
    ]

    def time_session(session, feed, rows):
        batch_time = time_call(session.run, None, feed)[1]
        single_row_time = time_call(lambda: [session.run(None, row) for row in rows])[1]
        return 1e6 * batch_time / ROW_COUNT, 1e6 * single_row_time / SINGLE_ROW_CALL_COUNT

    rounds, deadline = [], time.process_time() + MIN_SECONDS
    while len(rounds) < MIN_ROUNDS or time.process_time() < deadline:
        rounds.append(list(map(time_session, sessions, feeds, single_rows)))
    return np.min(rounds, axis=0)


def main(*keywords):
    print("Each cell is skl2onnx's figure, treec's, and their ratio.\n")
    print("| Model | File, kB | Batch, µs a row | One row, µs | Conversion, ms | Rows wrong |")
    print("|---|--:|--:|--:|--:|--:|")
    cached_fit = joblib.Memory(os.environ.get("BENCHMARK_CACHE"), verbose=0).cache(fit_case)
    for name, (model, dataset_name) in make_cases().items():
        if not all(keyword in name for keyword in keywords):
            continue
        model, X = cached_fit(model, dataset_name)
        converters = convert_with_skl2onnx, convert_with_treec
        conversions = [time_conversion(convert, model, X) for convert in converters]
        graphs, seconds = zip(*conversions, strict=True)
        sessions = list(map(open_session, graphs))
        feeds, expected = [build_feed(session, X) for session in sessions], model.predict(X)
        predictions = [
            session.run(None, feed)[0].ravel()
            for session, feed in zip(sessions, feeds, strict=True)
        ]
        is_equal = np.equal if is_classifier(model) else partial(np.isclose, rtol=1e-4)
        batch_time, single_row_time = time_sessions(sessions, feeds).T
        pairs = [
            [len(graph) / 1e3 for graph in graphs],
            batch_time,
            single_row_time,
            np.multiply(seconds, 1e3),
        ]
        comparisons = [format_comparison(*pair) for pair in pairs]
        mismatch_counts = " / ".join(
            str((~is_equal(values, expected)).sum()) for values in predictions
        )
        print(f"| {name} | {' | '.join(comparisons)} | {mismatch_counts} |", flush=True)


def format_comparison(baseline_value, treec_value):
    ratio = baseline_value / treec_value
    return f"{format_number(baseline_value)} / {format_number(treec_value)}, {ratio:.2f}×"


def format_number(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


if __name__ == "__main__":
    main(*sys.argv[1:])
