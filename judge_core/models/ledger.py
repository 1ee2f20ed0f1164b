"""Accounting for calls: the rows of `calls`, running totals, and the cost cap."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import orjson

from judge_core.models.cost import Budget
from judge_core.models.protocol import Fault, Reply, Request, Sample
from judge_core.store.journal import CallRecord

# The provider may have done the work, and we cannot know.
_MAYBE_BILLED = {"timeout", "connection_lost", "truncated", "unreadable", "exception"}


@dataclass(slots=True)
class Entry:
    """A request as put to one model."""

    request: Request
    request_hash: str
    judge: str
    model: str
    seconds: float = 0.0
    """How long its latest attempt took."""


@dataclass
class Ledger:
    record: Callable[[CallRecord], None] = lambda _: None
    budget: Budget | None = None
    tokens: int = 0
    replies: int = 0
    reused: list[str] = field(default_factory=list)
    """Hashes of the stored replies used since this list was last emptied."""

    def replied(
        self, entry: Entry, sample: Sample, fault: Fault | None, reply: Reply, cost: float | None, *, first: bool
    ) -> None:
        """Record one completion. Where a call brought several, the first carries the call's tokens and cost."""
        usage = (reply.input_tokens, reply.cached_tokens, reply.output_tokens, cost) if first else (0, 0, 0, 0.0)
        self.tokens += (usage[0] or 0) + (usage[2] or 0)
        self.replies += first
        probabilities = orjson.dumps(sample.probabilities).decode() if sample.probabilities else None
        self._add(entry, reply.model or entry.model, fault, sample.text, probabilities, usage)

    def failed(self, entry: Entry, fault: Fault, *, free: bool) -> float | None:
        """Record a call that brought no reply, and give its cost."""
        unknown = fault.kind in _MAYBE_BILLED
        cost = None if unknown and not free else 0.0
        self._add(entry, entry.model, fault, None, None, (None, None, None, cost) if unknown else (0, 0, 0, cost))
        return cost

    def _add(
        self,
        entry: Entry,
        model: str,
        fault: Fault | None,
        text: str | None,
        probabilities: str | None,
        usage: tuple[int | None, int | None, int | None, float | None],
    ) -> None:
        request = entry.request
        about = (entry.request_hash, request.case_id, entry.judge, request.trial, model, entry.model)
        outcome = (fault.kind if fault else "ok", text, probabilities, fault.message if fault else None)
        self.record(CallRecord(*about, *outcome, *usage, entry.seconds, int(time.time() * 1e6)))
