"""Bounds how much background work one pass of the event loop does, so that requests get through.

A controller's write to a store in memory never has to wait, so its `await` never suspends. With
10,000 keys in its queue it would hold the loop for seconds. Workers therefore ask for a turn
between items, and each pass of the loop grants only a few. Work is counted by the item and not by
the stopwatch, which keeps its order the same from run to run.

Upstream: none; Go's runtime preempts goroutines.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

PER_PASS = 16
_MOST_PASSES_BETWEEN_TURNS = 16


async def in_turns(work: Callable[[T], R], items: list[T], at_once: int) -> list[R]:
    """Maps the items, and lets other tasks run after each `at_once` of them."""
    results: list[R] = []
    for start in range(0, len(items), at_once):
        if start:
            await asyncio.sleep(0)
        results += map(work, items[start : start + at_once])
    return results


def drained(items: list[T], at_once: int) -> Iterator[list[T]]:
    """Empties the list, and yields it in batches. Freeing all at once would hold the loop."""
    items.reverse()
    while items:
        yield [items.pop() for _ in range(min(at_once, len(items)))]


class Turns:
    """The queue of workers that wait to go on."""

    def __init__(self) -> None:
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._passes = 0

    def next(self) -> asyncio.Future[None]:
        """A future that is done in a later pass of the loop. Turns come in the order of asking."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._grant)
        self._waiting.append(turn := loop.create_future())
        return turn

    async def run_dry(self) -> None:
        """Returns when all background work has ended, or waits for something outside."""
        passes = None
        while passes != self._passes:
            passes = self._passes
            for _ in range(_MOST_PASSES_BETWEEN_TURNS):
                await asyncio.sleep(0)

    def _grant(self) -> None:
        self._passes += 1
        for _ in range(min(PER_PASS, len(self._waiting))):
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._grant)
