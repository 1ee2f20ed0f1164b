"""One model: paces a call, sends it, reads and records the reply, and tries again where that can help."""

import asyncio
import hashlib
from collections.abc import Callable
from functools import cached_property, partial

import orjson

from judge_core.hashing import content_hash
from judge_core.models.cost import Tariff
from judge_core.models.health import Health
from judge_core.models.ledger import Entry, Ledger
from judge_core.models.pacing import Pacer, Ticket
from judge_core.models.protocol import Answer, Backend, Call, Fault, Remedy, Reply, Request, Sample, Task
from judge_core.models.replies import read_reply
from judge_core.models.retry import Tries, try_again
from judge_core.models.sizing import Sizer, fixed_cap
from judge_core.models.spec import ModelSpec
from judge_core.store.cache import StoredReply

Outcomes = dict[str, Answer | Fault]
"""By request hash."""

_SAMPLE_FAULTS = {
    "truncated": (Remedy.ASK_AGAIN, "The reply was cut off by the output cap."),
    "empty_reply": (Remedy.ASK_AGAIN, "The reply has no text."),
    "too_long": (Remedy.NEXT_MODEL, "The server read only part of the prompt. Raise its context length."),
    "refused": (Remedy.GIVE_UP, "The model refused to answer."),
    "content_filter": (Remedy.GIVE_UP, "The provider's content filter stopped the reply."),
}
_LEAST_SECOND_CAP = 4096


