"""Which nodes a DaemonSet's pods belong on, and how a pod is tied to one.

Only the node's name, labels and taints count. Whether it has room is left to the scheduler.

Upstream: `NodeShouldRunDaemonPod`, in pkg/controller/daemon, and pkg/controller/daemon/util.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from kubeling.machinery.objects import (
    EMPTY,
    Object,
    dig,
    is_terminating,
    name_of,
    updated,
    with_spec,
)
from kubeling.machinery.sharing import once_per_value
from kubeling.rules.node_affinity import fits_node
from kubeling.rules.pods import is_active, is_finished, node_of
from kubeling.rules.taints import is_tolerated

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TOLERATED = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}
_TOLERATED_ON_HOST_NETWORK = _TOLERATED | {"network-unavailable": "NoSchedule"}


class CandidateNode(Struct, frozen=True):
    """A node, as one DaemonSet sees it."""

    node: str
    wanted: bool
    """A pod should run here."""
    allowed: bool
    """A pod that is here may stay. A `NoSchedule` taint keeps out only new ones."""
    pods: list[Object]
    """The one that has the best right to stay comes first."""

    @property
    def active(self) -> list[Object]:
        return list(filter(is_active, self.pods))


def candidates_for(
    daemon_set: Object, nodes: Iterable[Object], pods: list[Object]
) -> list[CandidateNode]:
    """The nodes that should have a pod or do have one, in the order of their names."""
    spec = with_daemon_tolerations(daemon_set["spec"]["template"]["spec"])
    by_node: dict[str, list[Object]] = {}
    for pod in sorted(pods, key=_seniority):
        if not (is_finished(pod) and is_terminating(pod)):
            by_node.setdefault(target_of(pod), []).append(pod)
    found = [_candidate(spec, node, by_node.pop(name_of(node), [])) for node in nodes]
    # The pod garbage collector sees to pods that are bound to a lost node, but not to these.
    for lost, stranded in by_node.items():
        if lost and (unbound := [pod for pod in stranded if not node_of(pod)]):
            found.append(CandidateNode(lost, wanted=False, allowed=False, pods=unbound))
    return sorted((each for each in found if each.wanted or each.pods), key=lambda each: each.node)


@once_per_value
def with_daemon_tolerations(spec: Object) -> Object:
    """The pod spec, tolerating its node's troubles. A daemon may be what cures them."""
    tolerations = list(spec.get("tolerations", ()))
    effects = _TOLERATED_ON_HOST_NETWORK if spec.get("hostNetwork") else _TOLERATED
    for trouble, effect in effects.items():
        forever = {"key": f"node.kubernetes.io/{trouble}", "operator": "Exists", "effect": effect}
        tolerations = [
            forever if updated(each, tolerationSeconds=None) == forever else each
            for each in tolerations
        ]
        if forever not in tolerations:
            tolerations.append(forever)
    return spec | {"tolerations": tolerations}


def pinned(pod: Object, node: str) -> Object:
    """The pod with an affinity for this node alone, in place of the one that it required."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = pod["spec"].get("affinity", EMPTY)
    to_nodes = affinity.get("nodeAffinity", EMPTY) | {_REQUIRED: {"nodeSelectorTerms": [term]}}
    return with_spec(pod, affinity=affinity | {"nodeAffinity": to_nodes})


def target_of(pod: Object) -> str:
    """The node that the pod is on, or else the one that it is pinned to."""
    return node_of(pod) or next(_pins(pod), "")


def _pins(pod: Object) -> Iterator[str]:
    for term in dig(pod, "spec", "affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms") or ():
        for each in term.get("matchFields", ()):
            if each["operator"] == "In":
                yield from each["values"]


def _candidate(spec: Object, node: Object, pods: list[Object]) -> CandidateNode:
    name = name_of(node)
    if spec.get("nodeName", name) != name or not fits_node(spec, node):
        return CandidateNode(name, wanted=False, allowed=False, pods=pods)
    taints = node["spec"].get("taints", ())
    effects = {taint["effect"] for taint in taints if not is_tolerated(taint, spec["tolerations"])}
    allowed = "NoExecute" not in effects
    return CandidateNode(name, allowed and "NoSchedule" not in effects, allowed, pods)


def _seniority(pod: Object) -> tuple[bool, str]:
    return not node_of(pod), pod["metadata"]["creationTimestamp"]
