"""How large each of a Deployment's ReplicaSets should be next.

A rollout moves between two limits. With 10 replicas and the default 25%, there may be at most 13
pods, and at least 8 must be available. `rolling_step` grows the new set up to the first limit, or
else shrinks the old ones down to the second.

A change of `replicas` is a different matter, and is dealt with first, by `resize`. In mid-rollout
it is spread over the sets in proportion, so that scaling up does not hasten a rollout that may be
bad.

Upstream: pkg/controller/deployment/rolling.go, and `scale`, in pkg/controller/deployment/sync.go.
Differs: an old set's pods count against the surge until they are deleted.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kubeling.controllers.deployment.revisions import DESIRED, MAXIMUM, annotated_number, by_age
from kubeling.machinery.objects import Object, count_at, name_of
from kubeling.machinery.percentages import scaled

Sizes = dict[str, int]
"""By the name of the ReplicaSet. One that is left out keeps its size."""


class Bounds(NamedTuple):
    surge: int
    """How many pods there may be above `replicas`."""
    unavailable: int
    """How far the available pods may fall below `replicas`."""


def size_of(workload: Object) -> int:
    return count_at(workload, "spec", "replicas")


def available_in(replica_set: Object) -> int:
    return count_at(replica_set, "status", "availableReplicas")


def is_observed(replica_set: Object) -> bool:
    """Whether the ReplicaSet's status was written for its current spec."""
    observed = count_at(replica_set, "status", "observedGeneration")
    return observed >= count_at(replica_set, "metadata", "generation")


def bounds(deployment: Object) -> Bounds:
    """`maxSurge` and `maxUnavailable` as numbers of pods. Both are zero for `Recreate`."""
    rolling, wanted = deployment["spec"]["strategy"].get("rollingUpdate"), size_of(deployment)
    if rolling is None:
        return Bounds(0, 0)
    surge = scaled(rolling["maxSurge"], wanted, round_up=True)
    unavailable = scaled(rolling["maxUnavailable"], wanted, round_up=False)
    if not surge and not unavailable:  # after rounding; no rollout could take its first step
        unavailable = 1
    return Bounds(surge, min(wanted, unavailable))


def is_being_resized(deployment: Object, sets: Sequence[Object]) -> bool:
    """Whether `replicas` has changed since one of the active sets was last sized."""
    sized_for = (annotated_number(each, DESIRED) for each in sets if size_of(each))
    return any(number not in (None, size_of(deployment)) for number in sized_for)


def rolling_step(deployment: Object, new: Object, old: Sequence[Object]) -> Sizes:
    """Grows the new set as far as the surge allows, or else shrinks the old ones."""
    wanted = size_of(deployment)
    surge, unavailable = bounds(deployment)
    # An old set makes room when its pods are deleted, not when it is told to delete them.
    held = sum(max(size_of(each), each["status"]["replicas"]) for each in old)
    ceiling = wanted + surge - held if all(map(is_observed, old)) else 0
    target = min(wanted, max(size_of(new), ceiling))
    if target != size_of(new):
        return {name_of(new): target}
    if not all(map(is_observed, (new, *old))):  # one that shrank and grew again may count lost pods
        return {}
    needed = wanted - unavailable
    # Pods of the new set that are not yet available may never be, so they buy no room.
    room = sum(map(size_of, old)) + available_in(new) - needed
    sizes = {name_of(each): size_of(each) for each in old}
    for each in old:  # pods that do not serve go first, since that costs nothing
        cut = max(0, min(room, size_of(each) - available_in(each)))
        sizes[name_of(each)] -= cut
        room -= cut
    # A set that has just shrunk still counts pods that it is about to delete.
    spare = sum(min(available_in(each), size_of(each)) for each in (new, *old)) - needed
    room = min(room, spare)
    for name, size in sizes.items():  # then pods that do serve, from the oldest set on
        cut = max(0, min(room, size))
        sizes[name] -= cut
        room -= cut
    return sizes


def resize(deployment: Object, new: Object | None, old: Sequence[Object]) -> Sizes:
    """Follows a change of `replicas` without moving the rollout on."""
    wanted = size_of(deployment)
    sets = [*old, new] if new else list(old)
    active = [each for each in sets if size_of(each)]
    if len(active) <= 1:
        return {name_of(each): wanted for each in active or sets[-1:]}
    if new and size_of(new) == available_in(new) == annotated_number(new, DESIRED) == wanted:
        return {name_of(each): 0 for each in old}
    if "rollingUpdate" not in deployment["spec"]["strategy"]:
        return {}
    return _in_proportion(deployment, active)


def _in_proportion(deployment: Object, active: list[Object]) -> Sizes:
    wanted = size_of(deployment)
    allowed = wanted + bounds(deployment).surge if wanted else 0
    left = allowed - sum(map(size_of, active))
    # Among equals, growth goes to the newest and cuts to the oldest.
    ranked = sorted(sorted(active, key=by_age, reverse=left > 0), key=size_of, reverse=True)
    limit = min if left > 0 else max
    sizes: Sizes = {}
    for each in ranked:
        before = annotated_number(each, MAXIMUM) or deployment["status"].get("replicas") or 1
        share = int(size_of(each) * allowed / before + 0.5) - size_of(each)
        change = limit(share, left) if left else 0
        sizes[name_of(each)] = size_of(each) + change
        left -= change
    largest = name_of(ranked[0])  # it takes what rounding has left over
    sizes[largest] = max(0, sizes[largest] + left)
    return sizes
