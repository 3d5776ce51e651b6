"""The way of every HTTP request, from its headers to its reply.

1. Authenticate: a client certificate or a token names the sender (`filters/authentication`).
2. Route: the method and the URL give a verb, a resource, a namespace and a name (`routes`).
3. Audit: if a Policy wants it, write the request down, now and at the end (`filters/audit`).
4. Impersonate: the sender may ask to act as another user (`filters/impersonation`).
5. Wait for a seat and a turn, unless the user is exempt (`fairness`).
6. Authorize: may this user do that? (`registry/auth`)
7. Receive the body. It comes this late so that a stranger cannot make us hold megabytes.
8. Serve, for at most a minute: an extension server, a path such as /healthz, or a verb of the
   registry (`handlers`).

Any step may raise `ApiError`, which becomes a Status with its code. Admission is not among these
steps: it needs the decoded object, and is part of the write path in `registry/rest/writing.py`.

Upstream: DefaultBuildHandlerChain, in staging/src/k8s.io/apiserver/pkg/server/config.go.
"""

import asyncio
import contextlib
import itertools
import logging
import os
import time
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from http import HTTPStatus
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from kubeling.apiserver.call import Call
from kubeling.apiserver.filters import limits
from kubeling.apiserver.filters.authentication import authenticate
from kubeling.apiserver.filters.impersonation import impersonated
from kubeling.apiserver.handlers.paths import is_unknown_group, serve_path
from kubeling.apiserver.handlers.verbs import serve_resource
from kubeling.apiserver.proxying import delegate_for, serve_delegated
from kubeling.apiserver.replies import page_not_found, refusal, warning_header
from kubeling.apiserver.routes import api_version_of, is_long_running, is_stream, parse_route
from kubeling.apiserver.simulation_hooks import SimulationHooks
from kubeling.apiserver.traffic import Traffic, labels_for
from kubeling.machinery.errors import ApiError, internal_error
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import CONTROLLER_REVISIONS
from kubeling.machinery.shortening import as_many_as_fit
from kubeling.reconcile.manager import Manager
from kubeling.registry.auth.authorizer import decide
from kubeling.registry.rest.registry import Registry
from kubeling.rules.simulation import SIMULATION_PATH
from kubeling.transport.messages import BodyLost, HttpRequest, HttpResponse
from kubeling.transport.server import HttpServer

