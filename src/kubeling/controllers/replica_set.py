"""Keeps as many pods as each ReplicaSet or ReplicationController asks for.

A ReplicaSet wants three pods, and one is evicted. The controller counts two, and creates one from
the template. That is all it does: it never edits a pod's spec, and a new template affects only
pods that are yet to be made. Replacing the outdated ones is the Deployment's job.

Each plan has three parts:

1. Adopt and release pods, so that the owner references agree with the selector.
2. Compare the active pods with `spec.replicas`, and create or delete the difference. A pod that is
   terminating or finished does not count, so it is replaced at once.
3. Write the counts into the status, from which a Deployment decides its next step.

The race is with the cache. Just after three pods are created it may still show none, and planning
again would make three more. `reconcile/expectations.py` holds the key until it does show them.

Upstream: `ReplicaSetController`, in pkg/controller/replicaset, which pkg/controller/replication
wraps.
Differs: among ready pods, a scale-down first takes those that are short of `minReadySeconds`. A
terminating pod whose labels stop matching is released. Pods that cannot last are replaced with a
back-off.
"""

from collections.abc import Sequence

from kubeling.client.identity import controller_identity
from kubeling.controllers.shared import pod_control
from kubeling.controllers.shared.controller_ref import (
    CLAIM_INDEXES,
    by_controller,
    claim,
    concerned,
)
from kubeling.controllers.shared.replacement_backoff import ReplacementBackoff
from kubeling.controllers.shared.workload_status import PodAvailability, nonzero, record_status
from kubeling.machinery.conditions import conditions_of, set_condition, without_condition
from kubeling.machinery.errors import ApiError
from kubeling.machinery.objects import (
    Key,
    Object,
    controller_of,
    is_terminating,
    key_of,
    labels_of,
    owners_of,
    uid_of,
)
from kubeling.machinery.resources import PODS, REPLICA_SETS, REPLICATION_CONTROLLERS
from kubeling.machinery.times import timestamp
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, SlowStartBatch, Step
from kubeling.rules.pods import is_active, is_finished, ready_since


class ReplicaSetController(Controller[Key]):
    """Its keys are those of ReplicaSets. A change to a pod wakes the set that it belongs to."""

    name = "replicaset-controller"
    resource = REPLICA_SETS

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._sets = self.watch(self.resource, lambda replica_set: [key_of(replica_set)])
        self._pods = manager.informer(PODS)
        self._pods.on_change(self._on_pod)
        self._pods.expect(*CLAIM_INDEXES)
        self._backoff = ReplacementBackoff(manager, self._sets)
        self._backoff.follow_pods()

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if old and new and _counted_as(old) == _counted_as(new):
            return
        for pod in filter(None, (old, new)):
            self.queue.add_all(concerned(self._sets, pod))

    def plan(self, key: Key, now: float) -> Plan:
        replica_set = self._sets.get(key)
        if replica_set is None:
            return NOTHING_TO_DO
        # A finished pod fills no place, and once adopted it would be deleted with the set.
        children, adoptions = claim(replica_set, self.resource, self._pods, adoptable=is_active)
        if adoptions:
            return Plan(adoptions)
        pods = [pod for pod in children if is_active(pod)]
        wanted = len(pods) if is_terminating(replica_set) else replica_set["spec"]["replicas"]
        availability = PodAvailability(replica_set, now)
        status = _counts(replica_set, pods, availability)

        def record(conditions: Sequence[Object]) -> list[Step]:
            return record_status(self.resource, replica_set, status, conditions)

        def record_failure(error: ApiError) -> list[Step]:
            reason = "FailedCreate" if len(pods) < wanted else "FailedDelete"
            failure = {"type": "ReplicaFailure", "status": "True", "reason": reason}
            known = conditions_of(replica_set)
            # Each retry names another pod. Writing that would wake this key, and skip its back-off.
            if any(each["type"] == "ReplicaFailure" for each in known):
                return record(known)
            return record(set_condition(known, failure | {"message": str(error)}, timestamp(now)))

        healthy = record(without_condition(conditions_of(replica_set), "ReplicaFailure"))
        recheck_at = availability.next_change(pods)
        if len(pods) == wanted:
            return Plan(healthy, recheck_at)
        scaling = SlowStartBatch(self._scaling(replica_set, pods, now))
        plan = Plan([scaling, *healthy], recheck_at, on_error=record_failure)
        return self._backoff.paced(replica_set, plan, now, meanwhile=healthy)

    def _scaling(self, owner: Object, pods: list[Object], now: float) -> list[Step]:
        missing = owner["spec"]["replicas"] - len(pods)
        if missing > 0:
            pod = pod_control.pod_from(owner["spec"]["template"], owner)
            return [pod_control.create_pod(pod, owner)] * min(missing, pod_control.MOST_PER_PLAN)
        excess = min(-missing, pod_control.MOST_PER_PLAN)
        is_available = PodAvailability(owner, now).holds
        ranked = pod_control.least_valuable_first(pods, self._relatives(owner), now, is_available)
        return [pod_control.delete_pod(pod, owner) for pod in ranked[:excess]]

    def _relatives(self, replica_set: Object) -> list[Object]:
        """The active pods of all ReplicaSets that belong to the same Deployment."""
        parent = controller_of(replica_set)
        siblings = self._sets.find(by_controller, parent["uid"]) if parent else []
        pods = (pod for each in siblings for pod in self._pods.find(by_controller, uid_of(each)))
        return list(filter(is_active, pods))


class ReplicationController(ReplicaSetController):
    """The same for the older kind, which differs only in that its selector is a plain map."""

    name = "replicationcontroller-controller"
    identity = controller_identity("replication-controller")
    event_source = "replication-controller"
    resource = REPLICATION_CONTROLLERS


def _counted_as(pod: Object) -> tuple[object, ...]:
    """All of a pod that decides whose it is and how it counts. Other changes wake nothing."""
    return labels_of(pod), owners_of(pod), is_terminating(pod), is_finished(pod), ready_since(pod)


def _counts(replica_set: Object, pods: list[Object], availability: PodAvailability) -> Object:
    wanted_labels = labels_of(replica_set["spec"]["template"]).items()
    return {"replicas": len(pods)} | nonzero(
        fullyLabeledReplicas=sum(wanted_labels <= labels_of(pod).items() for pod in pods),
        readyReplicas=sum(ready_since(pod) is not None for pod in pods),
        availableReplicas=sum(map(availability.holds, pods)),
    )
