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
        self._readers: list[asyncio.Task[None]] = []
        """The oldest first."""

    def add(self, connection: socket.socket) -> None:
        """Closes it when the peer does, or has had its time."""
        reader = asyncio.create_task(_discard_all(connection))
        reader.add_done_callback(lambda _: connection.close())
        reader.add_done_callback(self._readers.remove)
        self._readers.append(reader)
        for oldest in self._readers[:-MOST_LINGERING]:
            oldest.cancel()

    async def close(self) -> None:
        for reader in self._readers:
            reader.cancel()
        await asyncio.gather(*self._readers, return_exceptions=True)


async def _discard_all(connection: socket.socket) -> None:
    receive = asyncio.get_running_loop().sock_recv  # on Windows, a loop has no `add_reader`
    with contextlib.suppress(OSError):
        connection.setblocking(False)
        connection.shutdown(socket.SHUT_WR)
        async with asyncio.timeout(LINGER_SECONDS):
            while await receive(connection, _READ_BYTES):  # noqa: ASYNC110 - it does not poll
                await asyncio.sleep(0)  # a fast sender would never make us give way
