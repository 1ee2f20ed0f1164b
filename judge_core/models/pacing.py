"""When the next request to a model may go."""

import asyncio
import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from judge_core.models import limits
from judge_core.models.allowances import Ceiling, Mirror, Probe
from judge_core.models.bucket import Bucket
from judge_core.models.limits import UNITS, Unit
from judge_core.models.protocol import Fault
from judge_core.models.spec import ModelSpec
from judge_core.models.window import Latency, Window

Tokens = Callable[[], tuple[float, float]]
"""Gives the tokens that must be free and those likely to be used, when a request is next. It may raise, to drop out."""
_TIMER_SLACK = 0.003
_AT_ONCE = 24
"""The most requests let through together. Groups take less CPU but hear a refusal later, so they grow with the run."""


@dataclass(slots=True)
class Ticket:
    """A request that has been let through."""

    number: int
    at: float
    company: int
    needs: dict[Unit, float]
    charges: dict[Unit, float]
    totals: dict[Unit, float]
    marks: dict[Unit, float]


class Pacer:
    """One queue, first come first served, in front of every limit that is known for a model."""

    def __init__(self, rpm: float | None, tpm: float | None, concurrency: int | None, timeout: float) -> None:
        self.window = Window(concurrency, timeout)
        self.token_limit = tpm
        """Tokens a minute, if known. No request may ask for more."""
        self._loop = asyncio.get_running_loop()
        self._now = self._loop.time
        self._share = self._probed_share = 1.0
        self._ceilings = [(unit, Ceiling(limit, 1)) for unit, limit in zip(UNITS, (rpm, tpm), strict=True) if limit]
        self._spread: set[tuple[Unit, float]] = set()
        self._mirrors: dict[Unit, Mirror] = {}
        self._probe = Probe()
        self._queue: deque[tuple[Tokens, asyncio.Future[Ticket]]] = deque()
        self._usher: asyncio.Task[None] | None = None
        self._totals: dict[Unit, float] = dict.fromkeys(UNITS, 0.0)
        self._sent = self._sent_at_refusal = self._refusals_in_a_row = 0
        self._paused_until = 0.0

    @classmethod
    def for_models(cls, specs: Sequence[ModelSpec]) -> Self:
        """One pacer for the suite's entries that share a quota. The lowest stated limit holds."""
        rpm = min((spec.rpm for spec in specs if spec.rpm), default=None)
        tpm = min((spec.tpm for spec in specs if spec.tpm), default=None)
        concurrency = min((spec.concurrency for spec in specs if spec.concurrency), default=None)
        pacer = cls(rpm, tpm, concurrency, min(spec.timeout for spec in specs))
        if not specs[0].is_paced:
            pacer.window.hold_at(256)  # the back end makes its own batches of what is waiting
        return pacer

    async def admit(self, tokens: Tokens) -> Ticket:
        """Wait for a turn; the caller must call `window.leave` afterwards."""
        turn: asyncio.Future[Ticket] = self._loop.create_future()
        self._queue.append((tokens, turn))
        if self._usher is None or self._usher.done():
            self._usher = self._loop.create_task(self._let_through())
        return await turn

    async def _let_through(self) -> None:
        while self._queue:
            tokens, turn = self._queue[0]
            try:
                ticket = await self._wait_for_room(tokens, turn)
            except Exception as error:
                turn.set_exception(error)
            else:
                if ticket:
                    turn.set_result(ticket)
            self._queue.popleft()
            if self._sent % min(_AT_ONCE, 1 + self._sent // 300) == 0:
                await asyncio.sleep(0)

    async def _wait_for_room(self, tokens: Tokens, turn: asyncio.Future[Ticket]) -> Ticket | None:
        while not turn.cancelled():
            tokens_needed, tokens_charged = tokens()
            needs: dict[Unit, float] = {"requests": 1, "tokens": tokens_needed}
            if (pause := self._paused_until - self._now()) > 0:
                await asyncio.sleep(min(pause, 1))
            elif not self.window.is_open:
                await self.window.wait()
            elif short := next((it for it in self._demands(needs) if not it[0].has(it[1])), None):
                await short[0].wait_for(short[1])
            else:
                return self._issue(needs, {"requests": 1, "tokens": tokens_charged})
        return None

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, self._now() + seconds)

    def set_share(self, share: float) -> None:
        """Use only this share of the quota, since other workers of the run use the rest."""
        self._share, self._probed_share = share, min(share, self._probed_share)
        if share >= 1.5 * self._probed_share:  # what was found while competing with them may be far too little now
            self._probe, self._probed_share = Probe(), share
        for _, allowance in self._allowances():
            allowance.set_share(share)

    def answered(self, ticket: Ticket, headers: Mapping[str, str], tokens: int | None, latency: Latency) -> None:
        self._refusals_in_a_row = 0
        seconds = self._now() - ticket.at
        if headers:
            self._read(ticket, headers)
        for unit, ceiling in self._ceilings:
            if unit == "tokens" and tokens is not None:
                ceiling.bucket.charge(tokens - ticket.charges[unit])
        self.window.answered(seconds, ticket.company, latency, metered=bool(self._mirrors))
        if self._mirrors:
            per_second = min(mirror.bucket.per_second / ticket.charges[unit] for unit, mirror in self._mirrors.items())
            # Without the request limit in sight, a leap could land far over it.
            self.window.widen_to(min(2 * per_second * latency.recent, 256 if "requests" in self._mirrors else 24))

    def refused(self, ticket: Ticket, fault: Fault) -> None:
        """Learn from a 429, and hold everyone back."""
        short = self._read(ticket, fault.headers)
        wait = fault.retry_after
        if ticket.number < self._sent_at_refusal:
            self._probe.also_refused()
        else:
            self._sent_at_refusal = self._sent
            self._refusals_in_a_row += 1
            expected = self._explain(ticket, fault, short)
            if wait is None:
                wait = expected if expected is not None else min(15, 2 ** min(self._refusals_in_a_row - 1, 4))
        self.pause((wait or 0) * random.uniform(1, 1.05))

    def _explain(self, ticket: Ticket, fault: Fault, short: list[Unit]) -> float | None:
        """Blame a limit for the refusal. Gives the seconds to wait, or None for ordinary backoff."""
        for unit in short:
            self._mirrors[unit].refused()
        if short:
            return 0.0 if self._refusals_in_a_row < 3 else None
        # The headers hide the limit, or show room that is not there because it is enforced second by second.
        named = limits.named_limit(fault.message)
        suspects = {named} if named else {(unit, mirror.per_minute) for unit, mirror in self._mirrors.items()}
        if new := suspects - self._spread:
            self._spread |= new
            self._ceilings += [(unit, Ceiling(limit * 0.99, self._share)) for unit, limit in new]
            return None
        return self._probe.refused(ticket.number, ticket.at)

    def _read(self, ticket: Ticket, headers: Mapping[str, str]) -> list[Unit]:
        """Take in the headers. Gives the units of which they show less than this request needed."""
        short = []
        for unit in UNITS:
            if (quota := limits.quota(headers, unit)) is None:
                continue
            if unit not in self._mirrors:
                self._mirrors[unit] = Mirror(quota, self._share, self._totals[unit] - ticket.totals[unit])
            elif unit in ticket.marks:
                self._mirrors[unit].correct(quota, ticket.number, ticket.marks[unit])
            if unit == "tokens":
                self.token_limit = min(self.token_limit or quota.per_minute, quota.per_minute)
            if quota.remaining < ticket.needs[unit]:
                short.append(unit)
        return short

    def _allowances(self) -> list[tuple[Unit, Ceiling | Mirror]]:
        return [*self._ceilings, *self._mirrors.items()]

    def _demands(self, needs: dict[Unit, float]) -> Iterator[tuple[Bucket, float]]:
        for _, ceiling in self._ceilings:
            yield ceiling.bucket, 0  # a request goes whenever the ones before it have been paid off
        for unit, mirror in self._mirrors.items():
            yield mirror.bucket, mirror.need(needs[unit])
        if self._probe.bucket:
            yield self._probe.bucket, 1

    def _issue(self, needs: dict[Unit, float], charges: dict[Unit, float]) -> Ticket:
        for unit, allowance in self._allowances():
            allowance.bucket.charge(charges[unit])
        self._probe.sent(self._sent)
        self._totals = {unit: total + charges[unit] for unit, total in self._totals.items()}
        self._sent += 1
        self.window.enter()
        gap = max((mirror.gap(charges[unit]) for unit, mirror in self._mirrors.items()), default=self.window.gap)
        self._paused_until = max(self._paused_until, self._now() - _TIMER_SLACK) + gap
        marks = {unit: mirror.mark() for unit, mirror in self._mirrors.items()}
        return Ticket(self._sent - 1, self._now(), self.window.in_flight, needs, charges, self._totals, marks)
