"""When to try a call again. tenacity alone retries; the SDK's own retries are off."""

import random
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import tenacity

from judge_core.models.protocol import Fault, Remedy

_ATTEMPTS = {Remedy.RETRY: 5, Remedy.ASK_AGAIN: 3, Remedy.RESEND: 12}
_ATTEMPTS_BY_KIND = {"timeout": 3, "truncated": 2}
_FIRST_BACKOFF = 0.5


@dataclass(slots=True)
class Tries:
    """What has gone wrong so far with one case on one model."""

    faults: Counter[Remedy | str] = field(default_factory=Counter)

    def count(self, fault: Fault) -> None:
        self.faults[fault.kind if fault.kind in _ATTEMPTS_BY_KIND else fault.remedy] += 1

    def allows(self, fault: BaseException) -> bool:
        if not isinstance(fault, Fault):
            return False
        if fault.kind in _ATTEMPTS_BY_KIND:
            return self.faults[fault.kind] < _ATTEMPTS_BY_KIND[fault.kind]
        return fault.remedy is Remedy.WAIT or self.faults[fault.remedy] < _ATTEMPTS.get(fault.remedy, 0)

    def backoff(self, fault: BaseException) -> float:
        """Only the server's trouble needs a wait here: the pacer does the waiting for a 429."""
        if not isinstance(fault, Fault) or fault.remedy is not Remedy.RETRY or fault.kind == "timeout":
            return 0
        return fault.retry_after or _FIRST_BACKOFF * 2.0 ** (self.faults[Remedy.RETRY] - 1) * random.uniform(0.5, 1.5)


async def try_again(attempt: Callable[[], Awaitable[None]], tries: Tries, first: Fault) -> None:
    """Go on from a failed first attempt until one succeeds, or raise the last fault.

    The first attempt is the caller's, since setting tenacity up costs a tenth of a call that needs no retry.
    """
    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(tries.allows), wait=tenacity.wait_exception(tries.backoff), reraise=True
    )
    async for turn in retrying:
        with turn:
            if turn.retry_state.attempt_number == 1:
                raise first
            await attempt()
