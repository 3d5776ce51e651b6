"""A small HTTP/1.1 server on httptools, with limits on what a peer can make it hold."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections import deque
from collections.abc import AsyncGenerator
from http import HTTPStatus
from typing import cast

import httptools

from kubeling.transport.messages import (
    Handler,
    HttpRequest,
    HttpResponse,
    Peer,
    Refuser,
    parse_query,
)

MAX_HEADER_BYTES = 1024 * 1024
MAX_BODY_BYTES = 3 * 1024 * 1024
REQUEST_SECONDS = 90
"""How long a connection may take to bring its next whole request."""

_MAX_PIPELINED = 16
_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}" for status in HTTPStatus}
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


class _Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class _Connection(asyncio.Protocol):
    """Parses requests as they arrive, and answers them one at a time, in order."""

    transport: asyncio.Transport

    def __init__(self, server: HttpServer) -> None:
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpRequestParser(self)
        self._inbox: deque[tuple[HttpRequest | _Refusal, bool]] = deque()
        self._task: asyncio.Task[None] | None = None
        self._streaming = self._deaf = self._paused = False
        self._writable = asyncio.Event()
        self._writable.set()
        self._waiting_since = self._loop.time()
        self.on_message_begin()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        address = transport.get_extra_info("peername") or ("",)
        self._peer = Peer(address[0], transport.get_extra_info("peercert"))
        self._server.connections.add(self)
        self._watchdog = self._loop.call_later(REQUEST_SECONDS, self._drop_if_silent)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        self._watchdog.cancel()
        self._inbox.clear()
        self._writable.set()
        # A handler is left to finish, so that no write stops halfway. A stream might never end.
        if self._task and self._streaming:
            self._task.cancel()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def data_received(self, data: bytes) -> None:
        if self._deaf:
            return
        try:
            self._parser.feed_data(data)
            if self._in_head:
                self._count_head(len(data))
        except httptools.HttpParserUpgrade:
            self._deaf = True
        except (httptools.HttpParserError, _Refusal) as error:
            cause = error.__context__ if isinstance(error, httptools.HttpParserError) else error
            self._deaf = True
            malformed = _Refusal(400, f"malformed HTTP request: {error}")
            self._accept(cause if isinstance(cause, _Refusal) else malformed, keep_alive=False)

    def on_message_begin(self) -> None:
        self._target = b""
        self._headers: list[tuple[str, str]] = []
        self._body = bytearray()
        self._in_head, self._head_bytes = True, 0

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name.decode("latin-1").lower(), value.decode(errors="replace")))

    def on_headers_complete(self) -> None:
        self._in_head = False
        if ("expect", "100-continue") in self._headers and not self._task:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        self._body += part
        if len(self._body) > MAX_BODY_BYTES:
            raise _Refusal(413, f"Request entity too large: limit is {MAX_BODY_BYTES}")

    def on_message_complete(self) -> None:
        path, _, query = self._target.decode(errors="replace").partition("?")
        method = self._parser.get_method().decode()
        request = HttpRequest(
            method, path, parse_query(query), self._headers, bytes(self._body), self._peer
        )
        self._accept(
            request, self._parser.should_keep_alive() and not self._parser.should_upgrade()
        )

    def _count_head(self, size: int) -> None:
        self._head_bytes += size
        if self._head_bytes > MAX_HEADER_BYTES:
            raise _Refusal(431, f"request headers too large: limit is {MAX_HEADER_BYTES}")

    def _drop_if_silent(self) -> None:
        left = REQUEST_SECONDS - (0 if self._task else self._loop.time() - self._waiting_since)
        if left > 0:
            self._watchdog = self._loop.call_later(left, self._drop_if_silent)
        else:
            self.transport.abort()

    def _accept(self, request: HttpRequest | _Refusal, keep_alive: bool) -> None:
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
                await self._answer(*self._inbox.popleft())
            if self._paused and not self.transport.is_closing():
                self._paused = False
                self.transport.resume_reading()
        except Exception:
            _log.exception("a response to %s broke off", self._peer.address)
            self.transport.abort()
        finally:
            self._task, self._waiting_since = None, self._loop.time()

    async def _answer(self, request: HttpRequest | _Refusal, keep_alive: bool) -> None:
        if isinstance(request, _Refusal):
            response = self._server.refuse(request.status, request.reason)
        else:
            response = await self._server.handler(request)
        head = _head(response, keep_alive)
        if isinstance(request, HttpRequest) and request.method == "HEAD":
            await self._send(head)
        elif isinstance(response.body, bytes):
            await self._send(head + response.body)
        else:
            await self._stream(head, response.body)
        if isinstance(request, _Refusal):
            # Closing on a peer that is still sending resets the connection, and it would never
            # read the refusal. What it sends meanwhile is thrown away.
            self._loop.call_later(2, self.transport.close)
        elif not keep_alive:
            self._inbox.clear()
            self.transport.close()

    async def _stream(self, head: bytes, chunks: AsyncGenerator[bytes, None]) -> None:
        self._streaming = True
        async with contextlib.aclosing(chunks):
            await self._send(head)
            while not self.transport.is_closing():
                if (chunk := await anext(chunks, None)) is None:
                    await self._send(b"0\r\n\r\n")
                    break
                if chunk:
                    await self._send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self._streaming = False

    async def _send(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)
            await self._writable.wait()


def _head(response: HttpResponse, keep_alive: bool) -> bytes:
    lines = [
        _STATUS_LINES.get(response.status) or f"HTTP/1.1 {response.status} Unknown",
        f"Content-Type: {response.content_type}",
        f"Content-Length: {len(response.body)}"
        if isinstance(response.body, bytes)
        else "Transfer-Encoding: chunked",
    ]
    # A value may hold a user's text, which must not be able to start a header of its own.
    lines += [f"{name}: {' '.join(value.splitlines())}" for name, value in response.headers]
    if not keep_alive:
        lines.append("Connection: close")
    return "\r\n".join([*lines, "", ""]).encode()
