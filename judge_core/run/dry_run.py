"""What a run would send and cost, found by judging with back ends that only count."""

import tempfile
from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from judge_core.analysis.document import Document, Table
from judge_core.blocking import run_blocking
from judge_core.bundled import read_sql
from judge_core.location import Location
from judge_core.models.cost import Tariff
from judge_core.models.engine import Engine, Tally
from judge_core.models.protocol import Call, Fault, Remedy, Reply, Request, Task
from judge_core.models.sizing import Sizer
from judge_core.models.spec import ModelSpec
from judge_core.run.judging import judge_cases
from judge_core.run.options import Options
from judge_core.run.plan import for_this_run, run_to_take_over
from judge_core.run.shards import Shards, stage_shards
from judge_core.store.cache import ReplyCache
from judge_core.store.schema import OVERALL
from judge_core.store.store import Store
from judge_core.store.work import Staging, journal_of
from judge_core.suite.spec import Suite

_WAITS_ON_REPLIES = ["earlier_invalid", "target_failed"]


@dataclass
class _Counting:
    """A back end that sends nothing."""

    spec: ModelSpec
    max_samples: int
    calls: int = 0
    input_tokens: float = 0
    output_tokens: float = 0
    first: Request | None = None
    sizers: dict[Task, Sizer] = field(default_factory=dict)

    async def send(self, call: Call) -> Reply:
        task = call.request.task
        if task not in self.sizers:
            self.sizers[task] = Sizer(task, {**self.spec.params, **task.params})
        self.first = self.first or call.request
        self.calls += 1
        self.input_tokens += self.sizers[task].input_tokens(self.sizers[task].bytes_of(call.request))
        self.output_tokens += self.sizers[task].usual_output * call.samples * self.spec.writes_text
        raise Fault("dry_run", Remedy.DEFER, "Nothing is sent in a dry run.")

    async def close(self) -> None:
        pass


def dry_run(suite: Suite, options: Options, store: Store) -> Document:
    """It needs no key and writes nothing to the store."""
    suite = for_this_run(suite, options, store)
    with tempfile.TemporaryDirectory() as scratch:
        shards = stage_shards(suite, options, store, Staging(Location.of(scratch)))
        earlier = run_to_take_over(store, suite, options, shards)
        cache = ReplyCache(store, journal_of(store, earlier.work_id) if earlier else None, fresh=options.fresh)
        counted, counts = run_blocking(_count(suite, shards, cache))
    specs = suite.models_in_use()
    models = pl.DataFrame([_estimate(it, specs, store, options.batch) for it in counted], _ESTIMATE)
    totals = {name: None if models[name].has_nulls() else models[name].sum() for name in list(_ESTIMATE)[1:5]}
    seconds = None if models["seconds"].has_nulls() else models["seconds"].max() or 0
    notes = ["Tokens are estimated at four bytes each; the length of replies is a guess."] if totals["calls"] else []
    if counts["later"]:
        notes.append(f"Up to {counts['later']:,} more calls depend on these replies, and are not in the figures.")
    if totals["cost"] is None:
        notes.append("The cost is unknown: give the model a `price` in the suite.")
    if options.batch:
        notes.append("Batches are at half price. Each round of them can take up to a day.")
    elif seconds is None:
        notes.append("The time is unknown until the model has been run once, or has `rpm` or `tpm` in the suite.")
    cases = sum(shard.cases for shard in shards.parts if shard.scope == "case")
    facts = {"cases": cases, "cached_replies": counts["cached"], **totals, "seconds": seconds}
    headline = f"Calls still to make: {totals['calls']:,}. Replies already in the store: {counts['cached']:,}."
    first = next((it.first for it in counted if it.first), None)
    prompt = {"system": first.task.instructions, "user": first.prompt} if first else {}
    tables = [
        Table("models", "What remains", models, money=("cost",)),
        Table(
            "prompt", "The first prompt", pl.DataFrame({"role": list(prompt), "text": list(prompt.values())}), limit=0
        ),
    ]
    return Document(f"Dry run of {suite.name}", headline, facts=facts, notes=notes, tables=tables)


async def _count(suite: Suite, shards: Shards, cache: ReplyCache) -> tuple[list[_Counting], Counter[str]]:
    counted: list[_Counting] = []

    def counting(spec: ModelSpec) -> _Counting:
        counted.append(_Counting(spec, spec.max_samples))
        return counted[-1]

    unpaced = {name: spec.changed(rpm=None, tpm=None) for name, spec in suite.models_in_use().items()}
    engine, counts = Engine(unpaced, cache, backends=counting), Counter[str]()
    # A code judge may itself be slow or paid for, so a judge with no model runs only if another waits on it.
    awaited = {other for name in suite.judges for other in suite.depends_on(name)}
    needed = {name: judge for name, judge in suite.judges.items() if judge.model_names() or name in awaited}
    suite = suite.model_copy(update={"judges": needed})
    for shard in shards.parts:
        _, judged = await judge_cases(suite, shards.read(shard), engine, Tally(), shard.scope, shards.aliases)
        for name, rows in judged.items():
            waiting = rows.filter(pl.col("error").is_in(_WAITS_ON_REPLIES), criterion=OVERALL)
            counts["later"] += len(waiting) * suite.judges[name].calls_per_case() * bool(counted)
        counts["cached"] += len(engine.ledger.reused)
        engine.ledger.reused.clear()
    return counted, counts


_ESTIMATE = {
    "model": pl.String,
    "calls": pl.Int64,
    "input_tokens": pl.Int64,
    "output_tokens": pl.Int64,
    "cost": pl.Float64,
    "seconds": pl.Float64,
}


def _estimate(counted: _Counting, specs: dict[str, ModelSpec], store: Store, batch: bool) -> dict[str, object]:
    spec, calls = next(it for it in specs.values() if it.quota == counted.spec.quota), counted.calls
    sent, written = counted.input_tokens, counted.output_tokens
    each = Tariff(spec, batch=batch).cost(sent / calls, written / calls)
    bounds = [60 * calls / spec.rpm if spec.rpm else None, 60 * (sent + written) / spec.tpm if spec.tpm else None]
    if not any(bounds) and store.names("calls"):
        with store.connect() as connection:
            pace = connection.sql(read_sql("pace"), params={"model": spec.id}).fetchall()
        bounds = [calls * seconds for (seconds,) in pace if seconds]
    seconds = None if batch and spec.has_batch_api else max(filter(None, bounds), default=None)
    values = (
        spec.id,
        calls,
        round(sent),
        round(written),
        None if each is None else each * calls,
        seconds and round(seconds, 1),
    )
    return dict(zip(_ESTIMATE, values, strict=True))
