"""Plans one DaemonSet: record its template, clear finished pods, fill the nodes, and report.

A pod is up to date if its label names a revision with the current template (`shared/history.py`). A
node wakes every DaemonSet, but only when it comes, goes, or changes its labels or taints. Were each
heartbeat to do so, a large cluster would plan without pause.

Upstream: `syncDaemonSet`, in pkg/controller/daemon/daemon_controller.go.
Differs: one plan creates up to 500 pods, where Kubernetes' creates 250.
"""

from collections.abc import Callable, Iterator

from kubeling.client.identity import controller_identity
from kubeling.controllers.daemon_set.failures import FailedPodBackoff
from kubeling.controllers.daemon_set.placement import (
    CandidateNode,
    candidates_for,
    pinned,
    with_daemon_tolerations,
)
from kubeling.controllers.daemon_set.rollout import Moves, Rollout
from kubeling.controllers.shared.controller_ref import claim, concerned
from kubeling.controllers.shared.history import (
    POD_REVISION,
    RevisionHistory,
    history_of,
    is_current,
    prune,
)
from kubeling.controllers.shared.pod_control import MOST_PER_PLAN, create_pod, delete_pod, pod_from
from kubeling.controllers.shared.replacement_backoff import ReplacementBackoff
from kubeling.controllers.shared.workload_status import PodAvailability, record_status
from kubeling.machinery.conditions import conditions_of
from kubeling.machinery.objects import (
    Key,
    Object,
    annotations_of,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    updated,
    with_metadata,
)
from kubeling.machinery.resources import CONTROLLER_REVISIONS, DAEMON_SETS, NODES, PODS
from kubeling.reconcile.controller import Controller
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import NOTHING_TO_DO, Plan, SlowStartBatch, Step
from kubeling.rules.pods import is_finished, phase_of

_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
_POD_GENERATION = "pod-template-generation"


class DaemonSetController(Controller[Key]):
    name = "daemonset-controller"
    identity = controller_identity("daemon-set-controller")

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self._sets = self.watch(DAEMON_SETS, lambda daemon_set: [key_of(daemon_set)])
        self._pods = self.watch(PODS, lambda pod: concerned(self._sets, pod))
        self._revisions = self.watch(CONTROLLER_REVISIONS, lambda r: concerned(self._sets, r))
        self._failures = FailedPodBackoff(manager)
        self._backoff = ReplacementBackoff(manager, self._sets)
        self._backoff.follow_pods(refusals=False)  # those hold up only the node that refuses
        self._backoff.follow(self._revisions, is_current)
        self._nodes = manager.informer(NODES)
        self._nodes.on_change(self._on_node_change)

    def plan(self, key: Key, now: float) -> Plan:
        daemon_set = self._sets.get(key)
        if daemon_set is None or is_terminating(daemon_set):
            return NOTHING_TO_DO
        pods, adoptions = claim(daemon_set, DAEMON_SETS, self._pods)
        history = history_of(daemon_set, DAEMON_SETS, self._revisions, POD_REVISION)
        if adoptions or history.steps:
            return self._backoff.paced(daemon_set, Plan(adoptions or history.steps), now)
        candidates = candidates_for(daemon_set, self._nodes.all(), pods)
        availability = PodAvailability(daemon_set, now)
        rollout = Rollout(daemon_set, candidates, _up_to_date(daemon_set, history), availability)
        removals, held_until = self._remove_finished(daemon_set, candidates, now)
        collisions = daemon_set["status"].get("collisionCount")
        counts = updated(rollout.counts(), collisionCount=collisions)
        record = record_status(DAEMON_SETS, daemon_set, counts, conditions_of(daemon_set))
        steps = [
            *removals,
            *_carry_out(rollout.next_moves(), daemon_set, history),
            *record,
            *_prune(daemon_set, pods, history),
        ]
        deadlines = filter(None, [availability.next_change(pods), *held_until])
        plan = Plan(steps, min(deadlines, default=None), lambda _: record)
        return self._backoff.paced(daemon_set, plan, now, record)

    def _remove_finished(
        self, daemon_set: Object, candidates: list[CandidateNode], now: float
    ) -> tuple[list[Step], list[float]]:
        """The steps that delete finished pods, and the times until which others are held back."""
        steps: list[Step] = []
        held_until = []
        for candidate in candidates:
            for pod in filter(is_finished, candidate.pods) if candidate.allowed else ():
                due = self._failures.held_until(daemon_set, candidate.node)
                if phase_of(pod) == "Failed" and due > now:
                    held_until.append(due)
                else:
                    found = _found_finished(daemon_set, pod, candidate.node)
                    steps += [found, delete_pod(pod, daemon_set)]
        return steps, held_until

    def _on_node_change(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or _placing_facts(old) != _placing_facts(new):
            self.queue.add_all(sorted(map(key_of, self._sets.all())))


def _placing_facts(node: Object) -> tuple[object, object]:
    return labels_of(node), node["spec"].get("taints")


def _hash_of(revision: Object) -> str:
    return labels_of(revision).get(POD_REVISION) or name_of(revision)


def _up_to_date(daemon_set: Object, history: RevisionHistory) -> Callable[[Object], bool]:
    """Returns the test of whether a pod has the current template.

    The template's generation decides only if the pod's revision is lost, since a DaemonSet that is
    deleted and made again counts from 1 too.
    """
    by_hash = {_hash_of(each): False for each in history.older}
    by_hash |= {_hash_of(each): True for each in history.up_to_date()}
    generation = annotations_of(daemon_set).get(_TEMPLATE_GENERATION, "")

    def is_updated(pod: Object) -> bool:
        labels = labels_of(pod)
        return by_hash.get(labels.get(POD_REVISION, ""), labels.get(_POD_GENERATION) == generation)

    return is_updated


def _carry_out(moves: Moves, daemon_set: Object, history: RevisionHistory) -> Iterator[Step]:
    if moves.delete:
        yield SlowStartBatch([delete_pod(pod, daemon_set) for pod in moves.delete[:MOST_PER_PLAN]])
    if moves.create_on:
        template = daemon_set["spec"]["template"]
        generation = annotations_of(daemon_set).get(_TEMPLATE_GENERATION)
        marks = {POD_REVISION: _hash_of(history.latest), _POD_GENERATION: generation}
        template = with_metadata(template, labels=updated(labels_of(template), marks))
        pod = pod_from(template | {"spec": with_daemon_tolerations(template["spec"])}, daemon_set)
        nodes = moves.create_on[:MOST_PER_PLAN]
        yield SlowStartBatch([create_pod(pinned(pod, node), daemon_set) for node in nodes])


def _found_finished(daemon_set: Object, pod: Object, node: str) -> Event:
    phase, failed = phase_of(pod), phase_of(pod) == "Failed"
    message = (
        f"Found {phase.lower()} daemon pod {'/'.join(key_of(pod))} on node {node}, "
        f"will try to {'kill' if failed else 'delete'} it"
    )
    return Event(daemon_set, f"{phase}DaemonPod", message, warning=failed)


def _prune(daemon_set: Object, pods: list[Object], history: RevisionHistory) -> Iterator[Step]:
    excess = len(history.older) - daemon_set["spec"]["revisionHistoryLimit"]
    hashes = {labels_of(pod).get(POD_REVISION) for pod in pods}
    in_use = {name_of(each) for each in history.older if _hash_of(each) in hashes}
    return prune(history.older, excess, in_use)
