"""`verify` detects generated files that differ from the source model."""

import re

import joblib
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor
from support.checks import ENGINES, parametrize_default_engines, run_cli_subprocess
from support.models import get_fitted_model, make_numeric_data

import treec
from treec.driver import build_ir
from treec.options import Options
from treec.verification.probes import ProbeGenerator


def fit_small_model(model_kind):
    X, y = make_numeric_data()
    if model_kind == "tree":
        return DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, y)
    return GradientBoostingRegressor(n_estimators=3, max_depth=2, random_state=0).fit(X, y)


def shift_threshold_in_source(source, threshold, direction):
    """Shift `threshold` by one ulp, whether written as `<= threshold` or `< next(threshold)`."""
    literal_values = (threshold, np.nextafter(threshold, np.inf))

    def shift_literal(match):
        value = float(match[0])
        return f"{np.nextafter(value, direction):.17e}" if value in literal_values else match[0]

    return re.sub(r"-?\d+\.\d+(e[+-]?\d+)?", shift_literal, source)


def shift_threshold_in_graph(content, threshold, direction):
    graph = onnx.load_from_string(content)
    attributes = [attribute for node in graph.graph.node for attribute in node.attribute]
    for attribute in attributes:
        if attribute.name == "nodes_splits":
            splits = numpy_helper.to_array(attribute.t)
            # A split is `x <= threshold` or `-x <= -next(threshold)`, in float32 if equivalent.
            last_left, first_right = np.array([threshold, np.nextafter(threshold, np.inf)]).astype(
                splits.dtype
            )
            shifted = np.where(splits == last_left, np.nextafter(last_left, direction), splits)
            shifted = np.where(
                splits == -first_right, -np.nextafter(first_right, direction), shifted
            )
            attribute.t.CopyFrom(numpy_helper.from_array(shifted))
    return graph.SerializeToString()


def shift_threshold(artifact, threshold, direction):
    files = {}
    for name, content in artifact.files.items():
        shift_file = (
            shift_threshold_in_graph if name.endswith(".onnx") else shift_threshold_in_source
        )
        files[name] = shift_file(content, threshold, direction)
    assert files != artifact.files
    return treec.Artifact(files)


@parametrize_default_engines
@pytest.mark.parametrize("model_kind", ["tree", "ensemble"])
def test_threshold_shifted_by_one_ulp_is_detected_and_located(engine, model_kind):
    model = fit_small_model(model_kind)
    artifact = treec.compile(model, **ENGINES[engine])
    assert treec.verify(model, files=artifact, **ENGINES[engine]).ok
    conditions = build_ir(model, Options()).conditions
    splits = zip(conditions.column, conditions.thresholds.tolist(), strict=True)
    for index, (column, threshold) in enumerate(splits):
        shifted = shift_threshold(artifact, threshold, np.inf if index % 2 else -np.inf)
        report = treec.verify(model, files=shifted, **ENGINES[engine])
        assert not report.ok
        mismatch = report.mismatches[0]
        assert mismatch.row[f"x{column}"] in (threshold, np.nextafter(threshold, np.inf))
        assert mismatch.expected != mismatch.found
        assert re.fullmatch(rf"tree \d, node \d+: x{column} <.*", mismatch.split)


def test_mismatch_prints_row_predictions_and_split_and_exits_1(tmp_path):
    model = fit_small_model("tree")
    joblib.dump(model, tmp_path / "model.joblib")
    threshold = build_ir(model, Options()).conditions.thresholds[0]
    shift_threshold(treec.compile(model, "python"), threshold, -np.inf).save(tmp_path)
    process = run_cli_subprocess(
        "verify", "model.joblib", "--target", "python", "--files", ".", cwd=tmp_path
    )
    assert process.returncode == 1
    for part in (
        "row:",
        "source:",
        "generated:",
        "split:     tree 0, node",
        repr(float(threshold)),
    ):
        assert part in process.stdout


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ('raise ValueError(f"The model refuses', 'print(f"The model refuses'),
        ("'female'", "'Female'"),
        ("'high'", "'tall'"),
    ],
)
def test_changed_input_check_category_or_label_is_detected(original, replacement):
    model, _ = get_fitted_model("encoder-error")
    source = treec.compile(model, "python").files["model.py"]
    assert original in source
    files = treec.Artifact({"model.py": source.replace(original, replacement)})
    assert not treec.verify(model, "python", files=files).ok


def test_probes_cover_known_and_unknown_categories_and_missing_values():
    model = build_ir(get_fitted_model("encoder-infrequent")[0], Options())
    feature_matrix = ProbeGenerator(model).generate_probes(0).feature_matrix
    for index in model.used_columns:
        assert np.isnan(feature_matrix[:, index]).any()
        if model.columns[index].is_string:
            assert set(range(len(model.columns[index].categories) + 1)) <= set(
                feature_matrix[:, index]
            )


def test_missing_compiler_is_reported_as_not_run_and_fails(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "no-such-compiler")
    report = treec.verify(fit_small_model("tree"), ["python", "c"])
    assert [result.ok for result in report.results] == [True, False]
    assert not report.ok
    assert "c: not run: CC names no-such-compiler" in str(report)
    joblib.dump(fit_small_model("tree"), tmp_path / "model.joblib")
    assert run_cli_subprocess("verify", tmp_path / "model.joblib", "-t", "c").returncode == 2


def test_rows_rejected_by_source_are_rejected_by_targets():
    X, _ = make_numeric_data(gaps=True)
    assert treec.verify(fit_small_model("ensemble"), data=X[:40]).ok
