"""The way of every HTTP request, from its headers to its reply.

1. Authenticate: a client certificate or a token names the user (`filters/authentication`).
2. Route: the method and the URL give a verb, a resource, a namespace and a name (`routes`).
3. Authorize: may this user do that? (`registry/auth`)
4. Receive the body. It comes this late so that a stranger cannot make us hold megabytes.
5. Take a seat: only so many are served at once, each for at most a minute (`filters/limits`).
6. Serve: an extension server, a path such as /healthz, or a verb of the registry (`handlers`).

Any step may raise `ApiError`, which becomes a Status with its code. Admission is not among these
steps: it needs the decoded object, and is part of the write path in `registry/rest/writing.py`.

Upstream: DefaultBuildHandlerChain, in staging/src/k8s.io/apiserver/pkg/server/config.go.
Differs: a request takes its seat after it is authorized, not before. There is no audit log.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence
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
from kubeling.apiserver.simulation_hooks import SimulationHooks
from kubeling.apiserver.traffic import Traffic, labels_for
from kubeling.machinery.errors import ApiError, internal_error
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import CONTROLLER_REVISIONS
from kubeling.machinery.shortening import as_many_as_fit
from kubeling.reconcile.manager import Manager
from kubeling.registry.auth.authorizer import authorize
from kubeling.registry.rest.registry import Registry
from kubeling.rules.simulation import SIMULATION_PATH
from kubeling.transport.messages import BodyLost, HttpRequest, HttpResponse
from kubeling.transport.server import HttpServer

_SIMULATION_PREFIX = f"{SIMULATION_PATH}/"
_MOST_WARNINGS = 80  # Python's own HTTP client gives up at 100 headers
_WARNINGS_BYTES = 64 * 1024
_IDLE_WAIT_SECONDS = 0.5
_REASONS = {
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE.value: "RequestEntityTooLarge",
    HTTPStatus.REQUEST_TIMEOUT.value: "Timeout",
    HTTPStatus.TOO_MANY_REQUESTS.value: "TooManyRequests",
}
_log = logging.getLogger(__name__)


class ApiServer(HttpServer):
    """`HttpServer` owns the connections, and hands over each request when its headers are in."""

    def __init__(
        self, registry: Registry, managers: Sequence[Manager], node_settings: Object
    ) -> None:
        super().__init__(self._handle, _refuse_unparsed)
        self._registry = registry
        self._traffic = Traffic()
        self.hooks = SimulationHooks()
        self._new_call = partial(Call, registry, self._traffic, self.hooks, managers, node_settings)

    async def _handle(self, http: HttpRequest) -> HttpResponse:
        registry, began = self._registry, time.perf_counter()
        call = None
        try:
            with registry.clock.activity:  # the cluster has not settled while a request is served
                user = http.peer.user = await authenticate(registry, http)
                attributes, tail = parse_route(http, user)
                call = self._new_call(http, attributes, tail)
                if attributes.resource:  # another control plane may have changed roles or policies
                    await registry.catch_up()
                authorize(registry, attributes)
                if not http.is_whole:
                    await self._receive_body(http)
                response = await _serve_authorized(call)
            if call.waits_for_idle:
                await self._wait_for_idle()
        except BodyLost:
            raise  # the upload broke off, which the connection itself deals with
        except ApiError as error:
            response = refusal(http, error)
        except Exception as error:
            _log.exception("failed to serve %s %r", http.method, http.path)
            response = refusal(http, internal_error(f"{type(error).__name__}: {error}"))
        labels = labels_for(registry.kinds, http, call.attributes if call else None)
        self._traffic.record(labels, response, time.perf_counter() - began)
        return _with_common_headers(response, call.warnings if call else [])

    async def _receive_body(self, http: HttpRequest) -> None:
        """Waits for the body. That is no work in flight, so the cluster may settle meanwhile."""
        with self._registry.clock.activity.set_aside():
            await http.peer.exchange.receive_body()

    async def _wait_for_idle(self) -> None:
        """Lets the components finish what the request has set off. `handlers/verbs` says why."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_IDLE_WAIT_SECONDS):
                await self._registry.clock.activity.idle()


async def _serve_authorized(call: Call) -> HttpResponse:
    """The simulation's own API is spared from its faults, or nobody could lift them."""
    hooks, http, attributes = call.hooks, call.http, call.attributes
    if f"{attributes.path}/".startswith(_SIMULATION_PREFIX):
        with call.registry.clock.activity.set_aside():  # it may wait for the cluster to settle
            return await hooks.serve_api(http, attributes)
    if hooks.before_write and http.method != "GET":
        await hooks.before_write()
    serve = _serve if limits.is_exempt(attributes) else _serve_within_limits
    if hooks.faults:
        return await hooks.faults.intercept(http, attributes, partial(serve, call))
    return await serve(call)


async def _serve_within_limits(call: Call) -> HttpResponse:
    """At the deadline the client gets 504, but the work goes on: a write must not stop halfway."""
    http = call.http

    def time_out() -> None:
        http.peer.exchange.answer_early(refusal(http, limits.timed_out()))

    deadline = asyncio.get_running_loop().call_later(limits.seconds_allowed(http), time_out)
    try:
        async with call.traffic.seats_for(http):
            return await _serve(call)
    finally:
        deadline.cancel()


async def _serve(call: Call) -> HttpResponse:
    """Picks the handler. An APIService wins even over a group that is built in."""
    registry, attributes = call.registry, call.attributes
    if delegate := delegate_for(call):
        return await serve_delegated(call, delegate)
    if not attributes.resource:
        return await serve_path(call)
    served = registry.kinds.get(api_version_of(attributes), attributes.resource)
    if not served and is_unknown_group(registry, attributes.group):
        return page_not_found()
    response = await serve_resource(call)
    if attributes.resource == CONTROLLER_REVISIONS.plural:
        from kubeling.apiserver.go_escaping import spelt_like_go

        return spelt_like_go(response)
    return response


def _with_common_headers(response: HttpResponse, warnings: list[str]) -> HttpResponse:
    if all(name != "Cache-Control" for name, _ in response.headers):
        response.headers.append(("Cache-Control", "no-cache, private"))
    if warnings:
        distinct = list(dict.fromkeys(warnings))
        headers = map(warning_header, distinct[:_MOST_WARNINGS])
        response.headers += as_many_as_fit(headers, _WARNINGS_BYTES)
    return response


def _refuse_unparsed(code: int, why: str) -> HttpResponse:
    """The Status for a request that the connection refuses itself, such as one too large."""
    status = {"code": code, "reason": _REASONS.get(code, "BadRequest"), "message": why}
    headers = [("Retry-After", "1")] if code == HTTPStatus.TOO_MANY_REQUESTS else []
    body = msgspec.json.encode(ApiError.from_status(status).status)
    return HttpResponse(code, body, headers=headers)
