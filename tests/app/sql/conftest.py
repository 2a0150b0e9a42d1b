import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import psycopg
import pytest

SQL_TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN"}


class Database:
    """A connection that exports a model in its dialect, and runs the statement."""

    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def create_table(self, frame, table="customers"):
        """Store `frame` through the driver. A float NaN stays NaN, and None becomes NULL."""
        names = ['"' + name.replace('"', '""') + '"' for name in frame]
        types = [SQL_TYPES.get(dtype.kind, "TEXT") for dtype in frame.dtypes]
        columns = ", ".join(map(" ".join, zip(names, types, strict=True)))
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({columns})")
        cells = [
            column.tolist()
            if column.dtype == float
            else column.astype(object).where(column.notna(), None).tolist()
            for _, column in frame.items()
        ]
        placeholders = ", ".join(["%s" if self.dialect == "postgres" else "?"] * len(names))
        cursor = self.connection.cursor()
        cursor.execute("BEGIN")
        cursor.executemany(
            f"INSERT INTO {table} VALUES ({placeholders})", list(zip(*cells, strict=True))
        )
        cursor.execute("COMMIT")

    def run_query(self, statement):
        cursor = self.connection.execute(statement)
        names = [column[0] for column in cursor.description]
        return pd.DataFrame(cursor.fetchall(), columns=names)

    def label_rows(self, model, X, new_rows):
        """Return the labels of `new_rows` from the statement that is fitted to X."""
        self.create_table(new_rows)
        return self.run_query(model.export_sql(X, dialect=self.dialect))["cluster"].to_numpy()


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def database(request):
    if request.param == "postgres":
        connection = psycopg.connect(request.getfixturevalue("postgresql"), autocommit=True)
    elif request.param == "duckdb":
        connection = duckdb.connect()
    else:
        connection = sqlite3.connect(":memory:", autocommit=True)
    with closing(connection):
        yield Database(request.param, connection)
