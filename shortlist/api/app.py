"""The application: the calls, the probes, the metrics, the OpenAPI document and the console."""

import asyncio
import inspect
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, FastAPI, Query, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import ASGIApp, Lifespan, Scope

from shortlist.api import insight, listing, metrics, records  # noqa: F401 (importing them fills CALLS)
from shortlist.api.calls import CALLS, Call
from shortlist.api.gate import Gate
from shortlist.api.schemas import Error
from shortlist.api.service import Service

KEY = Depends(HTTPBearer(auto_error=False, description="Needed when SHORTLIST_API_KEY is set."))
TAGS = dict.fromkeys(("recommend", "similar", "rank"), "lists") | {name: name for name in ("events", "items", "users")}
ERRORS = {
    401: "The key is missing or wrong.",
    403: "The key or the Host does not allow this.",
    404: "No such item or user.",
    413: "The body is too large.",
    422: "The request is wrong. `detail` names the field.",
    503: "The service cannot answer now. See `Retry-After`.",
}


class ConsoleFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """No other site may frame the page, and a browser must not keep the files across an upgrade."""
        response = await super().get_response(path, scope)
        response.headers.update(
            {"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}
        )
        return response


def create_app(service: Service, lifespan: Lifespan[FastAPI]) -> ASGIApp:
    pages = FastAPIOffline(
        title="Shortlist",
        version=version("shortlist"),
        summary="A self-hosted, two-stage recommendation service.",
        openapi_tags=[{"name": tag} for tag in dict.fromkeys(TAGS.values())],
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=lifespan,
    )
    for path, calls in CALLS.items():
        for method, call in calls.items():
            document(pages.router, path, method, call)

    @pages.head("/healthz", include_in_schema=False)
    @pages.get("/healthz", tags=["operations"])
    async def healthz() -> dict[str, str]:
        """Whether the worker is alive."""
        return {"status": "ok"}

    @pages.head("/readyz", include_in_schema=False)
    @pages.get("/readyz", tags=["operations"])
    async def readyz() -> dict[str, str]:
        """Whether the worker gives lists. It does without its store too, so an outage takes no worker out of use."""
        return {"status": "degraded" if service.outage else "ok"}

    @pages.get("/metrics", tags=["operations"], response_class=Response, dependencies=[KEY])
    async def prometheus_metrics() -> Response:
        """The metrics of all workers, for Prometheus."""
        service.publish_metrics()
        return Response(await asyncio.to_thread(metrics.scrape), media_type=CONTENT_TYPE_LATEST)

    pages.mount("/", ConsoleFiles(directory=Path(__file__).parent / "console", html=True))
    return Gate(service, pages)


def document(router: APIRouter, path: str, method: str, call: Call) -> None:
    """Describe a call to FastAPI, which writes the OpenAPI document. The gate answers it."""

    def endpoint(request: Any) -> None: ...

    endpoint.__annotations__ = {"request": Annotated[call.request, Body() if method == "POST" else Query()]}
    answers = call.answer is not type(None)
    router.add_api_route(
        path,
        endpoint,
        methods=[method],
        name=call.handler.__name__,
        operation_id=call.handler.__name__,
        description=inspect.getdoc(call.handler),
        tags=[TAGS.get(path.split("/")[2], "operations")],
        status_code=200 if answers else 204,
        response_model=call.answer if answers else None,
        responses={status: {"model": Error, "description": meaning} for status, meaning in ERRORS.items()},
        dependencies=[KEY],
    )
