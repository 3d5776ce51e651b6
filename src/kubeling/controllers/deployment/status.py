"""A Deployment's counts, and its three conditions.

- `Available`: enough pods are available, by `maxUnavailable`.
- `Progressing`: the rollout has finished, or has moved within `progressDeadlineSeconds`. When it
  turns false `kubectl rollout status` fails, but the controller keeps trying and rolls nothing
  back.
- `ReplicaFailure`: copied from a ReplicaSet that cannot create or delete its pods.

The deadline is counted from the condition's `lastUpdateTime`, so it survives a restart. That is why
a condition must not be rewritten unless there is news.

Upstream: `calculateStatus`, in pkg/controller/deployment/sync.go, and
pkg/controller/deployment/progress.go.
"""

from collections.abc import Sequence

from kubeling.controllers.deployment.sizing import bounds, size_of
from kubeling.machinery.conditions import (
    conditions_of,
    find_condition,
    set_condition,
    without_condition,
)
from kubeling.machinery.objects import EMPTY, Object, count_at, dig, name_of, updated
from kubeling.machinery.times import parse_timestamp, timestamp

CREATE_ERROR = "ReplicaSetCreateError"

_NO_DEADLINE = 2**31 - 1
_COMPLETE = "NewReplicaSetAvailable"
_TIMED_OUT = "ProgressDeadlineExceeded"
_PAUSED = "DeploymentPaused"


def status_of(
    deployment: Object, new: Object | None, old: Sequence[Object], now: float, *, created: bool
) -> Object:
    """The whole status. `created` says that this very plan creates the new ReplicaSet."""
    sets = [*old, new] if new else list(old)
    status = _counts(deployment, new, sets)
    needed = size_of(deployment) - bounds(deployment).unavailable
    enough = status.get("availableReplicas", 0) >= needed
    reason = "MinimumReplicasAvailable" if enough else "MinimumReplicasUnavailable"
    message = f"Deployment {'has' if enough else 'does not have'} minimum availability."
    conditions = _set(conditions_of(deployment), "Available", str(enough), reason, message, now)
    if deployment["spec"]["progressDeadlineSeconds"] == _NO_DEADLINE:
        conditions = without_condition(conditions, "Progressing")
    elif created and new:
        message = f'Created new replica set "{name_of(new)}"'
        conditions = _set(conditions, "Progressing", "True", "NewReplicaSetCreated", message, now)
    else:
        conditions = _progress(deployment, status, conditions, new, now)
    failures = (find_condition(conditions_of(each), "ReplicaFailure") for each in reversed(sets))
    if failure := next(filter(None, failures), None):
        reason, message = failure.get("reason", ""), failure.get("message", "")
        conditions = _set(conditions, "ReplicaFailure", "True", reason, message, now)
    else:
        conditions = without_condition(conditions, "ReplicaFailure")
    return status | {"conditions": conditions}


def failed_to_create(deployment: Object, message: str, now: float) -> Object:
    """The Deployment's status once its new ReplicaSet has been refused."""
    status: Object = deployment["status"]
    if deployment["spec"]["progressDeadlineSeconds"] == _NO_DEADLINE:
        return status
    conditions = _set(conditions_of(deployment), "Progressing", "False", CREATE_ERROR, message, now)
    return status | {"conditions": conditions}


def is_complete(deployment: Object, status: Object) -> bool:
    """Whether all wanted pods are updated and available, and no old one is counted."""
    counts = (status.get(name, 0) for name in ("replicas", "updatedReplicas", "availableReplicas"))
    return all(count == size_of(deployment) for count in counts)


def deadline_of(deployment: Object, conditions: Sequence[Object]) -> float | None:
    """When the rollout will count as stuck, unless it moves on before."""
    progress = find_condition(conditions, "Progressing") or EMPTY
    is_at_rest = progress.get("reason") in (_COMPLETE, _TIMED_OUT, _PAUSED)
    if is_at_rest or not progress.get("lastUpdateTime"):
        return None
    seconds = count_at(deployment, "spec", "progressDeadlineSeconds")
    return parse_timestamp(progress["lastUpdateTime"]) + seconds + 1


def _counts(deployment: Object, new: Object | None, sets: Sequence[Object]) -> Object:
    names = ("replicas", "readyReplicas", "availableReplicas")
    counts = {name: sum(each["status"].get(name, 0) for each in sets) for name in names}
    counts |= {
        "observedGeneration": deployment["metadata"]["generation"],
        "updatedReplicas": new["status"]["replicas"] if new else 0,
        "unavailableReplicas": max(0, sum(map(size_of, sets)) - counts["availableReplicas"]),
    }
    status = {name: count for name, count in counts.items() if count}
    return updated(status, collisionCount=deployment["status"].get("collisionCount"))


def _progress(
    deployment: Object, status: Object, conditions: list[Object], new: Object | None, now: float
) -> list[Object]:
    """The conditions, with `Progressing` brought up to date."""

    def say(state: str, reason: str, message: str, *, again: bool = False) -> list[Object]:
        return _set(conditions, "Progressing", state, reason, message, now, again=again)

    last = dig(find_condition(conditions, "Progressing"), "reason")
    subject = f'ReplicaSet "{name_of(new)}"' if new else f'Deployment "{name_of(deployment)}"'
    if deployment["spec"].get("paused"):
        return conditions if last == _TIMED_OUT else say("Unknown", _PAUSED, "Deployment is paused")
    if last == _PAUSED:
        return say("Unknown", "DeploymentResumed", "Deployment is resumed")
    if last == _COMPLETE and status.get("replicas") == status.get("updatedReplicas"):
        return conditions  # a change of size is no rollout
    if is_complete(deployment, status):
        return say("True", _COMPLETE, f"{subject} has successfully progressed.")
    if _has_advanced(deployment["status"], status):
        return say("True", "ReplicaSetUpdated", f"{subject} is progressing.", again=True)
    if last in (None, CREATE_ERROR) and new:
        return say("True", "FoundNewReplicaSet", f'Found new replica set "{name_of(new)}"')
    if (deadline := deadline_of(deployment, conditions)) and now >= deadline:
        return say("False", _TIMED_OUT, f"{subject} has timed out progressing.")
    return conditions


def _has_advanced(before: Object, after: Object) -> bool:
    def outdated(status: Object) -> int:
        return count_at(status, "replicas") - count_at(status, "updatedReplicas")

    rising = ("updatedReplicas", "readyReplicas", "availableReplicas")
    grown = any(after.get(name, 0) > before.get(name, 0) for name in rising)
    return grown or outdated(after) < outdated(before)


def _set(
    conditions: Sequence[Object],
    type_: str,
    status: str,
    reason: str,
    message: str,
    now: float,
    *,
    again: bool = False,
) -> list[Object]:
    """Sets a condition and moves it to the end of the list.

    If it already has this status and reason nothing changes, unless `again` asks for a new time.
    """
    old = find_condition(conditions, type_) or EMPTY
    if not again and (old.get("status"), old.get("reason")) == (status, reason):
        return list(conditions)
    new = {"type": type_, "status": status, "reason": reason, "message": message}
    new["lastUpdateTime"] = timestamp(now)
    changed = set_condition([old] if old else [], new, timestamp(now))
    return without_condition(conditions, type_) + changed
