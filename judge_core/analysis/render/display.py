"""How values, tables and facts read to people. The terminal, Markdown, JUnit and HTML only add their own markup."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import polars as pl

from judge_core.analysis.document import Check, Document, Table
from judge_core.store.schema import OVERALL

UNKNOWN = "-"
VERDICT_WORDS = {"pass": "Passed", "fail": "Failed", "undecided": "Undecided"}
# What would steer a terminal, reorder the text around it, or break XML.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_IN_TITLES = ("suite", "run_id", "base", "new")
_COMMAND = re.compile("`([^`]+)`")


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    cells: list[str]
    numeric: bool = False
    intervals: list[str] | None = None
    """Beside each cell, such as `[0.61, 0.74]`, or empty."""


def deciding(documents: Sequence[Document]) -> Document:
    """The document whose verdict stands for them all: the gravest and, among equals, the last."""
    gravity = [None, "pass", "undecided", "fail"]
    if not any(document.verdict for document in documents):
        return documents[0]
    return max(reversed(documents), key=lambda document: gravity.index(document.verdict))


def open_checks(documents: Sequence[Document]) -> list[Check]:
    """The checks that did not pass, but for those that the verdict's own sentence spells out."""
    headline = deciding(documents).headline
    return [check for check in checks_of(documents) if check.verdict != "pass" and check.message not in headline]


def checks_of(documents: Sequence[Document]) -> list[Check]:
    return list(dict.fromkeys(check for document in documents for check in document.checks))


def notes_of(documents: Sequence[Document]) -> list[str]:
    return list(dict.fromkeys(note for document in documents for note in document.notes))


def defuse(text: str) -> str:
    """Text with its control characters, other than tab and newline, spelled out as JSON spells them."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str, limit: int | None = None) -> str:
    """Text on one line with no control characters, cut to about `limit`."""
    line = " ".join(text.split())
    return defuse(line if limit is None or len(line) <= limit else line[: limit - 1].rstrip() + "…")


def split_commands(note: str) -> list[tuple[str, bool]]:
    """A note's pieces, each with whether it stood in backticks."""
    return [(piece, place % 2 == 1) for place, piece in enumerate(_COMMAND.split(one_line(note))) if piece]


def label(name: str) -> str:
    return one_line(name.replace("_", " "))


def facts_of(document: Document) -> list[tuple[str, str]]:
    """The facts that have a value and that the title does not give, as label and text."""
    known = {
        name: value
        for name, value in document.facts.items()
        if value is not None and value != [] and not (name in _IN_TITLES and str(value) in document.title)
    }
    return [
        (label(name), dollars(value) if name.endswith("cost") and isinstance(value, float) else show(value, 200))
        for name, value in known.items()
    ]


def show(value: Any, limit: int | None = None) -> str:
    """Any single value."""
    match value:
        case None:
            return UNKNOWN
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return _number(value, _decimals([value]))
        case datetime():
            return f"{value.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if value.tzinfo else f"{value:%Y-%m-%d %H:%M}"
        case list() | tuple():
            return one_line(", ".join(map(show, value)), limit)
        case dict():
            return show([f"{key}: {show(item)}" for key, item in value.items()], limit)
    return one_line(str(value), limit)


def dollars(amount: float) -> str:
    return "$" + _number(amount, 4 if 0 < abs(amount) < 1 else 2)


def brief_tables(document: Document) -> list[Table]:
    """The tables that a terminal or a comment shows."""
    return [_without_repeats(table) for table in document.tables if table.rows.height and table.limit != 0]


def _without_repeats(table: Table) -> Table:
    """A judge with one criterion has an `overall` that says the same, unless its threshold differs."""
    names = table.columns or table.rows.columns
    if not {"judge", "criterion"} <= set(names):
        return table
    shown = table.rows.head(table.limit or table.rows.height)
    figures = pl.struct(
        pl.col(name).round(9) if shown[name].dtype.is_float() else pl.col(name) for name in names if name != "criterion"
    )
    repeats = (pl.col("criterion") == OVERALL) & (pl.col("criterion").n_unique().over("judge") == 2)
    kept = shown.filter(~(repeats & figures.is_duplicated()).fill_null(False))
    limit = table.limit and kept.height
    return replace(table, rows=pl.concat([kept, table.rows.slice(shown.height)]), limit=limit)


