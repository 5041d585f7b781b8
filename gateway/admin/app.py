"""The routes beside the proxy path. The proxy has checked who is asking before any of them runs."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from audit.formats.format import ORIGINAL
from audit.store.interface import Store, StoreUnavailable
from gateway.admin import views
from gateway.admin.service import AdminService
from gateway.dashboard.rendering import Pages
from gateway.dashboard.routes import dashboard_routes, wants_page
from gateway.proxy.refusal import Refusal
from policies.config.root import Config

EXPOSITION_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# A frozen store must not cost Prometheus the traffic metrics, which say that it is down.
METRICS_PATIENCE_SECONDS = 3


class Pin(BaseModel):
    format: str


def create_admin_app(
    current_config: Callable[[], Config], store: Store, traffic_metrics: Callable[[], Awaitable[bytes]]
) -> FastAPI:
    service, pages = AdminService(current_config, store), Pages()
    # FastAPI's own documentation pages load scripts from another host.
    app = FastAPI(
        title="spreadgate",
        version=version("spreadgate"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.include_router(_api(service))
    app.include_router(dashboard_routes(service, pages))
    for kind in (Refusal, StoreUnavailable, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, partial(_as_error_reply, pages))

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        audit = b""
        with suppress(StoreUnavailable, TimeoutError):
            audit = await asyncio.wait_for(service.metrics(), METRICS_PATIENCE_SECONDS)
        return Response(await traffic_metrics() + audit, media_type=EXPOSITION_TYPE)

    return app


def _api(service: AdminService) -> APIRouter:
    """A template's name may hold a slash."""
    router = APIRouter(prefix="/api/templates")

    @router.get("")
    @router.get("/", include_in_schema=False)
    async def list_templates() -> views.Overview:
        return await service.overview()

    @router.get("/{template_id:path}")
    async def show_template(template_id: str) -> views.TemplateDetail:
        return await service.detail(template_id)

    @router.post("/{template_id:path}/pin")
    async def pin(template_id: str, body: Pin) -> views.TemplateDetail:
        """Rewrite live requests into this format until released."""
        await service.pin(template_id, body.format)
        return await service.detail(template_id)

    @router.post("/{template_id:path}/revert")
    async def revert(template_id: str) -> views.TemplateDetail:
        """Keep the original format until released."""
        await service.pin(template_id, ORIGINAL)
        return await service.detail(template_id)

    @router.post("/{template_id:path}/release")
    async def release(template_id: str) -> views.TemplateDetail:
        """Let the audit decide again."""
        await service.release(template_id)
        return await service.detail(template_id)

    return router


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, "no_such_route", f"{error.detail}.")
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        return Refusal(400, "invalid_request", "; ".join(faults))
    return Refusal(503, "store_unavailable", str(error))


async def _as_error_reply(pages: Pages, request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    if wants_page(request):
        return await pages.error(refusal)
    return Response(refusal.body, refusal.status, media_type="application/json")
