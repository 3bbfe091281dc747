"""Files that each XGBoost release saved, against that release's own predictions.

`xgboost_releases/generate.py` writes the archives.
"""

import copy
import itertools
import json
import pickle
import subprocess
import sys
import tarfile

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost as xgb
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.checks import assert_exact, compile_python_module
from support.models import make_numeric_data
from support.paths import SUPPORT_DIRECTORY

import treec
from treec.driver import build_ir, load_estimator
from treec.errors import UnavailableError
from treec.frontend.libraries import format_version, parse_version
from treec.frontend.readers.xgboost import releases
from treec.frontend.readers.xgboost.sorting import sort_elements
from treec.ir import expressions
from treec.options import Options

ARCHIVE_DIRECTORY = SUPPORT_DIRECTORY / "xgboost_releases"
VERSIONS = ["1.2.1", "1.4.2", "1.5.2", "1.7.2", "3.2.0", "3.3.0", "3.4.1", "3.5.1"]
INSTALLED_VERSION = parse_version(xgb.__version__)
# Models whose regression value passes through exp or log.
INEXACT_REGRESSORS = {"poisson", "poisson-tiny-base", "expectiles", "log1p"}
SMALL_MODEL_PARAMETERS = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1}


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("xgboost")
    for version in VERSIONS:
        with tarfile.open(ARCHIVE_DIRECTORY / f"{version}.tar.xz") as archive:
            archive.extractall(directory / version, filter="data")
    return directory


def load_cases(directory):
    return json.loads((directory / "expected.json").read_text())


def get_expected_error(version, path):
    if path.suffix == ".bin" or (path.suffix == ".pkl" and version == "1.2.1"):
        return "retired binary format.*json"
    if path.stem == "categories-utf8" and version < "3.4":
        return "not ASCII.*3.4 or later"
    return None


def assert_outputs_match(predict, name, outputs, context):
    """Assert that `predict(method)` matches the expected values of each method in `outputs`."""
    for method, expected in outputs.items():
        actual = np.array(predict(method)).reshape(np.shape(expected))
        if method == "predict_proba" or (method == "predict" and name in INEXACT_REGRESSORS):
            is_close = np.abs(actual - expected) <= np.maximum(1e-6 * np.abs(expected), 2e-7)
            assert is_close.all(), (context, method)
        else:
            assert actual.tolist() == expected, (context, method)


def assert_module_matches(module, name, case, context):
    def predict(method):
        return getattr(module, f"{method}_batch")(case["rows"])

    assert_outputs_match(predict, name, case["outputs"], context)


@pytest.mark.parametrize("suffix", [".json", ".ubj", ".pkl"])
@pytest.mark.parametrize("version", VERSIONS)
def test_file_predicts_as_its_release(version, suffix, release_directory):
    cases = load_cases(release_directory / version)
    has_ubjson = version >= "1.6"
    paths = sorted((release_directory / version).glob(f"*{suffix}"))
    paths = [path for path in paths if path.stem != "expected"]
    if suffix == ".ubj" and not has_ubjson:
        paths = [release_directory / version / "dart.bin"]
    assert paths
    for path in paths:
        message = get_expected_error(version, path)
        if message:
            with pytest.raises(treec.TreecError, match=message):
                treec.compile(path, "python")
        else:
            module = compile_python_module(path, name="model")
            assert_module_matches(module, path.stem, cases[path.stem], path.name)


@pytest.mark.parametrize("version", VERSIONS)
def test_json_predicts_as_its_release_without_xgboost(version, release_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    for name, case in load_cases(release_directory / version).items():
        path = release_directory / version / f"{name}.json"
        if path.exists() and not get_expected_error(version, path):
            assert_module_matches(compile_python_module(path, name="model"), name, case, name)


@pytest.mark.parametrize(
    "version",
    [
        pytest.param(version, marks=[] if version == "3.3.0" else [pytest.mark.full])
        for version in VERSIONS
    ],
)
def test_verify_reports_no_mismatch_between_releases(version, release_directory):
    verified_names = []
    for path in (release_directory / version).glob("*.pkl" if version > "1.3" else "*.json"):
        if path.stem == "expected" or get_expected_error(version, path):
            continue
        try:
            assert_exact(path, "python", probes=100)
            verified_names.append(path.stem)
        except UnavailableError as error:
            assert f"pip install xgboost=={version}" in str(error)
    assert ({"regression", "missing", "softprob"} <= set(verified_names)) == (version > "1.3")


@pytest.mark.parametrize("suffix", ["json", "pkl"])
@pytest.mark.parametrize(
    ("name", "old_version", "new_version"),
    [("dart", "3.2.0", "3.3.0"), ("quantiles", "3.3.0", "3.4.1"), ("logitraw", "3.4.1", "3.5.1")],
)
def test_verify_needs_release_with_the_same_predictions(
    name, old_version, new_version, suffix, release_directory
):
    saved_version = (
        old_version if parse_version(new_version)[:2] <= INSTALLED_VERSION[:2] else new_version
    )
    with pytest.raises(UnavailableError, match=f"saved by XGBoost {saved_version}.* differs in"):
        treec.verify(release_directory / saved_version / f"{name}.{suffix}", "python", probes=10)


@pytest.mark.parametrize(
    ("version", "name"), [("1.5.2", "string-labels"), ("3.2.0", "dart"), ("3.5.1", "categories")]
)
def test_native_predictor_keeps_the_saving_release(version, name, release_directory):
    case = load_cases(release_directory / version)[name]
    path = release_directory / version / f"{name}.pkl"
    rows = pd.DataFrame(case["rows"]) if name == "categories" else np.array(case["rows"])
    predictor = pickle.loads(pickle.dumps(treec.native(path)))
    assert_outputs_match(
        lambda method: getattr(predictor, method)(rows), name, case["outputs"], name
    )
    source = copy.deepcopy(load_estimator(path, Options()))
    assert build_ir(source, Options()).libraries == (("xgboost", version),)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["dart", "quantiles", "logitraw"])
