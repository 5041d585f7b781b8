"""A connection to an upstream: aiohttp's protocol, with a way to act on bytes as they arrive."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError


class Link(ResponseHandler):
    was_used = False
    # Called when the reply's body has grown, ended or failed.
    on_change: Callable[[], None] | None = None

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # Reading the body calls this again, with nothing, to resume the parser.
        if data and self.on_change:
            self.on_change()

    def connection_lost(self, exc: BaseException | None) -> None:
        # On a malformed chunk aiohttp closes the connection, but leaves the body's reader waiting.
        if isinstance(self.exception(), HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(aiohttp.ClientPayloadError())
        super().connection_lost(exc)
        if self.on_change:
            self.on_change()


def use_links(connector: aiohttp.BaseConnector) -> None:
    connector._factory = cast(Any, partial(Link, loop=asyncio.get_running_loop()))
