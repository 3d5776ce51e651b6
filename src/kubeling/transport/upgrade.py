"""Connections that we make to another server in order to leave HTTP behind."""

import asyncio
import contextlib
from collections.abc import Iterable
from urllib.parse import urlsplit

from kubeling.transport.client import Target, Unreachable
from kubeling.transport.messages import Duplex, HttpResponse

HEAD_SECONDS = 60
"""How long the other server may take to begin its reply."""

_CHUNK_BYTES = 256 * 1024


class _Reader(asyncio.StreamReader):
    def set_exception(self, _: BaseException | type[BaseException]) -> None:
        """What came before a reset is still to be read: it may be a command's exit code."""
        self.feed_eof()


class BackendStream:
    """A `Duplex`. Whoever gets one must close it."""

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
        """For a reader's few bytes of answer: were it to wait, both sides might wait for ever."""
        if data and not self.closed:
            self._writer.write(data)

    def close(self) -> None:
        self._writer.close()


async def request_upgrade(
    method: str, target: Target, protocol: str, headers: Iterable[tuple[str, str]]
) -> tuple[HttpResponse, BackendStream | None]:
    """The server's reply, and the connection if that reply is a yes. Raises Unreachable."""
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
        except (OSError, EOFError, ValueError, IndexError, asyncio.LimitOverrunError) as error:
            raise Unreachable(str(error) or type(error).__name__) from None
        if response.status != 101:
            return response, None
        cleanup.pop_all()
    return response, BackendStream(reader, writer)


async def _connect(target: Target) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    url, loop, reader = urlsplit(target.url), asyncio.get_running_loop(), _Reader(_CHUNK_BYTES)
    secure = url.scheme == "https"
    transport, protocol = await loop.create_connection(
        lambda: asyncio.StreamReaderProtocol(reader),
        url.hostname or "",
        url.port or (443 if secure else 80),
        ssl=(target.tls or True) if secure else None,
        server_hostname=target.server_name if secure else None,
    )
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)


async def _read_reply(reader: asyncio.StreamReader) -> HttpResponse:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    headers = [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]
    status, fields = int(first.split()[1]), {name.lower(): value for name, value in headers}
    if status == 101:
        size = 0
    elif fields.get("transfer-encoding") == "chunked":
        size = int(await reader.readline(), 16)  # the first chunk is enough to say why not
    else:
        size = int(fields.get("content-length", 0))
    return HttpResponse(status, await reader.readexactly(min(size, _CHUNK_BYTES)), "", headers)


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
