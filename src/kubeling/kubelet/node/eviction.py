"""Which pods have to go: when the machine runs short, or when they pass their limits on disk.

When memory runs out, the kernel kills some process, and when the disk is full, everything fails. So
the kubelet acts earlier. A signal such as `memory.available` has thresholds: below a hard one a pod
is evicted at once, and below a soft one only after a grace period. The node also gets a condition
such as `MemoryPressure`, which keeps new pods away.

Each eviction lifts the signal over its threshold again, and the scheduler would refill the node at
once. So the condition lasts for five minutes longer than its cause, by default.

This module only decides. `housekeeping.py` measures and acts.

Upstream: `managerImpl.synchronize`, in pkg/kubelet/eviction/eviction_manager.go.
Differs: the default thresholds are 100Mi of memory and 256Mi of disk, not shares of the disk.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kubeling.kubelet.shared.settings import KubeletConfiguration, threshold
from kubeling.kubelet.sync.worker_state import PodFailure
from kubeling.machinery.objects import Object, dig
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.rules.pods import all_containers, container_totals, pod_requests
from kubeling.runtime.host_resources import DiskUse, SignalObservation

DISK, MEMORY = "ephemeral-storage", "memory"

_CONDITIONS = {
    MEMORY: "MemoryPressure",
    DISK: "DiskPressure",
    "inodes": "DiskPressure",
    "pids": "PIDPressure",
}
_RESOURCES = {
    "memory.available": MEMORY,
    "nodefs.available": DISK,
    "imagefs.available": DISK,
    "nodefs.inodesFree": "inodes",
    "imagefs.inodesFree": "inodes",
    "pid.available": "pids",
}
"""By signal, the most urgent first."""


class CrossedThreshold(NamedTuple):
    """A reason to evict. `grace` is the most seconds that the pod gets to stop."""

    resource: str
    threshold: int
    available: int
    grace: float
    signal: str = ""


@dataclass
class ThresholdMonitor:
    """Remembers, from one reading of the signals to the next, since when each has been low."""

    settings: KubeletConfiguration
    _soft_since: dict[str, float] = field(default_factory=dict)
    _last_crossed: dict[str, float] = field(default_factory=dict)

    def read(self, signals: Mapping[str, SignalObservation], now: float) -> CrossedThreshold | None:
        """Returns the most urgent reason to evict, if there is one."""
        settings, due = self.settings, []
        for signal, resource in _RESOURCES.items():
            available, capacity = signals[signal]
            hard = threshold(settings.eviction_hard.get(signal, "0"), capacity)
            soft = threshold(settings.eviction_soft.get(signal, "0"), capacity)
            if not capacity or available >= soft:
                self._soft_since.pop(signal, None)
            if not capacity or available >= max(hard, soft):  # some file systems count no inodes
                continue
            self._last_crossed[_CONDITIONS[resource]] = now
            if available < hard:
                due.append(CrossedThreshold(resource, hard, available, 0, signal))
                continue
            crossed_for = now - self._soft_since.setdefault(signal, now)
            if crossed_for >= settings.eviction_soft_grace_period[signal]:
                grace = settings.eviction_max_pod_grace_period
                due.append(CrossedThreshold(resource, soft, available, grace, signal))
        return due[0] if due else None

    def pressures(self, now: float) -> frozenset[str]:
        """The node's conditions. Each outlasts its cause, so that it does not flap."""
        since = now - self.settings.eviction_pressure_transition_period
        return frozenset(each for each, then in self._last_crossed.items() if then >= since)


def victim(
    crossed: CrossedThreshold, users: Sequence[tuple[Object, Mapping[str, int]]]
) -> tuple[Object, PodFailure]:
    """Chooses the pod to evict. `users` has each pod with what its containers use of the resource.

    Pods that use more than they request go first. Then the lowest priority decides, and then the
    largest excess.
    """

    def rank(user: tuple[Object, Mapping[str, int]]) -> tuple[bool, int, int]:
        pod, used = user
        requested = pod_requests(pod["spec"]).get(crossed.resource, Quantity())
        excess = sum(used.values()) - requested.value
        return excess <= 0, pod["spec"].get("priority", 0), -excess

    pod, used = min(users, key=rank)
    message = (
        f"The node was low on resource: {crossed.resource}. Threshold quantity: "
        f"{_amount(crossed.threshold)}, available: {_amount(crossed.available)}. "
        + "".join(_excesses(pod["spec"], used, crossed.resource))
    )
    grace = min(crossed.grace, pod["spec"]["terminationGracePeriodSeconds"])
    return pod, PodFailure("Evicted", message, grace, disruption=True)


def has_disk_limit(spec: Object) -> bool:
    return DISK in container_totals(spec, "limits") or any(_volume_limits(spec))


def over_disk_limit(spec: Object, use: DiskUse) -> PodFailure | None:
    """Why the pod must go, if it has passed an `ephemeral-storage` limit or a `sizeLimit`."""
    message = next(_breaches(spec, use), None)
    return PodFailure("Evicted", message, grace=0) if message else None


def _breaches(spec: Object, use: DiskUse) -> Iterator[str]:
    for name, limit in _volume_limits(spec):
        if use.volumes.get(name, 0) > limit.value:
            yield f'Usage of EmptyDir volume "{name}" exceeds the limit "{limit}". '
    if (total := container_totals(spec, "limits").get(DISK)) and use.total > total.value:
        yield f"Pod ephemeral local storage usage exceeds the total limit of containers {total}. "
    for container in all_containers(spec):
        name, own = container["name"], _stated(container, "limits", DISK)
        if own and use.containers.get(name, 0) > own.value:
            yield f'Container {name} exceeded its local ephemeral storage limit "{own}". '


def _volume_limits(spec: Object) -> Iterator[tuple[str, Quantity]]:
    for volume in spec.get("volumes", ()):
        if limit := parse_quantity(dig(volume, "emptyDir", "sizeLimit", default="0")):
            yield volume["name"], limit


def _excesses(spec: Object, used: Mapping[str, int], resource: str) -> Iterator[str]:
    for container in all_containers(spec):
        name, request = container["name"], _stated(container, "requests", resource)
        if used.get(name, 0) > request.value:
            figures = f"was using {_amount(used[name])}, request is {request}"
            yield f"Container {name} {figures}, has larger consumption of {resource}. "


def _stated(container: Object, side: str, resource: str) -> Quantity:
    return parse_quantity(dig(container, "resources", side, resource, default="0"))


def _amount(count: int) -> Quantity:
    return Quantity(count * 10**9, "binary")
