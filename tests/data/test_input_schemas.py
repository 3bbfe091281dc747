"""Every entry point, on random containers. The reference is `predict` on the same object.

TREEC_SEEDS sets the model count of the full run.
"""

import copy
import os
import warnings
from collections import Counter

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from support.input_strategies import InputCase

import treec

INPUTS_PER_MODEL = 8
MIN_ACCEPTED_FRACTION = 0.85  # of the inputs that the source accepts


def predict_reference(model, rows):
    """Return the source's predictions, or None if it rejects the rows."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return model.predict(copy.deepcopy(rows))
    except Exception:
        return None


def describe_rows(rows):
    dtypes = getattr(rows, "schema", getattr(rows, "dtypes", getattr(rows, "dtype", "")))
    return f"{type(rows).__name__}\n{dtypes}"


def has_object_nulls(rows):
    """Return whether the rows hold None or pd.NA as objects, which a file stores like NaN."""
    frame = pd.DataFrame(rows) if isinstance(rows, list | np.ndarray) else rows
    if not isinstance(frame, pd.DataFrame):
        return False
    object_columns = [column for _, column in frame.items() if column.dtype == object]
    return any(value is None or value is pd.NA for column in object_columns for value in column)


def iter_scorers(case, predictor, rows, directory):
    """Yield an entry point's name, the source model's input, and a function that runs treec."""
    model, path = case.model, directory / "rows.parquet"
    yield "native", rows, lambda: predictor.predict(rows)
    entry_point = case.choose(["predict", "verify", "parquet", "csv", "duckdb", None])
    is_table = isinstance(rows, pd.DataFrame | pl.DataFrame | pa.Table)
    has_string_labels = isinstance(case.labels[0], str)

    def predict_table(data):
        return treec.predict(model, data)["prediction"].to_numpy()

    if entry_point == "predict":
        yield entry_point, rows, lambda: predict_table(rows)
    elif has_object_nulls(rows):
        return
    elif entry_point == "verify":
        yield entry_point, rows, lambda: treec.verify(model, "python", rows, probes=60)
    elif entry_point == "parquet" and is_table and has_string_labels:
        if isinstance(rows, pa.Table):
            parquet.write_table(rows, path)
        elif isinstance(rows, pl.DataFrame):
            rows.write_parquet(path)
        else:
            rows.to_parquet(path)
        yield entry_point, rows, lambda: predict_table(path)
    elif entry_point == "csv" and has_string_labels:
        frame = case.build_frame(case.draw_columns(case.null_fraction), is_default=True)
        path = directory / "rows.csv"
        frame.to_csv(path, index=False)
        yield (
            entry_point,
            frame,
            lambda: treec.predict(model, path, input_dtype="float64")["prediction"],
        )
    elif entry_point == "duckdb" and has_string_labels and not case.has_categories:
        connection = duckdb.connect()
        connection.register("data", case.build_arrow_table(case.draw_columns(case.null_fraction)))
        frame = connection.sql("FROM data").df()
        for name in frame.select_dtypes(["object", "string"]):  # SQL's NULL is the model's NaN
            frame[name] = frame[name].astype(object).where(frame[name].notna(), np.nan)

        def score_in_duckdb():
            treec.register_duckdb(model, connection)
            return connection.sql("SELECT model(data) FROM data").df().iloc[:, 0]

        yield entry_point, frame, score_in_duckdb


def check_model(seed, directory, outcomes):
    try:
        with warnings.catch_warnings(action="ignore"):
            case = InputCase(seed)
    except Exception:  # the library rejects this combination of options and data
        return
    try:
        predictor = treec.native(case.model)
    except treec.UnsupportedModelError:  # without stored names, treec assumes an object array
        example = case.build_frame(case.draw_columns(0), is_default=True)
        predictor = treec.native(case.model, example=example)
    for _ in range(INPUTS_PER_MODEL):
        for name, rows, score in iter_scorers(case, predictor, case.draw_rows(), directory):
            expected = predict_reference(case.model, rows)
            if expected is None:
                continue
            context = f"seed {seed}, {name}, {case.model}\n{describe_rows(rows)}"
            try:
                actual = score()
            except (treec.TreecError, duckdb.InvalidInputException) as error:
                assert "Self-check" not in str(error), f"{error}\n{context}"
                outcomes[f"seed {seed}, {name}: {error}"] += 1
                continue
            if name == "verify":
                assert actual.ok, f"{actual}\n{context}"
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=context)
            outcomes["accepted"] += 1


def check_models(seeds, directory):
    outcomes = Counter()
    for seed in seeds:
        check_model(seed, directory, outcomes)
    assert outcomes["accepted"] >= 2 * len(seeds), outcomes
    assert outcomes["accepted"] >= MIN_ACCEPTED_FRACTION * outcomes.total(), outcomes


def test_entry_points_match_source(tmp_path):
    check_models(range(6), tmp_path)


@pytest.mark.full
def test_entry_points_match_source_on_regression_seeds(tmp_path):
    """These seeds draw decimals with nulls, and an Arrow table that the source rejects."""
    check_models([67, 80, 83, 124, 134], tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("shard_index", range(2))
def test_entry_points_match_source_on_many_models(shard_index, tmp_path):
    check_models(range(6 + shard_index, 6 + int(os.environ.get("TREEC_SEEDS", 60)), 2), tmp_path)
