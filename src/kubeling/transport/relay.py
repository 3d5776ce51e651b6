"""Passes all that arrives at a socket on to another address, and the answers back.

A TCP client gets a connection of its own. UDP has none, so each sender gets a socket of its own,
by which its answers are known.
"""

import asyncio
import contextlib
import socket
import struct
from collections import OrderedDict

Address = tuple[str, int]

_CHUNK_BYTES = 1 << 16
_MOST_SENDERS = 1024
_AT_ONCE = struct.pack("ii", 1, 0)


class StreamRelay:
    def __init__(self, listener: socket.socket, target: Address) -> None:
        self._listener, self.target = listener, target
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._server = await asyncio.start_server(self._accept, sock=self._listener)

    async def close(self) -> None:
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._relay(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A failure reaches both ends as a reset, so that neither takes a part for the whole."""
        ends, is_whole = [writer], False
        try:
            with contextlib.suppress(OSError, ExceptionGroup):
                answers, onward = await asyncio.open_connection(*self.target)
                ends.append(onward)
                async with asyncio.TaskGroup() as both_ways:
                    both_ways.create_task(_copy(reader, onward))
                    both_ways.create_task(_copy(answers, writer))
                is_whole = True
        finally:
            for end in ends:
                if is_whole:
                    end.close()
                else:
                    _reset(end)


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    """An end is passed on for this direction alone, since the answer may still be coming."""
    while data := await source.read(_CHUNK_BYTES):
        sink.write(data)
        await sink.drain()
    sink.write_eof()


def _reset(end: asyncio.StreamWriter) -> None:
    if not end.is_closing():
        end.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _AT_ONCE)
        end.transport.abort()


class DatagramRelay:
    """Beyond the most senders, the one that has been silent for longest is forgotten."""

    def __init__(self, listener: socket.socket, target: Address) -> None:
        self._listener, self.target = listener, target
        self._loop = asyncio.get_running_loop()
        self._links: OrderedDict[Address, socket.socket] = OrderedDict()

    async def start(self) -> None:
        self._listener.setblocking(False)
        self._loop.add_reader(self._listener.fileno(), self._pass_on)

    async def close(self) -> None:
        for each in (self._listener, *self._links.values()):
            self._close(each)

    def _pass_on(self) -> None:
        with contextlib.suppress(OSError):  # a datagram may be lost
            data, sender = self._listener.recvfrom(_CHUNK_BYTES)
            self._link_of(sender).sendto(data, self.target)

    def _pass_back(self, link: socket.socket, sender: Address) -> None:
        with contextlib.suppress(OSError):
            data, source = link.recvfrom(_CHUNK_BYTES)
            if source == self.target:
                self._listener.sendto(data, sender)

    def _link_of(self, sender: Address) -> socket.socket:
        if sender not in self._links:
            if len(self._links) == _MOST_SENDERS:
                self._close(self._links.popitem(last=False)[1])
            link = self._links[sender] = socket.socket(type=socket.SOCK_DGRAM)
            link.setblocking(False)
            self._loop.add_reader(link.fileno(), self._pass_back, link, sender)
        self._links.move_to_end(sender)
        return self._links[sender]

    def _close(self, link: socket.socket) -> None:
        self._loop.remove_reader(link.fileno())
        link.close()
