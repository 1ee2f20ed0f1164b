"""A run's figures with the judge's bias taken out."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from judge_core.analysis.stats import Floats
from judge_core.calibration.correction import corrected, labels_alone, looks_picked
from judge_core.calibration.labels import Labelled
from judge_core.calibration.reported import PASS_RATE
from judge_core.calibration.subject import query
from judge_core.judges.rows import PASS
from judge_core.store.queries import Queries

SHARE = "share"
_ABOUT = {"measure": pl.String, "choice": pl.String, "uncorrected": pl.Float64}


@dataclass(frozen=True)
class _Measure:
    """Something that has a mean: the labels' values for it, and the judge's on those cases and in sum on all."""

    name: str
    choice: str | None
    uncorrected: float | None
    labels: Floats
    scores: Floats
    cases: int
    total: float
    squares: float
    ends: tuple[float, float] = (0.0, 1.0)


def corrected_figures(queries: Queries, labelled: Labelled) -> pl.DataFrame | None:
    """A row for the pass rate or mean, and for each named choice's share. None if the labels are no random sample."""
    estimates, alone, about = [], [], []
    for it in _measures(labelled):
        mean = it.total / it.cases
        if looks_picked(it.scores, mean, it.squares / it.cases - mean**2, it.cases):
            return None
        estimates.append(corrected(it.labels, it.scores, mean, it.cases, it.ends))
        alone.append(labels_alone(it.labels, it.ends))
        about.append((it.name, it.choice, it.uncorrected))
    if not about:
        return pl.DataFrame(schema=_ABOUT)
    intervals = query(queries, "intervals", estimates=pl.DataFrame([*estimates, *alone], orient="row"))
    return pl.DataFrame(about, _ABOUT, orient="row").with_columns(
        *intervals.head(len(about)),
        *intervals.tail(len(about)).rename(lambda name: name.replace("corrected", "labels_alone")),
    )


def _measures(labelled: Labelled) -> Iterator[_Measure]:
    rows, terms, tally = labelled.rows, labelled.terms, labelled.tally
    cases, scored, total, squares = tally.select(pl.col("cases", "scored", "total", "squares").sum()).row(0)
    pairs = rows.drop_nulls(["score", "human_value"])
    if len(pairs) and scored == cases and None not in terms.choices.values():
        labels, mean, ends = pairs["human_value"].to_numpy(), total / scored, (0.0, 1.0)
        if terms.kind == "verdicts":
            name, uncorrected = PASS_RATE, tally.filter(verdict=PASS)["cases"].sum() / cases
        elif terms.kind == "choices":
            name, uncorrected = "mean score", mean
        elif scale := terms.scale:
            name, uncorrected, ends = (
                "mean rating",
                scale.low + mean * (scale.high - scale.low),
                (scale.low, scale.high),
            )
        else:
            name, uncorrected, ends = "mean rating", None, (labels.min(), labels.max())
        if ends[0] < ends[1]:  # ratings that are all alike, on no known scale, bound nothing
            yield _Measure(name, None, uncorrected, labels, pairs["score"].to_numpy(), scored, total, squares, ends)
    elif terms.kind == "verdicts":
        yield _share(labelled, PASS_RATE, PASS, "verdict")
    if terms.kind == "choices":
        yield from (_share(labelled, SHARE, choice, "label") for choice in terms.choices)


def _share(labelled: Labelled, name: str, answer: str, column: str) -> _Measure:
    labels, scores = (labelled.rows[it].eq_missing(answer).cast(pl.Float64).to_numpy() for it in ("human", column))
    cases = int(labelled.tally["cases"].sum())
    given = float(labelled.tally.filter(pl.col(column) == answer)["cases"].sum())
    return _Measure(name, answer if name == SHARE else None, given / cases, labels, scores, cases, given, given)
