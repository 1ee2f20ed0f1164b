"""What a cascade would have saved on a stored run, with the thresholds that keep it to a target."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import orjson
import polars as pl

from judge_core.analysis.document import Document, Table
from judge_core.analysis.wording import command, count
from judge_core.calibration.correction import looks_picked
from judge_core.calibration.labels import match_labels
from judge_core.calibration.search import fewest_cases, find_thresholds
from judge_core.calibration.subject import Subject, chosen, query
from judge_core.calibration.thresholds import save_thresholds
from judge_core.errors import UsageError
from judge_core.judges.cascade import CHEAP, Cascade, Thresholds, is_accepted
from judge_core.judges.cheap_stage import NOT_EXTRACTED
from judge_core.store.records import Run
from judge_core.store.schema import OVERALL
from judge_core.store.store import Store

TARGET = 0.05
WORTHWHILE = 0.2
"""A smaller saving does not pay for a second model and some disagreement."""


def backtest(
    store: Store,
    run: Run,
    judge: str | None = None,
    *,
    target: float = TARGET,
    save: bool = False,
    labels: Any = None,
    column: str | None = None,
    scale: str | None = None,
) -> Document:
    """The saving as facts, and the table `thresholds`: label, confidence, cases, accepted, disagreed.

    With `labels`, those stand in for the full judge: on the one criterion, or on `overall` where there are several.
    """
    subject, cascade = _cascade(store, run, judge)
    with subject.queries() as queries:
        cases, prices = query(queries, "stages"), dict(query(queries, "prices").iter_rows())
        labelled = None if labels is None else match_labels(subject, queries, labels, column, scale)
    if labelled:
        cases = _against_labels(cases, labelled.rows)
    elif not cases["asked_both"].all():
        raise UsageError(
            f"In run {run.run_id} the full judge did not see the cases that the cheap stage settled, so they cannot be "
            f"tested. Run the suite once with `audit: 1` on {subject.judge.name} and backtest that, or give --labels."
        )
    # Failed extractions will come again, and never disagree. A failed call says nothing about the next one.
    tested = cases.filter(pl.col("agrees").is_not_null() | (pl.col("error") == NOT_EXTRACTED) & (labelled is None))
    found = Thresholds(
        judge_hash=cascade.thresholds.judge_hash if cascade.thresholds else subject.judge.hash,
        target=target,
        confidence=find_thresholds(tested, target),
    )
    against = labelled and labelled.source
    about = {"run_id": run.run_id, "judge": subject.judge.name, "judge_hash": found.judge_hash, "against": against}
    facts = about | {"target": target, **_saving(cases, tested, found, cascade, _stage_prices(run, cascade, prices))}
    if save:
        save_thresholds(store, found, run.run_id, against)
    notes = [*(labelled.notes if labelled else []), *_notes(subject, facts, save)]
    title, headline = f"{run.suite}: backtest of {subject.judge.name}", _headline(facts, cases)
    return Document(title, headline, facts=facts | {"saved": save}, notes=notes, tables=[_by_label(tested, found)])


def _cascade(store: Store, run: Run, judge: str | None) -> tuple[Subject, Cascade]:
    cascades = {it.name: it for it in run.judges if it.kind == "cascade"}
    if not cascades:
        raise UsageError(f"Run {run.run_id} has no cascade. Give a judge `kind: cascade`, and run the suite.")
    info = cascades[chosen("judge", judge, list(cascades), [], f"Among its cascades, run {run.run_id}")]
    subject = replace(Subject.of(store, run, info.name, None if len(info.criteria) == 1 else OVERALL), vote=CHEAP)
    assert isinstance(subject.settings, Cascade)
    return subject, subject.settings


def _against_labels(cases: pl.DataFrame, labelled: pl.DataFrame) -> pl.DataFrame:
    if labelled["agrees"].has_nulls():
        raise UsageError("The labels are not on the judge's scale. Name theirs, as in --scale 1-5.")
    cases = cases.drop("agrees").join(labelled["case_id", "agrees"], "case_id", "left", maintain_order="left")
    every, some = (it["confidence"].drop_nulls().to_numpy() for it in (cases, cases.drop_nulls("agrees")))
    if len(some) and looks_picked(some, every.mean(), every.var(), len(every)):
        raise UsageError(
            "The cheap model's confidence on the labelled cases is so unlike the rest that they are not a random "
            "sample, so they would prove nothing. `nightjudge sheet` draws one."
        )
    return cases


def _stage_prices(run: Run, cascade: Cascade, prices: dict[str, float | None]) -> tuple[float, float] | None:
    """What each stage costs for a case, if this run's calls tell."""
    models = orjson.loads(run.config)["models"]
    cheap, full = (models.get(name, {}).get("model") for name in cascade.model_names())
    if cheap == full or (cheap_price := prices.get(cheap)) is None or not (full_price := prices.get(full)):
        return None
    return cheap_price, full_price


