"""Rows of CSV, checked against their grammar and then parsed by polars.

By itself polars pads a short row, joins the rows between two stray quotes, and names no line when it gives up.
The patterns are for polars' engine, which takes linear time.
"""

import re
from dataclasses import dataclass

import polars as pl

OPENED = '"[^"]*(?:""[^"]*)*'
QUOTED = f'{OPENED}"'


@dataclass(frozen=True)
class Dialect:
    separator: str
    least: int = 1
    """How many cells a row must have. One that stops before its input or output is broken."""
    width: int | None = None
    """How many it may have, apart from blank ones at its end."""
    spaced: bool = False
    """Whether spaces at the start of a cell are padding."""
    quoted: bool = True
    """Whether a quote can be more than text."""

    def split(self, text: str) -> tuple[str, str]:
        """The sound rows at the start of a text that ends in a line break, in CSV's strict form, and the rest."""
        strict = (
            "" if self.spaced else self._rows(text, rf'(?:{QUOTED}|[^"\n{self._mark}]*)' if self.quoted else self._cell)
        )
        rest = text[len(strict) :]
        loose = self._rows(rest, self._cell)
        return strict + self._strict(loose) if loose else strict, rest[len(loose) :]

    def is_unfinished(self, rest: str) -> bool:
        """Whether this is one row that ends inside a quote."""
        return self.quoted and bool(_start(rest, rf"(?:{self._cell}{self._mark})*{self._padding}{OPENED}\z"))

    def fault(self, rest: str) -> str:
        """What is wrong with the first row."""
        if row := _start(rest, f"(?:{self._cell}{self._mark})*{self._cell}\n"):
            cells = pl.Series([row]).str.count_matches(f"{self._cell}[{self._mark}\n]").item()
            return f"the header has {self.width} cells and this row has {cells}"
        return "a quote is never closed" if self.is_unfinished(rest) else "there is text after a cell's closing quote"

    def parse(self, rows: str) -> pl.DataFrame:
        """Rows that `split` gave, with every cell as text."""
        header = self.separator.join(map(str, range(self.width or 1)))
        return pl.read_csv(
            f"{header}\n{rows}".encode(),
            separator=self.separator,
            quote_char='"' if self.quoted else None,
            infer_schema=False,
            truncate_ragged_lines=True,
        )

    def _rows(self, text: str, cell: str) -> str:
        mark = self._mark
        blank = rf'(?:[^\S\n{mark}]*|"\s*")' if self.quoted else rf"[^\S\n{mark}]*"
        more = f"{{{self.least - 1},{self.width - 1}}}" if self.width else "*"
        return text and _start(text, f"(?:(?:{cell}(?:{mark}{cell}){more}|{blank})(?:{mark}{blank})*\n)*")

    def _strict(self, rows: str) -> str:
        """Without padding, and with quotes around a cell such as: 5" wide."""
        if self.spaced:
            rows = pl.Series([rows]).str.replace_all(f" *({self._cell}[{self._mark}\n])", "${1}").item()
        return re.sub(rf"{QUOTED}|([^\n{self._mark}]+)", _quoted, rows) if self.quoted and '"' in rows else rows

    @property
    def _mark(self) -> str:
        return rf"\x{ord(self.separator):02x}"

    @property
    def _padding(self) -> str:
        return " *" if self.spaced else ""

    @property
    def _cell(self) -> str:
        bare = rf"[^\n{self._mark}]*"
        first = rf'[^"\n{self._mark}{" " if self.spaced else ""}]'
        return f"{self._padding}(?:{QUOTED}|{first}{bare})?" if self.quoted else bare


def _start(text: str, pattern: str) -> str:
    return pl.Series([text]).str.extract(rf"\A{pattern}", 0).item() or ""


def _quoted(cell: re.Match[str]) -> str:
    return '"' + cell[1].replace('"', '""') + '"' if cell[1] else cell[0]
