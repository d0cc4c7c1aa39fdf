"""Serves the page and its requests on loopback, to whoever has the printed address."""

import secrets
import socket
from collections.abc import Awaitable, Callable
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.files import redact
from clipkiln.review.changes import Conflict
from clipkiln.review.requests import BulkChange, ClipChange, ClipEdits, ClipQuery, JobRequest, Seen
from clipkiln.review.session import Json, Session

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
        status = 409 if isinstance(error, Conflict) else 400
        return JSONResponse({"detail": redact(str(error))}, status)

    @app.exception_handler(RequestValidationError)
    def refuse(request: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        return JSONResponse({"detail": f"{fault['loc'][-1]}: {fault['msg']}"}, 422)

    _add_routes(app, session)
    app.mount("/", StaticFiles(packages=[("clipkiln.review", "page")], html=True))
    return app


def _add_routes(app: FastAPI, session: Session) -> None:
    @app.api_route("/api/clips", methods=["GET", "POST"])
    def clips(query: ClipQuery | None = None) -> Json:
        return session.page(query or ClipQuery())

    @app.post("/api/cards")
    def cards(keys: list[str], condition: Annotated[str, Body()] = "") -> Json:
        return session.cards(keys, condition)

    @app.get("/api/clips/{key}/video")
    def video(key: str, source: bool = False, sound: bool = False) -> Response:
        return Response(session.video(key, source, sound), media_type="video/mp4")

    @app.get("/api/clips/{key}/details")
    def details(key: str) -> Json:
        return session.details(key)

    @app.post("/api/clips/{key}/edit")
    def edit_clip(key: str, change: ClipChange) -> Json:
        edits = ClipEdits(**change.model_dump(exclude_unset=True, exclude=set(Seen.model_fields)))
        clip = Seen(key=key, span=change.span, seen=change.seen)
        return session.edit(BulkChange(clips=[clip], edits=edits))

    @app.post("/api/edits")
    def edit_clips(change: BulkChange) -> Json:
        return session.edit(change)

    @app.post("/api/edits/preview")
    def preview_captions(change: BulkChange) -> Json:
        return session.preview_captions(change)

    @app.post("/api/undo/{name}")
    def undo(name: str) -> Json:
        return session.undo(name)

    @app.post("/api/filter/preview")
    def try_filter(request: JobRequest) -> Json:
        return session.try_filter(request.where or "")

    @app.post("/api/job")
    def start(request: JobRequest) -> Json:
        return session.start(request)

    @app.api_route("/api/job", methods=["GET", "DELETE"])
    def job(request: Request) -> Json | None:
        if session.job and request.method == "DELETE":
            session.job.stop()
        return session.job.status() if session.job else None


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
        try:
            uvicorn.Server(config).run([listener])
        finally:
            if session.job:
                session.job.stop()
