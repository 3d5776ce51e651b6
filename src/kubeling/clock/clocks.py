"""Clocks whose timers are data.

A timer is a deadline, the name of a component and a key: "at 12:05, wake the Job controller with
this Job". No coroutine sleeps until then. So a virtual clock can jump to the next deadline, and all
that is pending can be copied into a fork of the cluster, which a sleeping coroutine could not be.

Timers lie in a heap. One that is cancelled or replaced stays there, and is skipped when it comes to
the top, since taking it out of the middle would be slow.

Upstream: `AddAfter` of the delaying queue, in staging/src/k8s.io/client-go/util/workqueue.
Differs: one heap serves all components, and a later deadline for a key replaces an earlier one.
"""

import asyncio
import heapq
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from kubeling.clock.activity import Activity
from kubeling.clock.turns import Turns

_Timer = tuple[float, int, str, Hashable]  # the number keeps equal deadlines in the order set
C = TypeVar("C", bound="Clock")

_OVERSLEPT_SECONDS = 2
"""An alarm that is later than this shows that the process has not been running."""
_SEEDED_START = 1_893_456_000
"""The year 2030 begins."""
_LAST_INSTANT = 221_845_392_000
"""The year 9000 begins. A timestamp has four digits for the year, and some lie in the future."""


class Clock(ABC):
    """The time and the timers of one cluster."""

    def __init__(self) -> None:
        self.activity = Activity()
        self.turns = Turns()
        self._heap: list[_Timer] = []
        self._current: dict[tuple[str, Hashable], _Timer] = {}
        self._count = 0
        self._listeners: dict[str, Callable[[Any], None]] = {}

    @abstractmethod
    def now(self) -> float:
        """Seconds since the Unix epoch."""

    def time_awake(self) -> float:
        """Like `now`, less the time for which the process stood still, as on a sleeping laptop.

        Missed heartbeats are measured by this, or every node would seem dead after a suspend.
        """
        return self.now()

    @abstractmethod
    def copy(self) -> "Clock":
        """The same instant and timers, with nobody listening yet."""

    def listen(self, component: str, wake: Callable[[Any], None]) -> None:
        """Sets the function that is called with the key of each timer of this component."""
        self._listeners[component] = wake

    def set_timer(self, component: str, key: Hashable, deadline: float) -> None:
        """Wakes the component with the key at the deadline. It replaces the key's timer."""
        current = self._current.get((component, key))
        if current and current[0] == deadline:
            return
        self._count += 1
        timer = self._current[component, key] = (deadline, self._count, component, key)
        heapq.heappush(self._heap, timer)
        if len(self._heap) > 2 * len(self._current) + 1024:
            self._heap = sorted(self._current.values())

    def cancel_timer(self, component: str, key: Hashable) -> None:
        self._current.pop((component, key), None)

    def close(self) -> None:
        self._current.clear()

    def _with_our_timers(self, twin: C) -> C:
        twin._heap, twin._current, twin._count = list(self._heap), dict(self._current), self._count
        return twin

    def _next_deadline(self) -> float | None:
        heap = self._heap
        while heap and self._current.get(heap[0][2:]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def _fire_due(self) -> bool:
        now, fired = self.now(), False
        while (deadline := self._next_deadline()) is not None and deadline <= now:
            _, _, component, key = heapq.heappop(self._heap)
            del self._current[component, key]
            self._listeners[component](key)
            fired = True
        return fired

    async def settle(self) -> None:
        """Returns when nothing is left to do at this instant."""
        await self.activity.idle()
        while self._fire_due():
            await self.activity.idle()


class RealClock(Clock):
    """Follows the system's time, with one alarm on the event loop for the earliest timer."""

    def __init__(self) -> None:
        super().__init__()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = float("inf")
        self._alarm_due = float("inf")
        """When the alarm should ring: at its deadline, or at once if that had already passed."""
        self._time_asleep = 0.0

    def now(self) -> float:
        return time.time()

    def time_awake(self) -> float:
        return self._note_sleep() - self._time_asleep

    def set_timer(self, component: str, key: Hashable, deadline: float) -> None:
        super().set_timer(component, key, deadline)
        if deadline < self._alarm_at:
            self._arm(deadline)

    def copy(self) -> "RealClock":
        """The same timers, which begin to ring once the copy has settled."""
        twin = RealClock()
        twin._time_asleep = self._time_asleep
        return self._with_our_timers(twin)

    async def settle(self) -> None:
        await super().settle()
        if (deadline := self._next_deadline()) is not None and deadline != self._alarm_at:
            self._arm(deadline)

    def close(self) -> None:
        super().close()
        if self._alarm:
            self._alarm.cancel()

    def _arm(self, deadline: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        now = self._note_sleep()
        self._alarm_at, self._alarm_due = deadline, max(deadline, now)
        # The loop rounds to milliseconds; ringing early would only spin.
        delay = self._alarm_due - now + 0.001
        self._alarm = asyncio.get_running_loop().call_later(delay, self._ring)

    def _note_sleep(self) -> float:
        """Returns the time. An overdue alarm tells of a suspend, a stop or a clock set forward."""
        now = self.now()
        if now - self._alarm_due > _OVERSLEPT_SECONDS:
            self._time_asleep += now - self._alarm_due
            self._alarm_due = now
        return now

    def _ring(self) -> None:
        self._note_sleep()
        self._alarm = None
        self._alarm_at = self._alarm_due = float("inf")
        self._fire_due()
        if (deadline := self._next_deadline()) is not None:
            self._arm(deadline)


class VirtualClock(Clock):
    """Stands still until `advance` moves it."""

    def __init__(self, start: float) -> None:
        super().__init__()
        self._now = start
        self.destination = start
        """Where the latest `advance` ends. Nobody outside sees the instants on the way."""
        self._moving = asyncio.Lock()
        self._postponed: dict[tuple[str, Hashable], float] = {}

    def now(self) -> float:
        return self._now

    def postpone(self, component: str, key: Hashable, deadline: float) -> float:
        """The deadline for work that need be done only once in a jump, at its end.

        If the jump ends early, the key's timer is brought forward again.
        """
        if deadline < self.destination:
            self._postponed[component, key] = deadline
        return max(deadline, self.destination)

    async def advance(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        """Moves time on, stopping at each deadline until its work is done.

        It stays at the first such instant at which `until` holds. Calls take turns, so two of a
        minute each make two minutes.
        """
        async with self._moving:
            if (end := self._now + seconds) >= _LAST_INSTANT:
                raise ValueError("time cannot be advanced into the year 9000")
            await self._move_to(end, until)

    async def _move_to(self, end: float, until: Callable[[], bool]) -> None:
        await self.settle()
        self.destination = end
        try:
            while not until():
                deadline = self._next_deadline()
                if deadline is None or deadline > end:
                    self._now = max(self._now, end)
                    break
                self._now = deadline
                await self.settle()
        finally:
            self.destination = self._now
            was_postponed = self._recall_postponed(end)
        if was_postponed:
            await self.settle()

    def _recall_postponed(self, end: float) -> bool:
        postponed, self._postponed = self._postponed, {}
        for (component, key), deadline in postponed.items():
            if (timer := self._current.get((component, key))) and timer[0] == end:
                self.set_timer(component, key, max(deadline, self._now))
        return bool(postponed)

    def copy(self) -> "VirtualClock":
        return self._with_our_timers(VirtualClock(self._now))


def first_instant(seed: int | None) -> float:
    """Where a new virtual clock stands. With a seed, runs must not differ by when they are made."""
    return float(int(time.time()) if seed is None else _SEEDED_START)
