"""The ASGI app of a proxy process: sorts requests, guards them, and records how each ended."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from time import monotonic
from typing import Protocol

from audit.dialects.registry import dialect_for_path
from gateway.proxy import admin_link, guards
from gateway.proxy.exchange import CLIENT_LEFT, Exchange, Receive, Scope, Send
from gateway.proxy.forwarding import Forwarding
from gateway.proxy.meter import TrafficMeter, endpoint_label
from gateway.proxy.model_list import merged_models, needs_merging
from gateway.proxy.rates import RateLimits
from gateway.proxy.refusal import Refusal
from gateway.proxy.request import Request, body_too_large
from gateway.proxy.setup import Setup
from gateway.tap.interface import Tap
from policies.access import is_restricted
from policies.config.traffic import Client

logger = logging.getLogger(__name__)

API_ROOTS = ("/v1/", "/openai/")
# A body that arrives more slowly than this counts as stalled, even if it is never silent.
MIN_BYTES_A_SECOND = 1024
MAX_FEEDBACK_BYTES = 1024 * 1024

RequestLog = Callable[[Mapping[str, object]], None]


class FeedbackTap(Tap, Protocol):
    async def feedback(self, client: str, body: bytes) -> tuple[int, bytes]: ...


class ProxyApp:
    def __init__(
        self, setup: Setup, tap: FeedbackTap, meter: TrafficMeter, folder: Path, log: RequestLog | None
    ) -> None:
        self.setup = setup
        self.open_requests = 0
        self._held_bytes = 0
        self._tap = tap
        self._meter = meter
        self._log = log
        self._rates = RateLimits(folder)
        self.admin = admin_link.AdminLink(folder)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        is_api = exchange.path.startswith(API_ROOTS) or exchange.path == "/v1"
        try:
            try:
                await (self._serve_api(exchange, self.setup) if is_api else self._serve_own(exchange))
            except Refusal as refusal:
                await exchange.refuse(refusal)
            except Exception:
                logger.exception("a request failed", extra={"fields": {"request_id": exchange.id}})
                await exchange.refuse(
                    Refusal(502, "gateway_error", "The gateway failed; its log says where.")
                )
        except asyncio.CancelledError:
            exchange.status = CLIENT_LEFT
            exchange.break_off()
        finally:
            self._held_bytes -= exchange.held_bytes
            if is_api:
                self._record(exchange)

    async def _serve_own(self, exchange: Exchange) -> None:
        if exchange.path == "/readyz" and self.setup.loading:
            raise Refusal(503, "model_loading", "A local model is loading.", retry_after=2)
        if exchange.path in ("/healthz", "/readyz"):
            await exchange.answer(200, b'{"status":"ok"}')
            return
        if exchange.path != "/metrics":
            guards.check_admin(self.setup, exchange)
        await self.admin.forward(exchange, await self._read_body(exchange, admin_link.MAX_BODY_BYTES))

    async def _serve_api(self, exchange: Exchange, setup: Setup) -> None:
        client = guards.identify(setup, exchange)
        exchange.client = client.name
        if self.open_requests >= setup.config.limits.open_requests:
            message = "The gateway has too many open requests (limits.open_requests)."
            raise Refusal(503, "too_many_open_requests", message, retry_after=1)
        guards.check_path(exchange.path)
        path = exchange.path.removeprefix("/v1")
        self.open_requests += 1
        setup.open_requests += 1
        try:
            if path == "/feedback" and exchange.method == "POST":
                body = await self._read_body(exchange, MAX_FEEDBACK_BYTES)
                await exchange.answer(*await self._tap.feedback(client.name, body))
                return
            self._rates.admit(client)
            if path == "/models" and exchange.method == "GET" and needs_merging(setup, client):
                await exchange.answer(200, await merged_models(setup, exchange, client))
            else:
                await self._proxy(exchange, setup, client, path)
        finally:
            self.open_requests -= 1
            setup.open_requests -= 1
            if exchange.usage:
                self._rates.charge(client, exchange.usage.prompt_tokens + exchange.usage.completion_tokens)

    async def _proxy(self, exchange: Exchange, setup: Setup, client: Client, path: str) -> None:
        body = b"" if exchange.wants_tunnel else await self._read_body(exchange, setup.body_limit)
        request = Request(
            path, exchange.query, body, exchange.header(b"content-encoding"), exchange.header(b"content-type")
        )
        exchange.model = request.model(setup.body_limit)
        if is_restricted(client):
            guards.check_models(setup, exchange, client, request)
        if (plan := setup.router.plan_for(exchange.model)) is None:
            named = (
                f"the model {exchange.model[:200]!r}" if exchange.model else "a request that names no model"
            )
            raise Refusal(404, "model_not_found", f"No route matches {named}.")
        dialect = dialect_for_path(path) if exchange.method == "POST" else None
        await Forwarding(setup, self._tap, exchange, request, dialect).run(plan)

    async def _read_body(self, exchange: Exchange, limit: int) -> bytes:
        if int(exchange.headers.get(b"content-length", b"0").lstrip(b"0") or 0) > limit:
            raise body_too_large(limit)
        patience = self.setup.config.limits.client_timeout_seconds
        pieces: list[bytes] = []
        while True:
            earned = exchange.held_bytes / MIN_BYTES_A_SECOND - (monotonic() - exchange.started)
            try:
                with exchange.within(patience + min(0, earned)):
                    message = await exchange.receive()
            except TimeoutError:
                refusal = Refusal(408, "client_timeout", "The request's body did not arrive in time.")
                refusal.headers.append((b"connection", b"close"))
                raise refusal from None
            if message["type"] == "http.disconnect":
                raise asyncio.CancelledError
            pieces.append(message["body"])
            self._hold(exchange, len(message["body"]), limit)
            if not message["more_body"]:
                return b"".join(pieces)

    def _hold(self, exchange: Exchange, size: int, limit: int) -> None:
        exchange.held_bytes += size
        self._held_bytes += size
        if exchange.held_bytes > limit:
            raise body_too_large(limit)
        if size and self._held_bytes > max(self.setup.buffer_limit, exchange.held_bytes):
            message = "The gateway holds too many large requests (limits.buffered_megabytes)."
            raise Refusal(503, "too_many_open_requests", message, retry_after=1)

    def _record(self, exchange: Exchange) -> None:
        seconds = monotonic() - exchange.started
        endpoint = endpoint_label(exchange.path)
        self._meter.record(exchange, endpoint, seconds)
        if self._log:
            self._log(exchange.summary(endpoint, seconds))
