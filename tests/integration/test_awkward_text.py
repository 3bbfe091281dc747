"""Column names, categories and labels are escaped in targets, the terminal, plots and tables."""

import base64
import csv
import html
import json
import re
import subprocess
from xml.etree import ElementTree

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support.checks import (
    SLOW_ENGINES,
    assert_exact,
    get_chromium_command,
    parametrize_default_engines,
    require_executable,
)
from support.commands import run_cli_in_process

import treec

CATEGORICAL_COLUMN, NUMERIC_COLUMN, LABEL_COLUMN = (
    "<script>hit=1</script>",
    "=1+1 $x^$",
    "[bold]y[/]",
)
CATEGORIES = ['say "hi"', "<img src=x onerror=hit=1>", "[red]x[/red]", "two\nlines", "_\x1b[2J"]
LABELS = ["=cmd|'x'!A1", "</span><b>&amp;", "@a\nb", "-2+3", "_$\\frac$ {{ 7 }}"]
# In some target, each terminates a string literal, a comment or a line, or opens a template.
SPECIAL_STRINGS = [
    "it's",
    'a"b',
    '"""',
    "'''",
    "`tick`",
    "[x]",
    "back\\",
    "\\N{x}",
    "$$",
    "%s %d",
    "?",
    ":name",
    "*/ x /*",
    "-- x",
    "# x",
    "// x",
    "a\nb",
    "a\rb",
    "a\u2028b",
    "??/",
    "??=",
    "a;b",
    "\u202eabc",
    "{{ 7 }}",
    "{% raw %}",
    "{# x",
    "${x}",
    "<script>",
    "=1+1",
    "coding: latin-1",
    "é😀",
    "class",
]
PROBE_SCRIPT = """<script>
const visible = () => [...document.querySelectorAll(".rule")].filter(e => e.checkVisibility());
const state = {};
document.getElementById("expand").click();
state.expanded = visible().map(e => e.textContent);
document.getElementById("collapse").click();
state.collapsed = visible().length;
document.querySelector(".tree details details summary").click();
state.clicked = visible().length;
state.keys = [...document.querySelectorAll(".key")].map(e => e.textContent);
state.ran = "hit" in window;
onload = () => {
  state.pictures = [...document.images].map(e => e.naturalWidth > 0);
  document.title = JSON.stringify(state);
};
</script>"""


def escape_control_characters(text):
    return text.replace("\n", r"\n").replace("\x1b", r"\x1b")


@pytest.fixture(scope="module")
def data_path(tmp_path_factory):
    row_indices = np.arange(100)
    frame = pd.DataFrame(
        {CATEGORICAL_COLUMN: CATEGORIES * 20, NUMERIC_COLUMN: row_indices % 2 + 0.5}
    )
    path = tmp_path_factory.mktemp("awkward") / "rows.csv"
    frame.assign(**{LABEL_COLUMN: np.array(LABELS)[(row_indices + row_indices % 2) % 5]}).to_csv(
        path, index=False
    )
    return path


@pytest.fixture(scope="module")
def training(data_path):
    return treec.train(data_path, LABEL_COLUMN, max_depth=0)


def test_terminal_output_escapes_control_characters(training, data_path):
    views = [training, treec.inspect(training.model), treec.inspect(training.model).node_table()]
    for text in map(str, [*views, treec.explain(training.model, data_path, 4)]):
        assert all(line.isprintable() for line in text.split("\n"))
        assert all(
            substring in text
            for substring in [
                CATEGORICAL_COLUMN,
                NUMERIC_COLUMN,
                *map(escape_control_characters, LABELS),
            ]
        )


def test_plots_render_strings_literally(training, data_path, tmp_path):
    inspection = treec.inspect(training.model, data_path)
    inspection.save(draw=tmp_path / "tree.svg", regions=tmp_path / "regions.svg")
    inspection.save(regions=tmp_path / "regions.png")
    for name in ("tree.svg", "regions.svg"):
        svg_root = ElementTree.parse(tmp_path / name).getroot()
        texts = [element.text for element in svg_root.iterfind(".//{*}text")]
        assert set(map(escape_control_characters, LABELS)) <= set(texts)
        assert all(
            any(substring in text for text in texts)
            for substring in (CATEGORICAL_COLUMN, NUMERIC_COLUMN)
        )
        assert not svg_root.findall(".//{*}script")


