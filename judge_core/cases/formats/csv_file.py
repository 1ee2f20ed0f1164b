"""CSV and TSV, with whichever separator the header uses."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import polars as pl

from judge_core.cases.batching import MAX_CASE_BYTES, chunks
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

    def read() -> Iterator[pl.DataFrame]:
        for rows in chunks(_rows(file, separator, header, columns), lambda row: sum(map(len, row), 40 * len(row))):
            yield pl.DataFrame({str(n): pl.Series(c, dtype=pl.String) for n, c in enumerate(zip(*rows, strict=True))})

    return grid_table(header.cells, read, columns, decimal_comma=separator == ";")


def _first_rows(sample: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(io.StringIO(sample), delimiter=separator), HEADER_WITHIN))
    return rows


def _rows(file: Location, separator: str, header: Header, columns: Columns) -> Iterator[Row]:
    """The rows under the header, each made as wide as it. One that stops before its input or output is broken."""
    needed = columns.candidates(["input", "output"])
    least = max((number for number, cell in enumerate(header.cells, 1) if plain(cell) in needed), default=0)
    width = len(header.cells)
    spaced = width > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    with open_text(file) as text:
        source = lines(text, file)
        above = csv.reader(source, delimiter=separator)
        for _ in islice(above, header.index + 1):
            pass
        reader = csv.reader(source, delimiter=separator, skipinitialspace=spaced, strict=True)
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
                f"a cell that holds {separator!r}, a quote or a line break, and write each quote inside it twice."
            ) from None
