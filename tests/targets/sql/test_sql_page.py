"""Run the code blocks of docs/sql.md, in order, on the real engines."""

import os
import re
import secrets
import subprocess
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest
from support import servers
from support.checks import open_sql_session, require_executable
from support.paths import ROOT

DOCS_PATH = ROOT / "docs/sql.md"


@pytest.mark.full
@pytest.mark.xdist_group("spark")
def test_sql_docs_examples_run(tmp_path, monkeypatch):
    for client in ("psql", "mariadb"):
        require_executable(client)
    database_name = f"page_{secrets.token_hex(4)}"
    for engine in ("postgres", "mysql"):
        with open_sql_session(engine) as session:
            session.query(f"CREATE DATABASE {database_name}")
    servers.get_engine_url("clickhouse")
    open_sql_session("spark")  # getOrCreate() in the docs then reuses this loopback session
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv(
        "POSTGRES_URL",
        servers.get_engine_url("postgres").replace("@/postgres", f"@/{database_name}"),
    )
    socket_path = servers.get_engine_url("mysql").rpartition("=")[2]
    monkeypatch.setenv("MYSQL_ARGS", f"--socket={socket_path} --user=root {database_name}")

    namespace, stdout = {}, ""
    for language, code in re.findall(r"(?s)```(\w+)\n(.*?)```", DOCS_PATH.read_text()):
        if language == "python":
            # The JVM keeps its initial working directory, so make the paths absolute.
            for call_prefix in ('csv("people.csv"', 'parquet("scores"'):
                code = code.replace(call_prefix, call_prefix.replace('"', f'"{tmp_path}/', 1))
            exec(code, namespace)
        else:
            process = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert process.returncode == 0, process.stderr
            stdout += process.stdout

    expected = joblib.load("churn.joblib").predict(namespace["people"]).tolist()
    for scores in (namespace["scores"].toArrow().to_pandas(), pd.read_parquet("scores")):
        assert scores.sort_values("id")["prediction"].tolist() == expected
    assert len(re.findall(rf"\b77\W+{expected[77]}\b", stdout)) == 2
    assert "sql (postgres): exact" in stdout
