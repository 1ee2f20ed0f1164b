"""The engine against a modelled server on a virtual clock, so that minutes of pacing take milliseconds."""

import asyncio
import math
import random
import selectors
from collections import Counter
from dataclasses import dataclass, field

import orjson

from judge_core.models.classify import classify
from judge_core.models.engine import Engine, Tally
from judge_core.models.protocol import Reply, Request, Sample, Task
from judge_core.models.spec import ModelSpec

TASK = Task("Judge it.", {"type": "object"}, lambda reply: reply["ok"], 400)
NETWORK = 0.002


class _JumpingSelector(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "everything is waiting, and nothing will happen"
        self.now += max(timeout, 1e-6)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_JumpingSelector())

    def time(self):
        return self._selector.now


def now():
    return asyncio.get_running_loop().time()


class Allowance:
    def __init__(self, per_minute, burst):
        self.limit, self.rate = per_minute, per_minute / 60
        self.size = max(1, self.rate * burst)
        self.used, self.at = 0.0, None

    def shortfall(self, need, others):
        """Seconds until `need` is free, while another program takes the share `others`."""
        self.used = max(0, self.used - (now() - (self.at or now())) * self.rate * (1 - others))
        self.at = now()
        return max(0, self.used + min(need, self.size) - self.size) / self.rate

    def headers(self, unit, claimed_burst=None):
        remaining = max(0, int((self.rate * claimed_burst if claimed_burst else self.size) - self.used))
        values = {"limit": self.limit, "remaining": remaining, "reset": f"{self.used / self.rate:.2f}s"}
        return {f"x-ratelimit-{name}-{unit}": str(value) for name, value in values.items()}


@dataclass
class Server:
    rpm: int = 0
    tpm: int = 0
    burst: float = 2
    headers: tuple = ("requests", "tokens")
    names_limit: bool = False
    retry_after: bool = True
    charges_cap: bool = False
    latency: float = 0.3
    slots: int = 10**6
    others: float = 0
    random_refusals: float = 0
    claims_burst: float | None = None
    failing: object = None
    seed: int = 0
    max_samples = 1
    counts: Counter = field(default_factory=Counter)
    admitted: list = field(default_factory=list)

    def __post_init__(self):
        limits = {"requests": self.rpm, "tokens": self.tpm}
        self.allowances = {unit: Allowance(limit, self.burst) for unit, limit in limits.items() if limit}
        self.random, self.busy = random.Random(self.seed), asyncio.Semaphore(self.slots)

    async def send(self, call):
        await asyncio.sleep(NETWORK)
        self.counts["sent"] += 1
        if self.failing and (status := self.failing(now() - 1000)):
            raise classify(status, {}, "")
        prompt, written = len(call.request.prompt) // 4, self.random.randint(60, 140)
        cost = max(prompt + written, call.output_cap) if self.charges_cap else prompt + written
        needs = {"requests": 1, "tokens": cost if self.charges_cap else prompt + call.output_cap}
        wait, unit = max(
            ((it.shortfall(needs[u], self.others), u) for u, it in self.allowances.items()), default=(0, "")
        )
        refused = wait > 1e-9 or self.random.random() < self.random_refusals
        for name, allowance in self.allowances.items():
            if not refused:
                allowance.used += cost if name == "tokens" else 1
            elif name == "requests":
                allowance.used = min(allowance.size, allowance.used + 1)
        headers = {}
        for name in self.allowances.keys() & self.headers:
            headers |= self.allowances[name].headers(name, self.claims_burst)
        if refused:
            self.counts["refused"] += 1
            headers |= {"retry-after": str(math.ceil(wait) or 1)} if self.retry_after else {}
            message = f"({unit[0].upper()}PM): Limit {self.allowances[unit].limit}" if self.names_limit else "Slow down"
            await asyncio.sleep(NETWORK)
            raise classify(429, headers, orjson.dumps({"error": {"message": message}}).decode())
        self.admitted.append(now())
        self.counts.update(requests=1, tokens=prompt + written, in_flight=1)
        self.counts["peak"] = max(self.counts["peak"], self.counts["in_flight"])
        try:
            async with self.busy:
                await asyncio.sleep(self.latency * self.random.lognormvariate(-0.045, 0.3))
        except asyncio.CancelledError:
            self.counts["timeouts"] += 1
            raise
        finally:
            self.counts["in_flight"] -= 1
        return Reply([Sample('{"ok": true}')], input_tokens=prompt, output_tokens=written, headers=headers)

    async def close(self):
        pass


@dataclass
class Result:
    server: Server
    answers: list
    seconds: float
    halted: Exception | None

    @property
    def used(self):
        """The share of the binding quota that was used, counting what could be saved up."""
        server = self.server
        offered = {u: it.size + it.rate * (1 - server.others) * self.seconds for u, it in server.allowances.items()}
        return max(server.counts[unit] / amount for unit, amount in offered.items())

    @property
    def refused(self):
        return self.server.counts["refused"] / self.server.counts["sent"]

    @property
    def errors(self):
        return Counter(answer.error for answer in self.answers if answer.error)


def simulate(server, cases, *, programs=1, words=400, fallback=None, **model):
    """`programs` engines that know nothing of each other share the cases and the server."""

    async def main():
        specs = {"a": ModelSpec(model="a", base_url="http://127.0.0.1/v1", fallback=["b"] if fallback else [], **model)}
        specs["b"] = ModelSpec(model="b", base_url="http://127.0.0.1/v1")
        engines = [Engine(specs, backends=lambda spec: server if spec.id == "a" else fallback) for _ in range(programs)]
        sizes = random.Random(1)
        requests = [
            Request(TASK, str(at), f"{at} " + "abc " * sizes.randint(words // 2, words * 3 // 2), {})
            for at in range(cases)
        ]
        start = now()
        parts = await asyncio.gather(
            *(it.ask("a", requests[at::programs], "j", Tally()) for at, it in enumerate(engines))
        )
        return Result(server, [answer for part in parts for answer in part], now() - start, engines[0].halted)

    random.seed(server.seed)
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main())
