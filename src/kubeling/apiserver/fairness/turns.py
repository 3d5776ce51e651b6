"""Lets each pass of the event loop begin only a little work for the limited priority levels.

A request needs a few passes from its first byte to its last. If each pass also ran one request from
each of a hot loop's 200 connections, the administrator would wait for 200 others several times
over. With turns the passes stay short, and the hot loop's requests wait for each other.

Work is estimated in *units*, and not timed: an ordinary request is one, and a large body or reply
is more. The first to ask in a pass always goes, however large it is.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable

from kubeling.apiserver.fairness.fair_queue import FairQueue

UNITS_PER_PASS = 4
UNIT_BYTES = 16 * 1024


class Turns:
    """The levels take turns, and within each level the flows do."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._spent = 0
        """In this pass. Whenever it is not zero, `_next_pass` has been scheduled."""
        self._waiting: OrderedDict[str, FairQueue[tuple[asyncio.Future[None], int]]] = OrderedDict()

    async def take(self, level: str, flow: Hashable, units: int) -> None:
        if self._spent < UNITS_PER_PASS and not self._waiting:
            self._spend(units)
            return
        turn: asyncio.Future[None] = self._loop.create_future()
        self._waiting.setdefault(level, FairQueue()).push(flow, (turn, units))
        await turn

    def _spend(self, units: int) -> None:
        if not self._spent:
            self._loop.call_soon(self._next_pass)
        self._spent += units

    def _next_pass(self) -> None:
        self._spent = 0
        while self._waiting and self._spent < UNITS_PER_PASS:
            level, flows = self._waiting.popitem(last=False)
            turn, units = flows.pop()
            if flows:
                self._waiting[level] = flows
            if not turn.cancelled():
                turn.set_result(None)
                self._spend(units)
