"""`treec verify --connect`: it makes no persistent change and never prints the password."""

import base64
import re
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import pytest
from support import servers, sql_checks
from support.checks import parametrize_engines
from support.models import get_fitted_model
from support.sql_tables import PASSWORD, create_restricted_user

import treec


@parametrize_engines("postgres", "mysql")
def test_verify_needs_only_temporary_tables(engine, tmp_path):
    sql_checks.check_verify_needs_only_temporary_tables(engine, tmp_path)


def get_failure_message(engine, url, **options):
    """Run a `verify` call that must fail, and return its traceback or its report."""
    model, _ = get_fitted_model("gb-huber")
    try:
        report = treec.verify(model, "sql", probes=0, dialect=engine, connect=url, **options)
    except treec.TreecError as error:
        return "".join(traceback.format_exception(error.with_traceback(None)))
    assert not report.ok
    return str(report)


@parametrize_engines("postgres", "mysql")
def test_error_messages_omit_password(engine, tmp_path):
    url, name = create_restricted_user(engine)
    encoded_password = quote(PASSWORD, safe="")
    socket_path = url.rpartition("=")[2]
    for invalid_url, message in [
        (url.replace(name, "nobody", 1), "cannot be reached"),
        (url.replace(name, encoded_password, 1), "cannot be reached"),
        (url.replace(socket_path, str(tmp_path / "absent")), "cannot be reached"),
        (url.replace(encoded_password, PASSWORD), "Percent-encode"),
        (url.replace("://", ":"), "needs a URL like"),
        ("oracle" + url[url.index(":") :], "needs a URL like"),
        (f"{url}&colour=red", "colour"),
    ]:
        output = get_failure_message(engine, invalid_url)
        assert message in output
        assert "s3cr" not in output
    assert "s3cr" not in get_failure_message("duckdb", url)


def test_files_for_another_table_or_form_are_not_run():
    model, _ = get_fitted_model("gb-huber")
    for options in ({"table": "customers"}, {"form": "view"}):
        files = treec.compile(model, "sql", dialect="sqlite", **options)
        assert "form=" in get_failure_message("sqlite", None, files=files)


def test_out_of_memory_is_reported_as_not_run_and_other_targets_continue(monkeypatch):
    def limit_memory(session, sql_text):
        session.query("SET temp_directory = ''; SET threads = 1; SET memory_limit = '10KB'")

    monkeypatch.setattr("treec.verification.runners.sql.duckdb.Session.prepare", limit_memory)
    report = treec.verify(
        get_fitted_model("RandomForest-binary")[0], ["sql", "python"], probes=2000
    )
    results = {result.target: result for result in report.results}
    assert results["sql (duckdb)"].not_run.startswith("DuckDB failed: Out of Memory")
    assert results["python"].ok
    assert not report.ok


@parametrize_engines("postgres", "mysql")
def test_lost_connection_is_reported_as_not_run(engine, monkeypatch):
    statement = {
        "postgres": "SELECT pg_terminate_backend(pg_backend_pid())",
        "mysql": "KILL CONNECTION_ID()",
    }[engine]
    monkeypatch.setattr(
        f"treec.verification.runners.sql.{engine}.Session.prepare",
        lambda session, _: session.query(statement),
    )
    assert re.search(
        "not run: .* failed: ", get_failure_message(engine, servers.get_engine_url(engine))
    )


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
def test_server_dialect_requires_connect_option(dialect):
    (result,) = treec.verify(
        get_fitted_model("gb-huber")[0], "sql", probes=0, dialect=dialect
    ).results
    assert "Give connect=" in result.not_run


def test_verify_creates_no_persistent_function_on_mariadb():
    options = {"dialect": "mysql", "form": "function", "connect": servers.get_engine_url("mysql")}
    (result,) = treec.verify(get_fitted_model("gb-huber")[0], "sql", probes=0, **options).results
    assert "no temporary functions" in result.not_run


def test_clickhouse_over_http():
    """chdb has no HTTP server, so the test serves it through a minimal one."""
    connection = pytest.importorskip("chdb").connect(":memory:")
    authorization = "Basic " + base64.b64encode(f"guest:{PASSWORD}".encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = self.rfile.read(int(self.headers["Content-Length"])).decode()
            is_authorized = (
                self.headers["Authorization"] == authorization and "session_id=" in self.path
            )
            body = (
                str(connection.query(query, "JSONCompact"))
                if is_authorized
                else "Authentication failed"
            )
            self.send_response(200 if is_authorized else 403)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"clickhouse://guest:{quote(PASSWORD, safe='')}@127.0.0.1:{server.server_port}/db"
        model, X = get_fitted_model("encoder-small-tree")
        try:
            assert treec.verify(model, "sql", X, dialect="clickhouse", connect=url).ok
            assert "Authentication failed" in get_failure_message(
                "clickhouse", url.replace("guest", "other")
            )
        finally:
            server.shutdown()
            connection.close()