def columns_of(table: Table, rows: int | None, text_limit: int) -> list[Column]:
    """The first rows of a table, ready to show. A column with nothing in it is left out, unless it is a cost."""
    frame = table.rows if rows is None else table.rows.head(rows)
    bounds = {name + end for name in frame.columns if has_interval(frame, name) for end in ("_low", "_high")}
    names = table.columns or [name for name in frame.columns if name not in bounds]
    if "slice" in names and "slice_value" in names and frame["slice"].null_count() < frame.height:
        frame = frame.with_columns(slice=pl.format("{}: {}", "slice", "slice_value").fill_null("all cases"))
        names = [name for name in names if name != "slice_value"]
    names = [name for name in names if name in table.money or frame[name].null_count() < frame.height]
    # Scores that stand beside an estimate are written as finely as it is.
    estimates = [name for name in names if has_interval(frame, name)]
    decimals = _resolving(frame, estimates[0]) if estimates else 3
    return [_column(table, frame, name, text_limit, decimals) for name in names]


def has_interval(frame: pl.DataFrame, name: str) -> bool:
    return {f"{name}_low", f"{name}_high"} <= set(frame.columns)


def left_out(table: Table, rows: int | None) -> str:
    """A remark on the rows that are not shown; empty if all are."""
    shown = table.rows.height if rows is None else min(rows, table.rows.height)
    total = max(table.total or 0, table.rows.height)
    return f"The first {shown:,} of {total:,} rows." if shown < total else ""


def _column(table: Table, frame: pl.DataFrame, name: str, text_limit: int, decimals: int) -> Column:
    if not frame[name].dtype.is_numeric():
        return Column(name, label(name), [show(value, text_limit) for value in frame[name].to_list()])
    values = _numbers(frame[name])
    bounds = []
    if has_interval(frame, name):
        bounds = list(zip(_numbers(frame[f"{name}_low"]), _numbers(frame[f"{name}_high"]), strict=True))
    if not bounds:
        decimals = _decimals(values, 3 if name in table.shares else decimals)
    write = _writer(table, name, decimals)
    unit = "%" if name in table.shares else ""
    cells = [UNKNOWN if value is None else write(value) + unit for value in values]
    intervals = ["" if low is None or high is None else f"[{write(low)}, {write(high)}]" for low, high in bounds]
    return Column(name, label(name), cells, numeric=True, intervals=intervals if any(intervals) else None)


def _numbers(column: pl.Series) -> list[float | None]:
    return column.cast(pl.Float64).fill_nan(None).to_list()


def _writer(table: Table, name: str, decimals: int) -> Callable[[float], str]:
    signed = name in table.signed
    if name in table.money:
        return dollars
    if name in table.shares:
        return lambda share: _percent(share, max(decimals - 2, 0), signed)
    return lambda value: _number(value, decimals, signed)


def _decimals(values: Sequence[float | None], otherwise: int = 3) -> int:
    """The fewest decimals that write all these values exactly, if three or fewer do."""
    known = [value for value in values if value is not None]
    return next((count for count in range(4) if all(math.isclose(round(v, count), v) for v in known)), otherwise)


def _resolving(frame: pl.DataFrame, name: str) -> int:
    """Enough decimals to tell the ends of a typical interval apart, and no false precision."""
    width = frame.select((pl.col(f"{name}_high") - pl.col(f"{name}_low")).fill_nan(None).median()).item() or 0
    return 2 if width >= 0.05 or width == 0 else 3 if width >= 0.002 else 4


def _number(value: float, decimals: int, signed: bool = False) -> str:
    if not signed and 0 < value < 0.5 * 10**-decimals:
        return f"<{10**-decimals:.{decimals}f}"
    return f"{value:{'+' if signed and value else 'z'},.{decimals}f}"


def _percent(share: float, decimals: int, signed: bool) -> str:
    """Nearly all is never rounded up to all, nor a few down to none."""
    text = _number(100 * share, decimals, signed)
    return f">{100 - 10**-decimals:.{decimals}f}" if share < 1 - 1e-9 and text.startswith("100") else text
