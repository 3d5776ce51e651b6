"""How a process that holds a state directory is ended by signals."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator
from typing import Any

from kubeling.cluster.management import remove_containers
from kubeling.cluster.state_dir import StateDir


class Lifetime:
    """SIGINT stops the pods. SIGTERM leaves them running, for the next start to adopt."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.signal: asyncio.Future[int] = loop.create_future()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._note, number)

    @contextlib.asynccontextmanager
    async def of(self, state: StateDir) -> AsyncIterator[contextlib.AsyncExitStack]:
        keeps_pods = state.facts() is not None
        try:
            async with contextlib.AsyncExitStack() as stack:
                yield stack
                keeps_pods = True
        finally:
            # A start that fails must not take down the pods that it was to adopt.
            if self.signal.result() == signal.SIGINT if self.signal.done() else not keeps_pods:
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
