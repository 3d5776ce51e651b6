"""Plans a Deployment's next step: find the new ReplicaSet, size all of them, and report.

The *new* ReplicaSet is the one that has the Deployment's template, however long ago it was made.
All others are *old*. The package's docstring shows a whole rollout.

`Recreate` must not let two versions run at once. A ReplicaSet's status leaves out terminating pods,
which may still be running, so for that strategy the controller looks at the pods themselves.

Upstream: `syncDeployment`, in pkg/controller/deployment/deployment_controller.go.
Differs: a Deployment that is paused in mid-rollout also waits for its old pods to go.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from kubeling.controllers.deployment import revisions, sizing
from kubeling.controllers.deployment.revisions import DESIRED, MAXIMUM, REVISION
from kubeling.controllers.deployment.rollback import roll_back
from kubeling.controllers.deployment.sizing import Sizes, is_observed, size_of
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
    """Its keys are those of Deployments. A change to a ReplicaSet wakes its Deployment."""

    name = "deployment-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._deployments = self.watch(DEPLOYMENTS, lambda deployment: [key_of(deployment)])
        self._sets = self.watch(REPLICA_SETS, lambda child: concerned(self._deployments, child))
        self._pods = manager.informer(PODS)
        self._pods.on_change(self._on_pod_change)
        self._backoff = ReplacementBackoff(manager, self._deployments)
        self._backoff.follow(self._sets, _is_current)

    def plan(self, key: Key, now: float) -> Plan:
        deployment = self._deployments.get(key)
        if deployment is None:
            return NOTHING_TO_DO
        sets, adoptions = claim(deployment, DEPLOYMENTS, self._sets)
        if first := adoptions or roll_back(deployment, sets):
            return Plan(first)  # these change the objects that all else is decided from

        # Find the ReplicaSet that has the template, or draft it.
        sets.sort(key=revisions.by_age)
        new = stored = revisions.current_among(sets, deployment)
        old = [each for each in sets if each is not stored]
        if stored is None and self._may_begin(deployment, old):
            new = revisions.new_replica_set(deployment)
            if self._sets.get(key_of(new)):  # a set with another template has the same hash
                collisions = deployment["status"].get("collisionCount", 0) + 1
                collided = with_status(deployment, collisionCount=collisions)
                return Plan([Update(DEPLOYMENTS, collided, "status")])
        if new:
            new = revisions.as_latest(new, deployment, old)

        # Move every ReplicaSet one step on.
        steps: list[Step] = []
        if not is_terminating(deployment):
            sizes = self._sizes(deployment, new, old)
            if new:
                new = _resized(new, deployment, sizes.get(name_of(new), None if stored else 0))
                steps += _write(deployment, stored, new)
            for each in old:
                resized = _resized(each, deployment, sizes.get(name_of(each)))
                steps += _write(deployment, each, resized)

        # Trim the history, and say how things stand.
        status = status_of(deployment, new, old, now, created=stored is None)
        at_rest = is_complete(deployment, status) or deployment["spec"].get("paused")
        if at_rest and not is_terminating(deployment):
            steps += _prune(deployment, old)
        steps += _record(deployment, status, new)
        on_error = partial(_refused, deployment, new, now) if new and not stored else None
        plan = Plan(steps, deadline_of(deployment, status["conditions"]), on_error)
        return self._backoff.paced(deployment, plan, now)

    def _may_begin(self, deployment: Object, old: Sequence[Object]) -> bool:
        """Whether the new ReplicaSet may be created now."""
        if deployment["spec"].get("paused") or is_terminating(deployment):
            return False
        if sizing.is_being_resized(deployment, old):
            return False
        return not _recreates(deployment) or self._have_stopped(old)

    def _sizes(self, deployment: Object, new: Object | None, old: Sequence[Object]) -> Sizes:
        """The next size of each ReplicaSet. Scaling comes first, and holds up a rollout."""
        sets = [*old, new] if new else old
        if deployment["spec"].get("paused") or sizing.is_being_resized(deployment, sets):
            # Naming every active set renews its annotation with the Deployment's size.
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
        is_draining = any(each["status"]["replicas"] or not is_observed(each) for each in emptied)
        return is_draining and not sizing.is_being_resized(deployment, sets)

    def _have_stopped(self, sets: Sequence[Object]) -> bool:
        """Whether no pod of these sets runs or is about to be made."""
        pods = (pod for each in sets for pod in self._pods.find(by_controller, uid_of(each)))
        idle = all(not size_of(each) and is_observed(each) for each in sets)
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
    """The ReplicaSet at this size, annotated with the size of the Deployment. None keeps it."""
    if size is None or (size == size_of(replica_set) == 0 and "uid" in replica_set["metadata"]):
        return replica_set
    wanted = size_of(deployment)
    annotations = {DESIRED: str(wanted), MAXIMUM: str(wanted + sizing.bounds(deployment).surge)}
    annotated = with_metadata(replica_set, annotations=annotations_of(replica_set) | annotations)
    return with_spec(annotated, replicas=size)


def _write(deployment: Object, before: Object | None, after: Object) -> Iterator[Step]:
    """Stores a ReplicaSet if it has changed. `before` is None for one that is to be created."""
    had = size_of(before) if before else 0
    if after != before:
        yield Update(REPLICA_SETS, after) if before else Create(REPLICA_SETS, after)
    if (has := size_of(after)) != had:
        message = f"Scaled {'up' if has > had else 'down'} replica set {name_of(after)}"
        yield Event(deployment, "ScalingReplicaSet", f"{message} from {had} to {has}")


def _refused(deployment: Object, new: Object, now: float, error: ApiError) -> list[Step]:
    """Tells the user that the new ReplicaSet could not be created, as when a quota is full."""
    if isinstance(error, AlreadyExists) or error.has_cause("NamespaceTerminating"):
        return []
    message = f'Failed to create new replica set "{name_of(new)}": {error}'
    status = failed_to_create(deployment, message, now)
    return [
        Event(deployment, CREATE_ERROR, message, warning=True),
        *_record(deployment, status, None),
    ]


def _prune(deployment: Object, old: Sequence[Object]) -> Iterator[Step]:
    """Deletes the empty ReplicaSets beyond `revisionHistoryLimit`, lowest revision first."""
    history = sorted((s for s in old if not is_terminating(s)), key=revisions.revision_number)
    excess = max(0, len(history) - deployment["spec"]["revisionHistoryLimit"])
    for each in history[:excess]:
        if not size_of(each) and not each["status"]["replicas"] and is_observed(each):
            yield Delete(REPLICA_SETS, each)


def _record(deployment: Object, status: Object, new: Object | None) -> Iterator[Step]:
    """The revision goes in with the status, where it does not count as a new generation."""
    recorded = deployment | {"status": status}
    if new:
        annotations = annotations_of(deployment) | {REVISION: annotations_of(new)[REVISION]}
        recorded = with_metadata(recorded, annotations=annotations)
    if recorded != deployment:
        yield Update(DEPLOYMENTS, recorded, "status")
