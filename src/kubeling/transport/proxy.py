"""Passes a request on to another server, and its reply back as it comes.

The API server is a proxy for extension servers, for kubelets and for the `proxy` subresources. The
reply may be a watch or a log that never ends, so it is streamed and never gathered. A request to
switch protocols is passed on too, and then the two connections are joined.

Upstream: `UpgradeAwareHandler`, in staging/src/k8s.io/apimachinery/pkg/util/proxy.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from kubeling.transport.client import HttpClient, Target, Unreachable
from kubeling.transport.messages import Duplex, HttpRequest, HttpResponse
from kubeling.transport.upgrade import HEAD_SECONDS, request_upgrade, splice

_HOP_BY_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer"),
    *("transfer-encoding", "upgrade", "host", "expect", "content-length"),
    *("accept-encoding", "content-encoding"),  # the client unpacks whatever comes packed
}
_SPDY_LINGER_SECONDS = 10  # its clients ping all along, and leave once their streams have ended
_Headers = list[tuple[str, str]]
_WhileOpen = Callable[[Callable[[], None]], AbstractContextManager[object]]
"""Takes the function that closes a connection. Its context lasts as long as the connection."""


async def forward(
    client: HttpClient, http: HttpRequest, target: Target, headers: _Headers
) -> HttpResponse:
    """Sends these headers in place of the request's own. Raises Unreachable."""
    if http.upgrade:
        return await forward_upgrade(http, target, headers, partial(client.streaming_from, target))
    try:
        async with asyncio.timeout(HEAD_SECONDS):
            return await _exchange(client, http, target, _onward(http, headers))
    except TimeoutError:
        raise Unreachable("context deadline exceeded") from None


async def forward_upgrade(
    http: HttpRequest, target: Target, headers: _Headers, while_open: _WhileOpen = nullcontext
) -> HttpResponse:
    """The server's refusal, or a 101 whose `takeover` joins the client to the server."""
    protocol = http.header("upgrade")
    response, server = await request_upgrade(http.method, target, protocol, _onward(http, headers))
    if server is None:
        response.headers = _end_to_end(response.headers)
        return response

    async def carry(peer: Duplex) -> None:
        linger = _SPDY_LINGER_SECONDS if http.upgrade.startswith("spdy/") else 0
        with while_open(server.close):
            await splice(peer, server, linger)

    response.takeover = carry
    return response


def _onward(http: HttpRequest, headers: _Headers) -> _Headers:
    headers = [*_end_to_end(headers), ("X-Forwarded-For", http.peer.address)]
    if any(not value.replace("\t", " ").isprintable() for _, value in headers):
        raise Unreachable("a header holds a character that cannot be passed on")
    return headers


def _end_to_end(headers: Iterable[tuple[str, str]]) -> _Headers:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]


async def _exchange(
    client: HttpClient, http: HttpRequest, target: Target, headers: _Headers
) -> HttpResponse:
    response = HttpResponse(content_type="")

    async def body() -> AsyncGenerator[bytes, None]:
        async with client.stream(http.method, target, headers, http.body) as reply:
            response.status, response.headers = reply.status, _end_to_end(reply.headers)
            yield b""
            async for chunk in reply.chunks:
                yield chunk

    chunks = body()
    await anext(chunks)  # once begun, a generator is closed even if nobody reads it to its end
    if response.status in (204, 304) or http.method == "HEAD":
        await chunks.aclose()
    else:
        response.body = chunks
    return response
