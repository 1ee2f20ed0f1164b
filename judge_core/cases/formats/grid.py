"""Rows of text cells, from CSV or a workbook: finding the header, and each column's type."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from judge_core.cases.dtypes import Dtype, Schema, unify
from judge_core.cases.formats.table import Table
from judge_core.cases.roles import FIELDS, Columns, plain

Row = Sequence[str]
HEADER_WITHIN = 50
NO_VALUE = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "#div/0!", "#value!", "#ref!"]
# No leading zero or plus, and no more digits than the type holds: 007, +4420... and long serials are names.
INTEGER = r"^-?(0|[1-9][0-9]{0,17})$"
NUMBER = r"^-?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]{1,3})?$"
DECIMAL_COMMA = r"^-?(0,[0-9]+|[1-9][0-9]*,([0-9]{1,2}|[0-9]{4,}))(e[-+]?[0-9]+)?$"


@dataclass(frozen=True)
class Header:
    index: int
    """Its place among the rows."""
    cells: Row
    known: int
    """How many of its cells name a role."""


def find_header(rows: Sequence[Row], columns: Columns) -> Header | None:
    """The row that names the columns. Titles and notes above it fill fewer cells than it does."""
    names = columns.candidates()
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(widths):
        return None
    wider = [
        Header(index, row, len({plain(cell) for cell in row if len(cell) < 200} & names))
        for index, row in enumerate(rows)
        if widths[index] > max(widths[:index], default=0)
    ]
    return max(wider, key=lambda header: (header.known, 2 * widths[header.index] > max(widths)))


def grid_table(header: Row, read: Callable[[], Iterable[pl.DataFrame]], columns: Columns, *, commas: bool) -> Table:
    """`read` gives the rows under the header as text. With `commas`, 0,5 may be a number."""
    names = _names(header)
    verbatim = columns.candidates(FIELDS)
    types: list[Dtype] = [pl.String() if plain(name) in verbatim else pl.Null() for name in names]
    used, with_comma = set(), set()
    for frame in read():
        for index, cells in enumerate(_cleaned(frame, header)):
            if cells.null_count() < len(cells):
                used.add(index)
            if types[index] != pl.String:
                values = _values(cells).drop_nulls()
                if commas and (index in with_comma or values.str.contains(DECIMAL_COMMA).any()):
                    with_comma.add(index)
                    values = values.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
                found = unify(types[index], _type_of(values))
                types[index] = pl.String() if found == pl.Object else found
    kept = {index: name for index, name in enumerate(names) if index in used or header[index].strip()}

    def frames(schema: Schema) -> Iterator[pl.DataFrame]:
        for frame in read():
            cells = _cleaned(frame, header).get_columns()
            yield pl.DataFrame({name: _typed(cells[index], schema[name]) for index, name in kept.items()})

    return Table({name: types[index] for index, name in kept.items()}, frames)


def _names(header: Row) -> list[str]:
    """A repeated name gains a space, so that it still competes for its role, and the ambiguity is reported."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = " ".join(cell.replace("\ufeff", "").split()) or f"column_{position}"
        while name in names:
            name += " "
        names[name] = None
    return list(names)


def _cleaned(frame: pl.DataFrame, header: Row) -> pl.DataFrame:
    """Blank cells as nulls, without empty rows or the header again, as it is in files joined end to end."""
    frame = frame.select(pl.when(pl.all().str.contains(r"\S")).then(pl.all()))
    repeated = (
        pl.nth(index).str.strip_chars_start("\ufeff").eq_missing(cell) for index, cell in enumerate(header) if cell
    )
    return frame.filter(pl.any_horizontal(pl.all().is_not_null()) & ~pl.all_horizontal(repeated))


def _values(cells: pl.Series) -> pl.Series:
    values = cells.str.strip_chars().str.to_lowercase()
    return values.set(values.is_in(NO_VALUE), None)


def _type_of(values: pl.Series) -> Dtype:
    if values.is_empty():
        return pl.Null()
    for pattern, dtype in ((INTEGER, pl.Int64()), (NUMBER, pl.Float64()), ("^(true|false)$", pl.Boolean())):
        if values.str.contains(pattern).all():
            return dtype
    return pl.String()


def _typed(cells: pl.Series, dtype: Dtype) -> pl.Series:
    if dtype == pl.Boolean:
        return _values(cells) == "true"
    return _values(cells).str.replace(",", ".", literal=True).cast(dtype) if dtype.is_numeric() else cells
