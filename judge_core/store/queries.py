"""Runs the files of sql/reports, as a person would in plain DuckDB: set variables, then read a file."""

from typing import Any, Self

import polars as pl

from judge_core.bundled import read_sql
from judge_core.database import literal
from judge_core.store.store import Store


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

    def prepare(self, name: str) -> None:
        """Run a file that makes temporary tables for others."""
        self.connection.execute(read_sql(f"reports/{name}"))

    def rows(self, name: str, **variables: Any) -> pl.DataFrame:
        self.set(**variables)
        return self.connection.sql(read_sql(f"reports/{name}")).pl()


def _literal(value: Any) -> str:
    """Binding a parameter would make DuckDB import pandas, where that is installed."""
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]::varchar[]"
    if isinstance(value, str):
        return literal(value)
    return "null" if value is None else repr(value)
