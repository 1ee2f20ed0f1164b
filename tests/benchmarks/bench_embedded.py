"""The embedded model on BEGIN (Dziri et al., 2022): its speed, and its agreement with that data set's annotators."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from judge_core.models.decision.convert import converted
from tests.live.command import nightjudge, rows

MODEL = "google/flan-t5-base"
CRITERION = {"description": "Is everything in the output supported by the context?", "scale": "binary"}

# The AUC is the Mann-Whitney statistic, with tied scores sharing their mean rank.
AGREEMENT = """
with ranked as (
    select
        verdict = 'pass' as passed,
        (metadata ->> 'human_faithful')::boolean as faithful,
        rank() over (order by score) + (count(*) over (partition by score) - 1) / 2 as place
    from scores join cases using (run_id, case_id)
    where run_id = 'begin' and criterion = 'faithful' and score is not null
)
select
    count(*) as judged,
    (avg(place) filter (faithful) - (count_if(faithful) + 1) / 2) / count_if(not faithful) as auc,
    avg((passed = faithful)::int) as accuracy,
    avg(passed::int) as model_passes,
    avg(faithful::int) as people_pass
from ranked
"""


def run(scratch: Path) -> Iterator[tuple[str, str]]:
    if not (data := os.environ.get("NIGHTJUDGE_BENCH_DATA")):
        return
    suite, store = scratch / "begin-suite.yaml", scratch / "begin-store"
    settings = {
        "name": "begin",
        "dataset": str(Path(data).resolve() / "faithfulness_begin_wow.parquet"),
        "models": {"embedded": {"provider": "local", "model": MODEL}},
        "judges": {"support": {"evidence": ["context", "output"], "criteria": {"faithful": CRITERION}}},
    }
    suite.write_text(yaml.safe_dump(settings, sort_keys=False))
    converted(MODEL)  # The download is not timed.

    started = time.perf_counter()
    done = nightjudge("run", suite, "--run-id", "begin", store=store)
    seconds = time.perf_counter() - started
    assert done.returncode == 0, done.stderr

    [found] = rows(AGREEMENT, store)
    yield f"Embedded model, {found['judged']:,} BEGIN replies", f"{found['judged'] / seconds:.0f} cases a second"
    yield "Its AUC against BEGIN's annotators", f"{found['auc']:.3f}"
    yield "Its verdicts that match theirs", f"{found['accuracy']:.1%}"
    yield "Replies that it passes", f"{found['model_passes']:.1%} (annotators: {found['people_pass']:.1%})"
