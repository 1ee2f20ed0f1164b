"""Plain-text tables for a terminal or a log.

No number is ever cut or wrapped: columns that do not fit across the window go on lines above or under their row.
The layout is ours because rich's tables cut cells to fit, and take a millisecond a row.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, takewhile

import polars as pl
from rich.cells import cell_len

from judge_core.analysis.document import Document, Table
from judge_core.analysis.render import display
from judge_core.analysis.render.display import Column
from judge_core.analysis.render.records import exact_columns

LOG_WIDTH = 120
TEXT_LIMIT, LONG = 240, 32
# A longer cell pushes its own row out of line, rather than padding every other row.
MOST_PADDING = 200
GAP, INDENT = "  ", "    "
BOLD, DIM, CYAN = "1", "2", "36"
VERDICT_STYLES = {"pass": "1;32", "fail": "1;31", "undecided": "1;33"}
_WORD = re.compile("(?:`[^`]+`|[^ ])+")


@dataclass(frozen=True)
class Screen:
    width: int
    colour: bool = False

    @classmethod
    def of_terminal(cls) -> "Screen":
        colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return cls(shutil.get_terminal_size((LOG_WIDTH, 24)).columns, colour)

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self.colour and text else text

    def flow(self, pieces: Sequence[tuple[str, str]], indent: str = "", hang: str = "", gap: str = " ") -> list[str]:
        """Lines filled with pieces of (text, style), none of which is broken."""
        lines: list[str] = []
        used = self.width
        for text, style in pieces:
            size, painted = _width(text), self.paint(text, style) if style else text
            if used + len(gap) + size <= self.width:
                lines[-1] += gap + painted
                used += len(gap) + size
            else:
                margin = indent + hang if lines else indent
                lines.append(margin + painted)
                used = len(margin) + size
        return lines


@dataclass(frozen=True)
class Layout:
    above: list[Column]
    """Shown as a heading over each run of rows that share them."""
    across: list[tuple[Column, list[str], int]]
    """Each with the lines of its title, and its width."""
    below: list[Column]

    def is_compact(self) -> bool:
        """Whether every figure is in its column, and most rows share a heading."""
        rows = len(self.across[0][0].cells) if self.across else 0
        return not any(column.numeric for column in self.below) and len(_group_starts(self.above)) <= (rows + 1) // 2


def terminal_documents(documents: Sequence[Document], terminal: bool) -> str:
    """The documents' tables and then, where the eye rests when the command ends, the verdict and what to do next."""
    screen = Screen.of_terminal() if terminal else Screen(LOG_WIDTH)
    lead = display.deciding(documents)
    blocks: list[list[str]] = []
    for document in documents:
        facts = [(f"{name}: {value}", DIM) for name, value in display.facts_of(document)]
        blocks.append(screen.flow(_words(document.title, BOLD)) + screen.flow(facts, gap=GAP))
        if document.headline != lead.headline:
            blocks.append(screen.flow(_words(document.headline)))
        blocks += [_table(table, screen) for table in display.brief_tables(document)]
    # A log keeps each sentence on one line, for grep.
    blocks += _conclusion(documents, screen if terminal else Screen(sys.maxsize))
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def terminal_rows(frame: pl.DataFrame, terminal: bool) -> str:
    """A query's result. Away from a terminal each row is one line, however long."""
    if not frame.width:
        return ""
    screen = Screen.of_terminal() if terminal else Screen(sys.maxsize)
    return "\n".join(_grid(_layout(exact_columns(frame), screen.width), screen)) + "\n"


def _conclusion(documents: Sequence[Document], screen: Screen) -> list[list[str]]:
    lead = display.deciding(documents)
    verdict = (
        [(f"{display.VERDICT_WORDS[lead.verdict].upper()}:", VERDICT_STYLES[lead.verdict])] if lead.verdict else []
    )
    blocks = [screen.flow(verdict + _words(lead.headline, BOLD))]
    for check in display.open_checks(documents):
        mark = ("-", VERDICT_STYLES[check.verdict])
        blocks[0] += screen.flow([mark, *_words(check.message)], hang=GAP)
    return blocks + [screen.flow(_words(note)) for note in display.notes_of(documents)]


def _words(text: str, style: str = "") -> list[tuple[str, str]]:
    """The places where a sentence may break. A command in backticks is one piece, so that it can be copied."""
    return [(word, CYAN if word.count("`") > 1 else style) for word in _WORD.findall(display.one_line(text))]


def _table(table: Table, screen: Screen) -> list[str]:
    remark = f"{table.note} {display.left_out(table, table.limit)}"
    columns = display.columns_of(table, table.limit, TEXT_LIMIT)
    layouts = [
        _layout([column for column in columns if column.name not in table.spare[:dropped]], screen.width)
        for dropped in range(len(table.spare) + 1)
    ]
    grid = _grid(next((layout for layout in layouts if layout.is_compact()), layouts[0]), screen)
    return [*screen.flow(_words(table.title, BOLD)), *grid, *screen.flow(_words(remark, DIM))]


