"""How often the gate cries wolf, how often it catches a real fall, and how often intervals hold the truth.

Each scenario is 1,000 pairs of nights with three criteria and five slices. To save time, many nights are written as
the judges of one pair of runs and go through the comparison's SQL together; then each night goes through the tests and
checks alone. Every hundredth night also goes through `compare` itself, which must give the same checks.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from judge_core.analysis.compare import compare
from judge_core.analysis.differences import WHOLE, with_tests
from judge_core.analysis.pair_checks import PairChecks
from judge_core.analysis.wording import gravest
from judge_core.store.queries import QUICK, Queries
from judge_core.suite.gate import Gate
from tests.synthetic import new_store, noisy, write_run

NIGHTS, CASES_AT_ONCE = 1000, 250_000
CRITERIA = ("accuracy", "helpfulness", "tone")


@dataclass(frozen=True)
class Scenario:
    cases: int
    scale: str = "Likert"
    unchanged: float = 0.0
    """The share of cases whose result is carried over, as the cache does."""
    dropping: float = 0.0
    """The share of cases that fall on the first criterion: by two points, or to fail."""
    cluster: int = 1
    """How many cases in a row share their result, and so their noise."""

    def draw(self, rng, size, falls):
        """One criterion's results on two nights."""
        units = size // self.cluster
        truth = rng.integers(3, 6, units) if self.scale == "Likert" else rng.random(units) < 0.8
        later = truth.copy()
        if falls and self.dropping:
            hit = np.arange(units) % round(1 / self.dropping) == 0
            later[hit] = truth[hit] - 2 if self.scale == "Likert" else False
        base, new = (noisy(rng, x) if self.scale == "Likert" else x ^ (rng.random(units) < 0.1) for x in (truth, later))
        new = np.where((rng.random(units) < self.unchanged) & (later == truth), base, new)
        return base.repeat(self.cluster), new.repeat(self.cluster)

    def truths(self):
        """By criterion, the new night's mean and the difference, from a very large draw."""
        rng, truths = np.random.default_rng(1), []
        for criterion in CRITERIA:
            base, new = (x.astype(float) for x in self.draw(rng, 1_000_000, criterion == CRITERIA[0]))
            base, new = ((base - 1) / 4, (new - 1) / 4) if self.scale == "Likert" else (base, new)
            change = (new - base).mean() if self.dropping and criterion == CRITERIA[0] else 0.0
            truths.append({"criterion": criterion, "true_mean": new.mean(), "true_difference": change})
        return pl.DataFrame(truths)


