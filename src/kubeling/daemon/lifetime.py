"""What signals mean to `kubeling up` and `kubeling join`.

SIGINT, from Ctrl-C or `kubeling down`, stops the pods, and a second one cuts their grace periods
short. SIGTERM leaves containers running for the next start to adopt, so that restarting the service
disturbs no workload.

A signal may come at any moment, also while a start waits for etcd. So the handler only records it,
and each long wait goes through `finishes_before_signal`.

Upstream: none; stopping a kubelet always leaves its containers running, as SIGTERM does here.
"""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator
from typing import Any

from kubeling.daemon.node.stopping import Notify, PodStopper, remove_containers
from kubeling.daemon.state.directory import StateDir
from kubeling.kubelet.kubelet import Kubelet
from kubeling.system import signals


class Lifetime:
    """Handles the process's signals. `signal` is a future of the first one that comes."""

    def __init__(self, state: StateDir, notify: Notify) -> None:
        loop = asyncio.get_running_loop()
        self.signal: asyncio.Future[int] = loop.create_future()
        self._state = state
        self._stopper = PodStopper(state, notify)
        signals.handle(loop, (signal.SIGINT, signal.SIGTERM, signals.HURRY), self._note)

    @contextlib.asynccontextmanager
    async def one_start(self) -> AsyncIterator[contextlib.AsyncExitStack]:
        """Gives the exit stack of one start, and afterwards removes the containers if need be."""
        # A start that fails must not take down the pods that it was to adopt. A first has none.
        keeps_pods = self._state.facts() is not None
        try:
            async with contextlib.AsyncExitStack() as stack:
                yield stack
                keeps_pods = True
        finally:
            if self.signal.done():
                keeps_pods = not self._is_interrupted
            if not keeps_pods:
                self._stopper.mark_stopping()
                await remove_containers(self._state, self._stopper)

    async def stop_pods(self, kubelet: Kubelet) -> None:
        """The first step of a stop, while the API, the network and the volumes still work.

        Local processes cannot be adopted, so they are stopped whatever the signal.
        """
        stopper, is_ending = self._stopper, self.signal.done()
        if is_ending:
            stopper.mark_stopping()
        if kubelet.has_pod_workers and (self._is_interrupted or not kubelet.runtime.host_resources):
            await kubelet.shut_down(stopper.shutdown if is_ending else stopper.for_restart())

    async def finishes_before_signal(self, work: asyncio.Future[Any]) -> bool:
        """Waits for the work, and returns True. If a signal comes first, cancels the work."""
        await asyncio.wait([work, self.signal], return_when="FIRST_COMPLETED")
        if interrupted := work.cancel():
            await asyncio.wait([work])
        return not interrupted

    @property
    def _is_interrupted(self) -> bool:
        return self.signal.done() and self.signal.result() != signal.SIGTERM

    def _note(self, number: int) -> None:
        if number == signals.HURRY or (number == signal.SIGINT and self.signal.done()):
            self._stopper.hurried.set()
        if not self.signal.done():
            self.signal.set_result(number)
