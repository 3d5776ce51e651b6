"""A small HTTP/1.1 server, on which no peer can hold up another.

It takes sockets that are already bound, and calls one handler for all of them. `listener.py`
accepts connections, and `connection.py` serves each.

Upstream: `RunServer`, in staging/src/k8s.io/apiserver/pkg/server/secure_serving.go.
"""

import socket
import ssl

from kubeling.transport.connection import Connection, Connections
from kubeling.transport.listener import Listener
from kubeling.transport.messages import Handler, Refuser


class HttpServer:
    """The handler gets a request once its head has come. A body is read only if it asks."""

    def __init__(self, handler: Handler, refuse: Refuser) -> None:
        self._connections = Connections(handler, refuse)
        self._listeners: list[Listener] = []

    async def listen(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._listeners.append(Listener(listener, tls, lambda: Connection(self._connections)))

    async def close(self) -> None:
        for listener in self._listeners:
            await listener.close()
        await self._connections.close()
