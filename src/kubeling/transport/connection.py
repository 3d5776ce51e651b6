"""One client's HTTP/1.1 connection: its requests in, their replies out, at its pace.

Three rules keep a client from making the server hold much. Reading pauses while no handler has
asked for what has come. Writing waits while the client is behind. And whatever waits on the client
all the same, such as half of an allowed body, is charged to a `MemoryBudget`, which may end it.
"""

import asyncio
import contextlib
import logging
import socket
from collections import deque
from typing import Protocol, cast

from kubeling.machinery.users import ANONYMOUS
from kubeling.transport.budget import NEWCOMERS, Charge
from kubeling.transport.client import Unreachable
from kubeling.transport.lingering import LingeringSockets
from kubeling.transport.messages import (
    BodyLost,
    Caller,
    Handler,
    HttpResponse,
    Refuser,
    UnreadableRequest,
)
from kubeling.transport.parsing import Incoming, RequestParser
from kubeling.transport.sending import PIECE_BYTES, send_chunks, send_in_pieces

REQUEST_SECONDS = 90
"""How long a connection may take to bring the head of its next request, and then the body."""
STALL_SECONDS = 1800
"""How long a peer may leave what we send it unread."""
FLUSH_SECONDS = 0.02
"""How long our last words get to leave, before a connection is cut."""

_UNASKED_BYTES = 64 * 1024
"""Reading pauses once so much has come that no handler has asked for."""
_CONNECTION_BYTES = 32 * 1024
"""What any connection takes. Only those of unknown peers are charged for it."""
_NEGLIGIBLE_BYTES = 4096
"""So little may arrive without a look at the budget, which spares ordinary requests the work."""
_TLS_BYTES = 512 * 1024
"""The buffers of TLS grow with what passes through them, up to about this."""
_log = logging.getLogger(__name__)


class _Abortable(Protocol):
    def abort(self) -> None: ...


class Connections:
    """What the connections of one server share."""

    def __init__(self, handler: Handler, refuse: Refuser) -> None:
        self.handler, self.refuse = handler, refuse
        self.open: set[_Abortable] = set()
        self.tasks: set[asyncio.Task[None]] = set()
        self.lingering = LingeringSockets()

    async def close(self) -> None:
        for connection in list(self.open):
            connection.abort()
        for task in self.tasks:
            task.cancel()
        await self.lingering.close()
        await asyncio.gather(*self.tasks, return_exceptions=True)