def _grid(layout: Layout, screen: Screen) -> Iterator[str]:
    above, below = layout.above, layout.below
    depth = max((len(title) for _, title, _ in layout.across), default=0)
    padded = []
    for column, title, size in layout.across:
        width = min(size, MOST_PADDING)
        heading = [*[""] * (depth - len(title)), *title, "-" * width]
        padded.append(_pad(heading + column.cells, width, column.numeric))
    starts = set(_group_starts(above))
    long = {column.name for column in below if max(map(len, column.cells), default=0) > LONG}
    for row, cells in enumerate(zip(*padded, strict=True), -depth - 1):
        if row in starts:
            yield from screen.flow([(_heading(column, row), CYAN) for column in above], gap=GAP)
        line = (GAP if above else "") + GAP.join(cells).rstrip()
        yield screen.paint(line, DIM) if row < 0 else line
        if below and row >= 0:
            yield from _beneath(below, long, row, screen)


def _layout(columns: list[Column], room: int) -> Layout:
    """Where each column goes. Headings take two lines only where that keeps more in the row."""
    columns = [_with_intervals(column) for column in columns]
    sizes = [max(map(_width, column.cells), default=0) for column in columns]

    def laid_out(titles: list[list[str]]) -> Layout:
        widths = _widths(titles, sizes)
        above, across = _fitting(columns, widths, room)
        return Layout(
            [columns[place] for place in above],
            [(columns[place], titles[place], widths[place]) for place in across],
            [column for place, column in enumerate(columns) if place not in above + across],
        )

    plain = laid_out([[column.title] for column in columns])
    stacked = laid_out([_stacked(column.title, size) for column, size in zip(columns, sizes, strict=True)])
    return min(plain, stacked, key=lambda it: (len(it.below), len(it.above), len(_group_starts(it.above))))


def _fitting(columns: list[Column], widths: list[int], room: int) -> tuple[list[int], list[int]]:
    """The places of the columns that become headings, and of those that stay in the row.

    Long text gives way first. Then repeated names on the left become headings if that is enough, else the right goes.
    """

    def fits(places: Sequence[int], margin: int = 0) -> bool:
        return margin + _span([widths[place] for place in places]) <= room

    across = list(range(len(columns)))
    if not fits(across):
        across = [place for place in across if place == 0 or columns[place].numeric or widths[place] <= LONG]
    if not fits(across) and len(set(columns[0].cells)) < len(columns[0].cells):
        names = list(takewhile(lambda place: not columns[place].numeric, range(min(len(columns) - 1, 3))))
        ways = [[0, *more] for size in range(len(names)) for more in combinations(names[1:], size)]
        for above in sorted(ways, key=lambda way: len(_group_starts([columns[place] for place in way]))):
            if (rest := [place for place in across if place not in above]) and fits(rest, len(GAP)):
                return above, rest
    while len(across) > 1 and not fits(across):
        across.pop()
    return [], across


def _group_starts(columns: list[Column]) -> list[int]:
    """The rows at which these columns change, so that they need a heading."""
    rows = list(zip(*(column.cells for column in columns), strict=True))
    return [place for place, cells in enumerate(rows) if not place or cells != rows[place - 1]]


def _heading(column: Column, row: int) -> str:
    """A slice's cell names its own column."""
    return column.cells[row] if column.name == "slice" else f"{column.title}: {column.cells[row]}"


def _beneath(columns: list[Column], long: set[str], row: int, screen: Screen) -> Iterator[str]:
    """A row's other cells: those of short columns side by side, then each `long` one as a paragraph."""
    cells = [(column.title, column.cells[row].strip(), column.name in long) for column in columns]
    cells = [it for it in cells if it[1] not in ("", display.UNKNOWN)]
    yield from screen.flow([(f"{title}: {cell}", "") for title, cell, own in cells if not own], INDENT, gap=GAP)
    for title, cell, own in cells:
        if own:
            yield from screen.flow([(f"{title}:", DIM), *((word, "") for word in cell.split(" "))], INDENT, GAP)


def _with_intervals(column: Column) -> Column:
    if column.intervals is None:
        return column
    size = max(map(len, column.intervals))
    return replace(column, cells=[f"{a} {b:<{size}}" for a, b in zip(column.cells, column.intervals, strict=True)])


def _stacked(title: str, size: int) -> list[str]:
    """A heading on two lines, if that narrows its column."""
    words = title.split(" ")
    ways = [[" ".join(words[:cut]), " ".join(words[cut:])] for cut in range(1, len(words))]
    return min([[title], *ways], key=lambda lines: max(size, *map(_width, lines)))


def _widths(titles: list[list[str]], sizes: list[int]) -> list[int]:
    return [max(size, *map(_width, lines)) for lines, size in zip(titles, sizes, strict=True)]


def _span(widths: list[int]) -> int:
    return sum(widths) + len(GAP) * (len(widths) - 1)


def _pad(cells: list[str], width: int, right: bool) -> list[str]:
    justify = str.rjust if right else str.ljust
    return [justify(cell, width if cell.isascii() else width + len(cell) - cell_len(cell)) for cell in cells]


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)
