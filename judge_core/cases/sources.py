"""A file, folder, pattern or table in memory as one stream of frames with one schema."""

import os
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import polars as pl
import pyarrow as pa

from judge_core.cases import dtypes
from judge_core.cases.batching import joined
from judge_core.cases.dtypes import Schema
from judge_core.cases.files import data_files, file_table
from judge_core.cases.formats.memory import read_memory
from judge_core.cases.formats.table import Table
from judge_core.cases.roles import FIELDS, Columns, plain
from judge_core.errors import UsageError
from judge_core.location import Location


@dataclass(frozen=True)
class Source:
    name: str
    schema: Schema
    frames: Callable[[], Iterator[pl.DataFrame]]


def open_source(source: Any, columns: Columns) -> Source:
    if isinstance(source, str | os.PathLike):
        place = Location.of(source)
        name, tables = str(place), _file_tables(place, columns)
    else:
        with reading("the table"):
            name, tables = "memory", {"the table": read_memory(source, columns)}
    if not (merged := merged_schema(tables, columns)):
        raise no_rows(name)
    schema = {column: dtypes.settled(dtype) for column, dtype in merged.items()}

    def frames() -> Iterator[pl.DataFrame]:
        for where, table in tables.items():
            with reading(where):
                yield from (dtypes.conform(frame, schema) for frame in table.frames(schema) if len(frame))

    return Source(name, schema, lambda: joined(frames()))


def read_table(source: Any, columns: Columns | None = None) -> pl.DataFrame:
    """All of a small table, such as a sheet of labels, under its own column names. An id column is text."""
    columns = columns or Columns()
    opened = open_source(source, columns)
    ids = columns.candidates(["id"])
    schema = {name: pl.String() if plain(name) in ids else dtype for name, dtype in opened.schema.items()}
    frame = dtypes.conform(pl.concat([pl.DataFrame(schema=opened.schema), *opened.frames()]), schema)
    return frame.with_columns(dtypes.column(name).str.strip_chars() for name in schema if plain(name) in ids)


def merged_schema(tables: dict[str, Table], columns: Columns) -> Schema:
    """The columns of all these tables, whose types are yet to be `settled`."""
    _refuse_renamed_fields(tables, columns)
    return reduce(dtypes.merge, [table.schema for table in tables.values()])


def no_rows(name: str) -> UsageError:
    return UsageError(f"There are no rows in {name}. Check the path, and the job that writes it.")


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Reports a file that is damaged, forbidden or out of reach as the user's to mend."""
    try:
        yield
    except RecursionError:
        raise UsageError(f"{where} holds a value nested hundreds of levels deep. Flatten or drop it.") from None
    except Exception as error:
        unreadable = OSError | UnicodeError | EOFError | zlib.error | pa.ArrowException | pl.exceptions.DuplicateError
        if not isinstance(error, unreadable) and not type(error).__module__.startswith("botocore"):
            raise
        raise UsageError(
            f"Cannot read {where}: {str(error).strip().rstrip('.')}. "
            "Check that you have access to it, that it is whole, and that it is what its name says."
        ) from None


def _refuse_renamed_fields(tables: dict[str, Table], columns: Columns) -> None:
    """Only one column fills a role, so the rows of a file that calls it something else would have none."""
    layouts = {tuple(table.schema): where for where, table in tables.items()}
    for role in FIELDS if len(layouts) > 1 else ():
        usual = columns.candidates([role])
        found = {tuple(name for name in names if plain(name) in usual): where for names, where in layouts.items()}
        for one, other in combinations(filter(None, found), 2):
            if not set(one) & set(other):
                raise UsageError(
                    f"{found[other]} calls the {role} {other[0]!r}, and {found[one]} calls it {one[0]!r}. "
                    "Give the column one name in every file."
                )


def _file_tables(place: Location, columns: Columns) -> dict[str, Table]:
    def table(file: Location) -> Table:
        with reading(file):
            return file_table(place, file, columns)

    with reading(place):
        files = data_files(place)
    with ThreadPoolExecutor(1 if place.is_local else 16) as pool:
        return dict(zip(map(str, files), (map if place.is_local else pool.map)(table, files), strict=True))
