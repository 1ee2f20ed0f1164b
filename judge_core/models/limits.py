"""Reading what a provider says about its rate limits."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

Unit = Literal["requests", "tokens"]
UNITS: tuple[Unit, Unit] = ("requests", "tokens")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION = r"(?:[\d.]+(?:ms|s|m|h))+"


class Quota(NamedTuple):
    per_minute: float
    remaining: float
    reset: float | None
    """Seconds until the allowance is whole again."""


def quota(headers: Mapping[str, str], unit: Unit) -> Quota | None:
    """The per-minute allowance that the headers describe, if they describe one."""
    limit = _number(headers.get(f"x-ratelimit-limit-{unit}"))
    remaining = _number(headers.get(f"x-ratelimit-remaining-{unit}"))
    if not limit or remaining is None:
        return None
    reset = seconds(headers.get(f"x-ratelimit-reset-{unit}"))
    # Groq counts requests by the day under the same names. The time that it takes to refill gives that away.
    if unit == "requests" and reset and reset * limit / max(1.0, limit - remaining) > 12 * 3600:
        return None
    return Quota(limit, remaining, reset)


def named_limit(message: str) -> tuple[Unit, float] | None:
    """The per-minute limit that a 429's message names."""
    found = re.search(r"\(([RT])PM\):? Limit ([1-9]\d*)", message)
    return (UNITS[found[1] == "T"], float(found[2])) if found else None


def retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """How long a refusal asks us to wait; None if it does not say, or says nonsense."""
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if (wait := seconds(headers.get("retry-after"))) is not None:
        return wait
    if found := re.search(rf"(?:try again in |retry in |retryDelay\W+)({_DURATION})", body):
        return seconds(found[1])
    epoch_milliseconds = _number(headers.get("x-ratelimit-reset"))
    return _from_now(epoch_milliseconds / 1000) if epoch_milliseconds else None


def seconds(text: str | None) -> float | None:
    """Seconds from a bare number, a duration such as `6m0.5s`, or an HTTP date."""
    if not text:
        return None
    try:
        if re.fullmatch(_DURATION, text):
            return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(r"([\d.]+)(ms|s|m|h)", text))
        return _from_now(parsedate_to_datetime(text).timestamp()) if "," in text else _number(text)
    except ValueError:
        return None


def _from_now(epoch: float) -> float | None:
    return wait if (wait := epoch - time.time()) > 0 else None


def _number(text: str | None) -> float | None:
    try:
        return value if text and 0 <= (value := float(text)) < math.inf else None
    except ValueError:
        return None
