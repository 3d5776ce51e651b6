"""Joins a client to a node's stream. What the node understands passes through unread.

kubectl prefers WebSockets, in two protocols that the node does not speak. One, for `exec` and
`attach`, is translated to SPDY. The other, for `port-forward`, is SPDY wrapped in WebSocket
messages, and is only unwrapped.

Upstream: StreamTranslatorHandler and TunnelingHandler, in
staging/src/k8s.io/apiserver/pkg/util/proxy.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence

from kubeling.apiserver.call import Call
from kubeling.apiserver.proxying import pass_on
from kubeling.apiserver.streams.translation import CLIENT_PROTOCOL, NODE_PROTOCOL, Translation
from kubeling.client.node_agent import Pipes
from kubeling.machinery import errors
from kubeling.transport import websocket
from kubeling.transport.client import Target, Unreachable
from kubeling.transport.messages import HttpResponse
from kubeling.transport.upgrade import BackendStream, request_upgrade, splice
from kubeling.transport.websocket import WebSocket

_SPDY = "SPDY/3.1"
_VERSION_HEADER = "X-Stream-Protocol-Version"
_FORWARDING = "portforward.k8s.io"
_TUNNEL = f"{_SPDY}+{_FORWARDING}"
_KEEP_ALIVE_SECONDS = 1800
"""A runtime hangs up on a stream that is idle for hours. A client's own pings end here."""
_LINGER_SECONDS = 60


async def relay_process(call: Call, target: Target, pipes: Pipes) -> HttpResponse:
    """Joins the client to an `exec` or an `attach`."""
    if CLIENT_PROTOCOL not in _offers(call):
        return await pass_on(call, target, [])
    translation = Translation(pipes)

    async def serve(socket: WebSocket, node: BackendStream) -> None:
        await _Session(socket, node, translation).run()

    return await _onto_spdy(call, target, CLIENT_PROTOCOL, NODE_PROTOCOL, serve)


async def relay_ports(call: Call, target: Target) -> HttpResponse:
    if _TUNNEL not in _offers(call):
        return await pass_on(call, target, [])
    return await _onto_spdy(call, target, _TUNNEL, _FORWARDING, splice)


def _offers(call: Call) -> Sequence[str]:
    return websocket.offered_protocols(call.http) if call.http.upgrade == "websocket" else ()


async def _onto_spdy(
    call: Call,
    target: Target,
    client_protocol: str,
    node_protocol: str,
    serve: Callable[[WebSocket, BackendStream], Awaitable[None]],
) -> HttpResponse:
    """Accepts a WebSocket from the client, opens SPDY to the node, and has `serve` join the two."""

    async def serve_and_close(socket: WebSocket) -> None:
        with contextlib.closing(node):
            await serve(socket, node)
        await socket.close(_LINGER_SECONDS)

    try:  # the handshake is checked first, so that a bad one starts nothing on the node
        response = websocket.accept(call.http, serve_and_close, client_protocol)
    except ValueError as error:
        raise errors.BadRequest(str(error)) from None
    node = await _dial(target, node_protocol)
    return response


async def _dial(target: Target, protocol: str) -> BackendStream:
    try:
        reply, node = await request_upgrade("POST", target, _SPDY, [(_VERSION_HEADER, protocol)])
    except Unreachable as error:
        raise errors.internal_error(f"error dialing backend: {error}") from None
    if node is None:
        why = reply.body.decode(errors="replace").strip() if isinstance(reply.body, bytes) else ""
        raise errors.internal_error(f"unable to upgrade connection: {why}")
    return node


class _Session:
    """Each direction has a task, so that input that waits never holds up output."""

    def __init__(self, socket: WebSocket, node: BackendStream, translation: Translation) -> None:
        self._socket = socket
        self._node = node
        self._translation = translation
        self._takes_input = asyncio.Event()

    async def run(self) -> None:
        await self._socket.write(self._translation.greeting())
        async with asyncio.TaskGroup() as tasks:
            others = [tasks.create_task(work) for work in (self._carry_input(), self._keep_alive())]
            await self._carry_output()
            for task in others:
                task.cancel()
        await self._socket.write(self._translation.farewell())

    async def _carry_output(self) -> None:
        while not (self._socket.closed or self._translation.is_over):
            self._node.write_now(self._translation.node.outgoing())
            if self._translation.takes_input:
                self._takes_input.set()
            if not (data := await self._node.read()):
                return
            for message in self._translation.from_node(data):
                await self._socket.write(message)

    async def _carry_input(self) -> None:
        await self._takes_input.wait()
        with contextlib.closing(self._node):
            while message := await self._socket.read():
                self._translation.from_client(message)
                await self._node.write(self._translation.node.outgoing())

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
            self._translation.node.ping()
            await self._node.write(self._translation.node.outgoing())
