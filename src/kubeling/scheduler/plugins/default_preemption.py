"""Finds the node on which evicting pods of lower priority makes room, at the least cost."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import numpy as np

from kubeling.client.informer import Informer, by_namespace
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import EMPTY, Object, is_terminating, name_of, uid_of
from kubeling.machinery.resources import DISRUPTION_BUDGETS
from kubeling.machinery.selectors import selector_from
from kubeling.rules.disruption import TARGET, budgets_over
from kubeling.scheduler.changes import Cause
from kubeling.scheduler.filtering import FilterResult
from kubeling.scheduler.memory import Nomination
from kubeling.scheduler.plugin import Applicant, Plugin, PluginError
from kubeling.scheduler.table.columns import Mask, Rows
from kubeling.scheduler.table.table import Resident
from kubeling.scheduler.table.view import Supposition, TableView

REASON = "PreemptionByScheduler"

_NOT_STARTED = "9"  # sorts after every timestamp
_NO_VICTIMS = "No preemption victims found for incoming pod"
_NO_USE = "Preemption is not helpful for scheduling"

Judge = Callable[[TableView, Mask], FilterResult]


class Candidate(NamedTuple):
    node: str
    residents: list[Resident]
    victims: list[Resident]
    violations: int
    """How many of the victims a disruption budget would have kept."""


@dataclass
class Search:
    candidates: list[Candidate] = field(default_factory=list)
    reasons: Counter[str] = field(default_factory=Counter)
    """Why the other nodes are no candidates."""
    plugins: list[str] = field(default_factory=list)
    faults: list[PluginError] = field(default_factory=list)


class DefaultPreemption(Plugin):
    wakes_on = (Cause.POD_LEFT,)

    def obstacle(self, pod: Applicant, nomination: Nomination | None, verdict: FilterResult) -> str:
        """Why the pod may not preempt now, if so."""
        if pod.spec.get("preemptionPolicy") == "Never":
            return "not eligible due to preemptionPolicy=Never."
        row = self.nodes.rows.get(nomination.node) if nomination else None
        if nomination and row is not None and self.nodes.present[row]:
            leaving = (
                uid_of(other.pod) in nomination.victims or _is_preempted(other.pod)
                for other in self._lesser(pod, row)
            )
            if not verdict.hopeless()[row] and any(leaving):
                return "not eligible due to a terminating pod on the nominated node."
        return ""

    def search(self, pod: Applicant, verdict: FilterResult, judge: Judge, random: Random) -> Search:
        """In a large cluster it stops, as Kubernetes does, once it has enough to choose from."""
        hopeful = self.nodes.present & ~verdict.hopeless()
        hopes = int(np.count_nonzero(hopeful))
        rows = self.nodes.in_order(hopeful & self._has_lesser(pod))
        search = Search()
        search.reasons.update({_NO_USE: self.nodes.count - hopes, _NO_VICTIMS: hopes - len(rows)})
        share = hopes * self.args.min_candidate_nodes_percentage // 100
        enough = max(share, self.args.min_candidate_nodes_absolute, 1)
        if len(rows) > enough:
            rows = np.roll(rows, random.randrange(len(rows)))
        for start in range(0, len(rows), enough):
            self._try_sound(pod, rows[start : start + enough], judge, search)
            found = search.candidates
            if len(found) >= enough and not all(each.violations for each in found):
                break
        if search.faults and not search.candidates:
            raise search.faults[0]
        return search

    def _try_sound(self, pod: Applicant, rows: Rows, judge: Judge, search: Search) -> None:
        """A filter that fails on one node rules out only that node."""
        try:
            self._try(pod, rows, judge, search)
        except PluginError as fault:
            search.faults.append(fault)
            for half in np.array_split(rows, 2) if len(rows) > 1 else ():
                self._try_sound(pod, half, judge, search)

    def _try(self, pod: Applicant, rows: Rows, judge: Judge, search: Search) -> None:
        """Takes all lesser pods off each node, then gives back, in turn, each that leaves room."""
        queues = [self._by_claim_to_stay(self._lesser(pod, row)) for row in rows.tolist()]
        gone = Supposition([each for queue, _ in queues for each in queue], -1)
        view, among = TableView(self.table, gone), np.zeros_like(self.nodes.present)
        among[rows] = True
        emptied = judge(view, among)
        search.reasons.update(emptied.reasons())
        search.plugins += emptied.plugins()
        lengths = np.array([len(queue) for queue, _ in queues])
        starts, usable = np.cumsum(lengths) - lengths, emptied.feasible[rows]
        for turn in range(lengths[usable].max(initial=0)):
            returning = starts[usable & (lengths > turn)] + turn
            gone.signs[returning] = 0
            fits = judge(view, emptied.feasible).feasible[gone.rows[returning]]
            gone.signs[returning[~fits]] = -1
        signs = gone.signs.tolist()
        for (queue, guarded), start, row in zip(
            queues, starts.tolist(), rows.tolist(), strict=True
        ):
            evicted = signs[start : start + len(queue)]
            if emptied.feasible[row] and any(evicted):
                victims = [each for each, sign in zip(queue, evicted, strict=True) if sign]
                node, residents = self.nodes.names[row], list(self.table.on_row[row].values())
                search.candidates.append(
                    Candidate(node, residents, victims, -sum(evicted[:guarded]))
                )

    def _has_lesser(self, pod: Applicant) -> Mask:
        mask, tallies = np.zeros_like(self.nodes.present), self.table.tallies
        for priority in tallies.priorities:
            if priority < pod.shape.priority:
                mask |= tallies.column(("priority", priority)) > 0
        return mask

    def _lesser(self, pod: Applicant, row: int) -> list[Resident]:
        priority = pod.shape.priority
        return [each for each in self.table.on_row[row].values() if each.shape.priority < priority]

    def _by_claim_to_stay(self, pods: list[Resident]) -> tuple[list[Resident], int]:
        """First come those that a disruption budget guards. Also returns how many they are."""
        pods.sort(key=_importance)
        budgets = self.world.informers[DISRUPTION_BUDGETS]
        guarded = _guarded(pods, budgets) if budgets.all() else []
        return guarded + [each for each in pods if each not in guarded], len(guarded)


def cheapest(candidates: Sequence[Candidate]) -> Candidate:
    costs = list(map(_cost, candidates))
    least = min(costs)
    tied = [each for each, cost in zip(candidates, costs, strict=True) if cost == least]
    # Among equals, the one whose most important victim has run for the shortest time.
    return max(tied, key=lambda each: min(map(_importance, each.victims))[1])


def _cost(candidate: Candidate) -> tuple[int, ...]:
    priorities = [victim.shape.priority for victim in candidate.victims]
    # Each victim adds to the sum, even one of negative priority.
    total = sum(priorities) + len(priorities) * 2**31
    return candidate.violations, max(priorities), total, len(priorities)


def _importance(resident: Resident) -> tuple[int, str, str, str]:
    started = resident.pod["status"].get("startTime", _NOT_STARTED)
    return -resident.shape.priority, started, resident.shape.namespace, name_of(resident.pod)


def _guarded(pods: list[Resident], budgets: Informer) -> list[Resident]:
    spent: Counter[str] = Counter()

    def overdraws(budget: Object, pod: Object) -> bool:
        status = budget["status"]
        counted_already = name_of(pod) in status.get("disruptedPods", EMPTY)
        # Unlike eviction, preemption takes an empty selector to cover nothing.
        if counted_already or not selector_from(budget["spec"].get("selector")):
            return False
        spent[uid_of(budget)] += 1
        return bool(spent[uid_of(budget)] > status.get("disruptionsAllowed", 0))

    def is_guarded(resident: Resident) -> bool:
        nearby = budgets.find(by_namespace, resident.shape.namespace)
        covering = budgets_over(resident.pod, nearby) if resident.shape.labels else []
        return sum(overdraws(budget, resident.pod) for budget in covering) > 0

    return list(filter(is_guarded, pods))


def _is_preempted(pod: Object) -> bool:
    condition = find_condition(conditions_of(pod), TARGET) or EMPTY
    return is_terminating(pod) and (condition.get("status"), condition.get("reason")) == (
        "True",
        REASON,
    )
