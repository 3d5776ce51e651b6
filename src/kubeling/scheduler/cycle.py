"""The scheduling cycle: chooses a node for one pod.

1. Filter. Each plugin rules nodes out: too little CPU here, a taint there.
2. Score. Each plugin gives the remaining nodes 0 to 100 points, which are weighted and added.
3. Select. One of the nodes with the highest total is drawn at random.

If no node is left after the filters, the `postFilter` plugins look for a way to make room, which
mostly means preemption. Extenders, if there are any, filter and score after the plugins.

Twins are pods that no built-in plugin could tell apart, such as the replicas of a ReplicaSet. Most
plugins have nothing to say about most pods: one without volumes is no concern of VolumeBinding. So
when the next pod in the queue is a twin of the one just placed, the cycle goes on for it, with only
the plugins that had something to say. Those do run again, since the first pod has taken room. A
twin thus goes where a cycle of its own would have sent it.

Upstream: `schedulingCycle` and `schedulePod`, in pkg/scheduler/schedule_one.go.
Differs: all nodes are filtered and scored, so `percentageOfNodesToScore` has no effect. In
Kubernetes 1.34 every pod has a cycle of its own.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random

import numpy as np

from kubeling.machinery.objects import Object, key_of, name_of
from kubeling.reconcile.plan import Update
from kubeling.scheduler.cache import SchedulerCache
from kubeling.scheduler.extenders import Extender, ExtenderResult
from kubeling.scheduler.filtering import FilterResult, run_filters, unavailable
from kubeling.scheduler.framework import PluginError, PodInfo, Rejection, Unresolvable
from kubeling.scheduler.memory import Reservation
from kubeling.scheduler.plugins.default_preemption import Candidate, DefaultPreemption
from kubeling.scheduler.profile import EXTENDERS, Profile
from kubeling.scheduler.table.columns import Column, Mask, Rows
from kubeling.scheduler.table.view import TableView

_NO_VOTES = Counter[str]()


@dataclass
class Unschedulable:
    """The outcome of a cycle in which no node passed the filters."""

    message: str
    plugins: list[str]
    """Those that stood in the way. Their cluster events will activate the pod again."""
    candidates: list[Candidate] = field(default_factory=list)
    """The nodes on which preemption would make room."""
    tried_preemption: bool = False
    keeps_nomination: bool = False
    updates: list[Update] = field(default_factory=list)
    """Writes by which a `postFilter` plugin hopes to make room, such as freeing a claim."""


class SchedulingCycle:
    """Chooses a node for one pod, and then perhaps for its twins. It changes nothing."""

    def __init__(
        self,
        pod: Object,
        profile: Profile,
        cache: SchedulerCache,
        extenders: Sequence[Extender],
        random: Random,
    ) -> None:
        self.pod = PodInfo(pod)
        self._profile, self._cache, self._random = profile, cache, random
        self._extenders = [each for each in extenders if each.is_interested_in(pod)]
        self._nodes = cache.table.nodes
        self._nomination = cache.nominations.get(key_of(pod))
        self._pre_filter_message = ""
        self._at = profile.at
        self._was_scored = self._has_twins = False

    async def run(self) -> int | Unschedulable:
        """Returns the chosen node's row in the table, or why there is none. Raises PluginError."""
        if not self._nodes.count:
            return Unschedulable("no nodes available to schedule pods", [])
        filtered = self.filter()
        votes = _NO_VOTES
        if self._extenders and filtered.feasible.any():
            result, votes = await self._ask_extenders(self._nodes.in_order(filtered.feasible))
            # The table may have changed during the calls, so all that was read of it is dropped.
            self.pod = PodInfo(self.pod.pod)
            filtered = self.filter()
            self._apply_extenders(result, filtered)
        rows = self._nodes.in_order(filtered.feasible)
        if not len(rows):
            return await self._post_filter(filtered)
        return self._select_node(rows, filtered, votes)

    def filter(self) -> FilterResult:
        """Runs the `preFilter` and `filter` plugins, and returns the nodes that are left."""
        narrowed = FilterResult(self._nodes.present)
        self._pre_filter_message = ""
        for plugin in self._at["preFilter"]:
            try:
                only = plugin.pre_filter(self.pod)
            except Unresolvable as error:
                self._pre_filter_message = str(error)
                narrowed.reject(plugin.name, Rejection(str(error), self._nodes.present))
                return narrowed
            if only is not None:
                self.pod.relevant_plugins.add(plugin)
                reason = f"node(s) didn't satisfy plugin(s) [{plugin.name}]"
                narrowed.reject(plugin.name, Rejection(reason, ~only))
        filtered = self._run_filters(TableView(self._cache.table), narrowed.feasible)
        return FilterResult(filtered.feasible, narrowed.rejections + filtered.rejections)

    def scores(self, rows: Rows) -> dict[str, Column]:
        """The weighted scores of these nodes, by plugin. One with no preference is left out."""
        self._was_scored = True
        scores = {}
        for plugin in self._at["score"]:
            if (points := plugin.score(self.pod, rows)) is not None:
                self.pod.relevant_plugins.add(plugin)
                weight = self._profile.weights[plugin.name]
                scores[plugin.name] = points if weight == 1 else weight * points
        return scores

    def reserve(self, row: int) -> dict[str, Reservation]:
        """What the pod takes on this node besides room, such as volumes, by plugin."""
        taken = ((plugin.name, plugin.reserve(self.pod, row)) for plugin in self._at["reserve"])
        return {name: reservation for name, reservation in taken if reservation}

    def place_twin(self, pod: Object) -> int | None:
        """Goes on as the cycle of the next pod, if that is a twin, and returns its node's row.

        None means that the pod needs a cycle of its own: it is no twin, or it fits nowhere. Nothing
        but the placing of the last pod may have happened since that was chosen.
        """
        # Until the score plugins have run, it is not known which of them are relevant.
        if not (self._was_scored and self._profile.allows_twins and self.pod.is_twin_of(pod)):
            return None
        if self._nomination or key_of(pod) in self._cache.nominations:
            return None
        if not self._has_twins:
            self._has_twins = True
            is_relevant = self.pod.relevant_plugins.__contains__
            self._at = {point: list(filter(is_relevant, each)) for point, each in self._at.items()}
        self.pod.pod = pod
        filtered = self.filter()
        rows = self._nodes.in_order(filtered.feasible)
        return self._select_node(rows, filtered, _NO_VOTES) if len(rows) else None

    def _run_filters(self, view: TableView, among: Mask) -> FilterResult:
        nominees = self.pod.once("nominees", partial(self._cache.nominees_ahead_of, self.pod))
        return run_filters(self.pod, self._at["filter"], view, nominees, among)

    def _select_node(self, rows: Rows, filtered: FilterResult, votes: Counter[str]) -> int:
        """Takes the node on which room was made for the pod, or else draws among the best."""
        nominated = self._nodes.rows.get(self._nomination.node) if self._nomination else None
        if nominated is not None and filtered.feasible[nominated]:
            return nominated
        if len(rows) > 1:
            columns = list(self.scores(rows).values())
            if votes:
                columns.append(np.array([votes[self._nodes.names[row]] for row in rows.tolist()]))
            if columns:
                total = sum(columns[1:], columns[0])
                best = total[total.argmax()]  # quicker than `max`
                rows = rows[total == best]
        return int(rows[self._random.randrange(len(rows))])

    async def _ask_extenders(self, rows: Rows) -> tuple[ExtenderResult, Counter[str]]:
        """Returns the nodes that the extenders accept, and their scores by node name."""
        result = ExtenderResult(list(map(self._nodes.at, rows.tolist())))
        for extender in self._extenders:
            await extender.filter(self.pod.pod, result)
        votes = Counter[str]()
        for extender in self._extenders if len(result.kept) > 1 else ():
            votes.update(await extender.prioritize(self.pod.pod, result.kept))
        return result, votes

    def _apply_extenders(self, result: ExtenderResult, filtered: FilterResult) -> None:
        """Rejects each node that the extenders have not kept, with their reason if any."""
        dropped = ~self._nodes.named(map(name_of, result.kept))
        names_by_reason: dict[tuple[str, bool], list[str]] = {}
        for name, why in result.rejected.items():
            names_by_reason.setdefault(why, []).append(name)
        for (reason, unresolvable), names in names_by_reason.items():
            nodes = dropped & self._nodes.named(names)
            filtered.reject(EXTENDERS, Rejection(reason, nodes, unresolvable))
        filtered.reject(EXTENDERS, Rejection("", dropped))

    async def _post_filter(self, filtered: FilterResult) -> Unschedulable:
        """Words why the pod fits nowhere, and asks the `postFilter` plugins to make room."""
        message = unavailable(self._nodes.count, self._pre_filter_message or filtered.reasons())
        outcome = Unschedulable(message, filtered.plugins())
        remarks = []
        try:
            for plugin in self._profile.at["postFilter"]:
                if isinstance(plugin, DefaultPreemption):
                    outcome.tried_preemption = True
                    remarks.append(await self._find_candidates(plugin, filtered, outcome))
                else:
                    remark, updates = plugin.post_filter(self.pod)
                    remarks.append(remark)
                    outcome.updates += updates
        except Unresolvable as error:
            remarks = [str(error)]
        except PluginError as error:
            remarks = [f"preemption: {error}"]
            outcome.plugins.append(EXTENDERS)  # so that a timer retries the pod
        if remarks and not outcome.candidates:
            outcome.message += f" {', '.join(remarks)}"
        return outcome

    async def _find_candidates(
        self, plugin: DefaultPreemption, filtered: FilterResult, outcome: Unschedulable
    ) -> str:
        """Sets the outcome's candidates for preemption. Returns what to say if there are none."""
        if reason := plugin.why_ineligible(self.pod, self._nomination, filtered):
            outcome.keeps_nomination = True
            outcome.plugins += [plugin.name] if self._nomination else []
            return f"preemption: {reason}"
        search = plugin.search(self.pod, filtered, self._run_filters, self._random)
        outcome.plugins += search.plugins
        if candidates := await self._accepted_by_extenders(search.candidates):
            outcome.candidates = candidates
            outcome.plugins.append(plugin.name)
        elif search.candidates:
            outcome.plugins.append(EXTENDERS)
            return "preemption: no candidate node for preemption"
        return f"preemption: {unavailable(self._nodes.count, search.reasons)}"

    async def _accepted_by_extenders(self, candidates: list[Candidate]) -> list[Candidate]:
        """Nobody is to be evicted from a node that an extender would still reject."""
        nodes = {each.node: self._nodes.at(each.victims[0].row) for each in candidates}
        for extender in self._extenders:
            result = ExtenderResult([nodes[each.node] for each in candidates])
            await extender.filter(self.pod.pod, result)
            possible = set(map(name_of, result.kept))
            if extender.settings.preempt_verb:  # it will say itself if the evictions are enough
                possible |= {name for name, (_, final) in result.rejected.items() if not final}
            candidates = [each for each in candidates if each.node in possible]
            candidates = await extender.preempt(self.pod.pod, candidates)
        return candidates
