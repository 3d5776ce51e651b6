"""Turns the bytes of one connection into requests, with limits on what a peer can make us hold."""

from collections.abc import Callable

import httptools

from kubeling.transport.messages import HttpRequest, Peer, parse_query

MAX_HEADER_BYTES = 1024 * 1024
MAX_BODY_BYTES = 3 * 1024 * 1024


class Refusal(Exception):
    """The bytes are no request that can be served, and none can follow them."""

    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class RequestParser:
    """`accept` takes each request and whether more may follow; `invite` asks for a body."""

    def __init__(
        self, peer: Peer, accept: Callable[[HttpRequest, bool], None], invite: Callable[[], None]
    ) -> None:
        self.unfinished = False
        """Whether a request has begun and is not yet whole."""
        self._peer, self._accept, self._invite = peer, accept, invite
        self._parser = httptools.HttpRequestParser(self)
        self._head_bytes: int | None = None

    def feed(self, data: bytes) -> bytes | None:
        """Returns what follows a request to switch protocols, if one ends here. Raises Refusal."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            return data[upgrade.args[0] :]
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, Refusal):
                raise error.__context__ from None
            raise Refusal(400, f"malformed HTTP request: {error}") from None
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEADER_BYTES:
                raise Refusal(431, f"request headers too large: limit is {MAX_HEADER_BYTES}")
        return None

    def close(self) -> None:
        """Breaks the cycles through the callbacks, so that no collector is needed."""
        del self._parser, self._peer, self._accept, self._invite

    def on_message_begin(self) -> None:
        self._target = b""
        self._headers: list[tuple[str, str]] = []
        self._body = bytearray()
        self.unfinished, self._head_bytes = True, 0

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name.decode("latin-1").lower(), value.decode(errors="replace")))

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._head_size = len(self._headers)
        headers = dict(self._headers)
        _check_size(int(headers.get("content-length", 0)))
        if headers.get("expect", "").lower() == "100-continue":
            self._invite()

    def on_body(self, part: bytes) -> None:
        self._head_bytes = None
        self._body += part
        _check_size(len(self._body))

    def on_chunk_header(self) -> None:
        self._head_bytes = 0  # after the last chunk come trailers, which are headers too

    def on_message_complete(self) -> None:
        self.unfinished, self._head_bytes = False, None
        parser = self._parser
        path, _, query = self._target.decode(errors="replace").partition("?")
        method, headers = parser.get_method().decode(), self._headers[: self._head_size]
        request = HttpRequest(
            method, path, parse_query(query), headers, bytes(self._body), self._peer, query
        )
        self._accept(request, parser.should_keep_alive() and not parser.should_upgrade())


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(413, f"Request entity too large: limit is {MAX_BODY_BYTES}")
