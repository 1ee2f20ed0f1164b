"""Step two: judge one lane's shards, several at a time so that a slow call stalls nothing."""

import asyncio
from contextlib import suppress

import polars as pl

from judge_core.cases.stored import to_stored
from judge_core.errors import RunStopped
from judge_core.judges import rows
from judge_core.models.engine import Engine, Tally
from judge_core.models.ledger import Ledger
from judge_core.run.judging import judge_cases, table_rows
from judge_core.run.lanes import LaneStatus, lane_count
from judge_core.run.plan import Plan
from judge_core.run.shards import Shard, with_aliases
from judge_core.run.sharing import Alone, Together
from judge_core.store.cache import ReplyCache
from judge_core.store.journal import Journal

_MOST_SHARDS, _LOW_WATER = 6, 1000
_GRACE_SECONDS = 5
"""How long an interrupted run waits for the replies that it is already paying for."""


async def score(plan: Plan, lane: int = 0) -> None:
    """Raises RunStopped or UsageError if the run cannot go on. Running it again carries on where it stopped."""
    if plan.options.batch:
        from judge_core.run.batch import score_in_batches

        await score_in_batches(plan)
    else:
        await Lane(plan, lane).run()


class Lane:
    def __init__(self, plan: Plan, number: int) -> None:
        self._plan, self._number, self._staging = plan, number, plan.shards.staging
        self._sharing = (Together if plan.options.uses_workers else Alone)(plan, number)
        self._journal = Journal(plan.journal)
        self._ledger = Ledger(self._journal.add, self._sharing.budget)
        cache = ReplyCache(plan.store, plan.journal, fresh=plan.options.fresh)
        self._engine = Engine(self._sharing.models, cache, self._ledger)
        self._active: dict[asyncio.Task[None], tuple[Shard, Tally]] = {}
        self._done = self._invalid = 0

    async def run(self) -> None:
        await self._sharing.exchange(self._engine, self._status())  # before the first call, to know its share
        reporting = asyncio.create_task(self._keep_reporting())
        try:
            await self._score_shards()
        finally:
            reporting.cancel()
            await self._wind_down()
        if self._engine.halted:
            raise self._engine.halted

    async def _score_shards(self) -> None:
        plan = self._plan
        mine = plan.shards.parts[self._number :: lane_count(plan)]
        scored = set(self._staging.shards("cases"))  # by this lane's last worker, if it died
        self._done = sum(shard.cases for shard in mine if shard.number in scored)
        waiting = [shard for shard in reversed(mine) if shard.number not in scored]
        while (waiting or self._active) and not self._engine.halted:
            if waiting and self._has_room():
                shard, tally = waiting.pop(), Tally()
                cases = await asyncio.to_thread(plan.shards.read, shard)
                self._active[asyncio.create_task(self._score_shard(shard, cases, tally))] = shard, tally
            finished, _ = await asyncio.wait(self._active, timeout=0.1, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                del self._active[task]
                task.result()
        self._sharing.stop_spending()
        if not self._sharing.is_dismissed:
            await self._engine.drain()

    def _has_room(self) -> bool:
        """Whether to start a shard: the models are running out of requests, and the CPU is not the hold-up."""
        tallies = [tally for _, tally in self._active.values()]
        backlog = sum(tally.asked - tally.begun for tally in tallies)
        computing = sum(tally.asked == tally.answered for tally in tallies)
        return backlog < _LOW_WATER and computing < 2 and len(tallies) < _MOST_SHARDS

    async def _score_shard(self, shard: Shard, cases: pl.DataFrame, tally: Tally) -> None:
        plan = self._plan
        cases, judged = await judge_cases(plan.suite, cases, self._engine, tally, shard.scope, plan.shards.aliases)
        if not self._engine.halted:
            await self._keep(shard, cases, judged, tally)

    async def _keep(self, shard: Shard, cases: pl.DataFrame, judged: dict[str, pl.DataFrame], tally: Tally) -> None:
        reused, self._ledger.reused = self._ledger.reused, []
        self._invalid += await asyncio.to_thread(self._stage, shard, cases, judged, reused)
        self._done += shard.cases
        tally.answered = 0
        tally.failed.clear()

    def _stage(self, shard: Shard, cases: pl.DataFrame, judged: dict[str, pl.DataFrame], reused: list[str]) -> int:
        """Write a shard's rows, `cases` last since it marks the shard as done. Gives the number of invalid cases."""
        plan, invalid = self._plan, 0
        if judged:
            both = table_rows(judged, cases["id"], {judge.name: judge.hash for judge in plan.run.judges})
            scores = both.filter(rows.is_final)
            invalid = scores.filter(verdict=rows.INVALID)["case_id"].n_unique()
            hashes = pl.DataFrame({"request_hash": reused}, {"request_hash": pl.String})
            for table, frame in {"scores": scores, "votes": both.filter(~rows.is_final), "reused": hashes}.items():
                if len(frame):
                    self._staging.write(table, shard.number, frame)
        named = {*plan.suite.slices, plan.suite.gate.cluster}
        aliases = {name: role for name, role in plan.shards.aliases.items() if name in named}
        self._staging.write("cases", shard.number, to_stored(with_aliases(cases, aliases), plan.suite.slices))
        return invalid

    async def _wind_down(self) -> None:
        self._sharing.stop_spending()
        if self._active:
            self._engine.halt(RunStopped("The run was interrupted."))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._engine.drain(), _GRACE_SECONDS)
            for task in self._active:
                task.cancel()
            await asyncio.gather(*self._active, return_exceptions=True)
        await self._engine.close()
        self._journal.close()
        self._check_journal()
        self._sharing.leave(self._engine, self._status())

    async def _keep_reporting(self) -> None:
        try:
            while True:
                await self._sharing.pause()
                self._check_journal()
                await self._sharing.exchange(self._engine, self._status())
        except Exception as error:  # or calls would wait for ever for their part of the cost cap
            self._engine.halt(error)

    def _check_journal(self) -> None:
        if failure := self._journal.failure:
            self._engine.halt(RunStopped(f"Replies cannot be saved in {self._plan.store.root}: {failure}."))

    def _status(self) -> LaneStatus:
        active, ledger = self._active.values(), self._ledger
        calls = self._plan.suite.judge_calls_per_case()
        part_done = sum(
            shard.cases * tally.answered // max(tally.asked, shard.cases * calls, 1) for shard, tally in active
        )
        return LaneStatus(
            done=self._done + part_done,
            invalid=self._invalid + sum(len(tally.failed) for _, tally in active),
            tokens=ledger.tokens,
        )
