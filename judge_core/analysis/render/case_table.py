"""The data behind the HTML page's case table, packed so that the browser unpacks only what it shows or searches.

Cases have positions, those that need a look first. Each block is gzipped JSON, a list per column:

- `standings-N`: the verdict, score and change of every case under measure N. Measure 0 is all judges together.
- `slice-N`: by position, the number of each case's value in slice N.
- `text-N`: the text and reasons of the Nth `BLOCK` of cases.
"""

import base64
import gzip
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import orjson
import polars as pl

from judge_core.analysis.compare import panels
from judge_core.bundled import read_sql
from judge_core.store.records import Run
from judge_core.store.schema import OVERALL
from judge_core.store.store import EMPTY, Store

BLOCK = 250
MOST_CASES, MOST_MARKS, MOST_SLICE_VALUES = 200_000, 2_000_000, 2_000
CUT_MARK = " [… ✂]"
TEXT_LIMITS = {"text_limit": 20_000, "short_text_limit": 200, "text_budget": 100_000_000, "cut_mark": CUT_MARK}
SEARCHED = [
    *("case_id", "slice_values", "output_a", "output_b", "expected", "messages", "metadata"),
    *(side + name for side in ("", "base_") for name in ("input", "output", "context", "reason", "label", "error")),
]
# What the page calls each `shift` of sql/pages/marks.sql.
SHIFTS = [
    *((shift, shift) for shift in ("worse", "better", "changed", "same", "added", "removed", "edited")),
    ("lost", "now invalid"),
    ("unlike", "not comparable"),
]
_STANDING = ["position", "verdict", "score", "shift", "change"]


@dataclass(frozen=True)
class CaseTable:
    layout: dict[str, Any]
    """What the page's script needs before it reads a block."""
    blocks: dict[str, str]
    """Base64, by name."""
    total: int
    """How many cases there are, listed or not."""
    cut: bool
    """Whether any text was shortened."""


def case_table(store: Store, run: Run, baseline: Run | None) -> CaseTable:
    measures = _measures([run, baseline] if baseline else [run])
    total, listed, texts, marks = _query(store, run, baseline, measures)
    standings = [listed, *(marks.filter(measure=number) for number in range(1, len(measures)))]
    contents = {f"standings-{number}": _columns(rows.select(_STANDING)) for number, rows in enumerate(standings)}
    slices = []
    for number, name in enumerate(run.slices):
        values, codes = _slice(texts, name)
        slices.append({"name": name, "values": values})
        contents[f"slice-{number}"] = _columns(codes)
    contents.update(_texts(texts.drop("slices"), marks))
    with ThreadPoolExecutor() as pool:
        blocks = dict(zip(contents, pool.map(_packed, contents.values()), strict=True))
    layout = {
        "cases": listed.height,
        "compared": baseline is not None,
        "rivals": list(_rivals(run).values()),
        "measures": measures,
        "slices": slices,
        "block": BLOCK,
        "searched": SEARCHED,
        "shifts": SHIFTS,
    }
    cut = pl.any_horizontal(pl.col(pl.String).str.ends_with(CUT_MARK)).any()
    return CaseTable(layout, blocks, total, texts.select(cut).item() or marks.select(cut).item())


def _query(
    store: Store, run: Run, baseline: Run | None, measures: list[dict[str, Any]]
) -> tuple[int, pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The number of cases and, for those that the page has room for, their standings, texts and marks."""
    with store.connect() as connection:
        variables = {"run": run.run_id, "base": baseline.run_id if baseline else EMPTY, "panels": panels(run)}
        for name, value in (variables | TEXT_LIMITS | _rivals(run)).items():
            connection.execute(f"set variable {name} = $value", {"value": value})
        connection.register("measures", pl.DataFrame(measures).select("judge", "criterion").with_row_index("measure"))
        connection.execute(f"""
            {read_sql("pages/macros")};
            create temp view marks as {read_sql("pages/marks")};
            create temp table standings as {read_sql("pages/standings")};
            create temp table listed as from standings where position < {min(MOST_CASES, MOST_MARKS // len(measures))};
        """)
        queries = ("from listed order by position", read_sql("pages/texts"), read_sql("pages/reasons"))
        listed, texts, marks = (
            connection.sql(query).pl().with_columns(pl.col(pl.Float64).round(6)) for query in queries
        )
        return connection.sql("select count(*) from standings").fetchall()[0][0], listed, texts, marks


def _measures(runs: list[Run]) -> list[dict[str, Any]]:
    """All judges together, then each judge's `overall` and criteria in the suite's order."""
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for judge in (judge for run in runs for judge in run.judges):
        for criterion, high in [(OVERALL, None), *((known.name, known.high) for known in judge.criteria)]:
            measure = {"judge": judge.name, "criterion": criterion, "name": f"{judge.name} · {criterion}", "high": high}
            found.setdefault((judge.name, criterion), measure)
    return [{"judge": None, "criterion": OVERALL, "name": "All judges", "high": None}, *found.values()]


def _rivals(run: Run) -> dict[str, str]:
    """The columns whose outputs the run's first pairwise judge compared; empty if it has none."""
    for judge in run.judges:
        if judge.kind == "pairwise":
            settings = orjson.loads(run.config)["judges"][judge.name]
            return {f"column_{side}": settings.get(side, f"output_{side}") for side in "ab"}
    return {}


def _slice(texts: pl.DataFrame, name: str) -> tuple[list[str], pl.DataFrame]:
    """A slice's commonest values in order, and each case's place among them."""
    cases = texts.select(value=pl.col("slices").map.get(pl.lit(name)).fill_null("(none)"))
    values = cases["value"].value_counts(sort=True).head(MOST_SLICE_VALUES).select("value").sort("value")
    codes = cases.join(values.with_row_index("code"), on="value", how="left", maintain_order="left")
    return values["value"].to_list(), codes.select("code")


def _texts(texts: pl.DataFrame, marks: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    edges = marks["position"].search_sorted(pl.Series(range(0, texts.height + BLOCK, BLOCK), dtype=pl.Int64))
    for number, cases in enumerate(texts.iter_slices(BLOCK)):
        parts = {"cases": cases, "marks": marks[edges[number] : edges[number + 1]]}
        yield f"text-{number}", pl.DataFrame({name: _columns(part).to_struct() for name, part in parts.items()})


def _columns(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(pl.all().implode())


def _packed(row: pl.DataFrame) -> str:
    return base64.b64encode(gzip.compress(row.write_ndjson().encode(), compresslevel=2, mtime=0)).decode()
