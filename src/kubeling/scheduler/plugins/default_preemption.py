"""DefaultPreemption: makes room for a pod by evicting pods of lower priority.

An urgent pod needs 2 CPUs, and batch pods fill every node. For each node where eviction could help,
the search removes all pods of lower priority and runs the filters. If the pod then fits, they are
put back one by one, the most important first. Those that cannot come back are the victims.
`cheapest` then chooses among the nodes. Disruption budgets are respected where that is possible,
but do not forbid a preemption.

Victims take their grace period to leave, and the pod is tried again meanwhile. It must not evict a
second set, so it may not preempt while a victim is still on its nominated node. The nomination also
keeps lower pods from taking the room. This module only decides: `scheduler/reporting.py` deletes
the victims.

Upstream: `DefaultPreemption`, in pkg/scheduler/framework/plugins/defaultpreemption, and
`Evaluator`, in pkg/scheduler/framework/preemption.
Differs: one run of the filters tries all candidate nodes at once. Victims of equal priority that
have not started are ranked by name, where upstream goes by the order of its cache.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from random import Random
from typing import NamedTuple

import numpy as np

from kubeling.client.informer import Informer, by_namespace
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import EMPTY, Object, is_terminating, name_of, uid_of
from kubeling.machinery.resources import DISRUPTION_BUDGETS
from kubeling.machinery.selectors import selector_from
from kubeling.rules.disruption import TARGET, budgets_over
from kubeling.scheduler.cluster_events import Cause
from kubeling.scheduler.filtering import FilterResult
from kubeling.scheduler.framework import Plugin, PluginError, PodInfo
from kubeling.scheduler.memory import Nomination
from kubeling.scheduler.table.columns import Mask, Rows
from kubeling.scheduler.table.table import PlacedPod
from kubeling.scheduler.table.view import TableView, WhatIf

REASON = "PreemptionByScheduler"

_NOT_STARTED = "9"  # sorts after every timestamp
_NO_VICTIMS = "No preemption victims found for incoming pod"
_NO_USE = "Preemption is not helpful for scheduling"

RunFilters = Callable[[TableView, Mask], FilterResult]
"""Runs the profile's filters for the pod, on a view of the table and among some nodes."""


class Candidate(NamedTuple):
    """A node on which evicting the victims would make room."""

    node: str
    pods: list[PlacedPod]
    """All pods on the node, among which an extender may choose other victims."""
    victims: list[PlacedPod]
    violations: int
    """How many of the victims a disruption budget would have kept."""


@dataclass
class Search:
    """What a search for candidates has found."""

    candidates: list[Candidate] = field(default_factory=list)
    reasons: Counter[str] = field(default_factory=Counter)
    """Why the other nodes are no candidates."""
    plugins: list[str] = field(default_factory=list)
    """Those that rejected a node even without its lower pods."""
    errors: list[PluginError] = field(default_factory=list)


