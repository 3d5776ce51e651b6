"""Relays the API traffic of a node's local processes, so that failing the node can cut it off.

The processes share this machine's loopback with everything else, so the API server cannot tell
which node a connection is from. Each node therefore has a port of its own, which passes bytes on
unread. TLS still ends at the API server, whose certificate names 127.0.0.1.
"""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from urllib.parse import urlsplit

from kubeling.runtime.process.ports import LOOPBACK

_READ_BYTES = 256 * 1024


class ApiRelay:
    def __init__(self, api_url: str, is_cut_off: Callable[[], bool]) -> None:
        self._api = urlsplit(api_url)
        self._is_cut_off = is_cut_off
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        self._connections: set[asyncio.Task[None]] = set()
        self._server = asyncio.create_task(asyncio.start_server(self._accept, sock=self._listener))

    def drop_connections(self) -> None:
        for connection in self._connections:
            connection.cancel()

    async def close(self) -> None:
        (await self._server).close()
        self.drop_connections()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._is_cut_off():
            writer.transport.abort()
            return
        connection = asyncio.create_task(self._relay(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.transport.abort())

    async def _relay(self, from_pod: asyncio.StreamReader, to_pod: asyncio.StreamWriter) -> None:
        try:
            from_api, to_api = await asyncio.open_connection(self._api.hostname, self._api.port)
        except OSError:  # the API server has stopped
            return
        try:
            await asyncio.gather(_pass_on(from_pod, to_api), _pass_on(from_api, to_pod))
        finally:
            to_api.transport.abort()


async def _pass_on(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """When one direction ends, closing its writer ends the other."""
    with contextlib.suppress(OSError):
        while (data := await reader.read(_READ_BYTES)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
    writer.close()
