"""Counts work in flight, so that a caller can wait for the instant when there is none."""

import asyncio


class Activity:
    """Work that hands over to other work must begin the next before it ends itself."""

    def __init__(self) -> None:
        self._count = 0
        self._idle = asyncio.Event()

    def begin(self) -> None:
        self._count += 1

    def end(self) -> None:
        self._count -= 1
        if not self._count:
            self._idle.set()

    def __enter__(self) -> None:
        self.begin()

    def __exit__(self, *_: object) -> None:
        self.end()

    async def idle(self) -> None:
        while self._count:
            self._idle.clear()
            await self._idle.wait()
