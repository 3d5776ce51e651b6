"""The kubelet: it reports its nodes, and keeps their pods once there are any."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kubeling.client.identity import KUBELET
from kubeling.kubelet.node.reporter import NodeReporter
from kubeling.kubelet.node.status import Machine
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.kubelet.sync.input import with_lost_runs
from kubeling.machinery.errors import NotFound
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import NODES, PODS
from kubeling.reconcile.lazy_start import LazyStart
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import node_of
from kubeling.runtime.protocol import Runtime
from kubeling.runtime.state import PodRef, PodState

if TYPE_CHECKING:
    from kubeling.kubelet.pods.shutdown import Shutdown
    from kubeling.kubelet.pods.workers import PodWorkers


class Kubelet:
    def __init__(
        self,
        manager: Manager,
        runtime: Runtime,
        machines: Sequence[Machine],
        settings: KubeletConfiguration | None = None,
        *,
        proxied: bool = False,
    ) -> None:
        self.runtime = runtime
        self.client = manager.client.acting_as(KUBELET)
        settings = settings or KubeletConfiguration()
        self.machines = {each.name: _with_room(each, settings.max_pods) for each in machines}
        self._reporter = NodeReporter(manager, self.client, self.machines)
        self._keeper: PodWorkers | None = None

        def keep_pods() -> None:
            from kubeling.kubelet.pods.workers import PodWorkers

            self._keeper = PodWorkers(
                manager, self.client, runtime, self._reporter, settings, proxied
            )

        if (
            runtime.host_resources or settings.static_pod_path
        ):  # these have pods that the API does not
            keep_pods()
        elif machines:
            needs = {PODS: lambda pod: node_of(pod) in self.machines}
            LazyStart("kubelet", manager).add("pods", keep_pods, needs)

    async def observe(self, pod: Object) -> PodState:
        return with_lost_runs(pod, await self.runtime.inspect(PodRef.of(pod)))

    async def volume_statistics(self) -> dict[str, list[Object]]:
        return await self._keeper.volume_statistics() if self._keeper else {}

    async def reset_capacities(self) -> None:
        """A Node keeps its size, which a user may have set, until its settings give another."""
        for name, machine in self.machines.items():
            status = {"capacity": dict(machine.capacity), "allocatable": dict(machine.capacity)}
            with contextlib.suppress(NotFound):
                await self.client.patch(NODES, ("", name), {"status": status}, subresource="status")

    @property
    def has_kept_pods(self) -> bool:
        return self._keeper is not None

    async def shut_down(self, shutdown: "Shutdown") -> None:
        """Stops the pods, each within its grace period."""
        if self._keeper:
            await self._keeper.shut_down(shutdown)

    async def close(self) -> None:
        if self._keeper:
            await self._keeper.close()

    def fail_node(self, name: str) -> None:
        """Its heartbeats end, and its pods stay as they were last reported."""
        self._reporter.fail(name)

    def is_cut_off(self, name: str) -> bool:
        return name in self._reporter.failed

    def recover_node(self, name: str) -> None:
        self._reporter.resume(name)
        if self._keeper:
            self._keeper.wake_pods_on(name)

    def probe_again(self) -> None:
        """For when the runtime's answers may have changed, though it said that they would hold."""
        if self._keeper:
            self._keeper.probe_again()


def _with_room(machine: Machine, pods: int | None) -> Machine:
    return replace(machine, capacity={**machine.capacity, "pods": str(pods)}) if pods else machine
