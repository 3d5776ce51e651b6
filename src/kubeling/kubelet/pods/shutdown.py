"""Stops a node's pods before the node itself stops, as for `kubeling down`.

Each pod ends as if it were deleted: its preStop hooks, then SIGTERM, its sidecars last, and SIGKILL
only when its grace period is over. Critical pods, such as the CSI driver through which a database
is still writing, begin to stop once all others have ended.

The pod workers are not used, since this must also work after a crash, when there is no API. Nothing
is reported either, so the next start finds the pods wanted as before, and runs them.

Upstream: `managerImpl`, in pkg/kubelet/nodeshutdown.
Differs: Kubeling's own stop begins it, not systemd. It marks neither the pods as failed nor the
node as not ready.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from kubeling.clock.backoff import backoff_seconds
from kubeling.kubelet.node.admission import is_critical
from kubeling.kubelet.shared.container_specs import PRE_STOP, container_spec, hook_of
from kubeling.kubelet.sync.planning import SHORTEST_GRACE, deletion_deadline, next_to_stop
from kubeling.machinery.objects import EMPTY, Object, is_terminating
from kubeling.runtime.protocol import Check, Runtime, RuntimeFailure
from kubeling.runtime.state import Container, PodRef

Deadlines = Mapping[PodRef, float]
"""The pods that are awaited, each with the time at which it is killed."""

_DYING_SECONDS = 5
"""A process that outlives SIGKILL by this long hangs on a mount, which the clean-up aborts."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.25
_REPORT_SECONDS, _RUNTIME_SECONDS = 0.1, 30
_log = logging.getLogger(__name__)


class Shutdown:
    """One stop of a node. `report` is told again and again which pods it still waits for."""

    def __init__(self, hurried: asyncio.Event, report: Callable[[Deadlines], None]) -> None:
        """Once `hurried` is set, all pods get SIGTERM together, and SIGKILL two seconds later."""
        self._hurried = hurried
        self._report = report
        self._awaited: dict[PodRef, float] = {}
        self._handled: set[PodRef] = set()

    async def stop(
        self,
        runtime: Runtime,
        pods: Mapping[PodRef, Object],
        signalled: Collection[str] = (),
        now: Callable[[], float] = time.time,
    ) -> None:
        """Returns when the pods have ended. The containers in `signalled` have had their hooks.

        `now` is the clock of the pods and the runtime. It must keep pace with real time.
        """
        stops = [
            _PodStop(runtime, ref, pod, signalled, now)
            for ref, pod in pods.items()
            if ref not in self._handled  # no pod gets its grace period twice
        ]
        self._handled.update(pods)
        async with asyncio.TaskGroup() as tasks:
            reporting = tasks.create_task(self._keep_reporting())
            if self._hurried.is_set() or not await self._unless_hurried(stops):
                await asyncio.gather(*(stop.at_once() for stop in stops))
            reporting.cancel()

    async def _unless_hurried(self, stops: list["_PodStop"]) -> bool:
        """Stops the pods gracefully. Returns False if `hurried` cut that short."""
        graceful = asyncio.create_task(self._critical_last(stops))
        hurry = asyncio.create_task(self._hurried.wait())
        await asyncio.wait([graceful, hurry], return_when="FIRST_COMPLETED")
        hurry.cancel()
        if graceful.cancel():
            await asyncio.wait([graceful])
            return False
        graceful.result()
        return True

    async def _critical_last(self, stops: list["_PodStop"]) -> None:
        for critical in (False, True):
            group = (stop for stop in stops if is_critical(stop.pod) == critical)
            await asyncio.gather(*map(self._await, group))

    async def _await(self, stop: "_PodStop") -> None:
        kill_at = _end_of_grace(stop.pod, now := stop.now())
        self._awaited[stop.ref] = time.time() + (kill_at - now)
        try:
            await stop.gracefully(kill_at)
        finally:
            del self._awaited[stop.ref]

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            if self._awaited:
                self._report(self._awaited)


def _end_of_grace(pod: Object, now: float) -> float:
    if is_terminating(pod):
        return deletion_deadline(pod)
    return float(now + pod["spec"]["terminationGracePeriodSeconds"])


@dataclass
class _PodStop:
    runtime: Runtime
    ref: PodRef
    pod: Object
    signalled: Collection[str]
    now: Callable[[], float]

    async def gracefully(self, kill_at: float) -> None:
        with contextlib.suppress(TimeoutError):
            while runs := next_to_stop(self.pod["spec"], await self._alive()):
                await self._end(runs, kill_at)

    async def at_once(self) -> None:
        with contextlib.suppress(TimeoutError):
            await self._end(await self._alive(), kill_at=0)

    async def _end(self, runs: list[Container], kill_at: float) -> None:
        """Signals the containers, and waits for their exits, but not for hooks that go on."""
        signalling = [asyncio.create_task(self._signal(run, kill_at)) for run in runs]
        timeout = max(kill_at - self.now(), 0) + SHORTEST_GRACE + _DYING_SECONDS
        polls = 0
        try:
            async with asyncio.timeout(timeout):
                while _ids(runs) & _ids(await self._alive()):
                    polls += 1
                    await asyncio.sleep(backoff_seconds(polls, _SHORTEST_PAUSE, _LONGEST_PAUSE))
        finally:
            for task in signalling:
                task.cancel()

    async def _signal(self, run: Container, kill_at: float) -> None:
        """SIGTERM goes out whatever becomes of the hook, once the runtime takes it."""
        if run.id not in self.signalled and (seconds := kill_at - self.now()) > 0:
            try:
                async with asyncio.timeout(seconds):
                    await self._pre_stop(run, seconds)
            except TimeoutError:
                pass
            except Exception:
                _log.exception("the preStop hook of %s in %s broke off", run.name, self.ref.name)
        while True:
            with contextlib.suppress(RuntimeFailure):
                kill_at = max(kill_at, self.now() + SHORTEST_GRACE)
                return await self.runtime.stop_container(self.ref, run, kill_at)
            await asyncio.sleep(_LONGEST_PAUSE)

    async def _pre_stop(self, run: Container, seconds: float) -> None:
        spec = container_spec(self.pod, run.name)
        hook = hook_of(spec, PRE_STOP) or EMPTY
        if "sleep" in hook:
            await asyncio.sleep(hook["sleep"].get("seconds", 0))
        elif "exec" in hook or "httpGet" in hook:
            try:
                check = Check(self.pod, spec, run, PRE_STOP, hook, seconds)
                passed, output, _ = await self.runtime.check(check)
            except RuntimeFailure as failure:
                passed, output = False, str(failure)
            if not passed:
                message = "the preStop hook of %s in %s failed: %r"
                _log.warning(message, run.name, self.ref.name, output)

    async def _alive(self) -> list[Container]:
        """Retries, since a runtime that is restarting must not cost the pod its grace period."""
        async with asyncio.timeout(_RUNTIME_SECONDS):
            while True:
                with contextlib.suppress(RuntimeFailure):
                    state = await self.runtime.inspect(self.ref)
                    return [run for run in state.containers if run.is_alive]
                await asyncio.sleep(_LONGEST_PAUSE)


def _ids(runs: Iterable[Container]) -> set[str]:
    return {run.id for run in runs}
