"""Runs the files of sql/reports, as a person would in plain DuckDB: set variables, then read a file."""

import math
from typing import Any, Self

import polars as pl

from judge_core.bundled import read_sql
from judge_core.database import literal
from judge_core.store.store import Store

# How many rows a join may hold in memory, at about 130 bytes each. A run must stay small, and a person at a terminal
# must not wait. Each part reads the files again, so their number is bounded to keep time in step with the rows.
LEAN, QUICK = 500_000, 12_000_000
MOST_PARTS = 12


class Queries:
    """One connection to a store. Variables and temporary tables last until it is closed."""

    def __init__(self, store: Store, **variables: Any) -> None:
        self.connection = store.connect()
        self.set(**variables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def set(self, **variables: Any) -> None:
        for name, value in variables.items():
            self.connection.execute(f'set variable "{name}" = {_literal(value)}')

    def tally(self, folder: str, joined_rows: int, at_once: int) -> None:
        """Fill the temporary tables that a folder's other files read, joining about `at_once` rows at a time."""
        parts = min(math.ceil(joined_rows / at_once) or 1, MOST_PARTS)
        self.connection.execute(read_sql(f"reports/{folder}/_prepare"))
        for part in range(parts):
            self.set(parts=parts, part=part)
            self.connection.execute(read_sql(f"reports/{folder}/_tally"))

    def rows(self, name: str, **variables: Any) -> pl.DataFrame:
        self.set(**variables)
        rows: pl.DataFrame = self.connection.sql(read_sql(f"reports/{name}")).pl()
        return rows


def _literal(value: Any) -> str:
    """Binding a parameter would make DuckDB import pandas, where that is installed."""
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]::varchar[]"
    if isinstance(value, str):
        return literal(value)
    return "null" if value is None else repr(value)
