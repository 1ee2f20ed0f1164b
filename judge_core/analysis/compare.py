"""One run against another, case by case."""

from collections.abc import Iterator

import polars as pl

from judge_core.analysis.differences import WHOLE, with_tests
from judge_core.analysis.document import Check, Document, Table
from judge_core.analysis.pair_checks import PairChecks, Row, left_out
from judge_core.analysis.report import TOP, in_suite_order, incomplete, require_rows, versions
from judge_core.analysis.wording import command, count, findings, gravest, measure, some
from judge_core.store.queries import QUICK, Queries
from judge_core.store.records import Run
from judge_core.store.schema import OVERALL
from judge_core.store.store import Store
from judge_core.suite.gate import Gate

_FIRST = ["judge", "criterion", "slice", "slice_value", "change"]


def compare(store: Store, base: Run, new: Run, gate: Gate, *, top: int | None = None, at_once: int = QUICK) -> Document:
    """Whether `new` is worse than `base`, with the checks behind the verdict and these tables.

    - `differences`: judge, criterion, slice, slice_value (both null for the whole run), change (worse, better,
      tolerated, unclear), base_mean, new_mean, difference*, clusters, base_cases, paired, those left out (removed,
      edited, was_invalid, now_invalid, now_skipped, other_judge, other_model, of_which_fallback), fell, rose,
      newly_failing, newly_passing, p_value, p_adjusted, detectable. A star marks a column with `_low` and `_high`.
      Whole runs come first, then clear changes.
    - `labels`: judge, criterion, label, paired, base_share, new_share, shift*, gained, lost.
    - `flipped`: case_id, judge, criterion, base_verdict, new_verdict, base_score, new_score, input, base_output,
      new_output, base_reason, new_reason. At most `top`.
    - `invalid`: judge, base, new, became, ceased: how many cases are invalid in each run, and went each way.
    - `changes`: change (removed, edited, added), case_id, input. At most `top` of each.
    """
    title = f"{new.suite}: {new.run_id} against {base.run_id}"
    facts = {"base": base.run_id, "new": new.run_id}
    for run in (base, new):
        if run.status != "complete":
            return Document(title, incomplete(run), "undecided", facts)
        require_rows(store, run)
    with Queries(
        store, base=base.run_id, run=new.run_id, cluster=gate.cluster, panels=panels(new), top=top or TOP
    ) as queries:
        queries.tally("compare", new.cases * sum(len(judge.criteria) + 1 for judge in new.judges), at_once)
        differences = in_suite_order(with_tests(queries.rows("compare/differences"), new, gate), new)
        invalid, changes = queries.rows("compare/invalid"), queries.rows("compare/changes")
        labels, flipped = in_suite_order(queries.rows("compare/labels"), new), queries.rows("compare/flipped")
        empty = queries.rows("compare/empty").row(0, named=True)
    changed = {"added": 0, "removed": 0, "edited": 0} | dict(changes["change", "cases"].rows())
    checks = list(PairChecks(base, new, gate, differences, invalid, empty))
    flips = differences.filter(WHOLE, ~pl.col("repeats")).select(
        pl.sum_horizontal("newly_failing", "newly_passing").sum()
    )
    tables = [
        _differences(differences, gate),
        Table(
            "labels",
            "Shift between labels",
            labels,
            limit=20,
            shares=("base_share", "new_share", "shift"),
            signed=("shift",),
        ),
        Table(
            "flipped",
            "Cases that flipped",
            flipped,
            columns=("case_id", "judge", "criterion", "new_verdict", "base_output", "new_output", "new_reason"),
            limit=top or 5,
            total=flips.item() if flips.item() > (top or TOP) else None,
        ),
        Table("invalid", "Invalid results among shared cases", invalid, limit=None if invalid["new"].sum() else 0),
        Table("changes", "Changes to the dataset", changes.drop("cases"), limit=top or 5, total=sum(changed.values())),
    ]
    return Document(
        title,
        findings(checks) or _all_clear(base, differences, invalid, empty),
        gravest(check.verdict for check in checks),
        facts | changed | {"base_versions": versions(base), "new_versions": versions(new)},
        list(_notes(store, base, new, differences, checks)),
        tables,
        checks,
    )


