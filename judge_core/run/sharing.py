"""How a lane keeps in step with the others: one quota, one set of retired models and one cost cap between them."""

import asyncio
import math
import random
import threading
import time
from contextlib import suppress
from dataclasses import replace

from judge_core.errors import RunStopped
from judge_core.models.cost import Budget
from judge_core.models.engine import Engine
from judge_core.models.protocol import Fault, Remedy
from judge_core.models.spec import ModelSpec
from judge_core.run.lanes import LaneStatus, asked_to_stop, lane_count, read_statuses, write_status
from judge_core.run.plan import Plan
from judge_core.store import work

_REPORT_SECONDS, _LEAST_SECONDS = 0.5, 0.05
_CUT_OFF_SECONDS = 10
"""After this long without reaching the store, the other lanes have given this one up."""


class Alone:
    """The only lane, in the command's own process. It reports just for the progress bar."""

    def __init__(self, plan: Plan, lane: int) -> None:
        cap = plan.options.max_cost
        self.models = plan.suite.models_in_use()
        self.budget = None if cap is None else Budget(cap)
        self._staging, self._lane, self._start = plan.shards.staging, lane, 0
        self.is_dismissed = False
        """The command has asked it to stop, or has gone."""
        self._progress = LaneStatus()
        self._writing, self._over = threading.Lock(), False

    async def exchange(self, engine: Engine, progress: LaneStatus) -> None:
        """Report, and act on what the others report."""
        with suppress(OSError):
            await asyncio.to_thread(self._write, self._status(engine, progress))

    async def pause(self) -> None:
        await asyncio.sleep(_REPORT_SECONDS)

    def stop_spending(self) -> None:
        """Turn away the calls that are waiting for their part of the cost cap."""

    def leave(self, engine: Engine, progress: LaneStatus) -> None:
        with suppress(OSError):
            self._write(replace(self._status(engine, progress), finished=True))

    def _status(self, engine: Engine, progress: LaneStatus) -> LaneStatus:
        if not engine.halted:  # after which every waiting case looks done, and invalid
            self._progress = progress
        spent = self.budget.spent if self.budget else 0.0
        faults = {quota: health.retired for quota, health in engine.health.items() if health.retired}
        return replace(
            self._progress,
            spent=spent,
            claimed=spent,
            retired={quota: [it.kind, it.message] for quota, it in faults.items() if it.remedy is Remedy.RETIRE},
            proven=[quota for quota, health in engine.health.items() if health.proven],
        )

    def _write(self, status: LaneStatus) -> None:
        with self._writing:  # a cancelled exchange may still be on its way
            if not self._over:
                self._over = status.finished
                write_status(self._staging, replace(status, lane=self._lane, start=self._start))


