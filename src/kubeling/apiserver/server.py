"""The way of every request: authenticate, route, authorize, serve."""

import logging
from http import HTTPStatus

from kubeling.apiserver.authentication import authenticate
from kubeling.apiserver.call import AgentFinder, Call
from kubeling.apiserver.paths import serve_path
from kubeling.apiserver.replies import refusal, warning_header
from kubeling.apiserver.routes import parse_route
from kubeling.apiserver.verbs import serve_resource
from kubeling.model.errors import ApiError, internal_error
from kubeling.registry.authorization.authorizer import authorize
from kubeling.registry.registry import Registry
from kubeling.transport.messages import HttpRequest, HttpResponse
from kubeling.transport.server import HttpServer

_MOST_WARNINGS = 100
_log = logging.getLogger(__name__)


class ApiServer(HttpServer):
    def __init__(self, registry: Registry, find_agent: AgentFinder) -> None:
        super().__init__(self._handle, _refuse_unparsed)
        self._registry = registry
        self._find_agent = find_agent

    async def _handle(self, http: HttpRequest) -> HttpResponse:
        warnings: list[str] = []
        try:
            with self._registry.clock.activity:
                response = await self._serve(http, warnings)
        except ApiError as error:
            response = refusal(error)
        except Exception as error:
            _log.exception("failed to serve %s %r", http.method, http.path)
            response = refusal(internal_error(f"{type(error).__name__}: {error}"))
        response.headers.append(("Cache-Control", "no-cache, private"))
        response.headers += map(warning_header, list(dict.fromkeys(warnings))[:_MOST_WARNINGS])
        return response

    async def _serve(self, http: HttpRequest, warnings: list[str]) -> HttpResponse:
        access, tail = parse_route(http, await authenticate(self._registry, http))
        authorize(self._registry, access)
        call = Call(self._registry, self._find_agent, http, access, tail, warnings)
        return await (serve_resource(call) if access.resource else serve_path(call))


def _refuse_unparsed(code: int, why: str) -> HttpResponse:
    reason = (
        "RequestEntityTooLarge" if code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE else "BadRequest"
    )
    return refusal(ApiError.from_status({"code": code, "reason": reason, "message": why}))
