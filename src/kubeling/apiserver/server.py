"""The way of every request: authenticate, route, authorize, read the body, take a seat, serve."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from http import HTTPStatus

import msgspec

from kubeling.apiserver.call import Call
from kubeling.apiserver.filters import limits
from kubeling.apiserver.filters.authentication import authenticate
from kubeling.apiserver.handlers.paths import is_unknown_group, serve_path
from kubeling.apiserver.handlers.verbs import serve_resource
from kubeling.apiserver.proxying import delegate_for, serve_delegated
from kubeling.apiserver.replies import page_not_found, refusal, warning_header
from kubeling.apiserver.routes import api_version_of, parse_route
from kubeling.apiserver.traffic import Traffic, labels_for
from kubeling.machinery.errors import ApiError, internal_error
from kubeling.machinery.objects import Object
from kubeling.machinery.shortening import as_many_as_fit
from kubeling.reconcile.manager import Manager
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.registry.auth.authorizer import authorize
from kubeling.registry.rest.registry import Registry
from kubeling.transport.messages import BodyLost, HttpRequest, HttpResponse
from kubeling.transport.server import HttpServer

_MOST_WARNINGS = 80  # Python's own HTTP client gives up at 100 headers
_WARNINGS_BYTES = 64 * 1024
_LINGER_SECONDS = 0.5
_REASONS = {
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE.value: "RequestEntityTooLarge",
    HTTPStatus.REQUEST_TIMEOUT.value: "Timeout",
    HTTPStatus.TOO_MANY_REQUESTS.value: "TooManyRequests",
}
_log = logging.getLogger(__name__)


class ApiServer(HttpServer):
    def __init__(
        self, registry: Registry, managers: Sequence[Manager], node_settings: Object
    ) -> None:
        super().__init__(self._handle, _refuse_unparsed)
        self._registry = registry
        self._traffic = Traffic()
        self._new_call = partial(Call, registry, self._traffic, managers, node_settings)
        self.interceptor: Callable[[AuthorizationAttributes], Awaitable[None]] | None = None
        """Sees each authorized request first, and may hold it up or raise `ApiError`."""

    async def _handle(self, http: HttpRequest) -> HttpResponse:
        began, call = time.perf_counter(), None
        try:
            with self._registry.clock.activity:
                http.peer.user = await authenticate(self._registry, http)
                access, tail = parse_route(http, http.peer.user)
                call = self._new_call(http, access, tail)
                if access.resource:  # roles, namespaces and policies may have changed elsewhere
                    await self._registry.catch_up()
                authorize(self._registry, access)
                if not http.is_whole:
                    await self._receive_body(http)
                if self.interceptor:
                    await self.interceptor(access)
                response = await (_serve(call) if limits.is_exempt(access) else _limited(call))
            if call.lingers:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER_SECONDS):
                        await self._registry.clock.activity.idle()
        except BodyLost:
            raise
        except ApiError as error:
            response = refusal(http, error)
        except Exception as error:
            _log.exception("failed to serve %s %r", http.method, http.path)
            response = refusal(http, internal_error(f"{type(error).__name__}: {error}"))
        labels = labels_for(self._registry.kinds, http, call.access if call else None)
        self._traffic.record(labels, response.status, time.perf_counter() - began)
        if not isinstance(response.body, bytes):
            response.body = self._traffic.counted(labels, response.body)
        return _finished(response, call.warnings if call else [])

    async def _receive_body(self, http: HttpRequest) -> None:
        """A client that takes its time is no work in flight: the cluster may settle meanwhile."""
        self._registry.clock.activity.end()
        try:
            await http.peer.exchange.receive_body()
        finally:
            self._registry.clock.activity.begin()


async def _limited(call: Call) -> HttpResponse:
    # At the deadline the client is told, but the work goes on: a write must not stop halfway.
    deadline = asyncio.get_running_loop().call_later(
        limits.seconds_allowed(call.http), _time_out, call.http
    )
    try:
        async with call.traffic.seats_for(call.http):
            return await _serve(call)
    finally:
        deadline.cancel()


def _time_out(http: HttpRequest) -> None:
    http.peer.exchange.answer_early(refusal(http, limits.timed_out()))


async def _serve(call: Call) -> HttpResponse:
    registry, access = call.registry, call.access
    if delegate := delegate_for(call):
        return await serve_delegated(call, delegate)
    if not access.resource:
        return await serve_path(call)
    served = registry.kinds.get(api_version_of(access), access.resource)
    if not served and is_unknown_group(registry, access.group):
        return page_not_found()
    return await serve_resource(call)


def _finished(response: HttpResponse, warnings: list[str]) -> HttpResponse:
    if all(name != "Cache-Control" for name, _ in response.headers):
        response.headers.append(("Cache-Control", "no-cache, private"))
    if warnings:
        headers = map(warning_header, list(dict.fromkeys(warnings))[:_MOST_WARNINGS])
        response.headers += as_many_as_fit(headers, _WARNINGS_BYTES)
    return response


def _refuse_unparsed(code: int, why: str) -> HttpResponse:
    status = {"code": code, "reason": _REASONS.get(code, "BadRequest"), "message": why}
    headers = [("Retry-After", "1")] if code == HTTPStatus.TOO_MANY_REQUESTS else []
    body = msgspec.json.encode(ApiError.from_status(status).status)
    return HttpResponse(code, body, headers=headers)
