"""Keeps one pod, with its own name and storage, for each ordinal of a StatefulSet."""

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
from kubeling.controllers.stateful_set.claims import Claims, by_claim_stem
from kubeling.controllers.stateful_set.identity import (
    claim_templates,
    identity_labels,
    ordinal_of,
    stem_of,
)
from kubeling.controllers.stateful_set.members import Members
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
from kubeling.machinery.resources import (
    CONTROLLER_REVISIONS,
    PERSISTENT_VOLUME_CLAIMS,
    PODS,
    STATEFUL_SETS,
)
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Confirm, Plan, SlowStartBatch, Step, Update

_HASH_LABEL = "controller.kubernetes.io/hash"


class StatefulSetController(Controller[Key]):
    name = "statefulset-controller"

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._sets = self.watch(STATEFUL_SETS, lambda stateful_set: [key_of(stateful_set)])
        self._pods = self.watch(PODS, self._concerned_by_pod)
        self._revisions = self.watch(CONTROLLER_REVISIONS, lambda r: concerned(self._sets, r))
        self._claims = self.watch(PERSISTENT_VOLUME_CLAIMS, self._concerned_by_claim)
        self._claims.on_change(self._note_lost_claim)
        self._setbacks = ReplacementBackoff(manager, self._sets)
        self._setbacks.follow_pods()
        self._setbacks.follow(self._revisions, is_current)

    def plan(self, key: Key, now: float) -> Plan:
        stateful_set = self._sets.get(key)
        if stateful_set is None:
            return NOTHING_TO_DO
        pods, adoptions = claim(
            stateful_set, STATEFUL_SETS, self._pods, belongs=lambda pod: stem_of(pod) == key[1]
        )
        history = history_of(stateful_set, STATEFUL_SETS, self._revisions, _HASH_LABEL)
        if adoptions or history.steps:
            return self._setbacks.paced(stateful_set, Plan(adoptions or history.steps), now)
        claims, availability = (
            Claims(stateful_set, self._claims),
            PodAvailability(stateful_set, now),
        )
        members = Members(stateful_set, pods, history, claims, availability)
        conditions = conditions_of(stateful_set)
        record = record_status(STATEFUL_SETS, stateful_set, members.status(), conditions)
        if is_terminating(stateful_set):
            return Plan(record)
        steps = [
            *_retention(stateful_set, pods, claims, members.may_scale_down()),
            *([SlowStartBatch(changes)] if (changes := members.next_steps()) else ()),
            *record,
            *_restore_labels(stateful_set, pods),
            *_prune(stateful_set, pods, history),
        ]
        plan = Plan(steps, availability.next_change(pods), lambda _: record)
        return self._setbacks.paced(stateful_set, plan, now, record)

    def _concerned_by_pod(self, pod: Object) -> list[Key]:
        """A set also waits for a pod that is not its own, if that holds one of its names."""
        if not self._sets.all():
            return []
        namesake = namespace_of(pod), stem_of(pod)
        return [*concerned(self._sets, pod), *([namesake] if self._sets.get(namesake) else ())]

    def _concerned_by_claim(self, volume_claim: Object) -> Iterator[Key]:
        stem = namespace_of(volume_claim), stem_of(volume_claim)
        return map(key_of, self._sets.find(by_claim_stem, stem))

    def _note_lost_claim(self, old: Object | None, new: Object | None) -> None:
        """One that its template gives an owner is collected at once, if that owner is gone."""
        for key in self._concerned_by_claim(old) if old and not new else ():
            stateful_set = self._sets.get(key)
            if stateful_set and any(map(owners_of, claim_templates(stateful_set).values())):
                self._setbacks.note(stateful_set, "its claims are deleted as they are made")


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
        steps.insert(0, Confirm(STATEFUL_SETS, namespace, unchanged, name))
    return steps


def _version(stateful_set: Object) -> tuple[str, int]:
    return uid_of(stateful_set), stateful_set["metadata"]["generation"]


def _restore_labels(stateful_set: Object, pods: list[Object]) -> Iterator[Step]:
    for pod in pods:
        labels = labels_of(pod) | identity_labels(stateful_set, ordinal_of(pod))
        if labels != labels_of(pod) and not is_terminating(pod):
            yield Update(PODS, with_metadata(pod, labels=labels))


def _prune(stateful_set: Object, pods: list[Object], history: RevisionHistory) -> Iterator[Step]:
    """Revisions that are in use do not count against the limit."""
    in_use = {labels_of(pod).get(POD_REVISION, "") for pod in pods}
    in_use.add(text_at(stateful_set, "status", "currentRevision"))
    unused = sum(name_of(each) not in in_use for each in history.older)
    limit = stateful_set["spec"]["revisionHistoryLimit"]
    return prune(history.older, unused - limit if limit >= 0 else 0, in_use)
