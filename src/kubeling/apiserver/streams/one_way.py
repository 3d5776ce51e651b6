"""Watches and logs over a WebSocket, on which only the server has anything to say.

It still reads, since that is how it learns that the client has gone.

Upstream: Reader, in staging/src/k8s.io/apimachinery/pkg/util/httpstream/wsstream/stream.go.
"""

import asyncio
import contextlib
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator

from kubeling.apiserver.replies import Chunks
from kubeling.apiserver.routes import TOKEN_PROTOCOL
from kubeling.machinery.errors import BadRequest
from kubeling.transport import websocket
from kubeling.transport.messages import HttpRequest, HttpResponse

_BINARY, _BASE64 = "binary.k8s.io", "base64.binary.k8s.io"


def send_lines(http: HttpRequest, chunks: Chunks) -> HttpResponse:
    """Sends a watch, with each line as a text message."""
    return _send(http, _any_offered(http), chunks, lambda c: c.splitlines(keepends=True), text=True)


def send_frames(http: HttpRequest, chunks: Chunks) -> HttpResponse:
    """Sends a watch in protobuf, with each event as a binary message."""
    return _send(http, _any_offered(http), chunks, _without_lengths, text=False)


def _any_offered(http: HttpRequest) -> str:
    """A browser gives up unless one of its protocols comes back, and a token must never do so."""
    offered = (p for p in websocket.offered_protocols(http) if not p.startswith(TOKEN_PROTOCOL))
    return next(offered, "")


def _without_lengths(frames: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(frames):
        start = end + 4
        end = start + int.from_bytes(frames[end:start])
        yield frames[start:end]


def send_bytes(http: HttpRequest, chunks: Chunks) -> HttpResponse:
    """Sends a log. The first message is empty, by which a client can tell that it is connected."""
    offered = websocket.offered_protocols(http)
    protocol = next((each for each in offered if each in (_BINARY, _BASE64)), "")
    if offered and not protocol:
        raise BadRequest(f"a WebSocket for a log speaks {_BINARY} or {_BASE64}")
    text = protocol == _BASE64
    return _send(http, protocol, chunks, lambda c: [b64encode(c) if text else c], text, greet=True)


def _send(
    http: HttpRequest,
    protocol: str,
    chunks: Chunks,
    messages_in: Callable[[bytes], Iterable[bytes]],
    text: bool,
    greet: bool = False,
) -> HttpResponse:
    async def speak(socket: websocket.WebSocket) -> None:
        if greet:
            await socket.send(b"", text=text)
        async for chunk in chunks:
            for message in messages_in(chunk):
                await socket.send(message, text=text)

    async def listen(socket: websocket.WebSocket) -> None:
        while await socket.receive() is not None:
            pass

    async def serve(socket: websocket.WebSocket) -> None:
        async with contextlib.aclosing(chunks), asyncio.TaskGroup() as group:
            tasks = [group.create_task(work(socket)) for work in (speak, listen)]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()

    try:
        return websocket.accept(http, serve, protocol)
    except ValueError as error:
        raise BadRequest(str(error)) from None
