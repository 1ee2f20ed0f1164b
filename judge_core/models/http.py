"""JSON over the OpenAI SDK, with every failure turned into a Fault."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import aiohttp
import httpx2
import openai
import orjson
from openai._models import FinalRequestOptions

from judge_core.models.classify import classify
from judge_core.models.protocol import Fault, Remedy
from judge_core.models.transport import CONNECT_SECONDS, DirectClient


class _OtherProvider(openai.AsyncOpenAI):
    """The SDK without the organisation, project and custom headers that it takes from OPENAI_* variables."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {"Content-Type": "application/json", "User-Agent": "nightjudge"}


class ApiClient:
    """One endpoint. It never retries, sets no deadline of its own but on connecting, and follows no redirect."""

    def __init__(self, base_url: str, api_key: str | None) -> None:
        self._address, self._key = urlsplit(base_url), api_key
        self._base = self._address._replace(query="").geturl()
        self._direct = self._open(DirectClient(base_url))

    @cached_property
    def sdk(self) -> openai.AsyncOpenAI:
        """The SDK on its usual HTTP client, for uploads and downloads."""
        return self._open(openai.DefaultAioHttpClient(follow_redirects=False))

    async def post(self, path: str, body: Mapping[str, Any]) -> tuple[dict[str, Any], Mapping[str, str]]:
        """The decoded reply and its headers."""
        try:
            # The typed methods spend more time copying and validating than the rest of a call takes.
            options = _post_to(self._base + path).model_copy(update={"content": orjson.dumps(body)})
            response = await self._direct.request(httpx2.Response, options)
        except (openai.APIError, aiohttp.ClientError) as error:
            raise self.fault(error) from None
        headers = dict(response.headers.multi_items())
        try:
            reply = orjson.loads(self.without_key(response.content.decode(errors="replace")))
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
        await self._direct.close()
        if "sdk" in vars(self):
            await self.sdk.close()

    def _open(self, http_client: httpx2.AsyncClient) -> openai.AsyncOpenAI:
        is_openai = (self._address.hostname or "").endswith(".openai.com")
        return (openai.AsyncOpenAI if is_openai else _OtherProvider)(
            base_url=self._base,
            api_key=self._key or "none",
            admin_api_key="",
            default_query=dict(parse_qsl(self._address.query)),
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            http_client=http_client,
        )

    def without_key(self, text: str) -> str:
        """Some providers quote the key back. A placeholder of a few letters would match ordinary words."""
        return text.replace(self._key, "[key]") if self._key and len(self._key) > 11 else text


@cache
def _post_to(url: str) -> FinalRequestOptions:
    return FinalRequestOptions.construct(method="post", url=url)
