"""A results folder: where its files are, and its tables as DuckDB views."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from judge_core import database
from judge_core.bundled import ROOT
from judge_core.errors import UsageError
from judge_core.location import Location, Unreachable
from judge_core.store.records import Run
from judge_core.store.schema import FORMAT_VERSION, TABLES

RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}")
# A file with no rows in every table's folder, since DuckDB refuses a glob that matches nothing.
EMPTY = "_empty"


class Store:
    """The store at `where`, else at `NIGHTJUDGE_STORE`, else at `./results`."""

    def __init__(self, where: str | os.PathLike[str] | None = None) -> None:
        self.root = Location.of(where or os.environ.get("NIGHTJUDGE_STORE") or "results")
        if re.search(r"[*?\[]", self.root.path):
            raise UsageError(f"DuckDB reads the store's path {self.root} as a pattern. Choose one without * ? or [.")

    def create(self) -> None:
        """Lay out whatever is missing, and refresh views.sql."""
        try:
            if (self.root / "format").exists():
                self._check_format()
            for table, schema in TABLES.items():
                if not self.file(table, EMPTY).exists():
                    self.file(table, EMPTY).write(parquet_bytes(pa.Table.from_batches([], schema)), durable=False)
            here = "-- If this store has moved, first run: set variable store = 'its new path';\n"
            here += f"set variable store = coalesce(getvariable('store'), {database.literal(str(self.root))});\n\n"
            (self.root / "views.sql").write((here + _views()).encode(), durable=False)
            (self.root / "format").write(f"{FORMAT_VERSION}\n".encode())
        except Unreachable:
            raise
        except OSError as error:
            raise UsageError(f"Cannot write to the store at {self.root}: {error}. Give another with --store.") from None

    def file(self, table: str, name: str) -> Location:
        """A table's file. Each run has one per table, named after it."""
        return self.root / table / f"{name}.parquet"

    def names(self, table: str) -> list[str]:
        """The names of a table's files that hold rows."""
        found = (file.name.removesuffix(".parquet") for file in (self.root / table).children(".parquet"))
        return [name for name in found if name != EMPTY]

    def write(self, table: str, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Write a few records as one file of a table."""
        columns = pl.DataFrame(pa.Table.from_batches([], TABLES[table])).schema
        frame = pl.DataFrame(list(rows), schema=columns)
        self.file(table, name).write(parquet_bytes(frame.to_arrow().cast(TABLES[table])))

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A DuckDB connection with the views of sql/views."""
        self._check_format()
        connection = database.connect(self.root)
        connection.execute(f"set variable store = {database.literal(str(self.root))};\n{_views()}")
        return connection

    def sql(self, query: str) -> pl.DataFrame:
        """The result of a query over the store's views."""
        with self.connect() as connection:
            try:
                result = connection.sql(query)
                return pl.DataFrame() if result is None else _as_frame(result)
            except duckdb.Error as error:
                raise UsageError(f"The query failed. {error}") from None

    def run(self, run_id: str) -> Run:
        """The record of one run, finished or not."""
        self._check_format()
        for table in ("runs", "starts"):
            if RUN_ID.fullmatch(run_id) and (file := self.file(table, run_id)).exists():
                return Run(**pl.read_parquet(file.read()).row(0, named=True))
        raise UsageError(f"There is no run {run_id!r} in {self.root}. `nightjudge runs` lists them.")

    def incomplete_runs(self) -> list[Run]:
        """Runs that have started and not finished, newest first."""
        unfinished = set(self.names("starts")) - set(self.names("runs"))
        return sorted(map(self.run, unfinished), key=lambda run: run.started_at, reverse=True)

    def _check_format(self) -> None:
        try:
            found = int((self.root / "format").read())
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(f"There is no store at {self.root}. Run a suite first, or give --store.") from None
        if found > FORMAT_VERSION:
            raise UsageError(
                f"The store at {self.root} has format {found}, from a newer nightjudge. Upgrade to open it."
            )


def _as_frame(result: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Types that polars lacks come as text."""
    casts = [
        "::varchar" if re.search(r"\b(INTERVAL|UNION|BIT|BIGNUM|VARIANT)\b", str(it)) else "" for it in result.types
    ]
    if any(casts):
        columns = enumerate(zip(result.columns, casts, strict=True), 1)
        result = result.select(*(duckdb.SQLExpression(f"#{at}{cast}").alias(name) for at, (name, cast) in columns))
    frame: pl.DataFrame = result.pl()
    return frame


def parquet_bytes(table: pa.Table) -> bytes:
    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="zstd")
    return buffer.getvalue()


def _views() -> str:
    return "\n".join(file.read_text(encoding="utf-8") for file in sorted((ROOT / "sql" / "views").glob("*.sql")))
