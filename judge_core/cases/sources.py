"""A file, folder, pattern or table in memory as one stream of frames with one schema."""

import os
import re
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, dropwhile, zip_longest
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa

from judge_core.cases import dtypes
from judge_core.cases.batching import joined
from judge_core.cases.dtypes import Schema
from judge_core.cases.formats.csv_file import read_csv
from judge_core.cases.formats.json_file import read_json
from judge_core.cases.formats.memory import read_memory
from judge_core.cases.formats.parquet import read_parquet
from judge_core.cases.formats.table import Table
from judge_core.cases.formats.workbook import read_workbook
from judge_core.cases.roles import FIELDS, Columns, listed, plain
from judge_core.errors import UsageError
from judge_core.location import Location

READERS: dict[str, Callable[[Location, Columns], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json", ".jsonl.gz", ".ndjson.gz", ".json.gz"), read_json),
    **dict.fromkeys((".csv", ".tsv", ".csv.gz", ".tsv.gz"), read_csv),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
}
FORMATS = ".parquet, .jsonl, .json, .csv, .tsv or .xlsx"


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
    _refuse_renamed_fields(tables, columns)
    merged = reduce(dtypes.merge, [table.schema for table in tables.values()])
    if not merged:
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
            return _with_partitions(READERS[_extension(file.path)](file, columns), _below(place, file.path))

    with reading(place):
        files = _files(place)
    with ThreadPoolExecutor(1 if place.is_local else 16) as pool:
        return dict(zip(map(str, files), (map if place.is_local else pool.map)(table, files), strict=True))


def _extension(path: str) -> str:
    return next((extension for extension in READERS if path.lower().endswith(extension)), "")


def _files(place: Location) -> list[Location]:
    """The data files at a place, by name, without hidden files and the markers that Spark and Excel leave."""
    if place.fs.isfile(place.path):
        if not _extension(place.path):
            raise UsageError(f"Cannot tell the format of {place} from its name. Give a {FORMATS} file.")
        return [place]
    if is_folder := place.fs.isdir(place.path):
        paths = place.fs.find(place.path)
    elif re.search(r"[*?\[]", place.path):
        paths = [
            path
            for match, about in place.fs.glob(place.path, detail=True).items()
            for path in (place.fs.find(match) if about["type"] == "directory" else [match])
        ]
    else:
        raise UsageError(f"There is no file or folder at {place}. Check the path.")
    hidden = re.compile(r"\.|~\$|_[^=]*$")
    paths = sorted({path for path in paths if _extension(path) and not any(map(hidden.match, _below(place, path)))})
    if not paths:
        raise UsageError(f"There is no {FORMATS} file at {place}. Check the path.")
    kinds = {READERS[_extension(path)]: _extension(path) for path in paths}
    if is_folder and len(kinds) > 1:
        extensions = list(kinds.values())
        raise UsageError(
            f"{place} holds files of several formats ({listed(extensions)}). "
            f"Say which are the dataset with a pattern, such as {place}/**/*{extensions[0]}."
        )
    return [Location(place.fs, path) for path in paths]


def _below(place: Location, path: str) -> tuple[str, ...]:
    """The parts of a path after those that the user spelled out."""
    pairs = zip_longest(place.path.split("/"), path.split("/"))
    return tuple(part for _, part in dropwhile(lambda pair: pair[0] == pair[1], pairs) if part)


def _with_partitions(table: Table, parts: tuple[str, ...]) -> Table:
    """Folders named `key=value`, as Spark and DuckDB write them, are text columns."""
    pairs = (part.split("=", 1) for part in parts[:-1] if "=" in part)
    values = {key: unquote(value) for key, value in pairs if key not in table.schema}
    if not values or not table.schema:
        return table
    added = [
        pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pl.String).alias(key)
        for key, value in values.items()
    ]
    return Table(
        {**table.schema, **dict.fromkeys(values, pl.String())},
        lambda schema: (frame.with_columns(added) for frame in table.frames(schema)),
    )
