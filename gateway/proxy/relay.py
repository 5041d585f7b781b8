"""Passes a reply to the client piece by piece, no faster than the client reads."""

import re

import aiohttp

from audit.dialects.base import Dialect
from gateway.proxy.exchange import Exchange
from gateway.proxy.headers import for_client
from gateway.proxy.refusal import Headers
from gateway.proxy.reply_copy import ReplyCopy
from gateway.proxy.upstream import CALL_ERRORS, UpstreamClient

CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
BODILESS = (204, 304)


class Relay:
    """An upstream's reply whose headers are in, and of which the client has seen nothing yet."""

    def __init__(
        self, exchange: Exchange, upstream: UpstreamClient, response: aiohttp.ClientResponse, sampled: bool
    ) -> None:
        self._exchange = exchange
        self._upstream = upstream
        self._response = response
        self._first = b""
        self.status = response.status
        self.headers = response.headers
        streamed = self.headers.get("content-type", "").lower().startswith("text/event-stream")
        self.copy = ReplyCopy(sampled, streamed, self.headers.get("content-encoding", ""))

    async def prepare(self) -> None:
        """Waits for the start of a reply that is no stream, so that a failure here can still be retried."""
        raw_headers = self._response.raw_headers
        if not 200 <= self.status < 600 or CONTROL_CHARACTER.search(
            b"".join([value for _, value in raw_headers])
        ):
            raise aiohttp.ClientPayloadError
        if not self.copy.streamed:
            self._first = await self._response.content.readany()

    async def run(self, dialect: Dialect | None, extra_headers: Headers) -> None:
        """Raises a `Refusal` if the upstream breaks off."""
        exchange, content, copy = self._exchange, self._response.content, self.copy
        is_error = self.status >= 300
        await exchange.start(self.status, self._client_headers(is_error) + extra_headers)
        if piece := self._first:
            exchange.note_first_byte()
        try:
            while True:
                copy.add(piece)
                if is_error:
                    piece = self._upstream.masked(piece)
                if content.at_eof():
                    break
                if piece:
                    await exchange.write(piece, more=True)
                with exchange.within(self._upstream.config.timeout_seconds):
                    piece = await content.readany()
                exchange.note_first_byte()
            if dialect and copy.streamed and not self._is_framed() and not copy.has_last_event(dialect):
                # Where closing the connection ends the body, a crash looks like an end.
                await exchange.write(piece, more=True)
                raise aiohttp.ClientPayloadError
        except CALL_ERRORS as error:
            failure = self._upstream.failure(error)
            if copy.is_between_events() and "content-length" not in self.headers:
                await exchange.write(failure.event, more=True)
            raise failure from None
        await exchange.write(piece, more=False)

    def close(self) -> None:
        """A connection whose reply was read to the end has gone back to its pool. Any other is closed."""
        self._response.close()

    def _is_framed(self) -> bool:
        return "transfer-encoding" in self.headers or "content-length" in self.headers

    def _client_headers(self, is_error: bool) -> Headers:
        no_length = "transfer-encoding" in self.headers or self.status in BODILESS
        headers = for_client(self._response.raw_headers, no_length)
        return [(name, self._upstream.masked(value)) for name, value in headers] if is_error else headers
