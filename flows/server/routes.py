"""Prefect's API with routes that are built when they are first called.

Building the validators of all 200 routes takes longer than a small build, which calls about a
dozen. The others are still there for a user's step that calls them.
"""

import functools
from collections.abc import Callable
from typing import Any

from fastapi import FastAPI
from prefect.server.utilities.server import PrefectRouter
from starlette.routing import BaseRoute, Match, compile_path, get_route_path  # type: ignore[attr-defined]
from starlette.types import Receive, Scope, Send

_add_api_route = PrefectRouter.add_api_route


class _LazyRoute(BaseRoute):
    def __init__(
        self, router: PrefectRouter, path: str, endpoint: Callable[..., Any], **options: Any
    ) -> None:
        self._router = PrefectRouter(prefix=router.prefix, dependencies=router.dependencies)
        self._declaration = path, endpoint, options
        self._pattern = compile_path(router.prefix + path)[0]

    @functools.cached_property
    def _route(self) -> BaseRoute:
        path, endpoint, options = self._declaration
        _add_api_route(self._router, path, endpoint, **options)
        return self._router.routes[0]

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if self._pattern.match(get_route_path(scope)):
            return self._route.matches(scope)
        return Match.NONE, {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._route.handle(scope, receive, send)


def create_lazy_app() -> FastAPI:
    """Creates Prefect's ephemeral server. None of its API modules may have been imported yet."""
    routes: list[BaseRoute] = []

    def postpone(*declaration: Any, **options: Any) -> None:
        routes.append(_LazyRoute(*declaration, **options))

    PrefectRouter.add_api_route = postpone  # type: ignore[method-assign]
    from prefect.server.api.server import create_app

    app: Any = create_app(ephemeral=True)
    app.api_app.router.routes[:0] = routes
    return app  # type: ignore[no-any-return]
