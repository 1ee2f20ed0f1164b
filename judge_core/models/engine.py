"""The models of a run behind one method: the cache first, then each model of the fallback chain in turn."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from judge_core.errors import RunStopped, UsageError
from judge_core.models.backends import open_backend
from judge_core.models.cost import Tariff
from judge_core.models.endpoint import Endpoint, Outcomes
from judge_core.models.health import Health
from judge_core.models.ledger import Entry, Ledger
from judge_core.models.pacing import Pacer
from judge_core.models.protocol import Answer, Backend, Fault, Remedy, Request
from judge_core.models.spec import ModelSpec, fallback_chain
from judge_core.models.window import MOST_IN_FLIGHT
from judge_core.store.cache import ReplyCache, StoredReply

log = logging.getLogger(__name__)

_FALLS_BACK = {Remedy.RETRY, Remedy.NEXT_MODEL, Remedy.RETIRE}
_ADVICE = {
    "key_rejected": "Check the key in {spec.api_key_env}.",
    "forbidden": "Check that the key in {spec.api_key_env} may use this model.",
    "model_gone": "Check the model's id and base_url, or give it a fallback.",
    "rejected": "It refuses every request. Check the model's params.",
    "unreachable": "Check that {spec.base_url} is right and running.",
}


@dataclass
class Tally:
    """How far some requests have got."""

    asked: int = 0
    begun: int = 0
    answered: int = 0
    failed: set[str] = field(default_factory=set)
    """Ids of the cases that have had a failure."""


class Engine:
    """Must be made and used on one event loop."""

    def __init__(
        self,
        specs: Mapping[str, ModelSpec],
        cache: ReplyCache | None = None,
        ledger: Ledger | None = None,
        backends: Callable[[ModelSpec], Backend] = open_backend,
    ) -> None:
        self.cache, self.ledger = cache, ledger or Ledger()
        self.halted: Exception | None = None
        """Why the run must stop. From then on nothing is sent, and calls in flight are left to finish."""
        self.pacers: dict[str, Pacer] = {}
        self.health: dict[str, Health] = {}
        self.endpoints: dict[str, Endpoint] = {}
        self._specs, self._said = specs, set[str]()
        for name, spec in specs.items():
            if spec.quota not in self.pacers:
                self.pacers[spec.quota] = Pacer.for_models([it for it in specs.values() if it.quota == spec.quota])
                self.health[spec.quota] = Health(spec.id, self.pacers[spec.quota])
            shared = (self.pacers[spec.quota], self.health[spec.quota], self.ledger)
            self.endpoints[name] = Endpoint(spec, backends, *shared, Tariff(spec))

    async def ask(self, model: str, requests: Sequence[Request], judge: str, tally: Tally) -> list[Answer]:
        """An answer to each request, in order. A failure is an answer with an error."""
        chain = [_Stage(self, self.endpoints[name], requests, judge) for name in fallback_chain(model, self._specs)]
        answers: dict[int, Answer] = {}
        tally.asked += len(requests)
        missing = await chain[0].from_cache(range(len(requests)), answers)
        tally.begun += len(answers)
        tally.answered += len(answers)
        jobs, twins = chain[0].jobs(missing)
        queue = iter(jobs)
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(len(jobs), MOST_IN_FLIGHT)):
                workers.create_task(self._work(queue, chain, answers, tally))
        tally.begun += len(twins)
        tally.answered += len(twins)
        return [answers[twins.get(index, index)] for index in range(len(requests))]

    async def drain(self) -> None:
        """Wait for the calls in flight, which are paid for. Each has its own deadline."""
        while any(pacer.window.in_flight for pacer in self.pacers.values()):
            await asyncio.sleep(0.01)

    def halt(self, reason: Exception) -> None:
        self.halted = self.halted or reason
        for health in self.health.values():
            health.retired = health.retired or Fault("stopped", Remedy.DEFER, "The run has stopped.")

    async def close(self) -> None:
        for endpoint in self.endpoints.values():
            await endpoint.close()

    async def _work(
        self, jobs: Iterator[list[int]], chain: list["_Stage"], answers: dict[int, Answer], tally: Tally
    ) -> None:
        for job in jobs:
            tally.begun += len(job)
            left, all_out = job, True
            for stage in chain:
                asked = left
                try:
                    left = left if stage is chain[0] else await stage.from_cache(left, answers)
                    faults = await stage.from_model(left, answers)
                except RunStopped as stop:
                    self.halt(stop)
                    faults = dict.fromkeys(left, Fault("stopped", Remedy.DEFER, str(stop)))
                if stage is not chain[0]:
                    self._say_once(f"{stage.endpoint.spec.id} is standing in for {chain[0].endpoint.spec.id}.")
                    for index in asked:
                        answers[index].fallback = True
                for index, fault in faults.items():
                    answers[index] = Answer(error=fault.kind, message=fault.message)
                    all_out &= fault.remedy is Remedy.RETIRE
                    if fault.remedy is Remedy.ABORT or (all_out and stage is chain[-1]):
                        self._ran_out(stage.endpoint.spec, fault, stage.entries[index].request)
                if not (left := [index for index, fault in faults.items() if fault.remedy in _FALLS_BACK]):
                    break
            tally.answered += len(job)
            if answers[job[0]].error:
                tally.failed.add(chain[0].entries[job[0]].request.case_id)

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning("%s", message)

    def _ran_out(self, spec: ModelSpec, fault: Fault, request: Request) -> None:
        """No model is left for a case."""
        # A run of 5xx may be a run of cases that always fail, which would stop every rerun at the same place.
        # So those become invalid rows, unless only resuming this very run could reuse what it has paid for.
        if fault.kind == "unavailable" and not (request.task.unique or (self.cache and self.cache.fresh)):
            return
        advice = _ADVICE.get(fault.kind, "").format(spec=spec)
        if fault.kind in ("key_rejected", "forbidden") and not spec.api_key_env:
            advice = "Name the key's variable with api_key_env."
        message = f"Cannot go on with the model {spec.id}. {fault.message.rstrip('.')}. {advice}".strip()
        is_setup = fault.remedy is Remedy.ABORT or fault.kind in ("model_gone", "rejected")
        self.halt(UsageError(message) if is_setup and not self.ledger.replies else RunStopped(message))


class _Stage:
    """A list of requests at one model of a chain. A fallback's hashes and cache are left alone until it is needed."""

    def __init__(self, engine: Engine, endpoint: Endpoint, requests: Sequence[Request], judge: str) -> None:
        self.endpoint, self._cache, self._requests, self._judge = endpoint, engine.cache, requests, judge
        self.entries: list[Entry] = []
        self._stored: dict[str, StoredReply] = {}
        self._loading = asyncio.Lock()

    async def from_cache(self, indexes: Sequence[int], answers: dict[int, Answer]) -> list[int]:
        """Answer what the store can, and give the rest."""
        async with self._loading:
            if indexes and not self.entries:
                self.entries = [self.endpoint.entry(request, self._judge) for request in self._requests]
                if self._cache:
                    hashes, unique = [entry.request_hash for entry in self.entries], self._requests[0].task.unique
                    self._stored = await asyncio.to_thread(self._cache.find, hashes, this_run_only=unique)
        missing = []
        for index in indexes:
            stored = self._stored.get(self.entries[index].request_hash)
            if stored and (answer := self.endpoint.reuse(self.entries[index], stored)):
                answers[index] = answer
            else:
                missing.append(index)
        return missing

    async def from_model(self, indexes: list[int], answers: dict[int, Answer]) -> dict[int, Fault]:
        """Answer what the model can, and give the faults of the rest."""
        outcomes: Outcomes = {}
        await self.endpoint.ask([self.entries[index] for index in indexes], outcomes)
        faults = {}
        for index in indexes:
            if isinstance(outcome := outcomes[self.entries[index].request_hash], Fault):
                faults[index] = outcome
            else:
                answers[index] = outcome
        return faults

    def jobs(self, indexes: list[int]) -> tuple[list[list[int]], dict[int, int]]:
        """Distinct requests, with a case's trials together; and for each repeated request, the index of its first."""
        firsts: dict[str, int] = {}
        twins = {it: first for it in indexes if (first := firsts.setdefault(self.entries[it].request_hash, it)) != it}

        def prompt(index: int) -> tuple[object, ...]:
            request = self._requests[index]
            return (request.task, request.prompt) if request.trial else (index,)

        return [list(trials) for _, trials in groupby(firsts.values(), prompt)], twins
