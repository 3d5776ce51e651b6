"""Records the requests that come over HTTPS. `registry/audit` says what an audit log is.

A request is *received* once its sender is known, and before any impersonation: the Policy goes by
who really asks. One with a wrong token has no sender, and gets a single event.

Upstream: WithAudit and WithFailedAuthenticationAudit, in
staging/src/k8s.io/apiserver/pkg/endpoints/filters.
"""

import ipaddress
from functools import partial

from kubeling.apiserver.routes import is_long_running, parse_route
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import EMPTY
from kubeling.machinery.users import User
from kubeling.registry.audit.record import Auditor, Origin, Record
from kubeling.registry.auth.attributes import AuthorizationAttributes
from kubeling.transport.messages import HttpRequest, HttpResponse

_LONGEST_AGENT = 1024
_MOST_FORWARDERS = 100
_CLIENT_LEFT = ApiError.from_status(
    {"code": 499, "message": "the exchange ended before the request was answered"}
).status
"""No code was sent. This one is nginx's for the case, and is neither a success nor our fault."""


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
            record.note_result(_CLIENT_LEFT, _CLIENT_LEFT["code"])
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
        else:
            record.write("ResponseStarted")
            if isinstance(response.body, bytes) and not response.takeover:
                record.write("ResponseComplete")
            else:
                response.when_ended += (partial(record.write, "ResponseComplete"),)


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