def test_live_object_follows_the_installed_release(name, release_directory):
    model = joblib.load(release_directory / "3.2.0" / f"{name}.pkl")
    assert_exact(model, "python", probes=200)


@pytest.mark.parametrize("dump", [joblib.dump, skops.io.dump], ids=["joblib", "skops"])
def test_pickled_wrapper_works_inside_scikit_learn(dump, tmp_path):
    X, score = make_numeric_data()
    classifier = xgb.XGBClassifier(**SMALL_MODEL_PARAMETERS)
    selector = SelectFromModel(xgb.XGBClassifier(**SMALL_MODEL_PARAMETERS), max_features=2)
    models = [
        make_pipeline(StandardScaler(), selector, classifier),
        VotingClassifier([("a", classifier), ("b", classifier)], voting="soft"),
    ]
    if dump is joblib.dump:
        models += [GridSearchCV(classifier, {}, cv=2), CalibratedClassifierCV(classifier, cv=2)]
    for model in models:
        dump(model.fit(X, (score > 0) * 1), tmp_path / "model.file")
        assert_exact(tmp_path / "model.file", "python", probes=50)
        assert treec.compile(tmp_path / "model.file", "c").files == treec.compile(model, "c").files


def save_as_version(model, version, path):
    model.save_model(path)
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": version}))
    return path


def test_newer_file_is_rejected_without_its_release(tmp_path, monkeypatch):
    path = save_as_version(
        xgb.XGBRegressor(**SMALL_MODEL_PARAMETERS).fit(*make_numeric_data()),
        [9, 1, 0],
        tmp_path / "m.json",
    )
    message = r"saved by XGBoost 9\.1\.0.*pip install xgboost==9\.1\.0"
    for installed in (xgb.__version__, "9.1.1"):
        monkeypatch.setattr(xgb, "__version__", installed)
        with pytest.raises(treec.TreecError, match=message):
            treec.compile(path, "python")
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(treec.TreecError, match=message):
        treec.compile(path, "python")


def test_newer_release_must_pass_the_self_check(tmp_path, monkeypatch):
    model = xgb.XGBRegressor(**SMALL_MODEL_PARAMETERS).fit(*make_numeric_data())
    model.save_model(tmp_path / "model.json")
    joblib.dump(model, tmp_path / "model.joblib")
    sources = [model, tmp_path / "model.json", tmp_path / "model.joblib"]
    monkeypatch.setattr(releases, "NEWEST_KNOWN", (3, 1, 0))
    for source in sources:
        assert build_ir(load_estimator(source, Options()), Options()).libraries == (
            ("xgboost", format_version(INSTALLED_VERSION)),
        )
    predict = xgb.Booster.inplace_predict
    monkeypatch.setattr(
        xgb.Booster, "inplace_predict", lambda *args, **kwargs: predict(*args, **kwargs) + 1
    )
    for source in sources:
        with pytest.raises(treec.TreecError, match="Self-check failed"):
            treec.compile(source, "python")


def test_unknown_installed_release_is_no_reference_for_other_files(release_directory, monkeypatch):
    monkeypatch.setattr(xgb, "__version__", "9.1.0")
    monkeypatch.setattr(
        xgb.Booster, "inplace_predict", lambda *args, **kwargs: pytest.fail("called")
    )
    path, cases = release_directory / "3.2.0/binary.pkl", load_cases(release_directory / "3.2.0")
    assert_module_matches(
        compile_python_module(path, name="model"), "binary", cases["binary"], path
    )
    with pytest.raises(UnavailableError, match=r"9\.1\.0 may predict differently"):
        treec.verify(path, "python", probes=10)


@pytest.mark.parametrize("width", range(1, 14))
def test_sorting_network_sorts_every_binary_vector(width):
    """Check all binary vectors, which by the zero-one principle proves it for any vector."""
    rows = np.array(list(itertools.product([0.0, 1.0], repeat=width)))
    actual = expressions.evaluate_expr(sort_elements(expressions.read_accumulators(width)), rows)
    np.testing.assert_array_equal(actual, np.sort(rows))


def test_many_quantiles_fit_within_sqlite_nesting_limit():
    alphas = np.linspace(0.4, 0.6, 19)
    model = xgb.XGBRegressor(
        objective="reg:quantileerror", quantile_alpha=alphas, **SMALL_MODEL_PARAMETERS
    )
    assert_exact(model.fit(*make_numeric_data()), "sqlite", probes=50)


@pytest.mark.full
def test_generator_saves_files_that_match_the_installed_release(tmp_path):
    subprocess.run([sys.executable, ARCHIVE_DIRECTORY / "generate.py", tmp_path], check=True)
    version = format_version(INSTALLED_VERSION)
    with tarfile.open(tmp_path / f"{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for name, case in load_cases(tmp_path).items():
        path = tmp_path / f"{name}.pkl"
        if not get_expected_error(version, path):
            assert_module_matches(compile_python_module(path, name="model"), name, case, name)
