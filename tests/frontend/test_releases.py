"""Files that earlier releases of scikit-learn saved, verified against those releases."""

import inspect
import io
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from support import models, old_release
from support.paths import SUPPORT_DIRECTORY

from treec import TreecError, targets
from treec.data.rows import Rows
from treec.driver import build_ir_with_reference, load_estimator
from treec.frontend.readers.sklearn import parse_release
from treec.options import Options
from treec.verification.reference import ReferenceModel
from treec.verification.runners import python
from treec.verification.verifier import Verifier

pytestmark = pytest.mark.full

REQUIREMENTS_BY_RELEASE = {
    "1.3.2": ["numpy<2", "pandas<2.2", "joblib==1.3.2"],
    "1.4.2": ["numpy<2", "pandas<3", "joblib==1.4.2"],
    "1.5.2": ["pandas<3"],
    "1.6.1": ["pandas<3"],
    "1.7.2": ["pandas"],
    "1.8.0": ["pandas"],
    "1.9.1": ["pandas"],
}
# Per model fixture, the first release whose file must compile. Earlier files must be rejected.
FIRST_SUPPORTED_RELEASE = {
    "DecisionTree-two_labels": "1.3",
    "RandomForest-multiclass": "1.3",
    "ExtraTrees-regression": "1.3",
    "tree-absolute_error": "1.3",
    "gb-huber": "1.3",
    "gb-multiclass": "1.5",  # the environments before it have numpy 1
    "hgb-poisson": "1.3",
    "hgb-binary": "1.3",
    "hgb-category-dtype": "1.4",
    "adaboost-multiclass": "1.6",
    "isolation": "1.3",
    "isolation-subsets": "1.5",
    "one-vs-rest-forest-multiclass": "1.8",
    "calibrated-isotonic-forest-multiclass": "1.3",
    "calibrated-sigmoid-forest-binary": "1.3",
    "calibrated-sigmoid-booster-binary": "1.4",
    "extra-tree-best": "1.3",
    "eliminating-model": "1.4",
    "select-frame": "1.3",
    "StandardScaler()-float32": "1.3",
    "encoder-imputed": "1.3",
    "encoder-small-tree": "1.3",
    "SelectFromModel": "1.3",
    "yeo-johnson": "1.9",
}


class PortablePickler(pickle.Pickler):
    """A pickler that encodes estimators and data so that any release can rebuild them."""

    def reducer_override(self, obj):
        if isinstance(obj, sklearn.base.BaseEstimator):
            defaults = inspect.signature(type(obj)).parameters
            options = {
                name: value
                for name, value in obj.get_params(deep=False).items()
                if repr(value) != repr(defaults[name].default)
            }
            package = ".".join(type(obj).__module__.split(".")[:2])
            output = getattr(obj, "_sklearn_output_config", None)
            return old_release.rebuild_estimator, (package, type(obj).__name__, options, output)
        if isinstance(obj, pd.DataFrame):
            dtypes = [str(dtype).replace("str", "object") for dtype in obj.dtypes]
            column_values = [values.tolist() for _, values in obj.items()]
            return old_release.rebuild_frame, (list(zip(obj, dtypes, column_values, strict=True)),)
        if sparse.issparse(obj):
            return old_release.rebuild_sparse_matrix, (obj.toarray(),)
        if isinstance(obj, np.ndarray):
            return old_release.rebuild_numpy_object, ("array", obj.tolist(), obj.dtype.str)
        if isinstance(obj, np.generic):
            return old_release.rebuild_numpy_object, (type(obj).__name__, obj.item())
        if callable(obj) and getattr(np, getattr(obj, "__name__", ""), None) is obj:
            return old_release.rebuild_numpy_object, (obj.__name__,)
        return NotImplemented


class ReleaseProxy:
    """A proxy for the model that a subprocess with an earlier release fitted last."""

    def __init__(self, interpreter):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # The requests name the worker's functions by their module, support.old_release.
        command = [interpreter, "-m", old_release.__name__]
        self.process = subprocess.Popen(command, cwd=SUPPORT_DIRECTORY.parent, **pipes)

    def __getattr__(self, method):
        return partial(self.call, method)

    def call(self, *request):
        buffer = io.BytesIO()
        PortablePickler(buffer, protocol=4).dump(request)
        pickle.dump(buffer.getvalue(), self.process.stdin)
        self.process.stdin.flush()
        response = pickle.load(self.process.stdout)
        if isinstance(response, Exception):
            raise response
        return response

    def compare_outputs(self, path, rows):
        options = Options(example=Rows.from_data(rows))
        model, reference = build_ir_with_reference(load_estimator(path, options), options)
        method = "decision_function" if model.proba else "score_samples"
        predict_raw = (
            partial(self.call, method) if reference.predict_raw and model.classes else None
        )
        verifier = Verifier(ReferenceModel(self, predict_raw), model, options.example, 300)
        files = targets.emit(model, "python", options)
        return verifier.compare_outputs(
            "python", python.run(files, model, options, verifier.feature_matrix)
        )


@pytest.fixture(scope="module", params=REQUIREMENTS_BY_RELEASE)
def release(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    uv, interpreter = [sys.executable, "-m", "uv", "--quiet"], directory / "bin" / "python"
    packages = [f"scikit-learn=={request.param}", *REQUIREMENTS_BY_RELEASE[request.param]]
    # The earliest releases have no wheels for Python 3.13.
    subprocess.run([*uv, "venv", "--python", "3.11", directory], check=True)
    subprocess.run([*uv, "pip", "install", "--python", interpreter, *packages], check=True)
    proxy = ReleaseProxy(interpreter)
    yield request.param, proxy
    proxy.process.communicate(pickle.dumps(None))


def test_file_from_earlier_release_is_exact_or_rejected(release, tmp_path):
    version, proxy = release
    models.get_fixture_params()
    for name, first_version in FIRST_SUPPORTED_RELEASE.items():
        if (name, version) == ("hgb-category-dtype", "1.3.2"):
            continue  # that release does not accept string categories
        model, task, make_dataset = models.FIXTURE_DEFINITIONS[name]
        X, score = make_dataset()
        # Few of these releases can fit on missing values, but the probes include them.
        X_train = (
            np.nan_to_num(X[: models.FIXTURE_TRAIN_ROW_COUNT])
            if isinstance(X, np.ndarray)
            else X[: models.FIXTURE_TRAIN_ROW_COUNT]
        )
        if name == "encoder-small-tree":
            X_train = X_train.fillna({"age": 0})
        if name == "hgb-category-dtype":  # before 1.6 the default was to ignore the dtype
            categories = list(X.select_dtypes("category"))
            model = sklearn.base.clone(model).set_params(categorical_features=categories)
        path = tmp_path / "model.joblib"
        model.set_params(**{key: 0 for key in model.get_params() if key.endswith("random_state")})
        proxy.fit(
            model,
            X_train,
            models.TARGET_FUNCTIONS.get(task, task)(score)[: models.FIXTURE_TRAIN_ROW_COUNT],
            str(path),
        )
        if parse_release(version) >= parse_release(first_version):
            result = proxy.compare_outputs(
                path, X[models.FIXTURE_TRAIN_ROW_COUNT : models.FIXTURE_TRAIN_ROW_COUNT + 60]
            )
            assert result.ok, f"{name}: {result.mismatches[0]}"
        else:
            with pytest.raises(TreecError, match=f"{version}, and {sklearn.__version__} is"):
                proxy.compare_outputs(path, X)
