"""The periodic jobs of a real machine, which would otherwise fill up.

- Every second it looks whether the runtime is well, since the node is ready only if it is.
- Every 2 seconds it reads the eviction signals. Under pressure it removes unused images if the disk
  is short, and otherwise evicts a pod.
- Every 5 seconds it evicts the pods that have passed their own limits on disk.
- Every 10 seconds it removes unused images, if the disk is fuller than the settings allow.
- As often as the settings say, it rotates the containers' logs.
- Every minute it looks for what is left of pods that the API no longer has, as when one was deleted
  by force while the kubelet was down. Their workers remove it.

Upstream: pkg/kubelet/eviction, `realImageGCManager` in pkg/kubelet/images, pkg/kubelet/logs, and
`HandlePodCleanups` in pkg/kubelet/kubelet_pods.go.
Differs: these are keys of one queue, not managers of their own. An image that was loaded from a
file is never removed.
"""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Protocol

from kubeling.kubelet.node import eviction
from kubeling.kubelet.node.admission import is_critical
from kubeling.kubelet.node.reporter import NodeReporter
from kubeling.kubelet.node.status import MachineFindings
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.kubelet.sync.worker_state import PodFailure
from kubeling.machinery.metrics import Metric
from kubeling.machinery.objects import Object, key_of
from kubeling.machinery.resources import NODES, PODS
from kubeling.reconcile.events import Event
from kubeling.rules.pods import by_node, is_finished
from kubeling.runtime.host_resources import Image, SignalObservation
from kubeling.runtime.protocol import RuntimeFailure
from kubeling.runtime.state import PodRef

_PRESSURE_SECONDS, _DISK_SECONDS, _IMAGE_SECONDS, _ORPHAN_SECONDS = 2, 5, 10, 60
_RUNTIME_SECONDS = 1
_IMAGES_REPORTED, _NAMES_REPORTED = 50, 5
_log = logging.getLogger(__name__)


class Pods(Protocol):
    """What housekeeping needs of the `PodWorkers`, which import it."""

    def fail_pod(self, pod: Object, failure: PodFailure) -> None: ...

    def is_failing(self, pod: Object) -> bool: ...

    def wanted_uids(self) -> set[str]: ...

    def wake(self, pod: PodRef) -> None: ...


