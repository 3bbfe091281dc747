"""High-cardinality columns, size limits and progress. benchmarks/scale.py measures run times."""

import functools
import gzip
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support.checks import assert_exact, parametrize_default_engines
from support.commands import run_cli_in_process
from support.models import make_numeric_data

import treec
from treec.driver import build_ir
from treec.frontend import limits
from treec.frontend.folding import crossings, transforms
from treec.options import Options

sample_values = st.sampled_from([-np.inf, -1.0, 0.0, 1.0, 2.0, np.inf])
value_arrays = st.lists(sample_values | st.just(np.nan), min_size=3, max_size=9).map(np.array)


def assert_crossings_equal(actual, values, goes_left_mask, missing_left):
    goes_left = np.where(np.isnan(values), missing_left[:, None], goes_left_mask)
    expected = (
        *np.nonzero(goes_left[:, :-2] != goes_left[:, 1:-1]),
        goes_left[:, 0],
        goes_left[:, -1],
    )
    assert [array.tolist() for array in actual] == [array.tolist() for array in expected]


@given(value_arrays, st.lists(st.tuples(sample_values, st.booleans()), min_size=1))
def test_threshold_crossings_match_brute_force(values, splits):
    thresholds, missing_left = map(np.array, zip(*splits, strict=True))
    actual = crossings.find_threshold_crossings(values, thresholds, missing_left)
    assert_crossings_equal(actual, values, values <= thresholds[:, None], missing_left)


@given(
    value_arrays,
    st.lists(st.tuples(st.lists(sample_values).map(np.array), st.booleans()), min_size=1),
)
def test_set_crossings_match_brute_force(values, splits):
    sets, missing_left = (
        [members for members, _ in splits],
        np.array([is_missing_left for _, is_missing_left in splits]),
    )
    actual = crossings.find_set_crossings(values, sets, missing_left)
    assert_crossings_equal(
        actual, values, [np.isin(values, members) for members in sets], missing_left
    )


def build_shop_data(category_count, column_type):
    rng = np.random.default_rng(0)
    codes = np.arange(3 * category_count) % category_count
    shop = (
        [f"shop {code}" for code in codes]
        if column_type == "text"
        else (codes / 2).astype(column_type)
    )
    X = pd.DataFrame({"shop": shop, "x": rng.normal(size=len(codes))})
    X.loc[::40, "shop"] = np.nan
    return X, rng.normal(size=category_count)[codes] + X.x + 3 * X.shop.isna()


ENCODERS = {
    "target": TargetEncoder,
    "ordinal": functools.partial(
        OrdinalEncoder, handle_unknown="use_encoded_value", unknown_value=np.nan
    ),
    "strict": OrdinalEncoder,
}


@functools.cache
def fit_encoded_forest(encoder, column_type):
    X, y = build_shop_data(900, column_type)
    preprocessor = make_column_transformer((ENCODERS[encoder](), ["shop"]), remainder="passthrough")
    if encoder == "target":
        preprocessor.transformers[0][1].set_params(cv=[(X.index, X.index)])
    forest = RandomForestRegressor(2, max_leaf_nodes=600, max_features=1, random_state=0)
    return make_pipeline(preprocessor, forest).fit(X, y), X[:300]


@parametrize_default_engines
@pytest.mark.parametrize(
    ("encoder", "column_type"),
    [
        ("ordinal", "text"),
        ("target", "float32"),
        pytest.param("target", "float64", marks=pytest.mark.full),
        pytest.param("target", "text", marks=pytest.mark.full),
        pytest.param("strict", "text", marks=pytest.mark.full),
    ],
)
def test_splits_on_high_cardinality_column_use_one_lookup_feature(encoder, column_type, engine):
    model, X = fit_encoded_forest(encoder, column_type)
    ir = build_ir(model, Options(example=X))
    assert len(ir.derived_features) == 1 and len(ir.conditions.thresholds) <= 2 * len(ir.conditions)
    assert_exact(model, engine, X, probes=600)


