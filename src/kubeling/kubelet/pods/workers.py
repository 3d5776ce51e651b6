"""Keeps the pods of a kubelet's nodes in step with their specs."""

import contextlib
import logging
import math
from typing import TYPE_CHECKING

from kubeling.client.protocol import Client
from kubeling.kubelet.containers.probes import Prober
from kubeling.kubelet.node.admission import PREEMPTED, preempted, refusal
from kubeling.kubelet.node.allocation import AllocationManager
from kubeling.kubelet.node.reporter import NodeReporter
from kubeling.kubelet.pods.actions import tear_down
from kubeling.kubelet.pods.worker import Worker
from kubeling.kubelet.shared.background_tasks import BackgroundTasks
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.kubelet.shared.sources import Sources
from kubeling.kubelet.status.pod import refused_status
from kubeling.kubelet.sync.planning import plan_orphan
from kubeling.kubelet.sync.worker_state import PodFailure, WorkerState
from kubeling.kubelet.volumes.projected import Volumes
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.errors import NotFound, ServiceUnavailable
from kubeling.machinery.objects import Object, dig, is_terminating, key_of, name_of, uid_of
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
        client: Client,
        runtime: Runtime,
        reporter: NodeReporter,
        settings: KubeletConfiguration,
        proxied: bool,
    ) -> None:
        self._runtime = runtime
        self._machines = reporter.machines
        self._reporter = reporter
        self._notes: dict[PodRef, WorkerState] = manager.remember("kubelet/notes", dict)
        self._sentences: dict[PodRef, PodFailure] = manager.remember("kubelet/sentences", dict)
        self._queue = manager.queue("kubelet", self._sync, workers=256)
        wake = self.wake
        errands = BackgroundTasks(wake, at_once=not runtime.takes_time)
        self._kit = kit = Dependencies(
            manager, client, runtime, settings, Sources(manager, client, wake), errands, proxied
        )
        self._volumes, self._prober, self._ledger = (
            Volumes(kit),
            Prober(kit, wake),
            AllocationManager(wake),
        )
        # Most simulated clusters need none of these, nor their imports.
        self._static = self._upkeep = self._mounter = None
        if runtime.host_resources or settings.static_pod_path:
            from kubeling.kubelet.pods.static_pods import StaticPods

            self._static = StaticPods(kit, self._machines, wake)
        if runtime.host_resources:
            from kubeling.kubelet.node.housekeeping import Upkeep
            from kubeling.kubelet.volumes.manager import VolumeManager

            (node,) = self._machines
            self._mounter = VolumeManager(kit, runtime.host_resources.folders, node, wake)
            self._upkeep = Upkeep(kit, runtime.host_resources, node, self._reporter, self)
        self._pods, self._nodes = manager.informer(PODS), manager.informer(NODES)
        self._pods.on_change(self._on_pod_change)
        self._nodes.on_change(self._on_node_change)
        manager.before_start(self._start_runtime)

    async def volume_statistics(self) -> dict[str, list[Object]]:
        return await self._mounter.statistics() if self._mounter else {}

    async def close(self) -> None:
        await self._kit.errands.close()

    async def shut_down(self, shutdown: "Shutdown") -> None:
        """From now on nothing is started or reported. Simulated pods have nothing to stop."""
        await self._queue.stop()
        pods = {PodRef.of(pod): pod for pod in self._our_pods() if self._runtime.has_files(pod)}
        stops = (each for notes in self._notes.values() for each in notes.stops.items())
        await shutdown.stop(self._runtime, pods, {run for run, stop in stops if stop.signalled})

    def wake(self, pod: PodRef) -> None:
        self._queue.add(pod)

    def probe_again(self) -> None:
        self._prober.repeat()
        for node in self._machines:
            self.wake_pods_on(node)

    def condemn(self, pod: Object, sentence: PodFailure) -> None:
        """Has the pod stopped, and then reported as failed."""
        if self._ledger.holds(pod) and not self.is_condemned(pod):
            self._sentences[PodRef.of(pod)] = sentence
            self._kit.warn(pod, "", sentence.reason, sentence.message)
            self.wake(PodRef.of(pod))

    def is_condemned(self, pod: Object) -> bool:
        return PodRef.of(pod) in self._sentences

    def wanted_uids(self) -> set[str]:
        refs = [*map(PodRef.of, self._our_pods()), *(self._static.refs() if self._static else ())]
        return {ref.uid for ref in refs}

    def _our_pods(self) -> list[Object]:
        return [pod for node in self._machines for pod in self._pods.find(by_node, node)]

    async def _start_runtime(self) -> None:
        await self._runtime.start(self._our_pods(), self.wake)

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        if (pod := new or old) and node_of(pod) in self._machines:
            self._ledger.note(pod, gone=new is None)
            self._queue.add(PodRef.of(pod))

    def _on_node_change(self, old: Object | None, new: Object | None) -> None:
        resized = dig(old, "status", "allocatable") != dig(new, "status", "allocatable")
        if new and resized and name_of(new) in self._machines:
            self.wake_pods_on(name_of(new))

    def wake_pods_on(self, node: str) -> None:
        for pod in self._pods.find(by_node, node):
            self._queue.add(PodRef.of(pod))

    async def _sync(self, ref: PodRef) -> float | None:
        pod = self._pods.get((ref.namespace, ref.name))
        if self._static and self._static.awaits_mirror(ref, pod):
            return None
        try:
            if pod is None or PodRef.of(pod) != ref or node_of(pod) not in self._machines:
                await self._remove(ref)
                return None
            node = self._nodes.get(("", node_of(pod)))
            if node is None or node_of(pod) in self._reporter.failed:
                return None
            if self._mounter and is_active(pod) and (scrub := Recycler.of(pod)):
                await self._mounter.scrub(pod, scrub)
                return None
            return await self._run(pod, node) if await self._admits(pod, node) else None
        except (RuntimeFailure, ServiceUnavailable) as failure:
            _log.info("will look at %s/%s again: %s", ref.namespace, ref.name, failure)
            return self._kit.now() + _RETRY_SECONDS

    async def _admits(self, pod: Object, node: Object) -> bool:
        if not is_active(pod) or self._ledger.holds(pod):
            return True
        kit, pressures = self._kit, self._upkeep.pressures() if self._upkeep else ()
        if (why := refusal(pod, node, self._ledger, kit.settings, pressures)) is None:
            self._ledger.admit(pod)
            return True
        if why.reason.startswith("OutOf") and self._makes_room(pod, node):
            return False
        status = refused_status(pod, why, kit.now())
        await self._kit.client.update(PODS, pod | {"status": status}, "status")
        kit.warn(pod, "", why.reason, why.message)
        return False

    def _makes_room(self, pod: Object, node: Object) -> bool:
        neighbours = filter(self._ledger.holds, self._pods.find(by_node, name_of(node)))
        shortage = self._ledger.shortage(pod, node)
        victims = preempted(pod, shortage, neighbours) if shortage else []
        for victim in victims:
            self.condemn(victim, PREEMPTED)
            self._ledger.await_room(pod)
        return bool(victims)

    async def _run(self, pod: Object, node: Object) -> float | None:
        ref = PodRef.of(pod)
        was_refused = is_finished(pod) and "containerStatuses" not in pod["status"]
        if was_refused and await self._runtime.inspect(ref) == PodState():
            await self._retire(pod)
            return None
        allotment, notes = self._ledger.allot(pod, node), self._notes.setdefault(ref, WorkerState())
        worker = Worker(self._kit, self._prober, pod, node, notes)
        has_files = self._runtime.has_files(pod)
        if is_active(pod) and (has_files or not condition_holds(pod, "PodReadyToStartContainers")):
            await worker.mount(self._volumes, allotment)
        if self._mounter and is_active(pod):
            notes.placed = self._mounter.placed(pod)
        host_ip = self._machines[name_of(node)].address
        if await worker.converge(allotment, self._sentences.get(ref), host_ip):
            await self._retire(worker.pod)
            return None
        if not notes:
            del self._notes[ref]
            if not has_files:
                self._volumes.forget(ref)
        return min((each for each in worker.deadlines if each and each < math.inf), default=None)

    async def _retire(self, pod: Object) -> None:
        """Frees what a pod that is over still holds, and lets it go if it was deleted."""
        self._forget(ref := PodRef.of(pod))
        await self._runtime.retire_pod(ref)
        if self._mounter and not self._mounter.release(ref):
            return
        if is_terminating(pod) and pod["metadata"].get("deletionGracePeriodSeconds"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid_of(pod)}}
            with contextlib.suppress(NotFound):
                await self._kit.client.delete(PODS, key_of(pod), options)

    async def _remove(self, ref: PodRef) -> None:
        self._forget(ref)
        done = None
        while (state := await self._runtime.inspect(ref)) != done:
            if not (actions := plan_orphan(state, self._kit.now())):
                await self._runtime.remove_pod(ref)
                if self._mounter:
                    self._mounter.release(ref)
                return
            done = state
            for action in actions:
                await tear_down(self._runtime, ref, action)

    def _forget(self, ref: PodRef) -> None:
        self._notes.pop(ref, None)
        self._sentences.pop(ref, None)
        self._volumes.forget(ref)
        self._prober.forget(ref)
        self._kit.errands.cancel(ref)
