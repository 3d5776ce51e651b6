"""Keys that need work. The queue owns the workers, the retries and the back-off."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from typing import Generic, NamedTuple, TypeVar

from kubeling.clock import Clock
from kubeling.machinery.errors import AlreadyExists, ApiError, Conflict, NotFound

K = TypeVar("K", bound=Hashable)

_FIRST_DELAY, _LONGEST_DELAY = 0.005, 1000.0
_RACES_RETRIED_AT_ONCE = 3
_log = logging.getLogger(__name__)


class Work(NamedTuple):
    queue: str
    key: Hashable


current_work: ContextVar[Work | None] = ContextVar("current_work", default=None)
"""What the running code is working on. It is None for a request from outside."""


class WorkQueue(Generic[K]):
    """No key is worked on twice at once, and one added meanwhile is worked on again afterwards.

    `work` returns the time at which the key needs it again, if there is one. An idle queue has
    no task.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[K], Awaitable[float | None]],
        clock: Clock,
        failures: dict[K, int],
        workers: int,
    ) -> None:
        self.name = name
        self.errors = 0
        self._work = work
        self._clock = clock
        self._failures = failures
        self._capacity = workers
        self._order: deque[K] = deque()
        self._wanted: set[K] = set()
        self._running: set[K] = set()
        self._workers: set[asyncio.Task[None]] = set()
        self._open = False
        self._gathered: dict[K, None] = {}
        clock.listen(name, self.add)
        clock.listen(f"{name}/gathered", lambda _: self._add_gathered())

    @property
    def depth(self) -> int:
        return len(self._order)

    @property
    def is_open(self) -> bool:
        return self._open

    def add(self, key: K) -> None:
        if key not in self._wanted:
            self._wanted.add(key)
            if key not in self._running:
                self._order.append(key)
                self._hire()

    def add_after_burst(self, key: K, longest_wait: float) -> None:
        """For work that costs the same for many changes as for one: waits for a lull."""
        if not self._gathered:
            self._clock.set_timer(f"{self.name}/gathered", None, self._clock.now() + longest_wait)
        self._gathered[key] = None
        self._clock.activity.at_next_lull(self._add_gathered)

    def _add_gathered(self) -> None:
        self._clock.cancel_timer(f"{self.name}/gathered", None)
        gathered, self._gathered = self._gathered, {}
        for key in gathered:
            self.add(key)

    def retry_now(self) -> None:
        """For when the cause of failures has passed, and their back-off would only be a delay."""
        for key in list(self._failures):
            self.add(key)

    def start(self) -> None:
        self._open = True
        self._hire()

    def clear(self) -> None:
        self._order.clear()
        self._wanted.clear()

    async def stop(self) -> None:
        self._open = False
        workers = list(self._workers)
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    def _hire(self) -> None:
        if len(self._workers) == self._capacity:
            return
        needed = min(self._capacity, len(self._order) + len(self._running))
        while self._open and len(self._workers) < needed:
            self._clock.activity.begin()
            worker = asyncio.create_task(self._drain(), name=self.name)
            worker.add_done_callback(lambda _: self._clock.activity.end())
            self._workers.add(worker)

    async def _drain(self) -> None:
        try:
            while self._order:
                await self._clock.turns.next()
                if not self._order:
                    break
                key = self._order.popleft()
                self._wanted.remove(key)
                self._running.add(key)
                await self._attempt(key)
                self._running.remove(key)
                if key in self._wanted:
                    self._order.append(key)
        finally:
            self._workers.discard(asyncio.current_task())

    async def _attempt(self, key: K) -> None:
        current_work.set(Work(self.name, key))
        try:
            deadline = await self._work(key)
        except Exception as error:
            deadline = self._after_failure(key, error)
        else:
            self._failures.pop(key, None)
        if deadline is None:
            self._clock.cancel_timer(self.name, key)
        else:
            self._clock.set_timer(self.name, key, deadline)

    def _after_failure(self, key: K, error: Exception) -> float | None:
        count = self._failures[key] = self._failures.get(key, 0) + 1
        lost_a_race = isinstance(error, Conflict | AlreadyExists | NotFound)
        if lost_a_race and count <= _RACES_RETRIED_AT_ONCE:
            self.add(key)
            return None
        self.errors += 1
        if isinstance(error, ApiError):
            is_routine = error.has_cause("NamespaceTerminating")
            log = _log.debug if is_routine else _log.info
            log("%s will retry %s: %s", self.name, key, error)
        else:
            _log.error("%s failed on %s and will retry", self.name, key, exc_info=error)
        return self._clock.now() + min(_FIRST_DELAY * 2 ** min(count - 1, 30), _LONGEST_DELAY)
