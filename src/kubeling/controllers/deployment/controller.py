"""Moves a Deployment's pods from its old ReplicaSets to the one with its current template."""

from collections.abc import Iterator, Sequence
from functools import partial

from kubeling.controllers.deployment import revisions, sizing
from kubeling.controllers.deployment.revisions import DESIRED, MAXIMUM, REVISION
from kubeling.controllers.deployment.rollback import roll_back
from kubeling.controllers.deployment.sizing import Sizes, is_seen, size_of
from kubeling.controllers.deployment.status import (
    CREATE_ERROR,
    deadline_of,
    failed_to_create,
    is_complete,
    status_of,
)
from kubeling.controllers.shared.controller_ref import by_controller, claim, concerned, selects
from kubeling.controllers.shared.replacement_backoff import ReplacementBackoff
from kubeling.machinery.errors import AlreadyExists, ApiError
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    is_terminating,
    key_of,
    name_of,
    namespace_of,
    text_at,
    uid_of,
    with_metadata,
    with_spec,
    with_status,
)
from kubeling.machinery.resources import DEPLOYMENTS, PODS, REPLICA_SETS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Create, Delete, Plan, Step, Update
from kubeling.rules.pods import is_finished


class DeploymentController(Controller[Key]):
    name = "deployment-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._deployments = self.watch(DEPLOYMENTS, lambda deployment: [key_of(deployment)])
        self._sets = self.watch(REPLICA_SETS, lambda child: concerned(self._deployments, child))
        self._pods = manager.informer(PODS)
        self._pods.on_change(self._on_pod_change)
        self._setbacks = ReplacementBackoff(manager, self._deployments)
        self._setbacks.follow(self._sets, _is_current)

    def plan(self, key: Key, now: float) -> Plan:
        deployment = self._deployments.get(key)
        if deployment is None:
            return NOTHING_TO_DO
        sets, adoptions = claim(deployment, DEPLOYMENTS, self._sets)
        if first := adoptions or roll_back(deployment, sets):
            return Plan(first)
        sets.sort(key=revisions.by_age)
        stored = revisions.current_among(sets, deployment)
        old = [each for each in sets if each is not stored]
        new = stored
        if stored is None and self._may_begin(deployment, old):
            new = revisions.new_replica_set(deployment)
            if self._sets.get(key_of(new)):  # the name is taken, by a set with another template
                collisions = deployment["status"].get("collisionCount", 0) + 1
                collided = with_status(deployment, collisionCount=collisions)
                return Plan([Update(DEPLOYMENTS, collided, "status")])
        new = new and revisions.as_latest(new, deployment, old)
        steps: list[Step] = []
        if not is_terminating(deployment):
            sizes = self._sizes(deployment, new, old)
            for before, after in [*([(stored, new)] if new else []), *zip(old, old, strict=True)]:
                steps += _write(deployment, before, after, sizes.get(name_of(after)))
            new = new and _resized(new, deployment, sizes.get(name_of(new)))
        status = status_of(deployment, new, old, now, created=stored is None)
        at_rest = is_complete(deployment, status) or deployment["spec"].get("paused")
        if at_rest and not is_terminating(deployment):
            steps += _prune(deployment, old)
        steps += _record(deployment, status, new)
        on_error = partial(_refused, deployment, new, now) if new and not stored else None
        plan = Plan(steps, deadline_of(deployment, status["conditions"]), on_error)
        return self._setbacks.paced(deployment, plan, now)

    def _may_begin(self, deployment: Object, old: Sequence[Object]) -> bool:
        if deployment["spec"].get("paused") or is_terminating(deployment):
            return False
        if sizing.is_being_resized(deployment, old):
            return False
        return not _recreates(deployment) or self._have_stopped(old)

    def _sizes(self, deployment: Object, new: Object | None, old: Sequence[Object]) -> Sizes:
        sets = [*old, new] if new else old
        if deployment["spec"].get("paused") or sizing.is_being_resized(deployment, sets):
            # Naming every active set renews its note of the Deployment's size.
            unchanged = {name_of(each): size_of(each) for each in sets if size_of(each)}
            sizes = unchanged | sizing.resize(deployment, new, old)
            return {} if self._would_overlap(deployment, sets, sizes) else sizes
        if not _recreates(deployment):
            return sizing.rolling_step(deployment, new, old) if new else {}
        if new and self._have_stopped(old):
            return {name_of(new): size_of(deployment)}
        return {name_of(each): 0 for each in old}

    def _would_overlap(self, deployment: Object, sets: Sequence[Object], sizes: Sizes) -> bool:
        """A pause in mid-rollout brings one set to full size, but not before the others empty."""
        emptied = [each for each in sets if name_of(each) not in sizes]
        if _recreates(deployment):
            return not any(map(size_of, sets)) and not self._have_stopped(emptied)
        is_draining = any(each["status"]["replicas"] or not is_seen(each) for each in emptied)
        return is_draining and not sizing.is_being_resized(deployment, sets)

    def _have_stopped(self, sets: Sequence[Object]) -> bool:
        pods = (pod for each in sets for pod in self._pods.find(by_controller, uid_of(each)))
        idle = all(not size_of(each) and is_seen(each) for each in sets)
        return idle and all(map(is_finished, pods))

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        """Recreating waits for terminating pods, which no ReplicaSet counts."""
        if not old or not (owner := controller_of(old)):
            return
        if new is None or is_finished(new) or controller_of(new) != owner:
            replica_set = self._sets.get((namespace_of(old), owner["name"]))
            for key in concerned(self._deployments, replica_set) if replica_set else ():
                if (deployment := self._deployments.get(key)) and _recreates(deployment):
                    self.queue.add(key)


