"""JSON over the OpenAI SDK, with every failure turned into a Fault."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import aiohttp
import httpx2
import openai
import orjson

from judge_core.models.classify import classify
from judge_core.models.protocol import Fault, Remedy


class _OtherProvider(openai.AsyncOpenAI):
    """The SDK without the organisation, project and custom headers that it takes from OPENAI_* variables."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {"Content-Type": "application/json", "User-Agent": "nightjudge"}


class ApiClient:
    """One endpoint. It never retries, sets no deadline of its own but on connecting, and follows no redirect."""

    def __init__(self, base_url: str, api_key: str | None) -> None:
        address = urlsplit(base_url)
        self._base, self._key = address._replace(query="").geturl(), api_key
        is_openai = (address.hostname or "").endswith(".openai.com")
        self.sdk = (openai.AsyncOpenAI if is_openai else _OtherProvider)(
            base_url=self._base,
            api_key=api_key or "none",
            admin_api_key="",
            default_query=dict(parse_qsl(address.query)),
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=15),
            http_client=openai.DefaultAioHttpClient(
                follow_redirects=False, limits=httpx2.Limits(max_connections=0, keepalive_expiry=15)
            ),
        )

    async def post(self, path: str, body: Mapping[str, Any]) -> tuple[dict[str, Any], Mapping[str, str]]:
        """The decoded reply and its headers."""
        try:
            # The typed methods spend more time copying and validating than the rest of a call takes.
            response = await self.sdk.post(self._base + path, cast_to=httpx2.Response, content=orjson.dumps(body))
        except (openai.APIError, aiohttp.ClientError) as error:
            raise self.fault(error) from None
        headers = dict(response.headers.multi_items())
        try:
            reply = orjson.loads(response.content)
        except orjson.JSONDecodeError:
            reply = None
        if not isinstance(reply, dict) or reply.get("error"):
            raise classify(response.status_code, headers, self.without_key(response.text))
        return reply, headers

    def fault(self, error: Exception) -> Fault:
        """What an exception from the SDK means."""
        if isinstance(error, openai.APIStatusError):
            return classify(error.status_code, dict(error.response.headers), self.without_key(error.response.text))
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, aiohttp.ClientError):
            cause = cause.__cause__
        never_connected = isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        message = self.without_key(f"{type(cause).__name__}: {cause}")
        return Fault("unreachable" if never_connected else "connection_lost", Remedy.RETRY, message)

    async def close(self) -> None:
        await self.sdk.close()

    def without_key(self, text: str) -> str:
        """Some providers quote the key back. A placeholder of a few letters would match ordinary words."""
        return text.replace(self._key, "[key]") if self._key and len(self._key) > 5 else text
