"""Keeps as many pods as each ReplicaSet or ReplicationController asks for."""

from collections.abc import Sequence

from kubeling.controllers.shared.controller_ref import (
    CLAIM_INDEXES,
    by_controller,
    claim,
    concerned,
)
from kubeling.controllers.shared.pod_control import (
    MOST_PER_PLAN,
    create_pod,
    delete_pod,
    least_valuable_first,
    pod_from,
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
    name = "replicaset-controller"
    resource = REPLICA_SETS

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._sets = self.watch(self.resource, lambda replica_set: [key_of(replica_set)])
        self._pods = manager.informer(PODS)
        self._pods.on_change(self._on_pod)
        self._pods.expect(*CLAIM_INDEXES)
        self._setbacks = ReplacementBackoff(manager, self._sets)
        self._setbacks.follow_pods()

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if not (old and new and _counted_as(old) == _counted_as(new)):
            for pod in filter(None, (old, new)):
                for key in concerned(self._sets, pod):
                    self.queue.add(key)

    def plan(self, key: Key, now: float) -> Plan:
        replica_set = self._sets.get(key)
        if replica_set is None:
            return NOTHING_TO_DO
        # A finished pod fills no place, and once adopted it would be deleted with the set.
        children, adoptions = claim(replica_set, self.resource, self._pods, adoptable=is_active)
        if adoptions:
            return Plan(adoptions)
        pods = [pod for pod in children if is_active(pod)]
        missing = 0 if is_terminating(replica_set) else replica_set["spec"]["replicas"] - len(pods)
        availability = PodAvailability(replica_set, now)
        status = _counts(replica_set, pods, availability)

        def record(conditions: Sequence[Object]) -> list[Step]:
            return record_status(self.resource, replica_set, status, conditions)

        def record_failure(error: ApiError) -> list[Step]:
            reason = "FailedCreate" if missing > 0 else "FailedDelete"
            failure = {"type": "ReplicaFailure", "status": "True", "reason": reason}
            known = conditions_of(replica_set)
            # Each retry names another pod. Writing that would wake this key, and skip its back-off.
            if any(each["type"] == "ReplicaFailure" for each in known):
                return record(known)
            return record(set_condition(known, failure | {"message": str(error)}, timestamp(now)))

        healthy = record(without_condition(conditions_of(replica_set), "ReplicaFailure"))
        scaling = (
            [SlowStartBatch(self._scaling(replica_set, pods, missing, now))] if missing else []
        )
        on_error = record_failure if missing else None
        plan = Plan([*scaling, *healthy], availability.next_change(pods), on_error)
        return self._setbacks.paced(replica_set, plan, now, healthy)

    def _scaling(self, owner: Object, pods: list[Object], missing: int, now: float) -> list[Step]:
        if missing > 0:
            step = create_pod(pod_from(owner["spec"]["template"], owner), owner)
            return [step] * min(missing, MOST_PER_PLAN)
        is_available = PodAvailability(owner, now).holds
        surplus = least_valuable_first(pods, self._relatives(owner), now, is_available)[:-missing]
        return [delete_pod(pod, owner) for pod in surplus[:MOST_PER_PLAN]]

    def _relatives(self, replica_set: Object) -> list[Object]:
        parent = controller_of(replica_set)
        siblings = self._sets.find(by_controller, parent["uid"]) if parent else []
        pods = (pod for each in siblings for pod in self._pods.find(by_controller, uid_of(each)))
        return list(filter(is_active, pods))


class ReplicationController(ReplicaSetController):
    name = "replicationcontroller-controller"
    event_source = "replication-controller"
    resource = REPLICATION_CONTROLLERS


def _counted_as(pod: Object) -> tuple[object, ...]:
    """All of a pod that decides whose it is, and what it adds to the counts."""
    return labels_of(pod), owners_of(pod), is_terminating(pod), is_finished(pod), ready_since(pod)


def _counts(replica_set: Object, pods: list[Object], availability: PodAvailability) -> Object:
    wanted_labels = labels_of(replica_set["spec"]["template"]).items()
    return {"replicas": len(pods)} | nonzero(
        fullyLabeledReplicas=sum(wanted_labels <= labels_of(pod).items() for pod in pods),
        readyReplicas=sum(ready_since(pod) is not None for pod in pods),
        availableReplicas=sum(map(availability.holds, pods)),
    )
