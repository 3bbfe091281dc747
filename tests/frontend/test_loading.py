"""Loading of pickle, joblib and skops files: the allow-list, corrupt files and versions."""

import copy
import os
import pickle
import sys
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.base
import skops.io
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PowerTransformer
from sklearn.tree import DecisionTreeRegressor
from sklearn.tree._tree import Tree
from support.checks import assert_exact
from support.commands import run_cli_in_process
from support.models import get_fitted_model, make_mixed_data, make_numeric_data

import treec
from treec.driver import load_estimator
from treec.frontend import limits
from treec.frontend.placeholder import Placeholder
from treec.options import Options


class PickledCall:
    """An object that is unpickled by calling `function(*args)`."""

    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


def compute_custom_score(y_true, y_pred):
    return -np.abs(y_true - y_pred).mean()


def fit_tree():
    return DecisionTreeRegressor(max_depth=3, random_state=0).fit(*make_numeric_data())


def save_joblib(model, directory, name="model.joblib", **dump_options):
    joblib.dump(model, directory / name, **dump_options)
    return directory / name


@pytest.mark.parametrize("wrap_call", [lambda x: x, lambda x: np.array([x, None], dtype=object)])
def test_file_runs_no_code_unless_trusted(wrap_call, tmp_path):
    model, marker = fit_tree(), tmp_path / "ran"
    model.extra_attribute = wrap_call(PickledCall(os.mkdir, str(marker)))
    path = save_joblib(model, tmp_path)
    assert treec.verify(path, "python").ok
    assert not marker.exists()
    assert treec.verify(path, "python", trust=True).ok
    assert marker.exists()


def test_getattr_loads_as_placeholder(tmp_path):
    model = fit_tree()
    model.extra_attribute = PickledCall(getattr, np.zeros(1), "tofile")
    assert isinstance(
        load_estimator(save_joblib(model, tmp_path), Options()).extra_attribute, Placeholder
    )


def test_file_cannot_modify_a_class(tmp_path):
    class_opcodes = b"\x80\x02csklearn.tree._classes\nDecisionTreeRegressor\n"
    (tmp_path / "model.pkl").write_bytes(class_opcodes + b"N}Vpredict\nNs\x86b.")
    with pytest.raises(treec.TreecError, match="alter a class"):
        treec.compile(tmp_path / "model.pkl", "python")
    assert DecisionTreeRegressor.predict is not None


def test_object_used_only_in_fit_is_ignored(tmp_path):
    search = GridSearchCV(
        fit_tree(), {"max_depth": [2, 3]}, scoring=make_scorer(compute_custom_score), cv=2
    )
    assert treec.verify(save_joblib(search.fit(*make_numeric_data()), tmp_path), "python").ok


def test_unsupported_function_used_in_predict_is_rejected_by_name(tmp_path):
    model = make_pipeline(FunctionTransformer(np.sin), fit_tree()).fit(*make_numeric_data())
    with pytest.raises(treec.TreecError, match=r"at 'functiontransformer'.* sin"):
        treec.compile(save_joblib(model, tmp_path), "python")


@pytest.mark.parametrize("dtype", [object, "str", pd.StringDtype("python")])
def test_columns_selected_by_pandas_index_load(dtype, tmp_path):
    X, y = make_mixed_data()
    encoder = make_column_transformer((OneHotEncoder(), pd.Index(["town", "sex"], dtype=dtype)))
    model = make_pipeline(encoder, fit_tree()).fit(X, y)
    assert treec.verify(save_joblib(model, tmp_path), "python", X).ok


@pytest.mark.parametrize("protocol", [0, 2, 3, 4, 5])
def test_every_pickle_protocol_loads(protocol, tmp_path):
    model, X = get_fitted_model("hgb-categories")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model, protocol))
    assert treec.verify(tmp_path / "model.pkl", "python", X, probes=100).ok


@pytest.mark.parametrize("method", ["zlib", "gzip", "bz2", "lzma", "xz"])
def test_compressed_joblib_file_loads(method, tmp_path):
    assert treec.verify(save_joblib(fit_tree(), tmp_path, compress=method), "python").ok