def panels(run: Run) -> list[str]:
    """The variable that the macro `unlike` reads."""
    return [judge.name for judge in run.judges if judge.kind == "panel"]


def _differences(rows: pl.DataFrame, gate: Gate) -> Table:
    """People are shown every whole-run row, and only the slices that clearly changed."""
    clear = pl.col("change").is_in(["worse", "better", "tolerated"]).fill_null(False) & ~pl.col("repeats")
    rows = rows.sort(
        ~WHOLE, ~(WHOLE | clear), ~WHOLE & (pl.col("change") != "worse"), maintain_order=True, nulls_last=True
    )
    return Table(
        "differences",
        "Differences",
        rows.select(*_FIRST, pl.exclude(*_FIRST, "repeats")),
        f"A change is clear when its corrected p-value is at most {gate.alpha:g}. "
        "Detectable is about the smallest fall that these cases would show.",
        columns=(
            "judge",
            "criterion",
            "slice",
            "slice_value",
            "base_mean",
            "new_mean",
            "difference",
            "change",
            "paired",
            "detectable",
        ),
        limit=rows.filter(WHOLE).height + min(rows.filter(~WHOLE, clear).height, 20),
        signed=("difference",),
        spare=("base_mean", "new_mean"),
    )


def _all_clear(base: Run, differences: pl.DataFrame, invalid: pl.DataFrame, empty: Row) -> str:
    """The sentence for a pass. It owns up to anything that went the wrong way."""
    whole = differences.filter(WHOLE, ~pl.col("repeats"))
    most = max(whole["paired"])
    least = min(differences.filter(WHOLE, pl.col("paired") > 0, criterion=OVERALL)["paired"], default=most)
    paired = (f"{least:,} to " if least < most else "") + count(most, "paired case")
    sentences = [f"No regression against {base.run_id} on {paired}."]
    for change, words in (("better", "Clearly better"), ("tolerated", "Lower, within the tolerance")):
        if names := [measure(*row) for row in whole.filter(change=change)["judge", "criterion"].rows()]:
            sentences.append(f"{words}: {some(names)}.")
    counts = [("empty outputs", empty), *(("cases that could not be judged", row) for row in invalid.rows(named=True))]
    rises = [f"But {what} rose from {n['base']:,} to {n['new']:,}." for what, n in counts if n["new"] > n["base"]]
    return " ".join(sentences + rises[:1])


def _notes(store: Store, base: Run, new: Run, differences: pl.DataFrame, checks: list[Check]) -> Iterator[str]:
    overall = differences.filter(WHOLE, criterion=OVERALL)
    judges, earlier = [judge.name for judge in new.judges], [judge.name for judge in base.judges]
    said = {check.name: check.message for check in checks if check.verdict != "pass"}
    alike: dict[str, list[str]] = {}
    for row in overall.filter(pl.col("judge").is_in(judges)).iter_rows(named=True):
        if (why := left_out(row)) and f"({why})" not in said.get(f"{row['judge']}: comparable", ""):
            alike.setdefault(why, []).append(row["judge"])
    for why, names in alike.items():
        yield f"Left out of the comparison for {some(names)}: {why}."
    if added := [name for name in judges if name not in earlier]:
        yield f"Not in the baseline, so not compared: {some(added)}."
    if overall["of_which_fallback"].sum():
        yield "Run it again once the primary model answers: only what the fallback judged is asked again."
    other_model = overall.filter(pl.col("other_model") > pl.col("of_which_fallback"))["judge"]
    if other_model.is_in(panels(new)).any():
        yield "If a member of the panel failed in this run, run it again: only its votes are asked again."
    if not overall["other_judge"].sum() and other_model.is_empty():
        return
    if new.dataset == f"run:{base.run_id}":
        later = command(store, "compare", new.run_id, "RUN")
        yield f"This run is the baseline judged again. Compare a later run with it: {later}."
    else:
        again = command(store, "run", "SUITE", "--dataset", f"run:{base.run_id}")
        yield f"For a comparable baseline, judge its stored cases again with {again} and compare with that run."
