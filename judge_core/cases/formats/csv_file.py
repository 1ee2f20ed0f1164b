"""CSV and TSV, with whichever separator the header uses."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import polars as pl

from judge_core.cases.batching import MAX_CASE_BYTES, MAX_CASE_MB
from judge_core.cases.formats.csv_rows import Dialect
from judge_core.cases.formats.grid import HEADER_WITHIN, Header, Row, find_header, grid_table
from judge_core.cases.formats.table import Table, blocks, open_text
from judge_core.cases.roles import Columns, plain
from judge_core.errors import UsageError
from judge_core.location import Location

SEPARATORS = ",;\t|"
SAMPLE = 1 << 17


def read_csv(file: Location, columns: Columns) -> Table:
    with open_text(file) as text:
        sample = text.read(SAMPLE)
    tops = {mark: _first_rows(sample, mark) for mark in SEPARATORS}
    found = {mark: header for mark, rows in tops.items() if (header := find_header(list(rows.values()), columns))}
    if not found:
        return Table({}, lambda _: iter(()))
    separator = max(found, key=lambda mark: (found[mark].known, -found[mark].index, len(found[mark].cells)))
    header = found[separator]
    above = list(tops[separator])[header.index]
    dialect = _dialect(file, separator, header, above, columns)
    return grid_table(header.cells, lambda: _frames(file, dialect, above), columns, decimal_comma=separator == ";")


def _first_rows(sample: str, separator: str) -> dict[int, Row]:
    """The rows that may hold the header, by the line that each ends on. Titles and notes follow no rule of width."""
    rows: dict[int, Row] = {}
    reader = csv.reader(io.StringIO(sample), delimiter=separator)
    with suppress(csv.Error):
        rows.update((reader.line_num, row) for row in islice(reader, HEADER_WITHIN))
    return rows


def _dialect(file: Location, separator: str, header: Header, above: int, columns: Columns) -> Dialect:
    """Spreadsheets quote tab-separated cells as in CSV. Other programs write them bare, with any quotes as text."""
    needed = columns.candidates(["input", "output"])
    least = max((number for number, cell in enumerate(header.cells, 1) if plain(cell) in needed), default=1)
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    quoted = separator != "\t" or _follows_quoting_rules(file, Dialect(separator, spaced=spaced), above)
    return Dialect(separator, least, len(header.cells), spaced, quoted)


def _follows_quoting_rules(file: Location, dialect: Dialect, above: int) -> bool:
    try:
        for _ in _whole_rows(file, dialect, above):
            pass
    except UsageError:
        return False
    return True


def _frames(file: Location, dialect: Dialect, above: int) -> Iterator[pl.DataFrame]:
    return map(dialect.parse, _whole_rows(file, dialect, above))


def _whole_rows(file: Location, dialect: Dialect, above: int) -> Iterator[str]:
    """The text below the first `above` lines, in pieces that hold only whole and sound rows."""
    with open_text(file) as text:
        for _ in range(above):
            text.readline(MAX_CASE_BYTES)
        line, rest = above + 1, ""
        for block in blocks(text, file):
            rows, rest = dialect.split(rest + block)
            if rows:
                yield rows
            line += rows.count("\n")
            if rest and not dialect.is_unfinished(rest):
                break
            if len(rest) > MAX_CASE_BYTES:
                raise UsageError(
                    f"The row at line {line} of {file} runs on for over {MAX_CASE_MB} MB, the limit for one case. "
                    "Shorten it, or close its quote."
                )
    if rest:
        raise UsageError(
            f"Cannot read the row at line {line} of {file}: {dialect.fault(rest)}. Put double quotes around "
            f"a cell that holds {dialect.separator!r}, a quote or a line break, and double each quote inside it."
        )
