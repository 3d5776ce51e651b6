"""Gives a simulated kubelet to each Node that has the annotation `kubeling.io/simulated: "true"`.

Usually a kubelet comes first, and registers its Node. An autoscaler under test has no machines to
start, so it goes the other way: it creates a Node, and expects it to become ready. The kubelet
*adopts* that Node. It fills in what the author left out, such as an address, and then serves it
like any other, until the Node or its annotation goes. All that it decides is written on the Node,
so a restart or a fork finds it there.

The trap is that two kubelets for one node would overwrite each other's reports for ever. So a Node
that has a kubelet of its own is refused. And of several control planes, the one that first writes
its name on the Node serves it, for as long as its identity Lease exists.

Upstream: none; KWOK (sigs.k8s.io/kwok) also serves the Nodes that have an annotation.
Differs: the pods of such a node go through a whole kubelet, with admission, probes and restarts.
"""

from collections.abc import Hashable, Iterable
from ipaddress import IPv4Address
from itertools import count
from typing import Protocol

from msgspec import Struct

from kubeling.client.identity import KUBELING
from kubeling.kubelet.node.status import Machine, NodeTemplate, not_simulated, usual_labels
from kubeling.machinery.identities import NODE_LEASE_NAMESPACE
from kubeling.machinery.objects import (
    EMPTY,
    Object,
    annotations_of,
    dig,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
    with_annotations,
    with_metadata,
    with_spec,
    with_status,
)
from kubeling.machinery.resources import LEASES, NODES
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.events import EventSource
from kubeling.reconcile.manager import Manager
from kubeling.rules.simulated_nodes import (
    SIMULATED,
    SIMULATED_BY,
    asks_for_simulation,
    speaks_of_simulation,
)
from kubeling.rules.volumes import CONTROLLER_ATTACHES

_IDENTITY_NAMESPACE = "kube-system"
_RETRY_SECONDS, _USUAL_LEASE_SECONDS = 60, 40
_LONGEST_SILENCE = 120
"""Of another control plane. It is long, since the machines' clocks may differ."""


class Machines(Protocol):
    """The kubelet, as far as adoption needs it."""

    machines: dict[str, Machine]

    def add_machine(self, machine: Machine) -> None: ...

    def remove_machine(self, name: str, *, node_remains: bool) -> None: ...

    def recover_node(self, name: str) -> None: ...


class _Given(Struct):
    """How many addresses and pod ranges have been handed out or passed over.

    Neither is given again at once, since the pods of a deleted node keep theirs for a while.
    """

    addresses: int = 0
    pod_ranges: int = 0


