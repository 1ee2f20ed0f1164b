"""The verdict on a run."""

from dataclasses import dataclass, replace

from judge_core.analysis.compare import compare
from judge_core.analysis.document import Document
from judge_core.analysis.report import report
from judge_core.analysis.run_checks import SLACK
from judge_core.analysis.wording import command, count, findings, gravest
from judge_core.store import baselines
from judge_core.store.queries import LEAN, Queries
from judge_core.store.records import GateVerdict, Run
from judge_core.store.store import Store
from judge_core.suite.gate import Gate


@dataclass(frozen=True)
class Decision:
    verdict: GateVerdict
    sentence: str
    report: Document
    """It carries the whole verdict and sentence."""
    comparison: Document | None


def decide(store: Store, run: Run, gate: Gate, baseline: Run | None) -> Decision:
    """Judge a run whose rows are published. With no baseline, only coverage, floors and expected verdicts apply."""
    summary = report(store, run, gate, at_once=LEAN)
    comparison = compare(store, baseline, run, gate, at_once=LEAN) if baseline else None
    checks = [*(comparison.checks if comparison else []), *summary.checks]
    verdict = gravest([*(check.verdict for check in checks), comparison.verdict if comparison else None])
    sentence = findings(checks) or (comparison.headline if comparison else _all_clear(run, gate))
    summary = replace(
        summary,
        headline=sentence,
        verdict=verdict,
        facts=summary.facts | {"baseline": baseline.run_id if baseline else None},
    )
    last = comparison or summary
    if verdict != "pass":
        last.notes.extend(how_to_accept(store, run, gate, baseline))
    elif baseline is None and gate.baseline == baselines.PINNED and run.case_limit is None:
        last.notes.append(f"Nothing is pinned yet. To pin this run: {command(store, 'accept', run.run_id)}")
    if comparison and comparison.verdict == verdict:
        comparison = replace(comparison, headline=sentence)
    return Decision(verdict, sentence, summary, comparison)


def how_to_accept(store: Store, run: Run, gate: Gate, baseline: Run | None) -> list[str]:
    """The note for a run that did not pass; none if it cannot be a baseline, or would be a poor one."""
    if run.case_limit is not None or run.status != "complete" or weakness(store, run, gate):
        return []
    note = f"If this is as intended, make it the baseline with {command(store, 'accept', run.run_id)}"
    if baseline and gate.baseline == baseline.run_id:
        note += ", and set gate.baseline to it or to previous"
    elif baseline and (tags := baselines.tags_of(store, baseline)) and gate.baseline not in tags:
        note += f", and add `--tag {tags[0]}` to move that tag too"
    return [note + "."]


def weakness(store: Store, run: Run, gate: Gate) -> str | None:
    """Why later runs would have too little to be compared with, if this one were their baseline."""
    with Queries(store, run=run.run_id) as queries:
        judges = queries.rows("runs/footing")
    for judge, coverage, by_primary in judges.rows():
        if not coverage or coverage < gate.min_coverage - SLACK:
            return f"{judge} judged only {coverage:.1%} of its cases"
        if by_primary < gate.min_comparable:
            return f"the primary model judged only {by_primary:.1%} of {judge}'s cases"
    return "nothing was judged" if judges.is_empty() else None


def _all_clear(run: Run, gate: Gate) -> str:
    floors = " and the floors" if gate.min_score is not None or gate.min_pass_rate is not None else ""
    return f"With no baseline to compare with, only coverage{floors} applied to the {count(run.cases, 'case')}."
