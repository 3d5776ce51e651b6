"""Keeps as many pods as each ReplicaSet asks for."""

from collections.abc import Sequence

from kubeling.client.controller import Controller
from kubeling.client.plan import NOTHING_TO_DO, Plan, Step, Together, Update
from kubeling.client.runner import Runner
from kubeling.controllers.ownership import by_controller, claim, concerned
from kubeling.controllers.pod_steps import create_pod, delete_pod, least_valuable_first, pod_from
from kubeling.model.conditions import conditions_of, set_condition, without_condition
from kubeling.model.errors import ApiError
from kubeling.model.objects import (
    Key,
    Object,
    controller_of,
    is_terminating,
    key_of,
    labels_of,
    uid_of,
)
from kubeling.model.pods import is_active, ready_since
from kubeling.model.resources import PODS, REPLICA_SETS
from kubeling.model.times import timestamp

_MOST_PER_PLAN = 500


class ReplicaSetController(Controller[Key]):
    name = "replicaset-controller"
    resource = REPLICA_SETS

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self._sets = self.watch(self.resource, lambda replica_set: [key_of(replica_set)])
        self._pods = self.watch(PODS, lambda pod: concerned(self._sets, pod))

    def plan(self, key: Key, now: float) -> Plan:
        replica_set = self._sets.get(key)
        if replica_set is None:
            return NOTHING_TO_DO
        children, adoptions = claim(replica_set, self.resource, self._pods)
        if adoptions:
            return Plan(adoptions)
        pods = [pod for pod in children if is_active(pod)]
        missing = 0 if is_terminating(replica_set) else replica_set["spec"]["replicas"] - len(pods)
        status, recheck_at = _status(replica_set, pods, now)

        def record(conditions: Sequence[Object]) -> list[Step]:
            new = status | {"conditions": conditions} if conditions else status
            changed = new != replica_set["status"]
            return [Update(self.resource, replica_set | {"status": new}, "status")] * changed

        def record_failure(error: ApiError) -> list[Step]:
            reason = "FailedCreate" if missing > 0 else "FailedDelete"
            failure = {"type": "ReplicaFailure", "status": "True", "reason": reason}
            known = conditions_of(replica_set)
            # Each retry names another pod. Writing that would wake this key, and skip its back-off.
            if any(each["type"] == "ReplicaFailure" for each in known):
                return record(known)
            return record(set_condition(known, failure | {"message": str(error)}, timestamp(now)))

        healthy = without_condition(conditions_of(replica_set), "ReplicaFailure")
        scaling = [Together(self._scaling(replica_set, pods, missing, now))] if missing else []
        return Plan([*scaling, *record(healthy)], recheck_at, record_failure)

    def _scaling(self, owner: Object, pods: list[Object], missing: int, now: float) -> list[Step]:
        if missing > 0:
            step = create_pod(pod_from(owner["spec"]["template"], owner), owner)
            return [step] * min(missing, _MOST_PER_PLAN)
        surplus = least_valuable_first(pods, self._relatives(owner), now)[:-missing]
        return [delete_pod(pod, owner) for pod in surplus[:_MOST_PER_PLAN]]

    def _relatives(self, replica_set: Object) -> list[Object]:
        parent = controller_of(replica_set)
        siblings = self._sets.find(by_controller, parent["uid"]) if parent else []
        pods = (pod for each in siblings for pod in self._pods.find(by_controller, uid_of(each)))
        return list(filter(is_active, pods))


def _status(replica_set: Object, pods: list[Object], now: float) -> tuple[Object, float | None]:
    """Without its conditions. Also returns when the next pod will have been ready long enough."""
    spec = replica_set["spec"]
    ready = [since for since in map(ready_since, pods) if since is not None]
    wait = spec.get("minReadySeconds", 0)
    pending = [since + wait for since in ready if wait and since + wait > now]
    wanted_labels = labels_of(spec["template"]).items()
    counts = {
        "fullyLabeledReplicas": sum(wanted_labels <= labels_of(pod).items() for pod in pods),
        "readyReplicas": len(ready),
        "availableReplicas": len(ready) - len(pending),
        "observedGeneration": replica_set["metadata"]["generation"],
    }
    status = {"replicas": len(pods)} | {name: count for name, count in counts.items() if count}
    return status, min(pending, default=None)
