"""A small HTTP server, on which no peer can hold up another.

It takes sockets that are already bound, and calls one handler for all of them. `listener.py`
accepts connections. The TLS handshake settles which protocol each speaks: `connection.py` serves
HTTP/1.1, and `http2/` the other.

Upstream: `RunServer`, in staging/src/k8s.io/apiserver/pkg/server/secure_serving.go.
"""

import asyncio
import socket
from functools import partial

from kubeling.transport.client_certificates import ServerContext
from kubeling.transport.connection import Connection, Connections
from kubeling.transport.listener import Listener
from kubeling.transport.messages import Caller, Handler, Refuser


class HttpServer:
    """The handler gets a request once its head has come. A body is read only if it asks."""

    def __init__(self, handler: Handler, refuse: Refuser) -> None:
        self._connections = Connections(handler, refuse)
        self._listeners: list[Listener] = []

    async def listen(self, listener: socket.socket, tls: ServerContext | None) -> None:
        self._listeners.append(Listener(listener, tls, partial(_Reception, self._connections, tls)))

    async def close(self) -> None:
        for listener in self._listeners:
            await listener.close()
        await self._connections.close()


class _Reception(asyncio.Protocol):
    """Hands a connection on to its protocol, which is known only once the handshake is over."""

    def __init__(self, connections: Connections, context: ServerContext | None) -> None:
        self._connections, self._context = connections, context

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        address = (transport.get_extra_info("peername") or ("",))[0]
        tls = transport.get_extra_info("ssl_object")
        caller = self._context.caller_of(address, tls) if self._context else Caller(address)
        protocol: asyncio.Protocol
        if tls and tls.selected_alpn_protocol() == "h2":
            from kubeling.transport.http2.connection import Http2Connection

            protocol = Http2Connection(self._connections, caller)
        else:
            protocol = Connection(self._connections, caller)
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
