"""Accepts connections, and charges each to the budget while its TLS handshake lasts.

A handshake that a peer leaves unfinished holds its buffers for a minute, and needs no credentials.
asyncio's own server tells of a connection only once that is over, so nothing could bound how many
there are. Hence the accepting is done here.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable
from typing import NamedTuple

from kubeling.machinery.users import ANONYMOUS
from kubeling.transport.budget import shared_budgets

_BACKLOG = 1024
_MORE_IN_ONE_TURN = 7
"""How many waiting connections are accepted at once. On a busy loop, a turn for each is slow."""
_RETRY_SECONDS = 0.05
_HANDSHAKE_BYTES = 64 * 1024
_HANDSHAKES = "TLS handshakes"
"""The user whom handshakes are charged to. Unlike anonymous peers, they get time to finish."""


class _Handshake(NamedTuple):
    task: asyncio.Task[None]

    def evict(self) -> None:
        self.task.cancel()


class Listener:
    """Takes the socket over, and closes it in the end."""

    def __init__(
        self,
        listening: socket.socket,
        tls: ssl.SSLContext | None,
        new_protocol: Callable[[], asyncio.Protocol],
    ) -> None:
        listening.setblocking(False)
        listening.listen(_BACKLOG)
        self._socket, self._tls, self._new_protocol = listening, tls, new_protocol
        self._loop = asyncio.get_running_loop()
        self._budget = shared_budgets().of(ANONYMOUS)
        self._handshakes: set[_Handshake] = set()
        self._accepting = asyncio.create_task(self._accept_all())

    async def close(self) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        self._socket.close()
        for handshake in self._handshakes:
            handshake.evict()
        await asyncio.gather(*(each.task for each in self._handshakes), return_exceptions=True)

    async def _accept_all(self) -> None:
        while True:
            try:
                link, _ = await self._loop.sock_accept(self._socket)
                self._begin_handshake(link)
                with contextlib.suppress(BlockingIOError):
                    for _ in range(_MORE_IN_ONE_TURN):
                        self._begin_handshake(self._socket.accept()[0])
            except OSError:  # such as no descriptor to spare; the peer waits in the backlog
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(0)  # a task that is cancelled before its start closes nothing

    def _begin_handshake(self, link: socket.socket) -> None:
        handshake = _Handshake(asyncio.create_task(self._connect(link)))

        def forget(_: object) -> None:
            self._handshakes.remove(handshake)
            self._budget.release(handshake)

        handshake.task.add_done_callback(forget)
        self._handshakes.add(handshake)
        self._budget.charge(handshake, _HANDSHAKES, _HANDSHAKE_BYTES)

    async def _connect(self, link: socket.socket) -> None:
        with contextlib.suppress(OSError):  # the peer has left, or speaks no TLS that we take
            await self._loop.connect_accepted_socket(self._new_protocol, link, ssl=self._tls)
