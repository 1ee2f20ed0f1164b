"""A dataset: any source of rows, streamed as case frames."""

import hashlib
from collections.abc import Iterator
from typing import Any

import polars as pl

from judge_core.cases import batching, dtypes
from judge_core.cases.fields import case_fields
from judge_core.cases.ids import Ids
from judge_core.cases.roles import FIELDS, USUAL_NAMES, Columns, find_roles, frame_names, listed, spelled_like
from judge_core.cases.sources import no_rows, open_source, reading
from judge_core.cases.stored import stored_source
from judge_core.errors import UsageError
from judge_core.store.store import Store


class Dataset:
    """The cases in a file, folder, pattern, `s3://` address, `run:RUN_ID`, table in memory or list of dicts."""

    name: str
    """The resolved address, `run:RUN_ID` or `memory`."""
    roles: dict[str, str]
    """Each role that a column fills, with that column's name in the source."""
    columns: list[str]
    """The user's other columns, as case frames name them."""
    content_hash: str
    """Set once `batches` is exhausted. It changes with any cell, and may change with polars' version."""

    def __init__(self, source: Any, columns: Columns, *, store: Store | None = None, limit: int | None = None) -> None:
        if limit is not None and limit < 1:
            raise UsageError(f"The limit is {limit}. Give 1 or more.")
        self._limit, self._separator = limit, columns.context_separator
        self._is_stored = isinstance(source, str) and source.startswith("run:")
        if self._is_stored:
            self._source = stored_source(store or Store(), source.removeprefix("run:"))
        else:
            self._source = open_source(source, columns)
        self.name = self._source.name
        self._names = [name for name in self._source.schema if not (self._is_stored and name == "__group")]
        self._roles = self._stored_roles(columns) if self._is_stored else find_roles(self._names, columns, self.name)
        taken = {name for role, name in self._roles.items() if role in FIELDS}
        self._others = frame_names(name for name in self._names if name not in taken)
        self.columns = list(self._others.values())
        self.roles = {role: self._others.get(name, name) for role, name in self._roles.items()}
        if self._is_stored:
            self.roles |= {r: name for r, name in columns.mapped().items() if r in FIELDS and r in self.roles}

    def _stored_roles(self, columns: Columns) -> dict[str, str]:
        """Stored cases were mapped when they were read, so only a mapping to a column that is still there applies."""
        fields = {name: name for name in self._names if name in FIELDS}
        others = [name for name in self._names if name not in FIELDS]
        mapped = {role: name for role, name in columns.mapped().items() if spelled_like(name, others)}
        found = find_roles(self._names, Columns.model_validate(fields | mapped), self.name)
        return {role: name for role, name in found.items() if role not in FIELDS or role in fields | mapped}

    def require(self, name: str, *, needed_by: str) -> None:
        """Raises UsageError unless the dataset has this role or column."""
        from_messages = name in ("input", "output") and "messages" in self.roles
        if name == "id" or from_messages or name in (*self.roles, *self.roles.values(), *self.columns):
            return
        has = f"{self.name} has {listed(self._names)}"
        if name in USUAL_NAMES:
            usual = ", ".join(" ".join(USUAL_NAMES[name]).split())
            raise UsageError(
                f"There is no {name} column, which {needed_by} needs: {has}. Add one under a usual name ({usual}), "
                f"or name yours in the suite with `columns: {{{name}: YOUR_COLUMN}}`."
            )
        alike = spelled_like(name, [*self.columns, *self.roles.values()])
        remedy = f"Did you mean {alike[0]!r}?" if alike else "Correct the name, or add the column."
        raise UsageError(f"There is no column {name!r}, which {needed_by} needs: {has}. {remedy}")

    def batches(self, max_rows: int, max_bytes: int) -> Iterator[pl.DataFrame]:
        """The cases in order, in frames of one schema that are as full as both limits allow."""
        return batching.filled(self._cases(), max_rows, max_bytes)

    def _cases(self) -> Iterator[pl.DataFrame]:
        frames = self._source.frames()
        digest = hashlib.sha256(repr((self._source.schema, sorted(self._roles.items()), self._separator)).encode())
        ids, rows = Ids(self.name, self._roles.get("id")), 0
        for raw in batching.first_rows(frames, self._limit) if self._limit else frames:
            self._refuse_oversized(raw, rows)
            digest.update(_row_hashes(raw))
            with reading(self.name):
                cases = case_fields(raw, self._roles, self._separator)
            keeps_ids = self._is_stored and self._roles["id"] == "id"
            cases = cases.with_columns(raw["__group"]) if keeps_ids else ids.assign(cases)
            yield cases.hstack([raw[name].alias(own) for name, own in self._others.items()])
            rows += len(raw)
        if not rows:
            raise no_rows(self.name)
        self.content_hash = digest.hexdigest()[:32]

    def _refuse_oversized(self, raw: pl.DataFrame, rows_before: int) -> None:
        if raw.estimated_size() <= batching.MAX_CASE_BYTES:
            return
        if len(over := (dtypes.row_bytes(raw) > batching.MAX_CASE_BYTES).arg_true()):
            raise UsageError(
                f"Row {rows_before + over[0] + 1} of {self.name} holds over {batching.MAX_CASE_MB} MB, "
                "the limit for one case. Shorten it, or drop the columns that no judge reads."
            )


def _row_hashes(raw: pl.DataFrame) -> bytes:
    """A hash for each cell, row by row, so that where the frames were cut makes no difference."""
    hashes = (dtypes.to_json_types(dtypes.column(name), dtype).hash().alias(name) for name, dtype in raw.schema.items())
    return raw.select(hashes).to_numpy().tobytes()
