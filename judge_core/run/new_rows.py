"""The rows of a growing dataset that a suite has yet to take. A file that has not changed is not opened."""

import base64
import hashlib
import logging
import posixpath
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from judge_core.cases import batching, dtypes
from judge_core.cases.dataset import Dataset
from judge_core.cases.files import NoFiles, data_files, file_table
from judge_core.cases.formats.table import Table
from judge_core.cases.ids import SESSION_PREFIX, Tally, md5_sql
from judge_core.cases.layout import Layout
from judge_core.cases.roles import FIELDS, Columns, find_roles, plain
from judge_core.cases.sources import merged_schema, reading
from judge_core.errors import UsageError
from judge_core.expressions import evaluate
from judge_core.hashing import content_hash
from judge_core.location import Location
from judge_core.store.taken import State, Taken
from judge_core.suite.incremental import Incremental

log = logging.getLogger(__name__)

KEY, FILE = "__key", "__file"
_STILL_WRITTEN_SECONDS = 300
_CONTENT = "md5_number_lower(to_json([id, input, output, expected, messages] || coalesce(context, [])))"
# Nothing but its place tells a row with no id from another with the same text.
_KEY = "if(id is null, md5_number_lower(concat_ws(' ', content, earlier, place)), content)"


class NewRows(Dataset):
    """Its case frames also have each row's KEY and FILE."""

    as_seen: Callable[[pl.DataFrame], pl.DataFrame]
    """Gives the cases with every name that the suite's SQL may use. To be set before they are read."""

    def __init__(self, place: Location, columns: Columns, settings: Incremental, taken: Taken, limit: int | None):
        self.name, self.content_hash = str(place), ""
        self._place, self._settings, self._taken, self._limit = place, settings, taken, limit
        self._before = taken.state()
        self._stamps: dict[str, str] = {}
        self._tables: dict[str, Table] = {}
        with reading(place):
            files = _listing(place)
        for path, about in files.items():
            # Other settings may want other rows of the same file.
            stamp = content_hash([about["size"], about.get("ETag") or about.get("mtime"), settings.model_dump()])[:16]
            if self._before.files.get(path) == stamp or self._open(path, about, columns):
                self._stamps[path] = stamp
        self._seen = _decoded(self._before.columns)
        self.lay_out(self._layout(columns) if self._tables else Layout([], {}))

    def state(self) -> State:
        """As it will be once all these rows are judged."""
        empty = pl.DataFrame(schema=self._seen).write_ipc_stream(None).getvalue()
        return State(files=self._stamps, failures=self._before.failures, columns=base64.b64encode(empty).decode())

    def _open(self, path: str, about: Mapping[str, Any], columns: Columns) -> bool:
        file = Location(self._place.fs, path)
        try:
            with reading(file):
                table = file_table(self._place, file, columns) if about["size"] else None
        except UsageError as error:
            if not file.exists():
                return False
            if not file.is_local or time.time() - file.fs.info(path)["mtime"] > _STILL_WRITTEN_SECONDS:
                raise
            log.warning("Leaving %s for the next run, since it may be half written. %s", file, error)
            return False
        if table and table.schema:
            self._tables[path] = table
        return True

    def _layout(self, columns: Columns) -> Layout:
        """A column that earlier files had is null where these lack it, so that the suite's SQL still runs."""
        now = merged_schema(self._tables, columns)
        filled = [names for role in FIELDS if (names := columns.candidates([role])) & set(map(plain, now))]
        renamed = set[str]().union(*filled)
        earlier = {name: dtype for name, dtype in self._seen.items() if name in now or plain(name) not in renamed}
        both = {n: now[n] if t == dtypes.MIXED else t for n, t in dtypes.merge(earlier, now).items()}
        self._schema = {name: dtypes.settled(dtype) for name, dtype in both.items()}
        self._seen = earlier | {name: dtype for name, dtype in self._schema.items() if both[name] != pl.Null}
        return Layout(list(both), find_roles(list(both), columns, self.name), columns.context_separator)

    def frames(self) -> Iterator[pl.DataFrame]:
        digest, frames = hashlib.sha256(), self._wanted()
        for cases in batching.first_rows(frames, self._limit) if self._limit else frames:
            digest.update(cases[KEY].to_numpy().tobytes())
            yield cases
        self.content_hash = digest.hexdigest()[:32]

    def _wanted(self) -> Iterator[pl.DataFrame]:
        settings, unfinished = self._settings, self._taken.unfinished
        alike, met, ids = Tally(), Tally(), Tally()
        for raw in batching.joined(self._raw_frames()):
            with reading(self.name):
                cases = _keyed(self.layout.cases(raw).with_columns(raw[FILE]), self._place, alike)
            keys = cases[KEY].to_numpy()
            wanted = ~self._taken.has(keys) & (met.add(cases[KEY]) == 0) & (keys / 2.0**64 <= settings.sample)
            # A run that may have sent its digest finishes with the rows that the digest was about.
            cases = cases.filter(wanted & np.isin(keys, unfinished.keys) if unfinished else wanted)
            if settings.where:
                try:
                    cases = cases.filter(evaluate(settings.where, self.as_seen(cases)).fill_null(False))
                except UsageError as error:
                    raise UsageError(f"In incremental.where: {error}") from None
            if len(cases):
                yield _named(cases, ids)

    def _raw_frames(self) -> Iterator[pl.DataFrame]:
        for path, table in self._tables.items():
            with reading(path):
                rows = 0
                for frame in filter(len, table.frames(self._schema)):
                    batching.refuse_oversized(frame, path, rows)
                    rows += len(frame)
                    yield dtypes.conform(frame, self._schema).with_columns(pl.lit(path).alias(FILE))


