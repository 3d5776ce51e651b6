"""An HTTP request and its response, as handlers see them.

A handler is called when the head of a request has come, and the body is still empty then. It asks
for the body only once it knows that the caller is allowed, so a stranger cannot make the server
read three megabytes. A response has a body of bytes, or a generator for a watch or a log, or a
`takeover` that speaks another protocol on the connection.
"""

import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from http import HTTPStatus
from typing import Any, Protocol
from urllib.parse import parse_qs

from msgspec import Struct

from kubeling.machinery.users import ANONYMOUS, User

_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}" for status in HTTPStatus}


class UnreadableRequest(Exception):
    """The bytes are not a request that can be served. No other can be read after them."""

    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class BodyLost(Exception):
    """The exchange has ended, as before the body did. Nobody is listening for a reply."""


class Exchange(Protocol):
    """What a handler can do with its request's connection, or in HTTP/2 with its stream."""

    async def receive_body(self) -> None:
        """Returns once the request is whole. Raises BodyLost."""

    def answer_early(self, response: "HttpResponse") -> None:
        """Replies in place of the handler, and ends the exchange. The handler is not stopped."""

    def abort(self) -> None:
        """Ends the exchange with no reply. The handler is not stopped."""

    async def until_closed(self) -> None:
        """Returns once the exchange has ended, as when the client has given up."""


class Peer(Struct):
    """The other end of a connection. In HTTP/2 each request has its own, with its own user."""

    address: str
    certificate: dict[str, Any] | None
    """In the form that `ssl` gives, and only if it is verified and in date."""
    certificate_der: bytes | None
    """What the client has shown. Without `certificate`, it is one that does not count."""
    exchange: Exchange
    user: User = ANONYMOUS
    """Whom a handler last authenticated here. What the connection holds is charged to that user."""
    identity: Any = None
    """For a handler to keep what it has made of the certificate."""


class Caller(Struct):
    """What the TLS handshake has found out about a client."""

    address: str
    certificate: dict[str, Any] | None = None
    certificate_der: bytes | None = None
    expiry: float = math.inf

    def has_expired(self) -> bool:
        """A connection may last for longer than its certificate, which then stops counting."""
        return time.time() > self.expiry

    def as_peer(self, exchange: Exchange, user: User = ANONYMOUS, identity: Any = None) -> Peer:
        if self.has_expired():
            return Peer(self.address, None, self.certificate_der, exchange)
        return Peer(self.address, self.certificate, self.certificate_der, exchange, user, identity)


class Duplex(Protocol):
    """A connection that has left HTTP behind."""

    @property
    def closed(self) -> bool:
        """Whether writing has become useless. There may still be something to read."""

    async def read(self) -> bytes:
        """Waits for some bytes. Returns `b""` once the peer has gone."""

    async def write(self, data: bytes) -> None:
        """Waits while the peer is behind."""


class Upgraded(Duplex, Protocol):
    """A client's connection, after its request to switch protocols."""

    def hold(self, size: int) -> None:
        """Reports the size of an unfinished message that is being kept, for the memory budget."""


class HttpRequest(Struct):
    method: str
    path: str
    """Still percent-encoded."""
    query: dict[str, list[str]]
    headers: list[tuple[str, str]]
    """Names are in lower case."""
    body: bytes
    """Empty until the request is whole, which `peer.exchange.receive_body` waits for."""
    peer: Peer
    raw_query: str = ""
    is_whole: bool = False

    @property
    def upgrade(self) -> str:
        """The protocol that the client wants to switch to, in lower case."""
        asks = "upgrade" in self.header("connection").lower()
        return self.header("upgrade").lower() if asks else ""

    def header(self, name: str) -> str:
        """The first value of the header with this lower-case name, or an empty string."""
        for key, value in self.headers:
            if key == name:
                return value
        return ""

    def parameter(self, name: str) -> str:
        return self.query[name][0] if name in self.query else ""


class HttpResponse(Struct):
    status: int = 200
    body: bytes | AsyncGenerator[bytes, None] = b""
    """A generator is sent in chunks, no faster than the peer reads, and closed if it leaves."""
    content_type: str = "application/json"
    headers: list[tuple[str, str]] = []
    takeover: Callable[[Upgraded], Awaitable[None]] | None = None
    """With status 101: speaks the new protocol. The connection closes when it returns."""
    when_ended: tuple[Callable[[], None], ...] = ()
    """Called once the reply is over, however that came about.

    A generator's `finally` would not do, since one whose peer has already left is never started.
    """

    def end(self) -> None:
        for callback in self.when_ended:
            callback()

    def head(self, keep_alive: bool) -> bytes:
        """The status line and the headers, as they are sent."""
        lines = [_STATUS_LINES.get(self.status) or f"HTTP/1.1 {self.status} Unknown"]
        if self.status not in (101, 204, 304):
            if isinstance(self.body, bytes):
                lines.append(f"Content-Length: {len(self.body)}")
            else:
                lines.append("Transfer-Encoding: chunked")
            lines += [f"Content-Type: {self.content_type}"] if self.content_type else []
        # A value may hold a user's text, which must not be able to start a header of its own.
        lines += [f"{name}: {' '.join(value.splitlines())}" for name, value in self.headers]
        if not keep_alive and not self.takeover:
            lines.append("Connection: close")
        return "\r\n".join([*lines, "", ""]).encode(errors="replace")


Handler = Callable[[HttpRequest], Awaitable[HttpResponse]]
Refuser = Callable[[int, str], HttpResponse]
"""Words the reply to a request that never reaches the handler, from a status and a reason."""


def parse_query(text: str) -> dict[str, list[str]]:
    return parse_qs(text, keep_blank_values=True) if text else {}
