"""Deletes the pods that do not tolerate their node's `NoExecute` taints, or no longer do.

A node falls silent, and the node lifecycle controller taints it `unreachable`. Pods tolerate that
for 300 seconds by default. This controller counts those seconds and then deletes the pods, so that
their workloads replace them elsewhere. If the taint goes in time, the deletion is called off. It is
a plain deletion, which no disruption budget can stop.

The deadline is set once and remembered, or each change to the pod would push it back. It is in no
object, so a restart of the control plane begins the count again.

Upstream: `Controller`, in pkg/controller/tainteviction.
Differs: a terminating pod that already has a `DisruptionTarget` condition keeps its reason.
"""

import math

from kubeling.client.identity import controller_identity
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Key, Object, is_terminating, key_of, name_of
from kubeling.machinery.resources import NODES, PODS
from kubeling.machinery.times import timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Delete, Plan, Update
from kubeling.rules.disruption import TARGET, disrupted
from kubeling.rules.pods import by_node, node_of
from kubeling.rules.taints import evicting_taints, is_tolerated, tolerated_seconds

_REASON, _MESSAGE = "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint"


class TaintEvictionController(Controller[Key]):
    name = "taint-eviction-controller"
    identity = controller_identity("node-controller")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._deadlines: dict[Key, float] = manager.remember(self.name, dict)
        self._nodes, self._pods = manager.informer(NODES), manager.informer(PODS)
        self._nodes.on_change(self._on_node)
        self._pods.on_change(self._on_pod)

    def plan(self, key: Key, now: float) -> Plan:
        pod = self._pods.get(key)
        if pod is None or (is_terminating(pod) and condition_holds(pod, TARGET)):
            self._deadlines.pop(key, None)
            return NOTHING_TO_DO
        taints = evicting_taints(self._nodes.get(("", node_of(pod))))
        seconds = tolerated_seconds(pod, taints)
        if seconds == math.inf:
            if self._deadlines.pop(key, None) is None:
                return NOTHING_TO_DO
            return Plan([_event(pod, "Cancelling deletion of")])
        # As in Kubernetes, the first deadline stands while every taint is tolerated for a time.
        deadline = self._deadlines.setdefault(key, now + seconds)
        tolerations = pod["spec"].get("tolerations", ())
        if now < deadline and all(is_tolerated(taint, tolerations) for taint in taints):
            return Plan(recheck_at=deadline)
        # The write fails if the pod has come to tolerate the taints since we saw it.
        marking = Update(PODS, disrupted(pod, _REASON, _MESSAGE, timestamp(now)), "status")
        return Plan([marking, _event(pod, "Marking for deletion"), Delete(PODS, pod)])

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        if (node := new or old) and evicting_taints(old) != evicting_taints(new):
            self.queue.add_all(map(key_of, self._pods.find(by_node, name_of(node))))

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if new and evicting_taints(self._nodes.get(("", node_of(new)))):
            self.queue.add(key_of(new))
        elif old and new is None and self._deadlines.pop(key_of(old), None) is not None:
            self.queue.add(key_of(old))


def _event(pod: Object, what: str) -> Event:
    return Event(pod, "TaintManagerEviction", f"{what} Pod {'/'.join(key_of(pod))}")
