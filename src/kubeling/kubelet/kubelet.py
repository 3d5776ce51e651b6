"""The kubelet as the rest of Kubeling sees it: one object for all the nodes of this process.

It has two halves. The `NodeReporter` registers the nodes and sends their heartbeats, from the
start. The `PodWorkers` run the pods. They are most of the code, and a cluster that only tests an
API needs none of it, so for simulated nodes they are imported when the first pod is bound.
A simulation can also gain and lose nodes as it runs (`node/adoption.py`).

Upstream: `Kubelet`, in pkg/kubelet/kubelet.go.
Differs: one instance serves any number of simulated nodes, or one real one.
"""

import contextlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kubeling.client.identity import KUBELING
from kubeling.kubelet.node.reporter import NodeReporter
from kubeling.kubelet.node.status import Machine, NodeTemplate, not_simulated
from kubeling.kubelet.shared.clients import client_of
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.kubelet.sync.input import with_lost_runs
from kubeling.machinery.errors import NotFound
from kubeling.machinery.metrics import Metric
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import NODES, PODS
from kubeling.reconcile.events import EventSource
from kubeling.reconcile.lazy_start import LazyStart
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import node_of
from kubeling.rules.simulated_nodes import asks_for_simulation, speaks_of_simulation
from kubeling.runtime.protocol import Runtime
from kubeling.runtime.state import PodRef, PodState

if TYPE_CHECKING:
    from kubeling.kubelet.pods.shutdown import Shutdown
    from kubeling.kubelet.pods.workers import PodWorkers


class Kubelet:
    """Runs the pods of `machines` on `runtime`, once the manager is started.

    `proxied` says whether pods can reach a Service at its cluster IP. With a `template`, it also
    adopts the Nodes that ask to be simulated.
    """

    def __init__(
        self,
        manager: Manager,
        runtime: Runtime,
        machines: Sequence[Machine],
        settings: KubeletConfiguration | None = None,
        *,
        proxied: bool = False,
        template: NodeTemplate | None = None,
    ) -> None:
        settings = settings or KubeletConfiguration()
        self.runtime = runtime
        self.machines = {each.name: _with_max_pods(each, settings.max_pods) for each in machines}
        self._configured = dict(self.machines)
        self._manager = manager
        self._reporter = NodeReporter(manager, self.machines)
        self._workers: PodWorkers | None = None

        def start_workers() -> None:
            from kubeling.kubelet.pods.workers import PodWorkers

            self._workers = PodWorkers(manager, runtime, self._reporter, settings, proxied)

        lazy_start = LazyStart("kubelet", manager)
        # The API tells of neither static pods nor the containers that an earlier run left behind.
        if runtime.host_resources or settings.static_pod_path:
            start_workers()
        else:
            needs = {PODS: lambda pod: node_of(pod) in self.machines} if machines else {}
            lazy_start.add("pods", start_workers, {NODES: asks_for_simulation, **needs})
        if template:
            if settings.max_pods:
                capacity = {**template.capacity, "pods": str(settings.max_pods)}
                template = replace(template, capacity=capacity)
            adopt = partial(self._start_adoption, template)
            lazy_start.add("adoption", adopt, {NODES: speaks_of_simulation})
        elif runtime.host_resources:
            manager.informer(NODES).on_change(self._refuse_simulation)

    def _start_adoption(self, template: NodeTemplate) -> None:
        from kubeling.kubelet.node.adoption import Adoption

        Adoption(self._manager, self, template)

    def _refuse_simulation(self, old: Object | None, new: Object | None) -> None:
        """Real Services would lead to simulated pods, which answer nobody."""
        if new and speaks_of_simulation(new) and not (old and speaks_of_simulation(old)):
            why = "this cluster runs real containers; start one with `--runtime simulated`"
            source = EventSource("kubelet", KUBELING)
            self._manager.recorder.record(source, not_simulated(new, why))

    def add_machine(self, machine: Machine) -> None:
        """Serves one more node. It takes the place of a configured one of the same name."""
        self.machines[machine.name] = machine
        self._reporter.add(machine.name)
        if self._workers:
            self._workers.take_over(machine.name)

    def remove_machine(self, name: str, *, node_remains: bool) -> None:
        """Undoes `add_machine`."""
        if configured := self._configured.get(name):
            self.machines[name] = configured
            self._reporter.keep_deleted(name)
            self.recover_node(name)
            return
        del self.machines[name]
        self._reporter.remove(name, node_remains=node_remains)
        if self._workers:
            self._workers.give_up(name)

    def wake_pod(self, pod: PodRef) -> None:
        """Has the pod synced soon, as after a change to its containers from outside."""
        if self._workers:
            self._workers.wake(pod)

    async def observe(self, pod: Object) -> PodState:
        """The pod's sandbox and containers as they are now, which its status may not show yet."""
        return with_lost_runs(pod, await self.runtime.inspect(PodRef.of(pod)))

    async def volume_statistics(self) -> dict[str, list[Object]]:
        """How full the mounted volumes are, by the uids of their pods."""
        return await self._workers.volume_statistics() if self._workers else {}

    def metrics(self, node: str) -> Iterable[Metric]:
        """What has been counted of the node's work."""
        return self._workers.metrics(node) if self._workers else ()

    def probe_metrics(self, pods: Iterable[Object]) -> Iterable[Metric]:
        return [self._workers.prober.metric(pods)] if self._workers else ()

    async def reset_capacities(self) -> None:
        """Gives each Node its configured size again.

        A heartbeat never does, so that a user can patch a node to another size.
        """
        for name, machine in list(self.machines.items()):
            if machine.is_adopted:
                continue
            capacity = machine.capacity
            patch = {"status": {"capacity": dict(capacity), "allocatable": dict(capacity)}}
            with contextlib.suppress(NotFound):
                client = client_of(self._manager, name)
                await client.patch(NODES, ("", name), patch, subresource="status")

    @property
    def has_pod_workers(self) -> bool:
        return self._workers is not None

    async def shut_down(self, shutdown: "Shutdown") -> None:
        """Stops the pods, each within its grace period."""
        if self._workers:
            await self._workers.shut_down(shutdown)

    async def close(self) -> None:
        """Cancels the pulls and hooks that are under way, and leaves the containers alone."""
        if self._workers:
            await self._workers.close()

    def fail_node(self, name: str) -> None:
        """Simulates a lost node: its heartbeats end, and its pods stay as last reported."""
        self._reporter.fail(name)

    def is_cut_off(self, name: str) -> bool:
        """Whether the node is between `fail_node` and `recover_node`."""
        return name in self._reporter.failed

    def recover_node(self, name: str) -> None:
        self._reporter.resume(name)
        if self._workers:
            self._workers.wake_pods_on(name)

    def probe_again(self) -> None:
        """Runs every probe now, as after a change to what simulated containers are to do."""
        if self._workers:
            self._workers.probe_again()


def _with_max_pods(machine: Machine, pods: int | None) -> Machine:
    return replace(machine, capacity={**machine.capacity, "pods": str(pods)}) if pods else machine