class Housekeeping:
    def __init__(self, deps: Dependencies, node: str, reporter: NodeReporter, pods: Pods) -> None:
        assert deps.runtime.host_resources
        self._deps = deps
        self._host_resources = deps.runtime.host_resources
        self._node = node
        self._reporter = reporter
        self._pods = pods
        self._thresholds = eviction.ThresholdMonitor(deps.settings)
        self._images: list[Object] = []
        self._evictions = Counter(dict.fromkeys(deps.settings.eviction_hard, 0))
        """By signal. An alert on a rise needs to have seen the zero."""
        self._jobs: dict[str, tuple[Callable[[], Awaitable[None]], float]] = {
            "runtime": (self._publish, _RUNTIME_SECONDS),
            "images": (self._collect_images, _IMAGE_SECONDS),
            "pressure": (self._relieve_pressure, _PRESSURE_SECONDS),
            "disk limits": (self._enforce_disk_limits, _DISK_SECONDS),
            "logs": (self._rotate_logs, deps.settings.container_log_monitor_interval),
            "leftovers": (self._find_orphans, _ORPHAN_SECONDS),
        }
        queue = deps.manager.queue("node-housekeeping", self._run_job)
        for name in self._jobs:
            queue.add(name)

    def pressures(self) -> frozenset[str]:
        """The node's conditions of pressure, such as `DiskPressure`."""
        return self._thresholds.pressures(self._deps.now())

    async def _run_job(self, name: str) -> float:
        job, period = self._jobs[name]
        try:
            await job()
        except RuntimeFailure as failure:
            _log.info("could not see to %s, and will try again: %s", name, failure)
        return self._deps.now() + period

    async def _publish(self) -> None:
        """This is a job of its own too, since the others wait while the runtime hangs."""
        fault = self._host_resources.runtime_fault()
        self._reporter.publish(self._node, MachineFindings(self.pressures(), self._images, fault))

    def _running(self) -> list[Object]:
        here = self._deps.manager.informer(PODS).find(by_node, self._node)
        return [pod for pod in here if "startTime" in pod["status"] and not is_finished(pod)]

    def metrics(self) -> Iterator[Metric]:
        labels = ("eviction_signal",)
        yield Metric("counter", "kubelet_evictions", "Pods evicted.", labels, self._evictions)

    async def _relieve_pressure(self) -> None:
        """Evicts one pod at a time, since the end of one may be relief enough."""
        crossed = self._thresholds.read(self._host_resources.signals(), self._deps.now())
        await self._publish()
        if crossed is None or any(map(self._pods.is_failing, self._running())):
            return
        if node := self._deps.manager.informer(NODES).get(("", self._node)):
            message = f"Attempting to reclaim {crossed.resource}"
            event = Event(node, "EvictionThresholdMet", message, warning=True)
            self._deps.record(event, self._node)
        if crossed.resource in (eviction.DISK, "inodes"):
            full = SignalObservation(available=0, capacity=2**63)  # so that every idle image goes
            if await self._remove_images(await self._host_resources.images(), full):
                return
        if candidates := [pod for pod in self._running() if not is_critical(pod)]:
            uses = await self._uses(candidates, crossed.resource)
            self._pods.fail_pod(*eviction.victim(crossed, list(zip(candidates, uses, strict=True))))
            self._evictions[crossed.signal] += 1

    async def _uses(self, pods: Sequence[Object], resource: str) -> list[Mapping[str, int]]:
        """What each pod uses of the resource, by container. Inodes and PIDs are not measured."""
        if resource == eviction.MEMORY:
            measured = (await self._deps.runtime.measure(pods)).pods
            usages = (measured.get(key_of(pod), {}) for pod in pods)
            return [{name: each[name].memory_bytes for name in each} for each in usages]
        if resource == eviction.DISK:
            uses = await self._host_resources.disk_use(pods)
            return [{**use.containers, "": sum(use.volumes.values())} for use in uses]
        return [{} for _ in pods]

    async def _enforce_disk_limits(self) -> None:
        limited = [p for p in self._running() if eviction.has_disk_limit(p["spec"])]
        if limited := [pod for pod in limited if not is_critical(pod)]:
            for pod, use in zip(limited, await self._host_resources.disk_use(limited), strict=True):
                if failure := eviction.over_disk_limit(pod["spec"], use):
                    self._pods.fail_pod(pod, failure)

    async def _collect_images(self) -> None:
        images = await self._host_resources.images()
        disk = self._host_resources.signals()["imagefs.available"]
        for image in await self._remove_images(images, disk):
            images.remove(image)
        largest = sorted(images, key=lambda image: (-image.size, image.id))[:_IMAGES_REPORTED]
        self._images = [
            {"names": list(image.names[:_NAMES_REPORTED]) or [image.id], "sizeBytes": image.size}
            for image in largest
        ]
        await self._publish()

    async def _remove_images(self, images: list[Image], disk: SignalObservation) -> list[Image]:
        chosen = list(images_to_remove(images, disk, self._deps.settings, self._deps.now()))
        for image in chosen:
            await self._host_resources.remove_image(image)
        return chosen

    async def _rotate_logs(self) -> None:
        settings = self._deps.settings
        largest = settings.container_log_max_size.quantity.value
        await self._host_resources.rotate_logs(largest, settings.container_log_max_files)

    async def _find_orphans(self) -> None:
        found = await self._host_resources.pods()
        wanted = self._pods.wanted_uids()  # asked second, so no new pod is taken for a leftover
        for pod in found:
            if pod.uid not in wanted:
                self._pods.wake(pod)


def images_to_remove(
    images: Sequence[Image], disk: SignalObservation, settings: KubeletConfiguration, now: float
) -> Iterator[Image]:
    """The unused images that are too old, and on a disk that is too full, the longest unused.

    Removal begins above the high threshold, and goes on until the disk is below the low one.
    """
    used = disk.capacity - disk.available
    is_full = settings.image_gc_high < 100 and 100 * used >= settings.image_gc_high * disk.capacity
    excess = used - disk.capacity * settings.image_gc_low // 100 if is_full else 0
    ages = ((now - image.idle_since, image) for image in images if image.idle_since is not None)
    for age, image in sorted(ages, reverse=True):
        is_too_old = 0 < settings.image_most_age <= age
        if age >= settings.image_least_age and (excess > 0 or is_too_old):
            excess -= image.size
            yield image
