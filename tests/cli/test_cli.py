import re
import shlex
import subprocess
import sys
import tomllib

import joblib
import pytest
from support.checks import run_cli_subprocess
from support.commands import run_cli_in_process
from support.models import get_fitted_model
from support.paths import ROOT
from typer.main import get_command

from treec.cli import app
from treec.errors import format_install_hint


@pytest.fixture
def working_directory(tmp_path):
    model, X = get_fitted_model("encoder-small-tree")
    joblib.dump(model, tmp_path / "my churn.joblib")
    X.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path


def test_compile_writes_reproducible_files_that_verify_accepts(working_directory):
    arguments = ["compile", "my churn.joblib", "--target", "all", "-o", "out"]
    assert run_cli_subprocess(*arguments, cwd=working_directory).returncode == 0
    first_contents = {
        path.name: path.read_bytes() for path in (working_directory / "out").iterdir()
    }
    assert set(first_contents) == {
        f"my_churn.{suffix}" for suffix in ("py", "h", "c", "sql", "onnx")
    }
    assert run_cli_subprocess(*arguments, cwd=working_directory).returncode == 0
    assert first_contents == {
        path.name: path.read_bytes() for path in (working_directory / "out").iterdir()
    }
    process = run_cli_subprocess(
        "verify", "my churn.joblib", "--data", "rows.csv", "--files", "out", cwd=working_directory
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.count(": exact") == 4
    assert "250 data rows" in process.stdout


def test_compile_does_not_overwrite_user_file(working_directory):
    (working_directory / "train.py").write_text("# mine")
    process = run_cli_subprocess(
        "compile", "my churn.joblib", "-t", "all", "--name", "train", cwd=working_directory
    )
    assert process.returncode == 2
    assert "treec did not write it" in process.stderr
    assert [path.name for path in working_directory.glob("*train*")] == ["train.py"]
    assert (working_directory / "train.py").read_text() == "# mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compile", "absent.joblib", "-t", "c"], "Cannot open absent.joblib"),
        (["compile", "rows.csv", "-t", "c"], "is not a model file"),
        (["compile", "my churn.joblib", "-t", "rust"], "Unknown target 'rust'"),
        (["compile", "my churn.joblib", "-t", "c", "-o", "rows.csv"], "Cannot write to rows.csv"),
        (["predict", "my churn.joblib", "rows.csv", "--output", "out.csv"], "give -o"),
        (["verify", "my churn.joblib", "--data", "absent.csv"], "no file absent.csv"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_2(
    arguments, message, working_directory, monkeypatch
):
    monkeypatch.chdir(working_directory)
    process = run_cli_in_process(*arguments)
    assert process.returncode == 2
    assert message in process.stderr
    assert len(process.stderr.splitlines()) == 1


def test_demo_verifies_every_target_and_writes_nothing(tmp_path):
    process = run_cli_subprocess("demo", cwd=tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.count("exact") == 5
    assert not list(tmp_path.iterdir())


def test_help_imports_no_heavy_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "treec", "compile", "--help"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {"numpy", "pandas", "sklearn", "onnx", "duckdb", "jinja2"}


def test_command_line_page_documents_every_option():
    page = (ROOT / "docs/command-line.md").read_text()
    commands = get_command(app).commands.values()
    flags = {
        flag
        for subcommand in commands
        for option in subcommand.params
        for flag in [*option.opts, *option.secondary_opts]
    }
    flags = {flag for flag in flags if flag.startswith("--")} | {"--help", "--version"}
    assert set(re.findall(r"`(?:-\w, |treec )?(--[a-z0-9-]+)", page)) == flags


def test_install_hint_lists_packages_of_extra():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = pyproject["project"]["optional-dependencies"]
    source = "".join(path.read_text() for path in ROOT.glob("treec/**/*.py"))
    hinted_extras = set(
        re.findall(r'(?:import_optional\("[\w.]+", (?:extra=)?|install_hint\()["\'](\w+)', source)
    )
    assert {"plot", "cc", "onnx", "xlsx"} <= hinted_extras
    for extra in hinted_extras:
        packages = {re.match(r"[\w\[\]-]+", requirement)[0] for requirement in extras[extra]}
        expected = {name for name in packages if not name.startswith(("treec", "xgboost-cpu"))}
        assert expected <= set(shlex.split(format_install_hint(extra))), extra


@pytest.mark.parametrize(
    ("module", "arguments", "exit_status"),
    [
        ("matplotlib", ["inspect", "my churn.joblib", "--draw", "t.svg"], 2),
        ("matplotlib", ["inspect", "my churn.joblib", "--html", "t.html"], 0),
        ("python_calamine", ["train", "rows.xlsx", "--label", "y"], 2),
    ],
)
def test_missing_extra_prints_install_command(
    module, arguments, exit_status, working_directory, monkeypatch
):
    monkeypatch.chdir(working_directory)
    monkeypatch.setitem(sys.modules, module, None)
    (working_directory / "rows.xlsx").touch()
    process = run_cli_in_process(*arguments)
    assert process.returncode == exit_status
    assert f"Run: pip install {module.replace('_', '-')}" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "titles"),
    [
        ("train rows.csv --label sex --prune --max-depth 2", ["Training", "Pruning", "100%"]),
        ("predict m.joblib rows.csv -o out.csv", ["Scoring", "100%"]),
        ("compile m.joblib -t python", ["Compiling"]),
        ("verify m.joblib -t python", ["Verifying"]),
        ("inspect m.joblib", ["Inspecting"]),
        ("explain m.joblib rows.csv", ["Explaining"]),
    ],
)
def test_progress_is_shown_on_terminal_only(arguments, titles, working_directory, monkeypatch):
    monkeypatch.chdir(working_directory)
    monkeypatch.setenv("TERM", "xterm")
    (working_directory / "my churn.joblib").rename("m.joblib")
    pipe_process = run_cli_in_process(*arguments.split())
    assert pipe_process.returncode == 0
    assert not re.search("|".join(["\x1b", titles[0]]), pipe_process.stderr)
    terminal_process = run_cli_in_process(*arguments.split(), terminal=True)
    assert all(title in terminal_process.stderr for title in titles)
    assert terminal_process.stdout == pipe_process.stdout
