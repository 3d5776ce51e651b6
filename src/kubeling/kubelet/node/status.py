"""The Node object that a kubelet registers, and the status that it reports.

The kubelet is not the only writer of a Node: controllers add taints and volumes, and users add
labels and extended resources. So a report starts from the Node as it is, and sets only its own
fields. Nothing here does I/O.

Upstream: `initialNode`, in pkg/kubelet/kubelet_node_status.go, and pkg/kubelet/nodestatus.
Differs: a report leaves the capacity alone, and only the runtime can make `Ready` false.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from kubeling.machinery import objects
from kubeling.machinery.conditions import conditions_of, find_condition, set_condition
from kubeling.machinery.machine import architecture
from kubeling.machinery.objects import EMPTY, Object, annotations_of, name_of, uid_of, updated
from kubeling.machinery.resources import NODES
from kubeling.machinery.times import timestamp
from kubeling.reconcile.events import Event
from kubeling.rules.local_storage import VOLUME_FOLDER
from kubeling.rules.pod_ranges import PodRanges
from kubeling.rules.volumes import CONTROLLER_ATTACHES

_LONGEST_LABEL = 63

# The reason and the message of each condition, while it is false and while it is true.
_PRESSURES = {
    "MemoryPressure": (
        ("HasSufficientMemory", "has sufficient memory available"),
        ("HasInsufficientMemory", "has insufficient memory available"),
    ),
    "DiskPressure": (
        ("HasNoDiskPressure", "has no disk pressure"),
        ("HasDiskPressure", "has disk pressure"),
    ),
    "PIDPressure": (
        ("HasSufficientPID", "has sufficient PID available"),
        ("HasInsufficientPID", "has insufficient PID available"),
    ),
}


class Machine(Struct, frozen=True):
    """What is fixed about a node for as long as its kubelet runs."""

    name: str
    address: str
    pod_cidr: str
    """If it is empty, the control plane assigns one."""
    capacity: Mapping[str, str]
    info: Mapping[str, str]
    """The fields of `status.nodeInfo` that depend on the release and the runtime."""
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    taints: Sequence[Object] = ()
    kubelet_port: int = 0
    is_adopted: bool = False
    """Whether its Node came first, and asked for it. The kubelet never registers such a one."""


class NodeTemplate(Struct, frozen=True):
    """What a control plane gives to the Nodes that it adopts, where their authors have not."""

    owner: str
    """The name of the control plane's identity Lease."""
    capacity: Mapping[str, str]
    info: Mapping[str, str]
    first_address: str
    pod_ranges: PodRanges
    last_pod_range: int


class MachineFindings(NamedTuple):
    """What changes about a machine as it runs."""

    pressures: frozenset[str] = frozenset()
    """Types of condition, such as `DiskPressure`."""
    images: Sequence[Object] | None = None
    """None for a simulated node, whose `status.images` is left to the user."""
    runtime_fault: str = ""
    """Why the node is not ready, if it is not."""


def owner_reference(node: Object) -> Object:
    """Makes an object go when the Node does."""
    return NODES.type_meta | {"name": name_of(node), "uid": uid_of(node)}


def usual_labels(name: str, given: Mapping[str, str]) -> dict[str, str]:
    """The labels that every kubelet sets, and those given. A label holds less than a name."""
    labels = {"kubernetes.io/hostname": name[:_LONGEST_LABEL].rstrip("-.")}
    for prefix in ("kubernetes.io", "beta.kubernetes.io"):
        labels |= {f"{prefix}/os": "linux", f"{prefix}/arch": architecture()}
    return {**labels, **given}


def not_simulated(node: Object, why: str) -> Event:
    """For a Node that has asked for a simulated kubelet, and gets none."""
    return Event(node, "NotSimulated", f"Node {name_of(node)} is not simulated: {why}", True)


def new_node(machine: Machine, findings: MachineFindings, now: float) -> Object:
    meta = {
        "name": machine.name,
        "labels": usual_labels(machine.name, machine.labels),
        "annotations": {CONTROLLER_ATTACHES: "true", **machine.annotations},
    }
    spec = updated({}, podCIDR=machine.pod_cidr or None, taints=list(machine.taints) or None)
    status = {"capacity": dict(machine.capacity), "allocatable": dict(machine.capacity)}
    return reported({"metadata": meta, "spec": spec, "status": status}, machine, findings, now)


def reported(node: Object, machine: Machine, findings: MachineFindings, now: float) -> Object:
    """The Node with the kubelet's part of its status brought up to date.

    The capacity is left alone, so that a user may give a node another size.
    """
    conditions, time = list(conditions_of(node)), timestamp(now)
    for condition in _conditions(findings):
        conditions = set_condition(conditions, condition | {"lastHeartbeatTime": time}, time)
    info = {"architecture": architecture(), "operatingSystem": "linux", **machine.info}
    if _has_moved(node, machine):
        node = objects.with_annotations(node, machine.annotations)
    return objects.with_status(
        node,
        **_facts(machine, findings),
        allocatable=_allocatable(node) or None,
        conditions=conditions,
        nodeInfo=info,
    )


def is_outdated(node: Object, machine: Machine, findings: MachineFindings) -> bool:
    """Whether the Node's addresses, images, resources or conditions need a report."""
    facts = _facts(machine, findings)
    if any(node["status"].get(name) != value for name, value in facts.items()):
        return True
    if _allocatable(node) != node["status"].get("allocatable", EMPTY):
        return True
    return _has_moved(node, machine) or any(_changed_conditions(node, findings))


def _allocatable(node: Object) -> Object:
    """A user advertises an extended resource in the capacity alone, so it is copied from there."""
    capacity, allocatable = (node["status"].get(f, EMPTY) for f in ("capacity", "allocatable"))
    native = {name: amount for name, amount in allocatable.items() if "/" not in name}
    return native | {name: amount for name, amount in capacity.items() if "/" in name}


def _has_moved(node: Object, machine: Machine) -> bool:
    """Whether the state directory is elsewhere than the Node says."""
    folder = machine.annotations.get(VOLUME_FOLDER)
    return folder is not None and folder != annotations_of(node).get(VOLUME_FOLDER)


def condition_events(node: Object, findings: MachineFindings) -> list[Event]:
    """An event for each condition that the next report will change."""
    changed = _changed_conditions(node, findings)
    reasons = [condition["reason"].replace("Kubelet", "Node") for condition in changed]
    return [Event(node, each, f"Node {name_of(node)} status is now: {each}") for each in reasons]


def _facts(machine: Machine, findings: MachineFindings) -> Object:
    return {
        "addresses": [
            {"type": "InternalIP", "address": machine.address},
            {"type": "Hostname", "address": machine.name},
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": machine.kubelet_port}},
    } | (EMPTY if findings.images is None else {"images": list(findings.images) or None})


def _conditions(findings: MachineFindings) -> Iterator[Object]:
    for type_, wordings in _PRESSURES.items():
        pressed = type_ in findings.pressures
        yield _condition(type_, pressed, *wordings[pressed])
    if fault := findings.runtime_fault:
        yield {"type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": fault}
    else:
        yield _condition("Ready", True, "Ready", "is posting ready status")


def _condition(type_: str, holds: bool, reason: str, message: str) -> Object:
    wording = {"reason": f"Kubelet{reason}", "message": f"kubelet {message}"}
    return {"type": type_, "status": str(holds)} | wording


def _changed_conditions(node: Object, findings: MachineFindings) -> Iterator[Object]:
    for condition in _conditions(findings):
        shown = find_condition(conditions_of(node), condition["type"]) or EMPTY
        if shown.get("status") != condition["status"]:
            yield condition
