"""Time treec against orbital in each engine on one thread, including planning, and check results.

    TREEC_DATA=DIRECTORY python benchmarks/sql_engines.py [--data tuning] [--keep DIR] [SUBJECT]...

A SUBJECT is an engine, `writing`, `duckdb-call` or `spark-call`. tests/support starts the servers.
Each query sums every output column. Its time is the best of three, unless it is much slower than
the fastest query.
"""

import argparse
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import joblib
import numpy as np
import pandas as pd
import sql_cases
from support.checks import compile_to_sql, open_sql_session

import treec
from treec.verification.runners.sql.engine import ColumnData

SMALL_ROW_COUNT, SPARK_ROW_COUNT, LARGE_ROW_COUNT = 50_000, 200_000, 500_000
SLOW_SECONDS = 1
# On more rows, PostgreSQL's JIT also optimizes, which is very slow for orbital's SQL.
ROW_COUNTS = {
    "postgres": [SMALL_ROW_COUNT // 5],
    "duckdb": [SMALL_ROW_COUNT, LARGE_ROW_COUNT],
    "clickhouse": [LARGE_ROW_COUNT],
}
SETUP_STATEMENTS = {
    "duckdb": ["SET threads = 1"],
    "postgres": ["SET max_parallel_workers_per_gather = 0"],
    "clickhouse": [
        f"SET max_{limit} = 100000000"
        for limit in ("query_size", "ast_elements", "expanded_ast_elements")
    ],
}
# ClickHouse compiles an expression on its fourth use.
MODES = {
    "postgres": {"JIT on": "SET jit = on", "JIT off": "SET jit = off"},
    "clickhouse": {
        "first run": "SET compile_expressions = 0",
        "compiled": "SET compile_expressions = 1, min_count_to_compile_expression = 0",
    },
}


def time_functions(*functions, clock=time.perf_counter):
    """Return each function's best time. Rounds interleave, so that warm-up and load affect all."""
    best_times = [np.inf] * len(functions)
    for round_index in range(3):
        for index, function in enumerate(functions):
            if round_index == 0 or best_times[index] < max(SLOW_SECONDS, 4 * min(best_times)):
                start = clock()
                function()
                best_times[index] = min(best_times[index], clock() - start)
    return best_times


def compute_expected_sums(model, X):
    """Return the expected sum of each output column."""
    probabilities = model.predict_proba(X).T if hasattr(model, "classes_") else []
    return [model.predict(X).sum(), *(column.sum() for column in probabilities)]


def make_sum_benchmark(session, query, output_names, expected, rtol=1e-9):
    """Return a function that runs `query`, and checks the sum of each output column."""
    sums = ", ".join(f"sum({session.dialect.quote_identifier(name)})" for name in output_names)

    def run_query():
        (actual,) = session.query(f"SELECT {sums} FROM (\n{query}\n) AS scored")
        np.testing.assert_allclose(np.array(actual, float), expected, rtol=rtol)

    return run_query


def get_output_names(model):
    return ["prediction", *(f"proba_{label}" for label in getattr(model, "classes_", []))]


def time_against_orbital(session, engine, model_type, expected, *benchmarks):
    """Return orbital's time at its faster setting, then the time of each of `benchmarks`.

    orbital's sums only need to be within 2% of `expected`.
    """
    orbital_queries = [
        export_case_sql(options.data, model_type, engine, separate_trees)
        for separate_trees in (False, True)
    ]
    times = time_functions(
        *(
            make_sum_benchmark(session, *orbital_query, expected, 0.02)
            for orbital_query in orbital_queries
        ),
        *benchmarks,
    )
    return min(times[:2]), *times[2:]


def create_table(session, engine, X, row_count):
    """Create the table `data` in the engine's default storage. Return how often it repeats X."""
    repeat_count = row_count // len(X)
    if engine == "spark":
        path = f"{temporary_directory}/{time.time_ns()}.parquet"
        sql_cases.repeat_rows(X, row_count).to_parquet(path)
        session.connection.read.parquet(path).coalesce(1).createOrReplaceTempView("data")
        return repeat_count
    session.load(
        "staging", {name: ColumnData(X[name].dtype != float, X[name].tolist()) for name in X}
    )
    string_template = "CAST({0} AS CHAR(64)) AS {0}" if engine == "mysql" else "{0}"
    columns = ", ".join(
        ("{0}" if X[name].dtype == float else string_template).format(
            session.dialect.quote_identifier(name)
        )
        for name in X
    )
    if engine == "clickhouse":  # nullable columns are uncommon in ClickHouse
        columns = ", ".join(f'assumeNotNull("{name}") AS "{name}"' for name in X)
    storage = "ENGINE = Memory" if engine == "clickhouse" else ""
    select = " UNION ALL ".join([f"SELECT {columns} FROM staging"] * repeat_count)
    session.query("DROP TABLE IF EXISTS data")
    session.query(f"CREATE TABLE data {storage} AS {select}")
    session.query("DROP TABLE staging")
    if engine == "postgres":
        session.query("VACUUM ANALYZE data")
    return repeat_count


def generate_cases(engine, row_count):
    """Yield (model type, model, X, session with the table `data`, expected sums) per model."""
    for model_type in sql_cases.MODEL_TYPES:
        model, X = fit_case(options.data, model_type)
        X = sql_cases.repeat_rows(X, min(row_count, SMALL_ROW_COUNT))
        with open_sql_session(engine) as session:
            repeat_count = create_table(session, engine, X, row_count)
            for statement in SETUP_STATEMENTS.get(engine, []):
                session.query(statement)
            yield (
                model_type,
                model,
                X,
                session,
                np.multiply(compute_expected_sums(model, X), repeat_count),
            )


def print_result_row(title, row_count, pairs, unit=1e9):
    comparisons = [
        f"{baseline_time * unit / row_count:,.0f} → {treec_time * unit / row_count:,.0f}, "
        f"{baseline_time / treec_time:.1f}x"
        for baseline_time, treec_time in pairs
    ]
    mean = geometric_mean(baseline_time / treec_time for baseline_time, treec_time in pairs)
    print(f"| {title} | {row_count:,} | {' | '.join(comparisons)} | **{mean:.1f}x** |", flush=True)


def measure_sql(engine):
    modes = MODES.get(engine, {"": None})
    for row_count in ROW_COUNTS.get(engine, [SMALL_ROW_COUNT]):
        pairs = {mode: [] for mode in modes}
        for model_type, model, _, session, expected in generate_cases(engine, row_count):
            for mode, statement in modes.items():
                if statement:
                    session.query(statement)
                run_treec = make_sum_benchmark(
                    session, compile_to_sql(model, engine), get_output_names(model), expected
                )
                pairs[mode].append(
                    time_against_orbital(session, engine, model_type, expected, run_treec)
                )
        for mode, mode_pairs in pairs.items():
            print_result_row(f"{engine} {mode}".strip(), row_count, mode_pairs)


def measure_duckdb_call():
    pairs = []
    for model_type, model, _, session, expected in generate_cases("duckdb", LARGE_ROW_COUNT):
        treec.register_duckdb(model, session.connection)
        query = "SELECT unnest(model_all(data)) FROM data"
        run_treec = make_sum_benchmark(session, query, get_output_names(model), expected)
        pairs.append(time_against_orbital(session, "duckdb", model_type, expected, run_treec))
    print_result_row("register_duckdb", LARGE_ROW_COUNT, pairs)


def score_with_pandas_udf(model, output_names, data):
    """Score `data` with the baseline: a pandas UDF that calls a broadcast model per batch."""
    from pyspark.sql.functions import pandas_udf, struct

    broadcast_model = data.sparkSession.sparkContext.broadcast(model)

    @pandas_udf(", ".join(f"{name} double" for name in output_names))
    def score_batch(rows: pd.DataFrame) -> pd.DataFrame:
        if len(output_names) == 1:
            return pd.DataFrame({"prediction": broadcast_model.value.predict(rows)})
        probabilities = broadcast_model.value.predict_proba(rows)
        labels = broadcast_model.value.classes_[probabilities.argmax(axis=1)]
        return pd.DataFrame(np.c_[labels, probabilities], columns=output_names)

    return data.select(score_batch(struct(*data.columns)).alias("results")).select("results.*")


def measure_spark_call():
    orbital_pairs, udf_pairs = [], []
    for model_type, model, _, session, expected in generate_cases("spark", SPARK_ROW_COUNT):
        data, output_names = session.connection.table("data"), get_output_names(model)
        treec.score_spark(model, data).createOrReplaceTempView("treec_scores")
        score_with_pandas_udf(model, output_names, data).createOrReplaceTempView("udf_scores")
        calls = [
            make_sum_benchmark(session, f"SELECT * FROM {view}", output_names, expected)
            for view in ("treec_scores", "udf_scores")
        ]
        for call in calls:  # start the Python worker before timing
            call()
        orbital_time, treec_time, udf_time = time_against_orbital(
            session, "spark", model_type, expected, *calls
        )
        orbital_pairs.append((orbital_time, treec_time))
        udf_pairs.append((udf_time, treec_time))
    print_result_row("score_spark, against orbital", SPARK_ROW_COUNT, orbital_pairs)
    print_result_row("score_spark, against a pandas UDF", SPARK_ROW_COUNT, udf_pairs)


def measure_sql_generation():
    pairs = []
    for model_type in sql_cases.MODEL_TYPES:
        model, X = fit_case(options.data, model_type)
        orbital_exports = (
            partial(sql_cases.export_orbital_sql, model, X, "duckdb", separate_trees)
            for separate_trees in (False, True)
        )
        *times, treec_time = time_functions(
            *orbital_exports, partial(compile_to_sql, model, "duckdb"), clock=time.process_time
        )
        pairs.append((min(times), treec_time))
    print_result_row("writing the SQL, in ms", 1, pairs, unit=1e3)


def start_spark():
    """Start Spark with JVM defaults and no codegen cache, so that every run compiles."""
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.sql.codegen.cache.maxEntries": "0",
        "spark.sql.warehouse.dir": temporary_directory,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
    }
    SparkSession.builder.config(map=settings).getOrCreate()


if __name__ == "__main__":
    engines = ["sqlite", "postgres", "mysql", "duckdb", "clickhouse", "spark"]
    other_benchmarks = {
        "writing": measure_sql_generation,
        "duckdb-call": measure_duckdb_call,
        "spark-call": measure_spark_call,
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("subjects", nargs="*", default=[*engines, *other_benchmarks])
    parser.add_argument("--data", choices=sql_cases.SUITES, default="held-out")
    parser.add_argument(
        "--keep", help="a directory that caches the fitted models and orbital's SQL"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        memory = joblib.Memory(options.keep or temporary_directory, verbose=0)
        fit_case, export_case_sql = map(
            memory.cache, (sql_cases.fit_case, sql_cases.export_case_sql)
        )
        print(
            f"| Nanoseconds a row | Rows | {' | '.join(sql_cases.MODEL_TYPES)} | Geometric mean |"
        )
        print("|---" * 6 + "|")
        for subject in options.subjects:
            if subject.startswith("spark"):
                start_spark()
            if subject in other_benchmarks:
                other_benchmarks[subject]()
            else:
                measure_sql(subject)
