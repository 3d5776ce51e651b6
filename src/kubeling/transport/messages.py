"""An HTTP request and its response, as handlers see them."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs


@dataclass(slots=True)
class Peer:
    """The other end of a connection."""

    address: str
    certificate: dict[str, Any] | None
    """Verified by the handshake, in the form that `ssl` gives."""


@dataclass(slots=True)
class HttpRequest:
    method: str
    path: str
    """Still percent-encoded."""
    query: dict[str, list[str]]
    headers: list[tuple[str, str]]
    """Names are in lower case."""
    body: bytes
    peer: Peer

    def header(self, name: str) -> str:
        for key, value in self.headers:
            if key == name:
                return value
        return ""

    def parameter(self, name: str) -> str:
        return self.query[name][0] if name in self.query else ""


@dataclass(slots=True)
class HttpResponse:
    status: int = 200
    body: bytes | AsyncGenerator[bytes, None] = b""
    """A generator is sent in chunks, no faster than the peer reads, and closed if it leaves."""
    content_type: str = "application/json"
    headers: list[tuple[str, str]] = field(default_factory=list)


Handler = Callable[[HttpRequest], Awaitable[HttpResponse]]
Refuser = Callable[[int, str], HttpResponse]
"""Words the reply to a request that never reaches the handler, from a status and a reason."""


def parse_query(text: str) -> dict[str, list[str]]:
    return parse_qs(text, keep_blank_values=True) if text else {}
