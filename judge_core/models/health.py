"""Whether a model is worth asking, decided once for all its cases."""

import asyncio
import logging

from judge_core.models.pacing import Pacer
from judge_core.models.protocol import Fault, Remedy

log = logging.getLogger(__name__)

FAILURES_TO_SUSPECT = 8
PATIENCE = 60.0
"""Seconds of outage to sit through for a model that has answered and has no fallback."""
SHORT_PATIENCE = 5.0
COOL_OFF = 30.0
LONGEST_THROTTLE = 300.0
"""Seconds of nothing but 429s after which the limit is clearly not a per-minute one."""


class Health:
    """Healthy; or in an outage, when one call at a time tests it; or down for a while; or retired for the run."""

    def __init__(self, name: str, pacer: Pacer) -> None:
        self.name, self._pacer = name, pacer
        self.retired: Fault | None = None
        self.proven = False
        """It has answered, in this run or in one that the cache remembers."""
        self._now = asyncio.get_running_loop().time
        self._answered, self._failures, self._rejections, self._probes = False, 0, 0, 0
        self._failing_since = self._outage_since = self._throttled_since = self._down_until = 0.0
        self._down: Fault | None = None
        self._cool_off = COOL_OFF

    @property
    def in_outage(self) -> bool:
        return self._pacer.window.one_at_a_time

    def check(self) -> None:
        """Raise the reason if the model should not be asked now."""
        fault = self.retired or (self._down if self._down and self._now() < self._down_until else None)
        if fault:
            raise Fault(fault.kind, fault.remedy, fault.message)

    def answered(self) -> None:
        if self._down:
            log.warning("%s is answering again.", self.name)
        self.proven = self._answered = True
        self._failures = self._probes = self._rejections = 0
        self._throttled_since, self._down, self._cool_off = 0.0, None, COOL_OFF
        self._pacer.window.one_at_a_time = False

    def retire(self, fault: Fault) -> None:
        if not self.retired:
            self.retired = fault
            if fault.remedy is Remedy.RETIRE:
                log.warning("%s is out for this run. %s", self.name, fault.message)

    def throttled(self, fault: Fault) -> None:
        self._throttled_since = self._throttled_since or self._now()
        if self._now() - self._throttled_since > LONGEST_THROTTLE:
            self.retire(Fault("quota_spent", Remedy.RETIRE, f"It has refused every call for minutes. {fault.message}"))

    def rejected(self, fault: Fault) -> None:
        """One 400 is about its case. Nothing but 400s is about the configuration."""
        self._rejections += 1
        if not self.proven and self._rejections >= FAILURES_TO_SUSPECT:
            self.retire(Fault(fault.kind, Remedy.RETIRE, fault.message))

    def blames_the_case(self) -> bool:
        """Whether a 403 is a firewall that dislikes one case's text, rather than the key."""
        self._rejections += 1
        return self.proven and self._rejections < FAILURES_TO_SUSPECT

    def failed(self, fault: Fault, sent_at: float, *, new_case: bool, has_fallback: bool) -> None:
        """A 5xx, timeout or lost connection. A few cases that always fail say nothing about the model."""
        now = self._now()
        if not self.in_outage:
            self._failing_since = self._failing_since if self._failures else sent_at
            self._failures += new_case or fault.kind == "unreachable"
            if self._failures >= (4 if now - self._failing_since > PATIENCE else FAILURES_TO_SUSPECT):
                self._pacer.window.one_at_a_time, self._outage_since = True, now
        elif sent_at >= self._outage_since and now >= self._down_until:
            if now - self._outage_since < (PATIENCE if self._answered and not has_fallback else SHORT_PATIENCE):
                self._pacer.pause(min(8, 0.25 * 2**self._probes))
                self._probes += 1
            else:
                log.warning("%s keeps failing. %s", self.name, fault.message)
                self._down = Fault(
                    fault.kind if fault.kind == "unreachable" else "unavailable", Remedy.RETIRE, fault.message
                )
                self._down_until, self._cool_off = now + self._cool_off, self._cool_off * 2
