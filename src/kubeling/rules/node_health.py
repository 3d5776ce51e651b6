"""What the kubelet and the controllers must agree on about whether a node is alive."""

from kubeling.machinery.conditions import condition_holds, conditions_of, find_condition
from kubeling.machinery.objects import EMPTY, Object

SPARSE_HEARTBEATS = "kubeling.io/sparse-heartbeats"
"""On a node's Lease: the node is alive for the Lease's whole duration, however long that is."""


def ready_condition(node: Object | None) -> Object:
    """A node's Ready condition, or an empty dict if it has none."""
    return find_condition(conditions_of(node or EMPTY), "Ready") or EMPTY


def takes_pods(node: Object) -> bool:
    """Whether a node is ready, and a controller has removed the taint with which it was made."""
    taints = (taint["key"] for taint in node["spec"].get("taints", ()))
    return condition_holds(node, "Ready") and "node.kubernetes.io/not-ready" not in taints


def is_out_of_service(node: Object | None) -> bool:
    """Whether an administrator vouches that it is off, so that nothing need wait for it."""
    if node is None or condition_holds(node, "Ready"):
        return False
    taints = node["spec"].get("taints", ())
    return any(taint["key"] == "node.kubernetes.io/out-of-service" for taint in taints)
