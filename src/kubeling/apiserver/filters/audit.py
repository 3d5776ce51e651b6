"""Records the requests that come over HTTPS. `registry/audit` says what an audit log is.

A request is *received* once its sender is known, and before any impersonation: the Policy goes by
who really asks. One with a wrong token has no sender, and gets a single event.

Upstream: WithAudit and WithFailedAuthenticationAudit, in
staging/src/k8s.io/apiserver/pkg/endpoints/filters.
"""

import contextlib
import ipaddress
from collections.abc import Awaitable, Callable
from functools import partial

from kubeling.apiserver.replies import Chunks
from kubeling.apiserver.routes import is_long_running, parse_route
from kubeling.machinery.errors import ApiError, BadRequest
from kubeling.machinery.objects import EMPTY
from kubeling.machinery.users import User
from kubeling.registry.audit.record import Auditor, Origin, Record
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.transport.messages import HttpRequest, HttpResponse, Upgraded

_LONGEST_AGENT = 1024
_MOST_FORWARDERS = 100


class HttpAudit:
    def __init__(self, auditor: Auditor) -> None:
        self._auditor = auditor

    def received(
        self, http: HttpRequest, asked: AuthorizationAttributes, audit_id: str
    ) -> Record | None:
        if record := self._auditor.record(asked, _origin(http, audit_id)):
            record.write("RequestReceived")
        return record

    def unauthenticated(self, http: HttpRequest, error: ApiError, audit_id: str) -> None:
        asked = parse_route(http, User(""))[0]
        if record := self._auditor.record(asked, _origin(http, audit_id)):
            record.note_result(error.status, error.code)
            record.write("ResponseStarted")

    def broke_off(self, record: Record | None) -> None:
        if record:
            record.note_result(BadRequest("the body of the request did not arrive").status, 400)
            record.write("ResponseComplete")

    def answered(
        self, record: Record | None, asked: AuthorizationAttributes, response: HttpResponse
    ) -> None:
        """Completes the record, or has the response do so when its stream ends."""
        if record is None:
            return
        record.note_result(EMPTY, response.status)
        if record.has_panicked:
            record.write("Panic")
        elif not is_long_running(asked):
            record.write("ResponseComplete")
        elif response.takeover:
            response.takeover = partial(_recorded_takeover, record, response.takeover)
        elif not isinstance(response.body, bytes):
            response.body = _recorded_stream(record, response.body)
        else:
            record.write("ResponseStarted")
            record.write("ResponseComplete")


async def _recorded_stream(record: Record, chunks: Chunks) -> Chunks:
    record.write("ResponseStarted")
    try:
        async with contextlib.aclosing(chunks):
            async for chunk in chunks:
                yield chunk
    finally:
        record.write("ResponseComplete")


async def _recorded_takeover(
    record: Record, takeover: Callable[[Upgraded], Awaitable[None]], connection: Upgraded
) -> None:
    record.write("ResponseStarted")
    try:
        await takeover(connection)
    finally:
        record.write("ResponseComplete")


def _origin(http: HttpRequest, audit_id: str) -> Origin:
    agent = http.header("user-agent")
    if len(agent) > _LONGEST_AGENT:
        agent = f"{agent[:_LONGEST_AGENT]}...TRUNCATED"
    uri = f"{http.path}?{http.raw_query}" if http.raw_query else http.path
    return Origin(audit_id, uri, _source_ips(http), agent)


def _source_ips(http: HttpRequest) -> list[str]:
    """What proxies claim, and then the connection's own address, which alone is certain."""
    forwarders = http.header("x-forwarded-for").split(",", _MOST_FORWARDERS)
    found = list(filter(None, map(_address_in, forwarders)))
    if (real := _address_in(http.header("x-real-ip"))) and real not in found:
        found.append(real)
    return found if found[-1:] == [http.peer.address] else [*found, http.peer.address]


def _address_in(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text.strip())) if text else ""
    except ValueError:
        return ""
