"""Spark: the active session, a new local one, or a remote one through Spark Connect."""

import os
import re
import shutil
import tempfile
from typing import Any

from treec.errors import InvalidOptionError, UnavailableError, import_optional
from treec.utils.option_names import format_option
from treec.verification.runners.sql.engine import ColumnData, Engine


def get_local_session() -> Any:
    """Return the active session, or start one. It is never stopped: the JVM starts slowly."""
    session_class = import_optional("pyspark.sql", extra="spark").SparkSession
    active_session = session_class.getActiveSession()
    if active_session:
        return active_session
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise UnavailableError("Spark needs Java 17 or later, and none is installed.")
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "2g",
        # Short queries end before the optimising compiler would pay off.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.warehouse.dir": f"{tempfile.gettempdir()}/treec-{os.getpid()}",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
    }
    return session_class.builder.config(map=settings).getOrCreate()


class Session(Engine):
    errors = (Exception,)  # Py4J, gRPC and PySpark share no narrower class

    def connect(self, url: str | None) -> None:
        self._is_remote = url is not None
        self._cleanup_statements: list[str] = []
        self._pyarrow = import_optional("pyarrow", extra="spark")
        if url is None:
            self.connection = get_local_session()
            return
        if not url.startswith("sc://"):
            raise InvalidOptionError(
                f"For Spark, {format_option('connect')} needs a Spark Connect URL: sc://HOST:PORT."
            )
        self.register_secrets(url, *re.findall(r"token=([^;]*)", url))
        import_optional("grpc", extra="spark")
        session_class = import_optional("pyspark.sql.connect.session", extra="spark").SparkSession
        self.connection = session_class.builder.remote(url).create()

    def load(self, table: str, columns: dict[str, ColumnData]) -> None:
        arrays = [
            self._pyarrow.array(column.values, "string" if column.is_string else "double")
            for column in columns.values()
        ]
        names = [f"c{index}" for index in range(len(arrays))]
        frame = self.connection.createDataFrame(self._pyarrow.table(arrays, names))
        # Spark would score a bare list of rows in its planner, which is not how it scores a table.
        frame.toDF(*columns).coalesce(1).createTempView(table)
        self._cleanup_statements.append(f"DROP VIEW {table}")

    def query(self, statement: str) -> list[Any]:
        result = self.connection.sql(statement)
        return [tuple(row) for row in result.collect()] if result.columns else []

    def create_function(self, name: str, statement: str) -> None:
        self.query(statement.replace("\nCREATE FUNCTION ", "\nCREATE TEMPORARY FUNCTION ", 1))
        self._cleanup_statements.append(f"DROP TEMPORARY FUNCTION {name}")

    def close(self) -> None:
        if self._is_remote:
            self.connection.stop()
        else:
            for statement in self._cleanup_statements:
                self.query(statement)
