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
        blocks += [_table(table, screen) for table in document.tables if table.rows.height and table.limit != 0]
    # A log keeps each sentence on one line, for grep.
    blocks += _conclusion(documents, screen if terminal else Screen(sys.maxsize))
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def terminal_rows(frame: pl.DataFrame, terminal: bool) -> str:
    """A query's result. Away from a terminal each row is one line, however long."""
    if not frame.width:
        return ""
    screen = Screen.of_terminal() if terminal else Screen(sys.maxsize)
    return "\n".join(_grid(exact_columns(frame), screen)) + "\n"


def _conclusion(documents: Sequence[Document], screen: Screen) -> list[list[str]]:
    lead = display.deciding(documents)
    verdict = (
        [(f"{display.VERDICT_WORDS[lead.verdict].upper()}:", VERDICT_STYLES[lead.verdict])] if lead.verdict else []
    )
    blocks = [screen.flow(verdict + _words(lead.headline, BOLD))]
    for check in display.open_checks(documents):
        mark = ("-", VERDICT_STYLES[check.verdict])
        blocks[0] += screen.flow([mark, *_words(f"{check.name}: {check.message}")], hang=GAP)
    return blocks + [screen.flow(_words(note)) for note in display.notes_of(documents)]


def _words(text: str, style: str = "") -> list[tuple[str, str]]:
    """The places where a sentence may break. A command in backticks is one piece, so that it can be copied."""
    return [(word, CYAN if word.count("`") > 1 else style) for word in _WORD.findall(display.one_line(text))]


def _table(table: Table, screen: Screen) -> list[str]:
    remark = f"{table.note} {display.left_out(table, table.limit)}"
    grid = _grid(display.columns_of(table, table.limit, TEXT_LIMIT), screen)
    return [*screen.flow(_words(table.title, BOLD)), *grid, *screen.flow(_words(remark, DIM))]


def _grid(columns: list[Column], screen: Screen) -> Iterator[str]:
    if not columns:
        return
    columns = [_with_intervals(column) for column in columns]
    sizes = [max(map(_width, column.cells), default=0) for column in columns]
    titles = [[column.title] for column in columns]
    if _span(_widths(titles, sizes)) > screen.width:
        titles = [_stacked(column.title, size) for column, size in zip(columns, sizes, strict=True)]
    widths = _widths(titles, sizes)
    across = _fitting(columns, widths, screen.width)
    above = columns[: across[0]]
    below = [columns[place] for place in range(across[0], len(columns)) if place not in across]
    depth = max(len(titles[place]) for place in across)
    padded = []
    for place in across:
        width = min(widths[place], MOST_PADDING)
        heading = [*[""] * (depth - len(titles[place])), *titles[place], "-" * width]
        padded.append(_pad(heading + columns[place].cells, width, columns[place].numeric))
    for row, cells in enumerate(zip(*padded, strict=True), -depth - 1):
        if above and row >= 0 and (row == 0 or any(column.cells[row] != column.cells[row - 1] for column in above)):
            yield from screen.flow([(f"{column.title}: {column.cells[row]}", CYAN) for column in above], gap=GAP)
        line = (GAP if above else "") + GAP.join(cells).rstrip()
        yield screen.paint(line, DIM) if row < 0 else line
        if below and row >= 0:
            yield from _beneath(below, row, screen)


def _fitting(columns: list[Column], widths: list[int], room: int) -> list[int]:
    """The places of the columns that stay in the row.

    Long text gives way first. Then repeated names on the left become headings if that is enough, else the right goes.
    """

    def fits(places: Sequence[int], margin: int = 0) -> bool:
        return margin + _span([widths[place] for place in places]) <= room

    across = list(range(len(columns)))
    if not fits(across):
        across = [place for place in across if place == 0 or columns[place].numeric or widths[place] <= LONG]
    if not fits(across) and len(set(columns[0].cells)) < len(columns[0].cells):
        for start in range(1, min(len(across), 4)):
            if columns[start - 1].numeric or across[start] != start:
                break
            if fits(across[start:], len(GAP)):
                return across[start:]
    while len(across) > 1 and not fits(across):
        across.pop()
    return across


def _beneath(columns: list[Column], row: int, screen: Screen) -> Iterator[str]:
    """A row's other cells: the short ones side by side, then each long one as a paragraph."""
    cells = [(column.title, column.cells[row].strip()) for column in columns]
    cells = [(title, cell) for title, cell in cells if cell not in ("", display.UNKNOWN)]
    yield from screen.flow([(f"{title}: {cell}", "") for title, cell in cells if len(cell) <= LONG], INDENT, gap=GAP)
    for title, cell in cells:
        if len(cell) > LONG:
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
