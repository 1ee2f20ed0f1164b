"""Adding cases to a JSON Lines dataset, each once."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson
import polars as pl

from judge_core.cases import dtypes
from judge_core.cases.batching import CHUNK_BYTES, CHUNK_ROWS
from judge_core.cases.dataset import Dataset
from judge_core.cases.formats.table import open_text
from judge_core.cases.ids import SESSION_PREFIX
from judge_core.cases.roles import FIELDS, Columns
from judge_core.cases.stored import user_schema
from judge_core.hashing import content_hash
from judge_core.location import Location


class Collection:
    """Raises UsageError for a file that is no dataset. Columns are named as the file, or else the suite, has them."""

    def __init__(self, path: str, columns: Columns) -> None:
        self._file, self._names = Location.of(path), columns.mapped()
        self._questions: dict[str, str] = {}
        self._spoken: set[str] = set()
        """What the file's rows take from their messages. A column for it would leave theirs empty."""
        if self._file.exists() and any(map(str.strip, self._text())):
            dataset = Dataset(path, columns)
            self._names |= dataset.roles
            self._spoken = {"input", "output"} - dataset.roles.keys() if "messages" in dataset.roles else set()
            for cases in dataset.batches(CHUNK_ROWS, CHUNK_BYTES):
                self._questions |= {id: _question(text) for id, text in cases["id", "input"].iter_rows()}

    def add(self, frames: Iterable[pl.DataFrame]) -> int:
        """Gives the number of cases that were new. The file is replaced whole, so a kill leaves no half line."""
        lines = (self._line(row) for cases in frames for row in _records(cases) if self._admit(row))
        if (first := next(lines, None)) is None:
            return 0
        added, last = 1, "\n"
        with self._file.create() as file:
            for last in self._text() if self._file.exists() else ():
                file.write(last.encode())
            file.write(first if last.endswith("\n") else b"\n" + first)
            for line in lines:
                file.write(line)
                added += 1
        return added

    def _admit(self, row: dict[str, Any]) -> bool:
        """A case is its id and its input. Another input under an id that is taken gets a longer id."""
        question, id = _question(row["input"]), row["id"].removeprefix(SESSION_PREFIX)
        row["id"] = id if self._questions.get(id, question) == question else f"{id}-{question}"
        is_new = row["id"] not in self._questions
        self._questions[row["id"]] = question
        return is_new

    def _line(self, row: dict[str, Any]) -> bytes:
        row["messages"] = row["messages"] and orjson.Fragment(" ".join(row["messages"].split("\n")))
        if self._spoken and not row["messages"]:
            said = {"user": row["input"], "assistant": row["output"]}
            row["messages"] = [{"role": role, "content": text} for role, text in said.items()]
        # A role's column is written even when empty, since a suite that maps or needs it must find it.
        needed = {"input", "output", *self._names}
        written = (n for n in FIELDS if n not in self._spoken and (row[n] is not None or n in needed))
        fields = {self._names.get(name, name): row[name] for name in written}
        others = {name: value for name, value in orjson.loads(row["others"]).items() if name not in fields}
        return orjson.dumps(fields | others, option=orjson.OPT_APPEND_NEWLINE)

    def _text(self) -> Iterator[str]:
        with open_text(self._file) as text:
            yield from iter(lambda: text.read(CHUNK_BYTES), "")


def _records(cases: pl.DataFrame) -> Iterator[dict[str, Any]]:
    others = [dtypes.to_json_types(dtypes.column(n), dtype).alias(n) for n, dtype in user_schema(cases).items()]
    return cases.select(*FIELDS, others=pl.struct(others).struct.json_encode()).iter_rows(named=True)


def _question(text: str | None) -> str:
    return content_hash(text or "")[:12]
