"""The geometry of the page's plots, in percent of the plot's width and height. assets/plots.html draws them."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from judge_core.analysis.document import Table
from judge_core.analysis.render.display import show

MOST_PANELS, MOST_BARS = 36, 21


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, low: float, high: float) -> "Axis":
        """A range with round ends that holds these."""
        step = 0.1 if high - low > 0.2 else 0.05 if high - low > 0.04 else 0.01
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls(round(min(first, last - 1) * step, 2), round(last * step, 2))

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Range:
    """An estimate and its interval, placed on an axis."""

    low: float
    at: float
    high: float


@dataclass(frozen=True)
class Ranges:
    """An interval for each row of a table, all on one axis."""

    column: str
    ticks: list[str]
    zero: bool
    """Whether the middle of the axis is no change."""
    rows: list[Range | None]


@dataclass(frozen=True)
class Bar:
    label: str
    size: float
    share: str
    tip: str


@dataclass(frozen=True)
class Point:
    x: float
    range: Range
    tip: str
    joined: bool
    """Whether a line leads to it from the point before, which takes the same judge to have scored both."""


@dataclass(frozen=True)
class Panel:
    """One judge and criterion's plot."""

    judge: str
    criterion: str
    marks: list[Bar] | list[Point]
    across: bool = False
    """Whether bars lie on their sides, as those with words for labels do."""
    x_ticks: tuple[str, ...] = ()
    y_ticks: tuple[str, ...] = ()


def ranges(table: Table, name: str, rows: int, leading: int) -> Ranges | None:
    """The intervals of a column of scores, shares or their changes; None for any other column.

    Changes are scaled to the `leading` rows, which a tiny slice's wide interval would otherwise squeeze into dots.
    """
    intervals = _intervals(table.rows.head(rows), name)
    signed = name in table.signed
    if signed:
        reach = max([0.01, *(abs(end) for row in intervals[:leading] if row for end in row)])
        axis = Axis.around(-reach, reach)
    elif all(-1e-9 < end < 1 + 1e-9 for row in intervals if row for end in row):
        axis = Axis(0, 1)
    else:
        return None
    form = ".0%" if name in table.shares else "g"
    ticks = [
        f"{tick:{'+' if signed and tick else ''}{form}}" for tick in (axis.low, (axis.low + axis.high) / 2, axis.high)
    ]
    return Ranges(name, ticks, signed, [Range(*map(axis.place, row)) if row else None for row in intervals])


def distributions(table: Table) -> list[Panel]:
    panels = []
    for (judge, criterion), rows in _panels(table):
        across = rows["label"].null_count() < rows.height
        if across:
            bars = (
                rows.group_by("label", maintain_order=True)
                .agg(pl.sum("cases", "share"))
                .sort("cases", descending=True, maintain_order=True)
            )
            found = bars.head(MOST_BARS).select(pl.col("label").fill_null("(no label)"), "cases", "share").rows()
        else:
            found = _histogram(rows)
        tallest = max(share for *_, share in found)
        marks = [
            Bar(show(label, 60), round(100 * share / tallest, 1), _share(share), f"{show(label, 200)}: {cases:,} cases")
            for label, cases, share in found
        ]
        panels.append(Panel(judge, criterion, marks, across))
    return panels


def trends(table: Table) -> list[Panel]:
    """A panel for each judge and criterion that more than one run has scored, all over the same runs."""
    runs = table.rows.sort("started_at")["run_id"].unique(maintain_order=True).to_list()
    panels = []
    for (judge, criterion), rows in _panels(table):
        rows = rows.drop_nulls(["mean", "mean_low", "mean_high"])
        if rows.height < 2:
            continue
        intervals = [row for row in _intervals(rows, "mean") if row]
        axis = Axis.around(min(row[0] for row in intervals), max(row[2] for row in intervals))
        joined = (rows["judge_hash"] == rows["judge_hash"].shift()).fill_null(False)
        points = [
            Point(
                round(100 * (runs.index(run) + 0.5) / len(runs), 2),
                Range(*map(axis.place, row)),
                f"{run}: {row[1]:.3f} [{row[0]:.3f}, {row[2]:.3f}]",
                is_joined,
            )
            for run, row, is_joined in zip(rows["run_id"], intervals, joined, strict=True)
        ]
        x_ticks, y_ticks = (runs[0], runs[-1]), (f"{axis.high:.2f}", f"{axis.low:.2f}")
        panels.append(Panel(judge, criterion, points, x_ticks=x_ticks, y_ticks=y_ticks))
    return panels


def _panels(table: Table) -> list[tuple[Any, pl.DataFrame]]:
    return list(table.rows.partition_by("judge", "criterion", as_dict=True).items())[:MOST_PANELS]


def _intervals(frame: pl.DataFrame, name: str) -> list[tuple[float, ...] | None]:
    rows = frame.select(f"{name}_low", name, f"{name}_high").rows()
    return [row if all(value is not None and math.isfinite(value) for value in row) else None for row in rows]


def _histogram(rows: pl.DataFrame) -> list[tuple[float, int, float]]:
    """Score, cases and share for every step from 0 to 1: the scale's own if the scores show it, else tenths."""
    scored = rows.drop_nulls("score").select("score", "cases", "share").rows()
    fitting = (n for n in (4, 3, 5, 6, 8, 9) if all(abs(score * n - round(score * n)) < 0.01 for score, *_ in scored))
    steps = next(fitting, 10)
    bins = [[row for row in scored if int(row[0] * steps + 0.5) == step] for step in range(steps + 1)]
    return [
        (round(step / steps, 2), sum(r[1] for r in held), sum(r[2] for r in held)) for step, held in enumerate(bins)
    ]


def _share(share: float) -> str:
    return "" if not share else "<1%" if share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
