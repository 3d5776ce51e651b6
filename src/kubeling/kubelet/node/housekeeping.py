"""The chores of a real machine: eviction, log rotation, and clearing away images and dead pods."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Protocol

from kubeling.kubelet.node import eviction
from kubeling.kubelet.node.admission import is_critical
from kubeling.kubelet.node.reporter import NodeReporter
from kubeling.kubelet.shared.dependencies import Dependencies
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.kubelet.sync.worker_state import PodFailure
from kubeling.machinery.objects import Object, key_of
from kubeling.machinery.resources import NODES, PODS
from kubeling.rules.pods import by_node, is_finished
from kubeling.runtime.host_resources import HostResources, Image, Supply
from kubeling.runtime.protocol import RuntimeFailure
from kubeling.runtime.state import PodRef

_PRESSURE_SECONDS, _DISK_SECONDS, _IMAGE_SECONDS, _SWEEP_SECONDS = 2, 5, 10, 60
_IMAGES_REPORTED, _NAMES_REPORTED = 50, 5
_log = logging.getLogger(__name__)


class Pods(Protocol):
    """The kubelet, as its chores see it."""

    def condemn(self, pod: Object, sentence: PodFailure) -> None: ...

    def is_condemned(self, pod: Object) -> bool: ...

    def wanted_uids(self) -> set[str]: ...

    def wake(self, pod: PodRef) -> None: ...


class Upkeep:
    def __init__(
        self,
        kit: Dependencies,
        host_resources: HostResources,
        node: str,
        reporter: NodeReporter,
        pods: Pods,
    ) -> None:
        self._kit = kit
        self._host_resources = host_resources
        self._node = node
        self._reporter = reporter
        self._pods = pods
        self._gauge = eviction.Gauge(kit.settings)
        self._images: list[Object] = []
        self._chores: dict[str, tuple[Callable[[], Awaitable[None]], float]] = {
            "images": (self._collect_images, _IMAGE_SECONDS),
            "pressure": (self._relieve_pressure, _PRESSURE_SECONDS),
            "disk limits": (self._enforce_disk_limits, _DISK_SECONDS),
            "logs": (self._rotate_logs, kit.settings.container_log_monitor_interval),
            "leftovers": (self._sweep, _SWEEP_SECONDS),
        }
        queue = kit.manager.queue("node-upkeep", self._do)
        for name in self._chores:
            queue.add(name)

    def pressures(self) -> frozenset[str]:
        return self._gauge.pressures(self._kit.now())

    async def _do(self, name: str) -> float:
        chore, period = self._chores[name]
        try:
            await chore()
        except RuntimeFailure as failure:
            _log.info("could not see to %s, and will try again: %s", name, failure)
        return self._kit.now() + period

    def _running(self) -> list[Object]:
        here = self._kit.manager.informer(PODS).find(by_node, self._node)
        return [pod for pod in here if "startTime" in pod["status"] and not is_finished(pod)]

    async def _relieve_pressure(self) -> None:
        """Evicts one pod at a time, since the end of one may be relief enough."""
        scarcity = self._gauge.read(self._host_resources.supplies(), self._kit.now())
        self._reporter.publish(self._node, self.pressures(), self._images)
        if scarcity is None or any(map(self._pods.is_condemned, self._running())):
            return
        if node := self._kit.manager.informer(NODES).get(("", self._node)):
            message = f"Attempting to reclaim {scarcity.resource}"
            self._kit.warn_of_node(node, "EvictionThresholdMet", message)
        if scarcity.resource in (eviction.DISK, "inodes") and await self._remove_idle_images():
            return
        if candidates := [pod for pod in self._running() if not is_critical(pod)]:
            uses = await self._uses(candidates, scarcity.resource)
            self._pods.condemn(*eviction.victim(scarcity, list(zip(candidates, uses, strict=True))))

    async def _uses(self, pods: Sequence[Object], resource: str) -> list[Mapping[str, int]]:
        if resource == eviction.MEMORY:
            measured = (await self._kit.runtime.measure(pods)).pods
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
                if sentence := eviction.over_disk_limit(pod["spec"], use):
                    self._pods.condemn(pod, sentence)

    async def _collect_images(self) -> None:
        images, disk = (
            await self._host_resources.images(),
            self._host_resources.supplies()["imagefs.available"],
        )
        for image in list(images_to_remove(images, disk, self._kit.settings, self._kit.now())):
            await self._host_resources.remove_image(image)
            images.remove(image)
        largest = sorted(images, key=lambda image: (-image.size, image.id))[:_IMAGES_REPORTED]
        self._images = [
            {"names": list(image.names[:_NAMES_REPORTED]) or [image.id], "sizeBytes": image.size}
            for image in largest
        ]
        self._reporter.publish(self._node, self.pressures(), self._images)

    async def _remove_idle_images(self) -> bool:
        full = Supply(available=0, capacity=2**63)
        images = await self._host_resources.images()
        idle = list(images_to_remove(images, full, self._kit.settings, self._kit.now()))
        for image in idle:
            await self._host_resources.remove_image(image)
        return bool(idle)

    async def _rotate_logs(self) -> None:
        settings = self._kit.settings
        largest = settings.container_log_max_size.quantity.value
        await self._host_resources.rotate_logs(largest, settings.container_log_max_files)

    async def _sweep(self) -> None:
        found = await self._host_resources.pods()
        wanted = (
            self._pods.wanted_uids()
        )  # asked second, so that no new pod is taken for a leftover
        for pod in found:
            if pod.uid not in wanted:
                self._pods.wake(pod)


def images_to_remove(
    images: Sequence[Image], disk: Supply, settings: KubeletConfiguration, now: float
) -> Iterator[Image]:
    """Those that are too old, and on a disk that is too full the longest unused."""
    used = disk.capacity - disk.available
    is_full = settings.image_gc_high < 100 and 100 * used >= settings.image_gc_high * disk.capacity
    excess = used - disk.capacity * settings.image_gc_low // 100 if is_full else 0
    ages = ((now - image.idle_since, image) for image in images if image.idle_since is not None)
    for age, image in sorted(ages, reverse=True):
        if age >= settings.image_least_age and (excess > 0 or 0 < settings.image_most_age <= age):
            excess -= image.size
            yield image
