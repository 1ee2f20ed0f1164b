"""Step three: publish the rows, run the gate, fire the actions, and record the run as complete."""

from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from judge_core.actions.fire import fire
from judge_core.analysis.document import Document, Table
from judge_core.analysis.gate import decide, how_to_accept
from judge_core.run import incremental
from judge_core.run.plan import Plan
from judge_core.store.baselines import find_baseline
from judge_core.store.publish import publish
from judge_core.store.records import Run
from judge_core.store.taken import Taken


@dataclass(frozen=True)
class Outcome:
    run: Run
    baseline: Run | None
    documents: list[Document]
    """The report, then the comparison if there is a baseline."""


def finish(plan: Plan) -> Outcome:
    store = plan.store
    publish(store, plan.run.run_id, plan.shards.staging, plan.journal, plan.shards.metadata)
    run = plan.run.model_copy(update={"status": "complete", "finished_at": datetime.now(UTC)})
    baseline = find_baseline(store, run, plan.baseline) if plan.baseline else None
    decision = decide(store, run, plan.suite.gate, baseline)
    verdict = {"verdict": decision.verdict, "note": decision.sentence, "baseline": baseline and baseline.run_id}
    run = run.model_copy(update=verdict)
    notes, takes_rows = decision.report.notes, plan.suite.incremental and run.case_limit is None
    if takes_rows:
        accepting = how_to_accept(store, run, plan.suite.gate, None)  # of no use where there is never a baseline
        notes[:] = [note for note in notes if note not in accepting]
        notes += incremental.propose(store, run, plan.shards.staging)
    fire(plan, run, decision.report)
    store.write("runs", run.run_id, [run.model_dump()])
    if takes_rows:
        Taken(store, run.suite).settle()
    plan.journal.remove()
    return Outcome(run, baseline, [decision.report, *filter(None, [decision.comparison])])


def nothing_to_do(plan: Plan) -> Outcome:
    """The outcome of an incremental run that has no rows, and so no id and no record."""
    run, summary = plan.run, Table("summary", "Scores", pl.DataFrame())
    facts = {"run_id": None, "suite": run.suite, "cases": 0}
    return Outcome(run, None, [Document(f"{run.suite}: nothing new", run.note or "", "pass", facts, tables=[summary])])
