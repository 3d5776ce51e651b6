"""Turns the bytes of one connection into requests, with limits on what a peer can make us hold.

A request is passed on as soon as its head is whole, so it can be refused before its body comes.
"""

from collections.abc import Callable

import httptools
from msgspec import Struct

from kubeling.transport.messages import HttpRequest, Peer, UnreadableRequest, parse_query

MAX_HEADER_BYTES = 1024 * 1024
MAX_BODY_BYTES = 3 * 1024 * 1024
MAX_FIELDS = 10_000
"""The most headers in a request, and the most parameters in its query."""

_REQUEST_BYTES, _FIELD_BYTES = 1000, 200
"""What a parsed request, and each header or parameter, takes in memory besides its text."""


class Incoming(Struct, eq=False):
    """A request from the moment when its head is whole."""

    request: HttpRequest
    keep_alive: bool
    head_bytes: int
    length: int | None
    """The length of its body, or None if that comes in chunks."""
    expects_continue: bool
    body: bytearray | None = None
    """The part of the body that has come. It moves to the request once it is whole."""
    is_answered: bool = False
    """Once a reply has begun, the rest of the body is thrown away."""

    @property
    def size(self) -> int:
        return self.head_bytes + len(self.body or self.request.body)

    @property
    def announced_size(self) -> int:
        return self.head_bytes + (MAX_BODY_BYTES if self.length is None else self.length)


class RequestParser:
    """Is fed the bytes of one connection. httptools calls the `on_` methods by their names."""

    def __init__(self, peer: Peer, accept: Callable[[Incoming], None]) -> None:
        self.unfinished = False
        """Whether a request has begun and is not yet whole."""
        self.incoming: Incoming | None = None
        """The request whose body is still to end."""
        self._peer, self._accept = peer, accept
        self._parser = httptools.HttpRequestParser(self)
        self._target = b""
        self._headers: list[tuple[str, str]] = []
        self._head_bytes: int | None = None
        self._body_bytes = 0

    @property
    def held(self) -> int:
        """The size of a head that is not yet whole, or of trailers."""
        return (self._head_bytes or 0) + _FIELD_BYTES * len(self._headers)

    def feed(self, data: bytes) -> bytes | None:
        """Returns the bytes that follow a request to switch protocols, if one ends in `data`.

        Raises UnreadableRequest.
        """
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            return data[upgrade.args[0] :]
        except httptools.HttpParserError as error:
            cause = error.__context__
            if isinstance(cause, UnreadableRequest):
                raise UnreadableRequest(cause.status, cause.reason) from None
            raise UnreadableRequest(400, f"malformed HTTP request: {error}") from None
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEADER_BYTES:
                why = f"request headers too large: limit is {MAX_HEADER_BYTES}"
                raise UnreadableRequest(431, why)
        return None

    def close(self) -> None:
        """Frees what it holds, and breaks the cycles through the callbacks."""
        if self.incoming:
            self.incoming.body = None
        del self._parser, self._peer, self._accept, self._target, self._headers, self.incoming

    def on_message_begin(self) -> None:
        self.unfinished, self._head_bytes = True, 0

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.incoming:
            return  # a trailer, which comes too late to have a say
        if len(self._headers) == MAX_FIELDS:
            raise UnreadableRequest(431, f"too many request headers: limit is {MAX_FIELDS}")
        self._headers.append((name.decode("latin-1").lower(), value.decode(errors="replace")))

    def on_headers_complete(self) -> None:
        parser, target, headers = self._parser, self._target, self._headers
        self._target, self._headers, self._head_bytes, self._body_bytes = b"", [], None, 0
        named = dict(headers)
        length = None if "transfer-encoding" in named else int(named.get("content-length", 0))
        size = 0
        for name, value in headers:
            size += len(name) + len(value)
        method, url = parser.get_method().decode(), target.decode(errors="replace")
        self.incoming = incoming_from(method, url, headers, size, length, named, self._peer)
        self.incoming.keep_alive = parser.should_keep_alive() and not parser.should_upgrade()
        self._accept(self.incoming)

    def on_body(self, part: bytes) -> None:
        self._head_bytes = None
        self._body_bytes += len(part)
        check_size(self._body_bytes)
        incoming = self.incoming
        assert incoming is not None
        if len(part) == incoming.length:
            incoming.request.body = part
        elif incoming.body is not None:
            incoming.body += part
        elif not incoming.is_answered:
            incoming.body = bytearray(part)

    def on_chunk_header(self) -> None:
        self._head_bytes = 0  # after the last chunk come trailers, which are headers too

    def on_message_complete(self) -> None:
        incoming, self.incoming = self.incoming, None
        assert incoming is not None
        self.unfinished, self._head_bytes = False, None
        if incoming.body:
            incoming.request.body, incoming.body = bytes(incoming.body), None
        incoming.request.is_whole = True


def incoming_from(
    method: str,
    target: str,
    headers: list[tuple[str, str]],
    header_bytes: int,
    length: int | None,
    named: dict[str, str],
    peer: Peer,
) -> Incoming:
    """Makes a request of a head, in either version of HTTP. Raises UnreadableRequest."""
    check_size(length or 0)
    path, _, query = target.partition("?")
    if (parameters := query.count("&")) >= MAX_FIELDS:
        raise UnreadableRequest(400, f"too many query parameters: limit is {MAX_FIELDS}")
    request = HttpRequest(method, path, parse_query(query), headers, b"", peer, query)
    fields = len(headers) + parameters
    size = _REQUEST_BYTES + 2 * len(target) + header_bytes + _FIELD_BYTES * fields
    expects_continue = named.get("expect", "").lower() == "100-continue"
    return Incoming(request, True, size, length, expects_continue)


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise UnreadableRequest(413, f"Request entity too large: limit is {MAX_BODY_BYTES}")
