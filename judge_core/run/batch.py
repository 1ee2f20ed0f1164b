"""Scoring through the Batch API: rounds of judging with the replies so far, and sending for the ones still needed."""

import asyncio
import logging
import math
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from judge_core.models.batch.courier import Courier
from judge_core.models.batch.endpoint import DEFERRED, BatchEndpoint
from judge_core.models.batch.mailbox import Mailbox
from judge_core.models.batch.receipts import Receipts
from judge_core.models.cost import Budget
from judge_core.models.engine import Engine, Tally
from judge_core.models.ledger import Ledger
from judge_core.models.protocol import Answer, Request
from judge_core.run.judging import judge_cases
from judge_core.run.plan import Plan
from judge_core.run.score import Lane
from judge_core.run.shards import Shard
from judge_core.store.cache import ReplyCache
from judge_core.store.journal import Journal
from judge_core.suite.spec import Suite

log = logging.getLogger(__name__)


async def score_in_batches(plan: Plan) -> None:
    folder = plan.shards.staging.folder  # which the next command clears away, if this one is killed
    with tempfile.TemporaryDirectory(dir=folder.path if folder.is_local else None) as scratch:
        mailbox = Mailbox(Path(scratch))
        try:
            await _BatchLane(plan, mailbox, Path(scratch)).run()
        finally:
            mailbox.close()


class _PatientEngine(Engine):
    """To a judge, a reply that is still to come looks like a failure. Nothing may be bought on the strength of that."""

    def __init__(self, suite: Suite, ledger: Ledger) -> None:
        super().__init__(suite.models_in_use(), None, ledger)
        self._suite = suite
        self.waiting: defaultdict[str, set[str]] = defaultdict(set)
        """For each judge, the ids of the cases for which it lacks a reply."""

    async def ask(self, model: str, requests: Sequence[Request], judge: str, tally: Tally) -> list[Answer]:
        unsure = self._unsure(judge)
        ready = [request for request in requests if request.case_id not in unsure]
        given, held = iter(await super().ask(model, ready, judge, tally)), Answer(error=DEFERRED.kind)
        answers = [held if request.case_id in unsure else next(given) for request in requests]
        for request, answer in zip(requests, answers, strict=True):
            if answer.error == DEFERRED.kind:
                self.waiting[judge].add(request.case_id)
        return answers

    def _unsure(self, judge: str) -> set[str]:
        earlier = self._suite.depends_on(judge) if judge in self._suite.judges else ()
        return set(self.waiting.get(judge, ())).union(*map(self._unsure, earlier))


class _BatchLane(Lane):
    def __init__(self, plan: Plan, mailbox: Mailbox, scratch: Path) -> None:
        super().__init__(plan, 0)
        self._engine = self._patient = _PatientEngine(plan.suite, self._ledger)
        by_quota, cap = dict[str, BatchEndpoint](), plan.options.max_cost
        if cap is not None:
            self._ledger.budget = Budget(cap, lambda: cap - self._courier.committed)  # for the direct calls
        for name, direct in self._engine.endpoints.items():
            if direct.spec.has_batch_api:
                endpoint = BatchEndpoint(direct.spec, direct.health, mailbox, self._ledger, frugal=cap is not None)
                self._engine.endpoints[name] = by_quota[direct.spec.quota] = endpoint
            else:
                log.info("%s has no Batch API, so it is asked directly, at its usual price.", direct.spec.id)
        self._receipts = Receipts(plan.journal)
        self._courier: Courier = Courier(by_quota, mailbox, self._receipts, scratch, self._left_for_batches)
        self._mailbox = mailbox

    async def _score_shards(self) -> None:
        try:
            await self._go_round()
        finally:
            if out := self._courier.out:
                log.warning("Still with the provider: %s.", ", ".join(str(receipt.batch_id) for receipt in out))

    async def _go_round(self) -> None:
        courier, engine, shards = self._courier, self._engine, self._plan.shards.parts
        log.info("Run %s: judging %s cases in batches.", self._plan.run.run_id, f"{self._plan.run.cases:,}")
        await courier.pick_up()
        self._mailbox.recall(self._plan.journal)
        while True:
            engine.cache = ReplyCache(self._plan.store, self._plan.journal, fresh=self._plan.options.fresh)
            shards = [shard for shard in shards if not await self._try_shard(shard)]
            await self._flush()
            if engine.halted or (not courier.out and (courier.stop or not shards)):
                break
            await courier.deliver()
        if shards and courier.stop:
            engine.halt(courier.stop)
        if not courier.out:
            courier.record_unused()
            await self._flush()
            if engine.halted and not self._journal.failure:
                self._receipts.clear()  # so that the next command tries the failed requests afresh, as after any stop

    async def _try_shard(self, shard: Shard) -> bool:
        """Says whether the shard is done. A run that is stopping reads its shards too, to record what it paid for."""
        tally = Tally()
        task = asyncio.create_task(self._judge(shard, tally))
        self._active[task] = shard, tally
        await asyncio.wait([task])  # unlike `await task`, this leaves direct calls their grace after an interrupt
        del self._active[task]
        task.result()
        return not (self._patient.waiting or self._engine.halted)

    async def _judge(self, shard: Shard, tally: Tally) -> None:
        plan, self._ledger.reused = self._plan, []
        self._patient.waiting.clear()
        cases = await asyncio.to_thread(plan.shards.read, shard)
        cases, judged = await judge_cases(plan.suite, cases, self._engine, tally, shard.scope, plan.shards.aliases)
        if not (self._patient.waiting or self._engine.halted):
            await self._keep(shard, cases, judged, tally)

    async def _flush(self) -> None:
        """Put every call on disk, where the next round's cache finds the replies of models that are asked directly."""
        await asyncio.to_thread(self._journal.close)
        self._check_journal()
        if not self._journal.failure:
            self._journal = Journal(self._plan.journal)
            self._ledger.record = self._journal.add

    def _left_for_batches(self) -> float:
        cap, direct = self._plan.options.max_cost, self._ledger.budget
        return cap - direct.spent if cap is not None and direct else math.inf
