"""The server's side of a WebSocket, on an upgraded connection.

kubectl uses WebSockets for `exec`, `attach` and `port-forward`, and a browser can watch through
one. The library `websockets` does the framing, without I/O. The bytes go through our own
connection, so a message that is half sent is charged to the memory budget like any other.

Upstream: `Conn`, in staging/src/k8s.io/apimachinery/pkg/util/httpstream/wsstream.
"""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Awaitable, Callable

from websockets.datastructures import Headers
from websockets.exceptions import InvalidHandshake
from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.utils import accept_key

from kubeling.transport.messages import HttpRequest, HttpResponse, Upgraded
from kubeling.transport.parsing import MAX_BODY_BYTES

logging.getLogger("websockets").setLevel(logging.WARNING)  # it tells of each connection's end


class WebSocket:
    """Also a `Duplex`, whose bytes travel in binary messages."""

    def __init__(self, connection: Upgraded) -> None:
        self._connection = connection
        self._protocol = ServerProtocol(state=State.OPEN, max_size=MAX_BODY_BYTES)
        self._frames: deque[Frame] = deque()

    @property
    def closed(self) -> bool:
        return self._protocol.state is not State.OPEN or self._connection.closed

    async def read(self) -> bytes:
        while (message := await self.receive()) == b"":
            pass
        return message or b""

    async def write(self, data: bytes) -> None:
        await self.send(data)

    async def send(self, message: bytes, *, text: bool = False) -> None:
        """Does nothing once either side has closed."""
        if self._protocol.state is State.OPEN:
            (self._protocol.send_text if text else self._protocol.send_binary)(message)
            await self._flush()

    async def receive(self) -> bytes | None:
        """The next message, or None at the end. Pings are answered only while this waits."""
        message = bytearray()
        while self._frames or self._protocol.state is State.OPEN:
            if not self._frames:
                self._connection.hold(len(message) + len(self._protocol.reader.buffer))
                await self._read()
                continue
            frame = self._frames.popleft()
            message += frame.data
            if frame.fin:
                return bytes(message)
        return None

    async def close(self, linger: float = 0) -> None:
        """Says goodbye, and waits `linger` seconds for the answer that shows that all was read."""
        if not self.closed:
            self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
            await self._flush()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(linger):
                    while self._protocol.state is State.CLOSING and not self._protocol.eof_sent:
                        await self._read()
                        self._frames.clear()

    async def _read(self) -> None:
        if data := await self._connection.read():
            self._protocol.receive_data(data)
        else:
            self._protocol.receive_eof()
        events = self._protocol.events_received()
        self._frames += (e for e in events if isinstance(e, Frame) and e.opcode in DATA_OPCODES)
        await self._flush()

    async def _flush(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            await self._connection.write(data)


def offered_protocols(http: HttpRequest) -> list[str]:
    """The subprotocols that the client offers, such as `v5.channel.k8s.io`, in its order."""
    values = (value for name, value in http.headers if name == "sec-websocket-protocol")
    return [word.strip() for value in values for word in value.split(",") if word.strip()]


def accept(
    http: HttpRequest, serve: Callable[[WebSocket], Awaitable[None]], protocol: str = ""
) -> HttpResponse:
    """The 101 after which `serve` gets the socket. Raises ValueError for a bad handshake."""
    # Kubernetes' subprotocols may hold characters that the library would refuse.
    handshake = Headers(pair for pair in http.headers if pair[0] != "sec-websocket-protocol")
    try:
        ServerProtocol().process_request(Request(http.path, handshake))
    except InvalidHandshake as error:
        raise ValueError(f"bad WebSocket handshake: {error}") from None

    async def takeover(connection: Upgraded) -> None:
        socket = WebSocket(connection)
        await serve(socket)
        await socket.close()

    headers = [("Upgrade", "websocket"), ("Connection", "Upgrade")]
    headers += [("Sec-WebSocket-Accept", accept_key(http.header("sec-websocket-key")))]
    headers += [("Sec-WebSocket-Protocol", protocol)] if protocol else []
    return HttpResponse(101, headers=headers, takeover=takeover)
