"""The keys that need work, with their workers, retries and timers.

A queue holds keys, not events. Adding a key that already waits does nothing, so a burst of changes
costs one piece of work. No key is worked on twice at once, which is why a controller needs no
locks. The race to avoid is a change that comes while its key is being worked on, and may be too
late for that work to see: such a key is worked on again afterwards.

A key that fails is retried after 5 ms, then twice as long each time, up to 1,000 seconds.

Upstream: `RateLimitingInterface`, in staging/src/k8s.io/client-go/util/workqueue.
Differs: the queue runs its own workers, and has no overall rate limit. A key has one timer, which
each piece of work replaces. A lost race, such as a Conflict, is retried at once, three times.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextvars import ContextVar
from time import perf_counter
from typing import Generic, NamedTuple, TypeVar

from kubeling.clock import Clock
from kubeling.clock.backoff import backoff_seconds
from kubeling.machinery.errors import AlreadyExists, ApiError, Conflict, NotFound
from kubeling.machinery.metrics import Histogram, exponential_bounds

K = TypeVar("K", bound=Hashable)

_FIRST_DELAY, _LONGEST_DELAY = 0.005, 1000.0
_RACES_RETRIED_AT_ONCE = 3
_DURATION_BOUNDS = exponential_bounds(1e-8, 10, 10)
_log = logging.getLogger(__name__)


class Work(NamedTuple):
    """The queue and the key that a piece of work is for."""

    queue: str
    key: Hashable


current_work: ContextVar[Work | None] = ContextVar("current_work", default=None)
"""What the running code is working on. It is None for a request from outside."""


class WorkQueue(Generic[K]):
    """Calls `work` with each key that is added, on up to `workers` tasks.

    `work` returns the time at which the key needs it again, if there is one. `failures` counts each
    key's failures in a row, and is the caller's so that a fork can copy it. An idle queue has no
    task.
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
        self.adds = self.errors = 0
        self.waiting_seconds = Histogram(_DURATION_BOUNDS)
        self.working_seconds = Histogram(_DURATION_BOUNDS)
        self._work = work
        self._clock = clock
        self._failures = failures
        self._capacity = workers
        self._order: deque[K] = deque()
        self._dirty: dict[K, float] = {}
        """The keys that need work, and since when. Each is in `_order` or in `_processing`."""
        self._processing: dict[K, float] = {}
        self._workers: set[asyncio.Task[None]] = set()
        self._open = False
        self._gathered: dict[K, None] = {}
        clock.listen(name, self.add)
        clock.listen(f"{name}/gathered", lambda _: self._add_gathered())

    @property
    def depth(self) -> int:
        """How many keys wait for a worker."""
        return len(self._order)

    @property
    def work_began(self) -> Iterable[float]:
        """For each key that is being worked on, the `perf_counter` at which that began."""
        return self._processing.values()

    @property
    def is_open(self) -> bool:
        return self._open

    def add(self, key: K) -> None:
        if key not in self._dirty:
            self._dirty[key] = perf_counter()
            self.adds += 1
            if key not in self._processing:
                self._order.append(key)
                self._start_workers()

    def add_all(self, keys: Iterable[K]) -> None:
        for key in keys:
            self.add(key)

    def add_after_burst(self, key: K, longest_wait: float) -> None:
        """Adds the key once the cluster has nothing else to do, or after `longest_wait` seconds.

        This is for work that costs the same for many changes as for one.
        """
        if not self._gathered:
            self._clock.set_timer(f"{self.name}/gathered", None, self._clock.now() + longest_wait)
        self._gathered[key] = None
        self._clock.activity.at_next_lull(self._add_gathered)

    def _add_gathered(self) -> None:
        self._clock.cancel_timer(f"{self.name}/gathered", None)
        gathered, self._gathered = self._gathered, {}
        self.add_all(gathered)

    def retry_now(self) -> None:
        """Adds every key that is backing off, for when the cause of their failures has passed."""
        self.add_all(list(self._failures))

    def start(self) -> None:
        """Begins to work. Until this is called, keys only collect."""
        self._open = True
        self._start_workers()

    def clear(self) -> None:
        """Drops the keys that wait. Timers stay."""
        self._order.clear()
        self._dirty.clear()

    async def stop(self) -> None:
        self._open = False
        workers = list(self._workers)
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    def _start_workers(self) -> None:
        if len(self._workers) == self._capacity:
            return
        needed = min(self._capacity, len(self._order) + len(self._processing))
        while self._open and len(self._workers) < needed:
            self._clock.activity.begin()  # virtual time stands still while a worker exists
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
                began = self._processing[key] = perf_counter()
                self.waiting_seconds.observe(began - self._dirty.pop(key))
                await self._process(key)
                self.working_seconds.observe(perf_counter() - self._processing.pop(key))
                if key in self._dirty:
                    self._order.append(key)
        finally:
            self._workers.discard(asyncio.current_task())

    async def _process(self, key: K) -> None:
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
        return self._clock.now() + backoff_seconds(count, _FIRST_DELAY, _LONGEST_DELAY)
