"""What each node has allocated to its pods: resources and host ports.

A pod's spec says what it asks for, which after an in-place resize is not always what it has. A pod
that grows from one CPU to three on a full node keeps its one, and waits. So admission and resizes
are judged against these sums, and a pod that gives up room wakes those that wait.

Upstream: `Manager`, in pkg/kubelet/allocation/allocation_manager.go.
Differs: keeps no checkpoint file. A restart or a fork works the sums out from the pods' statuses.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct, field

from kubeling.kubelet.sync.resizing import reported_sizes, sizes_of, with_sizes
from kubeling.machinery.objects import EMPTY, Object, dig
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.machinery.sharing import once_per_value
from kubeling.rules.host_ports import HostPort, clash, host_ports
from kubeling.rules.pods import is_finished, node_of, pod_requests
from kubeling.runtime.state import PodRef

_ONE = parse_quantity("1")


class InsufficientResource(NamedTuple):
    """A resource that the node lacks for a pod. CPU is in millicores, and memory in bytes."""

    resource: str
    requested: int
    used: int
    capacity: int

    def share_of(self, spec: Object) -> int:
        """How much of this resource a pod with that spec takes."""
        return _in_units(self.resource, _demand(spec).get(self.resource, 0))

    def __str__(self) -> str:
        figures = f"requested: {self.requested}, used: {self.used}, capacity: {self.capacity}"
        return f"Node didn't have enough resource: {self.resource}, {figures}"


class Allocation(NamedTuple):
    """What a pod may use now."""

    pod: Object
    """With the allocated resources in its spec, in place of those that it asks for."""
    shortage: InsufficientResource | None = None
    """Why the two differ, if they do."""


class _NodeAllocations(Struct):
    specs: dict[PodRef, Object] = {}
    used: Counter[str] = field(default_factory=Counter)
    """In billionths of each resource's unit."""
    ports: dict[PodRef, list[HostPort]] = {}
    waiting: dict[PodRef, None] = {}
    """The pods that need more room than there is."""


class AllocationManager:
    def __init__(self, wake: Callable[[PodRef], None]) -> None:
        self._wake = wake
        self._by_node: dict[str, _NodeAllocations] = {}

    def holds(self, pod: Object) -> bool:
        """Whether the pod has been admitted, and has not finished."""
        return PodRef.of(pod) in self._on_node_of(pod).specs

    def observe(self, pod: Object, *, gone: bool) -> None:
        """Follows a change to a pod. One with a `startTime` is admitted, even after a restart."""
        on_node, ref = self._on_node_of(pod), PodRef.of(pod)
        if gone or is_finished(pod):
            self._set(on_node, ref, None)
        elif "startTime" in pod["status"] and ref not in on_node.specs:
            spec = with_sizes(pod["spec"], reported_sizes(pod))
            self._set(on_node, ref, spec)
            if spec is not pod["spec"]:  # a resize has yet to be granted
                on_node.waiting[ref] = None

    def forget_node(self, name: str) -> None:
        self._by_node.pop(name, None)

    def admit(self, pod: Object) -> None:
        self._set(self._on_node_of(pod), PodRef.of(pod), pod["spec"])

    def await_room(self, pod: Object) -> None:
        """Has the pod woken when the allocation of another on its node changes or ends."""
        self._on_node_of(pod).waiting[PodRef.of(pod)] = None

    def allocate(self, pod: Object, node: Object) -> Allocation:
        """Grants a resize if there is room for it. If not, the pod keeps its size, and waits."""
        on_node, ref = self._on_node_of(pod), PodRef.of(pod)
        held = on_node.specs.get(ref)
        if held is None or held is pod["spec"]:
            return Allocation(pod)
        spec = with_sizes(pod["spec"], sizes_of(held))
        if spec is not pod["spec"] and (shortage := self.shortage(pod, node)):
            self.await_room(pod)
            return Allocation(pod | {"spec": spec}, shortage)
        self._set(on_node, ref, pod["spec"])
        return Allocation(pod)

    def shortage(self, pod: Object, node: Object) -> InsufficientResource | None:
        """The first resource of which the node cannot give the pod as much as it asks."""
        on_node = self._on_node_of(pod)
        own = _demand(held) if (held := on_node.specs.get(PodRef.of(pod))) else EMPTY
        allocatable = dig(node, "status", "allocatable", default=EMPTY)
        for name, wanted in _demand(pod["spec"]).items():
            if wanted <= own.get(name, 0) or ("/" in name and name not in allocatable):
                continue  # an extended resource that the node does not list is the cluster's
            used = on_node.used[name] - own.get(name, 0)
            capacity = parse_quantity(allocatable.get(name, "0")).nanos
            if wanted + used > capacity:
                amounts = (_in_units(name, nanos) for nanos in (wanted, used, capacity))
                return InsufficientResource(name, *amounts)
        return None

    def has_port_clash(self, pod: Object) -> bool:
        taken = self._on_node_of(pod).ports.values()
        wanted = host_ports(pod["spec"])
        return any(clash(port, other) for port in wanted for ports in taken for other in ports)

    def _on_node_of(self, pod: Object) -> _NodeAllocations:
        if (node := node_of(pod)) not in self._by_node:
            self._by_node[node] = _NodeAllocations()
        return self._by_node[node]

    def _set(self, on_node: _NodeAllocations, ref: PodRef, spec: Object | None) -> None:
        """Replaces what the pod is allocated. With None, it has nothing."""
        on_node.waiting.pop(ref, None)
        on_node.ports.pop(ref, None)
        if before := on_node.specs.pop(ref, None):
            on_node.used.subtract(_demand(before))
            if not spec or _demand(spec) != _demand(before):
                for waiting in sorted(on_node.waiting):
                    self._wake(waiting)
        if spec:
            on_node.specs[ref] = spec
            on_node.used.update(_demand(spec))
            if ports := list(host_ports(spec)):
                on_node.ports[ref] = ports


def _in_units(resource: str, nanos: int) -> int:
    return Quantity(nanos).milli if resource == "cpu" else Quantity(nanos).value


@once_per_value
def _demand(spec: Object) -> dict[str, int]:
    requests = pod_requests(spec)
    return {"pods": _ONE.nanos} | {name: requests[name].nanos for name in sorted(requests)}
