"""Deletes pods that no kubelet will ever clean up, and finished pods when there are too many.

A deleted pod normally stays until its kubelet says that its containers have stopped. This
controller deletes, with no grace period, those for which that word will never come:

- pods that are bound to a node which does not exist;
- terminating pods on a node that is not ready and is tainted `out-of-service`;
- terminating pods that were never scheduled.

It also deletes finished pods beyond 12,500. A Node may be deleted only to register again, with its
pods still running, so those get 40 seconds, and then the server is asked once more.

Upstream: `PodGCController`, in pkg/controller/podgc.
Differs: changes wake it, where Kubernetes goes through all pods every 20 seconds. The limit of
12,500 cannot be changed.
"""

from kubeling.client.identity import controller_identity
from kubeling.machinery.objects import Object, is_terminating, name_of, with_status
from kubeling.machinery.resources import NODES, PODS
from kubeling.machinery.times import timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import Confirm, Delete, Patch, Plan, Step
from kubeling.rules.disruption import disrupted
from kubeling.rules.node_health import is_out_of_service
from kubeling.rules.pods import by_node, is_finished, node_of

_MOST_FINISHED = 12_500
_QUARANTINE_SECONDS = 40
"""A node may be deleted only to register again."""
_SWEEP_SECONDS = 20

# Each other key is the name of a node.
_UNSCHEDULED, _FINISHED = "/unscheduled", "/finished"


class PodGarbageCollector(Controller[str]):
    name = "pod-garbage-collector-controller"
    identity = controller_identity("pod-garbage-collector")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._due: dict[str, float] = manager.remember(self.name, dict)
        self._nodes, self._pods = manager.informer(NODES), manager.informer(PODS)
        self._pods.expect(by_node, _by_sweep)
        self._nodes.on_change(self._on_node)
        self._pods.on_change(self._on_pod)

    def plan(self, key: str, now: float) -> Plan:
        if key in (_UNSCHEDULED, _FINISHED):
            if waiting := self._wait(key, _SWEEP_SECONDS, now):
                return waiting
            del self._due[key]
            pods = self._pods.find(_by_sweep, key)
            pods = _surplus(pods) if key == _FINISHED else pods
            return Plan([step for pod in pods for step in _removal(pod)])
        node = self._nodes.get(("", key))
        pods = [pod for pod in self._pods.find(by_node, key) if not _is_done_with(pod)]
        if node or not pods:
            self._due.pop(key, None)
            stuck = filter(is_terminating, pods) if is_out_of_service(node) else ()
            return Plan([step for pod in stuck for step in _removal(pod)])
        if waiting := self._wait(key, _QUARANTINE_SECONDS, now):
            return waiting
        why = "DeletionByPodGC", "PodGC: node no longer exists", timestamp(now)
        steps = [step for pod in pods for step in _removal(disrupted(pod, *why))]
        return Plan([Confirm(NODES, "", lambda found: not found, key), *steps])

    def _wait(self, key: str, seconds: float, now: float) -> Plan | None:
        due = self._due.setdefault(key, now + seconds)
        return Plan(recheck_at=due) if now < due else None

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        node = new or old
        if node and (new is None or name_of(node) in self._due or is_out_of_service(new)):
            self.queue.add(name_of(node))

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        pod = new or old
        assert pod
        if name := node_of(pod):
            node = self._nodes.get(("", name))
            if node is None or (is_terminating(pod) and is_out_of_service(node)):
                self.queue.add(name)
        for sweep in _by_sweep(new) if new else ():
            if sweep == _UNSCHEDULED or self._has_too_many_finished():
                self.queue.add(sweep)

    def _has_too_many_finished(self) -> bool:
        may_have = len(self._pods.all()) > _MOST_FINISHED
        return may_have and self._pods.count(_by_sweep, _FINISHED) > _MOST_FINISHED


def _by_sweep(pod: Object) -> tuple[str, ...]:
    if is_terminating(pod):
        return () if node_of(pod) or _is_done_with(pod) else (_UNSCHEDULED,)
    return (_FINISHED,) if is_finished(pod) else ()


def _is_done_with(pod: Object) -> bool:
    """Whether it has been deleted already, and only a finalizer keeps it."""
    return is_finished(pod) and pod["metadata"].get("deletionGracePeriodSeconds") == 0


def _surplus(finished: list[Object]) -> list[Object]:
    """Evicted pods go first, then the oldest."""

    def worth(pod: Object) -> tuple[bool, str]:
        return pod["status"].get("reason") != "Evicted", pod["metadata"]["creationTimestamp"]

    return sorted(finished, key=worth)[:-_MOST_FINISHED]


def _removal(pod: Object) -> list[Step]:
    """The pod is failed first, so that whoever holds a finalizer on it sees that it has ended."""
    failed = with_status(pod, phase="Failed", observedGeneration=pod["metadata"].get("generation"))
    deletion = Delete(PODS, pod, {"gracePeriodSeconds": 0})
    if is_finished(pod):
        return [deletion]
    return [Patch(PODS, pod, status=failed["status"]), deletion]
