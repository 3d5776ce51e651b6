"""Asks another server to switch a connection from HTTP to SPDY or WebSocket.

`kubectl exec` begins as a request with the header `Upgrade`. If the server answers 101, the same
connection carries the new protocol from the very next byte. An HTTP library does not hand its
connection over, so this module makes its own.

The trap is that the first bytes of the new protocol may come in the same packet as the 101.
Whatever reads the reply must leave them for the next reader.

Upstream: `UpgradeAwareHandler.tryUpgrade`, in staging/src/k8s.io/apimachinery/pkg/util/proxy.
"""

import asyncio
import contextlib
from collections.abc import Iterable
from urllib.parse import urlsplit

import httptools

from kubeling.transport.client import Target, Unreachable
from kubeling.transport.messages import Duplex, HttpResponse

HEAD_SECONDS = 60
"""How long the other server may take to begin its reply."""

_CHUNK_BYTES = 256 * 1024
"""The most that is read at once, and the limit on a reply's head and on a refusal's body."""
_FAILURES = (OSError, EOFError, ValueError, asyncio.LimitOverrunError, httptools.HttpParserError)


class _Reader(asyncio.StreamReader):
    def set_exception(self, _: BaseException | type[BaseException]) -> None:
        """What came before a reset is still to be read: it may be a command's exit code."""
        self.feed_eof()


class BackendStream:
    """The connection to the other server, as a `Duplex`. Whoever gets one must close it."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @property
    def closed(self) -> bool:
        return self._writer.is_closing()

    async def read(self) -> bytes:
        return await self._reader.read(_CHUNK_BYTES)

    async def write(self, data: bytes) -> None:
        if data and not self.closed:
            self._writer.write(data)
            with contextlib.suppress(OSError):
                await self._writer.drain()

    def write_now(self, data: bytes) -> None:
        """Writes without waiting for the server to catch up.

        It is for the few bytes with which a reader answers. If it waited, both sides might for
        ever.
        """
        if data and not self.closed:
            self._writer.write(data)

    def close(self) -> None:
        self._writer.close()


async def request_upgrade(
    method: str, target: Target, protocol: str, headers: Iterable[tuple[str, str]]
) -> tuple[HttpResponse, BackendStream | None]:
    """The server's reply, and the connection if that reply is 101. Raises Unreachable."""
    url = urlsplit(target.url)
    lines = [f"{method} {url.path}{'?' if url.query else ''}{url.query} HTTP/1.1"]
    lines += [f"Host: {url.netloc}", "Connection: Upgrade", f"Upgrade: {protocol}"]
    lines += [f"{name}: {value}" for name, value in headers]
    with contextlib.ExitStack() as cleanup:
        try:
            async with asyncio.timeout(HEAD_SECONDS):
                reader, writer = await _connect(target)
                cleanup.callback(writer.close)
                writer.write("\r\n".join([*lines, "", ""]).encode())
                response = await _read_reply(reader)
        except _FAILURES as error:
            raise Unreachable(str(error) or type(error).__name__) from None
        if response.status != 101:
            return response, None
        cleanup.pop_all()
    return response, BackendStream(reader, writer)


async def _connect(target: Target) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    loop, reader = asyncio.get_running_loop(), _Reader(_CHUNK_BYTES)
    url = urlsplit(target.url)
    secure = url.scheme == "https"
    transport, protocol = await loop.create_connection(
        lambda: asyncio.StreamReaderProtocol(reader),
        url.hostname or "",
        url.port or (443 if secure else 80),
        ssl=(target.tls or True) if secure else None,
        server_hostname=target.server_name if secure else None,
    )
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)


class _Reply:
    """Gathers what httptools finds. It calls the methods by their names."""

    def __init__(self) -> None:
        self.headers: list[tuple[str, str]] = []
        self.body = b""
        self.has_head = self.is_enough = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.decode("latin-1"), value.decode("latin-1").strip()))

    def on_headers_complete(self) -> None:
        self.has_head = True

    def on_body(self, part: bytes) -> None:
        if not self.is_enough:
            self.body += part

    def on_message_complete(self) -> None:
        self.is_enough = True

    on_chunk_complete = on_message_complete  # the first chunk says why; more may never end


async def _read_reply(reader: asyncio.StreamReader) -> HttpResponse:
    reply = _Reply()
    parser = httptools.HttpResponseParser(reply)
    # The parser gets the head alone, so the first bytes of the new protocol stay in the reader.
    # It raises at the end of any 101: HttpParserError, if the header `Upgrade` is missing.
    with contextlib.suppress(httptools.HttpParserUpgrade, httptools.HttpParserError):
        parser.feed_data(await reader.readuntil(b"\r\n\r\n"))
    if not reply.has_head:
        raise ValueError("malformed HTTP response")
    status, headers = parser.get_status_code(), reply.headers.copy()  # trailers are left out
    is_framed = any(name.lower() in ("content-length", "transfer-encoding") for name, _ in headers)
    room = _CHUNK_BYTES if is_framed and status != 101 else 0
    while room and not reply.is_enough:
        if not (data := await reader.read(room)):
            raise EOFError("the reply was cut short")
        parser.feed_data(data)
        room -= len(data)
    return HttpResponse(status, reply.body, "", headers)


async def splice(client: Duplex, server: BackendStream, linger: float = 0) -> None:
    """Carries bytes both ways, each no faster than they are taken, until either side leaves.

    Hanging up on a client that still sends resets the connection, and loses what it has not yet
    read. So once the server is done, the client has `linger` seconds to leave by itself.
    """

    async def send() -> None:
        with contextlib.closing(server):
            while data := await client.read():
                await server.write(data)

    with contextlib.closing(server):
        async with asyncio.TaskGroup() as tasks:
            sender = tasks.create_task(send())
            while not client.closed and (data := await server.read()):
                await client.write(data)
            await asyncio.wait([sender], timeout=linger)
            sender.cancel()