class Adoption:
    def __init__(self, manager: Manager, kubelet: Machines, template: NodeTemplate) -> None:
        self._manager = manager
        self._client = manager.client  # no kubelet may set a Node's pod range or all its labels
        self._kubelet = kubelet
        self._template = template
        self._given = manager.remember("kubelet/adoption", _Given)
        # One at a time, so that the addresses follow the order of the Nodes.
        self._queue = manager.queue("node-adoption", self._claim, workers=1)
        self._nodes, self._leases = manager.informer(NODES), manager.informer(LEASES)
        self._nodes.on_change(self._on_node)
        self._leases.on_change(self._on_lease)

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        """Adopts a Node that is ours at once, so that after a restart it is never without."""
        name = name_of(new or old or EMPTY)
        server = _server_of(new) if new and asks_for_simulation(new) else None
        is_ours = server == self._template.owner
        # A Node that has only lost our mark, as by `kubectl replace`, keeps its pods running.
        if self._has_adopted(name) and not (is_ours or server == ""):
            self._kubelet.remove_machine(name, node_remains=new is not None)
        if new is None or (is_ours and self._has_adopted(name)):
            return
        if is_ours and self._is_complete(new):
            self._kubelet.add_machine(self._machine_of(new))
        elif speaks_of_simulation(new):
            self._queue.add(name)

    def _has_adopted(self, name: str) -> bool:
        return name in self._kubelet.machines and self._kubelet.machines[name].is_adopted

    def _on_lease(self, old: Object | None, new: Object | None) -> None:
        if old and new is None and namespace_of(old) == _IDENTITY_NAMESPACE:
            self._queue.add_all(map(name_of, self._nodes.find(_by_server, name_of(old))))

    async def _claim(self, name: str) -> float | None:
        """Completes the Node, and marks it as ours. A conflict says that another was quicker."""
        node, now = self._nodes.get(("", name)), self._manager.clock.now()
        if node is None or not speaks_of_simulation(node):
            return None
        if self._has_adopted(name) and _server_of(node):
            return None
        if not asks_for_simulation(node):
            self._refuse(node, f'{SIMULATED} must be "true" or "false"')
            return None
        if now < (until := self._served_elsewhere_until(node)):
            return until
        machine = self._kubelet.machines.get(name)
        if machine is None and self._has_own_kubelet(node, now):
            self._refuse(node, "it has a kubelet of its own")
            return now + _RETRY_SECONDS
        if not (pod_range := node["spec"].get("podCIDR") or self._free_pod_range()):
            self._refuse(node, "the cluster has no range of pod addresses left for it")
            return now + _RETRY_SECONDS
        if machine and not machine.is_adopted:  # it may have failed under an earlier Node
            self._kubelet.recover_node(name)
        node = await self._client.update(NODES, self._claimed(node, pod_range))
        await self._client.update(NODES, self._with_status(node), "status")
        return None

    def _refuse(self, node: Object, why: str) -> None:
        self._manager.recorder.record(EventSource("kubelet", KUBELING), not_simulated(node, why))

    def _served_elsewhere_until(self, node: Object) -> float:
        """A Lease that lapses is deleted, which wakes us. One that came in a backup never is."""
        server = _server_of(node)
        renewed = dig(self._leases.get((_IDENTITY_NAMESPACE, server)), "spec", "renewTime")
        if server == self._template.owner or not renewed:
            return 0
        return parse_timestamp(renewed) + _LONGEST_SILENCE

    def _has_own_kubelet(self, node: Object, now: float) -> bool:
        """Only the Lease tells, since an autoscaler may have copied a real Node's status.

        A machine that has joined may come back, however long it has been silent.
        """
        lease = self._leases.get((NODE_LEASE_NAMESPACE, name_of(node))) or EMPTY
        owners = dig(lease, "metadata", "ownerReferences", default=())
        if _server_of(node) or not any(owner["uid"] == uid_of(node) for owner in owners):
            return False
        if dig(node, "status", "daemonEndpoints", "kubeletEndpoint", "Port"):
            return True
        renewed = dig(lease, "spec", "renewTime")
        seconds: int = dig(lease, "spec", "leaseDurationSeconds", default=_USUAL_LEASE_SECONDS)
        return bool(renewed) and now < parse_timestamp(renewed) + seconds

    def _claimed(self, node: Object, pod_range: str) -> Object:
        node = with_metadata(node, labels=usual_labels(name_of(node), labels_of(node)))
        marks = {SIMULATED_BY: self._template.owner, CONTROLLER_ATTACHES: "true"}
        return with_spec(with_annotations(node, marks), podCIDR=pod_range)

    def _with_status(self, node: Object) -> Object:
        """What the author gave stays. An amount that is given only once counts for both fields."""
        capacity = dig(node, "status", "capacity", default=EMPTY)
        allocatable = dig(node, "status", "allocatable", default=EMPTY)
        capacity = {**self._template.capacity, **allocatable, **capacity}
        address = self._own_address(node) or self._free_address()
        return with_status(
            node,
            capacity=capacity,
            allocatable=capacity | allocatable,
            addresses=[{"type": "InternalIP", "address": address}],
        )

    def _is_complete(self, node: Object) -> bool:
        """A Node that was copied from an adopted one has the mark, but is not."""
        sizes = (node["status"].get(field, EMPTY) for field in ("capacity", "allocatable"))
        has_size = all(self._template.capacity.keys() <= size.keys() for size in sizes)
        return has_size and "podCIDR" in node["spec"] and bool(self._own_address(node))

    def _machine_of(self, node: Object) -> Machine:
        labels = usual_labels(name_of(node), labels_of(node))
        system = {
            "architecture": labels["kubernetes.io/arch"],
            "operatingSystem": labels["kubernetes.io/os"],
        }
        return Machine(
            name_of(node),
            self._own_address(node),
            node["spec"]["podCIDR"],
            node["status"]["capacity"],
            {**self._template.info, **system},
            is_adopted=True,
        )

    def _own_address(self, node: Object) -> str:
        """Its first internal address that no other Node has, if there is one."""
        own = (each for each in _by_address(node) if self._nodes.count(_by_address, each) <= 1)
        return next(own, "")

    def _free_address(self) -> str:
        first = IPv4Address(self._template.first_address)
        numbers = count(self._given.addresses)
        number = next(n for n in numbers if not self._nodes.count(_by_address, str(first + n)))
        self._given.addresses = number + 1
        return str(first + number)

    def _free_pod_range(self) -> str:
        """Counts downwards, away from the ranges that `--nodes` and node-ipam give out."""
        ranges = self._template.pod_ranges
        for step in range(self._given.pod_ranges, self._given.pod_ranges + ranges.total):
            number = (self._template.last_pod_range - step) % ranges.total
            if not self._nodes.count(self._by_pod_range, number):
                self._given.pod_ranges = step + 1
                return ranges.numbered(number)
        return ""

    def _by_pod_range(self, node: Object) -> Iterable[Hashable]:
        ranges = self._template.pod_ranges
        return [n for cidr in node["spec"].get("podCIDRs", ()) for n in ranges.within(cidr)]


def _server_of(node: Object) -> str:
    return str(annotations_of(node).get(SIMULATED_BY, ""))


def _by_server(node: Object) -> list[str]:
    return [_server_of(node)]


def _by_address(node: Object) -> list[str]:
    addresses = dig(node, "status", "addresses", default=())
    return [each["address"] for each in addresses if each["type"] == "InternalIP"]
