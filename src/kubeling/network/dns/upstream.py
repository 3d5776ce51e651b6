"""Passes a query on to the servers that the machine itself would ask."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from dnslib import RCODE

from kubeling.machinery.addresses import parse_address
from kubeling.network.dns.wire import framed, is_reply_to, read_framed, reply_code

Server = tuple[str, int]

_TIMEOUT_SECONDS = 2
_MOST_AT_ONCE = 512
_SERVER_ERRORS = (RCODE.SERVFAIL, RCODE.NOTIMP, RCODE.REFUSED)
"""They say nothing about the name, so the machine's own resolver would ask the next server."""


def name_servers(resolv_conf: Path) -> list[Server]:
    """The servers of a resolv.conf. A laptop changes them with each network, so none are kept."""
    try:
        lines = [line.split() for line in resolv_conf.read_text(errors="replace").splitlines()]
    except OSError:
        return []
    named = (words[1] for words in lines if len(words) > 1 and words[0] == "nameserver")
    return [(str(address), 53) for address in map(parse_address, named) if address]


class UpstreamDns:
    def __init__(self, servers: Callable[[], Sequence[Server]]) -> None:
        self._servers = servers
        self._in_flight = 0
        self._last_good: Server | None = None

    async def ask(self, query: bytes, tcp: bool) -> bytes | None:
        """Returns the reply, or None if no server answers or too many queries are in flight.

        The limit keeps descriptors for the rest of the process, also if queries go in a loop.
        """
        if self._in_flight >= _MOST_AT_ONCE:
            return None
        self._in_flight += 1
        try:
            return await self._ask_in_turn(query, tcp)
        finally:
            self._in_flight -= 1

    async def _ask_in_turn(self, query: bytes, tcp: bool) -> bytes | None:
        reply = None
        for server in sorted(self._servers(), key=lambda each: each != self._last_good):
            with contextlib.suppress(OSError, EOFError):
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    reply = await (_over_tcp if tcp else _over_udp)(server, query)
                if reply_code(reply) not in _SERVER_ERRORS:
                    self._last_good = server
                    break
        return reply


async def _over_udp(server: Server, query: bytes) -> bytes:
    family = socket.AF_INET6 if ":" in server[0] else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as link:
        link.setblocking(False)
        link.connect(server)
        link.send(query)
        while True:
            reply = await asyncio.get_running_loop().sock_recv(link, 65535)
            if is_reply_to(query, reply):
                return reply


async def _over_tcp(server: Server, query: bytes) -> bytes:
    reader, writer = await asyncio.open_connection(*server)
    with contextlib.closing(writer):
        writer.write(framed(query))
        while True:
            reply = await read_framed(reader)
            if is_reply_to(query, reply):
                return reply
