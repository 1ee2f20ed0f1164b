"""One HTML file that holds everything: no script, style, font or image comes from elsewhere."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from judge_core.analysis.document import Document, Table
from judge_core.analysis.render import display, plots
from judge_core.analysis.render.case_table import case_table
from judge_core.store.records import Run
from judge_core.store.store import Store

ASSETS = Path(__file__).with_name("assets")
MOST_ROWS, UNFOLDED, TEXT_LIMIT = 1000, 15, 400
PLOTTED = {"distribution": plots.distributions, "trend": plots.trends}
# The case table shows these cases, with more about each.
IN_CASE_TABLE = {"worst", "flipped"}


@dataclass(frozen=True)
class Card:
    table: Table
    panels: list[plots.Panel] = field(default_factory=list)
    columns: list[display.Column] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    ranges: plots.Ranges | None = None
    unfolded: int = 0
    """How many rows show before the reader asks for all."""
    remark: str = ""


def page(store: Store, documents: Sequence[Document], run: Run, baseline: Run | None) -> Iterator[str]:
    """The page, piece by piece. A comparison comes before its run's report."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["display"] = display
    script = _joined("blocks.js", "case.js", "filters.js")
    finished = run.status == "complete" and (baseline is None or baseline.status == "complete")
    return environment.get_template("page.html").generate(
        run=run,
        documents=documents,
        sections=[(document, _cards(document)) for document in reversed(documents)],
        compared=baseline is not None,
        cases=case_table(store, run, baseline) if finished else None,
        style=_joined("page.css", "plots.css", "cases.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _joined(*names: str) -> str:
    return "\n".join((ASSETS / name).read_text(encoding="utf-8") for name in names)


def _cards(document: Document) -> list[Card]:
    """A card for each table that has something to show, with the plots together."""
    tables = [table for table in document.tables if table.rows.height and table.key not in IN_CASE_TABLE]
    cards = [Card(table, PLOTTED[table.key](table)) if table.key in PLOTTED else _tabled(table) for table in tables]
    cards = [card for card in cards if card.panels or card.ranges or (card.columns and card.table.limit != 0)]
    first = next((place for place, card in enumerate(cards) if card.panels), 0)
    return cards[:first] + sorted(cards[first:], key=lambda card: not card.panels)


def _tabled(table: Table) -> Card:
    """A table, with its first column of intervals drawn as well as written."""
    rows = table.rows.head(MOST_ROWS).to_dicts()
    columns = display.columns_of(table, MOST_ROWS, TEXT_LIMIT)
    unfolded = (table.limit or UNFOLDED) if len(rows) > UNFOLDED else len(rows)
    drawn = next((column.name for column in columns if column.intervals), None)
    ranges = plots.ranges(table, drawn, MOST_ROWS, unfolded) if drawn else None
    return Card(table, [], columns, rows, ranges, unfolded, display.left_out(table, MOST_ROWS))
