"""Counts work in flight, so that a caller can wait for the instant when there is none."""

import asyncio
from collections.abc import Callable


class Activity:
    """Work that hands over to other work must begin the next before it ends itself."""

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
        """Calls it once, when no work is in flight, but before anybody is told so."""
        if self._count:
            self._waiting[begin_work] = None
        else:
            begin_work()

    def __enter__(self) -> None:
        self.begin()

    def __exit__(self, *_: object) -> None:
        self.end()

    async def idle(self) -> None:
        while self._count:
            self._idle.clear()
            await self._idle.wait()