def _listing(place: Location) -> dict[str, dict[str, Any]]:
    """Each data file's size and time. A folder that is there may still be empty."""
    try:
        paths = [file.path for file in data_files(place)]
    except NoFiles:
        if place.fs.isdir(_folder(place)):
            return {}
        raise
    if place.is_local or len(paths) == 1:
        return {path: place.fs.info(path) for path in paths}
    found = place.fs.find(posixpath.commonpath(paths), detail=True)
    return {path: found[path] for path in paths if path in found}


def _folder(place: Location) -> str:
    """The path up to its first pattern."""
    return re.sub(r"/[^/]*[*?\[].*", "", place.path)


def _keyed(cases: pl.DataFrame, place: Location, alike: Tally) -> pl.DataFrame:
    rows = cases.select(
        "id",
        content=md5_sql(_CONTENT, cases[list(FIELDS)]),
        place=pl.col(FILE).str.strip_prefix(_folder(place)),  # so that the whole dataset can move
    )
    earlier = alike.add(rows.select(pl.concat_str("content", "place")).to_series())
    return cases.with_columns(md5_sql(_KEY, rows.with_columns(earlier=earlier)).alias(KEY))


def _named(cases: pl.DataFrame, ids: Tally) -> pl.DataFrame:
    """A row whose id is missing, or is that of another row of this run, is told apart by its key."""
    by_input = md5_sql("md5(nfc_normalize(coalesce(input, '')))[:16]", cases.select("input"))
    group = cases["id"].fill_null(by_input)
    is_own = cases["id"].is_not_null() & pl.Series(ids.add(group) == 0)
    marked = group + "-" + md5_sql(f"printf('%016x', {KEY})", cases.select(KEY))
    return cases.with_columns(
        group.zip_with(is_own, marked).alias("id"),
        group.str.replace(f"^{SESSION_PREFIX}", f"row:{SESSION_PREFIX}").alias("__group"),
    )


def _decoded(columns: str) -> dict[str, dtypes.Dtype]:
    return dict(pl.read_ipc_stream(base64.b64decode(columns)).schema) if columns else {}
