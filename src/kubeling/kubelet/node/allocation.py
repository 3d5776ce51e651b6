"""What each node has allotted to its pods: resources and host ports.

All of it follows from the pods' statuses, so a restart or a fork works it out afresh.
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
    """CPU is in thousandths."""

    resource: str
    requested: int
    used: int
    capacity: int

    def share_of(self, spec: Object) -> int:
        return _in_units(self.resource, _demand(spec).get(self.resource, 0))

    def __str__(self) -> str:
        figures = f"requested: {self.requested}, used: {self.used}, capacity: {self.capacity}"
        return f"Node didn't have enough resource: {self.resource}, {figures}"


class Allotment(NamedTuple):
    pod: Object
    """With the resources that it has been allotted."""
    shortage: InsufficientResource | None = None
    """Why those are not the ones that it asks for."""


class _Account(Struct):
    specs: dict[PodRef, Object] = {}
    used: Counter[str] = field(default_factory=Counter)
    """In billionths."""
    ports: dict[PodRef, list[HostPort]] = {}
    waiting: dict[PodRef, None] = {}
    """The pods that need more room than there is."""


class AllocationManager:
    def __init__(self, wake: Callable[[PodRef], None]) -> None:
        self._wake = wake
        self._accounts: dict[str, _Account] = {}

    def holds(self, pod: Object) -> bool:
        return PodRef.of(pod) in self._account(pod).specs

    def note(self, pod: Object, *, gone: bool) -> None:
        """Takes each change to a pod."""
        account, ref = self._account(pod), PodRef.of(pod)
        if gone or is_finished(pod):
            self._enter(account, ref, None)
        elif "startTime" in pod["status"] and ref not in account.specs:
            self._enter(account, ref, spec := with_sizes(pod["spec"], reported_sizes(pod)))
            if spec is not pod["spec"]:
                account.waiting[ref] = None

    def admit(self, pod: Object) -> None:
        self._enter(self._account(pod), PodRef.of(pod), pod["spec"])

    def await_room(self, pod: Object) -> None:
        """Room that is freed on its node wakes it."""
        self._account(pod).waiting[PodRef.of(pod)] = None

    def allot(self, pod: Object, node: Object) -> Allotment:
        """Grants a resize if there is room for it, and otherwise awaits room."""
        account, ref = self._account(pod), PodRef.of(pod)
        held = account.specs.get(ref)
        if held is None or held is pod["spec"]:
            return Allotment(pod)
        spec = with_sizes(pod["spec"], sizes_of(held))
        if spec is not pod["spec"] and (shortage := self.shortage(pod, node)):
            self.await_room(pod)
            return Allotment(pod | {"spec": spec}, shortage)
        self._enter(account, ref, pod["spec"])
        return Allotment(pod)

    def shortage(self, pod: Object, node: Object) -> InsufficientResource | None:
        """The first resource of which the node cannot give the pod as much as it asks."""
        account = self._account(pod)
        own = _demand(held) if (held := account.specs.get(PodRef.of(pod))) else EMPTY
        allocatable = dig(node, "status", "allocatable", default=EMPTY)
        for name, wanted in _demand(pod["spec"]).items():
            if wanted <= own.get(name, 0) or ("/" in name and name not in allocatable):
                continue  # an extended resource that the node does not list is the cluster's
            used = account.used[name] - own.get(name, 0)
            if wanted + used > (capacity := parse_quantity(allocatable.get(name, "0")).nanos):
                return InsufficientResource(
                    name, *(_in_units(name, n) for n in (wanted, used, capacity))
                )
        return None

    def has_port_clash(self, pod: Object) -> bool:
        taken = self._account(pod).ports.values()
        wanted = host_ports(pod["spec"])
        return any(clash(port, other) for port in wanted for ports in taken for other in ports)

    def _account(self, pod: Object) -> _Account:
        if (node := node_of(pod)) not in self._accounts:
            self._accounts[node] = _Account()
        return self._accounts[node]

    def _enter(self, account: _Account, ref: PodRef, spec: Object | None) -> None:
        account.waiting.pop(ref, None)
        account.ports.pop(ref, None)
        if before := account.specs.pop(ref, None):
            account.used.subtract(_demand(before))
            if not spec or _demand(spec) != _demand(before):
                for waiting in sorted(account.waiting):
                    self._wake(waiting)
        if spec:
            account.specs[ref] = spec
            account.used.update(_demand(spec))
            if ports := list(host_ports(spec)):
                account.ports[ref] = ports


def _in_units(resource: str, nanos: int) -> int:
    return Quantity(nanos).milli if resource == "cpu" else Quantity(nanos).value


@once_per_value
def _demand(spec: Object) -> dict[str, int]:
    requests = pod_requests(spec)
    return {"pods": _ONE.nanos} | {name: requests[name].nanos for name in sorted(requests)}
