"""Slows a workload whose children cannot last, such as pods that their node refuses.

A ReplicaSet names a node that has no room. The kubelet fails each pod at once, and the ReplicaSet
makes another. Every write of that loop succeeds, so the queue's back-off never applies, and the
loop would take the whole process and never let the cluster settle.

So each such loss is noted. The first ten rounds of replacements are free. Then the workload waits a
second, and twice as long each round, up to 30 seconds. An edit of its spec ends the wait. A child
that a person deletes does not count, however often that happens.

Upstream: none; the rate limit of each controller's client is all that holds such a loop there.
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
from kubeling.rules.taints import evicting_taints, tolerated_seconds

_FREE_ROUNDS = 10
_LONGEST_DELAY = 30
_FORGIVEN_AFTER = 2 * _LONGEST_DELAY
_MESSAGE = "Back-off creating replacements: {}"


class _Record(NamedTuple):
    at: float
    """When a child was last lost."""
    cause: str
    rounds: int = 0
    """How many plans in a row have replaced lost children."""
    replaced: bool = False
    """Whether the last loss has been replaced, so that further creations are ordinary ones."""

    @property
    def due(self) -> float:
        if self.rounds < _FREE_ROUNDS:
            return self.at
        return self.at + backoff_seconds(self.rounds - _FREE_ROUNDS + 1, 1, _LONGEST_DELAY)


class ReplacementBackoff:
    def __init__(self, manager: Manager, workloads: Informer) -> None:
        self._manager = manager
        self._workloads = workloads
        memory = f"replacements/{workloads.resource.plural}"
        self._records: dict[str, _Record] = manager.remember(memory, dict)
        workloads.on_change(self._forget_outdated)

    def note(self, workload: Object, cause: str) -> None:
        """Records that the workload has lost a child for this reason."""
        now, last = self._manager.clock.now(), self._records.get(uid_of(workload))
        rounds = last.rounds if last and now < last.at + _FORGIVEN_AFTER else 0
        self._records[uid_of(workload)] = _Record(now, cause, rounds)

    def follow(self, children: Informer, fits: Callable[[Object, Object], bool] = selects) -> None:
        """Notes each new child that does not fit its workload, as when a webhook relabels it."""

        def check(old: Object | None, new: Object | None) -> None:
            if new and not old and (workload := self._owner_of(new)) and not fits(workload, new):
                self.note(workload, f"a new {new['kind']} does not match the selector or template")

        children.on_change(check)

    def follow_pods(self, *, refusals: bool = True) -> None:
        """Also notes pods that a taint evicts at once and, with `refusals`, that fail unstarted."""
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
                lost = bool(taints) and tolerated_seconds(new, taints) <= 0
            if lost and (workload := self._owner_of(new)):
                self.note(workload, f"node {node} turns new pods away")

        self.follow(pods)
        pods.on_change(check)

    def paced(
        self, workload: Object, plan: Plan, now: float, meanwhile: Sequence[Step] = ()
    ) -> Plan:
        """Returns the plan, or only `meanwhile` if it is too soon to create anything."""
        record = self._records.get(uid_of(workload))
        if record is None or record.replaced or not _creates(plan.steps):
            return plan
        if now < record.due:
            return Plan(meanwhile, min(record.due, plan.recheck_at or record.due))
        replaced = record._replace(rounds=record.rounds + 1, replaced=True)
        first: list[Step] = [Remember(self._records, uid_of(workload), replaced)]
        if replaced.rounds >= _FREE_ROUNDS:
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
