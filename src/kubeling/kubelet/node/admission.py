"""Whether a node takes a pod that is bound to it. One that it refuses fails at once.

The scheduler has usually checked already. But a pod may name its node itself, and two schedulers
may both give away a node's last CPU. So the kubelet checks again, and a refused pod ends as
`Failed` with a reason such as `OutOfcpu`. It is never moved: its controller makes another.

A critical pod that lacks room is not refused if stopping other pods would make enough.

Upstream: `predicateAdmitHandler`, in pkg/kubelet/lifecycle/predicate.go, and
`CriticalPodAdmissionHandler`, in pkg/kubelet/preemption.
Differs: within a QoS class, preemption takes the largest pods first, not those that fit the
shortage best.
"""

from collections.abc import Collection, Iterable

from kubeling.kubelet.node.allocation import AllocationManager, InsufficientResource
from kubeling.kubelet.shared.settings import KubeletConfiguration
from kubeling.kubelet.shared.sysctls import forbidden_sysctls
from kubeling.kubelet.sync.worker_state import PodFailure
from kubeling.machinery.objects import Object, annotations_of, dig, is_terminating
from kubeling.rules.node_affinity import fits_node
from kubeling.rules.pod_references import MIRROR_ANNOTATION
from kubeling.rules.pods import qos_class
from kubeling.rules.taints import is_tolerated

PREEMPTED = PodFailure("Preempting", "Preempted in order to admit critical pod", disruption=True)

_QOS_ORDER = ("BestEffort", "Burstable", "Guaranteed")
_CRITICAL_PRIORITY = 2_000_000_000
_MEMORY_TAINT = {"key": "node.kubernetes.io/memory-pressure", "effect": "NoSchedule"}


def is_static(pod: Object) -> bool:
    return MIRROR_ANNOTATION in annotations_of(pod)


def is_critical(pod: Object) -> bool:
    """Whether the pod is spared by eviction, and may preempt others."""
    return is_static(pod) or pod["spec"].get("priority", 0) >= _CRITICAL_PRIORITY


def refusal(
    pod: Object,
    node: Object,
    allocations: AllocationManager,
    settings: KubeletConfiguration,
    pressures: Collection[str],
) -> PodFailure | None:
    """Why the node does not take the pod, or None if it does."""
    spec = pod["spec"]
    if pressures and not is_critical(pod) and not _tolerates_pressure(spec, pressures):
        return PodFailure("Evicted", f"The node had condition: [{' '.join(sorted(pressures))}]. ")
    if complaint := next(forbidden_sysctls(spec, settings.allowed_unsafe_sysctls), None):
        return PodFailure("SysctlForbidden", f"forbidden sysctl: {complaint}")
    if dig(spec, "os", "name", default="linux") != "linux":
        message = "Failed to admit pod as the OS field doesn't match node OS"
        return PodFailure("PodOSNotSupported", message)
    if not fits_node(spec, node):
        return _mismatch("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
    if allocations.has_port_clash(pod):
        return _mismatch("NodePorts", "node(s) didn't have free ports for the requested pod ports")
    evicting = (taint for taint in node["spec"].get("taints", ()) if taint["effect"] == "NoExecute")
    if not all(is_static(pod) or is_tolerated(t, spec.get("tolerations", ())) for t in evicting):
        return _mismatch("TaintToleration", "node(s) had taints that the pod didn't tolerate")
    # This comes last, so that no room is made for a pod that would be refused all the same.
    if shortage := allocations.shortage(pod, node):
        return PodFailure(f"OutOf{shortage.resource}", str(shortage))
    return None


def preempted(
    pod: Object, shortage: InsufficientResource, neighbours: Iterable[Object]
) -> list[Object]:
    """The pods to stop so that a critical one fits. Empty if stopping all would not be enough."""

    def share(other: Object) -> int:
        return shortage.share_of(other["spec"])

    def rank(other: Object) -> tuple[bool, int, int]:
        return not is_terminating(other), _QOS_ORDER.index(qos_class(other["spec"])), -share(other)

    if not is_critical(pod):
        return []
    missing = shortage.requested + shortage.used - shortage.capacity
    chosen = []
    for other in sorted(neighbours, key=rank):
        if missing > 0 and share(other) and not is_critical(other):
            missing -= share(other)
            chosen.append(other)
    return chosen if missing <= 0 else []


def _mismatch(predicate: str, why: str) -> PodFailure:
    return PodFailure(predicate, f"Predicate {predicate} failed: {why}")


def _tolerates_pressure(spec: Object, pressures: Collection[str]) -> bool:
    """Memory pressure alone keeps out only best-effort pods. Any other keeps out all."""
    if list(pressures) != ["MemoryPressure"]:
        return False
    tolerates = is_tolerated(_MEMORY_TAINT, spec.get("tolerations", ()))
    return tolerates or qos_class(spec) != "BestEffort"
