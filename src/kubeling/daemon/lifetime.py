"""How a process that holds a state directory is ended by signals."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator
from typing import Any

from kubeling.daemon.management import remove_containers
from kubeling.daemon.node.stopping import HURRY, PodStopper, Tell
from kubeling.daemon.state.directory import StateDir
from kubeling.kubelet.kubelet import Kubelet


class Lifetime:
    """SIGINT stops the pods, and a second one hurries them.

    SIGTERM leaves containers running, for the next start to adopt.
    """

    def __init__(self, state: StateDir, tell: Tell) -> None:
        loop = asyncio.get_running_loop()
        self.signal: asyncio.Future[int] = loop.create_future()
        self._state = state
        self._stopping = PodStopper(state, tell)
        for number in (signal.SIGINT, signal.SIGTERM, HURRY):
            loop.add_signal_handler(number, self._note, number)

    @contextlib.asynccontextmanager
    async def of_one_start(self) -> AsyncIterator[contextlib.AsyncExitStack]:
        keeps_pods = self._state.facts() is not None
        try:
            async with contextlib.AsyncExitStack() as stack:
                yield stack
                keeps_pods = True
        finally:
            # A start that fails must not take down the pods that it was to adopt.
            if self._is_interrupted if self.signal.done() else not keeps_pods:
                self._stopping.announce()
                await remove_containers(self._state, self._stopping)

    async def stop_pods(self, kubelet: Kubelet) -> None:
        """Comes first, while the API, the network and the volumes still serve the pods.

        Local processes cannot be adopted, so they are stopped whatever the signal.
        """
        if self.signal.done():
            self._stopping.announce()
        if kubelet.has_kept_pods and (self._is_interrupted or not kubelet.runtime.host_resources):
            stopping = self._stopping
            await kubelet.shut_down(
                stopping.shutdown if self.signal.done() else stopping.for_restart()
            )

    async def allows(self, work: asyncio.Future[Any]) -> bool:
        """Whether the work ends before a signal comes. If not, it is cancelled."""
        await asyncio.wait([work, self.signal], return_when="FIRST_COMPLETED")
        if interrupted := work.cancel():
            await asyncio.wait([work])
        return not interrupted

    @property
    def _is_interrupted(self) -> bool:
        return self.signal.done() and self.signal.result() != signal.SIGTERM

    def _note(self, number: int) -> None:
        if number == HURRY or (number == signal.SIGINT and self.signal.done()):
            self._stopping.hurried.set()
        if not self.signal.done():
            self.signal.set_result(number)
