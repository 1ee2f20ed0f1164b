"""Rewording a criterion from its disagreements with labels, and testing that on labels which the writer never saw."""

import logging
from dataclasses import dataclass
from typing import Any

import polars as pl

from judge_core.analysis.document import Document, Table
from judge_core.analysis.stats import sign_flip
from judge_core.analysis.wording import count
from judge_core.authoring.catalog import alone, judge_in
from judge_core.authoring.drafting import Draft
from judge_core.authoring.prompts import improve_task
from judge_core.authoring.trial import stored_run
from judge_core.authoring.use import instrument_of
from judge_core.authoring.writer import BATCH, Writer, fence_cases, shown, shuffled
from judge_core.calibration.labels import match_labels
from judge_core.calibration.subject import Subject
from judge_core.calibration.terms import Terms
from judge_core.cases.dataset import Dataset
from judge_core.cases.sessions import session_cases
from judge_core.errors import UsageError
from judge_core.hashing import content_hash
from judge_core.judges.rows import INVALID, is_final
from judge_core.judges.rubric import Rubric
from judge_core.models.engine import Tally
from judge_core.run.judging import judge_cases
from judge_core.run.shards import check_against, with_aliases
from judge_core.store.cache import ReplyCache
from judge_core.store.store import Store
from judge_core.store.versions import Instrument, Versions
from judge_core.suite.load import WrittenSuite
from judge_core.suite.spec import Suite

log = logging.getLogger(__name__)

MOST_LABELS, FEWEST_HELD_OUT = 1000, 10
MOST_DISAGREEMENTS, MOST_AGREEMENTS = 12, 4
ALPHA = 0.05


@dataclass(frozen=True)
class Improvement:
    old: Instrument
    draft: Draft
    document: Document
    is_gain: bool
    """Whether it agrees with more of the held-out labels, clearly or not."""


def improve(
    written: WrittenSuite,
    store: Store,
    labels: Any,
    *,
    run: str | None = None,
    judge: str | None = None,
    criterion: str | None = None,
    column: str | None = None,
    scale: str | None = None,
    name: str | None = None,
    model: str | None = None,
) -> Improvement:
    """Nothing is written. The old wording's replies come from the store, so only the rewrite's are paid for."""
    subject = Subject.of(store, stored_run(written, store, run), judge, criterion)
    judge = subject.judge.name
    writer = Writer.of(alone(written, store, judge, judge_in(written, judge)), model)
    suite = writer.suite
    rubric, criterion = _rubric_of(suite, subject)
    saved = suite.versions.get(judge)
    name = Versions(store, name or (saved.reference.partition("@")[0] if saved else judge)).name
    with subject.queries() as queries:
        labelled = match_labels(subject, queries, labels, column, scale)
    if labelled.rows["agrees"].null_count() == len(labelled.rows):
        raise UsageError("The labels are not on the judge's scale. Give theirs, as in --scale 0-10.")
    rows = shuffled(labelled.rows, "case_id").head(MOST_LABELS)
    cases = _cases(suite, subject, rows["case_id"])
    rows = rows.select("human", "judge_says", "reason", "agrees", held_out=_held_out(cases)).with_row_index("at")
    lesson, held = _lesson(rows), rows.filter("held_out")

    told = shown(cases[lesson["at"]], rubric.chosen or ["input", "messages", "output", "expected"])
    sides = lesson.select(judge_said="judge_says", judge_reason=pl.col("reason").fill_null(""), person_said="human")
    prompt = fence_cases([{**case, **side} for case, side in zip(told, sides.to_dicts(), strict=True)])
    reworded, diagnosis = writer.write(improve_task(criterion, rubric), prompt)

    log.info("Judging %s with the rewrite.", count(len(held), "held-out case"))
    both = suite.changed(
        judges={"old": rubric, "new": rubric.changed(criteria=rubric.criteria | {criterion: reworded})}, versions={}
    )
    cache, tested = ReplyCache(store, None, fresh=False), cases[held["at"]]
    _, judged = writer.run(lambda engine: judge_cases(both, tested, engine, Tally(), rubric.scope), cache)
    results = tested.select(case_id="id", human=held["human"]).hstack(
        [it for side in judged for it in _answers(judged[side], subject, labelled.terms, side)]
    )
    facts = {"run_id": subject.run.run_id, "shown": len(lesson)} | writer.facts
    document = _assessment(f"A rewrite of {judge}.{criterion}", results, facts)
    document.notes[:0] = [f"The model's diagnosis: {diagnosis}", *labelled.notes]
    draft = Draft(name, instrument_of(both, "new"), document.headline)
    return Improvement(instrument_of(both, "old"), draft, document, document.facts["fixed"] > document.facts["broken"])


def _rubric_of(suite: Suite, subject: Subject) -> tuple[Rubric, str]:
    """The judge, and the criterion to reword."""
    (info,), name = suite.judge_infos(), subject.criterion.name
    if not isinstance(rubric := suite.judges[info.name], Rubric):
        raise UsageError(f"Only a rubric can be reworded, and {info.name} is a {info.kind} judge. Give --judge.")
    if info.hash != subject.judge.hash:
        raise UsageError(
            f"The judge {info.name} has changed since run {subject.run.run_id}, so those are not its disagreements. "
            f"Run the suite with --dataset run:{subject.run.run_id} first."
        )
    if name not in rubric.criteria and len(rubric.criteria) > 1:
        raise UsageError(f"`{name}` has no wording. Give --criterion with one of {', '.join(rubric.criteria)}.")
    return rubric, name if name in rubric.criteria else next(iter(rubric.criteria))


