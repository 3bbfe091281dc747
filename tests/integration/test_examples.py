"""Each example runs as a script, and reproduces the results that others have published."""

import ast
import re
import runpy
import sys

import numpy as np
import pytest
from support.paths import ROOT

EXAMPLES_DIRECTORY = ROOT / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    def run_script(name, *arguments, model_count=1):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES_DIRECTORY / name), run_name="__main__")
        stdout = capsys.readouterr().out
        assert stdout.count(": exact") == 4 * model_count
        assert len(list(tmp_path.glob("build/*"))) == 5 * model_count
        for image_path in re.findall(r"Drew (\S+)", stdout):
            assert (tmp_path / image_path).read_bytes().startswith(b"\x89PNG")
        return stdout

    return run_script


def test_iris_example_prints_published_results(run_example):
    stdout = run_example("iris.py")
    for expected in [
        "petal width (cm) <= 0.8",
        "petal length (cm) <= 4.95",
        "All rows  [112 samples, gini 0.6647",
        "0.9643 train, 0.8947 test",
        "setosa: 0.0000, versicolor: 0.0256, virginica: 0.9744",
        "'max_depth': 3, 'max_leaf_nodes': 4",
        "0.9737 test",
    ]:
        assert expected in stdout
    assert re.findall(r"^  (?:Leaf )?(\d+)  ", stdout, re.M) == ["0", "2", "4"]


def test_penguins_example_prints_published_results(run_example, data_directory):
    stdout = run_example("penguins.py", data_directory / "penguins_classification.csv")
    assert "Culmen Depth (mm) < 16.45" in stdout
    assert "0.779 test" in stdout
    assert "Adelie: 0.6398, Chinstrap: 0.3230, Gentoo: 0.0373" in stdout
    assert "Drew penguins.png" in stdout


def test_bank_churn_example_prints_published_results(run_example, data_directory):
    stdout = run_example("bank_churn.py", data_directory / "bank_churn.csv")
    assert float(re.search(r"Accuracy: (\S+)", stdout)[1]) == pytest.approx(0.783, abs=0.002)
    confusion = ast.literal_eval(re.search(r"Confusion: (.*)", stdout)[1])
    np.testing.assert_allclose(confusion, [[1271, 333], [101, 295]], atol=3)
    assert stdout.count("leaves below") == 8
    assert "Drew bank_churn.png" in stdout


def test_titanic_example_has_same_accuracy_in_sqlite(run_example, data_directory):
    stdout = run_example("titanic.py", data_directory / "titanic.csv")
    python_accuracy, sqlite_accuracy = re.findall(r"Accuracy in \S+ (\S+)", stdout)
    assert python_accuracy == sqlite_accuracy
    assert 0.72 <= float(sqlite_accuracy) <= 0.81


def test_cancer_and_diabetes_example_limits_tree_size(run_example):
    stdout = run_example("cancer_and_diabetes.py", model_count=2)
    assert "8 leaves and depth 3" in stdout
    assert stdout.count("Drew ") == 2
    pruning_path = re.findall(r"^ +[\d.]+ +([\d.]+) +(\d+) *(chosen)?$", stdout, re.M)
    leaf_counts = [int(count) for _, count, _ in pruning_path]
    assert leaf_counts == sorted(leaf_counts) and leaf_counts[0] == 1 and leaf_counts[-1] > 200
    assert min(pruning_path, key=lambda step: float(step[0]))[1:] == ("5", "chosen")
