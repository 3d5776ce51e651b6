"""A small HTTP/1.1 server, on which no peer can hold up another."""

import asyncio
import socket
import ssl

from kubeling.transport.connection import Connection, Connections
from kubeling.transport.messages import Handler, Refuser


class HttpServer:
    """The handler gets a request once its head has come. A body is read only if it asks."""

    def __init__(self, handler: Handler, refuse: Refuser) -> None:
        self.connections = Connections(handler, refuse)
        self._listeners: list[asyncio.Server] = []

    async def listen(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        loop = asyncio.get_running_loop()
        server = await loop.create_server(
            lambda: Connection(self.connections), sock=listener, ssl=tls, backlog=1024
        )
        self._listeners.append(server)

    async def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        await self.connections.close()
