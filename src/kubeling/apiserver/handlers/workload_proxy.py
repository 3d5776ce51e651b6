"""The `proxy` subresource of pods, Services and nodes.

`/api/v1/namespaces/default/services/web:80/proxy/index.html` fetches that page from one of the
Service's pods. The pod believes itself to be at the root, so its redirects and the links in its
HTML are rewritten to lead back through the proxy.

Upstream: ProxyREST, in pkg/registry/core/pod/rest/subresources.go, and the rewriting Transport, in
staging/src/k8s.io/apimachinery/pkg/util/proxy/transport.go.
"""

import contextlib
import re
from functools import cache
from urllib.parse import quote

from msgspec.structs import replace

from kubeling.apiserver.call import Call
from kubeling.apiserver.connections import admit_connection, agent_of
from kubeling.apiserver.proxying import onward_headers, onward_path, pass_on
from kubeling.apiserver.replies import Chunks
from kubeling.registry.rest import reading
from kubeling.registry.rest.kind import Request
from kubeling.registry.rest.locating import Destination, is_kubelet, origin_of
from kubeling.transport.client import Target
from kubeling.transport.messages import HttpResponse
from kubeling.transport.tls import unverified_context

_LINK = rb"""(?i)(\s(?:href|src|action|poster|data|cite|background)\s*=\s*["']?)/(?!/)"""
_LONGEST_TAG = 64 * 1024
_any_certificate = cache(unverified_context)  # no authority vouches for a pod's address


async def serve_proxy(call: Call, request: Request) -> HttpResponse:
    registry, http, whole = call.registry, call.http, call.attributes.path
    destination = Destination.parse(request.name)
    path = "/".join(["", *call.tail]) + ("/" if whole.endswith("/") else "")
    await admit_connection(call, request, f"{request.resource.kind}ProxyOptions", {"path": path})
    obj = await reading.get(registry, replace(request, name=destination.name))
    origin = None if is_kubelet(obj, destination) else origin_of(registry, obj, destination)
    if not path and http.method in ("GET", "HEAD") and not http.upgrade:
        return HttpResponse(301, headers=[("Location", onward_path(call, f"{whole}/"))])
    onward = onward_path(call, path or "/")
    if origin:
        target = Target(origin + onward, _any_certificate())
        response = await pass_on(call, target, [("X-Forwarded-Uri", quote(whole))])
    else:
        inner_path, _, query = onward.partition("?")
        inner = replace(http, path=inner_path, raw_query=query, headers=onward_headers(call))
        response = await agent_of(call, destination.name).serve(inner)
    return _rebased(response, quote(whole.removesuffix(path), safe="/:"))


def _rebased(response: HttpResponse, prefix: str) -> HttpResponse:
    """Makes what points to the root of the pod's site point through the proxy."""
    for index, (name, value) in enumerate(response.headers):
        if name.lower() == "location" and value.startswith("/") and not value.startswith("//"):
            response.headers[index] = name, prefix + value
        is_page = name.lower() == "content-type" and value.startswith("text/html")
        if is_page and not isinstance(response.body, bytes):
            response.body = _with_links_under(prefix.encode(), response.body)
    return response


async def _with_links_under(prefix: bytes, chunks: Chunks) -> Chunks:
    def rewritten(text: bytes) -> bytes:
        return re.sub(_LINK, lambda found: found[1] + prefix + b"/", text)

    held = b""
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            held += chunk
            # A link may lie across two chunks, so what follows the last whole tag is held back.
            is_too_long = len(held) > _LONGEST_TAG + len(chunk)
            whole = len(held) if is_too_long else held.rfind(b">") + 1
            yield rewritten(held[:whole])
            held = held[whole:]
    yield rewritten(held)