if TYPE_CHECKING:
    from kubeling.apiserver.fairness.flow_control import FlowControl
    from kubeling.apiserver.filters.audit import HttpAudit
    from kubeling.registry.audit.record import Auditor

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
        self,
        registry: Registry,
        managers: Sequence[Manager],
        node_settings: Object,
        auditor: "Auditor | None",
    ) -> None:
        super().__init__(self._handle, _refuse_unparsed)
        self._registry = registry
        self._traffic = Traffic()
        self.hooks = SimulationHooks()
        self._new_call = partial(Call, registry, self._traffic, self.hooks, managers, node_settings)
        self._audit_ids = _audit_ids()
        self._audit: HttpAudit | None = None
        if auditor:
            from kubeling.apiserver.filters import audit

            self._audit = audit.HttpAudit(auditor)

    @cached_property
    def _flow_control(self) -> "FlowControl":
        """Made for the first request, since many a test's cluster never gets one."""
        from kubeling.apiserver.fairness.flow_control import FlowControl

        return FlowControl(self._registry, self._traffic.flows)

    async def _handle(self, http: HttpRequest) -> HttpResponse:
        registry, began = self._registry, time.perf_counter()
        audit_id = http.header("audit-id") or next(self._audit_ids)
        call = None
        try:
            with registry.clock.activity:  # the cluster has not settled while a request is served
                sender = await authenticate(registry, http)
                call = self._new_call(http, *parse_route(http, sender), audit_id)
                if self._audit:
                    call.audit = self._audit.received(http, call.attributes, audit_id)
                _impersonate(call)
                if is_stream(call.attributes) or _is_for_simulation(call):
                    response = await _authorize_and_serve(call)
                else:
                    response = await self._flow_control.serve(call, _authorize_and_serve)
            if call.waits_for_idle:
                await self._wait_for_idle()
        except BodyLost:
            if self._audit and call:
                self._audit.broke_off(call.audit)
            raise  # the upload broke off, which the connection itself deals with
        except Exception as error:
            response = self._refusal(http, call, error, audit_id)
        if self._audit and call:
            self._audit.answered(call.audit, call.attributes, response)
        labels = labels_for(registry.kinds, http, call.attributes if call else None)
        self._traffic.record(labels, http, response, began)
        return _with_common_headers(response, audit_id, call)

    def _refusal(
        self, http: HttpRequest, call: Call | None, error: Exception, audit_id: str
    ) -> HttpResponse:
        if isinstance(error, ApiError):
            refused = error
        else:
            _log.exception("failed to serve %s %r", http.method, http.path)
            refused = internal_error(f"{type(error).__name__}: {error}")
        if self._audit and not call:
            self._audit.unauthenticated(http, refused, audit_id)
        elif call and call.audit:
            call.audit.note_result(refused.status, refused.code)
            call.audit.has_panicked = refused is not error
        return refusal(http, refused)

    async def _wait_for_idle(self) -> None:
        """Lets the components finish what the request has set off. `handlers/verbs` says why."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_IDLE_WAIT_SECONDS):
                await self._registry.clock.activity.idle()


def _audit_ids() -> Iterator[str]:
    """They look like UUIDs and are as unique, at a tenth of the cost."""
    start = "-".join(os.urandom(size).hex() for size in (4, 2, 2, 2))
    return (f"{start}-{number:012x}" for number in itertools.count())


def _impersonate(call: Call) -> None:
    sender = call.attributes.user
    user = call.http.peer.user = impersonated(call.registry, sender, call.http.headers)
    if user is not sender:
        call.attributes = replace(call.attributes, user=user)
        if call.audit:
            call.audit.note_impersonation(user)


def _is_for_simulation(call: Call) -> bool:
    return f"{call.attributes.path}/".startswith(_SIMULATION_PREFIX)


async def _authorize_and_serve(call: Call) -> HttpResponse:
    registry, http, attributes = call.registry, call.http, call.attributes
    if attributes.resource:  # another control plane may have changed roles or policies
        await registry.catch_up()
    decision = decide(registry, attributes)
    if call.audit:
        call.audit.note_decision(decision)
    if not decision.allowed:
        raise attributes.refusal(decision.reason)
    if not http.is_whole:
        with registry.clock.activity.set_aside():  # the cluster may settle while the body comes
            await http.peer.exchange.receive_body()
    return await _serve_authorized(call)


async def _serve_authorized(call: Call) -> HttpResponse:
    """The simulation's own API is spared from its faults, or nobody could lift them."""
    hooks, http, attributes = call.hooks, call.http, call.attributes
    if _is_for_simulation(call):
        with call.registry.clock.activity.set_aside():  # it may wait for the cluster to settle
            return await hooks.serve_api(http, attributes)
    if hooks.before_write and http.method != "GET":
        await hooks.before_write()
    serve = _serve if is_long_running(attributes) else _serve_in_time
    if hooks.faults:
        return await hooks.faults.intercept(http, attributes, partial(serve, call))
    return await serve(call)


async def _serve_in_time(call: Call) -> HttpResponse:
    """At the deadline the client gets 504, but the work goes on: a write must not stop halfway."""
    http = call.http

    def time_out() -> None:
        error = limits.timed_out()
        call.count_termination(error.code)
        if call.audit:
            call.audit.note_result(error.status, error.code)
        http.peer.exchange.answer_early(
            _with_common_headers(refusal(http, error), call.audit_id, call)
        )

    deadline = asyncio.get_running_loop().call_later(limits.seconds_allowed(http), time_out)
    try:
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


def _with_common_headers(response: HttpResponse, audit_id: str, call: Call | None) -> HttpResponse:
    response.headers.append(("Audit-Id", audit_id))
    if all(name != "Cache-Control" for name, _ in response.headers):
        response.headers.append(("Cache-Control", "no-cache, private"))
    if call is None:
        return response
    response.headers += call.reply_headers
    if call.warnings:
        distinct = list(dict.fromkeys(call.warnings))
        headers = map(warning_header, distinct[:_MOST_WARNINGS])
        response.headers += as_many_as_fit(headers, _WARNINGS_BYTES)
    return response


def _refuse_unparsed(code: int, why: str) -> HttpResponse:
    """The Status for a request that the connection refuses itself, such as one too large."""
    status = {"code": code, "reason": _REASONS.get(code, "BadRequest"), "message": why}
    headers = [("Retry-After", "1")] if code == HTTPStatus.TOO_MANY_REQUESTS else []
    body = msgspec.json.encode(ApiError.from_status(status).status)
    return HttpResponse(code, body, headers=headers)
