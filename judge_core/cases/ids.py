"""Case ids: taken from the id column or made from the input, and unique either way."""

from functools import cache

import duckdb
import numpy as np
import polars as pl
from numpy.typing import NDArray

from judge_core import database
from judge_core.errors import UsageError

SESSION_PREFIX = "session:"


@cache
def _connection() -> duckdb.DuckDBPyConnection:
    return database.connect()


def md5_sql(expression: str, frame: pl.DataFrame) -> pl.Series:
    """Stored hashes are MD5, from DuckDB: polars' own hash changes between versions, and hashlib needs a loop."""
    with _connection().cursor() as cursor:
        return pl.DataFrame(cursor.from_arrow(frame.__arrow_c_stream__()).select(expression)).to_series()


class Tally:
    """Counts texts across frames in 8 bytes each: their hashes, in a few sorted runs of doubling size."""

    def __init__(self) -> None:
        self._runs: list[NDArray[np.uint64]] = []

    def add(self, texts: pl.Series) -> NDArray[np.int64]:
        """How often each text has come before, here or in an earlier call."""
        hashes = texts.hash().to_numpy()
        order = hashes.argsort()
        if ((run := hashes[order])[1:] == run[:-1]).any():
            order = hashes.argsort(kind="stable")
        earlier = np.arange(len(run)) - run.searchsorted(run)
        for other in self._runs:
            start = other.searchsorted(run)
            if (seen := other.take(start, mode="clip") == run).any():
                earlier[seen] += other.searchsorted(run[seen], "right") - start[seen]
        while self._runs and len(self._runs[-1]) <= len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        self._runs.append(run)
        counts = np.empty(len(order), np.int64)
        counts[order] = earlier
        return counts


class Ids:
    """Gives the rows of one dataset their `id` and `__group`, frame after frame."""

    def __init__(self, source: str, id_column: str | None) -> None:
        self._source, self._id_column = source, id_column
        self._inputs, self._ids = Tally(), Tally()
        self._rows = 0

    def assign(self, cases: pl.DataFrame) -> pl.DataFrame:
        ids = groups = cases["id"]
        if len(blank := ids.is_null().arg_true()):
            digests = md5_sql(
                "md5(nfc_normalize(coalesce(input, '')))", cases.select(pl.col("input").gather(blank))
            ).str.head(16)
            earlier = pl.Series(self._inputs.add(digests))
            numbered = pl.select(pl.when(earlier > 0).then(pl.format("{}-{}", digests, earlier + 1)).otherwise(digests))
            ids, groups = ids.clone().scatter(blank, numbered.to_series()), ids.clone().scatter(blank, digests)
        if self._id_column is not None:
            self._refuse_repeats(ids)
            # The store tells a session's case by its group, so no row's group may look like one.
            groups = groups.str.replace(f"^{SESSION_PREFIX}", f"row:{SESSION_PREFIX}")
        self._rows += len(cases)
        return cases.with_columns(ids.alias("id"), groups.alias("__group"))

    def _refuse_repeats(self, ids: pl.Series) -> None:
        if len(repeats := self._ids.add(ids).nonzero()[0]):
            first = int(repeats[0])
            raise UsageError(
                f"The id {ids[first][:80]!r} is used more than once in {self._source}, again in row "
                f"{self._rows + first + 1} of the data. Make the column {self._id_column!r} unique, map `columns.id` "
                "to one that is, or rename it so that ids come from the input."
            )
