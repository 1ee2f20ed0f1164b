"""Sending through Apprise. A URL is a secret, so neither it nor anything that Apprise says is passed on."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from judge_core.actions.digest import Digest
from judge_core.errors import UsageError

_TIMEOUT_SECONDS = 60
# At the debug level these log the path of each request, which is where a webhook's token is.
_LOGGERS = ("apprise", "urllib3.connectionpool", "urllib3.connection", "urllib3.poolmanager", "urllib3.util.retry")


class NotDelivered(Exception):
    """Its message is safe to show and to store."""


def url_in(variable: str) -> str:
    url = os.environ.get(variable, "").strip().strip("\"'")
    if not url:
        raise UsageError(f"Set the environment variable {variable} to the URL to notify.")
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*://\S", url):
        raise UsageError(f"{variable} holds no URL. Give it one such as slack://..., mailto://... or https://...")
    return url


def send(variable: str, digest: Digest, about_to_send: Callable[[], None]) -> None:
    """Raises NotDelivered. `about_to_send` is called once all the slow preparation is over."""
    import apprise

    url = url_in(variable)
    with _silenced():
        services = apprise.Apprise(asset=apprise.AppriseAsset(app_id="nightjudge", app_desc="nightjudge"))
        # Apprise knows the web addresses of Slack, Discord and Teams. Any other is a plain webhook.
        understood = services.add(url) or (not services and services.add(re.sub(r"^http(?=s?://)", "json", url)))
    if not understood:
        raise NotDelivered(f"Apprise does not understand the URL in {variable}.")
    # Escaping for the service's format makes the text longer.
    body = digest.body(min(service.body_maxlen for service in services) * 4 // 5)
    about_to_send()
    with _silenced() as said:
        delivered = services.notify(body, digest.title, "warning", body_format="text", timeout=_TIMEOUT_SECONDS)
    if not delivered:
        status = re.search(r"\berror=([1-5]\d\d)\b", " ".join(said))
        raise NotDelivered(
            f"The server answered HTTP {status[1]}." if status else "The server could not be reached, or refused it."
        )


@contextmanager
def _silenced() -> Iterator[list[str]]:
    """Keeps what these libraries log from every handler, and what they raise from the caller."""
    said: list[str] = []

    def swallow(record: logging.LogRecord) -> bool:
        said.append(record.getMessage())
        return False

    names = {*_LOGGERS, *(name for name in list(logging.root.manager.loggerDict) if name.startswith("apprise."))}
    for name in names:
        logging.getLogger(name).addFilter(swallow)
    try:
        yield said
    except Exception as error:
        raise NotDelivered(f"Apprise raised {type(error).__name__}.") from None
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(swallow)