def test_output_tables_escape_formulas(training, data_path, tmp_path):
    expected = pd.read_csv(data_path)
    treec.inspect(training.model).save(nodes=tmp_path / "nodes.csv")
    scoring = treec.predict(
        training.model, data_path, tmp_path / "out.csv", keep=[CATEGORICAL_COLUMN, NUMERIC_COLUMN]
    )
    assert "verbatim=True" in scoring.notes[-1]
    for name in ("nodes.csv", "out.csv"):
        with (tmp_path / name).open(newline="") as file:
            fields = [field for row in csv.reader(file) for field in row]
        assert f"'{LABELS[0]}" in fields
        assert not [field for field in fields if re.match("[-=+@]", field) and field != "-1"]
    for name, read_table in (("out.tsv", pd.read_table), ("out.parquet", pd.read_parquet)):
        verbatim = name == "out.tsv"
        treec.predict(
            training.model, data_path, tmp_path / name, keep=[CATEGORICAL_COLUMN], verbatim=verbatim
        )
        actual = read_table(tmp_path / name)
        assert actual[CATEGORICAL_COLUMN].tolist() == expected[CATEGORICAL_COLUMN].tolist()
        assert actual["prediction"].tolist() == expected[LABEL_COLUMN].tolist()


def test_html_page_renders_strings_literally_in_chromium(training, data_path, tmp_path):
    inspection = treec.inspect(training.model, data_path)
    page = inspection.html()
    for content in re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page):
        assert not re.search(rb'href="(?!#|data:)', base64.b64decode(content))
    assert not re.search(r'(src|href)="(?!data:)', page)
    (tmp_path / "page.html").write_text(page.replace("</body>", PROBE_SCRIPT + "</body>"), "utf-8")
    arguments = [*get_chromium_command(tmp_path), "--dump-dom"]
    process = subprocess.run([*arguments, (tmp_path / "page.html").as_uri()], capture_output=True)
    assert json.loads(
        html.unescape(re.search("<title>(.*)</title>", process.stdout.decode())[1])
    ) == {
        "expanded": inspection.nodes()["rule"].tolist(),
        "collapsed": 3,
        "clicked": 5,
        "keys": list(map(escape_control_characters, sorted(LABELS))),
        "ran": False,
        "pictures": [True, True],
    }


@pytest.fixture(scope="module")
def special_string_case():
    """Return a model and rows that use each special string as a column, a category and a label."""
    string_count = len(SPECIAL_STRINGS)
    X = pd.DataFrame(np.eye(2 * string_count)[:, :string_count], columns=SPECIAL_STRINGS)
    X["level"] = ["plain"] * string_count + SPECIAL_STRINGS
    X = pd.concat([X, X[-1:].assign(level="plain")] * 2, ignore_index=True)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    model = make_pipeline(
        make_column_transformer((encoder, ["level"]), remainder="passthrough"),
        DecisionTreeClassifier(random_state=0),
    )
    return model.fit(X, [*SPECIAL_STRINGS, *SPECIAL_STRINGS[::-1], "plain"] * 2), X


@parametrize_default_engines
@pytest.mark.parametrize("optimize", ["readable", "speed"])
def test_targets_escape_special_strings(engine, optimize, special_string_case):
    assert_exact(
        special_string_case[0], engine, special_string_case[1], probes=100, optimize=optimize
    )


@pytest.mark.full
@pytest.mark.parametrize("engine", SLOW_ENGINES)
@pytest.mark.xdist_group("spark")
def test_server_dialects_escape_special_strings(engine, special_string_case):
    assert_exact(special_string_case[0], engine, special_string_case[1], probes=100)


@pytest.mark.parametrize("optimize", ["readable", "speed", "size"])
def test_c_compiles_without_trigraph_or_comment_warnings(optimize, special_string_case, tmp_path):
    artifact = treec.compile(special_string_case[0], "c", optimize=optimize)
    assert treec.verify(
        special_string_case[0], "c", special_string_case[1], files=artifact, probes=0
    ).ok
    arguments = "-std=c99 -Wall -Werror -fsyntax-only".split()
    subprocess.run([require_executable("gcc"), *arguments, artifact.save(tmp_path)[-1]], check=True)


def test_model_file_name_is_sanitized(special_string_case, tmp_path):
    output_directory = tmp_path / "\x1b[2J"
    path = tmp_path / "=*\"'--\n??={{ 7 }}<b>\x1b[2J.joblib"
    joblib.dump(special_string_case[0], path)
    compile_process = run_cli_in_process("compile", path, "-t", "all", "-o", output_directory)
    verify_process = run_cli_in_process("verify", path, "--files", output_directory, "--probes", 0)
    assert verify_process.stdout.count(": exact") == 4
    assert {path.stem for path in output_directory.iterdir()} == {"model_7_b_2J"}
    predict_process = run_cli_in_process("predict", path, path, "-o", output_directory / "out.csv")
    assert predict_process.returncode == 2
    for process in (compile_process, verify_process, predict_process):
        assert all(line.isprintable() for line in (process.stdout + process.stderr).split("\n"))