class Together(Alone):
    """A lane on a worker. It stops when asked to, and when the command that started it has gone."""

    def __init__(self, plan: Plan, lane: int) -> None:
        super().__init__(plan, lane)
        lanes, cap = lane_count(plan), plan.options.max_cost
        self.models = {name: _with_part_of_ceiling(spec, lane, lanes) for name, spec in self.models.items()}
        self.budget = self._shared = None if cap is None else SharedBudget(cap)
        self._start = sum(status.lane == lane for status in read_statuses(self._staging))
        self._others: list[LaneStatus] = []
        self._in_touch = time.monotonic()

    async def exchange(self, engine: Engine, progress: LaneStatus) -> None:
        claim = self._shared.propose(self._others) if self._shared else 0.0
        status = replace(self._status(engine, progress), claimed=claim)
        try:
            self._others, is_wanted = await asyncio.to_thread(self._swap, status)
        except OSError as error:
            if time.monotonic() - self._in_touch > _CUT_OFF_SECONDS:
                engine.halt(RunStopped(f"A worker cannot reach the store: {error}"))
            return
        self._in_touch = time.monotonic()
        if not is_wanted:
            self.is_dismissed = True
            engine.halt(RunStopped("The run was interrupted."))
        if engine.halted:
            self.stop_spending()
        elif self._shared:
            self._shared.confirm(claim, self._others)
        for quota, pacer in engine.pacers.items():
            pacer.set_share(1 / (1 + sum(other.is_active for other in self._others)))
            health = engine.health[quota]
            for other in self._others:
                health.proven |= quota in other.proven
                if quota in other.retired and not health.retired:
                    kind, message = other.retired[quota]
                    health.retired = Fault(kind, Remedy.RETIRE, message)

    async def pause(self) -> None:
        if not self._shared:
            return await super().pause()
        await asyncio.sleep(_LEAST_SECONDS * random.uniform(1, 2))  # uneven, so that two claims do not keep clashing
        with suppress(TimeoutError):
            await asyncio.wait_for(self._shared.is_short.wait(), _REPORT_SECONDS)
        return None

    def stop_spending(self) -> None:
        if self._shared:
            self._shared.close()

    def _swap(self, status: LaneStatus) -> tuple[list[LaneStatus], bool]:
        """Write, then read, in that order. Gives the others' statuses, and whether to go on."""
        self._write(status)
        others = [it for it in read_statuses(self._staging) if (it.lane, it.start) != (self._lane, self._start)]
        is_replaced = any(it.lane == self._lane and it.start > self._start for it in others)
        return others, not is_replaced and not asked_to_stop(self._staging) and work.is_alive(self._staging.folder)


class SharedBudget(Budget):
    """Draws on the cap a second or two ahead, so that no lane sits on money and a dead one takes little with it.

    A lane publishes its claim first and then reads the others'. Of two that claim at once, at least one sees the
    other's, so what they are granted never adds up to more than the cap.
    """

    def __init__(self, cap: float) -> None:
        super().__init__(cap, lambda: self._granted)
        self.is_short = asyncio.Event()
        """Set while a call waits for a larger grant."""
        self._granted = self._spent_before = self._pace = 0.0
        self._within_reach = cap
        self._waiting: list[float] = []

    async def reserve(self, most: float) -> float:
        self._waiting.append(most)
        try:
            while True:
                if self.spent + sum(self._held) + most > self._granted:
                    self.is_short.set()
                try:
                    return await super().reserve(most)
                except RunStopped:
                    if self.spent + most > self._within_reach:
                        raise
                self._settled.clear()
                await self._settled.wait()
        finally:
            self._waiting.remove(most)

    def propose(self, others: list[LaneStatus]) -> float:
        """The claim to publish. Where it is less than the grant, the rest is given up at once."""
        self._pace = max(self.spent - self._spent_before, self._pace / 2)
        self._spent_before, held = self.spent, sum(self._held)
        wanted = 1.5 * (held + sum(self._waiting)) + 2 * self._pace
        fair = (self._within_reach - self.spent) / (1 + sum(other.is_active for other in others))
        free = self._cap - self.spent - sum(other.claimed for other in others)
        room = min(wanted, max([fair, *self._waiting]), free)
        if room < min(self._waiting, default=0.0):  # of no use here, and another lane may be short of just that
            room = 0.0
        claim = self.spent + max(held, room)
        self._granted = min(self._granted, claim)
        return claim

    def confirm(self, claim: float, others: list[LaneStatus]) -> None:
        """Take as much of the published claim as the others' claims, read since, leave free."""
        self._granted = max(self._granted, min(claim, self._cap - sum(other.claimed for other in others)))
        self._within_reach = self._cap - sum(other.spent if other.is_active else other.claimed for other in others)
        self.is_short.clear()
        self._settled.set()

    def close(self) -> None:
        self._granted = self._within_reach = -math.inf
        self._settled.set()


def _with_part_of_ceiling(spec: ModelSpec, lane: int, lanes: int) -> ModelSpec:
    return spec.changed(concurrency=len(range(lane, spec.concurrency, lanes))) if spec.concurrency else spec
