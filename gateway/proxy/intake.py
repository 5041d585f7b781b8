"""Reads request bodies, within limits on their size, their pace and the memory that all of them take."""

import asyncio
from time import monotonic

from gateway.proxy.exchange import Exchange, Message
from gateway.proxy.refusal import Refusal
from gateway.proxy.request import body_too_large
from gateway.proxy.setup import Setup

# A body that arrives more slowly than this counts as stalled, even if it is never silent.
MIN_BYTES_A_SECOND = 1024


class Intake:
    def __init__(self) -> None:
        self._held_bytes = 0

    async def read(self, exchange: Exchange, setup: Setup, limit: int) -> bytes:
        if int(exchange.headers.get(b"content-length", b"").lstrip(b"0") or 0) > limit:
            raise body_too_large(limit)
        pieces = []
        while True:
            message = await (exchange.receive() if exchange.has_whole_body else _in_time(exchange, setup))
            if message["type"] == "http.disconnect":
                raise asyncio.CancelledError
            pieces.append(piece := message["body"])
            exchange.held_bytes += len(piece)
            self._held_bytes += len(piece)
            if exchange.held_bytes > limit:
                raise body_too_large(limit)
            if piece and setup.buffer_limit < self._held_bytes > exchange.held_bytes:
                reason = "The gateway holds too many large requests (limits.buffered_megabytes)."
                raise Refusal(503, "too_many_open_requests", reason, retry_after=1)
            if not message["more_body"]:
                return b"".join(pieces)

    def release(self, exchange: Exchange) -> None:
        self._held_bytes -= exchange.held_bytes


async def _in_time(exchange: Exchange, setup: Setup) -> Message:
    behind = monotonic() - exchange.started - exchange.held_bytes / MIN_BYTES_A_SECOND
    try:
        with exchange.within(setup.config.limits.client_timeout_seconds - max(0, behind)):
            return await exchange.receive()
    except TimeoutError:
        refusal = Refusal(408, "client_timeout", "The request's body did not arrive in time.")
        refusal.headers.append((b"connection", b"close"))
        raise refusal from None
