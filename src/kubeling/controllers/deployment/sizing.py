"""How large each ReplicaSet should be next. Every function gives sizes by ReplicaSet name."""

from collections.abc import Sequence

from kubeling.controllers.deployment.revisions import DESIRED, MAXIMUM, by_age, noted_number
from kubeling.machinery.objects import Object, count_at, name_of
from kubeling.machinery.percentages import scaled

Sizes = dict[str, int]


def size_of(workload: Object) -> int:
    return count_at(workload, "spec", "replicas")


def available_in(replica_set: Object) -> int:
    return count_at(replica_set, "status", "availableReplicas")


def is_seen(replica_set: Object) -> bool:
    observed = count_at(replica_set, "status", "observedGeneration")
    return observed >= count_at(replica_set, "metadata", "generation")


def bounds(deployment: Object) -> tuple[int, int]:
    """How many pods there may be above the wanted number, and how many below may be available."""
    rolling, wanted = deployment["spec"]["strategy"].get("rollingUpdate"), size_of(deployment)
    if rolling is None:
        return 0, 0
    surge = scaled(rolling["maxSurge"], wanted, round_up=True)
    unavailable = scaled(rolling["maxUnavailable"], wanted, round_up=False)
    # Rounding can make both zero, and then no rollout could take its first step.
    return surge, min(wanted, unavailable if surge or unavailable else 1)


def is_being_resized(deployment: Object, sets: Sequence[Object]) -> bool:
    noted = (noted_number(each, DESIRED) for each in sets if size_of(each))
    return any(number not in (None, size_of(deployment)) for number in noted)


def rolling_step(deployment: Object, new: Object, old: Sequence[Object]) -> Sizes:
    """Grows the new set as far as the surge allows, or else shrinks the old ones."""
    wanted, (surge, unavailable) = size_of(deployment), bounds(deployment)
    # An old set makes room when its pods are deleted, not when it is told to delete them.
    held = sum(max(size_of(each), each["status"]["replicas"]) for each in old)
    ceiling = wanted + surge - held if all(map(is_seen, old)) else 0
    target = min(wanted, max(size_of(new), ceiling))
    if target != size_of(new):
        return {name_of(new): target}
    if not all(map(is_seen, (new, *old))):  # one that shrank and grew again may count lost pods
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
    for name, size in sizes.items():
        cut = max(0, min(spare, room, size))
        sizes[name], spare, room = size - cut, spare - cut, room - cut
    return sizes


def resize(deployment: Object, new: Object | None, old: Sequence[Object]) -> Sizes:
    """Follows a change of `replicas` without moving the rollout on."""
    wanted, sets = size_of(deployment), [*old, new] if new else list(old)
    active = [each for each in sets if size_of(each)]
    if len(active) <= 1:
        return {name_of(each): wanted for each in active or sets[-1:]}
    if new and size_of(new) == available_in(new) == noted_number(new, DESIRED) == wanted:
        return {name_of(each): 0 for each in old}
    if "rollingUpdate" not in deployment["spec"]["strategy"]:
        return {}
    return _in_proportion(deployment, active)


def _in_proportion(deployment: Object, active: list[Object]) -> Sizes:
    wanted = size_of(deployment)
    allowed = wanted + bounds(deployment)[0] if wanted else 0
    left = allowed - sum(map(size_of, active))
    # Among equals, growth goes to the newest and cuts to the oldest.
    ranked = sorted(sorted(active, key=by_age, reverse=left > 0), key=size_of, reverse=True)
    limit = min if left > 0 else max
    sizes: Sizes = {}
    for each in ranked:
        before = noted_number(each, MAXIMUM) or deployment["status"].get("replicas") or 1
        share = int(size_of(each) * allowed / before + 0.5) - size_of(each)
        change = limit(share, left) if left else 0
        sizes[name_of(each)], left = size_of(each) + change, left - change
    sizes[name_of(ranked[0])] = max(0, sizes[name_of(ranked[0])] + left)
    return sizes
