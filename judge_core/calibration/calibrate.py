"""A judge against people's labels."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import polars as pl

from judge_core.analysis.document import Document, Table
from judge_core.analysis.wording import command, count
from judge_core.calibration.agreement import correlations, kappa
from judge_core.calibration.figures import SHARE, corrected_figures
from judge_core.calibration.labels import Labelled, match_labels
from judge_core.calibration.reported import PASS_RATE, save_calibration
from judge_core.calibration.subject import Subject
from judge_core.cases.roles import unused

MOST_DISAGREEMENTS = 1000
FEW_LABELS = 30
_FIGURE = ("measure", "uncorrected", "corrected", "corrected_low", "corrected_high")


def calibrate(subject: Subject, labels: Any, *, column: str | None = None, scale: str | None = None) -> Document:
    """The agreement as facts, and these tables. The corrected figure is kept for the run's reports.

    - `figures`: measure, choice, uncorrected, corrected*, labels_alone*. A star marks `_low` and `_high`.
    - `confusion`: a row for each answer of the people's, with a column for each of the judge's.
    - `disagreements`: case_id, human, judge_says, score, reason; the widest first.
    """
    with subject.queries() as queries:
        labelled = match_labels(subject, queries, labels, column, scale)
        figures = corrected_figures(queries, labelled)
    rows, comparable = labelled.rows, not labelled.rows["agrees"].has_nulls()
    main = [] if figures is None else figures.filter(pl.col("measure") != SHARE).to_dicts()
    facts: dict[str, Any] = {
        "run_id": subject.run.run_id,
        "judge": subject.judge.name,
        "criterion": subject.criterion.name,
        "labels": labelled.source,
        "labelled": len(rows),
        "judged": labelled.tally["cases"].sum(),
        "accuracy": rows["agrees"].mean(),
        "kappa": kappa(rows["judge_says"], rows["human"]) if comparable else None,
        **correlations(rows["score"], rows["human_value"]),
        **{name: main[0][name] if main else None for name in _FIGURE},
    }
    notes = [*labelled.notes, *_notes(subject, labelled, is_random=figures is not None)]
    if main:
        notes += _keep(subject, facts)
    tables = [] if figures is None else [_figures(figures)]
    tables += [_confusion(labelled), _disagreements(labelled)] if comparable else []
    title = f"{subject.run.suite}: {subject.name} against labels"
    return Document(title, " ".join(_findings(subject, facts)), facts=facts, notes=notes, tables=tables)


def _keep(subject: Subject, facts: dict[str, Any]) -> list[str]:
    try:
        save_calibration(subject.store, facts | {"judge_hash": subject.judge.hash, "calibrated_at": datetime.now(UTC)})
    except OSError as error:
        return [f"Reports will not show this figure, since the store cannot be written to: {error}."]
    return []


def _findings(subject: Subject, facts: dict[str, Any]) -> Iterator[str]:
    labels = count(facts["labelled"], "label")
    if facts["accuracy"] is not None:
        beyond_chance = "" if facts["kappa"] is None else f" (kappa {facts['kappa']:z.2f})"
        yield f"{subject.name} agrees with {facts['accuracy']:.1%} of {labels}{beyond_chance}."
    if facts["measure"] == "mean rating" and facts["spearman"] is not None:
        yield f"Its scores have a rank correlation of {facts['spearman']:z.2f} with the {labels}."
    if facts["measure"]:
        write = ("{:.1%}" if facts["measure"] == PASS_RATE else "{:.3f}").format
        figure, low, high = (write(facts[name]) for name in _FIGURE[2:])
        own = "" if facts["uncorrected"] is None else f", where the judge gives {write(facts['uncorrected'])}"
        yield f"The corrected {facts['measure']} is {figure} ({low} to {high}){own}."


def _notes(subject: Subject, labelled: Labelled, is_random: bool) -> Iterator[str]:
    rows, terms = labelled.rows, labelled.terms
    names = ("--judge", subject.judge.name, "--criterion", subject.criterion.name)
    sheet = command(subject.store, "sheet", subject.run.run_id, "labels.csv", *names)
    if not is_random:
        yield (
            "There is no corrected figure: the judge scored the labelled cases so unlike the rest that they are not "
            f"a random sample. {sheet} draws one."
        )
    elif len(rows) < min(FEW_LABELS, labelled.tally["cases"].sum()):
        yield f"So few labels say little. {sheet} draws a sample to label."
    if terms.kind == "ratings":
        given = "The labels run from {:g} to {:g}".format(*(end(rows["human_value"]) for end in (min, max)))
        if scale := terms.scale:
            yield f"{given}, and are read on a scale of {scale.low:g} to {scale.high:g}. --scale names another."
        else:
            yield (
                f"{given}, which is not the judge's scale, and the corrected mean is in their units. "
                "For accuracy, kappa and the disagreements, name their scale, as in --scale 1-5."
            )


def _figures(rows: pl.DataFrame) -> Table:
    numbers = ("uncorrected", "corrected", "labels_alone")
    shares = numbers if rows["measure"].is_in([PASS_RATE, SHARE]).all() else ()
    return Table("figures", "Corrected for the judge's bias", rows, limit=20, shares=shares)


def _confusion(labelled: Labelled) -> Table:
    counts = {(human, says): cases for human, says, cases in labelled.rows.group_by("human", "judge_says").len().rows()}
    seen, known = {answer for pair in counts for answer in pair}, list(labelled.terms.choices)
    if labelled.terms.kind == "ratings":
        answers = sorted(seen, key=float)
    else:
        answers = [it for it in known if it in seen] + sorted(seen - set(known))
    given, taken = [it for it in answers if it in {human for human, _ in counts}], {"human"}
    columns = {unused(says, taken): [counts.get((human, says), 0) for human in given] for says in answers}
    note = "A row for each label, and a column for each answer of the judge's."
    return Table("confusion", "Labels against the judge", pl.DataFrame({"human": given} | columns), note, limit=20)


def _disagreements(labelled: Labelled) -> Table:
    scale, human = labelled.terms.scale, pl.col("human_value")
    gap = (pl.col("score") - ((human - scale.low) / (scale.high - scale.low) if scale else human)).abs()
    rows = labelled.rows.filter(~pl.col("agrees")).sort(gap, descending=True, nulls_last=True, maintain_order=True)
    shown = rows.select("case_id", "human", "judge_says", "score", "reason").head(MOST_DISAGREEMENTS)
    return Table("disagreements", "Disagreements", shown, limit=10, total=len(rows))
