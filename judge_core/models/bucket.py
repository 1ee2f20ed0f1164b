"""aiolimiter's leaky bucket, made adjustable."""

from aiolimiter import AsyncLimiter


class Bucket(AsyncLimiter):
    """An allowance whose rate and size can change, that takes refunds, and that can go into debt.

    Waiting and charging are separate, since a provider may need more free than it charges. A request larger than
    the bucket waits until the bucket is full. Only one task may wait at a time.
    """

    def __init__(self, per_second: float, size: float) -> None:
        super().__init__(per_second, 1)
        self.size, self._wanted = size, 0.0
        self.retune(per_second, size)

    @property
    def per_second(self) -> float:
        return self._rate_per_sec

    @property
    def free(self) -> float:
        self._leak()
        return self.size - self._level

    def has(self, amount: float) -> bool:
        return self.free >= min(amount, self.size) - 1e-9

    async def wait_for(self, amount: float) -> None:
        self._wanted = amount
        self.retune(self.per_second, self.size)
        await self.acquire(0)

    def charge(self, amount: float) -> None:
        """Take this much, or give it back if it is negative."""
        self._leak()
        self._level = max(0.0, self._level + amount)
        self._wake_next()

    def retune(self, per_second: float, size: float) -> None:
        """Change the rate and size, leaving what is free as it is."""
        self._leak()
        self._level = max(0.0, self._level + size - self.size)
        self._rate_per_sec, self.size = per_second, size
        self.max_rate = max(0.0, size - self._wanted)  # the level at which the waiter may go
        self._wake_next()
