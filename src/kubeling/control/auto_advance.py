"""Moves a virtual clock by itself, for a program that only waits, such as `helm install --wait`.

The cluster cannot see whether a program outside is done. So it takes a short real time without a
write as the sign, and then jumps to the next instant at which an object changes. Reads do not
count, or a client that polls would hold the clock for ever.

The trap is a cluster in which nothing will ever happen. Unbounded jumps would take it through years
in a moment, expire every token, and delete every event before anybody has read it. So a jump is at
most one step long.

Upstream: none; Trio's `MockClock` has an `autojump_threshold` for the same purpose.
"""

import asyncio
import logging
from collections.abc import Callable

from kubeling.clock import VirtualClock
from kubeling.store import WatchCache

_QUIET_SECONDS = 0.05
_log = logging.getLogger(__name__)


class AutoAdvance:
    def __init__(self, cache: WatchCache, is_busy: Callable[[], bool]) -> None:
        """`is_busy` tells of work that makes no writes, and that the clock must not overtake."""
        self._cache, self._is_busy = cache, is_busy
        self._task: asyncio.Task[None] | None = None

    @property
    def is_on(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self, clock: VirtualClock, step: float) -> None:
        if self._task:
            self._task.cancel()
        self._task = asyncio.create_task(self._keep_jumping(clock, step))

    async def stop(self) -> None:
        """Once it has returned, the clock stands still."""
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _keep_jumping(self, clock: VirtualClock, step: float) -> None:
        try:
            while True:
                await self._jump_if_quiet(clock, step)
        except Exception:
            _log.exception("the clock no longer advances by itself")

    async def _jump_if_quiet(self, clock: VirtualClock, step: float) -> None:
        await clock.settle()
        revision = self._cache.revision
        await asyncio.sleep(_QUIET_SECONDS)
        if self._cache.revision == revision and not self._is_busy():
            await clock.advance(step, until=lambda: self._cache.revision != revision)
