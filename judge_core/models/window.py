"""How many calls to keep in flight."""

import asyncio

MOST_IN_FLIGHT = 768
"""With the files that a process needs, this stays under the usual limit of 1,024 descriptors."""
_FIRST_WAIT, _FIRST_FEW = 0.5, 3


class Latency:
    """How long one kind of request takes: lately, and at best."""

    def __init__(self) -> None:
        self.recent, self.best, self._count = 0.0, float("inf"), 0

    def add(self, seconds: float) -> None:
        self._count += 1
        self.recent += (max(seconds, 1e-4) - self.recent) / min(self._count, 10)
        self.best = min(self.best, self.recent)


class Window:
    """Grows while more calls in flight do not make each slower, so it ends at a few times what the server runs at once.

    Only one task may wait at a time.
    """

    def __init__(self, ceiling: int | None, timeout: float) -> None:
        self._most, self._timeout = min(ceiling or MOST_IN_FLIGHT, MOST_IN_FLIGHT), timeout
        self.size, self.in_flight = 1.0, 0
        self.one_at_a_time, self._entered = False, 0
        self._bearable, self._overload, self._usual = float(self._most), 0.0, 0.0
        self._changed = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return self.in_flight < (1 if self.one_at_a_time else int(self.size))

    @property
    def gap(self) -> float:
        """Seconds to leave between calls while there are few, so that one refusal is heard before more are earned."""
        least = 0.005 if self._entered < 30 else 0.0  # a new connection takes longer than a quick server's reply
        return max(least, min(0.25, self._usual / self.size / 3) if self.size < 24 else 0.0)

    async def wait(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def enter(self) -> None:
        """The first call goes alone, since its reply tells the limits; but it is not waited for long."""
        if not self._entered:
            asyncio.get_running_loop().call_later(_FIRST_WAIT, self.widen_to, _FIRST_FEW)
        self._entered += 1
        self.in_flight += 1

    def leave(self) -> None:
        self.in_flight -= 1
        self._changed.set()

    def hold_at(self, size: int) -> None:
        """For a back end that is meant to queue, where latency says nothing."""
        self.size = self._bearable = self._most = min(size, self._most)
        self._timeout = float("inf")

    def widen_to(self, size: float) -> None:
        self.size = max(self.size, min(size, self._bearable))
        self._changed.set()

    def answered(self, seconds: float, company: int, latency: Latency, *, metered: bool) -> None:
        """A call that was one of `company` in flight took this long. A `metered` server limits by rate, not slots."""
        latency.add(seconds)
        self._usual = latency.best
        self._overload *= 0.9
        self._bearable = min(self._most, self._bearable + 0.1 + 1 / self._bearable)
        slots = company if metered else company * latency.best / max(seconds, latency.recent)
        depth = 4 if metered else min(4.0, max(1.5, self._timeout / 2 / latency.best))
        if not metered and latency.recent > max(self._timeout / 2, 2 * latency.best):
            self.size = max(1.0, self.size - 1)
        else:
            self.widen_to(min(self.size + 2, slots * depth))

    def overloaded(self, weight: float) -> None:
        """A 5xx or a timeout. Now and then means nothing; a run of them means that we are sending too much."""
        self._overload += weight * (1 - self._overload)
        if self._overload > 0.35:
            self._overload = 0.2
            self.size = self._bearable = max(1.0, min(self.size, self.in_flight) * 0.7)
