"""A dataset: any source of rows, streamed as case frames."""

import hashlib
from collections.abc import Iterator
from typing import Any

import polars as pl

from judge_core.cases import batching, dtypes
from judge_core.cases.ids import Ids
from judge_core.cases.layout import Layout
from judge_core.cases.roles import FIELDS, USUAL_NAMES, Columns, find_roles, listed, spelled_like
from judge_core.cases.sources import no_rows, open_source, reading
from judge_core.cases.stored import stored_source
from judge_core.errors import UsageError
from judge_core.store.store import Store


class Dataset:
    """The cases in a file, folder, pattern, `s3://` address, `run:RUN_ID`, table in memory or list of dicts.

    A subclass that chooses its own rows sets `name`, calls `lay_out` and overrides `frames`.
    """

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
        self._limit = limit
        self._is_stored = isinstance(source, str) and source.startswith("run:")
        if self._is_stored:
            self._source = stored_source(store or Store(), source.removeprefix("run:"))
        else:
            self._source = open_source(source, columns)
        self.name = self._source.name
        names = [name for name in self._source.schema if not (self._is_stored and name == "__group")]
        roles = (_stored_roles if self._is_stored else find_roles)(names, columns, self.name)
        self.lay_out(Layout(names, roles, columns.context_separator))
        if self._is_stored:
            self.roles |= {r: name for r, name in columns.mapped().items() if r in FIELDS and r in self.roles}

    def lay_out(self, layout: Layout) -> None:
        self.layout, self.columns = layout, list(layout.others.values())
        self.roles = {role: layout.others.get(name, name) for role, name in layout.roles.items()}

    def require(self, name: str, *, needed_by: str) -> None:
        """Raises UsageError unless the dataset has this role or column."""
        from_messages = name in ("input", "output") and "messages" in self.roles
        if name == "id" or from_messages or name in (*self.roles, *self.roles.values(), *self.columns):
            return
        has = f"{self.name} has {listed(self.layout.names)}"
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
        return batching.filled(self.frames(), max_rows, max_bytes)

    def frames(self) -> Iterator[pl.DataFrame]:
        """The cases in order, in frames of any size."""
        frames, layout = self._source.frames(), self.layout
        digest = hashlib.sha256(repr((self._source.schema, sorted(layout.roles.items()), layout.separator)).encode())
        ids, rows = Ids(self.name, layout.roles.get("id")), 0
        for raw in batching.first_rows(frames, self._limit) if self._limit else frames:
            batching.refuse_oversized(raw, self.name, rows)
            digest.update(_row_hashes(raw))
            with reading(self.name):
                cases = layout.cases(raw)
            keeps_ids = self._is_stored and layout.roles["id"] == "id"
            yield cases.with_columns(raw["__group"]) if keeps_ids else ids.assign(cases)
            rows += len(raw)
        if not rows:
            raise no_rows(self.name)
        self.content_hash = digest.hexdigest()[:32]


def _stored_roles(names: list[str], columns: Columns, source: str) -> dict[str, str]:
    """Stored cases were mapped when they were read, so only a mapping to a column that is still there applies."""
    fields = {name: name for name in names if name in FIELDS}
    others = [name for name in names if name not in FIELDS]
    mapped = {role: name for role, name in columns.mapped().items() if spelled_like(name, others)}
    found = find_roles(names, Columns.model_validate(fields | mapped), source)
    return {role: name for role, name in found.items() if role not in FIELDS or role in fields | mapped}


def _row_hashes(raw: pl.DataFrame) -> bytes:
    """A hash for each cell, row by row, so that where the frames were cut makes no difference."""
    hashes = (dtypes.to_json_types(dtypes.column(name), dtype).hash().alias(name) for name, dtype in raw.schema.items())
    return raw.select(hashes).to_numpy().tobytes()
