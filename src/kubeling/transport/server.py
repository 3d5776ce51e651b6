"""A small HTTP/1.1 server, on which no peer can hold up another."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections import deque
from collections.abc import AsyncGenerator
from typing import cast

from kubeling.transport.client import Unreachable
from kubeling.transport.messages import Handler, HttpRequest, HttpResponse, Peer, Refuser
from kubeling.transport.parsing import Refusal, RequestParser

REQUEST_SECONDS = 90
"""How long a connection may take to bring its next whole request."""
STALL_SECONDS = 1800
"""How long a peer may leave what we send it unread."""

_MAX_PIPELINED = 16
_READ_BYTES, _WRITE_BYTES = 256 * 1024, 2**20
_log = logging.getLogger(__name__)


class HttpServer:
    def __init__(self, handler: Handler, refuse: Refuser) -> None:
        self.handler = handler
        self.refuse = refuse
        self.connections: set[_Connection] = set()
        self.tasks: set[asyncio.Task[None]] = set()
        self._listeners: list[asyncio.Server] = []

    async def listen(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        loop = asyncio.get_running_loop()
        server = await loop.create_server(
            lambda: _Connection(self), sock=listener, ssl=tls, backlog=1024
        )
        self._listeners.append(server)

    async def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        for connection in list(self.connections):
            connection.transport.abort()
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)


class _Connection(asyncio.Protocol):
    """Answers requests one at a time, in order. After an upgrade it is the handler's `Duplex`."""

    transport: asyncio.Transport

    def __init__(self, server: HttpServer) -> None:
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._inbox: deque[tuple[HttpRequest | Refusal, bool]] = deque()
        self._task: asyncio.Task[None] | None = None
        self._streaming = self._deaf = self._paused = False
        self._raw: asyncio.StreamReader | None = None
        """All that has come after a request to switch protocols."""
        self._writable = asyncio.Event()
        self._writable.set()
        self._waiting_since = self._loop.time()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        address = transport.get_extra_info("peername") or ("",)
        tls = transport.get_extra_info("ssl_object")
        parsed, der = (tls.getpeercert(), tls.getpeercert(True)) if tls else (None, None)
        self._address = address[0]
        peer = Peer(self._address, parsed, der, self._answer_early)
        self._parser = RequestParser(peer, self._accept, self._invite_body)
        self._server.connections.add(self)
        self._watchdog = self._loop.call_later(REQUEST_SECONDS, self._drop_if_silent)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        self._watchdog.cancel()
        self._parser.close()
        self._deaf = True
        self._inbox.clear()
        self._writable.set()
        if self._raw:
            self._raw.feed_eof()
        # A handler is left to finish, so that no write stops halfway. A stream might never end.
        if self._task and self._streaming:
            self._task.cancel()

    def pause_writing(self) -> None:
        self._writable.clear()
        self._waiting_since = self._loop.time()

    def resume_writing(self) -> None:
        self._writable.set()

    def data_received(self, data: bytes) -> None:
        if self._raw:
            self._raw.feed_data(data)
        elif not self._deaf:
            try:
                early = self._parser.feed(data)
            except Refusal as refusal:
                self._deaf = True
                self._accept(refusal, keep_alive=False)
                return
            if early is not None:
                self._raw = asyncio.StreamReader(_READ_BYTES)
                self._raw.set_transport(self.transport)
                self._raw.feed_data(early)

    def eof_received(self) -> None:
        self._refuse_unfinished(400, "the request was cut short")

    @property
    def closed(self) -> bool:
        return self.transport.is_closing()

    async def read(self) -> bytes:
        return await self._raw.read(_READ_BYTES) if self._raw else b""

    async def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)
            await self._writable.wait()

    def _invite_body(self) -> None:
        if not self._task:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _answer_early(self, response: HttpResponse) -> None:
        self._inbox.clear()
        if isinstance(response.body, bytes) and not self.transport.is_closing():
            self.transport.write(response.head(keep_alive=False) + response.body)
            self.transport.close()

    def _refuse_unfinished(self, status: int, why: str) -> None:
        if self._parser.unfinished and not (self._task or self._deaf):
            self._answer_early(self._server.refuse(status, why))

    def _drop_if_silent(self) -> None:
        stalled = not self._writable.is_set()
        waited = self._loop.time() - self._waiting_since if stalled or not self._task else 0
        left = (STALL_SECONDS if stalled else REQUEST_SECONDS) - waited
        if left > 0:
            self._watchdog = self._loop.call_later(min(left, REQUEST_SECONDS), self._drop_if_silent)
        else:
            self._refuse_unfinished(408, "the request did not arrive in time")
            self.transport.abort()

    def _accept(self, request: HttpRequest | Refusal, keep_alive: bool) -> None:
        self._inbox.append((request, keep_alive))
        if len(self._inbox) >= _MAX_PIPELINED and not self._paused:
            self._paused = True
            self.transport.pause_reading()
        if not self._task:
            self._task = self._loop.create_task(self._answer_all())
            self._server.tasks.add(self._task)
            self._task.add_done_callback(self._server.tasks.discard)

    async def _answer_all(self) -> None:
        try:
            while self._inbox:
                request, keep_alive = self._inbox.popleft()
                if self._paused and not self._inbox and not self.transport.is_closing():
                    self._paused = False
                    self.transport.resume_reading()
                await self._answer(request, keep_alive)
                if self._inbox:
                    await asyncio.sleep(0)  # handlers seldom suspend, and others wait for a turn
        except Unreachable:
            self.transport.abort()  # the source of a stream is gone, and the peer must notice
        except Exception:
            _log.exception("a response to %s broke off", self._address)
            self.transport.abort()
        finally:
            self._task, self._waiting_since = None, self._loop.time()

    async def _answer(self, request: HttpRequest | Refusal, keep_alive: bool) -> None:
        if isinstance(request, Refusal):
            response = self._server.refuse(request.status, request.reason)
        else:
            response = await self._server.handler(request)
        head = response.head(keep_alive)
        if response.takeover:
            await self.write(head)
            await response.takeover(self)
        elif isinstance(request, HttpRequest) and request.method == "HEAD":
            await self.write(head)
        elif isinstance(response.body, bytes):
            await self._write_whole(head, response.body)
        else:
            await self._stream(head, response.body)
        if isinstance(request, Refusal):
            # Closing on a peer that is still sending resets the connection, and it would never
            # read the refusal. What it sends meanwhile is thrown away.
            self._loop.call_later(2, self.transport.close)
        elif not keep_alive:
            self._inbox.clear()
            self.transport.close()

    async def _write_whole(self, head: bytes, body: bytes) -> None:
        await self.write(head + body[:_WRITE_BYTES])
        for start in range(_WRITE_BYTES, len(body), _WRITE_BYTES):
            await asyncio.sleep(0)  # to encrypt all at once would hold up the other peers
            await self.write(body[start : start + _WRITE_BYTES])

    async def _stream(self, head: bytes, chunks: AsyncGenerator[bytes, None]) -> None:
        self._streaming = True
        async with contextlib.aclosing(chunks):
            await self.write(head)
            while not self.transport.is_closing():
                if (chunk := await anext(chunks, None)) is None:
                    await self.write(b"0\r\n\r\n")
                    break
                if chunk:
                    await self.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                    await asyncio.sleep(0)  # a peer that keeps up would never make us give way
        self._streaming = False
