"""How a process that holds a state directory lives: the signals that end it, and its memory."""

import asyncio
import contextlib
import gc
import signal
from collections.abc import AsyncIterator
from typing import Any

from kubeling.cluster.management import remove_containers
from kubeling.cluster.state_dir import StateDir

_MOST_SURVIVORS = 50_000


class Lifetime:
    """SIGINT stops the pods. SIGTERM leaves them running, for the next start to adopt."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.signal: asyncio.Future[int] = loop.create_future()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._note, number)

    @contextlib.asynccontextmanager
    async def of(self, state: StateDir) -> AsyncIterator[contextlib.AsyncExitStack]:
        adopting = state.facts() is not None
        try:
            async with contextlib.AsyncExitStack() as stack:
                yield stack
        finally:
            # A start that fails must not take down the pods that it was to adopt.
            if self.signal.result() == signal.SIGINT if self.signal.done() else not adopting:
                await remove_containers(state)

    async def allows(self, work: asyncio.Future[Any]) -> bool:
        """Whether the work ends before a signal comes. If not, it is cancelled."""
        await asyncio.wait([work, self.signal], return_when="FIRST_COMPLETED")
        if interrupted := work.cancel():
            await asyncio.wait([work])
        return not interrupted

    def _note(self, number: int) -> None:
        if not self.signal.done():
            self.signal.set_result(number)


def calm_the_collector() -> None:
    """Objects form no cycles, and with many of them a full collection takes seconds.

    So what survives a full collection is set aside, and no later one looks at it again.
    """

    def set_survivors_aside(phase: str, info: dict[str, int]) -> None:
        if phase == "stop" and info["generation"] == 2 and len(gc.get_objects(2)) > _MOST_SURVIVORS:
            gc.freeze()

    gc.freeze()
    gc.callbacks.append(set_survivors_aside)
    gc.set_threshold(10_000, 3, 3)
    gc.enable()
