"""CSV and TSV, with whichever separator the header uses."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import polars as pl

from judge_core.cases.batching import CHUNK_BYTES, MAX_CASE_BYTES
from judge_core.cases.formats.grid import HEADER_WITHIN, Header, Row, find_header, grid_table
from judge_core.cases.formats.table import Table, lines, open_text
from judge_core.cases.roles import Columns, plain
from judge_core.errors import UsageError
from judge_core.location import Location

SEPARATORS = ",;\t|"
SAMPLE = 1 << 17


def read_csv(file: Location, columns: Columns) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CASE_BYTES))
    with open_text(file) as text:
        sample = text.read(SAMPLE)
    found = {mark: header for mark in SEPARATORS if (header := find_header(_first_rows(sample, mark), columns))}
    if not found:
        return Table({}, lambda _: iter(()))
    separator = max(found, key=lambda mark: (found[mark].known, -found[mark].index, len(found[mark].cells)))
    header = found[separator]
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": spaced}
    if separator == "\t" and not _follows_quoting_rules(file):
        dialect["quoting"] = csv.QUOTE_NONE

    def read() -> Iterator[pl.DataFrame]:
        return _frames(_rows(file, dialect, header, columns), len(header.cells))

    return grid_table(header.cells, read, columns, decimal_comma=separator == ";")


def _frames(rows: Iterator[Row], width: int) -> Iterator[pl.DataFrame]:
    """The cells are gathered in one flat list: a list for each row keeps the garbage collector busy."""
    while True:
        cells: list[str] = []
        size = 0
        for row in rows:
            cells += row
            if (size := size + len("".join(row)) + 20 * width) > CHUNK_BYTES:
                break
        if not cells:
            return
        flat = pl.Series(cells, dtype=pl.String)
        yield pl.DataFrame({str(index): flat.gather_every(width, index) for index in range(width)})


def _first_rows(sample: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(io.StringIO(sample), delimiter=separator), HEADER_WITHIN))
    return rows


def _follows_quoting_rules(file: Location) -> bool:
    """Spreadsheets quote tab-separated cells as in CSV. Other programs write them bare, with any quotes as text."""
    with open_text(file) as text:
        try:
            deque(csv.reader(lines(text, file), delimiter="\t", strict=True), maxlen=0)
        except csv.Error:
            return False
    return True


def _rows(file: Location, dialect: dict[str, Any], header: Header, columns: Columns) -> Iterator[Row]:
    """The rows under the header, each made as wide as it. One that stops before its input or output is broken."""
    needed = columns.candidates(["input", "output"])
    least = max((number for number, cell in enumerate(header.cells, 1) if plain(cell) in needed), default=0)
    width = len(header.cells)
    with open_text(file) as text:
        source = lines(text, file)
        above = csv.reader(source, delimiter=dialect["delimiter"])
        for _ in islice(above, header.index + 1):
            pass
        reader = csv.reader(source, strict=True, **dialect)
        done = 0
        try:
            for row in reader:
                if len(row) != width:
                    if "".join(row if len(row) < least else row[width:]).strip():
                        raise csv.Error(f"the header has {width} cells and this row has {len(row)}")
                    row = (row + [""] * width)[:width]
                done = reader.line_num
                yield row
        except csv.Error as error:
            raise UsageError(
                f"Cannot read the row at line {above.line_num + done + 1} of {file}: {error}. Put double quotes around "
                f"a cell that holds {dialect['delimiter']!r}, a quote or a line break, and double each quote inside it."
            ) from None
