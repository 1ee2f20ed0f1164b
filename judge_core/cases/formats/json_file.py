"""JSON Lines, streamed, and JSON documents, which are read whole. The content says which a file is."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson
import polars as pl

from judge_core.cases.batching import CHUNK_ROWS, MAX_CASE_BYTES
from judge_core.cases.formats.records import Records, records_table
from judge_core.cases.formats.table import Table, blocks, open_text
from judge_core.cases.roles import Columns, listed, plain
from judge_core.errors import UsageError
from judge_core.location import Location

MAX_DOCUMENT_MB = 256
# Slower than orjson, but takes the NaN that Python writes and raw tabs in a string, and rounds no integer.
LENIENT = json.JSONDecoder(strict=False)
LONG_INTEGER = r"[:,\[] ?-?[0-9]{20}|[:,\[] ?-[0-9]{19}"
BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")


def read_json(file: Location, columns: Columns) -> Table:
    if _is_lines(file):
        return records_table(lambda: _line_records(file), columns)
    return records_table(lambda: _document_records(file, columns), columns)


def _is_lines(file: Location) -> bool:
    with open_text(file) as text:
        filled = (line.strip() for line in iter(lambda: text.readline(MAX_CASE_BYTES), "") if not line.isspace())
        first = next(filled, "")
        is_named_so = re.search(r"(?i)\.(jsonl|ndjson)(\.gz)?$", file.name) is not None
        if len(first) >= MAX_CASE_BYTES - 1:
            return is_named_so and first.startswith("{")
        return first.startswith("{") and first.endswith("}") and (is_named_so or any(filled))


def _line_records(file: Location) -> Iterator[Records]:
    with open_text(file) as text:
        number = 1
        for block in blocks(text, file):
            lines, values = block.split("\n")[:-1], None
            if not pl.Series([block]).str.contains(LONG_INTEGER).item():
                with suppress(orjson.JSONDecodeError):
                    values = list(map(orjson.loads, filter(None, lines)))
            if values is None:
                values = [value for n, line in enumerate(lines, number) for value in _values(line, file, n)]
            yield _objects(values, file)
            number += len(lines)


def _values(text: str, file: Location, first_line: int = 1) -> Iterator[Any]:
    """The JSON values that follow one another in a text."""
    position = 0
    while (gap := BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
        try:
            value, position = LENIENT.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            line = first_line + text.count("\n", 0, min(error.pos, len(text.rstrip())))
            near = text[max(error.pos - 30, 0) : error.pos + 30].strip()
            raise UsageError(
                f"Line {line} of {file} is not valid JSON ({error.msg}, near {near!r}). Correct or remove it."
            ) from None
        yield value


def _document_records(file: Location, columns: Columns) -> Iterator[Records]:
    with open_text(file) as text:
        content = text.read((MAX_DOCUMENT_MB << 20) + 1)
    if len(content) > MAX_DOCUMENT_MB << 20:
        raise UsageError(f"{file} is one JSON document of over {MAX_DOCUMENT_MB} MB. Save it as JSON Lines or Parquet.")
    values = list(_values(content, file))
    rows = _objects(_rows_of(values[0], file, columns) if len(values) == 1 else values, file)
    for start in range(0, len(rows), CHUNK_ROWS):
        yield rows[start : start + CHUNK_ROWS]


def _rows_of(document: Any, file: Location, columns: Columns) -> list[Any]:
    """A list of rows, an object around such a list, an object of columns as pandas writes it, or one row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    cells = list(document.values())
    if cells and all(isinstance(c, dict) and c.keys() == cells[0].keys() and all(map(str.isdigit, c)) for c in cells):
        return [{name: column[index] for name, column in document.items()} for index in cells[0]]
    fields = columns.candidates(("input", "output", "messages"))
    if own := [value for key, value in document.items() if plain(key) in fields]:
        is_columns = all(isinstance(cell, list) and len(cell) == len(own[0]) for cell in (*own, *cells))
        if is_columns and not any(isinstance(item, dict) for item in own[0]):
            return [dict(zip(document, row, strict=True)) for row in zip(*cells, strict=True)]
        return [document]
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) > 1:
        raise UsageError(f"{file} holds several lists of rows ({listed(lists)}). Save the one you mean by itself.")
    return list(document[lists[0]]) if lists else [document]


def _objects(values: list[Any], file: Location) -> Records:
    if set(map(type, values)) - {dict}:
        stray = json.dumps(next(value for value in values if not isinstance(value, dict)))[:60]
        raise UsageError(f'Each row of {file} must be an object such as {{"input": "..."}}, but one is {stray}.')
    return values
