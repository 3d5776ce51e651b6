"""The client's side of SPDY/3.1 as Kubernetes speaks it, without I/O.

SPDY, the forerunner of HTTP/2, carries many streams on one connection: for `kubectl exec`, one each
for input, output, errors and the exit status. Newer clients speak WebSocket, and the API server
then talks SPDY to the node for them. A frame is eight bytes of head and a body. The first bit tells
a control frame from the data of a stream.

Kubernetes does not use SPDY's flow control. It leaves that to TCP.

Upstream: `NewClientConnection`, in staging/src/k8s.io/apimachinery/pkg/util/httpstream/spdy.
"""

import struct
import zlib
from collections.abc import Mapping
from typing import NamedTuple

_HEAD = struct.Struct("!II")
_CONTROL = 0x8003_0000
"""The control bit and the version."""
_SYN_STREAM, _SYN_REPLY, _RST_STREAM, _PING = 1, 2, 3, 6
_FIN = 0x01
_LONGEST_FRAME = 2**24 - 1
_ID_MASK = 2**31 - 1


class Data(NamedTuple):
    stream: int
    content: bytes


class SpdyClient:
    """Frames to send are gathered until `outgoing` is called."""

    def __init__(self) -> None:
        self.unanswered: set[int] = set()
        """A server drops what comes on a stream that it has not yet answered."""
        self.ended: set[int] = set()
        """The streams on which no more will come."""
        self._next_stream = 1
        # All header blocks are one zlib stream. SPDY's preset dictionary is only an option of it.
        self._compressor = zlib.compressobj()
        self._incoming = bytearray()
        self._outgoing: list[bytes] = []

    def open(self, headers: Mapping[str, str]) -> int:
        """Begins a stream, and returns its number. A client's numbers are odd."""
        stream, self._next_stream = self._next_stream, self._next_stream + 2
        texts = [text.encode() for pair in headers.items() for text in pair]
        block = b"".join([len(headers).to_bytes(4), *(len(t).to_bytes(4) + t for t in texts)])
        packed = self._compressor.compress(block) + self._compressor.flush(zlib.Z_SYNC_FLUSH)
        self._put(_CONTROL | _SYN_STREAM, struct.pack("!IIH", stream, 0, 0) + packed)
        self.unanswered.add(stream)
        return stream

    def send(self, stream: int, content: bytes) -> None:
        for start in range(0, len(content), _LONGEST_FRAME):
            self._put(stream, content[start : start + _LONGEST_FRAME])

    def finish(self, stream: int) -> None:
        """Says that no more will be sent on the stream, as at the end of the input."""
        self._put(stream, b"", _FIN)

    def ping(self) -> None:
        self._put(_CONTROL | _PING, (1).to_bytes(4))

    def feed(self, data: bytes) -> list[Data]:
        """Takes the server's bytes, cut anywhere. Returns the data of each frame that is whole."""
        buffer, start, found = self._incoming, 0, []
        buffer += data
        while len(buffer) - start >= _HEAD.size:
            kind, flags_and_size = _HEAD.unpack_from(buffer, start)
            end = start + _HEAD.size + (flags_and_size & _LONGEST_FRAME)
            if end > len(buffer):
                break
            body = bytes(buffer[start + _HEAD.size : end])
            start = end
            if kind > _ID_MASK:  # the control bit is set; otherwise `kind` is a stream's number
                self._on_control_frame(kind & 0xFFFF, int.from_bytes(body[:4]))
                continue
            found += [Data(kind, body)] if body else []
            if flags_and_size >> 24 & _FIN:
                self._end(kind)
        del buffer[:start]
        return found

    def outgoing(self) -> bytes:
        parts, self._outgoing = self._outgoing, []
        return b"".join(parts)

    def _on_control_frame(self, frame_type: int, subject: int) -> None:
        if frame_type == _SYN_REPLY:
            self.unanswered.discard(subject & _ID_MASK)
        elif frame_type == _RST_STREAM:
            self._end(subject & _ID_MASK)
        elif frame_type == _PING and subject % 2 == 0:  # an odd one is the echo of our own
            self._put(_CONTROL | _PING, subject.to_bytes(4))

    def _end(self, stream: int) -> None:
        self.unanswered.discard(stream)
        if stream < self._next_stream:
            self.ended.add(stream)

    def _put(self, kind: int, body: bytes, flags: int = 0) -> None:
        self._outgoing += _HEAD.pack(kind, flags << 24 | len(body)), body
