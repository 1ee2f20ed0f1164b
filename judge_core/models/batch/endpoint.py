"""A model whose attempts are lines of batches: it goes through the results so far, and queues what is still needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from judge_core.models.batch.api import BatchApi, request_line
from judge_core.models.batch.mailbox import Mailbox, Result, Slip
from judge_core.models.chat import ChatBackend
from judge_core.models.classify import Rejected
from judge_core.models.cost import Tariff
from judge_core.models.endpoint import Endpoint, Outcomes
from judge_core.models.health import Health
from judge_core.models.http import ApiClient
from judge_core.models.ledger import Entry, Ledger
from judge_core.models.pacing import Pacer
from judge_core.models.protocol import Answer, Call, Fault, Remedy, Reply, Request, Task
from judge_core.models.retry import Tries
from judge_core.models.sizing import Sizer
from judge_core.models.spec import ModelSpec
from judge_core.store.cache import StoredReply
from judge_core.store.journal import CallRecord

DEFERRED = Fault("deferred", Remedy.DEFER, "It is waiting for a batch.")
_ROOMY_REPLY = 4096
"""An unused output cap is free in a batch, while a reply that is cut short is paid for and costs another wait."""


def _unused(_: Any) -> NoReturn:
    raise Fault("unused", Remedy.GIVE_UP, "The run no longer needed this reply when it came.")


_NO_REQUEST = Request(Task("", None, _unused, 0), "", "", {})


class BatchEndpoint(Endpoint):
    """A request's results are gone through again in every round and after a restart, but recorded only once."""

    backend: ChatBackend

    def __init__(self, spec: ModelSpec, health: Health, mailbox: Mailbox, ledger: Ledger, *, frugal: bool) -> None:
        """`frugal` keeps the output cap low, since a cost cap has to allow for all of it."""
        client = ApiClient(str(spec.base_url), spec.api_key())
        self.api, self.backend = BatchApi(client, spec.id), ChatBackend(spec, client)
        unlimited, tariff = Pacer(None, None, None, spec.timeout), Tariff(spec, batch=True)
        super().__init__(spec, lambda _: self.backend, unlimited, health, ledger, tariff)
        self._mailbox = mailbox
        self._least_reply = 0 if frugal else _ROOMY_REPLY

    def reuse(self, entry: Entry, stored: StoredReply) -> Answer | None:
        """What the run has paid a batch for counts as its own call, not as a cache hit."""
        return None if self._mailbox.was_sent(entry.request_hash) else super().reuse(entry, stored)

    async def ask(self, entries: list[Entry], outcomes: Outcomes) -> None:
        tries: dict[str, Tries] = {}
        ended: dict[str, Fault | None] = {}
        for result in self._mailbox.history([entry.request_hash for entry in entries]):
            hashes = result.slip.hashes
            so_far = Tries(tries.get(hashes[0], Tries()).faults.copy())
            fault = self._take(result, entries[0].request, so_far, outcomes)
            tries |= dict.fromkeys(hashes, so_far)
            ended |= dict.fromkeys(hashes, None if fault and so_far.allows(fault) else fault)
        for request_hash, fault in ended.items():
            if fault:
                outcomes.setdefault(request_hash, fault)
        while asked := self._unsettled(entries, outcomes):
            fault = self._queue(asked, tries.get(asked[0].request_hash, Tries()))
            outcomes |= {entry.request_hash: fault for entry in asked}

    def cost_of(self, result: Result) -> float:
        """What a result counts for against the cost cap, before any judge has read it."""
        try:
            cost = self.tariff.cost_of(self._reply(result, _NO_REQUEST))
        except Fault as fault:
            cost = Ledger().failed(Entry(_NO_REQUEST, "", "", ""), fault, free=False)
        else:
            self.health.proven = True
        return result.slip.most if cost is None else cost

    def record_unused(self, result: Result) -> None:
        self._take(result, _NO_REQUEST, Tries(), {})

    def _take(self, result: Result, request: Request, tries: Tries, outcomes: Outcomes) -> Fault | None:
        """Read and record one result. Gives the fault of the trials that it leaves unanswered."""
        if result.line is None:
            return DEFERRED
        slip = result.slip
        asked = [
            Entry(replace(request, case_id=slip.case_id, trial=trial), request_hash, slip.judge, self._id)
            for request_hash, trial in zip(slip.hashes, slip.trials, strict=True)
        ]
        with self._recording_once(result.stamp):
            try:
                reply = self._reply(result, request)
            except Fault as raised:
                fault = self.backend.adapted(raised, slip.outline) if isinstance(raised, Rejected) else raised
                self._failed(asked[0], fault)
                tries.count(fault)
                return fault.with_traceback(None)
            try:
                self._settle(asked, reply, self.tariff.cost_of(reply), tries, outcomes)
            except Fault as fault:
                return fault.with_traceback(None)
        return None

    def _reply(self, result: Result, request: Request) -> Reply:
        completion = self.api.completion_in(result.line or b"")
        return self.backend.read(completion, Call(request, 0, len(result.slip.hashes)), {})

    def _failed(self, entry: Entry, fault: Fault) -> None:
        self._ledger.failed(entry, fault, free=self.tariff.cost(None, None) == 0)
        if fault.remedy in (Remedy.RETIRE, Remedy.ABORT):
            self.health.retire(fault)
        elif fault.kind == "rejected":
            self.health.rejected(fault)

    def _queue(self, asked: list[Entry], tries: Tries) -> Fault:
        """Put one request for these trials in the outbox, and say why there is no answer."""
        if self.health.retired:
            return self.health.retired
        request, samples, sizer = asked[0].request, len(asked), self._unlearned_sizer(asked[0].request.task)
        size = sizer.bytes_of(request)
        cap = self._output_cap(sizer, size, samples, tries)
        body = self.backend.body(Call(request, cap, samples, again=bool(tries.faults.get(Remedy.ASK_AGAIN))))
        slip = Slip(
            hashes=[entry.request_hash for entry in asked],
            trials=[entry.request.trial for entry in asked],
            case_id=request.case_id,
            judge=asked[0].judge,
            outline=self.backend.outline(body),
            most=self.tariff.most(sizer.most_input_tokens(size), cap * samples),
        )
        self._mailbox.post(self.spec.quota, slip, request_line(slip.hashes[0], body))
        return DEFERRED

    def _unlearned_sizer(self, task: Task) -> Sizer:
        if task not in self._sizers:
            roomy = replace(task, reply_tokens=max(task.reply_tokens, self._least_reply))
            self._sizers[task] = Sizer(roomy, {**self.spec.params, **task.params})
        return self._sizers[task]

    @contextmanager
    def _recording_once(self, stamp: int) -> Iterator[None]:
        """A row is known again by its request and its batch's stamp. It has no latency."""
        record = self._ledger.record

        def once(call: CallRecord) -> None:
            if self._mailbox.mark_recorded(call.request_hash, stamp):
                record(call._replace(called_at=stamp, latency=None))

        self._ledger.record = once
        try:
            yield
        finally:
            self._ledger.record = record
