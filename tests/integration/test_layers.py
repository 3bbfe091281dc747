"""Layering rules that import-linter cannot check: run-time imports and library names in targets."""

import re
import subprocess
import sys

from support.paths import ROOT

IMPORT_BACK_END_SCRIPT = """
import importlib, pkgutil, sys
for name in ("ir", "passes", "targets", "runtime"):
    package = importlib.import_module(f"treec.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"treec.{name}."):
        importlib.import_module(module.name)
print(*sys.modules)
"""


def test_back_end_imports_without_scikit_learn():
    modules = subprocess.check_output(
        [sys.executable, "-c", IMPORT_BACK_END_SCRIPT], text=True
    ).split()
    assert "treec.runtime.predictor" in modules
    assert not {"sklearn", "treec.frontend"}.intersection(modules)


def test_targets_name_no_model_library():
    paths = [*(ROOT / "treec/targets").rglob("*.py"), *(ROOT / "templates").rglob("*.*")]
    assert len(paths) > 20
    library_pattern = re.compile(r"(?i)sklearn|scikit|lightgbm|xgboost|catboost")
    for path in paths:
        assert not library_pattern.search(path.read_text()), path
