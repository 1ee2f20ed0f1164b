"""What every reader gives, and what the readers of text files share."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import polars as pl

from judge_core.cases.batching import CHUNK_BYTES, MAX_CASE_BYTES, MAX_CASE_MB
from judge_core.cases.dtypes import Schema
from judge_core.errors import UsageError
from judge_core.location import Location


@dataclass(frozen=True)
class Table:
    schema: Schema
    """The type of each column, judged on all its rows."""
    frames: Callable[[Schema], Iterator[pl.DataFrame]]
    """Streams the rows. It is told the types of the whole dataset, which other files may have widened."""


@contextmanager
def open_text(file: Location) -> Iterator[IO[str]]:
    """A UTF-8 file, perhaps compressed, with every kind of line end read as a newline."""
    try:
        with io.TextIOWrapper(file.fs.open(file.path, "rb", compression="infer"), "utf-8-sig") as text:
            yield text
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20].decode(errors="replace")
        raise UsageError(
            f"{file} is not UTF-8 text (near {near!r}). Save it again as UTF-8; Excel calls that 'CSV UTF-8'."
        ) from None


def blocks(text: IO[str], file: Location) -> Iterator[str]:
    """A file in runs of whole lines, without ever holding a line that is much longer than a case may be."""
    while block := text.read(CHUNK_BYTES // 2):
        if len(end := text.readline(MAX_CASE_BYTES + 1)) > MAX_CASE_BYTES:
            raise UsageError(f"{file} has a line of over {MAX_CASE_MB} MB, the limit for one case. Shorten or drop it.")
        block += end
        yield block if block.endswith("\n") else block + "\n"