def _saving(
    cases: pl.DataFrame, tested: pl.DataFrame, found: Thresholds, cascade: Cascade, prices: tuple[float, float] | None
) -> dict[str, Any]:
    accepted = cases.select(is_accepted(found).mean()).item() or 0.0
    # `audit: 1` is how a run is made fit for a backtest, not how it will be run afterwards.
    audit = Cascade.model_fields["audit"].default if cascade.audit == 1 else cascade.audit
    calls = accepted * (1 - audit)
    cost = prices and calls - prices[0] / prices[1]
    return {
        "tested": len(tested),
        "accepted_share": accepted,
        "disagreement": tested.select((is_accepted(found) & ~pl.col("agrees")).mean()).item(),
        "calls_saved": calls,
        "cost_saved_share": cost,
        "recommended": (calls if cost is None else cost) >= WORTHWHILE,
    }


def _by_label(tested: pl.DataFrame, found: Thresholds) -> Table:
    accepted = is_accepted(found)
    rows = (
        tested.drop_nulls("confidence")
        .group_by(label="answer")
        .agg(cases=pl.len(), accepted=accepted.sum(), disagreed=(accepted & ~pl.col("agrees")).sum())
        .sort("label")
    )
    least = pl.Series("confidence", [found.confidence.get(label) for label in rows["label"]], pl.Float64)
    note = "A label is accepted from this confidence up. One with none always goes to the full judge."
    return Table("thresholds", "Thresholds", rows.insert_column(1, least), note)


def _headline(facts: dict[str, Any], cases: pl.DataFrame) -> str:
    target, tested = facts["target"], facts["tested"]
    if cases["confidence"].is_null().all():
        return "Not recommended: the cheap model gave no probabilities. Use a decision model, or one with logprobs."
    if target and tested < (needed := fewest_cases(target)):
        return f"Not recommended: a target of {target:.1%} takes at least {needed:,} cases to show, not {tested:,}."
    if not facts["accepted_share"]:
        return f"Not recommended: no threshold keeps disagreement under {target:.1%} on {count(tested, 'case')}."
    cost = facts["cost_saved_share"]
    money = "" if cost is None else f" and {cost:.0%} of the cost" if cost > 0 else " but no money"
    return (
        f"{'Recommended' if facts['recommended'] else 'Not recommended'}: the cheap stage would settle "
        f"{facts['accepted_share']:.0%} of cases, saving {facts['calls_saved']:.0%} of the full judge's calls{money}. "
        f"With 95% confidence, under {target:.1%} of all cases would get another answer than "
        f"{'the labels give' if facts['against'] else 'the full judge gives'}."
    )


def _notes(subject: Subject, facts: dict[str, Any], saved: bool) -> Iterator[str]:
    if facts["against"]:
        yield "The labels stand in for the full judge, whose own mistakes come on top."
    if saved and facts["accepted_share"]:
        yield (
            "Saved. With these thresholds the cascade is another instrument, so its next run is not compared with "
            f"earlier ones: make that run the baseline with {command(subject.store, 'accept', 'latest')}."
        )
    elif saved:
        yield "Saved with no thresholds, so every case goes to the full judge."
    elif facts["recommended"]:
        yield "Nothing has changed yet. Give --save to use these thresholds from the next run on."
