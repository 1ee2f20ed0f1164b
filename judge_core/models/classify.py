"""From a provider's error to what should be done about it."""

import re
from collections.abc import Mapping
from typing import Any

import orjson

from judge_core.models.limits import retry_after
from judge_core.models.protocol import Fault, Remedy

LONGEST_WAIT = 120.0
"""A refusal that asks for more seconds than this is not a per-minute limit."""

_BILLING = (
    r"insufficient_quota|credit_balance_exhausted|spend_limit|usage_limit_exceeded"
    r"|credit balance is too low|specified (workspace )?API usage limits|insufficient credits|key limit exceeded"
)
_DAILY = r"\([RT]PD\)|per[ -]?day"
_GONE = r"model_not_found|model_decommissioned|DeploymentNotFound|not a valid model"
_TOO_LONG = (
    r"context_length_exceeded|exceed_context_size_error|maximum context length|prompt is too long"
    r"|input token count.*exceeds|reduce the length of the messages"
)


class Rejected(Fault):
    """A 4xx with no known meaning. The back end may find a parameter to blame."""

    def __init__(self, message: str, param: str | None) -> None:
        super().__init__("rejected", Remedy.NEXT_MODEL, message)
        self.param = param


def classify(status: int, headers: Mapping[str, str], body: str) -> Fault:
    """The fault for an error response. A 200 that holds an error takes its status from the error's code."""
    error = _error_in(body)
    if status < 300:
        status = error["code"] if isinstance(error.get("code"), int) else 502
    generation = str(error.pop("failed_generation", ""))  # the model's words, which must not be read as the server's
    message = f"HTTP {status}: {' '.join(str(error.get('message') or body).split())[:400]}"
    signals = orjson.dumps(error).decode() if error else body
    wait = retry_after(headers, signals)

    def says(pattern: str) -> bool:
        return re.search(pattern, signals, re.IGNORECASE) is not None

    def fault(kind: str, remedy: Remedy) -> Fault:
        return Fault(kind, remedy, message, retry_after=wait, headers=headers)

    long_wait = wait is not None and wait > LONGEST_WAIT
    if status >= 500 or status in (408, 409, 498):
        return fault("unavailable", Remedy.RETIRE) if long_wait else fault("server_error", Remedy.RETRY)
    if error.get("code") == "json_validate_failed":
        return fault("truncated" if generation.startswith("max completion tokens") else "unreadable", Remedy.ASK_AGAIN)
    if status == 413 or says("request too large") or says(_TOO_LONG):
        return fault("too_long", Remedy.NEXT_MODEL)
    if says(r"content_filter|content_policy_violation") or (status == 403 and says("moderation|flagged")):
        return fault("content_filter", Remedy.GIVE_UP)
    if says(_BILLING) or (status == 402 and wait is None):
        return fault("out_of_credit", Remedy.RETIRE)
    if status in (402, 429):
        return fault("quota_spent", Remedy.RETIRE) if long_wait or says(_DAILY) else fault("rate_limited", Remedy.WAIT)
    if status == 404 or says(_GONE):
        return fault("model_gone", Remedy.RETIRE)
    if status == 403:
        return fault("forbidden", Remedy.ABORT)
    if status == 401 or says(r"API_KEY_INVALID|api key not valid|pass a valid api key"):
        return fault("key_rejected", Remedy.ABORT)
    if status < 400:
        return Fault(
            "redirected", Remedy.ABORT, f"HTTP {status}: the endpoint redirects. Set base_url to where it leads"
        )
    return Rejected(message, str(error["param"]) if error.get("param") else None)


def _error_in(body: str) -> dict[str, Any]:
    try:
        found = orjson.loads(body)
    except orjson.JSONDecodeError:
        return {}
    found = found[0] if isinstance(found, list) and found else found  # Gemini wraps it in an array
    found = found.get("error", found) if isinstance(found, dict) else found
    return found if isinstance(found, dict) else {"message": found}