def _is_current(deployment: Object, replica_set: Object) -> bool:
    return selects(deployment, replica_set) and revisions.has_template(replica_set, deployment)


def _recreates(deployment: Object) -> bool:
    return text_at(deployment, "spec", "strategy", "type") == "Recreate"


def _resized(replica_set: Object, deployment: Object, size: int | None) -> Object:
    if size is None or (size == size_of(replica_set) == 0 and "uid" in replica_set["metadata"]):
        return replica_set
    wanted = size_of(deployment)
    notes = {DESIRED: str(wanted), MAXIMUM: str(wanted + sizing.bounds(deployment)[0])}
    noted = with_metadata(replica_set, annotations=annotations_of(replica_set) | notes)
    return with_spec(noted, replicas=size)


def _write(
    deployment: Object, before: Object | None, after: Object, size: int | None
) -> Iterator[Step]:
    had = size_of(before) if before else 0
    after = _resized(after, deployment, size if before else size or 0)
    if after != before:
        yield Update(REPLICA_SETS, after) if before else Create(REPLICA_SETS, after)
    if (has := size_of(after)) != had:
        message = f"Scaled {'up' if has > had else 'down'} replica set {name_of(after)}"
        yield Event(deployment, "ScalingReplicaSet", f"{message} from {had} to {has}")


def _refused(deployment: Object, new: Object, now: float, error: ApiError) -> list[Step]:
    if isinstance(error, AlreadyExists) or error.has_cause("NamespaceTerminating"):
        return []
    message = f'Failed to create new replica set "{name_of(new)}": {error}'
    status = failed_to_create(deployment, message, now)
    return [
        Event(deployment, CREATE_ERROR, message, warning=True),
        *_record(deployment, status, None),
    ]


def _prune(deployment: Object, old: Sequence[Object]) -> Iterator[Step]:
    history = sorted((s for s in old if not is_terminating(s)), key=revisions.revision_number)
    for each in history[: max(0, len(history) - deployment["spec"]["revisionHistoryLimit"])]:
        if not size_of(each) and not each["status"]["replicas"] and is_seen(each):
            yield Delete(REPLICA_SETS, each)


def _record(deployment: Object, status: Object, new: Object | None) -> Iterator[Step]:
    """The revision goes in with the status, where it does not count as a new generation."""
    recorded = deployment | {"status": status}
    if new:
        notes = annotations_of(deployment) | {REVISION: annotations_of(new)[REVISION]}
        recorded = with_metadata(recorded, annotations=notes)
    if recorded != deployment:
        yield Update(DEPLOYMENTS, recorded, "status")
