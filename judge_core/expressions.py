"""SQL, the suite's one expression language, evaluated over a frame with no access to files or the network."""

from functools import cache

import duckdb
import polars as pl

from judge_core import database
from judge_core.bundled import read_sql
from judge_core.errors import UsageError


def evaluate(expression: str, rows: pl.DataFrame, *, boolean: bool = True) -> pl.Series:
    """One value per row; null where the expression gives null or fails on that row."""
    with _sandbox().cursor() as connection:
        # DuckDB's names ignore letter case, so the first of two that differ only in it stands for both.
        connection.register("rows", rows[list({name.lower(): name for name in reversed(rows.columns)}.values())])
        try:
            duckdb.SQLExpression(expression)  # refuses anything but a single expression
            # A `where` refuses aggregates and windows: a value must not depend on which rows share its batch.
            connection.sql(f"select 1 from rows where ({expression}\n) is null")
            values: pl.Series = connection.sql(f"select try({expression}\n) as value from rows").pl()["value"]
        except duckdb.Error as error:
            cause = " ".join(str(error).partition("\n\nLINE")[0].split())
            known = ", ".join(name for name in rows.columns if not name.startswith("__"))
            raise UsageError(f"The SQL `{expression}` does not work. {cause} It can use: {known}.") from None
    if boolean and values.dtype != pl.Boolean:
        raise UsageError(f"The SQL `{expression}` must be true or false, but gives {values.dtype}. Add a comparison.")
    return values


def sampled(share: float) -> str:
    """An expression that picks this share of cases, the same ones every time."""
    return f"md5_number_lower(id) < {share!r}::double * pow(2, 64)"


@cache
def _sandbox() -> duckdb.DuckDBPyConnection:
    connection = database.connect()
    connection.execute(read_sql("helpers"))
    connection.execute("set enable_external_access = false; set lock_configuration = true")
    return connection