class Endpoint:
    def __init__(
        self,
        spec: ModelSpec,
        open_backend: Callable[[ModelSpec], Backend],
        pacer: Pacer,
        health: Health,
        ledger: Ledger,
        tariff: Tariff,
    ) -> None:
        self.spec, self.health, self.tariff = spec, health, tariff
        self._open_backend, self._pacer, self._ledger = open_backend, pacer, ledger
        self._id, self._deadline = spec.id, spec.timeout if spec.is_paced else None
        self._sizers: dict[Task, Sizer] = {}
        self._task_hashes: dict[Task, str] = {}

    @cached_property
    def backend(self) -> Backend:
        return self._open_backend(self.spec)

    async def close(self) -> None:
        if "backend" in vars(self):
            await self.backend.close()

    def entry(self, request: Request, judge: str) -> Entry:
        """The request with its hash, which covers what was asked as configured, whatever is adapted later."""
        task = request.task
        if task not in self._task_hashes:
            logprobs = task.wants_probabilities and self.spec.writes_text
            asked = [task.instructions, orjson.dumps(task.schema).decode(), task.params, logprobs]
            self._task_hashes[task] = content_hash([self.spec.address, self.spec.identity(), asked])
        text = f"{self._task_hashes[task]} {request.trial} {request.case_id if task.unique else ''}\0{request.prompt}"
        return Entry(request, hashlib.sha256(text.encode()).hexdigest()[:32], judge, self._id)

    def reuse(self, entry: Entry, stored: StoredReply) -> Answer | None:
        try:
            value = read_reply(stored.reply, entry.request)
        except Fault:
            return None
        self.health.proven = True
        self._ledger.reused.append(entry.request_hash)
        probabilities = orjson.loads(stored.probabilities) if stored.probabilities else None
        return Answer(value, probabilities, stored.model, self._id)

    async def ask(self, entries: list[Entry], outcomes: Outcomes) -> None:
        """Settle these trials of one request, in as few calls as the model allows."""
        while entries := [entry for entry in entries if entry.request_hash not in outcomes]:
            asked, tries = entries[: self.backend.max_samples], Tries()
            try:
                try:
                    await self._attempt(asked, tries, outcomes)
                except Fault as first:
                    await try_again(partial(self._attempt, asked, tries, outcomes), tries, first)
            except Fault as fault:
                for entry in self._unsettled(asked, outcomes):
                    outcomes[entry.request_hash] = fault.with_traceback(None)

    def _unsettled(self, asked: list[Entry], outcomes: Outcomes) -> list[Entry]:
        return [entry for entry in asked if entry.request_hash not in outcomes][: self.backend.max_samples]

    async def _attempt(self, asked: list[Entry], tries: Tries, outcomes: Outcomes) -> None:
        self.health.check()
        asked = self._unsettled(asked, outcomes)
        request, budget = asked[0].request, self._ledger.budget
        if (sizer := self._sizers.get(request.task)) is None:
            sizer = self._sizers[request.task] = Sizer(request.task, {**self.spec.params, **request.task.params})
        size = sizer.bytes_of(request)
        call = Call(request, 0, len(asked), again=bool(tries.faults.get(Remedy.ASK_AGAIN)))

        def tokens() -> tuple[float, float]:
            """Sized at the head of the queue, with all that has been learned while it waited."""
            self.health.check()
            call.output_cap = self._output_cap(sizer, size, call.samples, tries)
            prompt, cap = sizer.input_tokens(size), call.output_cap * call.samples
            return prompt + cap, prompt + sizer.usual_output * call.samples

        ticket = await self._pacer.admit(tokens)
        most, cost = 0.0, None
        try:
            if budget:
                most = await budget.reserve(
                    self.tariff.most(sizer.most_input_tokens(size), call.output_cap * call.samples)
                )
            reply = await self._send(call, asked[0])
            cost = self.tariff.cost_of(reply)
        except Fault as fault:
            if fault.kind == "forbidden" and self.health.blames_the_case():
                fault.remedy = Remedy.NEXT_MODEL
            if fault.remedy is not Remedy.DEFER:
                cost = self._ledger.failed(asked[0], fault, free=self.tariff.cost(None, None) == 0)
                self._note(fault, ticket, tries)
            raise
        finally:
            self._pacer.window.leave()
            if budget and most:
                budget.settle(most, cost)
        self.health.answered()
        sizer.learn(size, reply)
        used = reply.input_tokens + reply.output_tokens if reply.input_tokens and reply.output_tokens else None
        self._pacer.answered(ticket, reply.headers, used, sizer.latency)
        self._settle(asked, reply, cost, tries, outcomes)

    async def _send(self, call: Call, entry: Entry) -> Reply:
        clock = asyncio.get_running_loop().time
        start = clock()
        try:
            async with asyncio.timeout(self._deadline):
                return await self.backend.send(call)
        except TimeoutError:
            raise Fault("timeout", Remedy.RETRY, f"No reply within the timeout of {self._deadline:g} s.") from None
        finally:
            entry.seconds = clock() - start

    def _output_cap(self, sizer: Sizer, size: int, samples: int, tries: Tries) -> int:
        cap = sizer.output_cap(size)
        if tries.faults.get("truncated") and not sizer.fixed_cap:
            cap = max(4 * cap, _LEAST_SECOND_CAP)
        # A request that asks for more than a whole minute's tokens is refused for good.
        room = ((self._pacer.token_limit or 1e12) - 1.2 * sizer.input_tokens(size)) / samples
        return int(min(cap, max(room, 256)))

    def _settle(self, asked: list[Entry], reply: Reply, cost: float | None, tries: Tries, outcomes: Outcomes) -> None:
        """Record each completion and keep the valid ones. Raises the fault of one that is not."""
        failed, task = None, asked[0].request.task
        for entry, sample in zip(asked, reply.samples, strict=False):
            entry.seconds, fault = asked[0].seconds, None
            if sample.error == "truncated" and task.schema is None and fixed_cap(self.spec.params):
                sample.error = None  # the cap is part of the system under test, so this is its output
            try:
                value = _read(sample, entry.request)
                outcomes[entry.request_hash] = Answer(value, sample.probabilities, reply.model or self._id, self._id)
            except Fault as problem:
                failed = fault = problem
            self._ledger.replied(entry, sample, fault, reply, cost, first=entry is asked[0])
        if failed:
            tries.count(failed)
            raise failed

    def _note(self, fault: Fault, ticket: Ticket, tries: Tries) -> None:
        """Tell those who should learn from a failed call. An outage's failures are not held against the case."""
        if fault.remedy is Remedy.WAIT:
            self._pacer.refused(ticket, fault)
            self.health.throttled(fault)
        elif fault.remedy in (Remedy.RETIRE, Remedy.ABORT):
            self.health.retire(fault)
        elif fault.kind == "rejected":
            self.health.rejected(fault)
        elif fault.remedy is Remedy.RETRY:
            self._pacer.window.overloaded(0.2 if fault.kind == "timeout" else 0.1)
            self.health.failed(fault, ticket.at, new_case=not tries.faults, has_fallback=bool(self.spec.fallback))
            if self.health.in_outage:
                return
        tries.count(fault)


def _read(sample: Sample, request: Request) -> object:
    if sample.error:
        raise Fault(sample.error, *_SAMPLE_FAULTS[sample.error])
    return read_reply(sample.text or "", request)
