"""Hands `/metrics`, `/api` and the dashboard to the supervisor, so that their work never holds up a proxy."""

from pathlib import Path

import aiohttp
from yarl import URL

from gateway.proxy.exchange import Exchange
from gateway.proxy.headers import KEY_HEADERS, for_client, for_upstream
from gateway.proxy.listener import ADMIN_SOCKET
from gateway.proxy.refusal import Refusal
from gateway.proxy.upstream import CALL_ERRORS, transparent_session

MAX_BODY_BYTES = 1024 * 1024
PATIENCE_SECONDS = 60


class AdminLink:
    def __init__(self, folder: Path) -> None:
        connector = aiohttp.UnixConnector(str(folder / ADMIN_SOCKET), force_close=True, limit=8)
        self._session = transparent_session(connector, timeout=aiohttp.ClientTimeout(total=PATIENCE_SECONDS))

    async def forward(self, exchange: Exchange, body: bytes) -> None:
        url = URL.build(
            scheme="http", host="admin", path=exchange.path, query_string=exchange.query, encoded=True
        )
        headers = [
            *for_upstream(exchange.header_list, KEY_HEADERS),
            ("host", exchange.header(b"host") or "admin"),
        ]
        try:
            async with self._session.request(
                exchange.method, url, headers=headers, data=body or None, allow_redirects=False
            ) as response:
                content = await response.read()
        except CALL_ERRORS:
            raise Refusal(503, "admin_unavailable", "The admin API did not answer.", retry_after=1) from None
        await exchange.answer_with(response.status, for_client(response.raw_headers, no_length=True), content)

    async def close(self) -> None:
        await self._session.close()
