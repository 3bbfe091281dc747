"""The code blocks of the README and the docs run as written.

A page's `python` and `sh` blocks run in order, in one directory and one namespace. Its other blocks
quote the output or the generated files.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import run_cli_in_process
from support.paths import ROOT
from support.toolchains import require_toolchain

from treec.frontend.custom.declarations import DECLARATIONS

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
# Install commands are not run here: test_wheel.py tests installation.
INSTALL_COMMAND_PATTERN = re.compile(r"^.*\b(pip|npm|apt-get) install\b.*$", re.M)
TOOLCHAIN_PROGRAMS = "cc clang node arduino-builder simavr arm-none-eabi-gcc".split()


def read_code_blocks(page):
    return CODE_BLOCK_PATTERN.findall(PAGES[page].read_text(encoding="utf-8"))


def iter_pages_with_code():
    """Yield the pages with runnable code, except sql.md, which needs servers and Java.

    test_sql_page.py starts those and runs that page.
    """
    for page in sorted(PAGES.keys() - {"sql.md"}):
        if any(language in ("python", "sh") for language, _ in read_code_blocks(page)):
            yield page


def run_shell(code):
    commands = INSTALL_COMMAND_PATTERN.sub("", code).replace("\\\n", " ").strip().splitlines()
    if all(line.startswith("treec ") and "$" not in line for line in commands):
        processes = (run_cli_in_process(*shlex.split(line, comments=True)[1:]) for line in commands)
    else:
        script = ["bash", "-euo", "pipefail", "-c", "\n".join(commands)]
        processes = [subprocess.run(script, capture_output=True, text=True)]
    for process in processes:
        assert process.returncode == 0, code + process.stdout + process.stderr
        print(process.stdout)


@pytest.mark.parametrize("page", list(iter_pages_with_code()))
def test_code_blocks_run_and_match_quoted_output(page, tmp_path, monkeypatch, capsys, request):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    request.addfinalizer(DECLARATIONS.clear)
    namespace, stdout = {"__name__": "example"}, ""
    for language, code in read_code_blocks(page):
        for arguments in map(str.split, code.replace("\\\n", " ").splitlines()):
            if arguments[:1] == ["timeout"]:
                arguments = arguments[2:]
            if arguments and arguments[0] in TOOLCHAIN_PROGRAMS:
                require_toolchain(*arguments)
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        elif language == "sh":
            run_shell(code)
        else:
            stdout += capsys.readouterr().out
            files = [path for path in tmp_path.iterdir() if path.is_file()]
            outputs = [stdout, *(path.read_text("utf-8", "replace") for path in files)]
            assert any(code.strip() in text for text in outputs), f"No output contains:\n{code}"


def read_prose(path):
    return CODE_BLOCK_PATTERN.sub("", path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(PAGES[page])):
        name, _, anchor = link.partition("#")
        target = PAGES[page].parent / (name or page)
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", read_prose(target).lower(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles
            ], link


def test_readme_links_every_page():
    linked_pages = set(re.findall(r"\(docs/([\w-]+\.md)\)", read_prose(PAGES["README.md"])))
    assert linked_pages == PAGES.keys() - {"README.md"}
