"""The three sources of a rate limit: a figure that we know, the response headers, and bare refusals."""

from collections import deque
from typing import NamedTuple

from judge_core.models.bucket import Bucket
from judge_core.models.classify import LONGEST_WAIT
from judge_core.models.limits import Quota


class Ceiling:
    """A known per-minute figure, spread evenly, since providers enforce it over much less than a minute."""

    def __init__(self, per_minute: float, share: float) -> None:
        self.per_minute = per_minute
        self.bucket = Bucket(per_minute / 60, 0)
        self.set_share(share)

    def set_share(self, share: float) -> None:
        per_second = self.per_minute / 60 * share
        self.bucket.retune(per_second, per_second / 10)


class Mirror:
    """Our copy of the provider's own bucket, corrected by the headers of every reply."""

    CLOCK_SLACK = 0.015
    """Seconds by which a request may reach the provider sooner than the one before it did."""

    def __init__(self, quota: Quota, share: float, sent_since: float) -> None:
        self._share, self.per_minute, self._size = share, quota.per_minute, 0.0
        self._reserve_seconds, self._corrected, self._newest = 0.2, 0.0, -1
        self.bucket = Bucket(quota.per_minute / 60, 0)
        free = self._free_by(quota)
        self.bucket.charge(self.bucket.free - free + sent_since)

    def need(self, amount: float) -> float:
        """The amount plus a reserve, for wrong estimates and what other programs take before we hear of it."""
        reserve = self._reserve_seconds * self.bucket.per_second + amount / 5
        return amount + max(0.0, min(reserve, (self.bucket.size - amount) / 2))

    def gap(self, amount: float) -> float:
        """Seconds to leave after this request, so that saved allowance is spent ever more slowly as it runs out.

        Requests sent in a rush overtake each other, and then the headers mislead.
        """
        return amount / (4 * self.bucket.per_second + 2 * max(0.0, self.bucket.free))

    def mark(self) -> float:
        """What we believe just after sending a request, to hold against its reply's headers."""
        return self.bucket.free - self._corrected

    def correct(self, quota: Quota, number: int, mark: float) -> None:
        if number > self._newest:
            self._newest = number
            error = self._free_by(quota) - mark - self._corrected
            self._corrected += error
            self.bucket.charge(-error)

    def refused(self) -> None:
        self._reserve_seconds = min(2.0, self._reserve_seconds * 1.6)

    def set_share(self, share: float) -> None:
        self._share = share

    def _free_by(self, quota: Quota) -> float:
        """Take in the quota's rate and size, and say how much of our share it shows free."""
        per_second = quota.per_minute / 60
        used = min(quota.reset or 0.0, LONGEST_WAIT) * per_second  # past that, a refusal will say what is wrong
        if quota.per_minute != self.per_minute:
            self.per_minute, self._size = quota.per_minute, 0.0
        if quota.remaining:
            self._size = max(self._size, min(quota.per_minute, quota.remaining + used))
        if (per_second * self._share, self._size * self._share) != (self.bucket.per_second, self.bucket.size):
            self.bucket.retune(per_second * self._share, self._size * self._share)
        # `remaining` stops at zero and drops fractions; the time to reset does neither.
        by_reset = self._size - used if quota.reset is not None else quota.remaining
        free = min(max(by_reset, quota.remaining), quota.remaining + 1) if quota.remaining else min(by_reset, 1)
        return (free - per_second * self.CLOCK_SLACK) * self._share


class _Stretch(NamedTuple):
    admitted: int
    seconds: float
    early: bool


class Probe:
    """Finds a limit that nothing announces.

    The provider's bucket is empty at each refusal, so what it admitted between two refusals, over the time between
    them, is its rate. After a refusal we send just under that rate and speed up, slowly enough to be refused about
    once in sixty requests or ten seconds. What was saved at first is spent later, so the quota stays in use.
    """

    LAPSE = 500
    """Requests to send unpaced when slowing down has not made refusals rarer, so that they are not about our rate."""

    def __init__(self) -> None:
        self.bucket: Bucket | None = None
        self._rate: float | None = None
        self._stretches: deque[_Stretch] = deque(maxlen=5)
        self._first, self._since, self._span, self._lapsed_until = 0, 0.0, 6.0, 0
        self._start_rate = 1.0

    def sent(self, number: int) -> None:
        if self.bucket:
            count = max(0, number - self._first)
            if self._rate is None:
                per_second = self._start_rate + 2 * count
            else:
                per_second = self._rate * (0.9 + 0.3 * (count / self._span) ** 2)
            self.bucket.retune(per_second, 1 + per_second / 50)
            self.bucket.charge(1)

    def also_refused(self) -> None:
        """A request that was already on its way at the last refusal was refused too."""
        self._first += 1

    def refused(self, number: int, at: float) -> float | None:
        """Learn from the refusal of this request. Gives the seconds until one should be admitted, if known."""
        admitted, seconds = max(0, number - self._first), at - self._since
        self._first, self._since = number + 1, at
        if number < self._lapsed_until:
            return 0.0 if admitted else None
        if self.bucket is None:
            self._start_rate = max(1.0, admitted / 8)
        elif admitted or self._rate is not None:
            early = self._rate is not None and 0 < admitted < self._span / 2
            self._stretches.append(_Stretch(admitted, seconds, early))
            # Refused later than expected: the provider's bucket may have been overflowing, which the count misses.
            late = self._rate is not None and admitted > 1.2 * max(60, self._span)
            self._estimate(at_least=0.8 * self.bucket.per_second if late else (self._rate or 0) / 2)
        if sum(stretch.early for stretch in self._stretches) >= 3:
            self.bucket, self._rate, self._lapsed_until = None, None, number + self.LAPSE
            self._stretches.clear()
            return 0.0
        self.bucket = Bucket(self._rate or self._start_rate, 1)
        return 1 / self._rate if self._rate and admitted else None

    def _estimate(self, at_least: float) -> None:
        """The bound also keeps time in which we had nothing to send from passing for a low limit."""
        admitted, seconds = 0, 0.0
        for stretch in reversed(self._stretches):
            admitted, seconds = admitted + stretch.admitted, seconds + stretch.seconds
            if admitted >= 20:
                break
        if admitted:
            self._rate = max((admitted + 0.5) / max(seconds, 0.001), at_least)
            self._span = min(max(8, 6 * admitted), max(60, 10 * self._rate))
