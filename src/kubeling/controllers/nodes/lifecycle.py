"""Keeps the taints that bar new pods from a node in step with the node's conditions."""

from kubeling.client.controller import Controller
from kubeling.client.plan import NOTHING_TO_DO, Plan, Update
from kubeling.client.runner import Runner
from kubeling.model.conditions import conditions_of
from kubeling.model.objects import Object, labels_of, name_of, with_metadata, with_spec
from kubeling.model.resources import NODES
from kubeling.model.times import timestamp

_UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
_TAINT_FOR = {
    ("Ready", "False"): "node.kubernetes.io/not-ready",
    ("Ready", "Unknown"): "node.kubernetes.io/unreachable",
    ("MemoryPressure", "True"): "node.kubernetes.io/memory-pressure",
    ("DiskPressure", "True"): "node.kubernetes.io/disk-pressure",
    ("PIDPressure", "True"): "node.kubernetes.io/pid-pressure",
    ("NetworkUnavailable", "True"): "node.kubernetes.io/network-unavailable",
}
_MANAGED = (_UNSCHEDULABLE, *_TAINT_FOR.values())
_LABELS_WITH_BETA_TWINS = ("kubernetes.io/os", "kubernetes.io/arch")


class NodeLifecycleController(Controller[str]):
    name = "node-lifecycle-controller"

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._nodes = self.watch(NODES, lambda node: [name_of(node)])

    def plan(self, key: str, now: float) -> Plan:
        node = self._nodes.get(("", key))
        if node is None:
            return NOTHING_TO_DO
        wanted = _with_beta_labels(_with_condition_taints(node, now))
        return NOTHING_TO_DO if wanted is node else Plan([Update(NODES, wanted)])


def _with_condition_taints(node: Object, now: float) -> Object:
    states = ((condition["type"], condition["status"]) for condition in conditions_of(node))
    due = [_TAINT_FOR[state] for state in states if state in _TAINT_FOR]
    if node["spec"].get("unschedulable"):
        due.append(_UNSCHEDULABLE)
    taints = node["spec"].get("taints", [])
    kept = [taint for taint in taints if not _is_managed(taint) or taint["key"] in due]
    present = {taint["key"] for taint in kept if _is_managed(taint)}
    added = [
        {"key": key, "effect": "NoSchedule", "timeAdded": timestamp(now)}
        for key in dict.fromkeys(due)
        if key not in present
    ]
    return node if kept + added == taints else with_spec(node, taints=kept + added or None)


def _is_managed(taint: Object) -> bool:
    return taint["effect"] == "NoSchedule" and taint["key"] in _MANAGED


def _with_beta_labels(node: Object) -> Object:
    labels = labels_of(node)
    twins = {f"beta.{key}": labels[key] for key in _LABELS_WITH_BETA_TWINS if key in labels}
    return node if twins.items() <= labels.items() else with_metadata(node, labels=labels | twins)
