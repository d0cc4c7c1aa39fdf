"""Serves the page and its requests on loopback, to whoever has the printed address."""

import secrets
import socket
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Query, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.files import redact
from clipkiln.review.session import ClipQuery, EditRequest, Session

_HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; img-src data:; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def make_app(session: Session, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        own = f"http://{request.headers.get('host')}"
        given = request.headers.get("authorization", "").removeprefix("Bearer ")
        has_token = secrets.compare_digest(given.encode(), token.encode())
        needs_token = request.url.path.startswith("/api/")
        if request.headers.get("origin", own) != own or (needs_token and not has_token):
            message = "Open the whole address that clipkiln review printed, with its token."
            return JSONResponse({"detail": message}, 403, _HEADERS)
        response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    # Another site could otherwise point a name of its own at this machine.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])

    @app.exception_handler(ClipkilnError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": redact(str(error))}, 400)

    @app.get("/api/clips")
    def clips(selection: Annotated[ClipQuery, Query()]) -> dict[str, Any]:
        return session.page(selection)

    @app.get("/api/clips/{key}/video")
    def video(key: str) -> Response:
        return Response(session.video(key), media_type="video/mp4")

    @app.post("/api/clips/{key}/edit")
    def edit(key: str, change: EditRequest) -> dict[str, Any]:
        return session.edit(key, change)

    app.mount("/", StaticFiles(packages=[("clipkiln.review", "page")], html=True))
    return app


def serve(session: Session, port: int, announce: Callable[[str], None]) -> None:
    """Runs until it is interrupted. `announce` gets the page's address; port 0 is any free one."""
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise UsageError(
            f"Port {port} cannot be used: {error}. Name another, or leave out --port."
        ) from None
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(
        make_app(session, token), log_level="warning", ws="none", timeout_graceful_shutdown=1
    )
    with listener:
        announce(f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}")
        uvicorn.Server(config).run([listener])