def simulate(scratch, scenario, nights=NIGHTS, seed=0):
    """The share of nights with each verdict, and the least share of a criterion's intervals that held the truth."""
    rng, gate = np.random.default_rng(seed), Gate(cluster="source" if scenario.cluster > 1 else None)
    verdicts, differences, means = [], [], []
    while (batch := min(nights - len(verdicts), CASES_AT_ONCE // scenario.cases)) > 0:
        store, size = new_store(scratch / "gate"), batch * scenario.cases
        drawn = {name: scenario.draw(rng, size, name == CRITERIA[0]) for name in CRITERIA}
        topics = rng.choice(list("abcde"), size // scenario.cluster).repeat(scenario.cluster)
        night_of = pl.select(pl.format("night-{}", pl.int_range(size) // scenario.cases)).to_series()
        base, new = _write(store, "all", scenario, drawn, topics, slice(size), {"judge": night_of})
        with Queries(store, base=base.run_id, run=new.run_id, cluster=gate.cluster, top=1) as queries:
            queries.tally("compare", size, QUICK)
            queries.tally("report", size, QUICK)
            rows, invalid = queries.rows("compare/differences"), queries.rows("compare/invalid")
            empty = queries.rows("compare/empty").row(0, named=True)
            means.append(queries.rows("report/summary"))
        differences.append(rows)
        by_night, named = rows.partition_by("judge", as_dict=True), pl.lit("quality").alias("judge")
        for night in range(batch):
            tested = with_tests(by_night[f"night-{night}",].with_columns(named), new, gate)
            checks = PairChecks(
                base, new, gate, tested, invalid.filter(judge=f"night-{night}").with_columns(named), empty
            )
            verdicts.append(gravest(check.verdict for check in checks))
            if night % 100 == 0:
                part = slice(night * scenario.cases, (night + 1) * scenario.cases)
                alone = compare(store, *_write(store, f"night-{night}", scenario, drawn, topics, part, {}), gate)
                assert (alone.verdict, alone.checks) == (verdicts[-1], list(checks))
        shutil.rmtree(scratch / "gate")
    truths = scenario.truths()
    held = {
        f"{name}{where}": _held(pl.concat(frames).filter(rows), truths, name)
        for name, frames in (("difference", differences), ("mean", means))
        for where, rows in (("", WHOLE), (" in a slice", ~WHOLE))
    }
    return {verdict: verdicts.count(verdict) / nights for verdict in ("pass", "fail", "undecided")}, held


def _write(store, name, scenario, drawn, topics, part, rows):
    sources = pl.select(pl.format('{{"source": {}}}', pl.int_range(len(topics[part])) // scenario.cluster)).to_series()
    return [
        write_run(
            store,
            f"{name}-{side}",
            {"quality": {criterion: nights[side][part] for criterion, nights in drawn.items()}},
            slices={"topic": topics[part].tolist()},
            cases={"metadata": sources},
            rows=rows | {"reason": ""},
        )
        for side in (0, 1)
    ]


def _held(rows, truths, name):
    within = pl.col(f"true_{name}").is_between(pl.col(f"{name}_low") - 1e-12, pl.col(f"{name}_high") + 1e-12)
    return rows.join(truths, on="criterion").group_by("criterion").agg(held=within.mean())["held"].min()


def harsher_fallback(scratch, nights=200):
    """How many nights failed, when a fallback that scores a point lower judged half the cases."""
    rng, store, failed = np.random.default_rng(0), new_store(scratch / "fallback"), 0
    for night in range(nights):
        drawn = {name: Scenario(200, unchanged=1).draw(rng, 200, False)[0] for name in CRITERIA}
        fallback = np.arange(200) >= 100 if night % 2 else rng.permutation(200) >= 100
        harsher = {name: np.maximum(values - fallback, 1) for name, values in drawn.items()}
        slices = {"topic": sorted("abcde" * 40)}
        base = write_run(store, f"{night}-base", {"quality": drawn}, slices=slices)
        new = write_run(store, f"{night}-new", {"quality": harsher}, slices=slices, rows={"fallback": fallback})
        failed += compare(store, base, new, Gate()).verdict == "fail"
    return f"{failed} of {nights} nights"


def run(scratch: Path) -> Iterator[tuple[str, str]]:
    scenarios = {
        f"No change, {cases:,} {scale} cases{', 95% carried over' * bool(unchanged)}": Scenario(cases, scale, unchanged)
        for scale in ("Likert", "binary")
        for unchanged in (0, 0.95)
        for cases in (30, 100, 2000)
    } | {
        "No change, 200 Likert cases in clusters of 10": Scenario(200, cluster=10),
        "A tenth of 500 cases fall two points on one criterion": Scenario(500, dropping=0.1),
        "A tenth of 30 cases fall two points, the rest 95% carried over": Scenario(30, unchanged=0.95, dropping=0.1),
        "A tenth of 100 binary cases fail, the rest 95% carried over": Scenario(100, "binary", 0.95, 0.1),
    }
    for seed, (name, scenario) in enumerate(scenarios.items()):
        verdicts, held = simulate(scratch, scenario, seed=seed)
        yield (
            f"{name}: gate fails",
            f"{verdicts['fail']:.1%} of {NIGHTS:,} nights ({verdicts['undecided']:.1%} undecided)",
        )
        yield f"{name}: 95% intervals cover", ", ".join(f"{share:.1%} ({what})" for what, share in held.items())
    yield "A harsher fallback judged half of 200 cases: gate fails", harsher_fallback(scratch)
