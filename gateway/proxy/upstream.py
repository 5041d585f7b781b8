"""The connections to one upstream."""

import asyncio
import io
import urllib.request
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from time import monotonic
from typing import Any, NamedTuple
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from gateway.proxy.connection import MAX_HEAD_BYTES
from gateway.proxy.refusal import Refusal
from policies.access import is_loopback
from policies.config.traffic import Upstream
from policies.routing import Circuit
from policies.upstreams import key_headers, upstream_url, url_secrets

# A larger body is written in pieces, as the upstream takes them.
MAX_BYTES_AT_ONCE = 256 * 1024
# Masking anything shorter would garble ordinary words.
MIN_SECRET_LENGTH = 8
CALL_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

_reused = ContextVar("reused", default=False)


class Pool(aiohttp.TCPConnector):
    """Tells the calling task whether its connection was used before, and times new ones."""

    def __init__(self, on_connect: Callable[[float], None], **options: Any) -> None:
        # `limits.open_requests` bounds the connections, so no request ever queues for one.
        super().__init__(limit=0, **options)
        self._on_connect = on_connect
        self._known: WeakSet[object] = WeakSet()

    async def connect(self, req: Any, traces: Any, timeout: aiohttp.ClientTimeout) -> Connection:  # noqa: ASYNC109
        _reused.set(False)
        began = monotonic()
        connection = await super().connect(req, traces, timeout)
        if connection.protocol in self._known:
            _reused.set(True)
        else:
            self._known.add(connection.protocol)
            self._on_connect(monotonic() - began)
        return connection


def transparent_session(connector: aiohttp.BaseConnector, **options: Any) -> aiohttp.ClientSession:
    """A session that adds nothing to a request, changes nothing in a reply, and keeps no caller's cookies."""
    return aiohttp.ClientSession(
        connector=connector,
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_line_size=MAX_HEAD_BYTES,
        max_field_size=MAX_HEAD_BYTES,
        **options,
    )


class Address(NamedTuple):
    url: URL
    key_headers: list[tuple[str, str]]


class UpstreamClient:
    def __init__(
        self, name: str, config: Upstream, key: str | None, on_connect: Callable[[float], None]
    ) -> None:
        self.name = name
        self.config = config
        self.circuit = Circuit(config.breaker)
        self._key = key
        self._base_url = config.base_url or ""
        secrets = [secret for secret in (key, *url_secrets(self._base_url)) if secret]
        self._secrets = [secret.encode() for secret in secrets if len(secret) >= MIN_SECRET_LENGTH]
        self.takes_caller_key = not (config.local_model or key_headers(config, "", key))
        self._common_address = lru_cache(maxsize=32)(self._address)
        options = {
            "timeout": aiohttp.ClientTimeout(total=None, connect=config.connect_timeout_seconds),
            "proxy": _outbound_proxy(URL(upstream_url(self._base_url, ""), encoded=True)),
        }
        pool = Pool(on_connect, keepalive_timeout=config.keep_alive_seconds)
        self._pooled = transparent_session(pool, **options)
        self._fresh = transparent_session(Pool(on_connect, force_close=True), **options)

    async def send(
        self, method: str, path: str, headers: list[tuple[str, str]], body: bytes
    ) -> aiohttp.ClientResponse:
        """Returns once the reply's headers are in. Raises one of `CALL_ERRORS`."""
        url, keys = self._address(path) if "?" in path else self._common_address(path)
        headers = headers + keys
        try:
            return await self._pooled.request(
                method, url, headers=headers, data=_data(body), allow_redirects=False
            )
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionError) as error:
            # The upstream may close an idle connection just as we pick it. Its neighbours are as old.
            began_to_answer = not isinstance(getattr(error, "message", ""), str)
            if began_to_answer or not _reused.get():
                raise
        return await self._fresh.request(
            method, url, headers=headers, data=_data(body), allow_redirects=False
        )

    def masked(self, content: bytes) -> bytes:
        """Some upstreams quote the key or the URL in their errors. The length stays the same."""
        for secret in self._secrets:
            content = content.replace(secret, b"*" * len(secret))
        return content

    def failure(self, error: BaseException) -> Refusal:
        """aiohttp's own messages may hold the URL, so only the kind of error is told."""
        upstream = f"The upstream {self.name!r}"
        if isinstance(error, aiohttp.ClientSSLError):
            return Refusal(
                502, "upstream_tls", f"{upstream} failed the TLS handshake or its certificate check."
            )
        if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return Refusal(502, "upstream_unreachable", f"{upstream} cannot be reached.")
        if isinstance(error, TimeoutError):
            message = f"{upstream} was silent for {self.config.timeout_seconds:g} seconds (timeout_seconds)."
            return Refusal(504, "upstream_timeout", message)
        return Refusal(
            502, "upstream_broken", f"{upstream} broke off its reply, or sent one that is not HTTP."
        )

    async def close(self) -> None:
        await asyncio.gather(self._pooled.close(), self._fresh.close())

    def _address(self, path: str) -> Address:
        url = URL(upstream_url(self._base_url, path), encoded=True)
        return Address(url, list(key_headers(self.config, path, self._key).items()))


def _data(body: bytes) -> bytes | io.BytesIO | None:
    return io.BytesIO(body) if len(body) > MAX_BYTES_AT_ONCE else body or None


def _outbound_proxy(url: URL) -> str | None:
    """`HTTPS_PROXY` and its kin, read once: aiohttp would read them on a thread for every request."""
    host = url.host or ""
    if is_loopback(host) or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(url.scheme)
