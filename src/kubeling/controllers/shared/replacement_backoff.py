"""Slows a workload whose children cannot last, such as pods that their node refuses.

Every write of such a loop succeeds, so the queue's back-off never applies. Kubernetes is held only
by its clients' rate limits; here the loop would take the whole process, and never let it settle.
A child that a person deletes is no setback, however often that happens.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kubeling.client.informer import Informer
from kubeling.clock.backoff import backoff_seconds
from kubeling.controllers.shared.controller_ref import selects
from kubeling.machinery.objects import Object, controller_of, is_terminating, namespace_of, uid_of
from kubeling.machinery.resources import NODES, PODS
from kubeling.reconcile.events import Event
from kubeling.reconcile.manager import Manager
from kubeling.reconcile.plan import Create, Plan, Remember, SlowStartBatch, Step
from kubeling.rules.pods import is_finished, node_of, phase_of
from kubeling.rules.taints import evicting_taints, patience

_FREE_ROUNDS = 10
_LONGEST_DELAY = 30
_FORGIVEN_AFTER = 2 * _LONGEST_DELAY
_MESSAGE = "Back-off creating replacements: {}"


class _Record(NamedTuple):
    at: float
    cause: str
    rounds: int = 0
    """Of replacements, each of which followed a setback."""
    answered: bool = False

    @property
    def due(self) -> float:
        if self.rounds < _FREE_ROUNDS:
            return self.at
        return self.at + backoff_seconds(self.rounds - _FREE_ROUNDS + 1, 1, _LONGEST_DELAY)


class ReplacementBackoff:
    def __init__(self, manager: Manager, workloads: Informer) -> None:
        self._manager = manager
        self._workloads = workloads
        self._records: dict[str, _Record] = manager.remember(
            f"setbacks/{workloads.resource.plural}", dict
        )
        workloads.on_change(self._forget_outdated)

    def note(self, workload: Object, cause: str) -> None:
        now, last = self._manager.clock.now(), self._records.get(uid_of(workload))
        rounds = last.rounds if last and now < last.at + _FORGIVEN_AFTER else 0
        self._records[uid_of(workload)] = _Record(now, cause, rounds)

    def follow(self, children: Informer, fits: Callable[[Object, Object], bool] = selects) -> None:
        """Notes each child that is born in a form that its workload does not know as its own."""

        def check(old: Object | None, new: Object | None) -> None:
            if new and not old and (workload := self._owner_of(new)) and not fits(workload, new):
                self.note(workload, f"a new {new['kind']} does not match the selector or template")

        children.on_change(check)

    def follow_pods(self, *, refusals: bool = True) -> None:
        nodes, pods = self._manager.informer(NODES), self._manager.informer(PODS)

        def check(old: Object | None, new: Object | None) -> None:
            if not (new and self._workloads.all()):
                return
            if not (node := node_of(new)) or is_terminating(new):
                return
            if old and node_of(old):
                lost = refusals and is_finished(new) and phase_of(old) == "Pending"
            else:
                taints = evicting_taints(nodes.get(("", node)))
                lost = bool(taints) and patience(new, taints) <= 0
            if lost and (workload := self._owner_of(new)):
                self.note(workload, f"node {node} turns new pods away")

        self.follow(pods)
        pods.on_change(check)

    def paced(
        self, workload: Object, plan: Plan, now: float, meanwhile: Sequence[Step] = ()
    ) -> Plan:
        """The plan, unless it is too soon for what that creates."""
        record = self._records.get(uid_of(workload))
        if record is None or record.answered or not _creates(plan.steps):
            return plan
        if now < record.due:
            return Plan(meanwhile, min(record.due, plan.recheck_at or record.due))
        answered = record._replace(rounds=record.rounds + 1, answered=True)
        first: list[Step] = [Remember(self._records, uid_of(workload), answered)]
        if answered.rounds >= _FREE_ROUNDS:
            first.append(Event(workload, "BackOff", _MESSAGE.format(record.cause), warning=True))
        return replace(plan, steps=[*first, *plan.steps])

    def _owner_of(self, child: Object) -> Object | None:
        reference = controller_of(child)
        if reference is None or reference["kind"] != self._workloads.resource.kind:
            return None
        found = self._workloads.get((namespace_of(child), reference["name"]))
        return found if found and uid_of(found) == reference["uid"] else None

    def _forget_outdated(self, old: Object | None, new: Object | None) -> None:
        if old and uid_of(old) in self._records and (new is None or new["spec"] != old["spec"]):
            del self._records[uid_of(old)]


def _creates(steps: Sequence[Step]) -> bool:
    return any(
        _creates(s.steps) if isinstance(s, SlowStartBatch) else isinstance(s, Create) for s in steps
    )
