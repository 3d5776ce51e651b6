"""Event loops: uvloop's where it is installed, on the caller's thread or on one of their own."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from kubeling.system.standard_streams import fill_closed_streams

T = TypeVar("T")


def new_loop() -> asyncio.AbstractEventLoop:
    fill_closed_streams()
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    loop = uvloop.new_event_loop()
    loop.set_exception_handler(_unless_connection_is_gone)
    return loop


def _unless_connection_is_gone(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop sends the end of a TLS handshake one pass later, when the socket may be closed.

    It then logs a fatal error, though a peer has only changed its mind, as with a cancelled watch.
    """
    error = context.get("exception")
    is_late_write = isinstance(error, RuntimeError) and "the handler is closed" in str(error)
    if not (is_late_write and "transport" in context):
        loop.default_exception_handler(context)


def run(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, on uvloop where it is installed."""
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(work)


class LoopThread:
    """An event loop on a thread of its own, to which other threads hand coroutines."""

    def __init__(self) -> None:
        self._loop = new_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="kubeling", daemon=True)
        self._thread.start()

    @property
    def closed(self) -> bool:
        return self._loop.is_closed()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self.closed:
            work.close()
            raise RuntimeError("this cluster has been closed; create another")
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Blocks until the coroutine ends, and returns its result."""
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # if the caller was interrupted

    def close(self) -> None:
        self.call(_wind_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _wind_down() -> None:
    """A call that another thread still waits for is cancelled, so that it does not hang."""
    loop, others = asyncio.get_running_loop(), asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
    await loop.shutdown_asyncgens()
    await loop.shutdown_default_executor()
