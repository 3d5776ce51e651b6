"""The taints that follow from a node's conditions.

The scheduler reads taints and not conditions, because a pod can tolerate a taint. That is how a
DaemonSet's pod gets onto a node that is short of disk. Taints with other keys are never touched.

Upstream: `doNoScheduleTaintingPass` and `doNoExecuteTaintingPass`, in pkg/controller/nodelifecycle.
"""

from kubeling.machinery.conditions import conditions_of
from kubeling.machinery.objects import Object, with_spec
from kubeling.machinery.times import timestamp
from kubeling.rules.node_health import ready_condition

_UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
_FOR_READINESS = {
    "False": "node.kubernetes.io/not-ready",
    "Unknown": "node.kubernetes.io/unreachable",
}
_FOR_CONDITION = {("Ready", status): key for status, key in _FOR_READINESS.items()} | {
    ("MemoryPressure", "True"): "node.kubernetes.io/memory-pressure",
    ("DiskPressure", "True"): "node.kubernetes.io/disk-pressure",
    ("PIDPressure", "True"): "node.kubernetes.io/pid-pressure",
    ("NetworkUnavailable", "True"): "node.kubernetes.io/network-unavailable",
}
_MANAGED = {
    "NoSchedule": (_UNSCHEDULABLE, *_FOR_CONDITION.values()),
    "NoExecute": tuple(_FOR_READINESS.values()),
}


def with_no_schedule_taints(node: Object, now: float) -> Object:
    states = ((condition["type"], condition["status"]) for condition in conditions_of(node))
    due = [_FOR_CONDITION[state] for state in states if state in _FOR_CONDITION]
    if node["spec"].get("unschedulable"):
        due.append(_UNSCHEDULABLE)
    return _with_only(node, "NoSchedule", due, now)


def with_evicting_taint(node: Object, now: float) -> Object:
    """The node with the `NoExecute` taint that its readiness calls for, if any, and no other."""
    due = _FOR_READINESS.get(ready_condition(node).get("status", ""))
    return _with_only(node, "NoExecute", [due] if due else [], now)


def without_evicting_taint(node: Object, now: float) -> Object:
    return _with_only(node, "NoExecute", [], now)


def has_evicting_taint(node: Object) -> bool:
    return any(_is_managed(taint, "NoExecute") for taint in node["spec"].get("taints", ()))


def awaits_evicting_taint(node: Object) -> bool:
    return ready_condition(node).get("status") in _FOR_READINESS and not has_evicting_taint(node)


def _with_only(node: Object, effect: str, due: list[str], now: float) -> Object:
    """The node with just these of our taints of one effect, or itself if it has just these."""
    taints = node["spec"].get("taints", [])
    kept = [taint for taint in taints if not _is_managed(taint, effect) or taint["key"] in due]
    present = {taint["key"] for taint in kept if _is_managed(taint, effect)}
    added = [
        {"key": key, "effect": effect, "timeAdded": timestamp(now)}
        for key in dict.fromkeys(due)
        if key not in present
    ]
    return node if kept + added == taints else with_spec(node, taints=kept + added or None)


def _is_managed(taint: Object, effect: str) -> bool:
    return taint["effect"] == effect and taint["key"] in _MANAGED[effect]
