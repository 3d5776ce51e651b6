"""Passes a request on to another server, and its reply back as it comes."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterable
from urllib.parse import urlsplit

from kubeling.transport.client import HttpClient, Target, Unreachable
from kubeling.transport.messages import Duplex, HttpRequest, HttpResponse

HEAD_SECONDS = 60
"""How long the other server may take to begin its reply."""

_OF_ONE_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer"),
    *("transfer-encoding", "upgrade", "host", "expect", "content-length"),
    *("accept-encoding", "content-encoding"),  # the client unpacks whatever comes packed
}
_CHUNK_BYTES = 256 * 1024
_Headers = list[tuple[str, str]]


async def forward(
    client: HttpClient, http: HttpRequest, target: Target, headers: _Headers
) -> HttpResponse:
    """Sends these headers in place of the request's own. Raises Unreachable."""
    headers = [*_end_to_end(headers), ("X-Forwarded-For", http.peer.address)]
    if any(not value.replace("\t", " ").isprintable() for _, value in headers):
        raise Unreachable("a header holds a character that cannot be passed on")
    try:
        async with asyncio.timeout(HEAD_SECONDS):
            if http.upgrade:
                return await _upgrade(http, target, headers)
            return await _exchange(client, http, target, headers)
    except TimeoutError:
        raise Unreachable("context deadline exceeded") from None


def _end_to_end(headers: Iterable[tuple[str, str]]) -> _Headers:
    return [(name, value) for name, value in headers if name.lower() not in _OF_ONE_HOP]


async def _exchange(
    client: HttpClient, http: HttpRequest, target: Target, headers: _Headers
) -> HttpResponse:
    response = HttpResponse(content_type="")

    async def body() -> AsyncGenerator[bytes, None]:
        async with client.stream(http.method, target, headers, http.body) as reply:
            response.status, response.headers = reply.status, _end_to_end(reply.headers)
            yield b""
            async for chunk in reply.chunks:
                yield chunk

    chunks = body()
    await anext(chunks)  # once begun, a generator is closed even if nobody reads it to its end
    if response.status in (204, 304) or http.method == "HEAD":
        await chunks.aclose()
    else:
        response.body = chunks
    return response


async def _upgrade(http: HttpRequest, target: Target, headers: _Headers) -> HttpResponse:
    url = urlsplit(target.url)
    lines = [f"{http.method} {url.path}{'?' if url.query else ''}{url.query} HTTP/1.1"]
    lines += [f"Host: {url.netloc}", "Connection: Upgrade", f"Upgrade: {http.header('upgrade')}"]
    lines += [f"{name}: {value}" for name, value in headers]
    tls = target.tls if url.scheme == "https" else None
    with contextlib.ExitStack() as cleanup:
        try:
            reader, writer = await asyncio.open_connection(
                url.hostname, url.port, ssl=tls, server_hostname=target.server_name if tls else None
            )
            cleanup.callback(writer.close)
            writer.write("\r\n".join([*lines, "", ""]).encode())
            response = await _read_reply(reader)
        except (OSError, EOFError, ValueError, IndexError, asyncio.LimitOverrunError) as error:
            raise Unreachable(str(error) or type(error).__name__) from None
        if response.status == 101:
            response.takeover = lambda peer: _splice(peer, reader, writer)
            cleanup.pop_all()
    return response


async def _read_reply(reader: asyncio.StreamReader) -> HttpResponse:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    headers = [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]
    status = int(first.split()[1])
    if status == 101:
        return HttpResponse(status, headers=headers)
    size = next((int(value) for name, value in headers if name.lower() == "content-length"), 0)
    body = await reader.readexactly(min(size, _CHUNK_BYTES))
    return HttpResponse(status, body, "", _end_to_end(headers))


async def _splice(peer: Duplex, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Carries bytes both ways until either side leaves."""

    async def send() -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await peer.read():
                writer.write(data)
                await writer.drain()

    with contextlib.closing(writer):
        async with asyncio.TaskGroup() as tasks:
            sender = tasks.create_task(send())
            with contextlib.suppress(OSError):
                while data := await reader.read(_CHUNK_BYTES):
                    await peer.write(data)
            sender.cancel()
