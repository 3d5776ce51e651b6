"""One client's HTTP/2 connection: feeds its bytes to the library, and its events to the streams.

A stream that is slow holds up no other, since each has a window of its own. A connection that is
slow holds up no other either: nothing is read from it while it leaves our replies unread, and one
that sends a flood of frames is given a few milliseconds in each turn of the loop.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any, cast

import ngh2

from kubeling.machinery.users import ANONYMOUS
from kubeling.transport import connection as http1
from kubeling.transport.budget import NEWCOMERS, Charge
from kubeling.transport.http2 import limits
from kubeling.transport.http2.heads import HeadReader, HeadTracker, with_reason
from kubeling.transport.http2.stream import Stream
from kubeling.transport.messages import Caller, Peer
from kubeling.transport.sending import PIECE_BYTES

_SLICE_BYTES = 2048
"""The library gets so much at a time, since headers can unpack to thousands of times their size."""
_TURN_SECONDS = 0.005
_WRITE_BYTES = PIECE_BYTES + 4096
"""A piece of a body, with its frames."""
_CONNECTION_BYTES = 64 * 1024
_UNSENT_BYTES = 1024 * 1024
"""What the transport and TLS hold for a peer that is behind."""


class Http2Connection(asyncio.Protocol):
    def __init__(self, server: http1.Connections, caller: Caller) -> None:
        self.server = server
        self.caller = caller
        self.user = ANONYMOUS
        """Whom a handler last authenticated here. It pays for what no stream holds."""
        self.identity: object = None
        self.session = ngh2.Connection(ngh2.Role.SERVER, limits.CONFIGURATION)
        self.is_writable = True
        self.blocked: set[Stream] = set()
        """The streams that wait to send."""
        self.heads = HeadReader()
        self.handlers = 0
        """How many are at work, whether or not their streams are still open."""
        self.loop = asyncio.get_running_loop()
        self._streams: dict[int, Stream] = {}
        self._unread = b""
        self._tracker = HeadTracker()
        self._head_since: float | None = None
        self._idle_since = self.loop.time()
        self._charge = Charge()
        self._is_paused = self._is_closed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(PIECE_BYTES)
        self.server.open.add(self)
        self._watchdog = self.loop.call_later(http1.REQUEST_SECONDS, self._drop_if_silent)
        self.session.initiate_connection(limits.SETTINGS)
        self.session.set_local_window_size(limits.CONNECTION_WINDOW)
        self.flush()
        self._account()

    def connection_lost(self, error: Exception | None) -> None:
        self.server.open.discard(self)
        self._watchdog.cancel()
        self._mark_closed()

    # Reading

    def data_received(self, data: bytes) -> None:
        if self._unread:  # a turn is planned already
            self._unread += data
        elif len(data) <= _SLICE_BYTES and self.is_writable and not self._is_closed:
            self._feed(data)
            self._follow_up()
        else:
            self._unread = data
            self._read()

    def _read(self) -> None:
        """Works through what has come, for as long as this turn lasts and the peer keeps up."""
        data, done, until = self._unread, 0, time.perf_counter() + _TURN_SECONDS
        while done < len(data) and self.is_writable and not self._is_closed:
            self._feed(data[done : done + _SLICE_BYTES])
            done += _SLICE_BYTES
            if done < len(data) and time.perf_counter() > until:
                self.loop.call_soon(self._read)
                break
        if self._is_closed:
            return
        self._unread = data[done:]
        self._set_paused(bool(self._unread))
        if self.is_writable:
            self._follow_up()
        self._account()

    def _follow_up(self) -> None:
        """What has come may call for an answer, or may have widened a window."""
        if self._is_closed:
            return
        if self.session.want_write:
            self.flush()
        if self.blocked:
            self._wake_senders()
        if self._head_since or self._charge.size:
            self._account()

    def _feed(self, data: bytes) -> None:
        try:
            self.session.receive_data(data)
        except (ngh2.NGH2Error, ValueError):  # past a limit, the library can say nothing more
            self.abort()
            return
        if not self._tracker.is_unfinished_after(data):
            self._head_since = None
        elif self._head_since is None:
            self._head_since = self.loop.time()
        self._dispatch()

    def _dispatch(self) -> None:
        for event in self.session.events():
            if self._is_closed:
                return
            if act := _ACTIONS.get(type(event)):
                act(self, event)

    def _receive_data(self, event: ngh2.DataReceived) -> None:
        if stream := self._streams.get(event.stream_id):
            stream.receive(event.data, event.end_stream)

    def _receive_trailers(self, event: ngh2.TrailersReceived) -> None:
        if stream := self._streams.get(event.stream_id):
            stream.receive(b"", is_last=True)  # they come too late to have a say

    def _begin(self, event: ngh2.RequestReceived) -> None:
        if self.handlers >= limits.MAX_HANDLERS:
            self._say_goodbye(ngh2.ErrorCode.ENHANCE_YOUR_CALM)
            return
        if self._head_since:
            self._head_since = self.loop.time()  # the head that is unfinished is a later one
        stream = self._streams[event.stream_id] = Stream(self, event.stream_id)
        stream.begin(event.headers, event.end_stream)

    def _end(self, event: ngh2.StreamClosed) -> None:
        stream_id = event.stream_id
        if stream := self._streams.pop(stream_id, None):
            stream.mark_closed()
            if stream.received:
                with contextlib.suppress(ngh2.ConnectionStateError):  # the connection ends too
                    self.session.acknowledge_received_data(stream.received, stream_id)
        if not self._streams:
            self._idle_since = self.loop.time()

    def _set_paused(self, paused: bool) -> None:
        was_paused, self._is_paused = self._is_paused, paused
        if paused == was_paused or self._transport.is_closing():
            return
        if paused:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    # Writing

    def flush(self) -> None:
        """Sends what the windows allow, unless the peer is behind."""
        while self.is_writable and not (self._is_closed or self._transport.is_closing()):
            if data := self.session.data_to_send(_WRITE_BYTES):
                self._transport.write(data if self.session.want_read else with_reason(data))
            if len(data) < _WRITE_BYTES:
                break
        self._dispatch()

    def pause_writing(self) -> None:
        self.is_writable, self._idle_since = False, self.loop.time()
        self.loop.call_soon(self._account)

    def resume_writing(self) -> None:
        self.is_writable = True
        self.loop.call_soon(self._read)  # TLS calls this in the middle of its own work

    def _wake_senders(self) -> None:
        """Each gets its turn, even if the first of them puts the peer behind again."""
        for stream in list(self.blocked):
            if not self.session.queued_body_size(stream.id):
                self.blocked.remove(stream)
                stream.wake()

    # What the peer makes us hold, apart from its streams

    def _account(self) -> None:
        if self._is_closed:
            return
        held = len(self._unread) + (0 if self.is_writable else _UNSENT_BYTES)
        if self._head_since:
            held += limits.UNFINISHED_HEAD_BYTES
        if held:
            self._charge.set(self, self.user, held)
        elif self.user is ANONYMOUS and not self.caller.certificate:
            self._charge.set(self, ANONYMOUS, _CONNECTION_BYTES, NEWCOMERS)
        else:
            self._charge.release(self)

    def served(self, peer: Peer) -> None:
        """Keeps what a handler has found out about the client."""
        user, self.user, self.identity = self.user, peer.user, peer.identity
        if user is ANONYMOUS or peer.user is ANONYMOUS:
            self._account()

    def evict(self) -> None:
        self.abort()

    def _drop_if_silent(self) -> None:
        """The watchdog. Only time in which it is the peer's turn counts, and pings do not."""
        now = self.loop.time()
        deadlines = [(each.deadline, each.time_out) for each in self._streams.values()]
        if not self.is_writable:
            deadlines.append((self._idle_since + http1.STALL_SECONDS, self.abort))
        elif not self._streams:
            deadlines.append((self._idle_since + http1.REQUEST_SECONDS, self._say_goodbye))
        elif self._head_since:
            deadlines.append((self._head_since + http1.REQUEST_SECONDS, self._say_goodbye))
        soonest = now + http1.REQUEST_SECONDS
        for deadline, give_up in deadlines:
            if deadline <= now:
                give_up()
            else:
                soonest = min(soonest, deadline)
        self._watchdog = self.loop.call_later(soonest - now, self._drop_if_silent)

    # Ending

    def _say_goodbye(self, code: int = ngh2.ErrorCode.NO_ERROR) -> None:
        """The goodbye names the last request that was seen, so that later ones can be repeated."""
        with contextlib.suppress(ngh2.ConnectionStateError):  # it has been said
            self.session.terminate_connection(code)
        if not self._transport.is_closing():
            self._transport.write(self.session.data_to_send(_WRITE_BYTES))
        self._hang_up()

    def _hang_up(self) -> None:
        self._mark_closed()
        self._transport.close()
        # TLS would wait for the peer's own goodbye, and keep its buffers meanwhile.
        self.loop.call_later(http1.FLUSH_SECONDS, self._transport.abort)

    def abort(self) -> None:
        self._mark_closed()
        self._transport.abort()

    def _mark_closed(self) -> None:
        if self._is_closed:
            return
        self._is_closed, self._unread = True, b""
        self._charge.release(self)
        while self._streams:
            self._streams.popitem()[1].mark_closed()


_ACTIONS: dict[type[ngh2.Event], Callable[[Http2Connection, Any], None]] = {
    ngh2.RequestReceived: Http2Connection._begin,
    ngh2.DataReceived: Http2Connection._receive_data,
    ngh2.TrailersReceived: Http2Connection._receive_trailers,
    ngh2.StreamClosed: Http2Connection._end,
    ngh2.ConnectionClosed: lambda connection, _: connection._hang_up(),
}
"""The library deals with the other events itself, such as pings."""
