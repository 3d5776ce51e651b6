"""Converts between the headers of HTTP/2 and the messages that handlers know.

HTTP/2 has no request line and no status line. What they said is in headers whose names begin with
a colon, such as `:path`. libnghttp2 has checked that those come first, and each only once.
"""

from collections.abc import Sequence
from functools import lru_cache
from http import HTTPMethod
from typing import NamedTuple

from kubeling.transport.http2.limits import MAX_HEAD_BYTES, MAX_HEAD_FIELDS
from kubeling.transport.messages import HttpResponse, Peer, UnreadableRequest
from kubeling.transport.parsing import Incoming, incoming_from

Fields = Sequence[tuple[bytes, bytes]]

_METHODS = frozenset(method.value for method in HTTPMethod) - {"CONNECT"}
_OF_HTTP_1 = {"connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"}
_FIELD_OVERHEAD = 32
"""What the standard adds for each header when it measures them."""
_HEADS_REMEMBERED, _REMEMBERED_BYTES, _REMEMBERED_FIELDS = 8, 2048, 16
_TOO_LARGE = f"request headers too large: limit is {MAX_HEAD_BYTES}"
_PREFACE_BYTES, _FRAME_HEAD_BYTES = 24, 9
_HEADERS, _CONTINUATION, _END_HEADERS = 0x1, 0x9, 0x4
_BARE_GOODBYE, _GOODBYE_BYTES = bytes.fromhex("000008 07 00 00000000"), 17
"""The head of a GOAWAY frame that holds only the last stream and a code, and its whole size."""
_COMPRESSION_ERROR = (9).to_bytes(4)


class _Head(NamedTuple):
    """All that a request's headers say, except its path."""

    headers: list[tuple[str, str]]
    named: dict[str, str]
    size: int
    """As the standard measures it."""
    length: int | None


class HeadReader:
    """Reads the heads of one connection. Most differ from an earlier one only in their path.

    It remembers several, since Go sends the same headers in a different order each time.
    """

    def __init__(self) -> None:
        self._known: dict[Fields, _Head] = {}

    def read(self, fields: Fields, peer: Peer) -> Incoming:
        """Raises UnreadableRequest."""
        others, target = list(fields), b""
        for index, field in enumerate(fields):
            if field[0] == b":path":
                target = others.pop(index)[1]
                break
        headers, named, size, length = self._known.get(key := tuple(others)) or self._learn(key)
        if size + len(target) > MAX_HEAD_BYTES:
            raise UnreadableRequest(431, _TOO_LARGE)
        url = target.decode("utf-8", "replace")
        return incoming_from(named[":method"], url, headers.copy(), size, length, named, peer)

    def _learn(self, fields: Fields) -> _Head:
        head = _decoded(fields)
        if head.size <= _REMEMBERED_BYTES and len(fields) <= _REMEMBERED_FIELDS:
            if len(self._known) == _HEADS_REMEMBERED:
                self._known.clear()
            self._known[fields] = head
        return head


def _decoded(fields: Fields) -> _Head:
    if len(fields) > MAX_HEAD_FIELDS:
        raise UnreadableRequest(431, f"too many request headers: limit is {MAX_HEAD_FIELDS}")
    headers = [(name.decode(), value.decode("utf-8", "replace")) for name, value in fields]
    named = dict(headers)
    if named[":method"] not in _METHODS:
        raise UnreadableRequest(400, "malformed HTTP request: invalid method")
    headers = [pair for pair in headers if pair[0][0] != ":"]
    if ":authority" in named:
        headers.insert(0, ("host", named[":authority"]))
    if "cookie" in named:
        headers = _with_one_cookie(headers)
    size = sum([len(name) + len(value) + _FIELD_OVERHEAD for name, value in fields])
    length = int(named["content-length"]) if "content-length" in named else None
    return _Head(headers, named, size, length)


def _with_one_cookie(headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """HTTP/2 may split that header, but a server behind the proxy expects it whole."""
    cookie = "; ".join(value for name, value in headers if name == "cookie")
    return [*(pair for pair in headers if pair[0] != "cookie"), ("cookie", cookie)]


def head_of(response: HttpResponse) -> Fields:
    fields = [(b":status", b"%d" % response.status)]
    if response.status not in (204, 304):
        if isinstance(response.body, bytes):
            fields.append((b"content-length", b"%d" % len(response.body)))
        if response.content_type:
            fields += _field("content-type", response.content_type)
    for name, value in response.headers:
        fields += _field(name, value)
    return fields


@lru_cache(maxsize=64)
def _field(name: str, value: str) -> Fields:
    """Empty for a header that HTTP/2 forbids, over which a client would drop the whole reply."""
    if name.lower() in _OF_HTTP_1:
        return ()
    one_line = " ".join(value.splitlines()).strip(" \t")
    return ((name.lower().encode(errors="replace"), one_line.encode(errors="replace")),)


def with_reason(last_output: bytes) -> bytes:
    """Adds a text, which kubectl shows, to the library's bare goodbye over unreadable headers."""
    before, goodbye = last_output[:-_GOODBYE_BYTES], last_output[-_GOODBYE_BYTES:]
    if not (goodbye.startswith(_BARE_GOODBYE) and goodbye.endswith(_COMPRESSION_ERROR)):
        return last_output
    text = f"request headers malformed or too large: limit is {MAX_HEAD_BYTES}".encode()
    length = int.from_bytes(goodbye[:3]) + len(text)
    return before + length.to_bytes(3) + goodbye[3:] + text


class HeadTracker:
    """Tells whether a client has stopped in the middle of headers, which ngh2 holds in silence.

    A frame begins with three bytes of length, one of type and one of flags. Nothing else is read.
    """

    def __init__(self) -> None:
        self._to_skip, self._begun = _PREFACE_BYTES, b""
        self._type = self._flags = 0

    def is_unfinished_after(self, data: bytes) -> bool:
        data, at = self._begun + data, self._to_skip
        size = len(data)
        while at + _FRAME_HEAD_BYTES <= size:
            self._type, self._flags = data[at + 3], data[at + 4]
            at += _FRAME_HEAD_BYTES + (data[at] << 16 | data[at + 1] << 8 | data[at + 2])
        self._to_skip, self._begun = (at - size, b"") if at >= size else (0, data[at:])
        if self._type not in (_HEADERS, _CONTINUATION):
            return False
        return self._to_skip > 0 or not self._flags & _END_HEADERS