def save_as_skops(model, path):
    skops.io.dump(model, path, compression=zipfile.ZIP_DEFLATED)


SAVERS = {
    "joblib": joblib.dump,
    "compressed": lambda model, path: joblib.dump(model, path, compress=3),
    "skops": save_as_skops,
}
parametrize_formats = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)


def get_compile_error(path, *arguments):
    """Run `treec compile`, assert that it fails with one line and no output, and return stderr."""
    result = run_cli_in_process(
        "compile", path, "-t", "python", "-o", path.parent / "out", *arguments
    )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert not (path.parent / "out").exists()
    return result.stderr


@pytest.mark.parametrize("name", ["gb-huber", "hgb-categories", "encoder-imputed"])
def test_skops_file_compiles_like_the_estimator(name, tmp_path):
    model, X = get_fitted_model(name)
    save_as_skops(model, tmp_path / "model.skops")
    from_file = treec.compile(tmp_path / "model.skops", "python", example=X)
    assert from_file.files == treec.compile(model, "python", example=X).files


def test_skops_file_loads_functions_only_if_trusted(tmp_path):
    search = GridSearchCV(fit_tree(), {}, scoring=make_scorer(compute_custom_score), cv=2).fit(
        *make_numeric_data()
    )
    path = tmp_path / "model.skops"
    save_as_skops(search, path)
    assert_exact(path, "python", probes=50)
    assert isinstance(load_estimator(path, Options()).scoring, Placeholder)
    assert load_estimator(path, Options(trust=True)).scoring._score_func is compute_custom_score


@parametrize_formats
@pytest.mark.parametrize("fraction", [0.1, 0.6, 0.95])
def test_truncated_file_is_rejected(fraction, save, tmp_path):
    path = tmp_path / "model"
    save(get_fitted_model("gb-huber")[0], path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    assert "truncated" in get_compile_error(path)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "is empty"),
        (b"age,fare\n1,2\n", "not a model file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (pickle.dumps(np.zeros(3)), "ndarray. The object is not a tree model"),
        (pickle.dumps(None), "not a tree model"),
        (pickle.dumps(pd.DataFrame({"a": [1]})), "DataFrame. The object is not a tree model"),
        (pickle.dumps(DecisionTreeRegressor()), "not fitted"),
        (pickle.dumps({"names": [], "model": DecisionTreeRegressor()}), "a model at ['model']"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_without_fitted_model_is_rejected(content, expected_message, tmp_path):
    (tmp_path / "model.pkl").write_bytes(content)
    assert expected_message in get_compile_error(tmp_path / "model.pkl")


def test_non_skops_zip_archive_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("model.pkl", pickle.dumps(fit_tree()))
    assert "Unpack the model" in get_compile_error(tmp_path / "model.zip")


@pytest.mark.parametrize("save", [SAVERS["compressed"], save_as_skops])
def test_file_over_decompression_limit_is_rejected_unless_trusted(save, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 1_000_000)
    model = fit_tree()
    model.extra_attribute = np.zeros(1_000_000)
    path = tmp_path / "model"
    save(model, path)
    assert "decompresses to more than" in get_compile_error(path)
    assert treec.compile(path, "python", trust=True).files


def test_missing_library_error_has_install_hint(tmp_path, monkeypatch):
    (tmp_path / "model.pkl").write_bytes(b"\x80\x02cimblearn.pipeline\nPipeline\n)\x81.")
    monkeypatch.setitem(sys.modules, "imblearn.pipeline", None)
    assert "pip install imbalanced-learn" in get_compile_error(tmp_path / "model.pkl")


def corrupt_nodes(tree, changes):
    state = copy.deepcopy(tree.tree_.__getstate__())
    for (field, node), value in changes.items():
        state["nodes"][field][node] = value
    tree.tree_.__setstate__(state)
    return tree


@parametrize_formats
@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({("right_child", 1): 10**9}, "outside its tree"),
        ({("left_child", 2): 1}, "two parents"),
        ({("left_child", 0): 2, ("left_child", 1): 1}, "form a cycle"),
        ({("threshold", 0): np.nan}, "threshold is NaN"),
    ],
)
def test_corrupt_nodes_are_rejected_before_predict(
    changes, expected_message, save, tmp_path, monkeypatch
):
    path = tmp_path / "model"
    save(corrupt_nodes(fit_tree(), changes), path)
    monkeypatch.setattr(DecisionTreeRegressor, "predict", lambda *args: pytest.fail("predicted"))
    assert expected_message in get_compile_error(path)


