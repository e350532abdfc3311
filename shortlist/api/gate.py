"""Every request's way in: access, limits, parsing, errors and metrics.

The calls under /v1 go from here straight to their handlers. FastAPI's middleware, routing and dependency solving
would add a tenth to the time of a list.
"""

import logging
from collections.abc import Mapping
from time import perf_counter

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from shortlist.api import metrics
from shortlist.api.access import Access
from shortlist.api.calls import CALLS, Call
from shortlist.api.parsing import parse, read_body
from shortlist.api.service import Service
from shortlist.errors import BadInputError, NotFoundError, ShortlistError

log = logging.getLogger(__name__)

RETRY = {"Retry-After": "1"}
JSON = (b"content-type", b"application/json")


class Gate:
    def __init__(self, service: Service, pages: ASGIApp) -> None:
        self.service, self.pages = service, pages
        self.access = Access(service.settings)
        self.pending = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.pages(scope, receive, send)
        started, path, headers = perf_counter(), scope["path"], dict(scope["headers"])
        call = CALLS[path].get(scope["method"]) if path in CALLS else None
        extra: Mapping[str, str] | None = None
        try:
            self.access.check(headers, path.startswith(("/v1", "/metrics")), call is not None and call.for_clients)
            if call is None:
                refuse_unknown_call(path)
                return await self.pages(scope, receive, send)
            sent = await read_body(headers, receive) if scope["method"] == "POST" else None
            answer = await self.run(call, sent, scope["query_string"])
            status, body = (204, b"") if answer is None else (200, orjson.dumps(answer))
        except ClientDisconnect:
            return None
        except Exception as error:
            refusal = refusal_for(error)
            detail = refusal.detail.encode(errors="backslashreplace").decode()
            status, body, extra = refusal.status_code, orjson.dumps({"detail": detail}), refusal.headers

        head = [JSON, (b"content-length", b"%d" % len(body))] if body else []
        if extra:
            head += [(name.encode(), value.encode()) for name, value in extra.items()]
        metrics.requests_of(call.name if call else "other", status).observe(perf_counter() - started)
        await send({"type": "http.response.start", "status": status, "headers": head})
        return await send({"type": "http.response.body", "body": body})

    async def run(self, call: Call, body: bytes | None, query: bytes) -> object:
        if self.pending >= self.service.settings.max_pending:
            raise HTTPException(503, "Too many requests are waiting. Try again shortly, or add workers.", RETRY)
        self.pending += 1
        try:
            return await call.handler(self.service, parse(call.request, body, query))
        finally:
            self.pending -= 1


def refuse_unknown_call(path: str) -> None:
    if path in CALLS:
        methods = ", ".join(CALLS[path])
        raise HTTPException(405, f"This path takes {methods}.", {"Allow": methods})
    if path.startswith("/v1"):
        raise HTTPException(404, "There is no such call. /docs lists them.")


def refusal_for(error: Exception) -> HTTPException:
    match error:
        case HTTPException():
            return error
        case BadInputError():
            return HTTPException(422, str(error))
        case NotFoundError():
            return HTTPException(404, str(error))
        case ShortlistError():
            return HTTPException(503, str(error), RETRY)
    log.error("A call failed.", exc_info=error)
    if isinstance(error, OSError):
        return HTTPException(503, "The home's files cannot be read now. The server's log has the details.", RETRY)
    return HTTPException(500, "This is a bug in Shortlist. The server's log has the details.")
