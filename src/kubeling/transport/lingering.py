"""Lets a refusal reach a client that is still sending.

To close a socket on which data still arrives resets the connection, and most clients read no reply
before they have sent their whole request. So the socket is kept open, and what arrives is thrown
away. That is done below TLS, whose buffers would cost half a megabyte for each such client.
"""

import asyncio
import contextlib
import socket

LINGER_SECONDS = 30
MOST_LINGERING = 256

_READ_BYTES = 256 * 1024


class LingeringSockets:
    def __init__(self) -> None:
        self._deadlines: dict[socket.socket, asyncio.TimerHandle] = {}

    def add(self, connection: socket.socket) -> None:
        """Closes it when the peer does, or has had its time."""
        if len(self._deadlines) >= MOST_LINGERING:
            self._close(next(iter(self._deadlines)))
        loop = asyncio.get_running_loop()
        connection.setblocking(False)
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
        self._deadlines[connection] = loop.call_later(LINGER_SECONDS, self._close, connection)
        loop.add_reader(connection.fileno(), self._discard, connection)

    def close(self) -> None:
        for connection in list(self._deadlines):
            self._close(connection)

    def _discard(self, connection: socket.socket) -> None:
        try:
            has_ended = not connection.recv(_READ_BYTES)
        except OSError as error:
            has_ended = not isinstance(error, BlockingIOError)
        if has_ended:
            self._close(connection)

    def _close(self, connection: socket.socket) -> None:
        self._deadlines.pop(connection).cancel()
        asyncio.get_running_loop().remove_reader(connection.fileno())
        connection.close()
