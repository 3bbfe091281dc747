"""Temporary database servers with default settings, each on a Unix socket in its directory."""

import atexit
import functools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

_SERVER_USER = "nobody" if os.geteuid() == 0 else None  # neither server runs as root
_MAX_CONNECTION_ATTEMPTS = 2400


def get_engine_url(engine):
    """Return the URL of `engine`, or None if it has no server. Skip if it is not installed.

    A server starts on first use.
    """
    if engine == "clickhouse":
        pytest.importorskip("chdb")
    elif engine == "spark":
        pytest.importorskip("pyspark")
        _require_executable("java")
    elif engine == "postgres":
        return _start_postgres()
    elif engine == "mysql":
        return _start_mariadb()
    return None


def _require_executable(name, *extra_directories):
    search_path = os.pathsep.join([*map(str, extra_directories), os.environ["PATH"]])
    return shutil.which(name, path=search_path) or pytest.skip(f"{name} is not installed")


def _create_server_directory():
    # pytest's paths are too long for a socket.
    directory = Path(tempfile.mkdtemp(prefix="treec-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    if _SERVER_USER:
        shutil.chown(directory, _SERVER_USER)
    return directory


def _start_server(directory, setup_command, command, stop_signal, connect, connection_error):
    """Run `setup_command`, start the server, and wait until `connect` succeeds."""
    with (directory / "log").open("w") as log:
        process_options = {"user": _SERVER_USER, "cwd": directory, "stdout": log, "stderr": log}
        assert subprocess.call(setup_command, **process_options) == 0, (
            directory / "log"
        ).read_text()
        server = subprocess.Popen(command, **process_options)
    atexit.register(server.wait)
    atexit.register(server.send_signal, stop_signal)
    for _ in range(_MAX_CONNECTION_ATTEMPTS):
        if server.poll() is not None:
            break
        try:
            return connect().close()
        except connection_error:
            time.sleep(0.05)
    pytest.fail((directory / "log").read_text())


@functools.cache
def _start_postgres():
    psycopg = pytest.importorskip("psycopg")
    bin_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb = _require_executable("initdb", *bin_directories)
    postgres = _require_executable("postgres", *bin_directories)
    directory = _create_server_directory()
    url = f"postgresql://treec@/postgres?host={directory}"
    _start_server(
        directory,
        [initdb, "-D", "data", "-U", "treec", "-A", "trust", "-E", "UTF8", "--no-sync"],
        [postgres, "-D", "data", "-k", directory, "-c", "listen_addresses=", "-c", "fsync=off"],
        signal.SIGQUIT,
        lambda: psycopg.connect(url),
        psycopg.OperationalError,
    )
    return url


@functools.cache
def _start_mariadb():
    pymysql = pytest.importorskip("pymysql")
    install_db, mariadbd = (
        _require_executable("mariadb-install-db"),
        _require_executable("mariadbd", "/usr/sbin"),
    )
    directory = _create_server_directory()
    common_flags = ["--no-defaults", f"--datadir={directory}/data", "--innodb-log-file-size=16M"]
    common_flags += [f"--tmpdir={directory}", "--character-set-server=utf8mb4"]  # Debian's default
    socket = f"{directory}/socket"
    _start_server(
        directory,
        [install_db, *common_flags, "--auth-root-authentication-method=normal"],
        [mariadbd, *common_flags, "--skip-networking", f"--socket={socket}"],
        signal.SIGKILL,
        lambda: pymysql.connect(unix_socket=socket, user="root"),
        pymysql.OperationalError,
    )
    return f"mysql://root@localhost/test?unix_socket={socket}"


@functools.cache
def start_mysql(version):
    """Return the URL of a real MySQL server, as installed by runtimes/install-mysql."""
    pymysql = pytest.importorskip("pymysql")
    mysqld = Path(os.environ.get("TREEC_MYSQL", ""), version, "bin/mysqld").absolute()
    if not mysqld.exists():
        pytest.skip(f"TREEC_MYSQL does not name a directory with MySQL {version}")
    directory = _create_server_directory()
    command = [mysqld, "--no-defaults", f"--datadir={directory}/data", f"--tmpdir={directory}"]
    socket = f"{directory}/socket"
    # Hosted servers commonly disable MyISAM.
    server_flags = ["--disabled-storage-engines=MyISAM", "--skip-networking", "--mysqlx=OFF"]

    def create_database():
        connection = pymysql.connect(unix_socket=socket, user="root")
        connection.query("CREATE DATABASE test")
        return connection

    _start_server(
        directory,
        [*command, "--initialize-insecure"],
        [*command, *server_flags, "--skip-log-bin", f"--socket={socket}"],
        signal.SIGKILL,
        create_database,
        pymysql.OperationalError,
    )
    return f"mysql://root@localhost/test?unix_socket={socket}"
