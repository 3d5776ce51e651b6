"""Turns `v5.channel.k8s.io` on a WebSocket into version 4 on SPDY, without I/O.

Runtimes do not serve version 5, and on a WebSocket version 4 cannot close standard input alone.
A WebSocket message begins with its channel's number, and on SPDY each channel is a stream.

Upstream: StreamTranslatorHandler, in
staging/src/k8s.io/apiserver/pkg/util/proxy/streamtranslator.go.
"""

from enum import IntEnum

import msgspec

from kubeling.client.node_agent import Pipes
from kubeling.machinery.errors import internal_error
from kubeling.transport.spdy import SpdyClient

CLIENT_PROTOCOL, NODE_PROTOCOL = "v5.channel.k8s.io", "v4.channel.k8s.io"
_CLOSE = 255
_CUT_SHORT = "the connection to the node ended before the command did"


class StreamChannel(IntEnum):
    STDIN = 0
    STDOUT = 1
    STDERR = 2
    ERROR = 3
    """Ends the session with a Status, which holds the exit code."""
    RESIZE = 4


_INPUTS = (StreamChannel.STDIN, StreamChannel.RESIZE)


class Translation:
    """Bytes for the node gather in `node`. Messages for the client are returned."""

    def __init__(self, pipes: Pipes) -> None:
        self.node = SpdyClient()
        is_wanted = (pipes.stdin, pipes.stdout, pipes.stderr, True, pipes.tty)
        channels = [channel for channel in StreamChannel if is_wanted[channel]]
        streams = {each: self.node.open({"streamtype": each.name.lower()}) for each in channels}
        self._inputs: dict[int, int] = {c: s for c, s in streams.items() if c in _INPUTS}
        self._outputs = {stream: c for c, stream in streams.items() if c not in _INPUTS}
        self._status = b""

    @property
    def takes_input(self) -> bool:
        """Whether the node has accepted the streams for input."""
        return self.node.unanswered.isdisjoint(self._inputs.values())

    @property
    def is_over(self) -> bool:
        return self.node.ended.issuperset(self._outputs)

    def greeting(self) -> bytes:
        """An empty message, by which a client can tell that the session stands."""
        return bytes([min(self._outputs.values())])

    def from_client(self, message: bytes) -> None:
        if len(message) == 2 and message[0] == _CLOSE:
            if stream := self._inputs.pop(message[1], None):
                self.node.finish(stream)
        elif message and (stream := self._inputs.get(message[0])):
            self.node.send(stream, message[1:])

    def from_node(self, data: bytes) -> list[bytes]:
        messages = []
        for stream, content in self.node.feed(data):
            if (channel := self._outputs.get(stream)) == StreamChannel.ERROR:
                self._status = self._status[:65536] + content
            elif channel is not None:
                messages.append(bytes([channel]) + content)
        return messages

    def farewell(self) -> bytes:
        """The last message, a Status. A client would take an end without one for a success."""
        status = self._status or msgspec.json.encode(internal_error(_CUT_SHORT).status)
        return bytes([StreamChannel.ERROR]) + status
