"""Takes DNS queries over UDP and TCP."""

import asyncio
import contextlib
import socket
from collections.abc import Coroutine
from typing import Any

from kubeling.network.dns.answering import Answerer
from kubeling.network.dns.wire import framed, read_framed
from kubeling.network.plan.rules import Endpoint

_IDLE_SECONDS = 10
_MOST_CONNECTIONS = 256


class DnsServer(asyncio.DatagramProtocol):
    """Listens on any free ports, since the machine or a pod on its network may want port 53.

    The node's rules translate port 53 of the DNS address to `listeners`.
    """

    def __init__(self, address: str, answerer: Answerer) -> None:
        self._answerer = answerer
        self._tasks: set[asyncio.Task[None]] = set()
        self._connections = 0
        self._open = contextlib.ExitStack()
        self._udp = self._open.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._udp.bind((address, 0))
        self._tcp = self._open.enter_context(socket.create_server((address, 0)))
        self.listeners = {
            "udp": Endpoint(*self._udp.getsockname()),
            "tcp": Endpoint(*self._tcp.getsockname()),
        }

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        self._datagrams, _ = await loop.create_datagram_endpoint(lambda: self, sock=self._udp)
        self._open.callback(self._datagrams.close)
        self._open.callback((await asyncio.start_server(self._accept, sock=self._tcp)).close)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._open.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def datagram_received(self, data: bytes, addr: Any) -> None:
        self._spawn(self._answer_datagram(data, addr))

    async def _answer_datagram(self, query: bytes, client: Any) -> None:
        if reply := await self._answerer.reply(query, tcp=False):
            self._datagrams.sendto(reply, client)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._connections < _MOST_CONNECTIONS:
            self._connections += 1
            self._spawn(self._serve_connection(reader, writer))
        else:
            writer.close()

    async def _serve_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            with contextlib.suppress(OSError, EOFError):
                while not writer.is_closing():
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await writer.drain()
                        query = await read_framed(reader)
                    if not (reply := await self._answerer.reply(query, tcp=True)):
                        break
                    writer.write(framed(reply))
        finally:
            self._connections -= 1
            writer.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
