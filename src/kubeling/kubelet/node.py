"""Registers nodes, and keeps showing that they are alive."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass

from kubeling.client.runner import Runner
from kubeling.model.conditions import conditions_of, find_condition, set_condition
from kubeling.model.errors import AlreadyExists, NotFound
from kubeling.model.machine import architecture
from kubeling.model.objects import Object, dig, name_of, uid_of, with_status
from kubeling.model.resources import LEASES, NODES
from kubeling.model.times import micro_timestamp, parse_timestamp, timestamp
from kubeling.model.version import GIT_VERSION

HEARTBEAT_SECONDS = 10
_LEASE_SECONDS, _REPORT_SECONDS = 40, 300
_LEASE_NAMESPACE = "kube-node-lease"
_WHEN_WELL = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "is posting ready status"),
)


@dataclass(frozen=True)
class Machine:
    name: str
    address: str
    pod_cidr: str
    capacity: Mapping[str, str]
    info: Mapping[str, str]
    """The fields of `status.nodeInfo` that depend on the runtime."""


class NodeReporter:
    def __init__(self, runner: Runner, machines: Mapping[str, Machine]) -> None:
        self._runner = runner
        self._client = runner.client.named("kubelet")
        self._machines = machines
        self._nodes = runner.informer(NODES)
        self._queue = runner.queue("node-heartbeats", self._beat, workers=64)
        self._registered: set[str] = runner.remember("kubelet/registered", set)
        self.failed: set[str] = runner.remember("kubelet/failed", set)
        """The nodes that are cut off from the cluster, on purpose."""
        for name in machines:
            self._queue.add(name)

    def resume(self, name: str) -> None:
        self.failed.discard(name)
        self._queue.add(name)

    async def _beat(self, name: str) -> float | None:
        machine, now = self._machines[name], self._runner.clock.now()
        if name in self.failed:
            return None
        node = self._nodes.get(("", name))
        if node is None and name not in self._registered:
            with contextlib.suppress(AlreadyExists):
                node = await self._client.create(NODES, _new_node(machine, now))
        self._registered.add(name)  # as in Kubernetes, a deleted node stays away until a restart
        if node is not None:
            if _is_stale(node, machine, now):
                node = await self._client.update(NODES, _reported(node, machine, now), "status")
            await self._renew(node, now)
        return now + HEARTBEAT_SECONDS

    async def _renew(self, node: Object, now: float) -> None:
        name, spec = name_of(node), {"renewTime": micro_timestamp(now)}
        try:
            await self._client.patch(LEASES, (_LEASE_NAMESPACE, name), {"spec": spec})
        except NotFound:
            owner = NODES.type_meta | {"name": name, "uid": uid_of(node)}
            meta = {"name": name, "namespace": _LEASE_NAMESPACE, "ownerReferences": [owner]}
            spec |= {"holderIdentity": name}
            lease = {"metadata": meta, "spec": spec | {"leaseDurationSeconds": _LEASE_SECONDS}}
            await self._client.create(LEASES, lease)


def _new_node(machine: Machine, now: float) -> Object:
    labels = {"kubernetes.io/hostname": machine.name}
    for prefix in ("kubernetes.io", "beta.kubernetes.io"):
        labels |= {f"{prefix}/os": "linux", f"{prefix}/arch": architecture()}
    node = {
        "metadata": {"name": machine.name, "labels": labels},
        "spec": {"podCIDR": machine.pod_cidr},
        "status": {"capacity": dict(machine.capacity), "allocatable": dict(machine.capacity)},
    }
    return _reported(node, machine, now)


def _addresses(machine: Machine) -> list[Object]:
    return [
        {"type": "InternalIP", "address": machine.address},
        {"type": "Hostname", "address": machine.name},
    ]


def _is_stale(node: Object, machine: Machine, now: float) -> bool:
    ready = find_condition(conditions_of(node), "Ready")
    if dig(ready, "status") != "True" or node["status"].get("addresses") != _addresses(machine):
        return True
    beat = dig(ready, "lastHeartbeatTime")
    return not beat or now - parse_timestamp(beat) >= _REPORT_SECONDS


def _reported(node: Object, machine: Machine, now: float) -> Object:
    """Leaves the capacity alone once it is set, so that a user may give a node another size."""
    conditions = list(conditions_of(node))
    for type_, status, reason, message in _WHEN_WELL:
        condition = {"type": type_, "status": status, "reason": reason}
        condition |= {"message": f"kubelet {message}", "lastHeartbeatTime": timestamp(now)}
        conditions = set_condition(conditions, condition, timestamp(now))
    info = {
        "kubeletVersion": GIT_VERSION,
        "operatingSystem": "linux",
        "architecture": architecture(),
    }
    return with_status(
        node,
        conditions=conditions,
        addresses=_addresses(machine),
        nodeInfo=info | dict(machine.info),
    )
