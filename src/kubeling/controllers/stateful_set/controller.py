"""Plans one StatefulSet: its revision, its claims' owners, its pods, and then its status.

The owners of the claims come before the pods. A claim that is to go with its pod must name that pod
before the pod is deleted, or nothing would be left to collect it.

Upstream: `UpdateStatefulSet`, in pkg/controller/statefulset/stateful_set_control.go.
Differs: before it changes a claim's owners, it asks the server whether the set is unchanged.
"""

from collections.abc import Iterator

from kubeling.controllers.shared.controller_ref import claim, concerned
from kubeling.controllers.shared.history import (
    POD_REVISION,
    RevisionHistory,
    history_of,
    is_current,
    prune,
)
from kubeling.controllers.shared.replacement_backoff import ReplacementBackoff
from kubeling.controllers.shared.workload_status import PodAvailability, record_status
from kubeling.controllers.stateful_set import identity
from kubeling.controllers.stateful_set.claims import Claims, by_claim_stem
from kubeling.controllers.stateful_set.members import Members
from kubeling.machinery import resources as r
from kubeling.machinery.conditions import conditions_of
from kubeling.machinery.objects import (
    Key,
    Object,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
    text_at,
    uid_of,
    with_metadata,
)
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Confirm, Plan, SlowStartBatch, Step, Update

_HASH_LABEL = "controller.kubernetes.io/hash"


class StatefulSetController(Controller[Key]):
    name = "statefulset-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._sets = self.watch(r.STATEFUL_SETS, lambda stateful_set: [key_of(stateful_set)])
        self._pods = self.watch(r.PODS, self._concerned_by_pod)
        self._revisions = self.watch(r.CONTROLLER_REVISIONS, lambda rev: concerned(self._sets, rev))
        self._claims = self.watch(r.PERSISTENT_VOLUME_CLAIMS, self._concerned_by_claim)
        self._claims.on_change(self._note_lost_claim)
        self._backoff = ReplacementBackoff(manager, self._sets)
        self._backoff.follow_pods()
        self._backoff.follow(self._revisions, is_current)

    def plan(self, key: Key, now: float) -> Plan:
        stateful_set = self._sets.get(key)
        if stateful_set is None:
            return NOTHING_TO_DO
        pods, adoptions = claim(
            stateful_set,
            r.STATEFUL_SETS,
            self._pods,
            belongs=lambda pod: identity.stem_of(pod) == key[1],
        )
        history = history_of(stateful_set, r.STATEFUL_SETS, self._revisions, _HASH_LABEL)
        if adoptions or history.steps:
            return self._backoff.paced(stateful_set, Plan(adoptions or history.steps), now)
        claims = Claims(stateful_set, self._claims)
        availability = PodAvailability(stateful_set, now)
        members = Members(stateful_set, pods, history, claims, availability)
        conditions = conditions_of(stateful_set)
        record = record_status(r.STATEFUL_SETS, stateful_set, members.status(), conditions)
        if is_terminating(stateful_set):
            return Plan(record)
        steps = _retention(stateful_set, pods, claims, members.may_scale_down())
        if changes := members.next_steps():
            steps.append(SlowStartBatch(changes))
        steps += record
        steps += _restore_labels(stateful_set, pods)
        steps += _prune(stateful_set, pods, history)
        plan = Plan(steps, availability.next_change(pods), lambda _: record)
        return self._backoff.paced(stateful_set, plan, now, record)

    def _concerned_by_pod(self, pod: Object) -> list[Key]:
        """A set also waits for a pod that is not its own, if that holds one of its names."""
        if not self._sets.all():
            return []
        by_name = namespace_of(pod), identity.stem_of(pod)
        keys = concerned(self._sets, pod)
        return [*keys, by_name] if self._sets.get(by_name) else keys

    def _concerned_by_claim(self, volume_claim: Object) -> Iterator[Key]:
        stem = namespace_of(volume_claim), identity.stem_of(volume_claim)
        return map(key_of, self._sets.find(by_claim_stem, stem))

    def _note_lost_claim(self, old: Object | None, new: Object | None) -> None:
        """A claim whose template names an owner that is gone is collected as soon as it is made."""
        for key in self._concerned_by_claim(old) if old and not new else ():
            stateful_set = self._sets.get(key)
            templates = identity.claim_templates(stateful_set) if stateful_set else {}
            if stateful_set and any(map(owners_of, templates.values())):
                self._backoff.note(stateful_set, "its claims are deleted as they are made")


def _retention(
    stateful_set: Object, pods: list[Object], claims: Claims, may_scale_down: bool
) -> list[Step]:
    def unchanged(found: list[Object]) -> bool:
        return [_version(each) for each in found] == [_version(stateful_set)]

    steps: list[Step] = [
        step for pod in pods for step in claims.apply_retention(pod, may_scale_down=may_scale_down)
    ]
    if any(isinstance(step, Update) for step in steps):
        # An owner given by an outdated policy, or to a set that is gone, would cost the data.
        namespace, name = key_of(stateful_set)
        steps.insert(0, Confirm(r.STATEFUL_SETS, namespace, unchanged, name))
    return steps


def _version(stateful_set: Object) -> tuple[str, int]:
    return uid_of(stateful_set), stateful_set["metadata"]["generation"]


def _restore_labels(stateful_set: Object, pods: list[Object]) -> Iterator[Step]:
    for pod in pods:
        labels = labels_of(pod) | identity.identity_labels(stateful_set, identity.ordinal_of(pod))
        if labels != labels_of(pod) and not is_terminating(pod):
            yield Update(r.PODS, with_metadata(pod, labels=labels))


def _prune(stateful_set: Object, pods: list[Object], history: RevisionHistory) -> Iterator[Step]:
    """Revisions that are in use do not count against the limit."""
    in_use = {labels_of(pod).get(POD_REVISION, "") for pod in pods}
    in_use.add(text_at(stateful_set, "status", "currentRevision"))
    unused = sum(name_of(each) not in in_use for each in history.older)
    limit = stateful_set["spec"]["revisionHistoryLimit"]
    return prune(history.older, unused - limit if limit >= 0 else 0, in_use)
