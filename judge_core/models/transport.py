"""The HTTP client that the OpenAI SDK is given for model calls."""

import urllib.request
from functools import cache, cached_property
from typing import Any

import aiohttp
import httpx2

CONNECT_SECONDS = 15
_parsed = cache(httpx2.URL)


class DirectClient(httpx2.AsyncClient):
    """Hands the SDK's request straight to aiohttp.

    The SDK's own aiohttp client first passes it through httpx's layers for cookies, redirects, authentication flows
    and streaming. A model call uses none of them, and they take a quarter of its CPU.
    """

    def __init__(self, base_url: str) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport())
        self._address = httpx2.URL(base_url)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        address, proxies = self._address, urllib.request.getproxies()
        direct = urllib.request.proxy_bypass(address.host)
        proxy = None if direct else proxies.get(address.scheme) or proxies.get("all")
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=address.scheme != "https" or httpx2.create_ssl_context()),
            proxy=proxy if not proxy or "://" in proxy else f"http://{proxy}",
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        )

    def build_request(self, method: str, url: httpx2.URL | str, **given: Any) -> httpx2.Request:
        sent = {"url": url, "headers": given["headers"], "params": given["params"], "data": given["content"]}
        return httpx2.Request(method, _parsed(url), stream=httpx2.ByteStream(b""), extensions=sent)

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        async with self._session.request(request.method, **request.extensions, allow_redirects=False) as response:
            # aiohttp has already undone any compression.
            headers = [(name, value) for name, value in response.raw_headers if name.lower() != b"content-encoding"]
            return httpx2.Response(response.status, headers=headers, content=await response.read(), request=request)

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()
