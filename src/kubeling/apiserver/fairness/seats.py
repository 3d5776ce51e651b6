"""How many requests of one priority level may be under way, and the queue for the others.

The server's 600 seats are divided among the levels by their `nominalConcurrencyShares`. A request
that finds its level's seats taken is refused at once, or waits, as the level's `limitResponse`
says. A flow may have only so many waiting, so a hot loop gets 429 while its neighbours still queue.

Upstream: `queueSet`, in staging/src/k8s.io/apiserver/pkg/util/flowcontrol/fairqueuing/queueset.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable, Mapping

from kubeling.apiserver.fairness.fair_queue import FairQueue
from kubeling.machinery.objects import Object, dig

SERVER_SEATS = 600
"""Kubernetes' default: 400 for reads and 200 for writes, which it adds up."""


class Rejected(Exception):
    """The request gets no seat. The reason is a label of `/metrics`."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def nominal_seats(levels: Mapping[str, Object]) -> dict[str, int]:
    shares = {name: _shares_of(level["spec"]) for name, level in levels.items()}
    total = sum(shares.values())  # never zero, since the shares of `catch-all` are fixed
    return {name: math.ceil(SERVER_SEATS * share / total) for name, share in shares.items()}


def _shares_of(spec: Object) -> int:
    shares: int = dig(spec.get("limited") or spec.get("exempt"), "nominalConcurrencyShares") or 0
    return shares


class Seats:
    """Those of one level. It outlasts changes to the level, since requests still hold them."""

    def __init__(self) -> None:
        self._limit = self._taken = 0
        self._most_of_one_flow = self._most_of_all = 0
        self._waiting: FairQueue[asyncio.Future[None]] = FairQueue()

    def configure(self, nominal: int, spec: Object) -> None:
        """A level with no shares serves one at a time. If it queues and may not borrow, none."""
        queuing = dig(spec, "limited", "limitResponse", "queuing")
        is_jail = queuing and dig(spec, "limited", "borrowingLimitPercent") is not None
        self._limit = nominal if is_jail else max(nominal, 1)
        length = queuing["queueLengthLimit"] if queuing else 0
        self._most_of_one_flow = length * queuing["handSize"] if queuing else 0
        self._most_of_all = length * queuing["queues"] if queuing else 0
        self._hand_out()

    def take_if_free(self) -> bool:
        is_free = self._taken < self._limit
        self._taken += is_free
        return is_free

    def give_back(self) -> None:
        self._taken -= 1
        self._hand_out()

    async def wait_for_one(
        self, flow: Hashable, seconds: float, until_abandoned: Callable[[], Awaitable[None]]
    ) -> None:
        """Returns with a seat, or raises Rejected. Nothing is done for a client that has left."""
        if not self._most_of_all:
            raise Rejected("concurrency-limit")
        is_flow_full = self._waiting.length_of(flow) >= self._most_of_one_flow
        if is_flow_full or len(self._waiting) >= self._most_of_all:
            raise Rejected("queue-full")
        seat: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        abandoned = asyncio.ensure_future(until_abandoned())
        self._waiting.push(flow, seat)
        try:
            await asyncio.wait([seat, abandoned], timeout=seconds, return_when="FIRST_COMPLETED")
        except asyncio.CancelledError:
            if seat.done():
                self.give_back()
            raise
        finally:
            abandoned.cancel()
            if not seat.done():
                self._waiting.discard(flow, seat)
        if not seat.done():
            raise Rejected("time-out")

    def _hand_out(self) -> None:
        while self._waiting and self.take_if_free():
            self._waiting.pop().set_result(None)
