"""The pod lifecycle event generator (PLEG): notices containers that change, and wakes their pods.

Nothing in the API changes when a container crashes. So this lists containerd's sandboxes and
containers, compares the lists with the last ones, and wakes each pod that differs.

containerd's stream of exits says when to look. An exit is not itself passed on, because CRI learns
of it a moment later, and a worker that was woken at once would still find the container running.
Instead the lists are read after 10 ms, and then at doubling intervals. They are read at least every
ten seconds even when nothing happens, which makes up for any event that was lost.

When the stream breaks, containerd may have died, or `health` has killed it for hanging. It is then
started again.

Upstream: `GenericPLEG` and `EventedPLEG`, in pkg/kubelet/pleg.
Differs: by default Kubernetes lists once a second, and uses no events.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from kubeling.clock.backoff import backoff_seconds
from kubeling.machinery.metrics import USUAL_BOUNDS, Histogram, Metric, single
from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.cri import Cri
from kubeling.runtime.containerd.daemon import running_pid, start_daemon
from kubeling.runtime.containerd.freezer import resume_abandoned_pods
from kubeling.runtime.containerd.full_disk import FullDisk
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.runs import EXITED, RUNNING, owner
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from kubeling.runtime.state import PodRef
from kubeling.transport.rpc import RpcError

_SHORTEST_PAUSE, _RECONNECT_PAUSE, _LONGEST_PAUSE = 0.01, 0.2, 10
_log = logging.getLogger(__name__)


class Pleg:
    def __init__(self, layout: Layout, cri: Cri, settings: ContainerdConfiguration) -> None:
        self._layout = layout
        self._cri = cri
        self._settings = settings
        self._relist_now = asyncio.Event()
        self.full_disk = FullDisk(layout)
        self._durations, self._intervals = Histogram(USUAL_BOUNDS), Histogram(USUAL_BOUNDS)

    def metrics(self) -> Iterator[Metric]:
        name = "kubelet_pleg_relist_duration_seconds"
        yield Metric("histogram", name, "How long a listing took.", (), single(self._durations))
        name = "kubelet_pleg_relist_interval_seconds"
        yield Metric("histogram", name, "From one to the next.", (), single(self._intervals))

    async def watch(self, changed: Callable[[PodRef], None]) -> None:
        """Calls `changed` for each pod whose sandbox or containers change, until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow_exits())
            tasks.create_task(self._relist(changed))

    async def _follow_exits(self) -> None:
        failures, first_pause = 1, _SHORTEST_PAUSE
        while True:
            with contextlib.suppress(RpcError):
                async for ended in self._cri.exits():
                    self.full_disk.observe_exit(ended)
                    self._relist_now.set()
            await asyncio.sleep(backoff_seconds(failures, first_pause, _LONGEST_PAUSE))
            if await self._restart_if_dead():
                failures, first_pause = 0, _RECONNECT_PAUSE
            failures += 1
            self._relist_now.set()

    async def _restart_if_dead(self) -> bool:
        """Returns whether containerd runs afterwards."""
        try:
            if not running_pid(self._layout):
                _log.warning("containerd has died, and is being started again")
                await (await start_daemon(self._layout, self._settings)).aclose()
        except (SetupError, OSError) as error:
            _log.warning("%s", error)
            return False
        return True

    async def _relist(self, changed: Callable[[PodRef], None]) -> None:
        before: set[tuple[PodRef, str, int]] = set()
        quiet_lists = 1
        while True:
            began = time.monotonic()
            with contextlib.suppress(OSError):  # as when file descriptors run short for a moment
                resume_abandoned_pods(self._layout)
            with contextlib.suppress(RpcError), self._durations.timing():
                sandboxes = (await self._cri.call("ListPodSandbox")).items
                containers = (await self._cri.call("ListContainers")).containers
                self.full_disk.review({each.id for each in containers if each.state == RUNNING})
                ended = self.full_disk.unrecorded_exits
                now = {
                    (owner(entry), entry.id, EXITED if entry.id in ended else entry.state)
                    for entry in (*sandboxes, *containers)
                }
                for pod, _, _ in sorted(now ^ before):
                    changed(pod)
                before = now
            pause = backoff_seconds(quiet_lists, _SHORTEST_PAUSE, _LONGEST_PAUSE)
            try:
                async with asyncio.timeout(pause):
                    await self._relist_now.wait()
            except TimeoutError:
                quiet_lists += 1
            else:
                self._relist_now.clear()
                quiet_lists = 1
                await asyncio.sleep(_SHORTEST_PAUSE)
            self._intervals.observe(time.monotonic() - began)
