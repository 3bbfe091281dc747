"""Create tables and users on the SQL engines that the tests start."""

import secrets
from contextlib import contextmanager
from urllib.parse import quote

import numpy as np

from support import servers
from support.checks import open_sql_session
from treec.verification.runners.sql.engine import ColumnData

PASSWORD = "s3cr@t/pä#ss"
SQL_TYPES = {
    "integer": {"default": "INTEGER"},
    "bigint": {"default": "BIGINT"},
    "real": {"default": "FLOAT", "postgres": "REAL"},
    "double": {"default": "DOUBLE", "postgres": "DOUBLE PRECISION"},
    "decimal": {"default": "DECIMAL(18, 9)"},
    "boolean": {"default": "BOOLEAN"},
    "text": {"default": "VARCHAR(40)"},
}


def get_sql_type(type_key, engine):
    """Return the engine's nullable type for a key of `SQL_TYPES`."""
    sql_type = SQL_TYPES[type_key].get(engine, SQL_TYPES[type_key]["default"])
    return f"Nullable({sql_type})" if engine == "clickhouse" else sql_type


def create_table(session, engine, column_types, rows):
    """Create the temporary table `data` from `rows` of SQL literals.

    `column_types` maps each column name to a key of `SQL_TYPES`.
    """
    columns = [
        (session.dialect.quote_identifier(name), get_sql_type(type_key, engine))
        for name, type_key in column_types.items()
    ]
    values = ", ".join(f"({', '.join(row)})" for row in rows)
    if engine == "spark":
        casts = ", ".join(
            f"CAST(col{position} AS {sql_type}) AS {name}"
            for position, (name, sql_type) in enumerate(columns, start=1)
        )
        select = f"SELECT /*+ COALESCE(1) */ {casts} FROM VALUES {values}"
        session.query(f"CREATE OR REPLACE TEMPORARY VIEW data AS {select}")
    else:
        definitions = ", ".join(f"{name} {sql_type}" for name, sql_type in columns)
        session.query(f"CREATE TEMPORARY TABLE data ({definitions})")
        session.query(f"INSERT INTO data VALUES {values}")


def to_column_data(X):
    """Convert a DataFrame to the columns that `session.load` takes. Missing values become None."""
    objects = X.astype(object).where(X.notna(), None)
    return {name: ColumnData(X[name].dtype.kind != "f", objects[name].tolist()) for name in X}


@contextmanager
def open_indexed_table(engine, X):
    """Yield a session and a new schema with the persistent table `people`, indexed on `id`."""
    schema = "main" if engine == "sqlite" else f"shop_{secrets.token_hex(4)}"
    with open_sql_session(engine) as session:
        session.load(f"{schema}_rows", to_column_data(X.assign(id=np.arange(len(X), dtype=float))))
        if engine != "sqlite":
            session.query(f"CREATE {'DATABASE' if engine == 'clickhouse' else 'SCHEMA'} {schema}")
        storage = {"clickhouse": "ENGINE = Memory", "spark": "USING parquet"}.get(engine, "")
        table = f"{schema}.{session.dialect.quote_identifier('people')}"
        session.query(f"CREATE TABLE {table} {storage} AS SELECT * FROM {schema}_rows")
        if engine in ("sqlite", "postgres", "mysql"):
            session.query(f"CREATE INDEX by_id ON {'people' if engine == 'sqlite' else table} (id)")
        yield session, schema


def create_restricted_user(engine):
    """Create a user who may only create temporary tables, and a table with the same name.

    Return the user's connection URL and that name.
    """
    name = f"guest_{secrets.token_hex(4)}"
    with open_sql_session(engine) as session:
        session.query(f"CREATE TABLE {name} AS SELECT 7 AS sentinel")
        if engine == "postgres":
            session.query(f"CREATE USER {name} PASSWORD '{PASSWORD}'")
        else:
            session.query(f"CREATE DATABASE {name}")
            session.query(f"CREATE USER {name}@localhost IDENTIFIED BY '{PASSWORD}'")
            session.query(f"GRANT CREATE TEMPORARY TABLES ON {name}.* TO {name}@localhost")
    scheme, _, location = servers.get_engine_url(engine).partition("://")
    location = location.partition("@")[2].replace("/test?", f"/{name}?")
    return f"{scheme}://{name}:{quote(PASSWORD, safe='')}@{location}", name
