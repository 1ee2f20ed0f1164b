"""How many calls to keep in flight."""

import asyncio

MOST_IN_FLIGHT = 768
"""With the files that a process needs, this stays under the usual limit of 1,024 descriptors."""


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
        self.size, self.in_flight = float(min(4, self._most)), 0
        self.one_at_a_time = False
        self._bearable, self._overload = float(self._most), 0.0
        self._left = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return self.in_flight < (1 if self.one_at_a_time else int(self.size))

    async def wait(self) -> None:
        self._left.clear()
        await self._left.wait()

    def leave(self) -> None:
        self.in_flight -= 1
        self._left.set()

    def hold_at(self, size: int) -> None:
        """For a back end that is meant to queue, where latency says nothing."""
        self.size = self._bearable = self._most = min(size, self._most)
        self._timeout = float("inf")

    def widen_to(self, size: float) -> None:
        self.size = max(self.size, min(size, self._bearable))

    def answered(self, seconds: float, company: int, latency: Latency, *, metered: bool) -> None:
        """A call that was one of `company` in flight took this long. A `metered` server limits by rate, not slots."""
        latency.add(seconds)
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
