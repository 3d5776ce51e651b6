"""The queue of a kubelet's pods, and the stages of a pod's life on its node.

A pod that is new to the node is admitted or refused. An admitted one is synced by a `PodWorker`
whenever it is woken, until nothing of it runs or will run again. Then it is retired: its volumes
and cgroup go, and its logs stay. When the API no longer has it, the rest is removed.

`kubectl delete pod` only sets a `deletionTimestamp`. It is the kubelet that finally deletes the
object, once the containers have stopped and the volumes are unmounted. That is what lets a
StatefulSet be sure that the old `db-0` is gone before it makes the new one.

After a forced deletion, the new `db-0` may come while the old one still runs. So the queue's key
holds the uid: the two are different pods, and the old one is an orphan.

Upstream: `podWorkers`, in pkg/kubelet/pod_workers.go, and `HandlePodAdditions`, in
pkg/kubelet/kubelet.go.
Differs: a pod's stage is worked out anew from the API and the runtime at each sync. An orphan gets
two seconds' grace and no preStop hook.
"""

import logging
import math
from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING

from kubeling.clock import VirtualClock
from kubeling.kubelet.containers.probes import Prober
from kubeling.kubelet.node.admission import PREEMPTED, preempted, refusal
from kubeling.kubelet.node.allocation import AllocationManager
from kubeling.kubelet.node.reporter import NodeReporter
from kubeling.kubelet.pods.actions import tear_down
from kubeling.kubelet.pods.timings import PodTimings
from kubeling.kubelet.pods.worker import PodWorker
from kubeling.kubelet.shared.background_tasks import BackgroundTasks
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.kubelet.shared.sources import Sources
from kubeling.kubelet.status.pod import refused_status
from kubeling.kubelet.sync.planning import plan_orphan
from kubeling.kubelet.sync.worker_state import PodFailure, WorkerState
from kubeling.kubelet.volumes.projected import ProjectedVolumes
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.errors import ServiceUnavailable
from kubeling.machinery.metrics import Metric
from kubeling.machinery.objects import Object, dig, is_terminating, name_of, with_status
from kubeling.machinery.resources import NODES, PODS
from kubeling.reconcile.manager import Manager
from kubeling.rules.pods import by_node, is_active, is_finished, node_of
from kubeling.rules.recycler import Recycler
from kubeling.runtime.protocol import Runtime, RuntimeFailure
from kubeling.runtime.state import PodRef, PodState

if TYPE_CHECKING:
    from kubeling.kubelet.pods.shutdown import Shutdown

_RETRY_SECONDS = 1
_log = logging.getLogger(__name__)