@pytest.mark.parametrize(
    ("field", "value"),
    [("left", 10**6), ("feature_idx", 99), ("feature_idx", 4), ("bitset_idx", 10**6)],
)
def test_corrupt_histogram_nodes_are_rejected(field, value, tmp_path):
    model = copy.deepcopy(get_fitted_model("hgb-categories")[0])
    nodes = model._predictors[0][0].nodes
    nodes[field][nodes["is_categorical"].argmax()] = value
    assert "save the model again" in get_compile_error(save_joblib(model, tmp_path))


def save_as_version(version, model, save, directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", version)
        save(model, directory / "model")
    return directory / "model"


@parametrize_formats
@pytest.mark.parametrize("version", ["1.2.2", "99.0.0"])
def test_unsupported_release_error_names_saved_and_installed_versions(version, save, tmp_path):
    message = get_compile_error(save_as_version(version, fit_tree(), save, tmp_path))
    assert f"{version}, and {sklearn.__version__} is" in message


def test_step_changed_between_releases_is_rejected_with_step_path(tmp_path):
    model = make_pipeline(PowerTransformer(), fit_tree()).fit(
        make_numeric_data()[0][:, :2], make_numeric_data()[1]
    )
    path = save_as_version("1.8.0", model, joblib.dump, tmp_path)
    message = get_compile_error(path)
    assert "at 'powertransformer'. The estimator was saved by scikit-learn 1.8.0, and" in message
    assert_exact(path, "python", from_step=message.split()[-1].removesuffix("."), probes=50)


@parametrize_formats
@pytest.mark.parametrize(
    "random_state",
    [
        np.random.RandomState(0),
        np.random.default_rng(0),
        np.random.Generator(np.random.Philox(0)),
    ],
    ids=["RandomState", "Generator", "Generator-Philox"],
)
def test_random_generator_loads_without_trust(random_state, save, tmp_path):
    model = LGBMRegressor(n_estimators=2, verbose=-1, random_state=random_state).fit(
        *make_numeric_data()
    )
    path = tmp_path / "model"
    save(model, path)
    assert_exact(path, "python", probes=50)


def test_newer_release_with_another_tree_signature_is_named(tmp_path):
    model = fit_tree()
    arguments = (*model.tree_.__reduce__()[1], "argument of a newer release")
    model.tree_ = PickledCall(Tree, *arguments)
    message = get_compile_error(save_as_version("99.0.0", model, joblib.dump, tmp_path))
    assert "pip install scikit-learn==99.0.0" in message


@pytest.mark.parametrize("is_file", [False, True])
def test_unknown_installed_release_must_pass_the_self_check(is_file, tmp_path, monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "99.0.0")
    source = save_as_version("99.0.0", fit_tree(), joblib.dump, tmp_path) if is_file else fit_tree()
    assert treec.compile(source, "python").files
    predict = DecisionTreeRegressor.predict
    monkeypatch.setattr(DecisionTreeRegressor, "predict", lambda *args: predict(*args) + 1)
    with pytest.raises(treec.TreecError, match="Self-check failed"):
        treec.compile(source, "python")


def test_unknown_installed_release_rejects_earlier_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "99.0.0")
    message = get_compile_error(save_as_version("1.9.1", fit_tree(), joblib.dump, tmp_path))
    assert 'pip install "scikit-learn==1.10.*"' in message
