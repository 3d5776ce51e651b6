"""Passes a request on to an extension server, in the name of the user who made it.

That server believes our `X-Remote-*` headers, so any that the client sent are removed, with its
credentials. The proxies to pods and the streams to nodes pass requests on with the same functions.

Upstream: proxyHandler, in staging/src/k8s.io/kube-aggregator/pkg/apiserver/handler_proxy.go.
"""

from urllib.parse import quote

from kubeling.apiserver.call import Call
from kubeling.apiserver.routes import TOKEN_PROTOCOL, api_version_of
from kubeling.machinery import errors
from kubeling.machinery.objects import Object
from kubeling.registry.aggregator.delegation import (
    check_available,
    delegate_of,
    extension_target,
    identity_headers,
)
from kubeling.transport.client import Target, Unreachable
from kubeling.transport.messages import HttpResponse

_CREDENTIALS = ("authorization", "impersonate-", "x-remote-")


def delegate_for(call: Call) -> Object | None:
    """The APIService of the extension server that has the request's path."""
    attributes = call.attributes
    if attributes.resource:
        return delegate_of(call.registry, api_version_of(attributes)) if attributes.group else None
    path = attributes.path.removeprefix("/openapi/v3")
    if path.startswith("/apis/") and path.rstrip("/").count("/") == 3:
        return delegate_of(call.registry, path.removeprefix("/apis/").rstrip("/"))
    return None


async def serve_delegated(call: Call, service: Object) -> HttpResponse:
    check_available(service)
    try:
        target = extension_target(call.registry, service, onward_path(call, call.attributes.path))
    except Unreachable as error:
        raise _unreachable(error) from None
    headers = list(identity_headers(call.attributes.user))
    if not call.http.header("audit-id"):  # so that the two servers' audit logs can be joined
        headers.append(("Audit-ID", call.audit_id))
    return await pass_on(call, target, headers)


def onward_path(call: Call, path: str) -> str:
    """The path and the query to send on. It is made from the decoded path, which was authorized."""
    if {".", ".."} & set(path.split("/")):
        raise errors.BadRequest("a path that is passed on may not contain '.' or '..'")
    query = quote(call.http.raw_query, safe="%/:=&?~+!$,;'@()*[]")
    return quote(path, safe="/:=&~+!$,@*") + (f"?{query}" if query else "")


async def pass_on(call: Call, target: Target, extra: list[tuple[str, str]]) -> HttpResponse:
    """Sends the request to the target with extra headers, and streams its reply back."""
    from kubeling.transport.proxy import forward

    headers = onward_headers(call)
    try:
        return await forward(call.registry.http, call.http, target, [*headers, *extra])
    except Unreachable as error:
        raise _unreachable(error) from None


def onward_headers(call: Call) -> list[tuple[str, str]]:
    """The client's headers, without its credentials."""
    return [
        (name, _without_token(value) if name == "sec-websocket-protocol" else value)
        for name, value in call.http.headers
        if not name.startswith(_CREDENTIALS)
    ]


def _without_token(protocols: str) -> str:
    return ",".join(p for p in protocols.split(",") if not p.strip().startswith(TOKEN_PROTOCOL))


def _unreachable(error: Unreachable) -> errors.ServiceUnavailable:
    return errors.ServiceUnavailable(f"error trying to reach service: {error}")
