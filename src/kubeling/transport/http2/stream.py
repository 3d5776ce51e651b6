"""One request of an HTTP/2 connection, and its reply. To the handler it is the `Exchange`.

It keeps the rules of an HTTP/1.1 connection by other means. A body that no handler has asked for is
held back by the stream's window, not by a pause in reading. And where that connection would be
closed, only the stream is reset, so the client's other requests go on.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Protocol, TypeVar

import ngh2

from kubeling.machinery.users import User
from kubeling.transport import connection as http1
from kubeling.transport.budget import Charge
from kubeling.transport.client import Unreachable
from kubeling.transport.http2.heads import Fields, HeadReader, head_of
from kubeling.transport.messages import BodyLost, Caller, HttpResponse, Peer, UnreadableRequest
from kubeling.transport.parsing import MAX_BODY_BYTES, Incoming, check_size
from kubeling.transport.sending import PIECE_BYTES, send_in_pieces

LINGER_SECONDS = 5

_FIRST_WINDOW = 2**16 - 1
_STREAM_BYTES = 8192
"""What a stream takes with its task, besides its request and its reply."""
_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class Carrier(Protocol):
    """What a stream uses of its connection. `Http2Connection` explains each part."""

    server: http1.Connections
    loop: asyncio.AbstractEventLoop
    session: ngh2.Connection
    heads: HeadReader
    caller: Caller
    user: User
    identity: Any
    is_writable: bool
    blocked: "set[Stream]"
    handlers: int

    def flush(self) -> None: ...

    def served(self, peer: Peer) -> None: ...

    def abort(self) -> None: ...


class Stream:
    def __init__(self, connection: Carrier, stream_id: int) -> None:
        self.id = stream_id
        self.closed = False
        self.received = 0
        self.deadline = math.inf
        """When the peer has kept us waiting for too long."""
        self._connection, self._session = connection, connection.session
        self._peer = connection.caller.as_peer(self, connection.user, connection.identity)
        self._incoming: Incoming | None = None
        self._task: asyncio.Task[None] | None = None
        self._changed: asyncio.Event | None = None
        self._charge: Charge | None = None
        self._unsent_bytes = 0
        self._has_ended = False
        """Whether the client has sent all that it will."""
        self._is_patient = True
        """False once the client has used up its time or its memory."""
        self._has_begun = self._is_head = self._is_answered = self._streaming = False

    # What the connection calls

    def begin(self, fields: Fields, is_last: bool) -> None:
        self._has_ended = is_last
        try:
            self._incoming = self._connection.heads.read(fields, self._peer)
        except UnreadableRequest as refusal:
            self._is_head = (b":method", b"HEAD") in fields
            self._refuse(refusal.status, refusal.reason)
            return
        request = self._incoming.request
        request.is_whole, self._is_head = is_last, request.method == "HEAD"
        self._task = self._start(self._serve, self._incoming)

    def receive(self, data: bytes, is_last: bool) -> None:
        self.received += len(data)
        self._has_ended = is_last
        incoming = self._incoming
        if incoming is None or self._is_answered or self.closed:
            return
        try:
            check_size(self.received)
        except UnreadableRequest as refusal:
            self._refuse(refusal.status, refusal.reason)
            return
        if incoming.body is not None:
            incoming.body += data
        elif not is_last:
            incoming.body = bytearray(data)
        if is_last:
            incoming.request.body = data if incoming.body is None else bytes(incoming.body)
            incoming.request.is_whole, incoming.body = True, None
            self.wake()
        if self._has_begun:  # a request that is about to be served does not wait on the peer
            self._account()

    def wake(self) -> None:
        if self._changed:
            self._changed.set()

    def time_out(self) -> None:
        self._give_up(408, "the request did not arrive in time")

    def evict(self) -> None:
        self._give_up(429, "Too many requests, please try again later.")

    def mark_closed(self) -> None:
        if self.closed:
            return
        self.closed, self.deadline = True, math.inf
        if self._charge:
            self._charge.release(self)
        # A handler is left to finish, so that no write stops halfway. A stream might never end.
        if self._streaming and self._task:
            self._task.cancel()
        if self._incoming:
            self._incoming.body = None
        # These refer to us, and `kubeling up` never collects old cycles.
        self._incoming = self._task = None
        del self._peer
        self.wake()

    # What handlers call: the protocol `Exchange`

    async def receive_body(self) -> None:
        incoming = self._incoming
        if incoming is None or self._is_answered:
            raise BodyLost
        if incoming.request.is_whole:
            return
        self._invite(incoming)
        self.deadline = self._connection.loop.time() + http1.REQUEST_SECONDS
        self._account()
        while not incoming.request.is_whole:
            if self.closed or self._is_answered:
                raise BodyLost
            await self._until_changed()
        self.deadline = math.inf

    def answer_early(self, response: HttpResponse) -> None:
        if self._is_answered or self.closed:
            return
        self._mark_answered()
        self._start(self._answer, response)

    def abort(self) -> None:
        self._reset(ngh2.ErrorCode.INTERNAL_ERROR)

    async def until_closed(self) -> None:
        while not self.closed:
            await self._until_changed()

    def _invite(self, incoming: Incoming) -> None:
        is_long = incoming.length is None or incoming.length > _FIRST_WINDOW // 2
        if not (is_long or incoming.expects_continue):
            return
        if incoming.expects_continue:
            incoming.expects_continue = False
            with contextlib.suppress(ngh2.ConnectionStateError):  # it is about to close
                self._session.send_informational_response(self.id, [(b":status", b"100")])
        self._widen_window()

    def _widen_window(self) -> None:
        """Wider than any body may be, so that one which is too long gets 413 and does not hang."""
        with contextlib.suppress(ngh2.ConnectionStateError):  # it is about to close
            self._session.set_local_window_size(2 * MAX_BODY_BYTES, stream_id=self.id)
        self._connection.flush()

    async def _until_changed(self) -> None:
        self._changed = self._changed or asyncio.Event()
        self._changed.clear()
        await self._changed.wait()

    # What the peer makes us hold

    def _account(self) -> None:
        """Charges the budget for as long as the request is unfinished, or the reply is unread."""
        if self.closed:
            return
        incoming = self._incoming
        if self._unsent_bytes or not (self._has_ended or self._is_answered):
            size = _STREAM_BYTES + self._unsent_bytes + (incoming.size if incoming else 0)
            self._charge = self._charge or Charge()
            self._charge.set(self, self._peer.user, size)
        elif self._charge:
            self._charge.release(self)

    # Ending

    def _give_up(self, status: int, why: str) -> None:
        self.deadline, self._is_patient = math.inf, False
        if not self._connection.is_writable:
            self._connection.abort()  # a reset would wait in line, and free nothing
        elif self._is_answered:
            self.abort()
        else:
            self._refuse(status, why)

    def _refuse(self, status: int, why: str) -> None:
        self.answer_early(self._connection.server.refuse(status, why))

    def _reset(self, code: int) -> None:
        if not self.closed:
            with contextlib.suppress(ngh2.ConnectionStateError):  # it is about to close
                self._session.reset_stream(self.id, code)
            self.mark_closed()
            self._connection.loop.call_soon(self._connection.flush)

    # Answering

    def _start(self, work: Callable[[_T], Awaitable[None]], subject: _T) -> asyncio.Task[None]:
        connection = self._connection
        task = connection.loop.create_task(self._run(work, subject))
        connection.server.tasks.add(task)
        connection.handlers += 1
        return task

    async def _run(self, work: Callable[[_T], Awaitable[None]], subject: _T) -> None:
        connection = self._connection
        try:
            await work(subject)
        except BodyLost:
            pass  # the peer has gone, or has been told why
        except (Unreachable, ngh2.ConnectionStateError):
            self.abort()  # the source of a stream is gone, or the connection is about to close
        except Exception:
            _log.exception("a response to %s broke off", connection.caller.address)
            self.abort()
        finally:
            connection.handlers -= 1
            connection.server.tasks.discard(asyncio.current_task(connection.loop))

    async def _serve(self, incoming: Incoming) -> None:
        if self.closed or self._is_answered:
            return
        request, self._has_begun = incoming.request, True
        response = await self._connection.server.handler(request)
        self._connection.served(request.peer)
        try:
            if not (self.closed or self._is_answered):
                self._mark_answered()
                await self._answer(response)
            elif not isinstance(response.body, bytes):
                await response.body.aclose()
        finally:
            response.end()

    def _mark_answered(self) -> None:
        """From now on, the rest of the body is thrown away."""
        self._is_answered, self.deadline = True, math.inf
        if self._incoming:
            self._incoming.body = None
        if self._charge:
            self._charge.release(self)
        self.wake()

    async def _answer(self, response: HttpResponse) -> None:
        if self.closed:
            return
        body = b"" if self._is_head or response.status in (204, 304) else response.body
        self._session.send_response(self.id, head_of(response), end_stream=not body)
        if not body:
            await self._flush(0)
        elif not isinstance(body, bytes):
            await self._send_chunks(body)
            await self.send(b"", 0, is_last=True)
        elif len(body) > PIECE_BYTES:
            await send_in_pieces(self, b"", body)
            await self.send(b"", 0, is_last=True)
        else:
            self._session.send_data(self.id, body, end_stream=True)
            await self._flush(len(body))
        if not self._has_ended:
            await self._skip_rest_of_body()

    async def _skip_rest_of_body(self) -> None:
        """Gives a client that is sending a moment to finish, before a reset tells it to stop.

        httpx, for one, reads no reply until it has sent all, and overlooks the reset.
        """
        incoming = self._incoming
        if self._is_patient and not (self.closed or (incoming and incoming.expects_continue)):
            self._widen_window()
            self._charge = self._charge or Charge()
            self._charge.set(
                self, self._peer.user, _STREAM_BYTES + (incoming.size if incoming else 0)
            )
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    await self.until_closed()
        self._reset(ngh2.ErrorCode.NO_ERROR)

    async def _send_chunks(self, chunks: AsyncGenerator[bytes, None]) -> None:
        """The generator is closed even if the peer leaves early."""
        async with contextlib.aclosing(chunks):
            await self._flush(0)
            self._streaming = True
            while not self.closed and (chunk := await anext(chunks, None)) is not None:
                if chunk:
                    await send_in_pieces(self, b"", chunk)
                    await asyncio.sleep(0)  # a peer that keeps up would never make us give way
            self._streaming = False

    async def send(self, data: bytes, holding: int, is_last: bool = False) -> None:
        if not self.closed:
            self._session.send_data(self.id, data, end_stream=is_last)
            await self._flush(holding + len(data))

    async def _flush(self, holding: int) -> None:
        """Waits while the peer is behind, and is meanwhile charged for `holding` bytes."""
        connection = self._connection
        connection.flush()
        if self.closed or (connection.is_writable and not self._session.queued_body_size(self.id)):
            return
        self._unsent_bytes = holding + 1
        self.deadline = self._connection.loop.time() + http1.STALL_SECONDS
        connection.blocked.add(self)
        try:
            self._account()
            while self in connection.blocked and not self.closed:
                await self._until_changed()
        finally:
            connection.blocked.discard(self)
        self._unsent_bytes, self.deadline = 0, math.inf
        self._account()