class Connection(asyncio.Protocol):
    """Answers requests one at a time, in order. After an upgrade it is the handler's `Upgraded`."""

    def __init__(self, server: Connections, caller: Caller) -> None:
        self._server, self._caller = server, caller
        self._peer = caller.as_peer(self)
        self._loop = asyncio.get_running_loop()
        self._parser: RequestParser | None = None
        """None once no further request will be read."""
        self._inbox: deque[Incoming] = deque()
        """Requests whose head has come, and that wait for their turn."""
        self._inbox_bytes = 0
        self._refusal: HttpResponse | None = None
        """The last reply, after those to the inbox."""
        self._current: Incoming | None = None
        self._task: asyncio.Task[None] | None = None
        self._streaming = self._paused = self._wants_body = False
        self._raw: bytearray | None = None
        """What has come after a request to switch protocols, and is not yet read."""
        self._arrived, self._writable = asyncio.Event(), asyncio.Event()
        self._writable.set()
        self._waiting_since = self._loop.time()
        self._unsent_bytes = self._message_bytes = self._unaccounted_bytes = 0
        self._owed = Charge()
        self._lingering: socket.socket | None = None
        self._is_closed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(PIECE_BYTES)
        self._parser = RequestParser(self._peer, self._accept)
        self._server.open.add(self)
        self._watchdog = self._loop.call_later(REQUEST_SECONDS, self._drop_if_silent)
        self._account()

    def connection_lost(self, error: Exception | None) -> None:
        self._server.open.discard(self)
        self._watchdog.cancel()
        self._mark_closed()
        del self._peer  # it refers to us, and `kubeling up` never collects old cycles
        if self._lingering:
            self._server.lingering.add(self._lingering)
        # A handler is left to finish, so that no write stops halfway. A stream might never end.
        if self._task and self._streaming:
            self._task.cancel()

    def pause_writing(self) -> None:
        if not self._is_closed:
            self._writable.clear()
            self._waiting_since = self._loop.time()

    def resume_writing(self) -> None:
        self._writable.set()

    def data_received(self, data: bytes) -> None:
        if self._raw is not None:
            self._raw += data
        elif self._parser:
            try:
                if (early := self._parser.feed(data)) is not None:
                    self._raw = bytearray(early)
            except UnreadableRequest as refusal:
                self._refuse(refusal.status, refusal.reason)
        self._arrived.set()
        self._unaccounted_bytes += len(data)
        if self._unaccounted_bytes > _NEGLIGIBLE_BYTES:
            self._account()

    def eof_received(self) -> None:
        if self._parser and self._parser.unfinished:
            self._refuse(400, "the request was cut short")

    # What handlers call: the protocols `Exchange` and `Upgraded`

    @property
    def closed(self) -> bool:
        return self._is_closed or self._transport.is_closing()

    async def receive_body(self) -> None:
        incoming = self._current
        assert incoming is not None
        if incoming.expects_continue and not self.closed:
            incoming.expects_continue = False
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._wants_body, self._waiting_since = True, self._loop.time()
        if self._paused:
            self._account()
        while not (incoming.request.is_whole or self._is_closed):
            self._arrived.clear()
            await self._arrived.wait()
        self._wants_body = False
        if self._owed.size:
            self._account()
        if not incoming.request.is_whole:
            raise BodyLost

    def answer_early(self, response: HttpResponse) -> None:
        self._hang_up(response)

    async def until_closed(self) -> None:
        while not self._is_closed:
            self._arrived.clear()
            await self._arrived.wait()

    async def read(self) -> bytes:
        while not (self._raw or self._is_closed):
            self._arrived.clear()
            await self._arrived.wait()
        data, self._raw = bytes(self._raw or b""), bytearray()
        self._account()
        return data

    async def write(self, data: bytes) -> None:
        # In one piece, since several tasks may write. The framing and TLS each keep a copy.
        await self.send(data, 3 * len(data))

    def hold(self, size: int) -> None:
        self._message_bytes = size
        self._account()

    # What the peer makes us hold

    def _account(self) -> None:
        """Pauses or resumes reading, and tells the budget what waits on the peer."""
        if self._is_closed:
            return
        self._unaccounted_bytes = 0
        unasked = self._inbox_bytes + len(self._raw or b"")
        held = self._unsent_bytes + self._message_bytes + (self._parser.held if self._parser else 0)
        if current := self._current:
            if self._wants_body or current.is_answered:
                held += current.size
            elif not current.request.is_whole:
                unasked += current.size
        self._set_paused(unasked > _UNASKED_BYTES)
        # A request that is about to be served does not wait on the peer.
        is_prompt = current is None and len(self._inbox) == 1
        self._charge(held if is_prompt else held + unasked)

    def _set_paused(self, paused: bool) -> None:
        was_paused, self._paused = self._paused, paused
        if paused == was_paused or self._transport.is_closing():
            return
        if paused:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def _charge(self, size: int) -> None:
        """Tells the budget that this connection holds so much, on behalf of its user."""
        peer = self._peer
        if size > _CONNECTION_BYTES:
            self._owed.set(self, peer.user, size + min(size, _TLS_BYTES))
        elif peer.user is ANONYMOUS and not peer.certificate:
            self._owed.set(self, ANONYMOUS, _CONNECTION_BYTES, NEWCOMERS)
        else:
            self._owed.release(self)

    def evict(self) -> None:
        """Called by the budget. A peer that is still sending its request is told to try again."""
        if self._is_receiving():
            self._refuse(429, "Too many requests, please try again later.")
        if not self._is_closed:
            self.abort()

    def _is_receiving(self) -> bool:
        """Whether all that keeps us from replying is an unfinished request."""
        parser = self._parser
        if parser is None or not parser.unfinished:
            return False
        return self._current is None or self._current is parser.incoming

    def _drop_if_silent(self) -> None:
        """The watchdog. Only time in which it is the peer's turn counts against the peer."""
        stalled = not self._writable.is_set()
        is_peers_turn = stalled or self._wants_body or not self._task
        waited = self._loop.time() - self._waiting_since if is_peers_turn else 0
        left = (STALL_SECONDS if stalled else REQUEST_SECONDS) - waited
        if left > 0:
            self._watchdog = self._loop.call_later(min(left, REQUEST_SECONDS), self._drop_if_silent)
            return
        if self._is_receiving():
            self._refuse(408, "the request did not arrive in time")
        if not self._lingering:
            self.abort()

    # Ending

    def _refuse(self, status: int, why: str) -> None:
        """Gives up on the request that is arriving. Those before it are still answered."""
        assert self._parser is not None
        incoming = self._parser.incoming
        if self._inbox and self._inbox[-1] is incoming:
            self._inbox_bytes -= self._inbox.pop().announced_size
        if self._inbox or self._current not in (None, incoming):
            self._stop_parsing()
            self._refusal = self._server.refuse(status, why)
        elif incoming and incoming.is_answered:
            self.abort()  # a second reply would be taken for that to another request
        else:
            self._hang_up(self._server.refuse(status, why))

    def _hang_up(self, final: HttpResponse | None = None) -> None:
        """Closes, after a final reply if one is given. A peer that still sends gets to read it."""
        if self.closed:
            self._mark_closed()
            return
        if final and isinstance(final.body, bytes):
            self._transport.write(final.head(keep_alive=False) + final.body)
        if final or self._parser is None or self._parser.unfinished:
            with contextlib.suppress(OSError):  # without a descriptor to spare, we just close
                self._lingering = self._transport.get_extra_info("socket").dup()
            # TLS would wait for the peer's own goodbye, and keep its buffers meanwhile.
            self._loop.call_later(FLUSH_SECONDS, self._transport.abort)
        self._mark_closed()
        self._transport.close()

    def abort(self) -> None:
        if self._lingering:
            self._lingering.close()
            self._lingering = None
        self._mark_closed()
        self._transport.abort()

    def _mark_closed(self) -> None:
        self._is_closed = True
        self._stop_parsing()
        self._inbox.clear()
        self._owed.release(self)
        self._arrived.set()
        self._writable.set()

    def _stop_parsing(self) -> None:
        if self._parser:
            self._parser.close()
            self._parser = None

    # Answering

    def _accept(self, incoming: Incoming) -> None:
        self._inbox.append(incoming)
        self._inbox_bytes += incoming.announced_size
        if not self._task:
            self._task = self._loop.create_task(self._answer_all())
            self._server.tasks.add(self._task)

    async def _answer_all(self) -> None:
        try:
            while self._inbox:
                self._current = self._inbox.popleft()
                self._inbox_bytes -= self._current.announced_size
                await self._answer(self._current)
                self._current = None
                if self._paused or self._owed.size:
                    self._account()
                if self._inbox:
                    await asyncio.sleep(0)  # handlers seldom suspend, and others wait for a turn
            if self._refusal:
                self._hang_up(self._refusal)
        except BodyLost:
            pass  # the peer has gone, or has been told why
        except Unreachable:
            self.abort()  # the source of a stream is gone, and the peer must notice
        except Exception:
            _log.exception("a response to %s broke off", self._caller.address)
            self.abort()
        finally:
            if self._task:
                self._server.tasks.discard(self._task)
            self._task, self._current, self._waiting_since = None, None, self._loop.time()

    async def _answer(self, incoming: Incoming) -> None:
        if self._caller.has_expired():
            incoming.request.peer = self._caller.as_peer(self)
            incoming.keep_alive = False  # the client may have a new certificate for the next one
        response = await self._server.handler(incoming.request)
        try:
            await self._reply(incoming, response)
        finally:
            response.end()

    async def _reply(self, incoming: Incoming, response: HttpResponse) -> None:
        incoming.is_answered, incoming.body = True, None
        keep_alive = incoming.keep_alive and (incoming.request.is_whole or _ends_soon(incoming))
        head = response.head(keep_alive)
        if response.takeover:
            self._account()
            await self.write(head)
            await response.takeover(self)
        elif incoming.request.method == "HEAD":
            await self.write(head)
        elif isinstance(response.body, bytes):
            await send_in_pieces(self, head, response.body)
        else:
            self._account()
            self._streaming = True
            await send_chunks(self, head, response.body)
            self._streaming = False
        if not keep_alive:
            self._hang_up()

    async def send(self, data: bytes, holding: int) -> None:
        """Waits while the peer is behind, and is meanwhile charged for `holding` bytes."""
        if self.closed:
            return
        self._transport.write(data)
        if not self._writable.is_set():
            self._unsent_bytes = holding + PIECE_BYTES
            self._account()
            await self._writable.wait()
            self._unsent_bytes = 0
            self._account()


def _ends_soon(incoming: Incoming) -> bool:
    """Whether skipping the rest of an unwanted body costs less than a new connection."""
    is_short = incoming.length is not None and incoming.length <= _UNASKED_BYTES
    return is_short and not incoming.expects_continue
