"""The data files of a file, folder or pattern, each as a table."""

import re
from collections.abc import Callable
from itertools import dropwhile, zip_longest
from urllib.parse import unquote

import polars as pl

from judge_core.cases.formats.csv_file import read_csv
from judge_core.cases.formats.json_file import read_json
from judge_core.cases.formats.parquet import read_parquet
from judge_core.cases.formats.table import Table
from judge_core.cases.formats.workbook import read_workbook
from judge_core.cases.roles import Columns, listed
from judge_core.errors import UsageError
from judge_core.location import Location

READERS: dict[str, Callable[[Location, Columns], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json", ".jsonl.gz", ".ndjson.gz", ".json.gz"), read_json),
    **dict.fromkeys((".csv", ".tsv", ".csv.gz", ".tsv.gz"), read_csv),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
}
FORMATS = ".parquet, .jsonl, .json, .csv, .tsv or .xlsx"


class NoFiles(UsageError):
    """A folder or a pattern holds no data file."""


def file_table(place: Location, file: Location, columns: Columns) -> Table:
    """One of the files at a place."""
    return _with_partitions(READERS[_extension(file.path)](file, columns), _below(place, file.path))


def _extension(path: str) -> str:
    return next((extension for extension in READERS if path.lower().endswith(extension)), "")


def data_files(place: Location) -> list[Location]:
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
        raise NoFiles(f"There is no {FORMATS} file at {place}. Check the path.")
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
