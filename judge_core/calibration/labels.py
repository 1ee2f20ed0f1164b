"""A judge's rows beside people's labels."""

from typing import Any, NamedTuple

import polars as pl

from judge_core.analysis.wording import count, some
from judge_core.calibration.sources import read_labels
from judge_core.calibration.subject import Subject, query
from judge_core.calibration.terms import Terms, terms_of
from judge_core.errors import UsageError
from judge_core.store.queries import Queries
from judge_core.store.records import Run
from judge_core.store.store import Store


class Labelled(NamedTuple):
    rows: pl.DataFrame
    """As `labelled_rows` gives them."""
    terms: Terms
    tally: pl.DataFrame
    """What the judge gave on the whole run: verdict, label, cases, scored, total, squares."""
    source: str
    unmatched: list[str]
    """The labelled ids that the judge has no answer for."""

    @property
    def notes(self) -> list[str]:
        left_out = f"Left out {count(len(self.unmatched), 'label')} whose case is not in the run or was not judged"
        return [f"{left_out}: {some(self.unmatched)}."] if self.unmatched else []


def labelled_rows(
    store: Store,
    run: Run,
    judge: str | None,
    criterion: str | None,
    labels: Any,
    *,
    column: str | None = None,
    scale: str | None = None,
) -> pl.DataFrame:
    """A row for each case that is both labelled and judged, by `case_id`.

    `labels` is a column of the run's cases, a file, or a table in memory. The judge's side is `verdict`, `score`,
    `value`, `label`, `reason` and `confidence`. `judge_says` and `human` are the two answers as text in the same terms
    (pass or fail, a choice, or the nearest level), `human_value` is the label as a number, and `agrees` compares them.
    `judge_says` and `agrees` are null where the labels are ratings on another scale and `scale` does not name it.
    """
    subject = Subject.of(store, run, judge, criterion)
    with subject.queries() as queries:
        return match_labels(subject, queries, labels, column, scale).rows


def match_labels(subject: Subject, queries: Queries, labels: Any, column: str | None, scale: str | None) -> Labelled:
    tally = query(queries, "tally")
    source, given = read_labels(subject, queries, labels, column, tally["label"].drop_nulls())
    rows = query(queries, "labelled", labels=given)
    if rows.is_empty():
        raise UsageError(
            f"No label in {source} is for a case that {subject.name} judged in run {subject.run.run_id}. "
            f"They are for {some(given['case_id'].to_list())}. Check the ids and the run."
        )
    terms = terms_of(subject, rows, tally, scale)
    rows = terms.applied(rows)
    for case_id, label in rows.filter(pl.col("human").is_null())["case_id", "given"].iter_rows():
        raise UsageError(f"In {source}, the label {label[:60]!r} of case {case_id!r} is not {terms.expected}.")
    rows = rows.unique(["case_id", "human", "human_value"], keep="first", maintain_order=True)
    if twice := rows.filter(~pl.col("case_id").is_first_distinct())["case_id"].unique(maintain_order=True).to_list():
        raise UsageError(f"{source} gives different labels to the same case: {some(twice)}. Keep one for each.")
    unmatched = given.join(rows, on="case_id", how="anti")["case_id"].unique().sort().to_list()
    rows = rows.drop("given").with_columns(agrees=pl.col("judge_says") == pl.col("human"))
    return Labelled(rows, terms, tally, source, unmatched)