class DefaultPreemption(Plugin):
    events_to_register = (Cause.POD_LEFT,)

    def why_ineligible(
        self, pod: PodInfo, nomination: Nomination | None, filtered: FilterResult
    ) -> str:
        """Why the pod may not preempt now. Empty if it may."""
        if pod.spec.get("preemptionPolicy") == "Never":
            return "not eligible due to preemptionPolicy=Never."
        row = self.nodes.rows.get(nomination.node) if nomination else None
        if nomination and row is not None and self.nodes.present[row]:
            leaving = (
                uid_of(other.pod) in nomination.victims or _is_preempted(other.pod)
                for other in self._lower_pods(pod, row)
            )
            if not filtered.unresolvable()[row] and any(leaving):
                return "not eligible due to a terminating pod on the nominated node."
        return ""

    def search(
        self, pod: PodInfo, filtered: FilterResult, filters: RunFilters, random: Random
    ) -> Search:
        """Finds candidates. In a large cluster it stops once it has enough to choose from."""
        resolvable = self.nodes.present & ~filtered.unresolvable()
        total = int(np.count_nonzero(resolvable))
        rows = self.nodes.in_order(resolvable & self._has_lower_pods(pod))
        search = Search()
        search.reasons.update({_NO_USE: self.nodes.count - total, _NO_VICTIMS: total - len(rows)})
        share = total * self.args.min_candidate_nodes_percentage // 100
        enough = max(share, self.args.min_candidate_nodes_absolute, 1)
        if len(rows) > enough:
            rows = np.roll(rows, random.randrange(len(rows)))
        for start in range(0, len(rows), enough):
            self._try_or_halve(pod, rows[start : start + enough], filters, search)
            found = search.candidates
            if len(found) >= enough and not all(each.violations for each in found):
                break
        if search.errors and not search.candidates:
            raise search.errors[0]
        return search

    def _try_or_halve(self, pod: PodInfo, rows: Rows, filters: RunFilters, search: Search) -> None:
        """A filter that raises on one node must rule out only that node, which halving finds."""
        try:
            self._try(pod, rows, filters, search)
        except PluginError as error:
            search.errors.append(error)
            for half in np.array_split(rows, 2) if len(rows) > 1 else ():
                self._try_or_halve(pod, half, filters, search)

    def _try(self, pod: PodInfo, rows: Rows, filters: RunFilters, search: Search) -> None:
        """Takes all lower pods off each node, then reprieves, in turn, each that leaves room.

        The pods of all these nodes lie in one list, so that each turn needs one run of the filters.
        """
        queues = [self._reprieve_order(self._lower_pods(pod, row)) for row in rows.tolist()]
        gone = WhatIf([each for queue, _ in queues for each in queue], -1)
        view = TableView(self.table, gone)
        among = np.zeros_like(self.nodes.present)
        among[rows] = True
        emptied = filters(view, among)
        search.reasons.update(emptied.reasons())
        search.plugins += emptied.plugins()
        lengths = np.array([len(queue) for queue, _ in queues])
        starts = np.cumsum(lengths) - lengths
        usable = emptied.feasible[rows]
        for turn in range(lengths[usable].max(initial=0)):
            returning = starts[usable & (lengths > turn)] + turn
            gone.signs[returning] = 0
            fits = filters(view, emptied.feasible).feasible[gone.rows[returning]]
            gone.signs[returning[~fits]] = -1
        signs = iter(gone.signs.tolist())
        for (queue, protected), row in zip(queues, rows.tolist(), strict=True):
            evicted = list(islice(signs, len(queue)))
            if emptied.feasible[row] and any(evicted):
                victims = list(compress(queue, evicted))
                violations = evicted[:protected].count(-1)
                node, pods = self.nodes.names[row], list(self.table.on_row[row].values())
                search.candidates.append(Candidate(node, pods, victims, violations))

    def _has_lower_pods(self, pod: PodInfo) -> Mask:
        mask, tallies = np.zeros_like(self.nodes.present), self.table.tallies
        for priority in tallies.priorities:
            if priority < pod.shape.priority:
                mask |= tallies.column(("priority", priority)) > 0
        return mask

    def _lower_pods(self, pod: PodInfo, row: int) -> list[PlacedPod]:
        priority = pod.shape.priority
        return [each for each in self.table.on_row[row].values() if each.shape.priority < priority]

    def _reprieve_order(self, pods: list[PlacedPod]) -> tuple[list[PlacedPod], int]:
        """Orders the pods with those that a disruption budget protects first, and counts those."""
        pods.sort(key=_importance)
        budgets = self.informers[DISRUPTION_BUDGETS]
        protected = _protected(pods, budgets) if budgets.all() else []
        return protected + [each for each in pods if each not in protected], len(protected)


def cheapest(candidates: Sequence[Candidate]) -> Candidate:
    """Prefers the fewest violated budgets, then the lowest priorities, then the fewest victims."""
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


def _importance(placed: PlacedPod) -> tuple[int, str, str, str]:
    """A key that sorts the highest priority first, and then the earliest start."""
    started = placed.pod["status"].get("startTime", _NOT_STARTED)
    return -placed.shape.priority, started, placed.shape.namespace, name_of(placed.pod)


def _protected(pods: list[PlacedPod], budgets: Informer) -> list[PlacedPod]:
    """The pods whose eviction, in this order, would exceed a disruption budget."""
    spent: Counter[str] = Counter()

    def overdraws(budget: Object, pod: Object) -> bool:
        status = budget["status"]
        counted_already = name_of(pod) in status.get("disruptedPods", EMPTY)
        # Unlike eviction, preemption takes an empty selector to cover nothing.
        if counted_already or not selector_from(budget["spec"].get("selector")):
            return False
        spent[uid_of(budget)] += 1
        return bool(spent[uid_of(budget)] > status.get("disruptionsAllowed", 0))

    def is_protected(placed: PlacedPod) -> bool:
        nearby = budgets.find(by_namespace, placed.shape.namespace)
        covering = budgets_over(placed.pod, nearby) if placed.shape.labels else []
        return sum(overdraws(budget, placed.pod) for budget in covering) > 0

    return list(filter(is_protected, pods))


def _is_preempted(pod: Object) -> bool:
    condition = find_condition(conditions_of(pod), TARGET) or EMPTY
    is_marked = condition.get("status") == "True" and condition.get("reason") == REASON
    return is_marked and is_terminating(pod)
