"""Step three: publish the rows, run the gate, and record the run as complete."""

from dataclasses import dataclass
from datetime import UTC, datetime

from judge_core.analysis.document import Document
from judge_core.analysis.gate import decide
from judge_core.run.plan import Plan
from judge_core.store.baselines import find_baseline
from judge_core.store.publish import publish
from judge_core.store.records import Run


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
    store.write("runs", run.run_id, [run.model_dump()])
    plan.journal.remove()
    return Outcome(run, baseline, [decision.report, *filter(None, [decision.comparison])])
