"""Counts work in flight, so that a caller can wait for the instant when there is none.

A write wakes an informer, which queues a key, whose controller makes another write. The cluster has
settled when that chain ends. Each link is counted from `begin` to `end`, and must begin the next
before it ends itself. Otherwise the count would touch zero in between, and the cluster would seem
to have settled.

Upstream: none; tests there poll until a condition holds.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator


class Activity:
    """The number of pieces of work in flight. A `with` block counts as one."""

    def __init__(self) -> None:
        self.times_idle = 0
        """Rises whenever all work has ended, so it tells one busy stretch from the next."""
        self._count = 0
        self._idle = asyncio.Event()
        self._waiting: dict[Callable[[], None], None] = {}

    def begin(self) -> None:
        self._count += 1

    def end(self) -> None:
        self._count -= 1
        while self._waiting and not self._count:
            self._waiting.popitem()[0]()
        if not self._count:
            self.times_idle += 1
            self._idle.set()

    def at_next_lull(self, begin_work: Callable[[], None]) -> None:
        """Calls the function once no work is in flight, but before `idle` tells anybody so."""
        if self._count:
            self._waiting[begin_work] = None
        else:
            begin_work()

    def __enter__(self) -> None:
        self.begin()

    def __exit__(self, *_: object) -> None:
        self.end()

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """For a piece of work that must wait on the outside, and does not count meanwhile."""
        self.end()
        try:
            yield
        finally:
            self.begin()

    async def idle(self) -> None:
        """Returns when no work is in flight."""
        while self._count:
            self._idle.clear()
            await self._idle.wait()
