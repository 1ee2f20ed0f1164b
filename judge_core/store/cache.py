"""Finding the stored reply to a request."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from judge_core.location import Location
from judge_core.store.journal import segments
from judge_core.store.store import Store
from judge_core.store.work import journals

_GROUP_BITS = 32


class StoredReply(NamedTuple):
    reply: str
    probabilities: str | None
    model: str | None


class ReplyCache:
    """The valid replies in the store and in every unfinished run's journal, as they stood at the first look-up."""

    def __init__(self, store: Store, journal: Location | None, *, fresh: bool) -> None:
        self._store, self._journal, self.fresh = store, journal, fresh
        self._indexes: dict[bool, _Index] = {}
        self._lock = threading.Lock()

    def find(self, request_hashes: Sequence[str], *, this_run_only: bool = False) -> dict[str, StoredReply]:
        """The newest reply to each request that has one."""
        own = this_run_only or self.fresh
        with self._lock:
            if own not in self._indexes:
                self._indexes[own] = _Index(self._files(own))
            return self._indexes[own].find(request_hashes)

    def _files(self, own: bool) -> list[Location]:
        if own:
            return segments(self._journal) if self._journal else []
        unfinished = [file for journal in journals(self._store) for file in segments(journal)]
        return [*(self._store.file("calls", name) for name in self._store.names("calls")), *unfinished]


class _Index:
    """Sixteen bytes for each distinct request: a short hash, sorted, and the row group and row of its reply."""

    def __init__(self, files: list[Location]) -> None:
        groups = []
        for file in files:
            with _opened(file) as parquet:
                for number in range(parquet.num_row_groups if parquet else 0):
                    rows = _read(parquet, number, ["request_hash", "status", "called_at"]).with_row_index()
                    if len(rows := rows.filter(status="ok")):
                        newest = rows["called_at"].to_physical().max()
                        groups.append((newest, file, number, rows["request_hash"].hash(), rows["index"]))
        groups.sort(key=lambda group: group[0], reverse=True)  # type: ignore[arg-type,return-value]
        self._groups = [(file, number) for _, file, number, _, _ in groups]
        nothing = [np.empty(0, np.uint64)]
        keys = np.concatenate(nothing + [group[3].to_numpy() for group in groups])
        places = [
            group[4].to_numpy().astype(np.uint64) | np.uint64(at << _GROUP_BITS) for at, group in enumerate(groups)
        ]
        self._keys, first = np.unique(keys, return_index=True)
        self._places = np.concatenate(nothing + places)[first]

    def find(self, request_hashes: Sequence[str]) -> dict[str, StoredReply]:
        if not len(self._keys):
            return {}
        wanted = pl.Series(request_hashes, dtype=pl.String).hash().to_numpy()
        at = np.searchsorted(self._keys, wanted).clip(max=len(self._keys) - 1)
        places = np.unique(self._places[at[self._keys[at] == wanted]])
        groups, starts = np.unique(places >> _GROUP_BITS, return_index=True)
        found: dict[str, StoredReply] = {}
        for group, members in zip(groups, np.split(places, starts[1:]), strict=False):
            file, number = self._groups[group]
            with _opened(file) as parquet:
                if parquet:
                    rows = _read(parquet, number, ["request_hash", *StoredReply._fields])[members.astype(np.uint32)]
                    found |= {row[0]: StoredReply(*row[1:]) for row in rows.iter_rows()}
        return found


def _read(parquet: pq.ParquetFile, group: int, columns: list[str]) -> pl.DataFrame:
    return pl.DataFrame(parquet.read_row_group(group, columns, use_threads=False))


@contextmanager
def _opened(file: Location) -> Iterator[pq.ParquetFile | None]:
    """None if the file is damaged, or gone because its run has finished meanwhile. Either way it is only a miss."""
    try:
        source = file.open(read_ahead=False)
    except FileNotFoundError:
        yield None
        return
    with source, suppress(FileNotFoundError):  # in an object store, an open file can go too
        parquet = None
        with suppress(pa.ArrowException, FileNotFoundError):
            parquet = pq.ParquetFile(source)
        yield parquet
