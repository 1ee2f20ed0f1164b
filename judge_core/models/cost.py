"""What a call costs, and the cap on a run's spending."""

import asyncio
from collections.abc import Callable
from functools import cached_property

from judge_core.errors import RunStopped
from judge_core.models.protocol import Reply
from judge_core.models.spec import ModelSpec


class Tariff:
    """A model's price, from the suite or else from genai-prices."""

    def __init__(self, spec: ModelSpec, *, batch: bool = False) -> None:
        """With `batch`, the price through the Batch API, if the model has one."""
        self._spec, self._batch = spec, batch and spec.has_batch_api
        self._published: dict[int, tuple[float, float, float, float] | None] = {}

    @cached_property
    def is_known(self) -> bool:
        return self._rates(0) is not None

    def cost(self, sent: float | None, written: float | None, cached: int = 0, cache_writes: int = 0) -> float | None:
        """Dollars, or None if the price or the usage is unknown."""
        rates = self._rates(sent or 0)
        if rates is None or not any(rates):
            return rates and 0.0
        if sent is None or written is None:
            return None
        if self._batch and self._spec.preset.batch_ignores_cache:
            cached = 0
        amounts = (max(0, sent - cached - cache_writes), written, cached, cache_writes)
        return sum(rate * amount for rate, amount in zip(rates, amounts, strict=True)) / (2 if self._batch else 1)

    def cost_of(self, reply: Reply) -> float | None:
        return self.cost(
            reply.input_tokens, reply.output_tokens, reply.cached_tokens or 0, reply.cache_write_tokens or 0
        )

    def most(self, sent: int, written: int) -> float:
        """The most that a call of this size can cost."""
        return max(self.cost(sent, written) or 0.0, self.cost(sent, written, 0, sent) or 0.0)

    def _rates(self, sent: float) -> tuple[float, float, float, float] | None:
        """Dollars for a token of input, of output, read from the prompt cache and written to it."""
        if price := self._spec.price:
            cached = price.input if price.cached_input is None else price.cached_input
            return price.input / 1e6, price.output / 1e6, cached / 1e6, price.input / 1e6
        size = max(1, int(sent) // 1000) * 1000 + 1  # some prices rise with the prompt's length, at round numbers
        if size not in self._published:
            self._published[size] = self._look_up(size)
        return self._published[size]

    def _look_up(self, size: int) -> tuple[float, float, float, float] | None:
        # The same model costs something else elsewhere, so an endpoint that we do not know has no published price.
        if (provider := self._spec.preset.prices) is None:
            return None
        from genai_prices import Usage, calc_price

        def total(**usage: int) -> float:
            return float(calc_price(Usage(input_tokens=size, **usage), self._spec.id, provider_id=provider).total_price)

        try:
            plain = total()
        except LookupError:
            return None
        written = total(output_tokens=size) - plain
        return plain / size, written / size, total(cache_read_tokens=size) / size, total(cache_write_tokens=size) / size


class Budget:
    """Sets aside the most that each call could cost before it goes, so that calls in flight cannot pass the cap."""

    def __init__(self, cap: float, allowance: Callable[[], float] | None = None) -> None:
        """`allowance` gives this worker's part of the cap, where the run has several."""
        self.spent = 0.0
        self._cap, self._allowance = cap, allowance or (lambda: cap)
        self._held: list[float] = []
        self._turn, self._settled = asyncio.Lock(), asyncio.Event()

    async def reserve(self, most: float) -> float:
        if not most:
            return 0.0
        async with self._turn:
            while self.spent + sum(self._held) + most > self._allowance():
                if not self._held:
                    raise RunStopped(f"The next call could pass the cost cap of ${self._cap:g}.")
                self._settled.clear()
                await self._settled.wait()
            self._held.append(most)
        return most

    def settle(self, most: float, cost: float | None) -> None:
        """A call whose cost is unknown, such as one that timed out, counts as the most that it could be."""
        self._held.remove(most)
        self.spent += most if cost is None else cost
        self._settled.set()