@pytest.mark.parametrize("column_type", ["text", "float64"])
def test_one_hot_indicator_is_not_evaluated_for_every_category(column_type, monkeypatch):
    X, y = build_shop_data(300, column_type)
    steps = make_pipeline(OneHotEncoder(), StandardScaler(with_mean=False))
    tree = DecisionTreeRegressor(max_depth=20)
    model = make_pipeline(make_column_transformer((steps, ["shop"])), tree).fit(X, y)
    sizes = []

    def record_to_float64(values):
        sizes.append(len(values))
        return transforms.to_float64(values)

    monkeypatch.setattr("treec.frontend.builder.to_float64", record_to_float64)
    assert_exact(model, "python", X[:50], probes=100)
    assert len(sizes) >= 300 and sum(sizes) < 20 * len(sizes)


def test_default_probe_count_shrinks_for_wide_rows(monkeypatch):
    monkeypatch.setattr("treec.verification.verifier._MAX_PROBE_VALUES", 600)
    model = DecisionTreeRegressor().fit(*make_numeric_data())
    assert treec.verify(model, "python").probe_rows < 200
    assert treec.verify(model, "python", probes=300).probe_rows > 300


@pytest.mark.parametrize(
    ("quantity", "model"),
    [
        ("columns", DecisionTreeRegressor()),
        ("nodes", HistGradientBoostingRegressor(max_iter=2)),
        ("nodes", LGBMRegressor(n_estimators=2, verbose=-1)),
        ("nodes", VotingRegressor([(name, DecisionTreeRegressor(max_depth=1)) for name in "ab"])),
        ("node values", DecisionTreeClassifier(max_depth=1)),
    ],
)
def test_model_above_size_limit_is_rejected(quantity, model, monkeypatch):
    X, y = make_numeric_data()
    monkeypatch.setitem(limits.LIMITS, quantity, 4)
    with pytest.raises(treec.TreecError, match=f"{quantity}, and treec takes 4 at most"):
        treec.compile(model.fit(X, y > 0), "python")


def write_oversized_pickle(path):
    size = limits.MAX_DECOMPRESSED_BYTES + 2**24
    header = pickle.PROTO + b"\4" + pickle.BINBYTES8 + size.to_bytes(8, "little")
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.writelines([header, *[bytes(2**24)] * (size // 2**24)])


def write_model_with_too_many_columns(path):
    model = DecisionTreeRegressor(max_depth=1).fit(*make_numeric_data())
    model.n_features_in_ = 10**9
    joblib.dump(model, path)


def write_model_with_too_many_nodes(path):
    model = RandomForestRegressor(1, bootstrap=False).fit(*make_numeric_data())
    model.estimators_ *= limits.LIMITS["nodes"] // model.estimators_[0].tree_.node_count + 1
    path.write_bytes(pickle.dumps(model))


# The limits are set after the imports, since the libraries reserve far more memory than they use.
RESOURCE_LIMITED_SCRIPT = """
import resource, sys, time
import treec.api.compile, treec.cli, sklearn.ensemble
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, [pages * resource.getpagesize() + 300 * 2**20] * 2)
resource.setrlimit(resource.RLIMIT_CPU, [int(time.process_time()) + 20] * 2)
for path in sys.argv[1:]:
    try:
        treec.compile(path, "all")
    except treec.TreecError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_AS and /proc")
def test_oversized_model_is_rejected_within_time_and_memory_limits(tmp_path):
    cases = {
        write_oversized_pickle: "decompresses to more than 1,073,741,824 bytes",
        write_model_with_too_many_columns: "1,000,000,000 columns",
        write_model_with_too_many_nodes: "nodes, and treec takes 250,000,000 at most",
    }
    paths = [tmp_path / write_file.__name__ for write_file in cases]
    for write_file, path in zip(cases, paths, strict=True):
        write_file(path)
    process = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, *paths], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    for line, expected_message in zip(process.stdout.splitlines(), cases.values(), strict=True):
        assert expected_message in line


@pytest.mark.parametrize(
    ("command", "stage"), [("compile", "Writing the python"), ("verify", "Running the python")]
)
def test_stages_are_reported_on_terminal_only(command, stage, tmp_path, monkeypatch):
    joblib.dump(
        DecisionTreeRegressor(max_depth=2).fit(*make_numeric_data()), tmp_path / "model.joblib"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm")
    arguments = command, "model.joblib", "--target", "python"
    pipe_process = run_cli_in_process(*arguments)
    assert (pipe_process.returncode, pipe_process.stderr) == (0, "")
    terminal_process = run_cli_in_process(*arguments, terminal=True)
    assert "Reading the trees" in terminal_process.stderr and stage in terminal_process.stderr
    assert terminal_process.stdout == pipe_process.stdout