def _cases(suite: Suite, subject: Subject, ids: pl.Series) -> pl.DataFrame:
    """These cases of the run, in this order, as the judge saw them."""
    dataset = Dataset(f"run:{subject.run.run_id}", suite.columns, store=subject.store)
    batches = dataset.batches(*BATCH)
    if suite.judges[subject.judge.name].scope == "session":
        batches = session_cases(batches, dataset.roles["session"], dataset.roles.get("time"), *BATCH)
    found = pl.concat(batch.filter(pl.col("id").is_in(ids.implode())) for batch in batches)
    cases = ids.to_frame("id").join(found, on="id", how="left", maintain_order="left")
    return with_aliases(cases, check_against(suite, dataset, found))


def _held_out(cases: pl.DataFrame) -> pl.Series:
    """About half, by a hash, so that a case stays on its side as labels are added and the command is run again.

    Answers to one input stay together, unless there are too few inputs to divide.
    """
    keys = cases["input"].fill_null(cases["id"])
    keys = keys if keys.n_unique() >= 2 * FEWEST_HELD_OUT else cases["id"]
    return pl.Series([int(content_hash(key), 16) % 2 == 0 for key in keys])


def _lesson(rows: pl.DataFrame) -> pl.DataFrame:
    """The cases that the writer is shown."""
    open_rows, agrees = rows.filter(~pl.col("held_out")), pl.col("agrees")
    if (held := len(rows) - len(open_rows)) < FEWEST_HELD_OUT:
        raise UsageError(
            f"About half of the labels are held out to test the rewrite, and {held} of {len(rows)} are too few. "
            "Label more cases, 100 if you can; `nightjudge sheet` exports a sample."
        )
    if open_rows.filter(~agrees).is_empty():
        raise UsageError(
            f"The judge disagrees with none of the {len(open_rows):,} labels that are not held out, so there is "
            "nothing to learn from. Leave it as it is, or label more cases."
        )
    # Each kind of disagreement takes its turn, so that a rare one is shown too.
    in_turn = open_rows.sort(pl.int_range(pl.len()).over("human", "judge_says"), maintain_order=True)
    return pl.concat([in_turn.filter(~agrees).head(MOST_DISAGREEMENTS), in_turn.filter(agrees).head(MOST_AGREEMENTS)])


def _answers(scored: pl.DataFrame, subject: Subject, terms: Terms, side: str) -> pl.DataFrame:
    """One wording's answer to each case in the labels' terms; null where it could not judge."""
    rows = scored.filter(is_final, criterion=subject.criterion.name).sort("row")
    rows = terms.applied(rows.with_columns(given=pl.lit(None, pl.String)))
    says = pl.when(pl.col("verdict").ne_missing(INVALID)).then("judge_says")
    return rows.select(says.alias(f"{side}_says"), pl.col("fallback").alias(f"{side}_fallback"))


def _assessment(title: str, results: pl.DataFrame, facts: dict[str, Any]) -> Document:
    """McNemar's exact test on the held-out cases. A case that the rewrite could not judge counts against it."""
    comparable = ~pl.col("old_fallback") & ~pl.col("new_fallback") & pl.col("old_says").is_not_null()
    old, new = (pl.col(f"{side}_says").eq_missing(pl.col("human")) for side in ("old", "new"))
    pairs = results.filter(comparable)
    changed = pairs.filter(old != new).with_columns(
        change=pl.when(new).then(pl.lit("fixed")).otherwise(pl.lit("broken"))
    )
    fixed, broken = len(changed.filter(new)), len(changed.filter(old))
    p_worse, p_better = sign_flip([-1, 1], [broken, fixed]) if len(changed) else (1.0, 1.0)
    p_value = min(2 * min(p_worse, p_better), 1.0)
    finding = "within_noise" if p_value > ALPHA else "better" if fixed > broken else "worse"
    words = {"within_noise": "The difference is within noise", "better": "That is clearly better"}
    old_right, new_right = len(pairs.filter(old)), len(pairs.filter(new))
    headline = (
        f"Of {count(len(pairs), 'held-out label')}, the rewrite agrees with {new_right:,} and the old wording with "
        f"{old_right:,}: {fixed:,} fixed, {broken:,} broken. {words.get(finding, 'That is clearly worse')} "
        f"(p {'< 0.001' if p_value < 0.001 else f'= {p_value:.2g}'})."
    )
    notes = []
    if left_out := len(results) - len(pairs):
        notes.append(f"Left out {count(left_out, 'case')} that a fallback judged, or the old wording could not.")
    if invalid := pairs["new_says"].null_count():
        notes.append(f"The rewrite could not judge {count(invalid, 'case')}. They count as disagreements.")
    figures = {
        "held_out": len(pairs),
        "old_agreement": old_right / len(pairs) if len(pairs) else None,
        "new_agreement": new_right / len(pairs) if len(pairs) else None,
        "fixed": fixed,
        "broken": broken,
        "p_value": p_value,
        "finding": finding,
    }
    # Only ids and answers: whoever reads held-out cases while rewording by hand is no longer tested by them.
    listed = changed.sort("change", "case_id").select("case_id", "change", "human", "old_says", "new_says")
    table = Table("changed", "Held-out cases that changed", listed, limit=10)
    return Document(title, headline, facts=facts | figures, notes=notes, tables=[table])