class PodWorkers:
    """Serves any number of nodes with one queue, so that an idle pod or node costs no task."""

    def __init__(
        self,
        manager: Manager,
        runtime: Runtime,
        reporter: NodeReporter,
        settings: KubeletConfiguration,
        proxied: bool,
    ) -> None:
        self._runtime = runtime
        self._machines = reporter.machines
        self._reporter = reporter
        self._states: dict[PodRef, WorkerState] = manager.remember("kubelet/workers", dict)
        self._failures: dict[PodRef, PodFailure] = manager.remember("kubelet/pod-failures", dict)
        self._queue = manager.queue("kubelet", self._sync, workers=256)
        wake = self.wake
        tasks = BackgroundTasks(wake, at_once=not runtime.takes_time)
        sources = Sources(manager, wake)
        deps = Dependencies(manager, runtime, settings, sources, tasks, proxied)
        self._deps = deps
        self._projected = ProjectedVolumes(deps)
        self.prober = Prober(deps, wake)
        self._allocations = AllocationManager(wake)
        self._timings = PodTimings(manager.clock)
        self._inherited: set[PodRef] = set()
        """The pods that came with an adopted node, and of which the runtime has yet to be told."""
        # Most simulated clusters need none of these, nor their imports.
        self._static = self._housekeeping = self._volume_manager = None
        if runtime.host_resources or settings.static_pod_path:
            from kubeling.kubelet.pods.static_pods import StaticPods

            self._static = StaticPods(deps, self._machines, wake)
        if runtime.host_resources:
            from kubeling.kubelet.node.housekeeping import Housekeeping
            from kubeling.kubelet.volumes.manager import VolumeManager

            (node,) = self._machines
            self._volume_manager = VolumeManager(deps, runtime.host_resources.folders, node, wake)
            self._housekeeping = Housekeeping(deps, node, reporter, self)
        self._pods, self._nodes = manager.informer(PODS), manager.informer(NODES)
        self._pods.on_change(self._on_pod_change)
        self._nodes.on_change(self._on_node_change)
        manager.before_start(self._start_runtime)

    async def volume_statistics(self) -> dict[str, list[Object]]:
        return await self._volume_manager.statistics() if self._volume_manager else {}

    def metrics(self, node: str) -> Iterator[Metric]:
        yield from self._timings.metrics(node)
        if self._housekeeping:
            yield from self._housekeeping.metrics()
        if self._runtime.host_resources:
            yield from self._runtime.host_resources.metrics()

    async def close(self) -> None:
        await self._deps.tasks.close()

    async def shut_down(self, shutdown: "Shutdown") -> None:
        """From now on nothing is started or reported. Simulated pods have nothing to stop."""
        await self._queue.stop()
        pods = {PodRef.of(pod): pod for pod in self._our_pods() if self._runtime.has_files(pod)}
        stops = (each for state in self._states.values() for each in state.stops.items())
        signalled = {run for run, stop in stops if stop.signalled}
        await shutdown.stop(self._runtime, pods, signalled, self._deps.now)

    def wake(self, pod: PodRef) -> None:
        """Has the pod synced soon. This is how the kubelet's other pieces tell of a change."""
        self._queue.add(pod)

    def take_over(self, node: str) -> None:
        """Begins to serve the pods of a node that has been adopted. Some may have run before."""
        pods = self._pods.find(by_node, node)
        for pod in pods:
            self._allocations.observe(pod, gone=False)
        self._inherited.update(map(PodRef.of, pods))
        self.wake_pods_on(node)

    def give_up(self, node: str) -> None:
        """The pods of a node that is no longer ours are orphans, and are stopped as such."""
        self._allocations.forget_node(node)
        self._timings.forget_node(node, self._pods.find(by_node, node))
        self.wake_pods_on(node)

    def probe_again(self) -> None:
        self.prober.repeat()
        for node in self._machines:
            self.wake_pods_on(node)

    def fail_pod(self, pod: Object, failure: PodFailure) -> None:
        """Evicts or preempts the pod: it is stopped, and then reported as failed."""
        if self._allocations.holds(pod) and not self.is_failing(pod):
            self._failures[PodRef.of(pod)] = failure
            self._deps.warn(pod, "", failure.reason, failure.message)
            self.wake(PodRef.of(pod))

    def is_failing(self, pod: Object) -> bool:
        return PodRef.of(pod) in self._failures

    def wanted_uids(self) -> set[str]:
        """Of the pods that belong here. Whatever else the runtime has is an orphan."""
        refs = [*map(PodRef.of, self._our_pods()), *(self._static.refs() if self._static else ())]
        return {ref.uid for ref in refs}

    def _our_pods(self) -> list[Object]:
        return [pod for node in self._machines for pod in self._pods.find(by_node, node)]

    async def _start_runtime(self) -> None:
        self._inherited.clear()
        await self._runtime.start(self._our_pods(), self.wake)

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        if (pod := new or old) and node_of(pod) in self._machines:
            self._allocations.observe(pod, gone=new is None)
            self._timings.observe(pod, gone=new is None)
            self._queue.add(PodRef.of(pod))

    def _on_node_change(self, old: Object | None, new: Object | None) -> None:
        resized = dig(old, "status", "allocatable") != dig(new, "status", "allocatable")
        if new and resized and name_of(new) in self._machines:
            self.wake_pods_on(name_of(new))

    def wake_pods_on(self, node: str) -> None:
        for pod in self._pods.find(by_node, node):
            self._queue.add(PodRef.of(pod))

    async def _sync(self, ref: PodRef) -> float | None:
        """Returns the time at which the pod needs its next sync, if there is one."""
        pod, is_inherited = self._pods.get((ref.namespace, ref.name)), ref in self._inherited
        self._inherited.discard(ref)
        if self._static and self._static.awaits_mirror(ref, pod):
            return None
        try:
            if pod is None or PodRef.of(pod) != ref or node_of(pod) not in self._machines:
                return await self._remove_orphan(ref)  # a pod of its name may have replaced it
            if is_inherited:
                await self._runtime.start([pod], self.wake)
            node = self._nodes.get(("", node_of(pod)))
            if node is None or node_of(pod) in self._reporter.failed:
                return None
            if self._volume_manager and is_active(pod) and (recycler := Recycler.of(pod)):
                await self._recycle(pod, recycler)
                return None
            return await self._timed_sync(pod, node)
        except (RuntimeFailure, ServiceUnavailable) as failure:
            _log.info("will look at %s/%s again: %s", ref.namespace, ref.name, failure)
            return self._deps.now() + _RETRY_SECONDS

    async def _timed_sync(self, pod: Object, node: Object) -> float | None:
        is_first = is_active(pod) and not self._allocations.holds(pod)
        of_nodes = self._timings.first_syncs if is_first else self._timings.later_syncs
        seconds, began = of_nodes[name_of(node)], perf_counter()
        try:
            return await self._sync_admitted(pod, node) if await self._admits(pod, node) else None
        finally:
            seconds.observe(perf_counter() - began)

    async def _recycle(self, pod: Object, recycler: Recycler) -> None:
        """A recycler's container is never started. The kubelet does its work, and ends the pod."""
        assert self._volume_manager
        work = partial(self._volume_manager.recycle, pod, recycler)
        if (why := await self._deps.tasks.outcome(PodRef.of(pod), "recycle", work)) is not None:
            ended = with_status(pod, phase="Failed" if why else "Succeeded", message=why or None)
            await self._deps.client_for(pod).update(PODS, ended, "status")

    async def _admits(self, pod: Object, node: Object) -> bool:
        """Whether to go on with the pod. One that is refused is reported as failed."""
        if not is_active(pod) or self._allocations.holds(pod):
            return True
        deps = self._deps
        pressures = self._housekeeping.pressures() if self._housekeeping else ()
        if (why := refusal(pod, node, self._allocations, deps.settings, pressures)) is None:
            self._allocations.admit(pod)
            return True
        if why.reason.startswith("OutOf") and self._makes_room(pod, node):
            return False
        status = refused_status(pod, why, deps.now())
        await deps.client_for(pod).update(PODS, pod | {"status": status}, "status")
        deps.warn(pod, "", why.reason, why.message)
        return False

    def _makes_room(self, pod: Object, node: Object) -> bool:
        """Preempts pods for a critical one, which is woken when they have ended."""
        neighbours = filter(self._allocations.holds, self._pods.find(by_node, name_of(node)))
        shortage = self._allocations.shortage(pod, node)
        victims = preempted(pod, shortage, neighbours) if shortage else []
        for victim in victims:
            self.fail_pod(victim, PREEMPTED)
            self._allocations.await_room(pod)
        return bool(victims)

    async def _sync_admitted(self, pod: Object, node: Object) -> float | None:
        ref = PodRef.of(pod)
        was_refused = is_finished(pod) and "containerStatuses" not in pod["status"]
        if was_refused and await self._runtime.inspect(ref) == PodState():
            await self._retire(pod)
            return None
        allocation = self._allocations.allocate(pod, node)
        worker_state = self._states.setdefault(ref, WorkerState())
        worker = PodWorker(self._deps, self.prober, pod, node, worker_state)
        has_files = self._runtime.has_files(pod)
        # A simulated pod has no files to keep current, so its volumes only matter before its start.
        if is_active(pod) and (has_files or not condition_holds(pod, "PodReadyToStartContainers")):
            await worker.prepare_volumes(self._projected, allocation)
        if self._volume_manager and is_active(pod):
            worker_state.mounted = self._volume_manager.mounted(pod)
        if (machine := self._machines.get(name_of(node))) is None:
            return None  # the node was given up meanwhile, which has woken the pod again
        if await worker.sync(allocation, self._failures.get(ref), machine.address):
            await self._retire(worker.pod)
            return None
        if not worker_state:  # so that an idle pod costs no memory here
            del self._states[ref]
            if not has_files:
                self._projected.forget(ref)
        deadlines = (*worker.deadlines, self._time_to_renew(ref, worker.renewal))
        return min((each for each in deadlines if each and each < math.inf), default=None)

    def _time_to_renew(self, ref: PodRef, due: float) -> float:
        """A jump of a virtual clock would sign thirty tokens a day, and only the last is read."""
        if isinstance(clock := self._deps.manager.clock, VirtualClock):
            return clock.postpone(self._queue.name, ref, due)
        return due

    async def _retire(self, pod: Object) -> None:
        """Frees what a finished pod still holds, and completes its deletion if that has begun."""
        ref = PodRef.of(pod)
        self._forget(ref)
        await self._runtime.retire_pod(ref)
        if self._volume_manager and not self._volume_manager.release(ref):
            return
        if is_terminating(pod) and pod["metadata"].get("deletionGracePeriodSeconds"):
            await self._deps.delete_pod(pod, at_once=True)

    async def _remove_orphan(self, ref: PodRef) -> float | None:
        """Returns the time at which a container that has not ended by then is to be killed."""
        self._forget(ref)
        last_state = None
        while (state := await self._runtime.inspect(ref)) != last_state:
            if not (actions := plan_orphan(state, self._deps.now())):
                await self._runtime.remove_pod(ref)
                if self._volume_manager:
                    self._volume_manager.release(ref)
                return None
            last_state = state
            for action in actions:
                await tear_down(self._runtime, ref, action)
        return state.changes_at

    def _forget(self, ref: PodRef) -> None:
        self._states.pop(ref, None)
        self._failures.pop(ref, None)
        self._projected.forget(ref)
        self.prober.forget(ref)
        self._deps.tasks.cancel(ref)
