"""Sends shadow calls, on connections of their own, and says what a failure means for the next ones."""

import os
import random
import time
from collections import Counter
from collections.abc import Mapping

import aiohttp
import msgspec
from yarl import URL

from audit.dialects.base import Body
from audit.live.records import Pause
from audit.models.backoff import backoff_seconds, is_retryable, retry_after
from audit.models.service import CallFailed
from policies.config.traffic import Upstream
from policies.upstreams import key_headers, outbound_proxy, upstream_url

MAX_REPLY_BYTES = 16 * 1024 * 1024
REFUSAL_PAUSE_SECONDS = 60
# Failures in a row that mean an outage and not one bad call.
OUTAGE_FAILURES = 3
REFUSED = (401, 403)
OVERLOADED = (429, 503, 529)


class ShadowFailed(CallFailed):
    def __init__(
        self,
        *,
        turned_away: bool = False,
        filtered: bool = False,
        retry_seconds: float | None = None,
        pause: Pause | None = None,
    ) -> None:
        super().__init__("a shadow call failed")
        # The model never ran, so the failure used no tokens and says nothing of the answer.
        self.turned_away = turned_away
        self.filtered = filtered
        self.retry_seconds = retry_seconds
        self.pause = pause


class ShadowClient:
    def __init__(self, upstreams: Mapping[str, Upstream]) -> None:
        self._upstreams = upstreams
        self._failures_in_a_row: Counter[str] = Counter()
        keep_alive = min(upstream.keep_alive_seconds for upstream in upstreams.values())
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=keep_alive),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def reaches(self, name: str) -> bool:
        return name in self._upstreams and self._upstreams[name].base_url is not None

    async def close(self) -> None:
        await self._session.close()

    async def post(self, name: str, path: str, headers: Mapping[str, str], body: Body, kind: str) -> bytes:
        """One attempt. Returns a 200 reply's content, or raises `ShadowFailed`."""
        upstream = self._upstreams[name]
        key = os.environ.get(upstream.audit_key_env or upstream.api_key_env or "", "").strip()
        try:
            async with self._session.post(
                URL(upstream_url(upstream.base_url or "", path), encoded=True),
                data=msgspec.json.encode(body),
                headers={
                    **headers,
                    **key_headers(upstream, path, key),
                    "content-type": "application/json",
                    # A cached control would hide the model's own noise.
                    "cache-control": "no-cache, no-store",
                    "x-spreadgate-shadow": kind,
                },
                timeout=aiohttp.ClientTimeout(
                    total=upstream.timeout_seconds, sock_connect=upstream.connect_timeout_seconds
                ),
                proxy=outbound_proxy(upstream.base_url or ""),
                # A redirect could take the prompt to a host that has not seen it.
                allow_redirects=False,
            ) as response:
                content = await _read(response)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            # Its message may hold the URL, and the URL a key.
            never_ran = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            raise self._trouble(name, None, turned_away=never_ran) from None
        if response.status != 200:
            raise self._rejection(name, response, content)
        self._failures_in_a_row.pop(name, None)
        return content

    def _rejection(self, name: str, response: aiohttp.ClientResponse, content: bytes) -> ShadowFailed:
        status, now = response.status, time.time()
        if status in (400, 403) and any(mark in content for mark in (b"content_filter", b"content_policy")):
            return ShadowFailed(filtered=True)
        if status in REFUSED:
            return ShadowFailed(turned_away=True, pause=Pause("refused", now + REFUSAL_PAUSE_SECONDS))
        if not is_retryable(status, response.headers):
            return ShadowFailed()
        overloaded = status in OVERLOADED
        return self._trouble(name, retry_after(response.headers, now), overloaded, overloaded=overloaded)

    def _trouble(
        self, name: str, asked_wait: float | None, turned_away: bool, overloaded: bool = False
    ) -> ShadowFailed:
        self._failures_in_a_row[name] += 1
        failures = self._failures_in_a_row[name]
        wait = asked_wait or backoff_seconds((failures - 1) // OUTAGE_FAILURES, random.random())
        strained = overloaded or asked_wait or failures >= OUTAGE_FAILURES
        pause = Pause("strain", time.time() + wait) if strained else None
        return ShadowFailed(turned_away=turned_away, retry_seconds=wait, pause=pause)


async def _read(response: aiohttp.ClientResponse) -> bytes:
    content = bytearray()
    async for piece in response.content.iter_any():
        content += piece
        if len(content) > MAX_REPLY_BYTES:
            raise ShadowFailed
    return bytes(content)
